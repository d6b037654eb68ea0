//! A function as machine instructions on virtual registers.

use std::ops::Range;

use regalloc2::{Operand, RegClass, VReg};
use rustc_hash::FxHashMap;

use crate::Constant;

pub const GENERAL: RegClass = RegClass::Int;
/// Scalar floats too, and masks where they have no registers of their own.
pub const VECTOR: RegClass = RegClass::Float;
pub const MASK: RegClass = RegClass::Vector;

/// Selection and allocation take several hundred bytes for each instruction.
const MAX_RECYCLED_INSTS: usize = 1 << 13;

/// What an instruction does to control.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Call,
    /// Ends a node that has successors.
    Branch,
    /// Ends one that has none.
    Exit,
}

/// What the allocator must know of a target's instruction.
pub trait MachineInst {
    fn role(&self) -> Role;

    /// A range of [`Program::operands`].
    fn operands(&self) -> Range<usize>;
}

/// What one node of the layout became.
#[derive(Clone, Default)]
pub(crate) struct Body {
    pub insts: Range<usize>,
    /// These two are ranges of `Program::lists`.
    pub parameters: Range<usize>,
    pub arguments: Range<usize>,
}

pub struct Program<I> {
    pub insts: Vec<I>,
    pub operands: Vec<Operand>,
    pub constants: Vec<Constant>,
    pub vreg_count: usize,
    /// How many of the highest vector registers are kept from the allocator.
    pub pinned: usize,
    pub(crate) bodies: Vec<Body>,
    pub(crate) lists: Vec<VReg>,
    pub(crate) local_bytes: u32,
    /// The index of each constant.
    pool: FxHashMap<Constant, u32>,
}

impl<I> Default for Program<I> {
    fn default() -> Self {
        let (insts, operands, constants, bodies, lists, pool) = Default::default();
        Self { insts, operands, constants, vreg_count: 0, pinned: 0, bodies, lists, local_bytes: 0, pool }
    }
}

impl<I> Program<I> {
    /// Empties the program and keeps its buffers.
    pub(crate) fn clear(&mut self) {
        self.insts.clear();
        self.operands.clear();
        self.constants.clear();
        self.bodies.clear();
        self.lists.clear();
        self.pool.clear();
        self.pinned = 0;
    }

    /// Whether a thread may keep these buffers, and the allocator's, for its next function.
    pub fn is_small(&self) -> bool {
        self.insts.len() <= MAX_RECYCLED_INSTS
    }

    /// The index of a constant, which is added if it is new.
    pub fn intern(&mut self, constant: Constant) -> u32 {
        *self.pool.entry(constant).or_insert_with_key(|constant| {
            self.constants.push(constant.clone());
            self.constants.len() as u32 - 1
        })
    }

    pub fn set_parameters(&mut self, node: u32, parameters: impl IntoIterator<Item = VReg>) {
        self.bodies[node as usize].parameters = self.list(parameters);
    }

    /// Sets what the jump that ends `node` passes.
    pub fn set_arguments(&mut self, node: u32, arguments: impl IntoIterator<Item = VReg>) {
        self.bodies[node as usize].arguments = self.list(arguments);
    }

    fn list(&mut self, vregs: impl IntoIterator<Item = VReg>) -> Range<usize> {
        let start = self.lists.len();
        self.lists.extend(vregs);
        start..self.lists.len()
    }
}
