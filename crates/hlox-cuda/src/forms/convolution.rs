//! Large convolutions, as one of the three problems that cuDNN solves.
//!
//! cuDNN relates an input `[N, *space, C]`, a filter `[K, *window, C / groups]` and an output
//! `[N, *space, K]`, with equal padding on both sides and no dilation of the input. A convolution of a
//! dilated input is the gradient with respect to such an input, and one whose kernel is larger than
//! its result is the gradient with respect to such a filter.

use hlox_ir::{
    Convolution, ConvolutionAxes, Dims, ElementType, Op, Padding, TensorType, Value, Values, WindowAxis,
    inverse_permutation, select_axes,
};
use hlox_opt::Rewriter;
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::{Request, is_countable};

/// cuDNN is slow on thinner groups.
const FEWEST_GROUP_CHANNELS: usize = 8;

/// Which array is computed. The operands are the input and filter, the output and filter, or the
/// input and output.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Unknown {
    Output,
    Input,
    Filter,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ConvolutionShape {
    pub unknown: Unknown,
    /// Two or three.
    pub axes: Vec<Axis>,
    pub groups: usize,
    pub allows_tf32: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Axis {
    pub padding: usize,
    pub stride: usize,
    pub dilation: usize,
}

/// One spatial axis in cuDNN's terms, before its padding is made equal on both sides.
struct Slide {
    input: usize,
    filter: usize,
    output: usize,
    stride: usize,
    dilation: usize,
    low: i64,
}

impl Slide {
    fn new(unknown: Unknown, window: &WindowAxis, input: usize, output: usize) -> Self {
        let &WindowAxis { size, stride, low, base_dilation, window_dilation: dilation, .. } = window;
        match unknown {
            Unknown::Output => Self { input, filter: size, output, stride, dilation, low },
            Unknown::Filter => {
                Self { input, filter: output, output: size, stride: dilation, dilation: stride, low }
            }
            Unknown::Input => {
                let low = ((size - 1) * dilation) as i64 - low;
                Self { input: output, filter: size, output: input, stride: base_dilation, dilation, low }
            }
        }
    }

    /// What cuDNN pads, and what must be added to the input first. The high side needs only to be
    /// long enough for the last window and too short for another.
    fn split_padding(&self) -> (Axis, Padding) {
        let reached = (self.output - 1) * self.stride + (self.filter - 1) * self.dilation + 1;
        let least = reached as i64 - self.input as i64 - self.low;
        let high = self.low.clamp(least, least + self.stride as i64 - 1);
        let both = self.low.min(high).max(0);
        let axis = Axis { padding: both as usize, stride: self.stride, dilation: self.dilation };
        (axis, Padding { low: self.low - both, high: high - both, interior: 0 })
    }

    fn is_reasonable(&self) -> bool {
        let Padding { low, high, .. } = self.split_padding().1;
        let sizes = [self.stride as u64, self.dilation as u64, self.low.unsigned_abs(), high.unsigned_abs()];
        sizes.iter().all(|&size| size <= u16::MAX.into()) && self.input as i64 + low.min(0) + high.min(0) > 0
    }
}

fn unknown(convolution: &Convolution, result: &TensorType) -> Option<Unknown> {
    let Convolution { window, output, feature_groups, batch_groups, .. } = convolution;
    if window.iter().any(|axis| axis.base_dilation > 1) {
        return (*batch_groups == 1 && window.iter().all(|axis| axis.stride == 1)).then_some(Unknown::Input);
    }
    let positions: usize = select_axes(&result.dims, &output.spatial).iter().product();
    let is_wide = window.iter().map(|axis| axis.size).product::<usize>() > positions;
    Some(if *batch_groups > 1 || is_wide && *feature_groups == 1 { Unknown::Filter } else { Unknown::Output })
}

fn suits_library(convolution: &Convolution, [lhs, rhs, result]: [&TensorType; 3]) -> bool {
    let is_float =
        |ty: &TensorType| matches!(ty.element, ElementType::BF16 | ElementType::F16 | ElementType::F32);
    [lhs, rhs, result].into_iter().all(|ty| is_float(ty) && is_countable(ty))
        && (result.element == ElementType::F32 || [lhs.element, rhs.element] == [result.element; 2])
        && (1..=3).contains(&convolution.window.len())
}

pub(super) fn is_large(g: &Rewriter, op: &Op, operands: &[Value]) -> bool {
    let Op::Convolution(convolution) = op else { return false };
    let (types, groups) = (
        [0, 1].map(|side| g.ty(operands[side]).clone()),
        convolution.feature_groups * convolution.batch_groups,
    );
    hlox_gpu::wants_library(op, &types, &g.result_types_of(op, operands)[0])
        && (groups == 1 || types[1].dims[convolution.kernel.batch] / groups >= FEWEST_GROUP_CHANNELS)
}

/// An array's axes with the spatial ones in the middle, and its `batch` axis first or last.
fn order(axes: &ConvolutionAxes, batch_first: bool) -> Dims {
    let [first, last] = if batch_first { [axes.batch, axes.feature] } else { [axes.feature, axes.batch] };
    [first].into_iter().chain(axes.spatial.iter().copied()).chain([last]).collect()
}

pub(crate) fn rewrite(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    let (Op::Convolution(convolution), &[lhs, rhs]) = (op, operands) else { return None };
    let Convolution { input, kernel, output, window, element, precision, .. } = &**convolution;
    let result = g.result_types_of(op, operands).remove(0);
    let unknown = unknown(convolution, &result)
        .filter(|_| suits_library(convolution, [g.ty(lhs), g.ty(rhs), &result]))?;
    let slide = |axis: usize| {
        Slide::new(
            unknown,
            &window[axis],
            g.ty(lhs).dims[input.spatial[axis]],
            result.dims[output.spatial[axis]],
        )
    };
    let slides: Vec<_> = (0..window.len()).map(slide).collect();
    if !slides.iter().all(Slide::is_reasonable) {
        return None;
    }
    let (axes, edges): (Vec<_>, Vec<_>) = slides.iter().map(Slide::split_padding).unzip();
    // Narrower operands lose nothing in TF32.
    let allows_tf32 =
        hlox_gpu::allows_tf32(precision) || operands.iter().all(|&x| g.element(x) != ElementType::F32);
    let groups = convolution.feature_groups * convolution.batch_groups;
    let shape = ConvolutionShape { unknown, axes, groups, allows_tf32 };

    let is_mirrored = |&axis: &usize| window[axis].reversed != (unknown == Unknown::Input);
    let mut mirrored: Dims = (0..window.len()).filter(is_mirrored).map(|axis| kernel.spatial[axis]).collect();
    mirrored.sort_unstable();
    let rhs = g.reverse(rhs, mirrored);
    let batch_first = unknown != Unknown::Filter;
    let [lhs, rhs] = [(lhs, input), (rhs, kernel)].map(|(x, axes)| {
        let x = g.convert(x, *element);
        g.transpose(x, &order(axes, batch_first))
    });
    let result_order = order(output, batch_first);
    let solved = shape.solve(g, [lhs, rhs], select_axes(&result.dims, &result_order), &edges);
    Some(smallvec![g.transpose(solved, &inverse_permutation(&result_order))])
}

impl ConvolutionShape {
    /// `edges` is the padding that cuDNN's input needs beforehand.
    fn solve(self, g: &mut Rewriter, [lhs, rhs]: [Value; 2], mut dims: Dims, edges: &[Padding]) -> Value {
        if self.unknown != Unknown::Input {
            let padded = pad_space(g, lhs, edges.iter().copied());
            return self.call(g, [padded, rhs], &dims);
        }
        for (size, edge) in dims[1..].iter_mut().zip(edges) {
            *size = (*size as i64 + edge.low + edge.high) as usize;
        }
        let filter = exchange_features(g, rhs, self.groups);
        let padded = self.call(g, [lhs, filter], &dims);
        pad_space(
            g,
            padded,
            edges.iter().map(|edge| Padding { low: -edge.low, high: -edge.high, interior: 0 }),
        )
    }

    /// A single spatial axis gets another before it, of size 1.
    fn call(mut self, g: &mut Rewriter, operands: [Value; 2], dims: &[usize]) -> Value {
        let added = if self.axes.len() == 1 { &[1][..] } else { &[] };
        let widened = |dims: &[usize]| [&dims[..1], added, &dims[1..]].concat();
        self.axes.splice(..0, added.iter().map(|_| Axis { padding: 0, stride: 1, dilation: 1 }));
        let operands = operands.map(|x| g.reshape(x, &widened(&g.dims(x))));
        let result = g.ty(operands[0]).with_dims(&widened(dims));
        let result = Request::Convolution(self).emit(g, &operands, vec![result])[0];
        g.reshape(result, dims)
    }
}

fn pad_space(g: &mut Rewriter, x: Value, edges: impl Iterator<Item = Padding>) -> Value {
    let zero = g.full(g.element(x), &[], 0);
    g.pad(x, zero, [Padding::default()].into_iter().chain(edges).chain([Padding::default()]).collect())
}

/// Exchanges a filter's first and last axes within each group.
fn exchange_features(g: &mut Rewriter, filter: Value, groups: usize) -> Value {
    let dims = g.dims(filter);
    let (last, outputs) = (dims.len() - 1, dims[0] / groups);
    let grouped = g.reshape(filter, &[&[groups, outputs], &dims[1..]].concat());
    let mut permutation: Dims = (0..=dims.len()).collect();
    permutation.swap(1, last + 1);
    let exchanged = g.transpose(grouped, &permutation);
    g.reshape(exchanged, &[&[groups * dims[last]], &dims[1..last], &[outputs]].concat())
}
