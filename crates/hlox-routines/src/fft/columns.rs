//! Transforms along an axis that is not the last, a block of adjacent columns at a time.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use hlox_runtime::{Interruption, Scratch};
use num_complex::Complex;
use pulp::{Simd, WithSimd};
use rustfft::{Fft, FftDirection, FftPlanner};

use super::lanes::LanePlan;
use super::nanoseconds;
use super::real::Real;
use crate::interleaved::Interleaved;
use crate::tasks::try_ranges;

/// A cache line, and the widest vector.
const BLOCK_BYTES: usize = 64;

pub enum ColumnPlan<T> {
    InLanes(LanePlan<T>, FftDirection),
    AsRows(Arc<dyn Fft<T>>),
}

impl<T: Real> ColumnPlan<T> {
    pub fn new(length: usize, direction: FftDirection, planner: &mut FftPlanner<T>) -> Self {
        match LanePlan::new(length) {
            Some(plan) => Self::InLanes(plan, direction),
            None => Self::AsRows(planner.plan_fft(length, direction)),
        }
    }

    pub fn length(&self) -> usize {
        match self {
            Self::InLanes(plan, _) => plan.places.len(),
            Self::AsRows(plan) => plan.len(),
        }
    }

    /// Transforms the columns of a batch of matrices that have `width` of them: from `source`, or else in place.
    pub fn run(
        &self,
        source: Option<&[Complex<T>]>,
        data: &mut [Complex<T>],
        width: usize,
    ) -> Result<(), Interruption> {
        let (length, block) = (self.length(), BLOCK_BYTES / size_of::<Complex<T>>());
        let count = data.len() / (length * width) * width.div_ceil(block);
        let columns = Columns { source, data: Interleaved::new(data), length, width, block };
        match *self {
            Self::InLanes(ref plan, direction) => try_ranges(count, 2 * nanoseconds(length), |blocks| {
                pulp::Arch::new().dispatch(InLanes { columns: &columns, blocks, plan, direction })
            }),
            Self::AsRows(ref plan) => try_ranges(count, 2 * block * nanoseconds(length), |blocks| {
                columns.transform_as_rows(blocks, &**plan)
            }),
        }
    }
}

struct Columns<'a, T> {
    source: Option<&'a [Complex<T>]>,
    data: Interleaved<'a, Complex<T>>,
    length: usize,
    width: usize,
    block: usize,
}

/// Adjacent columns of one matrix, which one task has to itself.
struct Strip<'a, T> {
    source: Option<&'a [Complex<T>]>,
    data: Interleaved<'a, Complex<T>>,
    first: usize,
    count: usize,
    width: usize,
}

impl<T: Real> Strip<'_, T> {
    #[inline(always)]
    fn input(&mut self, row: usize) -> &[Complex<T>] {
        match self.source {
            Some(source) => &source[self.first + row * self.width..][..self.count],
            None => self.output(row),
        }
    }

    #[inline(always)]
    fn output(&mut self, row: usize) -> &mut [Complex<T>] {
        // SAFETY: strips do not overlap, and this one lends out one row at a time.
        unsafe { self.data.part(self.first + row * self.width, self.count) }
    }
}

impl<T: Real> Columns<'_, T> {
    /// Covers `blocks` with strips of at most `lanes` columns.
    fn strips(&self, blocks: Range<usize>, lanes: usize) -> impl Iterator<Item = Strip<'_, T>> {
        let &Self { source, data, length, width, block } = self;
        blocks.flat_map(move |number| {
            let (matrix, start) = (number / width.div_ceil(block), number % width.div_ceil(block) * block);
            (start..width.min(start + block)).step_by(lanes).map(move |column| Strip {
                source,
                data,
                first: matrix * length * width + column,
                count: lanes.min(width - column),
                width,
            })
        })
    }

    /// Works for any length, by transposing each block.
    fn transform_as_rows(&self, blocks: Range<usize>, plan: &dyn Fft<T>) -> Result<(), Interruption> {
        let mut scratch = Scratch::new(plan.get_inplace_scratch_len())?;
        let mut transposed = Scratch::new(self.block.min(self.width) * self.length)?;
        for mut strip in self.strips(blocks, self.block) {
            let transposed = &mut transposed[..strip.count * self.length];
            for row in 0..self.length {
                let elements = strip.input(row).iter().enumerate();
                elements.for_each(|(column, &element)| transposed[column * self.length + row] = element);
            }
            plan.process_with_scratch(transposed, &mut scratch);
            for row in 0..self.length {
                let elements = strip.output(row).iter_mut().enumerate();
                elements.for_each(|(column, element)| *element = transposed[column * self.length + row]);
            }
        }
        Ok(())
    }
}

struct InLanes<'a, T> {
    columns: &'a Columns<'a, T>,
    blocks: Range<usize>,
    plan: &'a LanePlan<T>,
    direction: FftDirection,
}

impl<T: Real> WithSimd for InLanes<'_, T> {
    type Output = Result<(), Interruption>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let (length, lanes) = (self.columns.length, size_of::<T::Vector<S>>() / size_of::<Complex<T>>());
        let rows = &mut *Scratch::<T::Vector<S>>::new(length)?;
        for mut strip in self.columns.strips(self.blocks, lanes) {
            for (row, &place) in self.plan.places.iter().enumerate() {
                let input = strip.input(row);
                rows[place] = if input.len() == lanes {
                    pod_read_unaligned(cast_slice(input))
                } else {
                    T::load_part(simd, input)
                };
            }
            self.plan.run(simd, rows);
            for (frequency, vector) in rows.iter().enumerate() {
                // The inverse transform is the forward one with the frequencies negated.
                let is_mirrored = self.direction == FftDirection::Inverse && frequency > 0;
                let output = strip.output(if is_mirrored { length - frequency } else { frequency });
                if output.len() == lanes {
                    cast_slice_mut(output).copy_from_slice(bytes_of(vector));
                } else {
                    T::store_part(simd, output, *vector);
                }
            }
        }
        Ok(())
    }
}
