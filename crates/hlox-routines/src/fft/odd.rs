//! Real transforms of odd, composite length, in little over half the work of a complex one.
//!
//! A row is read as a matrix of `radix` rows. Transforming its columns leaves rows that each hold
//! every `radix`th frequency, and half of those rows mirror the others, so they are never made.

use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use hlox_runtime::{Interruption, Scratch};
use num_complex::Complex;
use pulp::{Simd, WithSimd};
use rustfft::{Fft, FftPlanner};

use super::real::{Real, root};

/// A multiple of the columns in any vector.
const BLOCK: usize = 16;
const MAX_RADIX: usize = 15;

pub struct OddPlan<T> {
    radix: usize,
    width: usize,
    /// For each row that is made, the roots that weigh the rows of the input.
    weights: Vec<Complex<T>>,
    /// For each row that is made, a root for each column, in whole blocks.
    twiddles: Vec<Complex<T>>,
    rows: Arc<dyn Fft<T>>,
}

impl<T: Real> OddPlan<T> {
    pub fn new(length: usize, planner: &mut FftPlanner<T>) -> Option<Self> {
        let radix = (3..=MAX_RADIX.min(length / BLOCK)).rfind(|&radix| length.is_multiple_of(radix))?;
        let width = length / radix;
        let roots = |count: usize, order: usize| {
            let row = move |row: usize| (0..count).map(move |column| root(row * column % order, order));
            (0..=radix / 2).flat_map(row).collect()
        };
        let (weights, twiddles) = (roots(radix, radix), roots(width.next_multiple_of(BLOCK), length));
        Some(Self { radix, width, weights, twiddles, rows: planner.plan_fft_forward(width) })
    }

    pub fn length(&self) -> usize {
        self.radix * self.width
    }

    /// Transforms each row of `input`.
    pub fn run(&self, input: &[T], output: &mut [Complex<T>]) -> Result<(), Interruption> {
        let (length, count) = (self.length(), (self.radix / 2 + 1) * self.width);
        let plan = &self.rows;
        let (mut padded, mut rows) = (Scratch::new(length + BLOCK)?, Scratch::new(count + BLOCK)?);
        let (mut spectra, mut scratch) =
            (Scratch::new(count)?, Scratch::new(plan.get_outofplace_scratch_len())?);
        padded[length..].fill(Complex::from(T::zero()));
        for (input, output) in input.chunks_exact(length).zip(output.chunks_exact_mut(length / 2 + 1)) {
            padded.iter_mut().zip(input).for_each(|(pair, &x)| *pair = Complex::new(x, x));
            pulp::Arch::new().dispatch(Columns { plan: self, input: &padded, rows: &mut rows });
            plan.process_outofplace_with_scratch(&mut rows[..count], &mut spectra, &mut scratch);
            self.put_in_order(&spectra, output);
        }
        Ok(())
    }

    /// Both parts of each input are the same real number. The last vector of a row runs over into
    /// the next row, which then overwrites it.
    #[inline(always)]
    fn transform_columns<S: Simd>(&self, simd: S, input: &[Complex<T>], rows: &mut [Complex<T>]) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<Complex<T>>();
        let twiddles = self.twiddles.chunks_exact(self.width.next_multiple_of(BLOCK));
        for (row, (weights, twiddles)) in self.weights.chunks_exact(self.radix).zip(twiddles).enumerate() {
            for column in (0..self.width).step_by(lanes) {
                let mut sum = T::splat(simd, T::zero().into());
                for (source, &weight) in weights.iter().enumerate() {
                    let terms =
                        pod_read_unaligned(cast_slice(&input[source * self.width + column..][..lanes]));
                    sum = T::multiply_add_parts(simd, [terms, T::splat(simd, weight), sum]);
                }
                let turned =
                    T::product(simd, sum, pod_read_unaligned(cast_slice(&twiddles[column..][..lanes])));
                cast_slice_mut(&mut rows[row * self.width + column..][..lanes])
                    .copy_from_slice(bytes_of(&turned));
            }
        }
    }

    fn put_in_order(&self, spectra: &[Complex<T>], output: &mut [Complex<T>]) {
        for (row, spectrum) in spectra.chunks_exact(self.width).enumerate() {
            output[row..].chunks_mut(self.radix).zip(spectrum).for_each(|(to, &from)| to[0] = from);
            if row > 0 {
                let mirrored = output[self.radix - row..].chunks_mut(self.radix);
                mirrored.zip(spectrum.iter().rev()).for_each(|(to, from)| to[0] = from.conj());
            }
        }
    }
}

/// A closure would not be inlined into the code for each instruction set.
struct Columns<'a, T> {
    plan: &'a OddPlan<T>,
    input: &'a [Complex<T>],
    rows: &'a mut [Complex<T>],
}

impl<T: Real> WithSimd for Columns<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.plan.transform_columns(simd, self.input, self.rows);
    }
}
