//! The simulated device's memory. Every access is checked, and every byte knows whether it is defined.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::Footprint;
use crate::history::{Clock, History};

/// An address is a window's number above this many bits of position.
pub(crate) const WINDOW_BITS: u32 = 38;
/// Global windows start just below a multiple of 2^32, so that arithmetic in 32 bits misses them.
const START: u64 = (1 << 36) - ALIGNMENT as u64;
/// What the driver promises for an allocation.
const ALIGNMENT: usize = 256;
/// The generic address of the block's shared memory.
pub const SHARED_WINDOW: u64 = 1 << WINDOW_BITS;
/// The generic address of the thread's local memory.
pub const LOCAL_WINDOW: u64 = 2 << WINDOW_BITS;
const FIRST_GLOBAL_WINDOW: u64 = 3;

/// Bytes, and for each whether it is undefined. Both have room to read a word from the last on.
pub(crate) struct Contents {
    bytes: Vec<u8>,
    undefined: Vec<u8>,
}

impl Contents {
    const SLACK: usize = size_of::<u64>();

    pub(crate) fn undefined(len: usize) -> Self {
        Self { bytes: vec![0xCD; len + Self::SLACK], undefined: vec![u8::MAX; len + Self::SLACK] }
    }

    pub(crate) fn defined(bytes: &[u8]) -> Self {
        Self { bytes: [bytes, &[0; Self::SLACK]].concat(), undefined: vec![0; bytes.len() + Self::SLACK] }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() - Self::SLACK
    }

    pub(crate) fn forget(&mut self) {
        self.undefined.fill(u8::MAX);
    }

    /// The element at `offset`, and whether any of it is undefined.
    #[inline]
    pub(crate) fn element(&self, offset: usize, bytes: usize) -> (u64, bool) {
        let read = |all: &[u8]| {
            let word = all[offset..].first_chunk().expect("there is slack");
            u64::from_le_bytes(*word) & u64::MAX >> (64 - 8 * bytes)
        };
        (read(&self.bytes), read(&self.undefined) != 0)
    }

    #[inline]
    pub(crate) fn set_element(&mut self, offset: usize, bytes: usize, bits: u64, is_undefined: bool) {
        let inside = u64::MAX >> (64 - 8 * bytes);
        for (all, new) in
            [(&mut self.bytes, bits), (&mut self.undefined, u64::from(is_undefined).wrapping_neg())]
        {
            let word = all[offset..].first_chunk_mut().expect("there is slack");
            *word = (u64::from_le_bytes(*word) & !inside | new & inside).to_le_bytes();
        }
    }
}

/// `offset`, if the `bytes` from there on are inside a buffer of `size`.
#[inline]
pub(crate) fn offset_within(offset: u64, bytes: usize, size: usize) -> Result<usize, String> {
    if offset.saturating_add(bytes as u64) <= size as u64 {
        return Ok(offset as usize);
    }
    Err(format!("out of range: {bytes} bytes at offset {} of a buffer of {size}", offset as i64))
}

pub(crate) struct Buffer {
    pub contents: Contents,
    pub history: History,
    is_writable: bool,
}

impl Buffer {
    pub fn new(bytes: usize, is_per_block: bool) -> Self {
        let (contents, history) = (Contents::undefined(bytes), History::new(bytes, is_per_block));
        Self { contents, history, is_writable: true }
    }
}

/// Global memory. No address is used twice, so that a stale one is caught.
#[derive(Default)]
pub struct Memory {
    pub(crate) buffers: Buffers,
    /// The addresses of the buffers that this launch has used.
    pub(crate) touched: Vec<u64>,
    pub(crate) clock: Clock,
    /// What has been used since this was last taken.
    pub footprint: Footprint,
    /// The host's memory that kernels can poll, at the host's own addresses.
    pub mapped: Vec<&'static [AtomicU32]>,
}

#[derive(Default)]
pub(crate) struct Buffers(Vec<Option<Buffer>>);

impl Buffers {
    /// The buffer that `address` is in or near, and the address of its start.
    pub fn find(&mut self, address: u64, is_write: bool) -> Result<(&mut Buffer, u64), String> {
        let number = (address >> WINDOW_BITS).wrapping_sub(FIRST_GLOBAL_WINDOW);
        let slot = self.0.get_mut(number as usize).ok_or("it is in no buffer")?;
        let buffer = slot.as_mut().ok_or("its buffer has been freed, or is not yet allocated")?;
        if is_write && !buffer.is_writable {
            return Err("its buffer may only be read".to_owned());
        }
        Ok((buffer, (address >> WINDOW_BITS << WINDOW_BITS) + START))
    }

