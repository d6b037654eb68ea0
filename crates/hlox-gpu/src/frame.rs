//! Where a procedure's buffers lie.

use std::ops::Range;

use hlox_kernel::Value;
use hlox_plan::{self as plan, Argument, Invocation, KernelCall, Procedure, SCALAR_BYTES};

use crate::access::{Access, Memory};
use crate::{Buffer, Place};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Address {
    /// `offset` bytes past one of the launch's arguments, and then `stride` for each earlier block.
    Global {
        anchor: Place,
        offset: i64,
        stride: usize,
    },
    Shared(usize),
    /// A scalar of which every thread has its own copy, in this stack slot.
    Private(Value),
}

impl From<Place> for Address {
    fn from(anchor: Place) -> Self {
        Address::Global { anchor, offset: 0, stride: 0 }
    }
}

impl Address {
    pub fn plus(self, bytes: usize) -> Self {
        match self {
            Address::Global { anchor, offset, stride } => {
                Address::Global { anchor, offset: offset + bytes as i64, stride }
            }
            Address::Shared(offset) => Address::Shared(offset + bytes),
            Address::Private(_) => self,
        }
    }

    /// The place in the device's memory, as the first block sees it.
    pub fn place(self) -> Place {
        let Address::Global { anchor, offset, .. } = self else {
            unreachable!("only kernels have other memory")
        };
        Place { offset: anchor.offset.wrapping_add_signed(offset as isize), ..anchor }
    }

    /// An access to some of the bytes from here on, unless nothing else could meet it.
    pub fn access(self, bytes: Range<usize>, is_write: bool) -> Option<Access> {
        let (memory, start) = match self {
            Address::Global { .. } => (Memory::Global(self.place().buffer), self.place().offset),
            Address::Shared(offset) => (Memory::Shared, offset),
            Address::Private(_) => return None,
        };
        (!bytes.is_empty()).then_some(Access {
            memory,
            bytes: start + bytes.start..start + bytes.end,
            is_write,
        })
    }
}

/// One invocation of a procedure.
pub(crate) struct Frame {
    pub parameters: Vec<Address>,
    pub results: Vec<Address>,
    pub scalars: Vec<Address>,
    pub arena: Address,
    /// Where the arena's small arrays are instead, and how far they reach.
    pub near: (Address, usize),
    /// Whether this lies outside all kernels. Each of its buffers is then an argument of its own,
    /// so that kernels do not depend on where those lie.
    pub is_outer: bool,
}

impl Frame {
    pub fn outer(
        procedure: &Procedure,
        parameters: Vec<Address>,
        results: Vec<Address>,
        arena: Address,
    ) -> Self {
        let scalars =
            (0..procedure.scalars).map(|number| arena.plus(procedure.scalar_offset(number))).collect();
        Self { parameters, results, scalars, arena, near: (arena, 0), is_outer: true }
    }

    pub fn find(&self, place: plan::Place) -> Address {
        let address = match place {
            plan::Place::Parameter(number) => self.parameters[number],
            plan::Place::Result(number) => self.results[number],
            plan::Place::Constant(number) => Place { buffer: Buffer::Constant(number), offset: 0 }.into(),
            plan::Place::Scalar(number) => self.scalars[number],
            plan::Place::Arena(offset) => {
                if offset < self.near.1 { self.near.0 } else { self.arena }.plus(offset)
            }
        };
        if self.is_outer { address.place().into() } else { address }
    }

    pub fn find_all(&self, places: &[plan::Place]) -> Vec<Address> {
        places.iter().map(|&place| self.find(place)).collect()
    }

    pub fn arena_of(&self, callee: &Invocation) -> Address {
        let arena = self.arena.plus(callee.arena);
        if self.is_outer { arena.place().into() } else { arena }
    }

    /// The address of each of a call's buffers, given that of the launch's scratch memory.
    pub fn arguments(&self, call: &KernelCall, scratch: Address) -> Vec<Address> {
        let find = |argument: &Argument| match *argument {
            Argument::Whole(place) | Argument::Partial(place, _) => self.find(place),
            Argument::Scratch { offset, .. } => scratch.plus(offset),
        };
        call.arguments.iter().map(find).collect()
    }
}

/// Whether a buffer of this size could be a scalar.
pub(crate) fn is_tiny(bytes: usize) -> bool {
    bytes <= SCALAR_BYTES
}
