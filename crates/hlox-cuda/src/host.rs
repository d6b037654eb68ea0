//! Ops that run on the host, on copies: callbacks, and the routines that no library offers.
#![allow(unsafe_code)]

use std::sync::Arc;

use hlox_ir::{HostFunction, Location, TensorType};
use hlox_runtime::{IeeeMode, Memory};

use crate::device::Stream;
use crate::error::{Error, Result};
use crate::executable::HostResolver;
use crate::memory::Address;

pub(crate) struct HostCall {
    function: Arc<dyn HostFunction>,
    input_bytes: Vec<usize>,
    output_bytes: Vec<usize>,
    location: Location,
}

impl HostCall {
    pub fn new(call: &hlox_gpu::HostCall, resolver: HostResolver) -> Result<Self> {
        let unsupported = || Error::Unsupported { what: call.description(), location: call.location.clone() };
        let function = resolver(call).ok_or_else(unsupported)?;
        let sizes = |types: &[TensorType]| types.iter().map(TensorType::bytes).collect();
        let (input_bytes, output_bytes) = (sizes(&call.operands), sizes(&call.results));
        Ok(Self { function, input_bytes, output_bytes, location: call.location.clone() })
    }

    /// Calls the function on this thread, after the stream's earlier work. No lock is held meanwhile,
    /// so it may itself use the device.
    ///
    /// # Safety
    /// `addresses` must be those of the inputs and then the outputs.
    pub unsafe fn run(&self, stream: Stream, addresses: &[Address]) -> Result {
        let (sources, destinations) = addresses.split_at(self.input_bytes.len());
        let allocate =
            |sizes: &[usize]| sizes.iter().map(|&bytes| Ok(Memory::new(bytes)?)).collect::<Result<Vec<_>>>();
        let (mut inputs, mut outputs) = (allocate(&self.input_bytes)?, allocate(&self.output_bytes)?);
        // SAFETY: each address has its array's size.
        unsafe { stream.read(sources.iter().copied().zip(inputs.iter_mut().map(|input| &mut input[..]))) }?;

        let inputs: Vec<_> = inputs.iter().map(|input| &input[..]).collect();
        let mut outputs: Vec<_> = outputs.iter_mut().map(|output| &mut output[..]).collect();
        let called = {
            let _mode = IeeeMode::enter();
            self.function.call(&inputs, &mut outputs)
        };
        called.map_err(|message| Error::HostCall { message, location: self.location.clone() })?;
        // SAFETY: as above.
        unsafe { stream.write(destinations.iter().copied().zip(outputs.iter().map(|output| &output[..]))) }
    }
}
