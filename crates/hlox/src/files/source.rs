//! The bytes of a file, for any number of readers at once.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use hlox_runtime::SharedBytes;
use memmap2::{MmapMut, MmapOptions};

/// A clone has its own position.
#[derive(Clone)]
pub struct Source {
    backing: Backing,
    len: u64,
    position: u64,
}

#[derive(Clone)]
enum Backing {
    /// Reading a file, unlike copying from a mapping of it, leaves none of its pages in the process.
    File(Arc<File>),
    Bytes(SharedBytes),
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            return Ok(Self { backing: Backing::File(file.into()), len: metadata.len(), position: 0 });
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| Self::of_bytes(bytes))
    }

    pub fn of_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self {
            len: bytes.as_ref().len() as u64,
            backing: Backing::Bytes(SharedBytes::new(bytes)),
            position: 0,
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    /// Maps the next `len` bytes, which must exist, if they are in a file.
    #[allow(unsafe_code)]
    pub fn map(&self, len: usize) -> Option<io::Result<MmapMut>> {
        let Backing::File(file) = &self.backing else { return None };
        // SAFETY: `TensorFile` asks that the file is not changed in place, which nothing can enforce.
        Some(unsafe { MmapOptions::new().offset(self.position).len(len).map_copy(&**file) })
    }
}

impl Read for Source {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &self.backing {
            Backing::File(file) => file.read_at(buffer, self.position)?,
            Backing::Bytes(bytes) => bytes.get(self.position as usize..).unwrap_or_default().read(buffer)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Source {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
