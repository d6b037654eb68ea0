//! Fourier transforms over the last one to three axes, done one axis at a time.

mod columns;
mod lanes;
mod odd;
mod real;
mod rows;

use std::hint::black_box;
use std::sync::{Arc, OnceLock};

use bytemuck::{cast_slice, cast_slice_mut};
use hlox_ir::{Dims, ElementType, FftKind, HostFunction, TensorType};
use hlox_runtime::{Interruption, OutOfMemory, Scratch, check_stop};
use num_complex::Complex;
use rustfft::{FftDirection, FftPlanner};

use crate::{Routine, shared};
use columns::ColumnPlan;
use real::Real;
use rows::RowPlan;

pub fn resolve(kind: FftKind, lengths: &Dims, operand: &TensorType) -> Arc<dyn HostFunction> {
    let lengths = lengths.clone();
    match operand.element.real() {
        ElementType::F32 => shared(Fft::<f32> { kind, lengths, plans: OnceLock::new() }),
        _ => shared(Fft::<f64> { kind, lengths, plans: OnceLock::new() }),
    }
}

struct Fft<T> {
    kind: FftKind,
    lengths: Dims,
    /// Made by the first run, because that can take longer than a compilation.
    plans: OnceLock<Plans<T>>,
}

struct Plans<T> {
    rows: RowPlan<T>,
    /// For the other axes, from the last to the first.
    columns: Vec<ColumnPlan<T>>,
}

impl<T: Real> Routine for Fft<T> {
    fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Interruption> {
        let (input, output, plans) = (inputs[0], &mut *outputs[0], self.plans()?);
        let length = self.lengths[self.lengths.len() - 1];
        let scale = T::narrow(1.0 / self.lengths.iter().product::<usize>() as f64);
        let width = if is_real(self.kind) { length / 2 + 1 } else { length };
        if self.kind != FftKind::RealInverse {
            plans.rows.run(self.kind, input, output, scale)?;
            plans.transform_outer_axes(None, cast_slice_mut(output), width)
        } else if plans.columns.is_empty() {
            plans.rows.run(self.kind, input, output, scale)
        } else {
            let mut spectrum = Scratch::new(input.len() / size_of::<Complex<T>>())?;
            plans.transform_outer_axes(Some(cast_slice(input)), &mut spectrum, width)?;
            check_stop()?;
            plans.rows.run(self.kind, cast_slice(&spectrum), output, scale)
        }
    }
}

impl<T: Real> Fft<T> {
    /// No lock is held while they are made, since a forked child would wait for it for ever.
    fn plans(&self) -> Result<&Plans<T>, OutOfMemory> {
        if let Some(plans) = self.plans.get() {
            return Ok(plans);
        }
        ask_for_plan_memory::<T>(&self.lengths)?;
        let (&length, outer) = self.lengths.split_last().expect("a transform has an axis");
        let mut planner = FftPlanner::new();
        let rows = RowPlan::new(self.kind, length, &mut planner);
        let column = |&length: &usize| ColumnPlan::new(length, direction(self.kind), &mut planner);
        let plans = Plans { rows, columns: outer.iter().rev().map(column).collect() };
        Ok(self.plans.get_or_init(|| plans))
    }
}

impl<T: Real> Plans<T> {
    /// Transforms all axes but the last, which has `width` elements: from `source`, or else in place.
    fn transform_outer_axes(
        &self,
        mut source: Option<&[Complex<T>]>,
        data: &mut [Complex<T>],
        mut width: usize,
    ) -> Result<(), Interruption> {
        for plan in &self.columns {
            plan.run(source.take(), data, width)?;
            width *= plan.length();
        }
        Ok(())
    }
}

/// rustfft aborts if it cannot have its tables, so this tries for about as much first. A length with a large
/// prime factor becomes a convolution of up to four times that length, which has four tables.
fn ask_for_plan_memory<T>(lengths: &[usize]) -> Result<(), OutOfMemory> {
    let elements = |&length: &usize| {
        let mut rest = length;
        while let Some(prime) =
            [2, 3, 5, 7, 11].into_iter().find(|&prime| rest > 1 && rest.is_multiple_of(prime))
        {
            rest /= prime;
        }
        length * if rest == 1 { 3 } else { 16 }
    };
    let bytes = lengths.iter().map(elements).sum::<usize>().saturating_mul(size_of::<Complex<T>>());
    black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).map_err(|_| OutOfMemory { bytes })
}

fn is_real(kind: FftKind) -> bool {
    matches!(kind, FftKind::RealForward | FftKind::RealInverse)
}

fn direction(kind: FftKind) -> FftDirection {
    match kind {
        FftKind::Forward | FftKind::RealForward => FftDirection::Forward,
        FftKind::Inverse | FftKind::RealInverse => FftDirection::Inverse,
    }
}

/// About how long a complex transform takes.
fn nanoseconds(length: usize) -> usize {
    length * (length.ilog2() as usize + 2) / 8 + 4
}
