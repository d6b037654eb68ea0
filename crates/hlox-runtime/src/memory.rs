//! Aligned buffers. Small ones come straight from the allocator; larger ones are recycled, so that
//! a program that runs again takes no page faults.
#![allow(unsafe_code)]

mod block;
mod cache;

use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use block::Block;

/// The system allocator keeps smaller blocks at hand by itself.
const SMALLEST_RECYCLED: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {bytes} bytes", Self::PREFIX)]
pub struct OutOfMemory {
    pub bytes: usize,
}

impl OutOfMemory {
    /// How the message begins.
    pub const PREFIX: &str = "out of memory: cannot allocate";
}

/// An owned buffer, aligned to 64 bytes.
pub struct Memory {
    block: Block,
    len: usize,
}

impl Memory {
    /// A buffer of `bytes` bytes with unspecified contents.
    pub fn new(bytes: usize) -> Result<Self, OutOfMemory> {
        let block = if bytes < SMALLEST_RECYCLED { Block::new(bytes) } else { cache::take(bytes) };
        block.map(|block| Self { block, len: bytes }).ok_or(OutOfMemory { bytes })
    }

    /// A buffer that holds a copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self, OutOfMemory> {
        let mut memory = Self::new(bytes.len())?;
        memory.copy_from_slice(bytes);
        Ok(memory)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if self.len >= SMALLEST_RECYCLED {
            cache::give_back(std::mem::take(&mut self.block));
        }
    }
}

impl Deref for Memory {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the block owns at least `len` initialised bytes.
        unsafe { slice::from_raw_parts(self.block.start(), self.len) }
    }
}

impl DerefMut for Memory {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.block.start(), self.len) }
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memory({} bytes)", self.len)
    }
}
