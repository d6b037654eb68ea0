//! The graph IR: types, literals, ops and their shape rules.
//!
//! A [`Function`] is a flat list of nodes in dependency order. Regions are closed: whatever a loop
//! body or branch needs arrives as a parameter, so a region means the same wherever it stands and
//! can be shared, compared and compiled by itself. There are no tuples and every shape is static.

mod attributes;
mod axes;
mod builder;
mod builtin;
mod fingerprint;
mod float;
mod function;
mod host;
mod literal;
mod location;
mod name;
mod op;
mod ordering;
mod print;
mod scalar;
mod shape;
mod types;
mod verify;

pub use attributes::*;
pub use axes::{inverse_permutation, other_axes, select_axes};
pub use builder::Builder;
pub use builtin::{ANY_LANE, ForEach};
pub use float::{FloatFormat, NonFinite};
pub use function::{Annotations, Function, Module, Node, Region, Value, Values};
pub use host::{HostFunction, Resolver};
pub use literal::Literal;
pub use location::Location;
pub use op::{BinaryOp, Direction, Op, UnaryOp};
pub use ordering::{SortKey, canonical_key_count, sort_keys};
pub use scalar::{Native, Scalar};
pub use shape::{MAX_ELEMENTS, MAX_RANK, ShapeError, result_types};
pub use types::{Dims, ElementType, TensorType, row_major_strides};
pub use verify::{verify, verify_donations};
