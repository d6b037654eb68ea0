//! Read-only bytes that several owners share: a buffer or a mapped file, or a part of one.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use crate::{Memory, OutOfMemory};

/// Reading a smaller file costs no more than mapping it.
const SMALLEST_MAPPED: u64 = 1 << 20;

/// Cheap to clone and to take parts of.
#[derive(Clone)]
pub struct SharedBytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl SharedBytes {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner) }
    }

    /// A copy, aligned to 64 bytes.
    pub fn copy_of(bytes: &[u8]) -> Result<Self, OutOfMemory> {
        Memory::copy_of(bytes).map(Self::new)
    }

    /// The contents of a file, aligned to 64 bytes. A large one is mapped, so it may be replaced or
    /// removed meanwhile, but must not be changed in place.
    #[allow(unsafe_code)]
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
            // SAFETY: as with a shared library, nothing can enforce that the file stays as it is.
            return unsafe { Mmap::map(&file) }.map(Self::new);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Self::copy_of(&bytes).map_err(io::Error::other)
    }

    /// The bytes in `range`, if there are that many.
    pub fn part(&self, range: Range<usize>) -> Option<Self> {
        self.get(range.clone())?;
        let range = self.range.start + range.start..self.range.start + range.end;
        Some(Self { owner: self.owner.clone(), range })
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsRef<[u8]> for Memory {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedBytes({} bytes)", self.len())
    }
}
