//! Device memory, from a stream-ordered pool that starts empty and keeps what it has grown to.
#![allow(unsafe_code)]

use std::sync::Mutex;

use cudarc::driver::sys::{self, CUmemPool_attribute as Attribute};

use crate::device::{Current, Device, Stream, lock};
use crate::driver::driver;
use crate::error::{Error, Result};
use crate::foreign::{Handle, queried};

/// An address in a device's memory.
pub(crate) type Address = sys::CUdeviceptr;

pub(crate) struct Pool {
    handle: Handle<sys::CUmemPoolHandle_st>,
    /// The working memory that the last run left behind. Runs follow each other on one stream, so
    /// they can all use the same, and graphs find it where it was.
    spare: Mutex<Option<Allocation>>,
}

/// Memory that is freed, when it is dropped, after all the runs that have been queued.
pub(crate) struct Allocation {
    pub device: &'static Device,
    /// A multiple of 256, and zero if there are no bytes.
    pub address: Address,
    pub bytes: usize,
}

/// How much of a device's memory hlox holds, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryStats {
    /// By arrays, constants and the working memory of runs.
    pub used: usize,
    /// The most that `used` has been.
    pub peak_used: usize,
    /// Taken from the driver, whether used or kept for reuse.
    pub reserved: usize,
    /// The most that `reserved` has been.
    pub peak_reserved: usize,
}

