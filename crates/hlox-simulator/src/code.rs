//! The instructions of the simulated machine. Kernel IR and PTX are both translated into them.

use smallvec::SmallVec;

use crate::{Fragments, WARP};

/// The bits that each thread of a warp holds in one register.
pub type Lanes = [u64; WARP];

/// A set of a warp's threads, a bit for each.
pub type Mask = u32;

pub type Register = u32;

/// The lanes in `mask`, in rising order.
pub(crate) fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

type WarpFunction = dyn Fn([&Lanes; 3], Mask, &mut Lanes) -> Mask + Send + Sync;

/// A function of up to three registers, which each thread computes by itself.
pub struct Lanewise {
    /// Fills in the lanes of the mask, and tells which of their results are unspecified.
    pub(crate) apply: Box<WarpFunction>,
    pub(crate) absorbing: Option<u64>,
}

impl Lanewise {
    /// Where `function` gives nothing, the result is undefined.
    #[inline]
    pub fn new(function: impl Fn([u64; 3]) -> Option<u64> + Send + Sync + 'static) -> Self {
        let apply = move |[a, b, c]: [&Lanes; 3], mask: Mask, result: &mut Lanes| {
            let mut unspecified = 0;
            let compute = |lane: usize| {
                let bits = function([a[lane], b[lane], c[lane]]);
                result[lane] = bits.unwrap_or(0);
                unspecified |= Mask::from(bits.is_none()) << lane;
            };
            if mask == Mask::MAX {
                (0..WARP).for_each(compute)
            } else {
                lanes_of(mask).for_each(compute)
            }
            unspecified
        };
        Self { apply: Box::new(apply), absorbing: None }
    }

    /// The result for one thread, given two arguments.
    pub(crate) fn of_pair(&self, a: u64, b: u64) -> u64 {
        let mut result = [0; WARP];
        (self.apply)([&[a; WARP], &[b; WARP], &[0; WARP]], 1, &mut result);
        result[0]
    }

    /// An argument with these bits decides the result, even if the other is undefined.
    pub fn absorbing(self, bits: u64) -> Self {
        Self { absorbing: Some(bits), ..self }
    }
}

/// What a thread knows of its launch. The axes are x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Thread(usize),
    Block(usize),
}

/// What an address counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Any of the others, with shared and local memory in their windows.
    Generic,
    Global,
    Shared,
    Local,
    Parameter,
}

/// An access to one element for each register that is moved, aligned to the size of all together.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub space: Space,
    pub offset: i64,
    pub element_bytes: usize,
    /// For a load: the width that the element's sign is extended to.
    pub signed_bits: Option<u32>,
}

impl Transfer {
    pub fn new(space: Space, offset: i64, element_bytes: usize) -> Self {
        Self { space, offset, element_bytes, signed_bits: None }
    }
}

/// Which lane a shuffle reads, given its operand. A lane outside the warp means the thread's own.
#[derive(Clone, Copy, Debug)]
pub enum Shuffle {
    Up,
    Butterfly,
    Index,
}

pub enum Operation {
    Lanewise(Lanewise),
    /// `[condition, if_true, if_false]`.
    Select,
    /// Copies each argument to its result, all at once.
    Move,
    Special(Special),
    /// `[address]`.
    Load(Transfer),
    /// `[address, elements..]`.
    Store(Transfer),
    /// `[address, operand]`: replaces the element by a function of it and the operand.
    Atomic(Transfer, Lanewise),
    /// `[address]`: a volatile load of a word in the host's memory.
    Poll,
    Jump(usize),
    Exit,
    /// Waits for all of the block's threads.
    Barrier,
    /// Every thread of the warp must take part in one of these.
    Warp(Collective),
    /// Hands the arguments to whoever launched the kernel.
    Signal,
}

pub enum Collective {
    Barrier,
    /// `[value, operand]`.
    Shuffle(Shuffle),
    /// `[a.., b.., c..]`, to `a * b + c` on matrices.
    MultiplyMatrices(Fragments),
    /// `[address]`, to an 8 by 8 matrix of 16-bit elements in each result.
    LoadMatrices {
        transfer: Transfer,
        is_transposed: bool,
    },
}

pub struct Instruction {
    pub operation: Operation,
    pub results: SmallVec<[Register; 4]>,
    pub args: SmallVec<[Register; 4]>,
    /// Only the threads in which this register has this truth value take part.
    pub guard: Option<(Register, bool)>,
    /// The line or value that it came from.
    pub origin: usize,
}

/// A kernel. Where threads have parted, those at the earliest instruction run first.
#[derive(Default)]
pub struct Code {
    pub name: String,
    pub instructions: Vec<Instruction>,
    pub registers: u32,
    /// Registers that hold these bits throughout. All others start undefined.
    pub constants: Vec<(Register, u64)>,
    /// For each thread.
    pub local_bytes: usize,
}

impl Code {
    pub fn register(&mut self) -> Register {
        self.registers += 1;
        self.registers - 1
    }

    /// Adds an instruction that has no guard.
    pub fn push(&mut self, operation: Operation, results: &[Register], args: &[Register], origin: usize) {
        let (results, args) = (results.into(), args.into());
        self.instructions.push(Instruction { operation, results, args, guard: None, origin });
    }

    pub fn constant(&mut self, bits: u64) -> Register {
        let register = self.register();
        self.constants.push((register, bits));
        register
    }
}
