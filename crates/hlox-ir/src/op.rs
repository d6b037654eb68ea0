//! The closed set of ops. Each means what the StableHLO op of that name means, unless it says more.

use std::cmp::Ordering;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::{
    Collective, Convolution, CustomCall, Dims, DotDims, ElementType, FftKind, Gather, Literal, Padding,
    Precision, Region, RngAlgorithm, RngDistribution, Scalar, Scatter, TensorType, Transfer, TriangularSolve,
    WindowAxis,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Abs,
    Cbrt,
    Ceil,
    Cos,
    CountLeadingZeros,
    Erf,
    Exp,
    Exp2,
    Expm1,
    Floor,
    Imag,
    IsFinite,
    Log,
    Log1p,
    Log2,
    Logistic,
    Negate,
    Not,
    Popcount,
    Real,
    RoundAway,
    RoundEven,
    Rsqrt,
    Sign,
    Sin,
    Sqrt,
    Tan,
    Tanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    And,
    Atan2,
    Complex,
    /// On integers, `x / 0` has all bits set and `MIN / -1` is `MIN`.
    Divide,
    Maximum,
    Minimum,
    Multiply,
    Or,
    Power,
    /// On integers, `x % 0` is `x` and `MIN % -1` is 0.
    Remainder,
    /// The amount of a shift is unsigned, and one past the width shifts everything out.
    ShiftLeft,
    ShiftRightArithmetic,
    ShiftRightLogical,
    Subtract,
    Xor,
}

impl BinaryOp {
    /// The element that leaves every other as it is, if the op is one that terms are reduced by.
    pub fn identity(self, element: ElementType) -> Option<Scalar> {
        match self {
            _ if element.is_complex() || element.is_float() && element.bits() < 16 => None,
            Self::Add | Self::Or | Self::Xor => Some(Scalar::Float(-0.0)),
            Self::Multiply => Some(Scalar::Integer(1)),
            Self::Maximum => Some(Scalar::lowest(element)),
            Self::Minimum => Some(Scalar::highest(element)),
            _ => None,
        }
        .map(|identity| identity.convert(element))
    }

    /// Whether a GPU applies the op to memory as one step, with one result in any order.
    pub fn is_atomic_on(self, element: ElementType) -> bool {
        let is_known =
            matches!(self, Self::Add | Self::And | Self::Or | Self::Xor | Self::Maximum | Self::Minimum);
        is_known && element.is_integer() && element.bits() >= 32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Direction {
    /// Whether the comparison is true of operands in this order.
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
        }
    }
}

/// What a node does. With the operands' types, an op determines the types of its results.
///
/// Every attribute is a field, so the derived equality and hash cannot miss one.
/// A `combiner` takes `n` scalars accumulated so far and then `n` new ones, and returns `n`. Its
/// element types are those of the op's inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Constant(Literal),
    Iota {
        ty: TensorType,
        axis: usize,
    },

    // Elementwise ops. All operands have the result's shape, the condition of `Select` too.
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// `total_order` is set only on floats.
    Compare {
        direction: Direction,
        total_order: bool,
    },
    Select,
    /// `a * b + c`, rounded once.
    Fma,
    /// Floats become integers by truncation with saturation, and NaN becomes 0. A complex number
    /// that becomes anything else, a `Bool` too, first loses its imaginary part.
    Convert(ElementType),
    /// Between types of one width. The importer spells out the other cases.
    Bitcast(ElementType),
    ReducePrecision {
        exponent_bits: u32,
        mantissa_bits: u32,
    },

    /// Operand axis `i` becomes result axis `axes[i]`.
    Broadcast {
        dims: Dims,
        axes: Dims,
    },
    Reshape {
        dims: Dims,
    },
    /// Result axis `i` is operand axis `permutation[i]`.
    Transpose {
        permutation: Dims,
    },
    /// `axes` ascend.
    Reverse {
        axes: Dims,
    },
    Slice {
        starts: Dims,
        limits: Dims,
        strides: Dims,
    },
    /// Operands: the array, then the scalar to pad with.
    Pad(Vec<Padding>),
    Concatenate {
        axis: usize,
    },
    /// Operands: the array, then a scalar start for each axis.
    DynamicSlice {
        sizes: Dims,
    },
    /// Operands: the array, the update, then a scalar start for each axis.
    DynamicUpdateSlice,
    /// Operands: the array, then the start indices.
    Gather(Box<Gather>),
    /// Operands: `n` arrays, the indices, then `n` updates. Updates apply in the order of their
    /// indices, though a sum may be regrouped. One whose window is partly out of range is dropped whole.
    Scatter {
        dims: Box<Scatter>,
        combiner: Region,
    },

    /// Operands: `n` arrays, then `n` initial scalars. `axes` ascend.
    Reduce {
        axes: Dims,
        combiner: Region,
    },
    /// Operands as for `Reduce`; the window has an entry for every axis.
    ReduceWindow {
        window: Vec<WindowAxis>,
        combiner: Region,
    },
    /// An inclusive prefix reduction, which StableHLO spells as a full-width `reduce_window`.
    /// Operands as for `Reduce`.
    Scan {
        axis: usize,
        reverse: bool,
        combiner: Region,
    },
    /// Operands: the array, the source, then the initial scalar.
    SelectAndScatter {
        window: Vec<WindowAxis>,
        select: Region,
        scatter: Region,
    },
    Sort {
        axis: usize,
        stable: bool,
        comparator: Region,
    },
    /// The `k` largest along the last axis in total order, then their `I32` positions; of equal
    /// elements the earlier comes first.
    TopK {
        k: usize,
    },

    /// Both operands are converted to `element`, or to `F32` if it is a narrower float, and the
    /// products are summed in that type.
    Dot {
        dims: Box<DotDims>,
        element: ElementType,
        precision: Precision,
    },
    /// Sums as `Dot` does.
    Convolution(Box<Convolution>),
    Fft {
        kind: FftKind,
        lengths: Dims,
    },
    /// The other triangle of the result is zero. A matrix that is not positive definite gives NaN.
    Cholesky {
        lower: bool,
    },
    TriangularSolve(TriangularSolve),

    /// Takes a state, and gives the next state and an array of type `ty`.
    RngBitGenerator {
        algorithm: RngAlgorithm,
        ty: TensorType,
    },
    /// Operands: the two scalar parameters of the distribution.
    Rng {
        distribution: RngDistribution,
        dims: Dims,
    },

    Call(Region),
    /// Operands: the carries, then values that the loop only reads. Both regions take all of them;
    /// `body` returns the carries alone, and those are the results.
    While {
        condition: Region,
        body: Region,
    },
    /// Operands: an `I32` index, then values that every branch takes. An index out of range selects
    /// the last branch.
    Case(Vec<Region>),
    /// Returns its operands, and lets no rewrite see through it.
    Barrier,
    /// A token that follows all its operands.
    AfterAll,
    CustomCall(Arc<CustomCall>),
    Collective(Box<Collective>),
    /// Send, receive, infeed or outfeed. The last operand and the last result are tokens.
    Transfer(Box<Transfer>),
    ReplicaId,
    PartitionId,
}

