//! Loads and stores of whole values, and their addresses.

use hlox_codegen::{GENERAL, VECTOR};
use hlox_kernel::{Access, BinaryOp, Cast, Inst, Op, Type, Value};

use super::{Selector, is_general};
use crate::fields;
use crate::machine::Arg::{self, Absent, Def, Use};
use crate::machine::Reg;
use crate::opcodes::*;

/// By the logarithm of the number of bytes.
pub const VECTOR_LOADS: [Opcode; 5] = [LDR_B, LDR_H, LDR_S, LDR_D, LDR_Q];
pub const VECTOR_STORES: [Opcode; 5] = [STR_B, STR_H, STR_S, STR_D, STR_Q];
const GENERAL_STORES: [Opcode; 4] = [STRB, STRH, STR_W, STR_X];

/// The logarithm of the number of bytes that a value has in memory.
fn size(ty: Type, access: Access) -> usize {
    (access.bytes(ty.kind) * usize::from(ty.lanes)).ilog2() as usize
}

impl Selector<'_> {
    pub(super) fn prefetch(&mut self, address: Value, offset: i32) {
        self.access(PRFM, Absent, address, offset);
    }

    pub(super) fn load(&mut self, to: Reg, ty: Type, access: Access, address: Value, offset: i32) {
        let size = size(ty, access);
        let (general, extensions): (_, &[u32]) = match access {
            Access::Full => (if size == 3 { LDR_X } else { LDR_W }, &[]),
            Access::I8 => (LDRSB, &[SXTL_B.bits, SXTL_H.bits]),
            Access::U8 => (LDRB, &[UXTL_B.bits, UXTL_H.bits]),
            Access::I16 => (LDRSH, &[SXTL_H.bits]),
            Access::U16 => (LDRH, &[UXTL_H.bits]),
        };
        if is_general(ty) {
            self.access(general, Def(to), address, offset);
        } else if extensions.is_empty() {
            self.access(VECTOR_LOADS[size], Def(to), address, offset);
        } else {
            let bytes = self.load_bytes(1 << size, address, offset);
            self.chain(to, extensions, bytes);
        }
    }

    /// Does the load of 16-bit lanes that gives `value`, if it can be done here, without widening them.
    pub(super) fn loaded_halves(&mut self, value: Value) -> Option<Reg> {
        let (address, Access::I16 | Access::U16, offset) = self.movable_load(value)? else { return None };
        Some(self.load_bytes(2 * u32::from(self.function.ty(value).lanes), address, offset))
    }

    /// Loads into a new vector register.
    fn load_bytes(&mut self, count: u32, address: Value, offset: i32) -> Reg {
        let to = self.temporary(VECTOR).into();
        self.access(VECTOR_LOADS[count.ilog2() as usize], Def(to), address, offset);
        to
    }

    pub(super) fn store(&mut self, value: Value, access: Access, address: Value, offset: i32) {
        let ty = self.function.ty(value);
        let (opcodes, data): (&[Opcode], _) = match (access.bytes(ty.kind), self.sole_producer(value)) {
            (2, Some(Inst { op: Op::Cast(Cast::ToHalf), args, .. })) => {
                (&VECTOR_STORES, self.rounded_to_half(args[0]))
            }
            _ if is_general(ty) => (&GENERAL_STORES, self.reg_or_zero(value)),
            (2, Some(Inst { op: Op::Binary(BinaryOp::ShiftRightUnsigned), args, .. }))
                if self.uniform(args[1]) == Some(16) =>
            {
                let lanes = self.reg(args[0]);
                (&VECTOR_STORES, self.through(&[SHRN_H.bits], lanes))
            }
            (bytes, _) => {
                let lanes = self.reg(value);
                let narrowings = 2usize.saturating_sub(bytes.ilog2() as usize);
                (&VECTOR_STORES, self.through(&[XTN_H.bits, XTN_B.bits][..narrowings], lanes))
            }
        };
        self.access(opcodes[size(ty, access)], Use(data), address, offset);
    }

    fn access(&mut self, opcode: Opcode, data: Arg, address: Value, offset: i32) {
        let (rest, displacement) = self.without_addends(address, 1, offset);
        if displacement == 0
            && let Some((base, index, is_scaled)) =
                self.base_and_index(rest, 1 << fields::access_size(opcode.bits))
        {
            let args = [data, Use(self.reg(base)), Use(self.reg(index))];
            return self.emit(opcode.bits | fields::indexed(is_scaled), &args);
        }
        let (base, bytes) = self.based(rest, displacement);
        self.sequence(|code| code.access(opcode, data, base, bytes));
    }

    /// The terms of a sum that only one access needs, and whether the second counts in its `size`.
    fn base_and_index(&self, sum: Value, size: u8) -> Option<(Value, Value, bool)> {
        let inst = self
            .sole_producer(sum)
            .and(self.nearby(sum))
            .filter(|inst| inst.op == Op::Binary(BinaryOp::Add))?;
        let scaled = |side: usize| {
            let (index, _) = self.scaled(inst.args[side], size).filter(|&(_, scale)| scale == size)?;
            Some((inst.args[1 - side], index, true))
        };
        let is_plain = inst.args.iter().all(|&term| self.scaled(term, 16).is_none());
        scaled(1).or_else(|| scaled(0)).or(is_plain.then_some((inst.args[0], inst.args[1], false)))
    }

    /// An address as a register, which may be the stack pointer, and a distance from it.
    pub(super) fn address(&mut self, address: Value, offset: i32) -> (Reg, i64) {
        let (rest, displacement) = self.without_addends(address, 1, offset);
        self.based(rest, displacement)
    }

    pub(super) fn address_in_register(&mut self, address: Value, offset: i32) -> Reg {
        let (base, bytes) = self.address(address, offset);
        if bytes == 0 && matches!(base, Reg::Virtual(_)) {
            return base;
        }
        let to = self.temporary(GENERAL).into();
        self.sequence(|code| code.offset(to, base, bytes));
        to
    }
}
