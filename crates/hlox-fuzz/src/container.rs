//! Changes a saved file so that its length and checksum still hold, and its inside is reached.

use fastrand::Rng;
use hlox_store::{Container, Format, SharedBytes, Writer};
use xxhash_rust::xxh3::xxh3_128;

use crate::mutate;

const CONSTANT: &str = "constant";
const NAMES: [&str; 9] =
    ["manifest", "module", "note", "built-for", "code", "layout", "host-calls", "plan", "function"];

type Sections = Vec<(&'static str, Vec<u8>)>;

fn format(file: &[u8]) -> Option<Format> {
    Some(Format { magic: *file.first_chunk()?, version: 1, noun: "input" })
}

pub fn sections(file: &[u8]) -> Option<Sections> {
    let file = Container::open(format(file)?, &SharedBytes::new(file.to_vec())).ok()?;
    let named = NAMES.iter().flat_map(|&name| file.sections(name).map(move |bytes| (name, bytes.to_vec())));
    let constants = (0..).map_while(|number| Some((CONSTANT, file.constant(number).ok()?.to_vec())));
    Some(named.chain(constants).collect())
}

/// The file with `change` made to its sections, if it opens.
pub fn edit(file: &[u8], change: impl FnOnce(&mut Sections)) -> Option<Vec<u8>> {
    let (mut sections, mut writer) = (sections(file)?, Writer::new(format(file)?));
    change(&mut sections);
    for (name, bytes) in sections {
        match name {
            CONSTANT => _ = writer.constant(SharedBytes::new(bytes)),
            _ => writer.add(name, bytes),
        }
    }
    Some(writer.to_bytes())
}

pub fn mutate(file: &mut Vec<u8>, random: &mut Rng) {
    let inside = edit(file, |sections| {
        // One section describes all the others, and gets a larger share.
        let position = if random.bool() { 0 } else { random.usize(..=sections.len()) };
        match sections.get_mut(position) {
            Some(("layout" | "code" | CONSTANT, bytes)) => mutate::bytes(bytes, random),
            Some((_, text)) => mutate::text(text, random),
            None => _ = sections.pop(),
        }
    });
    match inside.filter(|_| random.u8(..10) > 0) {
        Some(changed) => *file = changed,
        None => {
            mutate::bytes(file, random);
            seal(file);
        }
    }
}

fn seal(file: &mut [u8]) {
    let length = (file.len() as u64).to_le_bytes();
    if let Some((body, checksum)) = file.split_last_chunk_mut().filter(|(body, _)| body.len() >= 24) {
        body[16..24].copy_from_slice(&length);
        *checksum = xxh3_128(body).to_le_bytes();
    }
}
