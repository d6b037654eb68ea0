//! Matrix products and convolutions.

use super::Expr;
use super::tape::{Id, Step, Tape};
use crate::ElementType;
use crate::ir::{Convolution, ConvolutionAxes, Dims, DotDims, Op, Precision, WindowAxis};

impl Tape {
    fn shared_element(&self, op: &str, operands: &[Id]) -> Step<ElementType> {
        match [operands[0], operands[1]].map(|id| self.ty(id).element) {
            [left, right] if left == right => Ok(left),
            _ => Err(self.refuse(op, operands, "the element types differ; `convert` changes one")),
        }
    }

    fn dot(&mut self, dims: DotDims, operands: &[Id]) -> Step<Id> {
        let element = self.shared_element("dot", operands)?;
        self.one(Op::Dot { dims: dims.into(), element, precision: Precision::default() }, operands)
    }

    fn matmul(&mut self, operands: &[Id]) -> Step<Id> {
        let [left, right] = [operands[0], operands[1]].map(|id| self.ty(id).dims);
        let (Some(depth), Some(right_depth)) = (left.last(), right.get(right.len().saturating_sub(2))) else {
            return Err(self.refuse("matmul", operands, "a scalar has no axis to contract"));
        };
        if depth != right_depth {
            return Err(self.refuse(
                "matmul",
                operands,
                &format!("the inner sizes {depth} and {right_depth} differ"),
            ));
        }
        let axes = |axis| Dims::from_slice(&[axis]);
        if left.len() == 1 || right.len() <= 2 {
            let (lhs_contracting, rhs_contracting) =
                (axes(left.len() - 1), axes(right.len().saturating_sub(2)));
            return self.dot(DotDims { lhs_contracting, rhs_contracting, ..DotDims::default() }, operands);
        }
        let batch = self.common_dims("matmul", operands, 2)?;
        let left = self.broadcast(operands[0], &[&batch, &left[left.len() - 2..]].concat())?;
        let right = self.broadcast(operands[1], &[&batch, &right[right.len() - 2..]].concat())?;
        let dims = DotDims {
            lhs_batch: (0..batch.len()).collect(),
            rhs_batch: (0..batch.len()).collect(),
            lhs_contracting: axes(batch.len() + 1),
            rhs_contracting: axes(batch.len()),
        };
        self.dot(dims, &[left, right])
    }
}

/// Products.
impl Expr<'_> {
    /// The matrix product, as NumPy's `@`: either side may be a vector, and leading axes broadcast.
    #[track_caller]
    pub fn matmul(self, other: Self) -> Self {
        self.graph.one(&[self, other], Tape::matmul)
    }

    /// StableHLO's general product. The result has the batch axes, the free axes of this, and then
    /// those of `other`.
    #[track_caller]
    pub fn dot_general(self, other: Self, dims: DotDims) -> Self {
        self.graph.one(&[self, other], |tape, operands| tape.dot(dims, operands))
    }

    /// Slides a kernel of shape `[window…, in, out]` over this, of shape `[batch, space…, in]`. Each
    /// spatial axis has a stride, and a number of zeros to add before and after it.
    #[track_caller]
    pub fn convolve(self, kernel: Self, strides: &[usize], padding: &[(i64, i64)]) -> Self {
        self.graph.one(&[self, kernel], |tape, operands| {
            let (sizes, count) = (tape.ty(operands[1]).dims, strides.len());
            if sizes.len() != count + 2 || padding.len() != count {
                return Err(tape.refuse(
                    "convolve",
                    operands,
                    "each spatial axis needs one stride and one padding",
                ));
            }
            let window = |((&size, &stride), &(low, high))| WindowAxis {
                stride,
                low,
                high,
                ..WindowAxis::dense(size)
            };
            let image = ConvolutionAxes { batch: 0, feature: count + 1, spatial: (1..=count).collect() };
            let convolution = Convolution {
                input: image.clone(),
                kernel: ConvolutionAxes { batch: count + 1, feature: count, spatial: (0..count).collect() },
                output: image,
                window: sizes.iter().zip(strides).zip(padding).map(window).collect(),
                feature_groups: 1,
                batch_groups: 1,
                element: tape.shared_element("convolve", operands)?,
                precision: Precision::default(),
            };
            tape.one(Op::Convolution(convolution.into()), operands)
        })
    }
}
