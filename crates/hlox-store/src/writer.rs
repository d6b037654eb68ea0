//! Gathers sections, and writes them as a file.

use std::io::{self, Write};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::{
    ALIGNMENT, CHECKSUM_BYTES, CONSTANT, ENTRY_BYTES, Format, HEADER_BYTES, NAME_BYTES, SharedBytes,
};

/// A file in the making. It shares its sections' bytes, and copies none.
pub struct Writer {
    format: Format,
    sections: Vec<(String, SharedBytes)>,
    pub(crate) constants: Vec<SharedBytes>,
    numbers_by_digest: FxHashMap<u128, usize>,
}

impl Writer {
    pub fn new(format: Format) -> Self {
        Self { format, sections: Vec::new(), constants: Vec::new(), numbers_by_digest: FxHashMap::default() }
    }

    /// Adds a section. Several may have the same name.
    ///
    /// # Panics
    /// If `name` is longer than 16 bytes.
    pub fn add(&mut self, name: &str, bytes: impl AsRef<[u8]> + Send + Sync + 'static) {
        assert!(name.len() <= NAME_BYTES && name != CONSTANT, "`{name}` cannot name a section");
        self.sections.push((name.into(), SharedBytes::new(bytes)));
    }

    /// Adds a constant unless an equal one is there, and gives the number for
    /// [`Container::constant`](crate::Container::constant).
    pub fn constant(&mut self, bytes: SharedBytes) -> usize {
        let known = *self.numbers_by_digest.entry(xxh3_128(&bytes)).or_insert(self.constants.len());
        if self.constants.get(known).is_some_and(|known| **known == *bytes) {
            return known;
        }
        self.constants.push(bytes);
        self.constants.len() - 1
    }

    pub fn write_to(&self, output: &mut dyn Write) -> io::Result<()> {
        let (mut checksum, mut length) = (Xxh3Default::new(), 0_usize);
        let head = self.head();
        for part in [&head[..]].into_iter().chain(self.sections().map(|(_, bytes)| bytes)) {
            let padding = &[0; ALIGNMENT][..length.next_multiple_of(ALIGNMENT) - length];
            for bytes in [padding, part] {
                checksum.update(bytes);
                output.write_all(bytes)?;
                length += bytes.len();
            }
        }
        output.write_all(&checksum.digest128().to_le_bytes())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("a vector takes any bytes");
        bytes
    }

    fn sections(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let named = self.sections.iter().map(|(name, bytes)| (name.as_str(), &**bytes));
        named.chain(self.constants.iter().map(|bytes| (CONSTANT, &**bytes)))
    }

    /// The header and the table of sections.
    fn head(&self) -> Vec<u8> {
        let count = self.sections().count();
        let (mut table, mut end) = (Vec::new(), HEADER_BYTES + count * ENTRY_BYTES);
        for (name, bytes) in self.sections() {
            let start = end.next_multiple_of(ALIGNMENT);
            end = start + bytes.len();
            table.extend(name.bytes().chain([0; NAME_BYTES]).take(NAME_BYTES));
            table.extend([start, bytes.len()].map(|number| (number as u64).to_le_bytes()).as_flattened());
        }
        let Format { magic, version, .. } = self.format;
        let (count, length) = (count as u32, (end + CHECKSUM_BYTES) as u64);
        [&magic[..], &version.to_le_bytes(), &count.to_le_bytes(), &length.to_le_bytes(), &table].concat()
    }
}
