//! Convolutions with a dilated input, without the products with its zeros.
//!
//! Along an axis dilated by `d`, the results fall into *periods* of `d` that start reading at the
//! same input element. A result's place in its period is its *phase*, and meets every `d`th tap.
//! Phases with equally many taps become extra output features of one dense convolution. No tap is
//! added, so no result meets an input that it did not meet before.

use std::ops::Range;

use hlox_ir::{Convolution, Dims, MAX_RANK, Op, Padding, Value, Values, WindowAxis};
use smallvec::smallvec;

use crate::query::{has_zero, require};
use crate::rewriter::Rewriter;
use crate::{MIN_LIBRARY_WORK, Processor};

/// Below this many multiplications, one loop nest beats several.
const LEAST_WORK: usize = 1 << 15;
const MAX_DILATION: usize = 64;
const MAX_CONVOLUTIONS: usize = 16;

/// Takes one axis. The convolutions that it emits come back for the others.
pub(crate) fn split(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    let (Op::Convolution(convolution), &[input, kernel]) = (op, operands) else { return None };
    let spatial = convolution.window.iter().position(can_split)?;
    let result = g.result_types_of(op, operands).remove(0);
    let depth = g.ty(kernel).count().checked_div(result.dims[convolution.output.feature])?;
    let work = result.count().saturating_mul(depth);
    // cuDNN skips the zeros by itself.
    let has_library =
        g.options().processor == Processor::Gpu && work >= MIN_LIBRARY_WORK && result.element.is_float();
    require(work >= LEAST_WORK && !has_library && g.ty(input).count() > 0 && has_zero(g.element(input)))?;
    let mut axes = convolution.window.iter().filter(|axis| can_split(axis));
    let count = axes.try_fold(1, |count: usize, axis| count.checked_mul(runs(convolution, axis).len()))?;
    require(count <= MAX_CONVOLUTIONS && result.rank() < MAX_RANK)?;

    let (window, axis) = (convolution.window[spatial], convolution.output.spatial[spatial]);
    let (dilation, length) = (window.base_dilation, result.dims[axis]);
    let skipped = dilation - 1 - window.low.rem_euclid(dilation as i64) as usize;
    let periods = (skipped + length).div_ceil(dilation);
    require(periods < length && dilation <= length)?;

    let axis_split = AxisSplit { convolution, spatial, window, periods };
    let (input, kernel) = (axis_split.padded_input(g, input), axis_split.taps_by_phase(g, kernel));
    let mut dims = result.dims;
    dims[axis] = periods;
    let convolve = |phases| axis_split.convolve(g, input, kernel, phases, &dims);
    let parts: Values = runs(convolution, &window).into_iter().map(convolve).collect();
    let joined = g.concatenate(&parts, axis + 1);
    dims[axis] *= dilation;
    let whole = g.reshape(joined, &dims);
    Some(smallvec![g.slice_axis(whole, axis, skipped, skipped + length)])
}

fn can_split(axis: &WindowAxis) -> bool {
    (2..=MAX_DILATION).contains(&axis.base_dilation) && axis.stride == 1 && axis.window_dilation == 1
}

/// The phases that share a convolution. With groups, more features would break up their rows.
fn runs(convolution: &Convolution, axis: &WindowAxis) -> Vec<Range<usize>> {
    let dilation = axis.base_dilation;
    if convolution.feature_groups * convolution.batch_groups > 1 {
        return (0..dilation).map(|phase| phase..phase + 1).collect();
    }
    let first_longer = dilation - axis.size % dilation;
    [0..first_longer, first_longer..dilation].into_iter().filter(|run| !run.is_empty()).collect()
}

struct AxisSplit<'a> {
    convolution: &'a Convolution,
    spatial: usize,
    window: WindowAxis,
    periods: usize,
}

impl AxisSplit<'_> {
    fn taps(&self, phase: usize) -> usize {
        (self.window.size + phase) / self.window.base_dilation
    }

    fn most_taps(&self) -> usize {
        self.taps(self.window.base_dilation - 1)
    }

    /// The input from where the first period starts reading to where the last one ends.
    fn padded_input(&self, g: &mut Rewriter, input: Value) -> Value {
        let low = self.window.low.div_euclid(self.window.base_dilation as i64);
        let length = self.periods + self.most_taps() - 1;
        pad_to(g, input, self.convolution.input.spatial[self.spatial], low, length)
    }

    /// The kernel with two axes in place of this one: the taps of a phase, and the phase.
    fn taps_by_phase(&self, g: &mut Rewriter, kernel: Value) -> Value {
        let (axis, dilation) = (self.convolution.kernel.spatial[self.spatial], self.window.base_dilation);
        let kernel = if self.window.reversed { g.reverse(kernel, smallvec![axis]) } else { kernel };
        let padded = pad_to(g, kernel, axis, 0, self.most_taps() * dilation);
        let by_first_tap = split_axis(g, padded, axis, self.most_taps());
        g.reverse(by_first_tap, smallvec![axis + 1])
    }

    /// The results of some phases, in shape `dims` with an axis of phases after that of the periods.
    fn convolve(
        &self,
        g: &mut Rewriter,
        input: Value,
        kernel: Value,
        phases: Range<usize>,
        dims: &[usize],
    ) -> Value {
        let Convolution { kernel: kernel_axes, output, element, .. } = self.convolution;
        let (tap_axis, axis) = (kernel_axes.spatial[self.spatial], output.spatial[self.spatial]);
        let taps = self.taps(phases.start);
        if taps == 0 {
            return g.full(*element, &[&dims[..=axis], &[phases.len()], &dims[axis + 1..]].concat(), 0);
        }
        let kernel = g.slice_axis(kernel, tap_axis, 0, taps);
        let kernel = g.slice_axis(kernel, tap_axis + 1, phases.start, phases.end);
        let kernel = move_axis(g, kernel, tap_axis + 1, kernel_axes.batch);
        let mut kernel_dims = g.dims(kernel);
        kernel_dims.remove(kernel_axes.batch);
        kernel_dims[kernel_axes.batch] *= phases.len();
        let kernel = g.reshape(kernel, &kernel_dims);

        let mut dense = self.convolution.clone();
        let high = taps as i64 - self.most_taps() as i64;
        dense.window[self.spatial] = WindowAxis { high, ..WindowAxis::dense(taps) };
        let result = g.value(Op::Convolution(Box::new(dense)), &[input, kernel]);
        let by_phase = split_axis(g, result, output.feature, phases.len());
        move_axis(g, by_phase, output.feature, axis + 1)
    }
}

/// Puts `low` zeros before `x` along an axis, and as many after it as make up `length`.
fn pad_to(g: &mut Rewriter, x: Value, axis: usize, low: i64, length: usize) -> Value {
    let mut padding = vec![Padding::default(); g.ty(x).rank()];
    padding[axis] = Padding { low, high: length as i64 - g.ty(x).dims[axis] as i64 - low, interior: 0 };
    let zero = g.full(g.element(x), &[], 0);
    g.pad(x, zero, padding)
}

/// Makes two axes of one, the first of size `outer`.
fn split_axis(g: &mut Rewriter, x: Value, axis: usize, outer: usize) -> Value {
    let mut dims = g.dims(x);
    dims[axis] /= outer;
    dims.insert(axis, outer);
    g.reshape(x, &dims)
}

fn move_axis(g: &mut Rewriter, x: Value, from: usize, to: usize) -> Value {
    let mut permutation: Dims = (0..g.ty(x).rank()).filter(|&axis| axis != from).collect();
    permutation.insert(to, from);
    g.transpose(x, &permutation)
}
