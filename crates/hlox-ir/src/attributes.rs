//! The attributes of ops, with defaults filled in so that spelling does not matter.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Dims, ElementType, Literal, Region, TensorType};

/// How one axis is padded. A negative edge removes elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Padding {
    pub low: i64,
    pub high: i64,
    pub interior: usize,
}

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    pub size: usize,
    pub stride: usize,
    pub low: i64,
    pub high: i64,
    pub base_dilation: usize,
    pub window_dilation: usize,
    /// Set only in convolutions.
    pub reversed: bool,
}

impl WindowAxis {
    /// A window of `size` elements with unit stride and no padding.
    pub const fn dense(size: usize) -> Self {
        Self { size, stride: 1, low: 0, high: 0, base_dilation: 1, window_dilation: 1, reversed: false }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gather {
    pub offset_dims: Dims,
    pub collapsed_slice_dims: Dims,
    pub operand_batching_dims: Dims,
    pub start_indices_batching_dims: Dims,
    pub start_index_map: Dims,
    pub index_vector_dim: usize,
    pub slice_sizes: Dims,
    pub indices_are_sorted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scatter {
    pub update_window_dims: Dims,
    pub inserted_window_dims: Dims,
    pub input_batching_dims: Dims,
    pub scatter_indices_batching_dims: Dims,
    pub scatter_dims_to_operand_dims: Dims,
    pub index_vector_dim: usize,
    /// Equal index vectors are neighbours. A GPU relies on it, so only the optimiser sets it.
    pub indices_are_sorted: bool,
    pub unique_indices: bool,
}

/// Which axes of a dot's operands are paired. The others are free.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DotDims {
    pub lhs_batch: Dims,
    pub rhs_batch: Dims,
    pub lhs_contracting: Dims,
    pub rhs_contracting: Dims,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OperandPrecision {
    #[default]
    Default,
    High,
    Highest,
}

/// How much accuracy a product may give up for speed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Precision {
    pub operands: [OperandPrecision; 2],
    /// A dot algorithm, as StableHLO's text spells it.
    pub algorithm: Option<Arc<str>>,
}

/// The role of each axis in one of a convolution's three arrays.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConvolutionAxes {
    /// In the kernel, the output features.
    pub batch: usize,
    /// In the kernel, the input features.
    pub feature: usize,
    pub spatial: Dims,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub input: ConvolutionAxes,
    pub kernel: ConvolutionAxes,
    pub output: ConvolutionAxes,
    /// One entry for each spatial axis, whose `size` is the kernel's.
    pub window: Vec<WindowAxis>,
    pub feature_groups: usize,
    pub batch_groups: usize,
    pub element: ElementType,
    pub precision: Precision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FftKind {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transposition {
    None,
    Transpose,
    Adjoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TriangularSolve {
    pub left_side: bool,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub transpose_a: Transposition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RngAlgorithm {
    Default,
    ThreeFry,
    Philox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RngDistribution {
    Uniform,
    Normal,
}

/// The value of an attribute whose meaning is up to a custom call's target.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    Bool(bool),
    Integer(i64),
    /// The bits of an `f64`.
    Float(u64),
    Bytes(Vec<u8>),
    Tensor(Literal),
    List(Vec<Attribute>),
    Dictionary(BTreeMap<String, Attribute>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CustomCall {
    pub target: String,
    /// The entries of a dictionary config. A config that is one string has the empty name.
    pub config: BTreeMap<String, Attribute>,
    /// The type of each number in `config` that is not an `I64` or `F64`. Typed handlers insist on it.
    pub number_types: BTreeMap<String, ElementType>,
    pub results: Vec<TensorType>,
    pub has_side_effect: bool,
    pub api_version: u32,
    /// Axes from minor to major, for each operand; empty if the call names none.
    pub operand_layouts: Vec<Dims>,
    pub result_layouts: Vec<Dims>,
    /// Pairs of a result and the operand whose memory it takes over.
    pub aliases: Vec<(usize, usize)>,
    pub called: Vec<Region>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Channel {
    pub handle: i64,
    pub kind: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CollectiveKind {
    AllReduce,
    /// `size` is the result's along `axis`.
    AllGather {
        axis: usize,
        size: usize,
    },
    ReduceScatter {
        axis: usize,
        size: usize,
    },
    AllToAll {
        split_axis: usize,
        concat_axis: usize,
        split_count: usize,
    },
    /// The groups are pairs of a source and a target.
    Permute,
    Broadcast,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collective {
    pub kind: CollectiveKind,
    pub groups: Vec<Vec<i64>>,
    pub channel: Option<Channel>,
    pub use_global_device_ids: bool,
    pub combiner: Option<Region>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TransferKind {
    Send { channel: Channel, is_host: bool, pairs: Vec<Vec<i64>> },
    Receive { channel: Channel, is_host: bool, pairs: Vec<Vec<i64>> },
    Infeed { config: Vec<u8>, layouts: Vec<Dims> },
    Outfeed { config: Vec<u8> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    pub kind: TransferKind,
    /// The types of the results before the token.
    pub received: Vec<TensorType>,
}
