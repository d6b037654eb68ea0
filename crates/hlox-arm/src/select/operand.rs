//! Values in registers.

use hlox_codegen::{GENERAL, VECTOR};
use hlox_kernel::{Kind, Op, Type, Value};
use regalloc2::{RegClass, VReg};

use super::{Selector, is_general, is_wide};
use crate::machine::{Action, Arg, Reg, Sequence};
use crate::opcodes;
use crate::registers::{STACK_POINTER, ZERO};

impl Selector<'_> {
    /// The type at which instructions work on `value`: a mask is a vector of integers.
    pub(super) fn packed(&self, value: Value) -> Type {
        let ty = self.function.ty(value);
        if ty.kind != Kind::Bool || !ty.is_vector() {
            return ty;
        }
        ty.with_kind(if self.facts[value].wide_mask { Kind::I64 } else { Kind::I32 })
    }

    pub(super) fn temporary(&mut self, class: RegClass) -> VReg {
        self.program.vreg_count += 1;
        VReg::new(self.program.vreg_count - 1, class)
    }

    /// The register that the producer of `value` defines.
    pub(super) fn home(&self, value: Value) -> VReg {
        VReg::new(self.vreg_number(value), if is_general(self.function.ty(value)) { GENERAL } else { VECTOR })
    }

    /// `value` in a register that is only read.
    pub(super) fn reg(&mut self, value: Value) -> Reg {
        self.reg_as(value, self.packed(value))
    }

    /// As `reg`, with a mask's lanes as wide as those of `ty`.
    pub(super) fn reg_as(&mut self, value: Value, ty: Type) -> Reg {
        if self.is_constant(value) && !is_general(ty) {
            return self.vector_constant(self.constant_bits(value, ty));
        }
        self.owned_as(value, ty).into()
    }

    /// As `reg`, for a field in which number 31 is zero.
    pub(super) fn reg_or_zero(&mut self, value: Value) -> Reg {
        if is_general(self.function.ty(value)) && self.uniform(value) == Some(0) {
            ZERO
        } else {
            self.reg(value)
        }
    }

    /// `value` in a register of the allocator's, which may therefore be overwritten or passed on.
    pub(super) fn owned(&mut self, value: Value) -> VReg {
        self.owned_as(value, self.packed(value))
    }

    pub(super) fn owned_as(&mut self, value: Value, ty: Type) -> VReg {
        if is_general(ty) {
            return self.general(value);
        }
        if self.is_constant(value) {
            return self.fresh_constant(self.constant_bits(value, ty));
        }
        self.demand(value);
        match (is_wide(self.packed(value)), is_wide(ty)) {
            (false, true) => self.compute(opcodes::SXTL_S.bits, VECTOR, &[self.home(value).into()]),
            (true, false) => self.compute(opcodes::XTN_S.bits, VECTOR, &[self.home(value).into()]),
            _ => self.home(value),
        }
    }

    fn general(&mut self, value: Value) -> VReg {
        let Some((rest, displacement)) = self.worth_recomputing(value) else { return self.kept(value) };
        let ((base, bytes), to) = (self.based(rest, displacement), self.temporary(GENERAL));
        self.sequence(|code| code.offset(to.into(), base, bytes));
        to
    }

    /// `value + displacement` as a register, which may be the stack pointer, and a distance from it.
    pub(super) fn based(&mut self, value: Value, displacement: i32) -> (Reg, i64) {
        match self.producer(value).map(|inst| &inst.op) {
            Some(&Op::LocalAddress(local)) => {
                (STACK_POINTER, i64::from(self.locals[local]) + i64::from(displacement))
            }
            _ => (self.kept(value).into(), displacement.into()),
        }
    }

    /// A scalar integer that is not an offset from another, nor from the stack pointer.
    fn kept(&mut self, value: Value) -> VReg {
        match self.producer(value).map(|inst| (&inst.op, inst.ty.kind)) {
            Some((&Op::Constant(bits), kind)) => self.integer(bits, kind),
            Some((&Op::FunctionAddress(id), _)) => {
                let to = self.temporary(GENERAL);
                self.push(Action::AddressOf(id), Sequence::of(0, &[Arg::Def(to.into())]));
                to
            }
            _ => {
                self.demand(value);
                self.home(value)
            }
        }
    }
}
