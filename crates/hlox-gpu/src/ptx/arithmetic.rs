//! Ops on scalars. Every rounding is spelt out, which also forbids the assembler to fuse a multiply
//! with an add.

use hlox_kernel::{BinaryOp, Cast, Condition, Inst, Kind, Op, UnaryOp, Value};

use super::operands::{Class, Operand};
use super::{Printer, bits, emit, signed, unsigned};

impl Printer<'_> {
    pub(super) fn arithmetic(&mut self, value: Value, inst: &Inst) {
        let (kind, from) = (inst.ty.kind, self.function.ty(inst.args[0]).kind);
        let args: Vec<_> = inst.args.iter().map(|&arg| self.operand(arg)).collect();
        let to = self.operands.define(self.function, value)[0];
        if inst.ty.kind == Kind::I64 {
            self.operands.inherit_space(value, &inst.args);
        }
        if let Some((index, scale)) = self.widening_product(inst) {
            let index = self.register(index);
            return emit!(self, "mul.wide.s32 {to}, {index}, {scale}");
        }
        match (&inst.op, &args[..]) {
            (&Op::Unary(op), &[x]) => self.unary(op, kind, to, x),
            (&Op::Binary(op), &[a, b]) => self.binary(op, kind, to, [a, b]),
            (Op::Fma, [a, b, c]) => emit!(self, "fma.rn.{} {to}, {a}, {b}, {c}", signed(kind)),
            (&Op::Compare(condition), &[a, b]) => self.compare(condition, from, to, [a, b]),
            (Op::Select, [condition, a, b]) if kind == Kind::Bool => {
                self.assign(to, *b);
                emit!(self, "@{condition} mov.pred {to}, {a}");
            }
            (Op::Select, [condition, a, b]) => {
                emit!(self, "selp.{} {to}, {a}, {b}, {condition}", signed(kind))
            }
            (&Op::Cast(cast), _) => {
                let x = self.register(inst.args[0]);
                self.cast(cast, [from, kind], to, x)
            }
            (op, _) => unreachable!("a GPU has no `{op}`"),
        }
    }

    /// The factors, if this is a widened index times a constant. The assembler folds only that one
    /// instruction into an address.
    fn widening_product(&self, inst: &Inst) -> Option<(Value, i32)> {
        let (wide, constant) =
            (self.function.inst(inst.args[0])?, self.function.constant(*inst.args.get(1)?)?);
        let scale = match inst.op {
            Op::Binary(BinaryOp::Multiply) => constant as i64,
            Op::Binary(BinaryOp::ShiftLeft) => 1 << (constant % 64),
            _ => return None,
        };
        let is_widened = inst.ty.kind == Kind::I64
            && wide.op == Op::Cast(Cast::Signed)
            && self.function.ty(wide.args[0]).kind == Kind::I32;
        is_widened.then(|| wide.args[0]).zip(scale.try_into().ok())
    }

    fn unary(&mut self, op: UnaryOp, kind: Kind, to: Operand, x: Operand) {
        let ty = signed(kind);
        let name = match op {
            // PTX's own leave the sign of a NaN open.
            UnaryOp::Negate if kind.is_float() => {
                return self.binary(BinaryOp::Xor, kind, to, [x, Operand::Constant(kind, kind.sign_bit())]);
            }
            UnaryOp::Abs if kind.is_float() => {
                return self.binary(
                    BinaryOp::And,
                    kind,
                    to,
                    [x, Operand::Constant(kind, kind.sign_bit() - 1)],
                );
            }
            UnaryOp::Popcount | UnaryOp::CountLeadingZeros => {
                let count = if kind == Kind::I64 { self.operands.fresh(Class::Word) } else { to };
                emit!(
                    self,
                    "{}.{} {count}, {x}",
                    if op == UnaryOp::Popcount { "popc" } else { "clz" },
                    bits(kind)
                );
                return if kind == Kind::I64 {
                    emit!(self, "cvt.u64.u32 {to}, {count}")
                };
            }
            UnaryOp::Not => return emit!(self, "not.{} {to}, {x}", bits(kind)),
            UnaryOp::Negate => return emit!(self, "neg.{ty} {to}, {x}"),
            UnaryOp::Abs => return emit!(self, "abs.{ty} {to}, {x}"),
            UnaryOp::Sqrt => return emit!(self, "sqrt.rn.{ty} {to}, {x}"),
            UnaryOp::Floor => "rmi",
            UnaryOp::Ceil => "rpi",
            UnaryOp::Truncate => "rzi",
            UnaryOp::RoundEven => "rni",
            UnaryOp::Exponent | UnaryOp::Mantissa => unreachable!("{op:?} has been expanded"),
        };
        emit!(self, "cvt.{name}.{ty}.{ty} {to}, {x}");
    }

    fn binary(&mut self, op: BinaryOp, kind: Kind, to: Operand, [a, b]: [Operand; 2]) {
        use BinaryOp::*;
        let (name, ty) = match (op, kind.is_float()) {
            (Add, true) => ("add.rn", signed(kind)),
            (Subtract, true) => ("sub.rn", signed(kind)),
            (Multiply, true) => ("mul.rn", signed(kind)),
            (Divide, _) => ("div.rn", signed(kind)),
            (Min | Max, true) => {
                let is_first = self.operands.fresh(Class::Predicate);
                self.compare(Condition::Lt, kind, is_first, if op == Min { [a, b] } else { [b, a] });
                return emit!(self, "selp.{} {to}, {a}, {b}, {is_first}", signed(kind));
            }
            (Add, _) => ("add", signed(kind)),
            (Subtract, _) => ("sub", signed(kind)),
            (Multiply, _) => ("mul.lo", signed(kind)),
            (DivideSigned, _) => ("div", signed(kind)),
            (DivideUnsigned, _) => ("div", unsigned(kind)),
            (RemainderSigned, _) => ("rem", signed(kind)),
            (RemainderUnsigned, _) => ("rem", unsigned(kind)),
            (MultiplyHighSigned, _) => ("mul.hi", signed(kind)),
            (MultiplyHighUnsigned, _) => ("mul.hi", unsigned(kind)),
            (Min, _) => ("min", signed(kind)),
            (Max, _) => ("max", signed(kind)),
            (MinUnsigned, _) => ("min", unsigned(kind)),
            (MaxUnsigned, _) => ("max", unsigned(kind)),
            (And | Or | Xor, _) => {
                let name = if op == And {
                    "and"
                } else if op == Or {
                    "or"
                } else {
                    "xor"
                };
                let [a, b] = [a, b].map(|own| own.as_kind(kind.integer()));
                return emit!(self, "{name}.{} {to}, {a}, {b}", bits(kind));
            }
            (ShiftLeft | ShiftRightSigned | ShiftRightUnsigned | RotateLeft, _) => {
                return self.shift(op, kind, to, [a, b]);
            }
            (Scale, _) => unreachable!("{op:?} has been expanded"),
        };
        emit!(self, "{name}.{ty} {to}, {a}, {b}");
    }

    fn shift(&mut self, op: BinaryOp, kind: Kind, to: Operand, [x, mut amount]: [Operand; 2]) {
        // An amount has 32 bits, and one of the width or more shifts everything out.
        if let Operand::Register(Class::Double, _) = amount {
            let wide = std::mem::replace(&mut amount, self.operands.fresh(Class::Word));
            emit!(self, "cvt.u32.u64 {amount}, {wide}");
        } else if let Operand::Constant(_, bits) = amount {
            amount = Operand::Constant(Kind::I32, bits % u64::from(kind.bits()));
        }
        match op {
            BinaryOp::ShiftLeft => emit!(self, "shl.{} {to}, {x}, {amount}", bits(kind)),
            BinaryOp::ShiftRightSigned => emit!(self, "shr.{} {to}, {x}, {amount}", signed(kind)),
            BinaryOp::ShiftRightUnsigned => emit!(self, "shr.{} {to}, {x}, {amount}", unsigned(kind)),
            _ if kind == Kind::I32 => emit!(self, "shf.l.wrap.b32 {to}, {x}, {x}, {amount}"),
            _ => {
                let [rest, high, low] =
                    [Class::Word, Class::Double, Class::Double].map(|class| self.operands.fresh(class));
                emit!(self, "sub.s32 {rest}, 64, {amount}");
                emit!(self, "shl.b64 {high}, {x}, {amount}");
                emit!(self, "shr.u64 {low}, {x}, {rest}");
                emit!(self, "or.b64 {to}, {high}, {low}");
            }
        }
    }

    fn compare(&mut self, condition: Condition, kind: Kind, to: Operand, [a, b]: [Operand; 2]) {
        let (name, ty) = match condition {
            Condition::Eq => ("eq", signed(kind)),
            Condition::Ne => (if kind.is_float() { "neu" } else { "ne" }, signed(kind)),
            Condition::Lt => ("lt", signed(kind)),
            Condition::Le => ("le", signed(kind)),
            Condition::LtUnsigned => ("lt", unsigned(kind)),
            Condition::LeUnsigned => ("le", unsigned(kind)),
        };
        emit!(self, "setp.{name}.{ty} {to}, {a}, {b}");
    }

    fn cast(&mut self, cast: Cast, [from, kind]: [Kind; 2], to: Operand, x: Operand) {
        let types = format!("{}.{}", signed(kind), signed(from));
        match cast {
            Cast::Bits => unreachable!("the bits keep their register"),
            Cast::ZeroExtend => emit!(self, "cvt.u64.u32 {to}, {x}"),
            Cast::FromHalf => {
                let half = self.operands.fresh(Class::Half);
                emit!(self, "cvt.u16.u32 {half}, {x}");
                emit!(self, "cvt.f32.f16 {to}, {half}");
            }
            Cast::ToHalf => {
                let half = self.operands.fresh(Class::Half);
                emit!(self, "cvt.rn.f16.f32 {half}, {x}");
                emit!(self, "cvt.u32.u16 {to}, {half}");
            }
            // PTX saturates, where the kernel IR gives the least integer for a NaN and for too much.
            Cast::Signed if from.is_float() && kind.is_integer() => {
                let [whole, fits] =
                    [Class::of(kind), Class::Predicate].map(|class| self.operands.fresh(class));
                emit!(self, "cvt.rzi.{types} {whole}, {x}");
                self.compare(
                    Condition::Lt,
                    from,
                    fits,
                    [x, Operand::Constant(from, from.write_float(kind.sign_bit() as f64))],
                );
                emit!(
                    self,
                    "selp.{} {to}, {whole}, {}, {fits}",
                    signed(kind),
                    Operand::Constant(kind, kind.sign_bit())
                );
            }
            Cast::Signed if kind.is_integer() || (from, kind) == (Kind::F32, Kind::F64) => {
                emit!(self, "cvt.{types} {to}, {x}")
            }
            Cast::Signed => emit!(self, "cvt.rn.{types} {to}, {x}"),
        }
    }
}