    fn slot(&mut self, start: u64) -> &mut Option<Buffer> {
        &mut self.0[((start >> WINDOW_BITS) - FIRST_GLOBAL_WINDOW) as usize]
    }
}

impl Memory {
    /// The address of a buffer that does not yet exist.
    pub fn reserve(&mut self) -> u64 {
        self.buffers.0.push(None);
        ((self.buffers.0.len() as u64 - 1 + FIRST_GLOBAL_WINDOW) << WINDOW_BITS) + START
    }

    /// Puts `bytes` undefined bytes at an address that `reserve` gave.
    pub fn allocate_at(&mut self, address: u64, bytes: usize) {
        *self.buffers.slot(address) = Some(Buffer::new(bytes, false));
    }

    /// Frees the buffer at an address that `reserve` gave.
    pub fn free(&mut self, address: u64) -> Result<(), String> {
        self.buffers
            .slot(address)
            .take()
            .map(drop)
            .ok_or_else(|| format!("{address:#x} is freed before it is allocated"))
    }

    /// The address of `bytes` undefined bytes.
    pub fn allocate(&mut self, bytes: usize) -> u64 {
        let address = self.reserve();
        self.allocate_at(address, bytes);
        address
    }

    /// The address of a new buffer that holds `bytes`, and can only be read.
    pub fn upload(&mut self, bytes: &[u8]) -> u64 {
        let (address, history) = (self.reserve(), History::new(bytes.len(), false));
        *self.buffers.slot(address) =
            Some(Buffer { contents: Contents::defined(bytes), history, is_writable: false });
        address
    }

    fn contents(
        &mut self,
        address: u64,
        bytes: usize,
        is_write: bool,
    ) -> Result<(&mut Contents, Range<usize>), String> {
        let located = self.buffers.find(address, is_write).and_then(|(buffer, start)| {
            let offset = offset_within(address.wrapping_sub(start), bytes, buffer.contents.len())?;
            Ok((buffer, offset..offset + bytes))
        });
        let (buffer, range) = located.map_err(|reason| format!("address {address:#x}: {reason}"))?;
        self.footprint.add(address..address + bytes as u64, is_write);
        Ok((&mut buffer.contents, range))
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), String> {
        let (contents, range) = self.contents(address, bytes.len(), true)?;
        contents.bytes[range.clone()].copy_from_slice(bytes);
        contents.undefined[range].fill(0);
        Ok(())
    }

    /// The `bytes` at `address`, all of which must be defined.
    pub fn read(&mut self, address: u64, bytes: usize) -> Result<&[u8], String> {
        let (contents, range) = self.contents(address, bytes, false)?;
        match contents.undefined[range.clone()].iter().position(|&undefined| undefined != 0) {
            Some(byte) => Err(format!("byte {byte} of {bytes} is uninitialised, or depends on what is")),
            None => Ok(&contents.bytes[range]),
        }
    }

    /// Copies bytes, defined or not, between ranges that do not overlap.
    pub fn copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<(), String> {
        if to.abs_diff(from) < bytes as u64 {
            return Err(format!("the copy of {bytes} bytes from {from:#x} to {to:#x} overlaps itself"));
        }
        let (source, range) = self.contents(from, bytes, false)?;
        let (data, undefined) = (source.bytes[range.clone()].to_vec(), source.undefined[range].to_vec());
        let (target, range) = self.contents(to, bytes, true)?;
        target.bytes[range.clone()].copy_from_slice(&data);
        target.undefined[range].copy_from_slice(&undefined);
        Ok(())
    }

    pub(crate) fn host_word(&self, address: u64) -> Result<u32, String> {
        let word = self.mapped.iter().copied().flatten().find(|word| word.as_ptr().addr() as u64 == address);
        word.map(|word| word.load(Relaxed))
            .ok_or_else(|| format!("{address:#x} is no word that the host has mapped"))
    }

    pub(crate) fn end_launch(&mut self) {
        for start in self.touched.drain(..) {
            let Some(buffer) = self.buffers.slot(start) else { continue };
            buffer.history.end_launch(&self.clock, |range, is_write| {
                self.footprint.add(start + range.start as u64..start + range.end as u64, is_write);
            });
        }
    }
}
