//! PTX that the driver has assembled, and launches of its kernels.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr;

use cudarc::driver::sys::{self, CUjit_option};
use smallvec::SmallVec;

use crate::device::{Current, Device, Stream, text_in};
use crate::driver::driver;
use crate::error::{Error, Result};
use crate::foreign::Handle;
use crate::operands::{Operand, Operands};

/// A kernel that wants more shared memory than this must say so first.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;
const LOG_BYTES: usize = 4096;

/// Its owner must wait for the device before dropping it.
pub(crate) struct Module {
    device: &'static Device,
    handle: Handle<sys::CUmod_st>,
}

/// An entry point, whose one parameter is an array of `arguments` 64-bit numbers.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    function: Handle<sys::CUfunc_st>,
    threads: u32,
    shared_bytes: u32,
    arguments: usize,
}

pub(crate) struct Launch {
    pub kernel: Kernel,
    /// The number of blocks along x and y.
    pub grid: [u32; 2],
    pub arguments: Vec<Operand>,
}

/// A program's kernels, in their order, and the modules that hold them.
pub(crate) struct Assembled {
    pub kernels: Vec<Kernel>,
    pub modules: Vec<Module>,
    pub ptx_bytes: usize,
}

/// Prints and assembles kernels, in a module for each thread.
pub(crate) fn assemble_all(device: &'static Device, kernels: &[hlox_gpu::Kernel]) -> Result<Assembled> {
    let parts = hlox_runtime::parallel_each(shares(kernels, hlox_runtime::threads()), |kernels| {
        let (current, ptx) = (device.enter()?, hlox_gpu::ptx(kernels, device.capability()));
        let module = Module::assemble(&current, &ptx)?;
        let find = |kernel: &hlox_gpu::Kernel| {
            module.kernel(&kernel.name, kernel.threads, kernel.shared_bytes, kernel.arguments)
        };
        Ok((kernels.iter().map(find).collect::<Result<Vec<_>>>()?, module, ptx.len()))
    });
    let mut all = Assembled { kernels: Vec::new(), modules: Vec::new(), ptx_bytes: 0 };
    for part in parts {
        let (kernels, module, ptx_bytes) = (part as Result<_>)?;
        all.kernels.extend(kernels);
        all.modules.push(module);
        all.ptx_bytes += ptx_bytes;
    }
    Ok(all)
}

/// Cuts `kernels` into at most `count` runs of about as many instructions.
fn shares(kernels: &[hlox_gpu::Kernel], count: usize) -> Vec<&[hlox_gpu::Kernel]> {
    let size = |kernel: &hlox_gpu::Kernel| kernel.function.value_count();
    let (share, mut taken) = (kernels.iter().map(size).sum::<usize>() / count + 1, 0);
    let ends_share = |kernel: &hlox_gpu::Kernel| {
        let before = taken;
        taken += size(kernel);
        taken / share > before / share
    };
    kernels.split_inclusive(ends_share).collect()
}

impl Module {
    pub fn assemble(current: &Current, ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx).expect("PTX is plain text");
        let handle = current.making_room(|| {
            let mut log = vec![0u8; LOG_BYTES];
            let mut options =
                [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
            let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut::<c_void>(LOG_BYTES - 1)];
            // SAFETY: the text ends with a zero, and each option has its value, a number in place of a pointer.
            let loaded = Handle::create(|out| unsafe {
                driver!(cuModuleLoadDataEx(
                    out,
                    ptx.as_ptr().cast(),
                    2,
                    options.as_mut_ptr(),
                    values.as_mut_ptr()
                ))
            });
            loaded.map_err(|error| match error {
                Error::Call { .. } => Error::Assembly { log: format!("{error}\n{}", text_in(&log)) },
                other => other,
            })
        })?;
        Ok(Self { device: current.device, handle })
    }

    /// The kernel may be launched for as long as the module lives.
    pub fn kernel(
        &self,
        name: &str,
        threads: usize,
        shared_bytes: usize,
        arguments: usize,
    ) -> Result<Kernel> {
        let name = CString::new(name).expect("a kernel's name is an identifier");
        // SAFETY: the module is loaded, and the name ends with a zero.
        let function =
            Handle::create(|out| unsafe { driver!(cuModuleGetFunction(out, self.handle.0, name.as_ptr())) })?;
        if shared_bytes > DEFAULT_SHARED_BYTES {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is the module's.
            unsafe { driver!(cuFuncSetAttribute(function.0, limit, shared_bytes as i32)) }?;
        }
        Ok(Kernel { function, threads: threads as u32, shared_bytes: shared_bytes as u32, arguments })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Ok(_current) = self.device.enter() {
            // SAFETY: none of its kernels is still queued.
            _ = unsafe { driver!(cuModuleUnload(self.handle.0)) };
        }
    }
}

impl Launch {
    /// Shows `give` the launch in the driver's form, which points into this call's frame.
    pub fn describe<T>(
        &self,
        operands: &Operands,
        give: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T,
    ) -> T {
        let mut arguments: SmallVec<[u64; 32]> = operands.addresses(&self.arguments).collect();
        // The driver copies the whole parameter, however much of it the kernel reads.
        arguments.resize(self.kernel.arguments, 0);
        let mut parameters = [arguments.as_mut_ptr().cast::<c_void>()];
        give(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.kernel.function.0,
            gridDimX: self.grid[0],
            gridDimY: self.grid[1],
            gridDimZ: 1,
            blockDimX: self.kernel.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.kernel.shared_bytes,
            kernelParams: parameters.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
    }

    /// # Safety
    /// `operands` must be those of a run of the program that the launch is part of.
    pub unsafe fn queue(&self, operands: &Operands, stream: Stream) -> Result {
        // SAFETY: a generated kernel stays within buffers of the sizes that it was compiled for.
        self.describe(operands, |launch| unsafe {
            driver!(cuLaunchKernel(
                launch.func,
                launch.gridDimX,
                launch.gridDimY,
                launch.gridDimZ,
                launch.blockDimX,
                launch.blockDimY,
                launch.blockDimZ,
                launch.sharedMemBytes,
                stream.raw(),
                launch.kernelParams,
                launch.extra,
            ))
        })
    }
}
