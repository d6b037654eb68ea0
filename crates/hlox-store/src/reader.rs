//! Checks a file, and finds its sections.

use std::fmt::Display;

use xxhash_rust::xxh3::xxh3_128;

use crate::{CHECKSUM_BYTES, CONSTANT, ENTRY_BYTES, Error, Format, HEADER_BYTES, NAME_BYTES, SharedBytes};

/// A file whose checksum holds. Its sections are parts of the bytes that it was opened from, and are
/// aligned to 64 if those are.
#[derive(Clone, Debug)]
pub struct Container {
    noun: &'static str,
    version: u32,
    sections: Vec<(String, SharedBytes)>,
    pub(crate) constants: Vec<SharedBytes>,
}

impl Container {
    pub fn open(format: Format, bytes: &SharedBytes) -> Result<Self, Error> {
        let Format { noun, version: known, .. } = format;
        if !format.recognises(bytes) {
            return Err(Error::Foreign(noun));
        }
        let mut container = Self { noun, version: 0, sections: Vec::new(), constants: Vec::new() };
        if bytes.len() < HEADER_BYTES + CHECKSUM_BYTES {
            return Err(container.damaged("it is cut off in its header"));
        }
        container.version = number(&bytes[8..12]) as u32;
        if container.version > known {
            return Err(Error::TooNew { noun, found: container.version, known });
        }
        let (count, length) = (number(&bytes[12..16]), number(&bytes[16..24]));
        if length != bytes.len() {
            return Err(container.damaged(format_args!("it has {} bytes, not {length}", bytes.len())));
        }
        let (body, checksum) = bytes.split_at(length - CHECKSUM_BYTES);
        if xxh3_128(body).to_le_bytes() != checksum {
            return Err(container.damaged("its checksum does not match its contents"));
        }
        match container.read_table(bytes, count) {
            Some(()) => Ok(container),
            None => Err(container.damaged("a section lies outside it")),
        }
    }

    fn read_table(&mut self, bytes: &SharedBytes, count: usize) -> Option<()> {
        for entry in bytes[HEADER_BYTES..].get(..count * ENTRY_BYTES)?.chunks_exact(ENTRY_BYTES) {
            let (name, place) = entry.split_at(NAME_BYTES);
            let (start, length) = (number(&place[..8]), number(&place[8..]));
            let section = bytes.part(start..start.checked_add(length)?)?;
            match String::from_utf8_lossy(name).trim_end_matches('\0') {
                CONSTANT => self.constants.push(section),
                name => self.sections.push((name.into(), section)),
            }
        }
        Some(())
    }

    /// The version of the format that the file was written in.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The sections called `name`, in the order that they were added.
    pub fn sections(&self, name: &str) -> impl Iterator<Item = &SharedBytes> {
        self.sections.iter().filter(move |(own, _)| own == name).map(|(_, bytes)| bytes)
    }

    /// The first section called `name`, which the file must have.
    pub fn section(&self, name: &str) -> Result<&SharedBytes, Error> {
        self.sections(name).next().ok_or_else(|| self.damaged(format_args!("it has no section `{name}`")))
    }

    /// The bytes that [`Writer::constant`](crate::Writer::constant) gave this number.
    pub fn constant(&self, number: usize) -> Result<&SharedBytes, Error> {
        self.constants.get(number).ok_or_else(|| self.damaged(format_args!("it has no constant {number}")))
    }

    /// The error for contents that make no sense.
    pub fn damaged(&self, cause: impl Display) -> Error {
        Error::Damaged { noun: self.noun, cause: cause.to_string() }
    }
}

fn number(little_endian: &[u8]) -> usize {
    little_endian.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte))
}
