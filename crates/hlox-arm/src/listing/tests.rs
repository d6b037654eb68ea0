//! Checks the table of opcodes against GNU binutils, and the encoders of fields against the table.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use hlox_kernel::{Kind, Type};

use super::*;
use crate::fields;

const SAMPLES: usize = 60;
/// Where the samples lie, so that they can branch backwards.
const ORIGIN: u32 = 1 << 12;

/// Words of `opcode` with random operands, each with its text.
fn samples(opcode: &Opcode, rng: &mut Rng, first_offset: u32) -> Vec<(u32, String)> {
    let (mut found, mut operand_bits) = (Vec::new(), 0);
    for _ in 0..200_000 {
        let word = opcode.bits | rng.u32(..) & operand_bits;
        let offset = first_offset + 4 * found.len() as u32;
        let mut reader = Reader::new(word, offset);
        reader.spell(opcode);
        operand_bits |= reader.read;
        found.extend(spell(opcode, word, offset).map(|text| (word, text)));
        if found.len() == SAMPLES {
            return found;
        }
    }
    panic!("`{} {}` can hardly be spelled", opcode.name, opcode.operands)
}

/// What the disassembler makes of each line of `source`, once it is assembled.
fn through_binutils(source: &str, folder: &Path) -> Option<Vec<String>> {
    let (text, object) = (folder.join("code.s"), folder.join("code.o"));
    std::fs::write(&text, format!("start: .skip {ORIGIN}\ncode:\n{source}")).unwrap();
    let assembled = Command::new("aarch64-linux-gnu-as")
        .arg(text)
        .args(["-march=armv8-a", "-o"])
        .arg(&object)
        .output()
        .ok()?;
    assert!(assembled.status.success(), "{}", String::from_utf8_lossy(&assembled.stderr));
    // The disassembler passes over words that are marked as data.
    Command::new("aarch64-linux-gnu-strip").arg(&object).status().unwrap();
    let listed = Command::new("aarch64-linux-gnu-objdump")
        .args(["-d", "--no-show-raw-insn"])
        .arg(object)
        .output()
        .unwrap();
    let lines = String::from_utf8(listed.stdout).unwrap();
    Some(lines.lines().filter_map(|line| Some(line.split_once(":\t")?.1.to_owned())).collect())
}

/// Each word, and the text that it is meant to be, must be the same instruction to the disassembler.
#[test]
fn every_opcode_is_what_binutils_says() {
    let mut rng = Rng::with_seed(0);
    let mut all = Vec::new();
    for opcode in opcodes::ALL {
        all.extend(samples(opcode, &mut rng, ORIGIN + 4 * all.len() as u32));
    }
    let (mut words, mut texts) = (String::new(), String::new());
    for (word, text) in &all {
        writeln!(words, ".inst {word:#x}").unwrap();
        writeln!(texts, "{}", text.replace(" 0x", " start + 0x")).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let [Some(encoded), Some(meant)] = [words, texts].map(|source| through_binutils(&source, folder.path()))
    else {
        return eprintln!("skipped: binutils for aarch64-linux-gnu is not installed");
    };
    assert_eq!([encoded.len(), meant.len()], [all.len(); 2]);
    for ((word, text), (encoded, meant)) in all.iter().zip(encoded.iter().zip(&meant)) {
        assert!(encoded == meant && !encoded.contains("undefined"), "{word:#x} is `{encoded}`, not `{text}`");
    }
}

fn last_operand(word: u32) -> String {
    let text = opcodes::ALL.iter().find_map(|opcode| spell(opcode, word, 0)).unwrap();
    text.rsplit_once(", ").unwrap().1.to_owned()
}

#[test]
fn exactly_the_repeated_runs_are_patterns() {
    for (kind, count) in [(Kind::I32, 1302), (Kind::I64, 5334)] {
        let opcode = opcodes::AND_IMMEDIATE;
        let word = |field: u32| opcode.at(Type::scalar(kind)) | field;
        let texts = (0..1 << 13).filter_map(|field| spell(&opcode, word(field << 10), 0));
        let parse = |text: String| u64::from_str_radix(text.rsplit_once("#0x").unwrap().1, 16).unwrap();
        let patterns: std::collections::BTreeSet<u64> = texts.map(parse).collect();
        assert_eq!(patterns.len(), count);
        for value in patterns.iter().flat_map(|&pattern| [pattern, pattern ^ 4, pattern ^ 1]) {
            let encoded = fields::pattern(value, kind).map(|field| last_operand(word(field)));
            assert_eq!(encoded, patterns.contains(&value).then(|| format!("#{value:#x}")));
        }
    }
}

#[test]
fn small_floats_are_immediates() {
    let fill = |value: f64| u128::from(value.to_bits()) << 64 | u128::from(value.to_bits());
    for value in (16..32).flat_map(|digits| (-7..=0).map(move |power| f64::from(digits) * 2f64.powi(power))) {
        for value in [value, -value] {
            assert_eq!(fields::vector_constant(fill(value)).map(last_operand), Some(format!("#{value:?}")));
        }
    }
    assert_eq!([32.0, 0.0625, 1.03125].map(|value| fields::vector_constant(fill(value))), [None; 3]);
}