impl Pool {
    /// The device's default pool is left to other libraries, with its settings.
    pub fn new(ordinal: usize) -> Result<Self> {
        // SAFETY: zero is a valid value of every field, and the one that unused fields must have.
        let mut properties: sys::CUmemPoolProps = unsafe { std::mem::zeroed() };
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        properties.location.id = ordinal as i32;
        // By default a pool gives its free memory back at every synchronisation.
        let (threshold, mut never) = (Attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
        // SAFETY: the threshold is a 64-bit integer.
        unsafe {
            let handle = Handle::create(|out| driver!(cuMemPoolCreate(out, &raw const properties)))?;
            driver!(cuMemPoolSetAttribute(handle.0, threshold, (&raw mut never).cast()))?;
            Ok(Self { handle, spare: Mutex::new(None) })
        }
    }

    fn stats(&self) -> Result<MemoryStats> {
        // SAFETY: each of these attributes is a 64-bit integer.
        let read = |attribute| unsafe {
            queried(|bytes: *mut usize| {
                driver!(cuMemPoolGetAttribute(self.handle.0, attribute, bytes.cast()))
            })
        };
        Ok(MemoryStats {
            used: read(Attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?,
            peak_used: read(Attribute::CU_MEMPOOL_ATTR_USED_MEM_HIGH)?,
            reserved: read(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?,
            peak_reserved: read(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)?,
        })
    }
}

impl Device {
    /// How much of its memory hlox holds.
    pub fn memory_stats(&'static self) -> Result<MemoryStats> {
        if self.is_in_use() { self.enter()?.pool.stats() } else { Ok(MemoryStats::default()) }
    }
}

impl Current {
    /// Memory that work on `stream` may use at once, and any other once the stream has got this far.
    pub fn allocate(&self, bytes: usize, stream: Stream) -> Result<Allocation> {
        let (device, pool) = (self.device, self.pool.handle);
        // SAFETY: the call stores one address.
        let request =
            || queried(|out| unsafe { driver!(cuMemAllocFromPoolAsync(out, bytes, pool.0, stream.raw())) });
        let address = match bytes {
            0 => 0,
            _ if bytes > device.total_bytes() => return Err(self.out_of_memory(bytes)),
            _ => match self.making_room(request) {
                Err(Error::Exhausted { .. }) => return Err(self.out_of_memory(bytes)),
                outcome => outcome?,
            },
        };
        Ok(Allocation { device, address, bytes })
    }

    /// New memory that holds `bytes`, and that any stream may use at once.
    pub fn upload(&self, bytes: &[u8]) -> Result<Allocation> {
        let memory = self.allocate(bytes.len(), self.transfer)?;
        // SAFETY: the memory is new, and of this size.
        unsafe { self.transfer.write([(memory.address, bytes)]) }.map(|()| memory)
    }

    fn out_of_memory(&self, bytes: usize) -> Error {
        let used = self.pool.stats().map_or(0, |stats| stats.used);
        Error::OutOfMemory { ordinal: self.device.ordinal(), bytes, used, total: self.device.total_bytes() }
    }

    /// If `request` runs out of memory, gives the driver all that is only kept, and tries once more.
    pub fn making_room<T>(&self, request: impl Fn() -> Result<T>) -> Result<T> {
        match request() {
            Err(Error::Exhausted { .. }) => {
                drop(lock(&self.pool.spare).take());
                self.compute.synchronize()?;
                // SAFETY: the pool is never destroyed.
                unsafe { driver!(cuMemPoolTrimTo(self.pool.handle.0, 0)) }?;
                request()
            }
            outcome => outcome,
        }
    }

    /// Lends `queue` at least `bytes` of working memory, for the work that it queues on the compute stream.
    pub fn with_working_memory(&self, bytes: usize, queue: impl FnOnce(Address) -> Result) -> Result {
        if bytes == 0 {
            return queue(0);
        }
        let spare = lock(&self.pool.spare).take().filter(|spare| spare.bytes >= bytes);
        let memory = spare.map_or_else(|| self.allocate(bytes, self.compute), Ok)?;
        let outcome = queue(memory.address);
        let mut spare = lock(&self.pool.spare);
        if spare.as_ref().is_none_or(|other| other.bytes <= memory.bytes) {
            *spare = Some(memory);
        }
        outcome
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.bytes > 0
            && let Ok(current) = self.device.enter()
        {
            // SAFETY: every use is earlier on this stream, or has been waited for.
            _ = unsafe { driver!(cuMemFreeAsync(self.address, current.compute.raw())) };
        }
    }
}

impl Stream {
    /// Copies each slice to its address, after the stream's earlier work, and waits for that.
    ///
    /// # Safety
    /// Each address must have room for its slice, and no other stream may be using it.
    pub unsafe fn write<'a>(self, copies: impl IntoIterator<Item = (Address, &'a [u8])>) -> Result {
        let queued = copies.into_iter().filter(|(_, from)| !from.is_empty()).try_for_each(|(to, from)| {
            // SAFETY: the slice outlives the wait below.
            unsafe { driver!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), self.raw())) }
        });
        queued.and(self.synchronize())
    }

    /// Fills each slice from its address, after the stream's earlier work, and waits for that.
    ///
    /// # Safety
    /// Each address must have as many bytes as its slice.
    pub unsafe fn read<'a>(self, copies: impl IntoIterator<Item = (Address, &'a mut [u8])>) -> Result {
        let queued = copies.into_iter().filter(|(_, to)| !to.is_empty()).try_for_each(|(from, to)| {
            // SAFETY: the slice outlives the wait below.
            unsafe { driver!(cuMemcpyDtoHAsync_v2(to.as_mut_ptr().cast(), from, to.len(), self.raw())) }
        });
        queued.and(self.synchronize())
    }

    /// # Safety
    /// Both addresses must have `bytes` bytes, which do not overlap.
    pub unsafe fn copy(self, from: Address, to: Address, bytes: usize) -> Result {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller promises it.
        unsafe { driver!(cuMemcpyDtoDAsync_v2(to, from, bytes, self.raw())) }
    }

    /// # Safety
    /// The address must have `bytes` bytes.
    pub unsafe fn clear(self, address: Address, bytes: usize) -> Result {
        // SAFETY: the caller promises it.
        if bytes == 0 { Ok(()) } else { unsafe { driver!(cuMemsetD8Async(address, 0, bytes, self.raw())) } }
    }
}
