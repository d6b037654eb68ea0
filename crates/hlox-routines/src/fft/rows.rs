//! Transforms along the last axis.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use hlox_ir::FftKind;
use hlox_runtime::{Interruption, Scratch, try_each};
use num_complex::Complex;
use rustfft::{Fft, FftPlanner};

use super::odd::OddPlan;
use super::real::{Real, root};
use super::{direction, is_real, nanoseconds};
use crate::tasks::items_per_task;

pub enum RowPlan<T> {
    /// A complex transform of the whole length.
    Whole(Arc<dyn Fft<T>>),
    /// One of a real row read as complex pairs, and `-i` times each of the first half of the roots.
    Pairs(Arc<dyn Fft<T>>, Vec<Complex<T>>),
    Odd(OddPlan<T>),
}

impl<T: Real> RowPlan<T> {
    pub fn new(kind: FftKind, length: usize, planner: &mut FftPlanner<T>) -> Self {
        if is_real(kind) && length.is_multiple_of(2) {
            let twiddles = (0..length / 2).map(|step| root(4 * step + length, 4 * length)).collect();
            Self::Pairs(planner.plan_fft(length / 2, direction(kind)), twiddles)
        } else if kind == FftKind::RealForward
            && let Some(plan) = OddPlan::new(length, planner)
        {
            Self::Odd(plan)
        } else {
            Self::Whole(planner.plan_fft(length, direction(kind)))
        }
    }

    /// An inverse transform multiplies by `scale`. A real one ignores the imaginary parts that no real
    /// signal's spectrum has.
    pub fn run(&self, kind: FftKind, input: &[u8], output: &mut [u8], scale: T) -> Result<(), Interruption> {
        match (self, kind) {
            (Self::Odd(plan), _) => {
                let (input, output, length) = (cast_slice(input), cast_slice_mut(output), plan.length());
                for_row_groups(input, length, output, length / 2 + 1, |input, output| plan.run(input, output))
            }
            (Self::Pairs(plan, twiddles), FftKind::RealForward) => {
                even_forward(&**plan, twiddles, cast_slice(input), cast_slice_mut(output))
            }
            (Self::Pairs(plan, twiddles), _) => {
                even_inverse(&**plan, twiddles, cast_slice(input), cast_slice_mut(output), scale)
            }
            (Self::Whole(plan), FftKind::RealForward) => {
                let (lengths, read) = ([plan.len(), plan.len() / 2 + 1], |row: &[T], k: usize| row[k].into());
                by_full_transform(&**plan, cast_slice(input), cast_slice_mut(output), lengths, read, |x| x)
            }
            (Self::Whole(plan), FftKind::RealInverse) => {
                odd_inverse(&**plan, cast_slice(input), cast_slice_mut(output), scale)
            }
            (Self::Whole(plan), _) => {
                let scale = (kind == FftKind::Inverse).then_some(scale);
                complex(&**plan, cast_slice(input), cast_slice_mut(output), scale)
            }
        }
    }
}

fn complex<T: Real>(
    plan: &dyn Fft<T>,
    input: &[Complex<T>],
    output: &mut [Complex<T>],
    scale: Option<T>,
) -> Result<(), Interruption> {
    let length = plan.len();
    for_row_groups(input, length, output, length, |input, output| {
        plan.process_immutable_with_scratch(
            input,
            output,
            &mut Scratch::new(plan.get_immutable_scratch_len())?,
        );
        if let Some(scale) = scale {
            output.iter_mut().for_each(|element| *element = *element * scale);
        }
        Ok(())
    })
}

fn even_forward<T: Real>(
    plan: &dyn Fft<T>,
    twiddles: &[Complex<T>],
    input: &[T],
    output: &mut [Complex<T>],
) -> Result<(), Interruption> {
    let (half, length) = (plan.len(), 2 * plan.len());
    for_row_groups(input, length, output, half + 1, |input, output| {
        let (mut packed, mut scratch) =
            (Scratch::new(half + 1)?, Scratch::new(plan.get_immutable_scratch_len())?);
        for (row, spectrum) in input.chunks_exact(length).zip(output.chunks_exact_mut(half + 1)) {
            plan.process_immutable_with_scratch(cast_slice(row), &mut packed[..half], &mut scratch);
            packed[half] = packed[0];
            recombine::<T, false>(&packed, spectrum, twiddles, T::narrow(0.5));
            let Complex { re, im } = packed[0];
            (spectrum[0], spectrum[half]) = ((re + im).into(), (re - im).into());
        }
        Ok(())
    })
}

