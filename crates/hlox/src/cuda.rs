//! NVIDIA GPUs, and tensors that stay on one between runs.
//!
//! [`Executable::run`] works for any [`Target`](crate::Target), but copies every input and result.
//! [`Executable::run_on_device`] copies nothing, and returns before the work is done:
//!
//! ```no_run
//! use hlox::cuda::{Device, DeviceTensor};
//! use hlox::{Compiler, Module, Target, Tensor};
//!
//! let source = "
//!     func.func @main(%x: tensor<2xi32> {tf.aliasing_output = 0 : i32}) -> tensor<2xi32> {
//!       %doubled = stablehlo.add %x, %x : tensor<2xi32>
//!       return %doubled : tensor<2xi32>
//!     }";
//! let double = Compiler::new().target(Target::Cuda(0)).compile(&Module::parse(source, "double.mlir")?)?;
//! let start = Tensor::from_elements(&[2], &[1, 5])?;
//! let mut state = vec![DeviceTensor::upload(Device::get(0)?, start.view())?];
//! for _ in 0..3 {
//!     state = double.run_on_device(state)?;
//! }
//! assert_eq!(state[0].download()?.elements::<i32>()?, [8, 40]);
//! # Ok::<(), hlox::Error>(())
//! ```

use std::fmt;

pub use hlox_cuda::{Buffer, Device, Error as CudaError, Event, MemoryStats, search_wheels_in};

use crate::ir::Resolver;
use crate::{Error, Executable, Module, Signature, Stage, Tensor, TensorType, TensorView};

/// An array in a GPU's memory, which may still be being computed. It never changes, so clones share it.
#[derive(Clone)]
pub struct DeviceTensor {
    ty: TensorType,
    buffer: Buffer,
}

impl DeviceTensor {
    /// Copies `tensor` to `device`.
    pub fn upload(device: &'static Device, tensor: TensorView) -> Result<Self, Error> {
        Ok(Self { ty: tensor.ty().clone(), buffer: Buffer::upload(device, tensor.bytes())? })
    }

    /// Waits for the tensor, and copies it to main memory.
    pub fn download(&self) -> Result<Tensor, Error> {
        let mut tensor = Tensor::unfilled(self.ty.clone())?;
        self.buffer.download(tensor.bytes_mut())?;
        Ok(tensor)
    }

    /// Waits until the tensor has been computed.
    pub fn wait(&self) -> Result<(), Error> {
        Ok(self.buffer.written().wait()?)
    }

    /// The shape and element type.
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The memory, with its address and device.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DeviceTensor({} on {:?})", self.ty, self.buffer.device())
    }
}

impl Executable {
    /// The GPU that the program was compiled for, if it was for one.
    #[inline]
    pub fn device(&self) -> Option<&'static Device> {
        self.gpu_code().map(hlox_cuda::Executable::device)
    }

    /// Queues a run on the GPU, and returns at once unless the program needs the host on its way.
    ///
    /// A donated input's memory is reused for its result, unless a clone of it is still alive.
    pub fn run_on_device(&self, inputs: Vec<DeviceTensor>) -> Result<Vec<DeviceTensor>, Error> {
        self.signature().check_inputs(inputs.iter().map(DeviceTensor::ty))?;
        let (buffers, _) = self.run_on_buffers(inputs.into_iter().map(|input| input.buffer))?;
        let types = self.signature().results().iter().cloned();
        Ok(types.zip(buffers).map(|(ty, buffer)| DeviceTensor { ty, buffer }).collect())
    }

    /// Like [`Self::run_on_device`], on untyped memory. It also gives the end of the run.
    pub fn run_on_buffers(
        &self,
        inputs: impl IntoIterator<Item = Buffer>,
    ) -> Result<(Vec<Buffer>, Event), Error> {
        Error::catch_panic(|| Ok(self.gpu_code().ok_or(Error::NotForGpu)?.run(inputs)?))
    }

    /// Named counts of how the runs so far have reached the GPU. There are none on the CPU.
    pub fn run_stats(&self) -> Vec<(&'static str, usize)> {
        self.gpu_code().map_or(Vec::new(), |code| code.run_stats().into())
    }
}

pub(crate) fn compile(
    module: &Module,
    ordinal: usize,
    resolver: Resolver,
) -> Result<hlox_cuda::Executable, Error> {
    let on_host = |call: &hlox_cuda::HostCall| hlox_cpu::host_function(call, resolver);
    Ok(hlox_cuda::compile(module.ir(), Device::get(ordinal)?, &on_host)?)
}

pub(crate) fn emit(module: &Module, stage: Stage) -> Result<String, Error> {
    let stage = match stage {
        Stage::Graph | Stage::Plan => hlox_cuda::Stage::Plan,
        Stage::Kernel => hlox_cuda::Stage::Kernel,
        Stage::Assembly => hlox_cuda::Stage::Ptx(hlox_cuda::OLDEST_CAPABILITY),
        Stage::Ptx(capability) => hlox_cuda::Stage::Ptx(capability),
    };
    Ok(hlox_cuda::emit(module.ir(), stage)?)
}

/// [`Executable::run_into`], by way of copies.
pub(crate) fn run_into(
    code: &hlox_cuda::Executable,
    signature: &Signature,
    inputs: &[&[u8]],
    outputs: &mut [&mut [u8]],
) -> Result<(), Error> {
    signature.check_slices(inputs, outputs)?;
    let upload = |(position, input): (usize, &&[u8])| {
        Buffer::upload(code.device(), signature.donated_to(position).map_or(input, |result| outputs[result]))
    };
    let (results, end) = code.run(inputs.iter().enumerate().map(upload).collect::<Result<Vec<_>, _>>()?)?;
    end.wait()?;
    Ok(results.iter().zip(outputs).try_for_each(|(result, output)| result.download(output))?)
}