impl Op {
    /// Whether each result element depends only on the operands' elements at the same position.
    pub fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Op::Unary(_)
                | Op::Binary(_)
                | Op::Compare { .. }
                | Op::Select
                | Op::Fma
                | Op::Convert(_)
                | Op::Bitcast(_)
                | Op::ReducePrecision { .. }
        )
    }

    /// Whether running the op can be observed apart from its results, at any depth of its regions.
    /// Such ops keep their order, and are never merged, moved out of a region or dropped.
    pub fn has_effect(&self) -> bool {
        let own = match self {
            Op::Rng { .. } | Op::Transfer(_) => true,
            Op::CustomCall(call) => call.has_side_effect,
            Op::Collective(collective) => collective.channel.is_some(),
            _ => false,
        };
        own || self.regions().iter().any(|region| region.has_effect())
    }

    pub fn regions(&self) -> SmallVec<[&Region; 2]> {
        match self {
            Op::Scatter { combiner: region, .. }
            | Op::Reduce { combiner: region, .. }
            | Op::ReduceWindow { combiner: region, .. }
            | Op::Scan { combiner: region, .. }
            | Op::Sort { comparator: region, .. }
            | Op::Call(region) => smallvec![region],
            Op::SelectAndScatter { select: first, scatter: second, .. }
            | Op::While { condition: first, body: second } => smallvec![first, second],
            Op::Case(branches) => branches.iter().collect(),
            Op::CustomCall(call) => call.called.iter().collect(),
            Op::Collective(collective) => collective.combiner.iter().collect(),
            _ => smallvec![],
        }
    }

    /// The same op with each region replaced.
    pub fn map_regions(&self, mut replace: impl FnMut(&Region) -> Region) -> Op {
        let mut op = self.clone();
        let regions: SmallVec<[&mut Region; 2]> = match &mut op {
            Op::Scatter { combiner: region, .. }
            | Op::Reduce { combiner: region, .. }
            | Op::ReduceWindow { combiner: region, .. }
            | Op::Scan { combiner: region, .. }
            | Op::Sort { comparator: region, .. }
            | Op::Call(region) => smallvec![region],
            Op::SelectAndScatter { select: first, scatter: second, .. }
            | Op::While { condition: first, body: second } => smallvec![first, second],
            Op::Case(branches) => branches.iter_mut().collect(),
            Op::CustomCall(call) => Arc::make_mut(call).called.iter_mut().collect(),
            Op::Collective(collective) => collective.combiner.iter_mut().collect(),
            _ => smallvec![],
        };
        for region in regions {
            *region = replace(region);
        }
        op
    }
}
