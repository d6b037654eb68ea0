//! Runs federated programs on any number of clients, in memory that does not grow with them.
//!
//! [`Plan::compile`] splits a module that holds `hlox.fed.*` composites into stages. [`Plan::run`] streams
//! [`Clients`] through them, on this machine's cores or on a [`Remote`] engine. Clients are cut into blocks
//! by position, and the blocks are merged in order, so the result does not depend on who ran which.
//!
//! ```
//! use hlox::fed::{Interface, Plan, Run, Stacked};
//! use hlox::{Compiler, Module, Tensor, TensorView};
//!
//! let source = r#"
//!     func.func @main(%x: tensor<3xf32>) -> tensor<f32> {
//!       %squares = stablehlo.multiply %x, %x : tensor<3xf32>
//!       %total = stablehlo.composite "hlox.fed.sum" %squares {decomposition = @sum, version = 1 : i32}
//!         : (tensor<3xf32>) -> tensor<f32>
//!       return %total : tensor<f32>
//!     }
//!     func.func private @sum(%x: tensor<3xf32>) -> tensor<f32> {
//!       %zero = stablehlo.constant dense<0.0> : tensor<f32>
//!       %total = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
//!         : (tensor<3xf32>, tensor<f32>) -> tensor<f32>
//!       return %total : tensor<f32>
//!     }"#;
//! let module = Module::parse(source, "squares.mlir")?;
//! let plan = Plan::compile(&Compiler::new(), &module, None, &Interface::of(&module, &["0"])?)?;
//!
//! let clients = Stacked::new(vec![TensorView::new(&[3], &[1.0f32, 2.0, 3.0])?])?;
//! let (results, report) = plan.run(&[] as &[Tensor], &clients, Run::default())?;
//! assert_eq!((results[0].elements::<f32>()?[0], report.used), (14.0, 3));
//! # Ok::<(), hlox::fed::Error>(())
//! ```

mod block;
mod clients;
mod code;
mod collector;
mod driver;
mod engine;
mod error;
mod folder;
mod interface;
mod plan;
mod run;

pub use clients::{Clients, Loaded, Stacked, Visitor};
pub use engine::Remote;
pub use error::Error;
pub use folder::Folder;
/// The analyses and transformations on the graph IR.
pub use hlox_federated as transform;
pub use hlox_federated::{Form, Kind, Noise, Occurrence, Placement, Port};
pub use interface::Interface;
pub use plan::Plan;
pub use run::{OnClient, Poll, Release, Report, Run, Seconds};

type Result<T, E = Error> = std::result::Result<T, E>;