fn odd_inverse<T: Real>(
    plan: &dyn Fft<T>,
    input: &[Complex<T>],
    output: &mut [T],
    scale: T,
) -> Result<(), Interruption> {
    let length = plan.len();
    let mirror = |row: &[Complex<T>], k| match k {
        0 => row[0].re.into(),
        _ => row.get(k).copied().unwrap_or_else(|| row[length - k].conj()),
    };
    by_full_transform(plan, input, output, [length / 2 + 1, length], mirror, |x| x.re * scale)
}

fn even_inverse<T: Real>(
    plan: &dyn Fft<T>,
    twiddles: &[Complex<T>],
    input: &[Complex<T>],
    output: &mut [T],
    scale: T,
) -> Result<(), Interruption> {
    let (half, length) = (plan.len(), 2 * plan.len());
    for_row_groups(input, half + 1, output, length, |input, output| {
        let (mut packed, mut scratch) =
            (Scratch::new(half)?, Scratch::new(plan.get_outofplace_scratch_len())?);
        for (spectrum, row) in input.chunks_exact(half + 1).zip(output.chunks_exact_mut(length)) {
            recombine::<T, true>(spectrum, &mut packed, twiddles, scale);
            let (first, last) = (spectrum[0].re, spectrum[half].re);
            packed[0] = Complex::new(first + last, first - last) * scale;
            plan.process_outofplace_with_scratch(&mut packed, cast_slice_mut(row), &mut scratch);
        }
        Ok(())
    })
}

/// Converts between the spectrum of a real row and that of the same row read as complex pairs. Each
/// frequency is mixed with its mirror image; `from` has one element more than there are twiddles.
fn recombine<T: Real, const INVERSE: bool>(
    from: &[Complex<T>],
    to: &mut [Complex<T>],
    twiddles: &[Complex<T>],
    scale: T,
) {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        move || {
            for (((to, x), mirror), twiddle) in to.iter_mut().zip(from).zip(from.iter().rev()).zip(twiddles) {
                let twiddle = if INVERSE { twiddle.conj() } else { *twiddle };
                *to = (x + mirror.conj() + twiddle * (x - mirror.conj())) * scale;
            }
        },
    );
}

/// A real transform of odd length, as a complex one. `lengths` are those of the input's and the
/// output's rows.
fn by_full_transform<T: Real, A: Sync, B: Send>(
    plan: &dyn Fft<T>,
    input: &[A],
    output: &mut [B],
    lengths: [usize; 2],
    read: impl Fn(&[A], usize) -> Complex<T> + Sync,
    write: impl Fn(Complex<T>) -> B + Sync,
) -> Result<(), Interruption> {
    for_row_groups(input, lengths[0], output, lengths[1], |input, output| {
        let (mut full, mut scratch) =
            (Scratch::new(plan.len())?, Scratch::new(plan.get_inplace_scratch_len())?);
        for (input, output) in input.chunks_exact(lengths[0]).zip(output.chunks_exact_mut(lengths[1])) {
            full.iter_mut().enumerate().for_each(|(position, element)| *element = read(input, position));
            plan.process_with_scratch(&mut full, &mut scratch);
            output.iter_mut().zip(&*full).for_each(|(target, &element)| *target = write(element));
        }
        Ok(())
    })
}

/// Calls `f` in parallel on matching groups of whole rows.
fn for_row_groups<A: Sync, B: Send>(
    input: &[A],
    input_length: usize,
    output: &mut [B],
    output_length: usize,
    f: impl Fn(&[A], &mut [B]) -> Result<(), Interruption> + Sync,
) -> Result<(), Interruption> {
    let rows = items_per_task(input.len() / input_length, nanoseconds(input_length.min(output_length)));
    let groups = input.chunks(rows * input_length).zip(output.chunks_mut(rows * output_length));
    try_each(groups, |(input, output)| f(input, output))
}
