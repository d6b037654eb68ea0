//! Constants in registers. No instruction reads one from memory, so a loop keeps all that fit.

use hlox_codegen::{Constant, GENERAL, VECTOR};
use hlox_kernel::{Kind, Type, Value};
use regalloc2::VReg;

use super::Selector;
use crate::machine::{Action, Arg, Reg, Sequence};
use crate::{fields, registers};

/// A register's worth of lanes of `kind`.
fn packed_bits(kind: Kind, lane: impl Fn(usize) -> u64) -> u128 {
    let lanes = (0..128 / kind.bits() as usize).rev();
    lanes.fold(0, |bits, index| bits << kind.bits() | u128::from(kind.truncate(lane(index))))
}

impl Selector<'_> {
    pub(super) fn load_hoisted(&mut self) {
        self.program.pinned = self.program.pinned.max(self.pinned.len());
        for (index, bits) in std::mem::take(&mut self.pinned).into_iter().enumerate() {
            self.load_constant(registers::pinned(index), bits);
        }
    }

    /// A constant at `ty`, repeated to fill a register, so that scalars and vectors share theirs.
    pub(super) fn constant_bits(&self, value: Value, ty: Type) -> u128 {
        let is_mask = self.function.ty(value).kind == Kind::Bool;
        packed_bits(ty.kind, |lane| {
            let bits = self.lane_bits(value, lane % usize::from(ty.lanes));
            if is_mask { bits.wrapping_neg() } else { bits }
        })
    }

    /// `bits` in every lane, in a register that is only read.
    pub(super) fn repeated(&mut self, bits: u64, kind: Kind) -> Reg {
        self.vector_constant(packed_bits(kind, |_| bits))
    }

    /// `bits` in a register that is only read.
    pub(super) fn vector_constant(&mut self, bits: u128) -> Reg {
        let index = self.selection.pin(&mut self.pinned, bits);
        index.map_or_else(|| self.fresh_constant(bits).into(), registers::pinned)
    }

    /// `bits` in a new register. A load is no dearer than a copy, and leaves the vector units free.
    pub(super) fn fresh_constant(&mut self, bits: u128) -> VReg {
        let to = self.temporary(VECTOR);
        self.load_constant(to.into(), bits);
        to
    }

    fn load_constant(&mut self, to: Reg, bits: u128) {
        if let Some(word) = fields::vector_constant(bits) {
            return self.define(word, to, &[]);
        }
        let index = self.program.intern(Constant::from_buf(bits.to_le_bytes()));
        self.push(Action::Literal(index), Sequence::of(0, &[Arg::Def(to)]));
    }

    pub(super) fn integer(&mut self, bits: u64, kind: Kind) -> VReg {
        let to = self.temporary(GENERAL);
        self.sequence(|code| code.integer(to.into(), bits, kind));
        to
    }
}
