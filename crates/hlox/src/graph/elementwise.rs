//! Operators, and the other ops on single elements.

use std::ops;

use super::Expr;
use super::tape::{Id, Step, Tape};
use crate::ElementType;
use crate::ir::{BinaryOp, Direction, Op, Scalar, UnaryOp};

/// The other operand of an elementwise op: an [`Expr`], or a number, which takes on the element type
/// of the first. It is a mistake if that is an integer type which does not hold the number.
pub trait Operand<'g> {
    /// The operand as a value of `other`'s graph.
    #[track_caller]
    fn beside(self, other: Expr<'g>) -> Expr<'g>;
}

impl<'g> Operand<'g> for Expr<'g> {
    fn beside(self, _: Expr<'g>) -> Expr<'g> {
        self
    }
}

macro_rules! numbers {
    ($($number:ty: $scalar:ident as $wide:ty),*) => {$(
        impl<'g> Operand<'g> for $number {
            fn beside(self, other: Expr<'g>) -> Expr<'g> {
                other.map(|tape, other| number(tape, other, Scalar::$scalar(self as $wide)))
            }
        }
    )*};
}

numbers!(
    f32: Float as f64, f64: Float as f64, i32: Integer as i128, i64: Integer as i128, u32: Integer as i128,
    u64: Integer as i128, usize: Integer as i128, bool: Bool as bool
);

fn number(tape: &mut Tape, other: Id, value: Scalar) -> Step<Id> {
    let element = tape.ty(other).element;
    let is_inexact = element.is_float() || element.is_complex();
    if !is_inexact && value.convert(element).to_f64() != value.to_f64() {
        return Err(tape.refuse("an op", &[other], &format!("{value} is not a value of {element}")));
    }
    tape.scalar(element, value)
}

impl Tape {
    /// Broadcasts the operands to one shape first.
    pub(super) fn elementwise(&mut self, op: Op, operands: &[Id]) -> Step<Id> {
        let dims = self.common_dims(op.name(), operands, 0)?;
        let alike = if op == Op::Select { &operands[1..] } else { operands };
        if alike.iter().any(|&id| self.ty(id).element != self.ty(alike[0]).element) {
            return Err(self.refuse(op.name(), operands, "the element types differ; `convert` changes one"));
        }
        let operands = operands.iter().map(|&id| self.broadcast(id, &dims)).collect::<Step<Vec<_>>>()?;
        self.one(op, &operands)
    }
}

macro_rules! unary {
    ($($name:ident $op:ident $doc:literal,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(self) -> Self {
            self.apply(Op::Unary(UnaryOp::$op))
        }
    )*};
}

macro_rules! binary {
    ($($name:ident $doc:literal => $op:expr,)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $name(self, other: impl Operand<'g>) -> Self {
            self.combine($op, other)
        }
    )*};
}

const fn compare(direction: Direction) -> Op {
    Op::Compare { direction, total_order: false }
}

/// Elementwise ops. `+ - * / %`, `& | ^ << >>` and unary `-` and `!` work too.
impl<'g> Expr<'g> {
    unary! {
        abs Abs "The absolute value.",
        cbrt Cbrt "The cube root.",
        ceil Ceil "The least integer that is not less.",
        cos Cos "The cosine.",
        erf Erf "The error function.",
        exp Exp "e to this power.",
        exp_m1 Expm1 "`exp(x) - 1`, accurate near 0.",
        floor Floor "The greatest integer that is not greater.",
        imag Imag "The imaginary part.",
        is_finite IsFinite "Whether it is neither infinite nor NaN.",
        ln Log "The natural logarithm.",
        ln_1p Log1p "`ln(1 + x)`, accurate near 0.",
        real Real "The real part.",
        round RoundAway "The nearest integer, with halves away from 0.",
        round_ties_even RoundEven "The nearest integer, with halves to the even one.",
        rsqrt Rsqrt "`1 / sqrt(x)`.",
        sigmoid Logistic "`1 / (1 + exp(-x))`.",
        sign Sign "-1, 0 or 1.",
        sin Sin "The sine.",
        sqrt Sqrt "The square root.",
        tan Tan "The tangent.",
        tanh Tanh "The hyperbolic tangent.",
    }

    binary! {
        atan2 "The angle of the point (`other`, `self`)." => Op::Binary(BinaryOp::Atan2),
        maximum "The greater of the two, or NaN if either is." => Op::Binary(BinaryOp::Maximum),
        minimum "The lesser of the two, or NaN if either is." => Op::Binary(BinaryOp::Minimum),
        pow "This to the power of `other`." => Op::Binary(BinaryOp::Power),
        eq "Where the two are equal." => compare(Direction::Eq),
        ne "Where the two differ." => compare(Direction::Ne),
        lt "Where this is less." => compare(Direction::Lt),
        le "Where this is less or equal." => compare(Direction::Le),
        gt "Where this is greater." => compare(Direction::Gt),
        ge "Where this is greater or equal." => compare(Direction::Ge),
    }

    /// `on_true` where this condition holds, and `on_false` elsewhere.
    #[track_caller]
    pub fn select(self, on_true: Self, on_false: impl Operand<'g>) -> Self {
        let operands = [self, on_true, on_false.beside(on_true)];
        self.graph.one(&operands, |tape, operands| tape.elementwise(Op::Select, operands))
    }

    /// The same values in another element type. A float becomes an integer by truncation.
    #[track_caller]
    pub fn convert(self, element: ElementType) -> Self {
        self.apply(Op::Convert(element))
    }

    #[track_caller]
    fn combine(self, op: Op, other: impl Operand<'g>) -> Self {
        self.graph.one(&[self, other.beside(self)], |tape, operands| tape.elementwise(op, operands))
    }
}

/// A number on the left has only the types that Rust falls back to, so that `2.0 * x` can be inferred.
macro_rules! operators {
    ($($trait:ident $method:ident $op:ident,)*) => {$(
        impl<'g, T: Operand<'g>> ops::$trait<T> for Expr<'g> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.combine(Op::Binary(BinaryOp::$op), other)
            }
        }

        operators!(@left $trait $method f64);
        operators!(@left $trait $method i32);
    )*};
    (@left $trait:ident $method:ident $number:ty) => {
        impl<'g> ops::$trait<Expr<'g>> for $number {
            type Output = Expr<'g>;

            #[track_caller]
            fn $method(self, other: Expr<'g>) -> Expr<'g> {
                ops::$trait::$method(self.beside(other), other)
            }
        }
    };
}

operators! {
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Remainder,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl ShiftLeft,
}

/// Copies the sign of a signed type, as Rust does.
impl<'g, T: Operand<'g>> ops::Shr<T> for Expr<'g> {
    type Output = Self;

    #[track_caller]
    fn shr(self, other: T) -> Self {
        let is_signed = self.ty().is_some_and(|ty| ty.element.is_signed());
        let op = if is_signed { BinaryOp::ShiftRightArithmetic } else { BinaryOp::ShiftRightLogical };
        self.combine(Op::Binary(op), other)
    }
}

impl ops::Neg for Expr<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.apply(Op::Unary(UnaryOp::Negate))
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.apply(Op::Unary(UnaryOp::Not))
    }
}
