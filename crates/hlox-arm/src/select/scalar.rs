//! Arithmetic in general registers.

use hlox_codegen::{GENERAL, VECTOR};
use hlox_kernel::{BinaryOp, Kind, Op, Type, UnaryOp, Value};

use super::{Selector, WORD, is_wide};
use crate::fields::{self, Flag};
use crate::machine::Arg::{Absent, Def, Use};
use crate::machine::Reg;
use crate::opcodes::{self, ADD_IMMEDIATE, Opcode, SUB_IMMEDIATE};

/// A sum takes no longer for shifting a term up to this scale.
const MAX_SCALE: u8 = 16;

impl Selector<'_> {
    pub(super) fn integer_unary(&mut self, to: Reg, ty: Type, op: UnaryOp, x: Value) {
        let x = self.reg(x);
        match op {
            UnaryOp::Not if ty.kind == Kind::Bool => {
                let one = fields::pattern(1, Kind::I32).expect("it is one run");
                self.define(opcodes::EOR_IMMEDIATE.at(ty) | one, to, &[x]);
            }
            UnaryOp::Not => self.emit(opcodes::MVN.at(ty), &[Def(to), Absent, Use(x)]),
            UnaryOp::Negate => self.emit(opcodes::NEG.at(ty), &[Def(to), Absent, Use(x)]),
            UnaryOp::Abs => {
                self.test_nonzero(x, ty);
                self.define(opcodes::CSNEG.at(ty) | Flag::GREATER_OR_EQUAL.field(), to, &[x, x]);
            }
            UnaryOp::CountLeadingZeros => self.define(opcodes::CLZ.at(ty), to, &[x]),
            UnaryOp::Popcount => {
                let steps = [opcodes::FMOV_FROM_GENERAL.at(ty), opcodes::CNT.bits, opcodes::ADDV_B.bits];
                let total = steps.into_iter().fold(x, |x, word| self.compute(word, VECTOR, &[x]).into());
                self.define(opcodes::FMOV_TO_GENERAL.at(WORD), to, &[total]);
            }
            _ => self.refuse(&op, ty),
        }
    }

    pub(super) fn integer_binary(&mut self, to: Reg, ty: Type, op: BinaryOp, a: Value, b: Value) {
        let (a, b) = if op.commutes(ty.kind) && self.is_constant(a) { (b, a) } else { (a, b) };
        if let Some(word) = self.with_immediate(ty, op, b) {
            let a = self.reg(a);
            // A rotation extracts from a pair of registers.
            return self.define(word, to, &[a, a][..if op == BinaryOp::RotateLeft { 2 } else { 1 }]);
        }
        if let (BinaryOp::Add, true, Some(bytes)) = (op, is_wide(ty), self.immediate(b)) {
            let base = self.reg(a);
            return self.sequence(|code| code.offset(to, base, bytes.into()));
        }
        if matches!(op, BinaryOp::Add | BinaryOp::Subtract) {
            return self.sum(to, ty, op, a, b);
        }
        let (a, b) = (self.reg(a), self.reg(b));
        self.on_registers(to, ty, op, a, b);
    }

    /// The first opcode with an integer constant as its addend, or else the second with its negation.
    pub(super) fn with_addend(&self, [plus, minus]: [Opcode; 2], value: Value) -> Option<u32> {
        let ty = Some(self.function.ty(value)).filter(|ty| ty.kind.is_integer())?;
        let addend = ty.kind.read_signed(self.uniform(value)?);
        Some(if addend < 0 { minus } else { plus }.at(ty) | fields::addend(addend.unsigned_abs())?)
    }

    /// The word that has the constant `b` in it.
    fn with_immediate(&self, ty: Type, op: BinaryOp, b: Value) -> Option<u32> {
        let (bits, kind) = (self.uniform(b)?, ty.kind);
        let amount = bits as u32 % kind.bits();
        Some(match op {
            BinaryOp::Add => self.with_addend([ADD_IMMEDIATE, SUB_IMMEDIATE], b)?,
            BinaryOp::Subtract => self.with_addend([SUB_IMMEDIATE, ADD_IMMEDIATE], b)?,
            BinaryOp::And => opcodes::AND_IMMEDIATE.at(ty) | fields::pattern(bits, kind)?,
            BinaryOp::Or => opcodes::ORR_IMMEDIATE.at(ty) | fields::pattern(bits, kind)?,
            BinaryOp::Xor => opcodes::EOR_IMMEDIATE.at(ty) | fields::pattern(bits, kind)?,
            BinaryOp::Multiply if bits.is_power_of_two() && bits > 1 => {
                opcodes::LSL_IMMEDIATE.at(ty) | fields::left(bits.ilog2(), kind)
            }
            BinaryOp::ShiftLeft if amount > 0 => opcodes::LSL_IMMEDIATE.at(ty) | fields::left(amount, kind),
            BinaryOp::ShiftRightSigned => opcodes::ASR_IMMEDIATE.at(ty) | fields::right(amount, kind),
            BinaryOp::ShiftRightUnsigned => opcodes::LSR_IMMEDIATE.at(ty) | fields::right(amount, kind),
            BinaryOp::RotateLeft if amount > 0 => opcodes::EXTR.at(ty) | (kind.bits() - amount) << 10,
            _ => return None,
        })
    }

    /// Adds or subtracts, with any shift or product that makes the second term.
    fn sum(&mut self, to: Reg, ty: Type, op: BinaryOp, a: Value, b: Value) {
        let product =
            |term| self.sole_producer(term).filter(|inst| inst.op == Op::Binary(BinaryOp::Multiply));
        let folds = |term| self.scaled(term, MAX_SCALE).is_some() || product(term).is_some();
        let adds = op == BinaryOp::Add;
        let (a, b) = if adds && folds(a) && !folds(b) { (b, a) } else { (a, b) };
        let (scaled, product) = (self.scaled(b, MAX_SCALE), product(b));
        if let (None, Some(product)) = (scaled, product) {
            let inputs = [self.reg(product.args[0]), self.reg(product.args[1]), self.reg(a)];
            return self.define(if adds { opcodes::MADD } else { opcodes::MSUB }.at(ty), to, &inputs);
        }
        let (b, scale) = scaled.unwrap_or((b, 1));
        let inputs = [self.reg(a), self.reg(b)];
        self.define(if adds { opcodes::ADD } else { opcodes::SUB }.at(ty) | scale.ilog2() << 10, to, &inputs);
    }

    /// Any op but a sum.
    pub(super) fn on_registers(&mut self, to: Reg, ty: Type, op: BinaryOp, a: Reg, b: Reg) {
        use BinaryOp::*;
        let opcode = match op {
            Multiply => opcodes::MUL,
            And => opcodes::AND,
            Or => opcodes::ORR,
            Xor => opcodes::EOR,
            ShiftLeft => opcodes::LSL,
            ShiftRightSigned => opcodes::ASR,
            ShiftRightUnsigned => opcodes::LSR,
            DivideSigned => opcodes::SDIV,
            DivideUnsigned => opcodes::UDIV,
            MultiplyHighSigned if is_wide(ty) => opcodes::SMULH,
            MultiplyHighUnsigned if is_wide(ty) => opcodes::UMULH,
            MultiplyHighSigned => return self.high_word(to, opcodes::SMULL, [a, b]),
            MultiplyHighUnsigned => return self.high_word(to, opcodes::UMULL, [a, b]),
            RemainderSigned => return self.remainder(to, ty, opcodes::SDIV, [a, b]),
            RemainderUnsigned => return self.remainder(to, ty, opcodes::UDIV, [a, b]),
            Min => return self.extremum(to, ty, Flag::LESS, [a, b]),
            Max => return self.extremum(to, ty, Flag::GREATER, [a, b]),
            MinUnsigned => return self.extremum(to, ty, Flag::LOWER, [a, b]),
            MaxUnsigned => return self.extremum(to, ty, Flag::HIGHER, [a, b]),
            RotateLeft => {
                let right = self.temporary(GENERAL).into();
                self.emit(opcodes::NEG.at(ty), &[Def(right), Absent, Use(b)]);
                return self.define(opcodes::ROR.at(ty), to, &[a, right]);
            }
            Add | Subtract | Divide | Scale => return self.refuse(&op, ty),
        };
        self.define(opcode.at(ty), to, &[a, b]);
    }

    fn high_word(&mut self, to: Reg, multiply: Opcode, factors: [Reg; 2]) {
        let product = self.compute(multiply.bits, GENERAL, &factors);
        let shift = opcodes::LSR_IMMEDIATE.at(Type::ADDRESS) | fields::right(32, Kind::I64);
        self.define(shift, to, &[product.into()]);
    }

    fn remainder(&mut self, to: Reg, ty: Type, divide: Opcode, [a, b]: [Reg; 2]) {
        let quotient = self.compute(divide.at(ty), GENERAL, &[a, b]);
        self.define(opcodes::MSUB.at(ty), to, &[quotient.into(), b, a]);
    }

    /// The first of two scalars, which may be floats, if it compares to the second as `flag` says.
    pub(super) fn extremum(&mut self, to: Reg, ty: Type, flag: Flag, sides: [Reg; 2]) {
        self.compare_registers(ty, sides);
        self.choose(to, ty, flag, sides);
    }
}
