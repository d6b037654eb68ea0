//! Factorisations and solves of batches of matrices.

pub mod custom_calls;

use hlox_ir::{ElementType, Op, TensorType, Transposition};
use hlox_linalg::{Field, Problem, Routine, Solve};
use hlox_runtime::{OutOfMemory, parallel_for};

use crate::tasks::{items_per_task, try_each};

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

    fn run_one(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) {
        self.problem.run(inputs, outputs, &|tasks, f| parallel_for(tasks, &|task, _| f(task)));
    }

    /// Runs `count` problems in turn, whose arrays follow each other in `batch`.
    fn run_each(&self, mut batch: Batch) {
        let mut one = Batch::default();
        while batch.count > 0 {
            batch.move_front(1, &mut one);
            self.run_one(&one.inputs, &mut one.outputs);
        }
    }
}

impl crate::Routine for Batched {
    fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), OutOfMemory> {
        if self.count == 1 {
            self.run_one(inputs, outputs);
            return Ok(());
        }
        let outputs = outputs.iter_mut().map(|output| &mut **output).collect();
        let mut batch = Batch { count: self.count, inputs: inputs.to_vec(), outputs };
        let Problem { rows, columns, .. } = self.problem;
        let step = items_per_task(self.count, 100 + rows * columns * (2 + rows.min(columns) / 16));
        let parts = (0..self.count).step_by(step).map(|_| {
            let mut part = Batch::default();
            batch.move_front(step.min(batch.count), &mut part);
            part
        });
        try_each(parts, |part| {
            self.run_each(part);
            Ok(())
        })
    }
}

/// The arrays of `count` problems.
#[derive(Default)]
struct Batch<'a> {
    count: usize,
    inputs: Vec<&'a [u8]>,
    outputs: Vec<&'a mut [u8]>,
}

impl<'a> Batch<'a> {
    /// Makes `front` the first `count` problems, and keeps the others.
    fn move_front(&mut self, count: usize, front: &mut Batch<'a>) {
        let share = |bytes: usize| ..bytes / self.count * count;
        front.inputs.clear();
        front.inputs.extend(self.inputs.iter_mut().filter_map(|input| input.split_off(share(input.len()))));
        front.outputs.clear();
        front
            .outputs
            .extend(self.outputs.iter_mut().filter_map(|output| output.split_off_mut(share(output.len()))));
        (front.count, self.count) = (count, self.count - count);
    }
}
