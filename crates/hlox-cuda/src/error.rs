//! What can go wrong between the program and the GPU. A message about the machine says what to install.

use hlox_ir::Location;

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

const INSTALL_DRIVER: &str = "install version 580 or later from https://www.nvidia.com/drivers";

/// Why a GPU could not be opened, or could not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot load NVIDIA's driver ({cause}): {INSTALL_DRIVER}")]
    NoDriver { cause: String },
    /// Versions are CUDA's: 12080 is 12.8.
    #[error(
        "NVIDIA's driver supports CUDA {}, but {user} needs {}: {INSTALL_DRIVER}",
        dotted(*found),
        dotted(*needed)
    )]
    OldDriver { found: i32, needed: i32, user: &'static str },
    #[error("NVIDIA's driver finds no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES")]
    NoDevices,
    #[error("there is no GPU {ordinal}; this machine has {count}")]
    NoSuchDevice { ordinal: usize, count: usize },
    #[error("cannot use {name}: hlox needs {needs}")]
    UnsuitableDevice { name: String, needs: &'static str },
    #[error("this program needs {name}, which cannot be loaded ({cause}): run `pip install 'hlox[cuda]'`")]
    NoLibrary { name: &'static str, cause: String },
    #[error("{library} is too old to have {function}: {remedy}")]
    NoFunction { library: &'static str, function: &'static str, remedy: &'static str },
    #[error(
        "CUDA cannot be used in a process that was forked after its first use; \
         start workers with `spawn`, or fork earlier"
    )]
    Forked,
    #[error("out of memory on GPU {ordinal}: cannot allocate {bytes} bytes, with {used} of {total} in use")]
    OutOfMemory { ordinal: usize, bytes: usize, used: usize, total: usize },
    #[error("{function} is out of memory")]
    Exhausted { function: &'static str },
    #[error("{function} failed: {meaning} (status {status})")]
    Call { function: &'static str, status: i32, meaning: String },
    #[error("cuBLASLt has no deterministic algorithm for a dot")]
    DotDeclined,
    #[error("cuDNN has no deterministic algorithm for a convolution")]
    ConvolutionDeclined,
    #[error(transparent)]
    Compile(#[from] hlox_gpu::Error),
    #[error("the driver cannot assemble the generated PTX: {log}")]
    Assembly { log: String },
    #[error("{location}: {what} is not supported")]
    Unsupported { what: String, location: Location },
    #[error("{location}: {message}")]
    HostCall { message: String, location: Location },
    #[error("an array on GPU {given} cannot be used by a program on GPU {expected}")]
    WrongDevice { expected: usize, given: usize },
    #[error("the buffers do not have the sizes that the program was compiled for")]
    WrongBuffers,
    #[error("the run was stopped")]
    Stopped,
    #[error(transparent)]
    HostMemory(#[from] hlox_runtime::OutOfMemory),
}

impl Error {
    /// Whether the cause is a lack of memory.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(
            self,
            Self::OutOfMemory { .. }
                | Self::Exhausted { .. }
                | Self::HostMemory(_)
                | Self::Compile(hlox_gpu::Error::TooLarge { .. })
        )
    }
}

fn dotted(version: i32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}
