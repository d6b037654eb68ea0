//! A compiled program, and the checks that make calling it safe.

use std::sync::Arc;

use hlox_ir::{HostFunction, Module, TensorType};
use hlox_plan::HostCall;

use crate::Error;
use crate::machine::Machine;

pub struct Executable {
    pub(crate) signature: Signature,
    pub(crate) machine: Machine,
    pub(crate) stats: Vec<(&'static str, usize)>,
}

/// Code outside the program, and the sizes of what it is given.
pub(crate) struct Host {
    pub function: Arc<dyn HostFunction>,
    pub input_bytes: Vec<usize>,
    pub output_bytes: Vec<usize>,
    pub call: HostCall,
}

#[derive(Clone, Copy)]
struct Extent {
    bytes: usize,
    alignment: usize,
}

impl Extent {
    fn of(ty: &TensorType) -> Self {
        Self { bytes: ty.bytes(), alignment: ty.element.real().bytes() }
    }

    fn fits(self, buffer: &[u8]) -> bool {
        buffer.len() == self.bytes && (self.bytes == 0 || buffer.as_ptr().addr() & (self.alignment - 1) == 0)
    }
}

pub(crate) struct Signature {
    /// `None` for a parameter that arrives in a result's memory.
    inputs: Vec<Option<Extent>>,
    outputs: Vec<Extent>,
    pub donations: Vec<(usize, usize)>,
}

impl Signature {
    pub fn of(module: &Module) -> Self {
        Self::new(module.main.parameter_types(), module.main.result_types(), &module.donations)
    }

    pub fn new<'a>(
        parameters: &[TensorType],
        results: impl Iterator<Item = &'a TensorType>,
        donations: &[(usize, usize)],
    ) -> Self {
        let mut inputs: Vec<_> = parameters.iter().map(|ty| Some(Extent::of(ty))).collect();
        let mut outputs: Vec<_> = results.map(Extent::of).collect();
        for &(parameter, result) in donations {
            let donated = inputs[parameter].take().filter(|own| own.bytes == outputs[result].bytes);
            let donated = donated.expect("a donated parameter fills one result");
            outputs[result].alignment = outputs[result].alignment.max(donated.alignment);
        }
        Self { inputs, outputs, donations: donations.into() }
    }

    pub fn accepts(&self, inputs: &[&[u8]], outputs: &[&mut [u8]]) -> bool {
        (inputs.len(), outputs.len()) == (self.inputs.len(), self.outputs.len())
            && self
                .inputs
                .iter()
                .zip(inputs)
                .all(|(extent, input)| extent.is_none_or(|extent| extent.fits(input)))
            && self.outputs.iter().zip(outputs).all(|(extent, output)| extent.fits(output))
    }
}

impl Executable {
    /// Runs the program on dense row-major buffers. A donated parameter's contents are in its
    /// result's buffer on entry, and its own is ignored.
    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.machine.run(&self.signature, inputs, outputs)
    }

    /// Counts of what planning and the kernel optimiser did, by name.
    pub fn stats(&self) -> &[(&'static str, usize)] {
        &self.stats
    }

    /// The memory that a run needs besides its inputs and outputs.
    pub fn scratch_bytes(&self) -> usize {
        self.machine.working_bytes()
    }
}
