//! Mutations. A random byte seldom leaves a program valid, so most here change a size, a type or a
//! name wherever it stands, which takes an odd program through to the back ends.

use std::fs;
use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use hlox::ElementType;

use crate::FOLDER;

const HLO_ELEMENTS: [&str; 12] =
    ["pred", "s4", "s8", "s32", "s64", "u8", "u32", "bf16", "f32", "f64", "c64", "f8e5m2"];

/// The words of the dictionary that libFuzzer is given.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let dictionary = fs::read_to_string(FOLDER.join("dictionary")).unwrap();
    dictionary.lines().map(|line| line.trim_matches('"').into()).collect()
});

/// One of libFuzzer's own mutations.
pub fn bytes(input: &mut Vec<u8>, _: &mut Rng) {
    let (size, room) = (input.len(), input.len() + 256);
    input.resize(room, 0);
    let size = libfuzzer_sys::fuzzer_mutate(input, size, room);
    input.truncate(size);
}

/// Keeps a header's length true to a change within it.
pub fn npy(input: &mut Vec<u8>, random: &mut Rng) {
    let end = input.iter().skip(10).position(|&byte| byte == b'\n').map(|length| 11 + length);
    match end.filter(|_| input.starts_with(b"\x93NUMPY\x01") && random.bool()) {
        Some(end) => {
            let mut header = input[10..end].to_vec();
            text(&mut header, random);
            input.splice(8..end, (header.len() as u16).to_le_bytes().into_iter().chain(header));
        }
        None => bytes(input, random),
    }
}

pub fn text(input: &mut Vec<u8>, random: &mut Rng) {
    match str::from_utf8(input).ok().and_then(|text| changed(text, random)) {
        Some(text) => *input = text.into(),
        None => bytes(input, random),
    }
}

fn changed(text: &str, random: &mut Rng) -> Option<String> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let words = runs(text, is_word);
    Some(match random.u8(..10) {
        0..4 => {
            // Sizes are joined by `x`. After any other letter, digits are part of a name.
            let mut numbers = runs(text, |c| c.is_ascii_digit());
            numbers.retain(|at| {
                !text[..at.start].ends_with(|c: char| c != 'x' && c.is_alphabetic() || "%_.".contains(c))
            });
            replace(text, &numbers, &number(random), random)?
        }
        4 => {
            let own = ElementType::ALL.iter().map(|element| element.name());
            let names: Vec<_> = if text.contains("HloModule") { HLO_ELEMENTS.into() } else { own.collect() };
            let old = random.choice(Vec::from_iter(names.iter().filter(|&name| text.contains(name))))?;
            text.replace(old, random.choice(&names)?)
        }
        5 => replace(text, &words, random.choice(&*WORDS)?, random)?,
        6 => replace(text, &words, &text[random.choice(&words)?.clone()], random)?,
        7 => {
            let separator = random.choice(["\n", ","])?;
            let mut parts: Vec<_> = text.split(separator).collect();
            let (a, b) = (random.usize(..parts.len()), random.usize(..parts.len()));
            match random.u8(..3) {
                0 => _ = parts.remove(a),
                1 => parts.insert(a, parts[a]),
                _ => parts.swap(a, b),
            }
            parts.join(separator)
        }
        _ => return None,
    })
}

/// The longest stretches of characters that are `inside`.
fn runs(text: &str, inside: impl Fn(char) -> bool) -> Vec<Range<usize>> {
    let start = |run: &str| run.as_ptr().addr() - text.as_ptr().addr();
    text.split(|c| !inside(c))
        .filter(|run| !run.is_empty())
        .map(|run| start(run)..start(run) + run.len())
        .collect()
}

/// Puts `new` in one of `places`, or in all that have the same text as that one.
fn replace(text: &str, places: &[Range<usize>], new: &str, random: &mut Rng) -> Option<String> {
    let (chosen, everywhere) = (random.choice(places)?, random.bool());
    let (mut result, mut done) = (String::new(), 0);
    for place in places {
        if place == chosen || everywhere && text[place.clone()] == text[chosen.clone()] {
            result.extend([&text[done..place.start], new]);
            done = place.end;
        }
    }
    Some(result + &text[done..])
}

fn number(random: &mut Rng) -> String {
    let near_a_power = (1_i128 << random.u32(..=64)) + random.i128(-1..=1);
    match random.u8(..8) {
        0..3 => random.i128(0..5),
        3 => random.i128(-3..70),
        4 => -near_a_power,
        5 => random.choice([1 << 31, 1 << 32, 1 << 56, i64::MAX, i64::MIN]).map_or(0, i128::from),
        _ => near_a_power,
    }
    .to_string()
}
