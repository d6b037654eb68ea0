//! Modules, and the limits on launching their kernels.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::{ptr, slice};

use cudarc::driver::sys::CUjit_option::{self, *};
use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUfunction_attribute};
use hlox_simulator::{Launch, Memory};

use crate::device::{MAX_SHARED_BYTES, capability, version};
use crate::driver::{CUresult, Driver, Failure, Id, Out, Outcome, in_context, require, valid};
use crate::ptx::{self, Entry};
use crate::work::Work;

const DEFAULT_SHARED_BYTES: usize = 48 << 10;
const MAX_BLOCKS: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_THREADS: [u32; 3] = [1024, 1024, 64];

pub struct Module {
    functions: Vec<Id>,
    _text: Arc<str>,
}

pub struct Function {
    entry: Entry,
    context: Id,
    max_shared_bytes: AtomicUsize,
    /// Gone once the module is unloaded.
    text: Weak<str>,
}

impl Function {
    /// Gives the handle and value of each condition that the kernel sets.
    pub fn run(&self, launch: &Launch, memory: &mut Memory) -> Result<Vec<Vec<u64>>, String> {
        let code = &self.entry.code;
        let text =
            self.text.upgrade().ok_or_else(|| format!("kernel {} was unloaded before it ran", code.name))?;
        launch.run(code, memory).map_err(|fault| fault.describe(ptx::statement_at(&text, fault.origin)))
    }
}

impl Driver {
    /// # Safety
    /// The launch must point to a value for each of the kernel's parameters.
    pub unsafe fn kernel(&mut self, context: Id, launch: &CUDA_KERNEL_NODE_PARAMS) -> Outcome<Work> {
        let function = self.functions.get(launch.func.addr())?.clone();
        require(function.context == context, CUDA_ERROR_INVALID_HANDLE, "the kernel is another context's")?;
        let blocks = [launch.gridDimX, launch.gridDimY, launch.gridDimZ];
        let threads = [launch.blockDimX, launch.blockDimY, launch.blockDimZ];
        let fits =
            |sizes: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&sizes[axis]));
        valid(
            fits(blocks, MAX_BLOCKS) && fits(threads, MAX_THREADS),
            "the grid or block is empty or too large",
        )?;
        valid(
            function.entry.threads.contains(&threads.iter().product()),
            "the kernel does not take a block of that size",
        )?;
        let shared_bytes = launch.sharedMemBytes as usize;
        valid(shared_bytes <= function.max_shared_bytes.load(Relaxed), "too much shared memory")?;
        valid(launch.extra.is_null() && !launch.kernelParams.is_null(), "only `kernelParams` is simulated")?;
        let mut parameters = Vec::new();
        for (position, range) in function.entry.parameters.iter().enumerate() {
            parameters.resize(range.start, 0);
            // SAFETY: the caller promises it.
            parameters.extend(unsafe {
                slice::from_raw_parts((*launch.kernelParams.add(position)).cast::<u8>(), range.len())
            });
        }
        Ok(Work::Kernel(function, Launch { blocks, threads, shared_bytes, parameters }))
    }
}

/// # Safety
/// Each option must have its value.
unsafe fn write_log(options: &[CUjit_option], values: *const *mut c_void, message: &str) {
    // SAFETY: the caller promises it, and that the log has as much room as it says.
    unsafe {
        let value = |wanted| {
            options.iter().position(|&option| option == wanted).map(|position| *values.add(position))
        };
        if let (Some(log), Some(room)) =
            (value(CU_JIT_ERROR_LOG_BUFFER), value(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES))
        {
            let length = message.len().min(room.addr() - 1);
            log.copy_from(message.as_ptr().cast(), length);
            log.cast::<u8>().add(length).write(0);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    out: Out<Id>,
    image: *const c_char,
    count: u32,
    options: *const CUjit_option,
    values: *const *mut c_void,
) -> CUresult {
    in_context(|driver, context| {
        // SAFETY: the image is text that ends with a zero.
        let text: Arc<str> = unsafe { CStr::from_ptr(image) }.to_string_lossy().into();
        let entries = ptx::parse(&text, version(), capability()).map_err(|reason| {
            if count > 0 {
                // SAFETY: the caller passes that many options and values.
                unsafe { write_log(slice::from_raw_parts(options, count as usize), values, &reason) };
            }
            Failure(CUDA_ERROR_INVALID_PTX, reason)
        })?;
        let functions = entries.into_iter().map(|entry| {
            let (max_shared_bytes, text) = (DEFAULT_SHARED_BYTES.into(), Arc::downgrade(&text));
            driver.functions.add(Arc::new(Function { entry, context, max_shared_bytes, text }))
        });
        out.set(driver.modules.add(Module { functions: functions.collect(), _text: text }))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(out: Out<Id>, module: Id, name: *const c_char) -> CUresult {
    in_context(|driver, _| {
        // SAFETY: the name ends with a zero.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let mut functions = driver.modules.get(module)?.functions.iter();
        let found = functions.find(|id| driver.functions.0[id].entry.code.name == name);
        out.set(
            *found
                .ok_or_else(|| Failure(CUDA_ERROR_NOT_FOUND, format!("the module has no kernel {name}")))?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(module: Id) -> CUresult {
    in_context(|driver, _| {
        driver
            .modules
            .remove(module)?
            .functions
            .iter()
            .try_for_each(|&id| driver.functions.remove(id).map(drop))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Id, attribute: CUfunction_attribute, value: i32) -> CUresult {
    in_context(|driver, _| {
        let is_known = attribute == CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        require(is_known, CUDA_ERROR_NOT_SUPPORTED, "the attribute is not simulated")?;
        valid(value as usize <= MAX_SHARED_BYTES, "the device has less shared memory")?;
        driver
            .functions
            .get(function)
            .map(|function| function.max_shared_bytes.store(value as usize, Relaxed))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    func: cudarc::driver::sys::CUfunction,
    gridDimX: u32,
    gridDimY: u32,
    gridDimZ: u32,
    blockDimX: u32,
    blockDimY: u32,
    blockDimZ: u32,
    sharedMemBytes: u32,
    stream: Id,
    kernelParams: *mut *mut c_void,
    extra: *mut *mut c_void,
) -> CUresult {
    let (kern, ctx) = (ptr::null_mut(), ptr::null_mut());
    let launch = CUDA_KERNEL_NODE_PARAMS {
        func,
        gridDimX,
        gridDimY,
        gridDimZ,
        blockDimX,
        blockDimY,
        blockDimZ,
        sharedMemBytes,
        kernelParams,
        extra,
        kern,
        ctx,
    };
    in_context(|driver, context| {
        // SAFETY: the caller passes the kernel's parameters.
        unsafe { driver.kernel(context, &launch) }.and_then(|work| driver.submit(context, stream, work))
    })
}
