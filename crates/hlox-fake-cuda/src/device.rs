//! Starting the driver, devices and their contexts.

use cudarc::driver::sys::CUdevice_attribute::{self, *};
use cudarc::driver::sys::CUresult::*;

use crate::driver::{
    CONTEXTS, CUresult, Context, Failure, Id, Out, Outcome, locked, require, setting, started, status, valid,
};

const NAME: &[u8] = b"Simulated GPU\0";
const MULTIPROCESSORS: usize = 132;
/// The least that a supported GPU has.
pub const MAX_SHARED_BYTES: usize = 99 << 10;

pub fn version() -> usize {
    setting("VERSION", 13000)
}

pub fn capability() -> usize {
    setting("CAPABILITY", 90)
}

pub fn memory_bytes() -> usize {
    setting("MEMORY", 1 << 30)
}

fn devices() -> usize {
    setting("DEVICES", 1)
}

pub fn check_device(device: i32) -> Outcome {
    require((device as usize) < devices(), CUDA_ERROR_INVALID_DEVICE, "there is no such device")
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(out: Out<i32>) -> CUresult {
    status(out.set(version() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> CUresult {
    locked(|driver| {
        valid(flags == 0, "the flags must be 0")?;
        require(devices() > 0, CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected")?;
        let is_first = *driver.process.get_or_insert(std::process::id()) == std::process::id();
        require(is_first, CUDA_ERROR_NOT_INITIALIZED, "the driver was started before a fork")
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(out: Out<i32>) -> CUresult {
    started(|_| out.set(devices() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(out: Out<i32>, ordinal: i32) -> CUresult {
    started(|_| check_device(ordinal).and_then(|()| out.set(ordinal)))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetName(out: Out<[u8; NAME.len()]>, room: i32, device: i32) -> CUresult {
    started(|_| {
        check_device(device)?;
        valid(room >= NAME.len() as i32, "the name does not fit")?;
        out.set(std::array::from_fn(|position| NAME[position]))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(out: Out<usize>, device: i32) -> CUresult {
    started(|_| check_device(device).and_then(|()| out.set(memory_bytes())))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(out: Out<i32>, attribute: CUdevice_attribute, device: i32) -> CUresult {
    started(|_| {
        check_device(device)?;
        let value = match attribute {
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => capability() / 10,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => capability() % 10,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => MULTIPROCESSORS,
            CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => 1,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => MAX_SHARED_BYTES,
            _ => return Err(Failure(CUDA_ERROR_NOT_SUPPORTED, format!("{attribute:?} is not simulated"))),
        };
        out.set(value as i32)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(out: Out<Id>, device: i32) -> CUresult {
    started(|driver| {
        check_device(device)?;
        let known = driver.contexts.0.iter().find(|(_, context)| context.device == device).map(|(&id, _)| id);
        out.set(known.unwrap_or_else(|| driver.contexts.add(Context { device, fault: None })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Id) -> CUresult {
    started(|driver| {
        driver.contexts.get(context).map(|_| CONTEXTS.with_borrow_mut(|stack| stack.push(context)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(out: Out<Id>) -> CUresult {
    started(|_| {
        let popped = CONTEXTS.with_borrow_mut(Vec::pop);
        // The caller need not ask which it was.
        _ = out.set(popped.unwrap_or(0));
        require(popped.is_some(), CUDA_ERROR_INVALID_CONTEXT, "no context is current")
    })
}
