//! The container of the files that hlox saves: named sections under a version and a checksum.
//!
//! Numbers are little-endian.
//!
//! | Bytes | Contents |
//! |---|---|
//! | 8, 4 | The [`Format`]'s magic and version |
//! | 4, 8 | The number of sections, and the length of the file |
//! | 16, 8, 8 for each section | Its name padded with zeros, its offset and its length |
//! | | The sections, each at a multiple of 64 |
//! | 16 | XXH3-128 of all the bytes before it |
//!
//! A reader passes over sections that it does not know, so adding one needs no new version. A module
//! is kept as StableHLO text, which outlasts any change to the IR. Its large constants are raw
//! sections, shared by everything in the file that has the same bytes.

mod atomic;
mod modules;
mod reader;
mod writer;

pub use atomic::write_atomically;
pub use hlox_runtime::SharedBytes;
pub use reader::Container;
pub use writer::Writer;

const HEADER_BYTES: usize = 24;
const NAME_BYTES: usize = 16;
const ENTRY_BYTES: usize = NAME_BYTES + 16;
const CHECKSUM_BYTES: usize = 16;
const ALIGNMENT: usize = 64;
/// The name of every constant's section. They are numbered in the order of the table.
const CONSTANT: &str = "constant";

/// One kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub magic: [u8; 8],
    /// The version that is written. Every one up to it is read.
    pub version: u32,
    /// What messages call such a file, as in "saved executable".
    pub noun: &'static str,
}

impl Format {
    /// Whether `bytes` begin as a file of this kind does.
    pub fn recognises(&self, bytes: &[u8]) -> bool {
        bytes.starts_with(&self.magic)
    }
}

/// Why a file cannot be read, or a module cannot be saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("this is not a {0}")]
    Foreign(&'static str),
    #[error("this {noun} has format version {found}, and needs a later hlox: this one reads up to {known}")]
    TooNew { noun: &'static str, found: u32, known: u32 },
    #[error("this {noun} is damaged: {cause}")]
    Damaged { noun: &'static str, cause: String },
    #[error("the module cannot be saved, because it would not read back: {0}")]
    Unprintable(String),
}
