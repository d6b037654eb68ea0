//! The finished plan: distinct kernels, and procedures that say when they run and on what memory.

use hlox_ir::{ElementType, Literal, Location, Op, TensorType};

use crate::{Nest, Schedule};

/// The largest element, a complex number of two `f64`s.
pub const SCALAR_BYTES: usize = 16;

#[derive(Debug, Default)]
pub struct Program {
    pub kernels: Vec<Kernel>,
    /// Each comes after those that it invokes, so the last is the entry point.
    pub procedures: Vec<Procedure>,
    pub constants: Vec<Literal>,
    pub host_calls: Vec<HostCall>,
    pub stats: Stats,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub merged_nests: usize,
    pub grouped_nests: usize,
    pub loops: usize,
    /// Loops whose batch is divided among threads.
    pub divided_loops: usize,
    /// Uses of a kernel that an earlier nest already has.
    pub shared_kernels: usize,
    /// Whole arrays copied because they could not be changed or returned in place.
    pub copies: usize,
}

impl Stats {
    pub fn counts(self) -> [(&'static str, usize); 6] {
        [
            ("shared-kernels", self.shared_kernels),
            ("merged-nests", self.merged_nests),
            ("grouped-nests", self.grouped_nests),
            ("loops", self.loops),
            ("divided-loops", self.divided_loops),
            ("copies", self.copies),
        ]
    }
}

/// A nest whose buffers are numbered as its arguments.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub nest: Nest,
    /// The size of each argument.
    pub bytes: Vec<usize>,
    pub schedule: Schedule,
    pub tiling: Option<Tiling>,
}

impl Kernel {
    /// The length of a tile, if the kernel is tiled along `axis`.
    pub fn tile_size(&self, axis: usize) -> Option<usize> {
        self.tiling.filter(|tiling| tiling.axis == axis).map(|tiling| tiling.size)
    }
}

/// A call of the kernel covers a range of `axis`, which starts at a multiple of `size` and ends at
/// the next one or at the axis's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub axis: usize,
    pub size: usize,
}

/// An op that code outside the program runs.
#[derive(Clone, Debug)]
pub struct HostCall {
    pub op: Op,
    pub operands: Vec<TensorType>,
    pub results: Vec<TensorType>,
    pub location: Location,
}

impl HostCall {
    /// Names the op in a message.
    pub fn description(&self) -> String {
        match (&self.op, self.operands.first()) {
            (Op::CustomCall(call), _) => format!("the custom call target `{}`", call.target),
            (op, Some(first)) => format!("`{}` on {first}", op.name()),
            (op, None) => format!("`{}` on no operands", op.name()),
        }
    }
}

/// Where a buffer lies, as seen from one procedure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Parameter(usize),
    Result(usize),
    Constant(usize),
    /// A byte offset into the procedure's arena.
    Arena(usize),
    /// One element, which may live in a register.
    Scalar(usize),
}

#[derive(Debug, Default)]
pub struct Procedure {
    pub steps: Vec<Step>,
    pub parameter_types: Vec<TensorType>,
    pub result_types: Vec<TensorType>,
    pub arena_bytes: usize,
    /// On a GPU: the start of the arena holds only small arrays, which suit shared memory.
    pub near_bytes: usize,
    pub scalars: usize,
    /// For a loop's body: the carries of one element, which may live in registers.
    pub scalar_carries: Vec<(usize, ElementType)>,
    /// For a loop's body: the sizes of spare buffers, which it takes as further parameters.
    pub spare_bytes: Vec<usize>,
    /// For a loop's body: parameters that trade memory after each iteration, rather than copy it.
    pub rings: Vec<Ring>,
}

impl Procedure {
    /// Each parameter of each ring, and the one whose memory it takes over.
    pub fn trades(&self) -> impl Iterator<Item = (usize, usize)> {
        let rings = self.rings.iter().map(|ring| ring.parameters.iter().copied());
        rings.flat_map(|ring| ring.clone().zip(ring.cycle().skip(1)))
    }

    /// On a GPU, where a scalar that is not in a register lies in the arena.
    pub fn scalar_offset(&self, number: usize) -> usize {
        self.arena_bytes - (number + 1) * SCALAR_BYTES
    }
}

/// Parameters of one size, each of which takes over the memory that the next had.
#[derive(Debug)]
pub struct Ring {
    pub parameters: Vec<usize>,
    /// Exchanges the contents of parameters 0 and 1, to put a carry back in its own memory at the end.
    pub swap: Launch,
}

#[derive(Debug)]
pub enum Step {
    Launch(Launch),
    Host {
        call: usize,
        inputs: Vec<Place>,
        outputs: Vec<Place>,
    },
    /// The condition's one result is the flag. The body's are its leading parameters.
    While {
        condition: Invocation,
        body: Invocation,
        /// On a GPU, if it is known.
        trips: Option<usize>,
    },
    Case {
        index: Place,
        branches: Vec<Invocation>,
    },
    Call(Invocation),
    /// Independent calls. From one to the next, each parameter and result moves on by its stride in
    /// bytes. Each call has an arena of its own, or each thread if there are fewer threads.
    Map {
        callee: Invocation,
        count: usize,
        strides: Vec<usize>,
    },
}

#[derive(Debug)]
pub struct Invocation {
    pub procedure: usize,
    pub parameters: Vec<Place>,
    pub results: Vec<Place>,
    /// Where its arena starts in the caller's.
    pub arena: usize,
}

/// Independent tasks. Task `t` makes each call on the units from `t * tile` on.
#[derive(Debug)]
pub struct Launch {
    pub calls: Vec<KernelCall>,
    pub units: usize,
    pub tile: usize,
    /// Memory that each running task needs for itself.
    pub scratch_bytes: usize,
    pub is_parallel: bool,
}

impl Launch {
    pub fn tasks(&self) -> usize {
        self.units.div_ceil(self.tile)
    }
}

#[derive(Debug)]
pub struct KernelCall {
    pub kernel: usize,
    /// Steps of the kernel's tiled axis, or a product's tasks, in one unit.
    pub scale: usize,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy, Debug)]
pub enum Argument {
    Whole(Place),
    /// The task's own part, of this many bytes.
    Partial(Place, usize),
    /// Only the task's units exist, from `offset` in its scratch memory.
    Scratch {
        offset: usize,
        unit_bytes: usize,
    },
}
