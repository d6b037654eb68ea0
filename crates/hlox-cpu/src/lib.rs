//! Compiles and runs graphs on the host processor.

mod compile;
mod error;
mod executable;
mod machine;
mod parts;
mod profiler;
mod trivial;

pub use compile::{Stage, compile, emit, host_function, target_name};
pub use error::Error;
pub use executable::Executable;
pub use hlox_plan::HostCall;
pub use parts::{Parts, machine_key};
