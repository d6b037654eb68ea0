//! A program as a GPU's runtime sees it: kernels, and the steps that launch them.

use hlox_ir::Literal;
use hlox_kernel::Function;
pub use hlox_plan::HostCall;

/// The most addresses that a launch passes, which keeps them within the 4 KiB that every driver takes.
pub const MAX_ARGUMENTS: usize = 512;
/// The most shared memory that a block asks for. Every supported GPU has that much.
pub const MAX_SHARED_BYTES: usize = 96 << 10;

#[derive(Debug, Default)]
pub struct Program {
    pub kernels: Vec<Kernel>,
    pub steps: Sequence,
    pub constants: Vec<Literal>,
    /// The ops that are left to a library or the host.
    pub calls: Vec<HostCall>,
    pub arena_bytes: usize,
    /// Whether it has a loop of unknown length, or one that should take seconds.
    pub may_be_endless: bool,
    /// Counts of what planning and lowering did, by name.
    pub stats: Vec<(&'static str, usize)>,
}

/// In PTX, a kernel has one parameter: an array of `arguments` 64-bit addresses.
#[derive(Debug)]
pub struct Kernel {
    /// The name of its entry point.
    pub name: String,
    pub function: Function,
    /// The size of a block, a multiple of 32.
    pub threads: usize,
    /// Dynamic shared memory. Above 48 KiB, the driver must be told before a launch.
    pub shared_bytes: usize,
    /// From 1 to [`MAX_ARGUMENTS`]. A launch may give fewer, and the rest is then never read.
    pub arguments: usize,
    /// Whether its blocks are so few that each may use all of a multiprocessor's registers.
    pub has_few_blocks: bool,
}

/// Device memory that the runtime supplies, aligned to at least 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Buffer {
    /// Never written. A donated parameter is not named: its result holds it on entry.
    Parameter(usize),
    Result(usize),
    Constant(usize),
    /// One run's working memory, which starts undefined.
    Arena,
    /// A word that the host may set during a run, to end its loops. It is null if nobody will.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub buffer: Buffer,
    /// In bytes.
    pub offset: usize,
}

/// Steps in an order in which they can run.
pub type Sequence = Vec<Node>;

#[derive(Clone, Debug)]
pub struct Node {
    pub step: Step,
    /// The positions of the earlier steps that must finish first. Any other may run beside it.
    pub after: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Launch(Launch),
    /// Outputs overlap nothing else that is alive. An empty array's place is meaningless.
    Call {
        call: usize,
        inputs: Vec<Place>,
        outputs: Vec<Place>,
    },
    /// A loop whose length is known.
    Repeat {
        count: usize,
        body: Sequence,
    },
    /// Runs `condition`, and then `body` and all this again unless the byte at `flag` is 0.
    While {
        condition: Sequence,
        flag: Place,
        body: Sequence,
    },
    /// The `i32` at `index` chooses a branch, and the last if it is out of range.
    Case {
        index: Place,
        branches: Vec<Sequence>,
    },
}

/// A grid of `blocks` along x and `instances` along y.
#[derive(Clone, Debug)]
pub struct Launch {
    pub kernel: usize,
    pub blocks: usize,
    pub instances: usize,
    pub arguments: Vec<Place>,
}
