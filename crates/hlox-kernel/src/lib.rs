//! The SSA kernel IR and its optimiser, shared by every target.
//!
//! A [`Function`] is a graph of blocks with parameters. Values are scalars or vectors of five
//! [`Kind`]s, and a vector of `Bool` is a mask. Addresses are scalar `I64`s. Nothing traps except a
//! memory access outside a buffer and an integer division that [`BinaryOp`] rules out.

mod builder;
mod evaluate;
mod flow;
mod function;
mod gpu;
mod inst;
mod interpret;
mod optimize;
mod print;
mod types;
mod verify;

pub use builder::Builder;
pub use evaluate::{LaneBits, evaluate, evaluate_lane};
pub use flow::{ControlFlow, Dominators, Loop, LoopData, Loops, Predecessor};
pub use function::{Block, BlockData, Edge, Function, FunctionId, Local, Terminator, Value};
pub use gpu::{GpuOp, MatrixElement, Partner, WARP};
pub use inst::{Access, BinaryOp, Cast, Condition, Inst, Op, UnaryOp};
pub use interpret::Interpreter;
pub use optimize::{Stats, optimize};
pub use types::{Kind, Type};
pub use verify::verify;
