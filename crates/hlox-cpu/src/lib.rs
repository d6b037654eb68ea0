//! Compiles and runs graphs on the host processor.

mod analysis;
mod compile;
mod error;
mod executable;
mod machine;
mod parts;
mod probes;
mod profiler;

mod trivial;

pub use analysis::{Analysis, analyze};
pub use compile::{Stage, compile, emit, host_function, target_name};
pub use error::Error;
pub use executable::Executable;
pub use hlox_plan::HostCall;
pub use parts::{Parts, machine_key};
pub use probes::{Probes, Reading, Span, compile_with_probes};
