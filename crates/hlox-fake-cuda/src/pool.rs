//! Stream-ordered memory, and copies. A buffer exists only from when its stream comes to the allocation.

use std::ffi::c_void;
use std::sync::atomic::AtomicU32;

use cudarc::driver::sys::CUmemPool_attribute::{self, *};
use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CUmemAllocationType, CUmemLocationType, CUmemPoolProps,
};

use crate::device::{check_device, memory_bytes};
use crate::driver::{CUresult, Driver, Failure, Id, Out, Outcome, in_context, require, status, valid};
use crate::work::{Work, download, memory, upload};

#[derive(Default)]
pub struct Pool {
    used: usize,
    peak_used: usize,
    reserved: usize,
    peak_reserved: usize,
}

pub struct Allocation {
    pool: Id,
    bytes: usize,
}

impl Driver {
    /// Bytes of `pool` whose release is still queued. Only the stream that frees them may use them again.
    fn held_back(&self, pool: Id, except_stream: Id) -> usize {
        let others = self.streams.0.iter().filter(|&(&id, _)| id != except_stream);
        let bytes = |work: &Work| match *work {
            Work::Free { pool: owner, bytes, .. } if owner == pool => bytes as isize,
            Work::Allocate { pool: owner, bytes, .. } if owner == pool => -(bytes as isize),
            _ => 0,
        };
        // A stream's later allocations may already have taken what it frees.
        let held = |held: isize, work| (held + bytes(work)).max(0);
        others.map(|(_, stream)| stream.queue.iter().fold(0, held) as usize).sum()
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolCreate(out: Out<Id>, properties: &CUmemPoolProps) -> CUresult {
    in_context(|driver, _| {
        let is_pinned = properties.allocType == CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        let is_on_device = properties.location.type_ == CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        valid(is_pinned && is_on_device, "a pool holds pinned memory of a device")?;
        check_device(properties.location.id)?;
        out.set(driver.pools.add(Pool::default()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(pool: Id, attribute: CUmemPool_attribute, value: &u64) -> CUresult {
    in_context(|driver, _| {
        driver.pools.get(pool)?;
        let keeps_all = attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD && *value == u64::MAX;
        require(keeps_all, CUDA_ERROR_NOT_SUPPORTED, "only a pool that keeps its memory is simulated")
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolGetAttribute(pool: Id, attribute: CUmemPool_attribute, out: Out<usize>) -> CUresult {
    in_context(|driver, _| {
        let pool = driver.pools.get(pool)?;
        out.set(match attribute {
            CU_MEMPOOL_ATTR_USED_MEM_CURRENT => pool.used,
            CU_MEMPOOL_ATTR_USED_MEM_HIGH => pool.peak_used,
            CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => pool.reserved,
            CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => pool.peak_reserved,
            _ => return Err(Failure(CUDA_ERROR_NOT_SUPPORTED, format!("{attribute:?} is not simulated"))),
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(id: Id, bytes_to_keep: usize) -> CUresult {
    in_context(|driver, _| {
        let (held, pool) = (driver.held_back(id, 0), driver.pools.get(id)?);
        pool.reserved = pool.reserved.min(bytes_to_keep.max(pool.used + held));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocFromPoolAsync(out: Out<u64>, bytes: usize, id: Id, stream: Id) -> CUresult {
    in_context(|driver, context| {
        driver.running_stream(context, stream)?;
        valid(bytes > 0, "an allocation has no bytes")?;
        let (held, pool) = (driver.held_back(id, stream), driver.pools.get(id)?);
        let needed = bytes.saturating_add(pool.used + held);
        require(needed <= memory_bytes(), CUDA_ERROR_OUT_OF_MEMORY, "out of memory")?;
        (pool.used, pool.reserved) = (pool.used + bytes, pool.reserved.max(needed));
        (pool.peak_used, pool.peak_reserved) =
            (pool.peak_used.max(pool.used), pool.peak_reserved.max(needed));
        let address = memory().reserve();
        driver.allocations.insert(address, Allocation { pool: id, bytes });
        driver.submit(context, stream, Work::Allocate { address, pool: id, bytes })?;
        out.set(address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Id) -> CUresult {
    in_context(|driver, context| {
        driver.running_stream(context, stream)?;
        let unknown = || Failure(CUDA_ERROR_INVALID_VALUE, format!("{address:#x} is not allocated"));
        let Allocation { pool, bytes } = driver.allocations.remove(&address).ok_or_else(unknown)?;
        driver.pools.get(pool)?.used -= bytes;
        driver.submit(context, stream, Work::Free { address, pool, bytes })
    })
}

/// The memory starts with any contents.
#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(out: Out<*const AtomicU32>, bytes: usize, flags: u32) -> CUresult {
    in_context(|_, _| {
        valid(flags == CU_MEMHOSTALLOC_DEVICEMAP, "only memory that is mapped for the device is simulated")?;
        let words = Vec::from_iter((0..bytes / size_of::<u32>()).map(|_| AtomicU32::new(u32::MAX))).leak();
        memory().mapped.push(words);
        out.set(words.as_ptr())
    })
}

fn submit(stream: Id, work: Work) -> CUresult {
    in_context(|driver, context| driver.submit(context, stream, work))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: Id) -> CUresult {
    submit(stream, Work::Upload { to, from: from.expose_provenance(), bytes })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Id) -> CUresult {
    submit(stream, Work::Download { to: to.expose_provenance(), from, bytes })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Id) -> CUresult {
    submit(stream, Work::Copy { to, from, bytes })
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: Id) -> CUresult {
    submit(stream, Work::Fill { to, value, bytes })
}

fn accessed(outcome: Result<(), String>) -> Outcome {
    outcome.map_err(|reason| Failure(CUDA_ERROR_ILLEGAL_ADDRESS, reason))
}

/// Lets a host function that stands in for a library's kernel read the device's memory.
#[unsafe(no_mangle)]
unsafe extern "C" fn hloxFakeRead(to: *mut u8, from: u64, bytes: usize) -> CUresult {
    // SAFETY: the caller has room for the bytes.
    status(accessed(unsafe { download(to, from, bytes) }))
}

/// Lets such a function write it.
#[unsafe(no_mangle)]
unsafe extern "C" fn hloxFakeWrite(to: u64, from: *const u8, bytes: usize) -> CUresult {
    // SAFETY: the caller has the bytes.
    status(accessed(unsafe { upload(to, from, bytes) }))
}
