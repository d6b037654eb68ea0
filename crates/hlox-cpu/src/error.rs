//! What can go wrong in compiling or running.

use hlox_ir::Location;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Plan(#[from] hlox_plan::PlanError),
    #[error(transparent)]
    Code(#[from] hlox_native::Error),
    #[error(transparent)]
    OutOfMemory(#[from] hlox_runtime::OutOfMemory),
    /// An op that is neither generated nor known to the host.
    #[error("{location}: {what} is not supported")]
    Unsupported { what: String, location: Location },
    #[error("{location}: {message}")]
    HostCall { message: String, location: Location },
    #[error("the buffers do not have the sizes and alignment that the program was compiled for")]
    WrongBuffers,
    #[error("the work was stopped")]
    Stopped,
    #[error("cannot write the map that HLOX_PERF_MAP asks for: {0}")]
    PerfMap(std::io::Error),
}

impl Error {
    pub fn is_out_of_memory(&self) -> bool {
        match self {
            // A host function's failure is only text.
            Self::HostCall { message, .. } => message.starts_with(hlox_runtime::OutOfMemory::PREFIX),
            error => matches!(error, Self::OutOfMemory(_)),
        }
    }
}
