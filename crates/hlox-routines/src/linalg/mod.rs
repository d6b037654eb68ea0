//! Factorisations and solves of batches of matrices.
#![allow(unsafe_code)]

pub mod custom_calls;

use hlox_ir::{ElementType, Op, TensorType, Transposition};
use hlox_linalg::{Field, Problem, Routine, Solve};
use hlox_runtime::{Interruption, with_list};

use crate::interleaved::Interleaved;
use crate::tasks::try_ranges;

/// One problem for each matrix of a batch.
pub struct Batched {
    problem: Problem,
    count: usize,
}

impl Batched {
    pub fn new(op: &Op, operands: &[TensorType]) -> Option<Self> {
        match op {
            Op::Cholesky { lower } => Self::on(Routine::Cholesky { lower: *lower }, &operands[0]),
            Op::TriangularSolve(solve) => {
                let solve = Solve {
                    left_side: solve.left_side,
                    lower: solve.lower,
                    unit_diagonal: solve.unit_diagonal,
                    transpose: solve.transpose_a != Transposition::None,
                    conjugate: solve.transpose_a == Transposition::Adjoint,
                };
                Self::on(Routine::Solve(solve), &operands[1])
            }
            Op::CustomCall(call) => Self::on(custom_calls::routine(call, operands)?, &operands[0]),
            _ => None,
        }
    }

    fn on(routine: Routine, matrices: &TensorType) -> Option<Self> {
        let field = match matrices.element {
            ElementType::F32 => Field::F32,
            ElementType::F64 => Field::F64,
            ElementType::C64 => Field::C64,
            ElementType::C128 => Field::C128,
            _ => return None,
        };
        let (batch, &[rows, columns]) = matrices.dims.split_last_chunk()?;
        Some(Self { problem: Problem { routine, field, rows, columns }, count: batch.iter().product() })
    }

    /// Runs one problem of the batch.
    ///
    /// # Safety
    /// Nothing else may be using that problem's part of the `outputs`.
    unsafe fn run_one(
        &self,
        number: usize,
        inputs: &[&[u8]],
        outputs: &[Interleaved<u8>],
    ) -> Result<(), Interruption> {
        let inputs = inputs.iter().map(|input| {
            let bytes = input.len() / self.count;
            &input[number * bytes..][..bytes]
        });
        let outputs = outputs.iter().map(|output| {
            let bytes = output.count() / self.count;
            // SAFETY: the caller's promise.
            unsafe { output.part(number * bytes, bytes) }
        });
        with_list(inputs, |inputs| with_list(outputs, |outputs| self.problem.run(inputs, outputs)))
    }
}

impl crate::Routine for Batched {
    fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Interruption> {
        if self.count == 1 {
            return self.problem.run(inputs, outputs);
        }
        let Problem { rows, columns, .. } = self.problem;
        let nanoseconds = 100 + (rows * columns).saturating_mul(2 + rows.min(columns) / 16);
        with_list(outputs.iter_mut().map(|output| Interleaved::new(output)), |outputs| {
            try_ranges(self.count, nanoseconds, |mut numbers| {
                // SAFETY: each problem is in one range.
                numbers.try_for_each(|number| unsafe { self.run_one(number, inputs, outputs) })
            })
        })
    }
}
