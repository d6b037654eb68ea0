//! Conversions between kinds.

use hlox_codegen::{GENERAL, VECTOR};
use hlox_kernel::{Cast, Inst, Kind, Op, Type, Value};

use super::{Selector, WORD, is_wide};
use crate::fields::Flag;
use crate::machine::Arg::{Absent, Def, Update, Use};
use crate::machine::Reg;
use crate::opcodes::*;

impl Selector<'_> {
    pub(super) fn cast(&mut self, to: Reg, ty: Type, cast: Cast, x: Value) {
        let from = self.function.ty(x);
        match cast {
            Cast::FromHalf => {
                let halves = self.halves(x);
                self.define(if ty.is_vector() { FCVTL_H } else { FCVT_FROM_HALF }.bits, to, &[halves]);
            }
            Cast::ToHalf => {
                let halves = self.rounded_to_half(x);
                self.define(
                    if ty.is_vector() { UXTL_H.bits } else { FMOV_TO_GENERAL.at(WORD) },
                    to,
                    &[halves],
                );
            }
            _ if ty.is_vector() => self.vector_cast(to, ty, cast, from, x),
            _ => {
                let x = self.reg(x);
                self.scalar_cast(to, ty, cast, from, x);
            }
        }
    }

    /// Floats as halves, side by side in a vector register.
    pub(super) fn rounded_to_half(&mut self, floats: Value) -> Reg {
        let opcode = if self.function.ty(floats).is_vector() { FCVTN_H } else { FCVT_TO_HALF };
        let floats = self.reg(floats);
        self.through(&[opcode.bits], floats)
    }

    /// The low 16 bits of each lane, side by side in a vector register.
    fn halves(&mut self, integers: Value) -> Reg {
        let ty = self.function.ty(integers);
        if let Some(Inst { op: Op::Cast(Cast::ToHalf), args, .. }) = self.sole_producer(integers) {
            return self.rounded_to_half(args[0]);
        }
        if let Some(halves) = self.loaded_halves(integers) {
            return halves;
        }
        let integers = self.reg(integers);
        self.through(&[if ty.is_vector() { XTN_H.bits } else { FMOV_FROM_GENERAL.at(WORD) }], integers)
    }

    fn scalar_cast(&mut self, to: Reg, ty: Type, cast: Cast, from: Type, x: Reg) {
        let word = match (cast, from.kind, ty.kind) {
            (Cast::Bits, Kind::I32 | Kind::I64, _) => FMOV_FROM_GENERAL.at(ty),
            (Cast::Bits, ..) => FMOV_TO_GENERAL.at(ty),
            (Cast::ZeroExtend, ..) | (_, Kind::I64, Kind::I32) => {
                return self.emit(MOV.at(WORD), &[Def(to), Absent, Use(x)]);
            }
            (_, Kind::I32, Kind::I64) => SXTW.bits,
            (_, Kind::I32, _) => SCVTF_W.at(ty),
            (_, Kind::I64, _) => SCVTF_X.at(ty),
            (.., Kind::F64) => FCVT_TO_DOUBLE.bits,
            (.., Kind::F32) => FCVT_FROM_DOUBLE.bits,
            _ => {
                let saturated =
                    self.compute(if is_wide(ty) { FCVTZS_X } else { FCVTZS_W }.at(from), GENERAL, &[x]);
                let (limit, least) =
                    (self.limit(from.kind, ty.kind), self.integer(ty.kind.sign_bit(), ty.kind));
                self.compare_registers(from, [x, limit]);
                return self.choose(to, ty, Flag::MINUS, [saturated.into(), least.into()]);
            }
        };
        self.define(word, to, &[x]);
    }

    /// The least `float` that is too great for an `integer`. From there on, and for NaN, the IR wants
    /// the least integer, where the instructions give the greatest and zero.
    fn limit(&mut self, float: Kind, integer: Kind) -> Reg {
        self.repeated(float.write_float(integer.sign_bit() as f64), float)
    }

    fn vector_cast(&mut self, to: Reg, ty: Type, cast: Cast, from: Type, x: Value) {
        let words: &[u32] = match (from.kind, ty.kind) {
            (Kind::I32, Kind::I64) if cast == Cast::ZeroExtend => &[UXTL_S.bits],
            (Kind::I32, Kind::I64) => &[SXTL_S.bits],
            (Kind::I64, Kind::I32) => &[XTN_S.bits],
            (Kind::F32, Kind::F64) => &[FCVTL_S.bits],
            (Kind::F64, Kind::F32) => &[FCVTN_S.bits],
            (Kind::I32, Kind::F64) => &[SXTL_S.bits, VSCVTF.at(ty)],
            (Kind::I32, Kind::F32) | (Kind::I64, Kind::F64) => &[VSCVTF.at(ty)],
            // The way through `F64` would round twice.
            (Kind::I64, _) => {
                return self.assemble(to, ty, |this, lane| {
                    let integer = this.general_lane(x, lane);
                    this.through(&[SCVTF_X.at(ty)], integer)
                });
            }
            _ => return self.truncate(to, ty, from, x),
        };
        let x = self.reg(x);
        self.chain(to, words, x);
    }

    /// Floats to integers, at the wider of their two widths.
    fn truncate(&mut self, to: Reg, ty: Type, from: Type, x: Value) {
        let working = if is_wide(ty) { from.with_kind(Kind::F64) } else { from };
        let x = self.reg(x);
        let x = if working == from { x } else { self.through(&[FCVTL_S.bits], x) };
        let limit = self.limit(working.kind, ty.kind);
        let fits = self.compute(FCMGT.at(working), VECTOR, &[limit, x]);
        let sides =
            [self.through(&[VFCVTZS.at(working)], x), self.repeated(working.kind.sign_bit(), working.kind)];
        let whole = if is_wide(working) == is_wide(ty) { to } else { self.temporary(VECTOR).into() };
        self.emit_with(BSL.at(working), Update(whole, fits), &sides);
        if whole != to {
            self.define(SQXTN_S.bits, to, &[whole]);
        }
    }
}
