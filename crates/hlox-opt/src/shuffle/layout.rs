//! The rearrangement itself, and the convolution that reads a rearranged input.

use hlox_ir::{
    Builder, Convolution, ConvolutionAxes, Dims, Function, Literal, Node, Op, Padding, Scalar, ShapeError,
    TensorType, Value, WindowAxis,
};

use crate::query::has_zero;

/// From this many input channels on, a convolution has enough of them.
const MANY_CHANNELS: usize = 32;

/// Which blocks of pixels move into the feature axis. In two dimensions,
/// `physical[n, i, j, (a * sw + b) * channels + c] = logical[n, i * sh + a, j * sw + b, c]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Layout {
    pub spatial_axes: Dims,
    pub feature_axis: usize,
    pub strides: Dims,
}

/// The convolution of `node`, if it is one that can be rewritten.
pub(super) fn qualifying<'a>(function: &Function, node: &'a Node) -> Option<&'a Convolution> {
    let Op::Convolution(convolution) = &node.op else { return None };
    let Convolution { input, window, feature_groups, batch_groups, .. } = &**convolution;
    let is_plain = |axis: &WindowAxis| {
        let undilated = axis.base_dilation == 1 && axis.window_dilation == 1;
        undilated && !axis.reversed && axis.low >= 0 && axis.high >= 0 && axis.size >= axis.stride
    };
    let can_be_padded = |ty: &TensorType| ty.count() > 0 && has_zero(ty.element);
    let qualifies = (1..=3).contains(&window.len())
        && window.iter().all(is_plain)
        && window.iter().any(|axis| axis.stride > 1)
        && (*feature_groups, *batch_groups) == (1, 1)
        && function.ty(node.operands[0]).dims[input.feature] < MANY_CHANNELS
        && node.operands.iter().all(|&operand| can_be_padded(function.ty(operand)))
        && function.ty(node.result(0)).count() > 0
        && node.annotations.is_none();
    qualifies.then_some(convolution)
}

/// How many zeros go before the kernel, so that each window starts where a block does.
fn leading_zeros(axis: &WindowAxis) -> usize {
    (-axis.low).rem_euclid(axis.stride as i64) as usize
}

/// The size of the rearranged kernel along one axis.
pub(super) fn window_blocks(axis: &WindowAxis) -> usize {
    (leading_zeros(axis) + axis.size).div_ceil(axis.stride)
}

impl Layout {
    /// The layout that `convolution` wants for its operand with `axes`.
    pub fn new(convolution: &Convolution, axes: &ConvolutionAxes) -> Self {
        let strides = convolution.window.iter().map(|axis| axis.stride).collect();
        Self { spatial_axes: axes.spatial.clone(), feature_axis: axes.feature, strides }
    }

    fn blocks(&self) -> impl Iterator<Item = (usize, usize)> {
        self.spatial_axes.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether an array of `dims` needs no zeros to fill its last blocks.
    pub fn divides(&self, dims: &[usize]) -> bool {
        self.blocks().all(|(axis, stride)| dims[axis].is_multiple_of(stride))
    }

    pub fn physical(&self, logical: &TensorType) -> TensorType {
        let mut physical = logical.clone();
        for (axis, stride) in self.blocks() {
            physical.dims[axis] = physical.dims[axis].div_ceil(stride);
            physical.dims[self.feature_axis] *= stride;
        }
        physical
    }

    pub fn shuffle_input(&self, b: &mut Builder, x: Value) -> Result<Value, ShapeError> {
        let padded = self.pad_to_blocks(b, x, std::iter::repeat(0))?;
        self.fold_blocks(b, padded)
    }

    /// Puts `leading` zeros before each spatial axis, and enough after it to fill the last block.
    fn pad_to_blocks(
        &self,
        b: &mut Builder,
        x: Value,
        leading: impl Iterator<Item = usize>,
    ) -> Result<Value, ShapeError> {
        let TensorType { element, dims } = b.ty(x);
        let mut padding = vec![Padding::default(); dims.len()];
        for ((axis, stride), low) in self.blocks().zip(leading) {
            let high = (low + dims[axis]).next_multiple_of(stride) - low - dims[axis];
            padding[axis] = Padding { low: low as i64, high: high as i64, interior: 0 };
        }
        if padding.iter().all(|axis| *axis == Padding::default()) {
            return Ok(x);
        }
        let zero = b.add(Op::Constant(Literal::scalar(*element, Scalar::Integer(0))), &[])?[0];
        Ok(b.add(Op::Pad(padding), &[x, zero])?[0])
    }

    /// Splits each spatial axis into blocks and places within a block, and merges those into the features.
    fn fold_blocks(&self, b: &mut Builder, x: Value) -> Result<Value, ShapeError> {
        let (logical, physical) = (b.ty(x).dims.clone(), self.physical(b.ty(x)).dims);
        let (mut split, mut positions) = (Dims::new(), Dims::new());
        for (axis, &size) in logical.iter().enumerate() {
            positions.push(split.len());
            match self.blocks().find(|&(spatial, _)| spatial == axis) {
                Some((_, stride)) => split.extend([size / stride, stride]),
                None => split.push(size),
            }
        }
        let mut permutation = positions.clone();
        permutation.insert_many(self.feature_axis, self.spatial_axes.iter().map(|&axis| positions[axis] + 1));
        [Op::Reshape { dims: split }, Op::Transpose { permutation }, Op::Reshape { dims: physical }]
            .into_iter()
            .try_fold(x, |x, view| Ok(b.add(view, &[x])?[0]))
    }
}

/// What `convolution` gives, an array of `result_dims`, from a shuffled input and its own kernel.
pub(super) fn convolve_shuffled(
    b: &mut Builder,
    convolution: &Convolution,
    [input, kernel]: [Value; 2],
    result_dims: &[usize],
) -> Result<Value, ShapeError> {
    let layout = Layout::new(convolution, &convolution.kernel);
    let kernel = layout.pad_to_blocks(b, kernel, convolution.window.iter().map(leading_zeros))?;
    let kernel = layout.fold_blocks(b, kernel)?;
    let unstrided = |(spatial, axis): (usize, &WindowAxis)| {
        let size = window_blocks(axis);
        let low = (axis.low + leading_zeros(axis) as i64) / axis.stride as i64;
        let span = result_dims[convolution.output.spatial[spatial]] - 1 + size;
        let high = span as i64 - b.ty(input).dims[convolution.input.spatial[spatial]] as i64 - low;
        WindowAxis { low, high, ..WindowAxis::dense(size) }
    };
    let window = convolution.window.iter().enumerate().map(unstrided).collect();
    Ok(b.add(Op::Convolution(Box::new(Convolution { window, ..convolution.clone() })), &[input, kernel])?[0])
}
