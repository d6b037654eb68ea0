//! A tensor compiler for StableHLO programs.
//!
//! Read a [`Module`], give it to a [`Compiler`], and run the [`Executable`] on [`Tensor`]s:
//!
//! ```
//! use hlox::{Compiler, Module, Tensor};
//!
//! let source = "
//!     func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
//!       %product = stablehlo.multiply %x, %y : tensor<3xf32>
//!       return %product : tensor<3xf32>
//!     }";
//! let module = Module::parse(source, "product.mlir")?;
//! let executable = Compiler::new().compile(&module)?;
//!
//! let x = Tensor::from_elements(&[3], &[1.0f32, 2.0, 3.0])?;
//! let results = executable.run(&[&x, &x])?;
//! assert_eq!(results[0].elements::<f32>()?, [1.0, 4.0, 9.0]);
//! # Ok::<(), hlox::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Run on slices or `ndarray`s with no copy | [`TensorView`] |
//! | Run into your own buffers with no allocation | [`Executable::call`] |
//! | Match weights in safetensors or NumPy files to parameters | [`Inputs`], [`TensorFile`] |
//! | Save machine code, and load it | [`Executable::save`], [`Compiler::load`] |
//! | Settle the symbolic shapes of a `jax.export` | [`Template`] |
//! | Build a program op by op | [`Graph`] |

#![deny(missing_docs)]

mod arrays;
mod compiler;
mod cost;
pub mod cuda;
mod devices;
mod element;
mod error;
mod executable;
mod explain;
pub mod fed;
mod files;
mod graph;
mod inputs;
mod module;
mod operands;
mod optimized;
mod saved;
mod shuffler;
mod signature;
mod template;
mod tensor;
mod view;

pub use compiler::{Compiler, Stage, Target};
pub use cost::Cost;
pub use devices::{Feeds, Queue};
pub use element::Element;
pub use error::Error;
pub use executable::Executable;
pub use files::{TensorFile, TensorFormat};
pub use graph::{Expr, Graph, Operand};
pub use half::{bf16, f16};
/// The parts of a [`Report`].
pub use hlox_explain::report;
pub use hlox_explain::report::Report;
pub use hlox_import::STABLEHLO_VERSION;
/// The graph IR, for those who build or inspect programs op by op.
pub use hlox_ir as ir;
pub use hlox_ir::{ElementType, HostFunction, TensorType};
pub use hlox_opt::{InputShuffle, OPTIONS, Options, PASSES, PassStats};
pub use hlox_runtime::with_stop_flag;
pub use hlox_runtime::{Memory, OutOfMemory};
pub use hlox_spmd::{Grid, Placement, Tiling};
pub use inputs::{Argument, Inputs};
pub use module::Module;
pub use ndarray;
pub use num_complex::{Complex32, Complex64};
pub use operands::{Input, Output};
pub use optimized::Optimized;
pub use saved::Saved;
pub use signature::{Parameter, Signature};
pub use template::Template;
pub use tensor::Tensor;
pub use view::{TensorView, TensorViewMut};

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;

/// The compiler's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The version, and a hash of the compiler's sources. Saved machine code serves only the same build.
pub const BUILD: &str = env!("HLOX_BUILD");

/// Names the instruction set that [`Compiler::compile`] generates code for on this machine.
pub fn target_name() -> Result<&'static str, Error> {
    Ok(hlox_cpu::target_name()?)
}
