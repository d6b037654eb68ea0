//! Rearranges arguments before a run. Each shuffle is a small program of its own.

use hlox_runtime::{Transient, with_list};

use crate::optimized::shuffled_parameters;
use crate::{Compiler, Error, Executable, InputShuffle};

/// The compiled shuffles, each with the position of its parameter.
pub(crate) struct Shuffler(Vec<(usize, Executable)>);

impl Shuffler {
    pub fn compile(shuffles: &[Option<InputShuffle>]) -> Result<Self, Error> {
        let compiled = shuffled_parameters(shuffles)
            .map(|(position, shuffle)| Ok((position, Compiler::new().compile(&shuffle.program().into())?)));
        compiled.collect::<Result<_, Error>>().map(Self)
    }

    /// The bytes of all the shuffled copies.
    pub fn scratch_bytes(&self) -> usize {
        self.0.iter().map(|(_, program)| slot_bytes(program)).sum()
    }

    /// Calls `run` on `inputs`, with a shuffled copy in place of each that needs one.
    #[inline]
    pub fn with_physical(
        &self,
        inputs: &[&[u8]],
        run: impl FnOnce(&[&[u8]]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if self.0.is_empty() {
            return run(inputs);
        }
        let mut copies = Transient::new(self.scratch_bytes())?;
        let mut rest = &mut copies[..];
        with_list(inputs.iter().copied(), |physical| {
            for (position, program) in &self.0 {
                let slot = rest.split_off_mut(..slot_bytes(program)).expect("each copy has a slot");
                let copy = &mut slot[..result_bytes(program)];
                program.run_into(&[inputs[*position]], &mut [copy])?;
                physical[*position] = copy;
            }
            run(physical)
        })
    }
}

/// Each copy starts a cache line.
fn slot_bytes(program: &Executable) -> usize {
    result_bytes(program).next_multiple_of(64)
}

fn result_bytes(program: &Executable) -> usize {
    program.signature().results()[0].bytes()
}
