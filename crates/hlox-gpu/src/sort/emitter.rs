//! What the sort's kernels are written with. Numbers are `I32`s, read as unsigned.

use hlox_kernel::{BinaryOp, Builder, Cast, Condition, Kind, Value};
use hlox_lower::control::{Emits, State, either, repeat, succeed};

use super::Problem;
use crate::routine::RoutineKernel;
use crate::thread::Thread;

/// Where a pass reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Inputs,
    /// What the pass before wrote.
    Items,
}

/// Where a pass writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sink {
    Items,
    Results,
}

/// The arguments that follow the inputs and results.
#[derive(Clone, Copy)]
pub enum Scratch {
    Read,
    Written,
    /// As many bytes after `Written` as each run that is read has items.
    PastRun,
}

pub struct Emitter<'a> {
    pub b: Builder,
    pub problem: &'a Problem,
    pub thread: Value,
    pub block: Value,
    pub shared: Value,
}

impl Emits for Emitter<'_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }
}

/// A number that is known now, or one that the kernel computes.
pub trait Number {
    fn value(self, b: &mut Builder) -> Value;
}

impl Number for Value {
    fn value(self, _: &mut Builder) -> Value {
        self
    }
}

impl Number for usize {
    fn value(self, b: &mut Builder) -> Value {
        b.int(Kind::I32, self as i64)
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident $op:expr;)*) => {$(
        pub fn $name(&mut self, x: impl Number, y: impl Number) -> Value {
            let (x, y) = (x.value(&mut self.b), y.value(&mut self.b));
            self.b.$method($op, x, y)
        }
    )*};
}

impl<'a> Emitter<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let mut b = Builder::for_gpu();
        let (thread, block, shared) = (b.thread_number(), b.block_number(), b.shared(0));
        Self { b, problem, thread, block, shared }
    }

    pub fn finish(mut self, threads: usize, shared_items: usize) -> RoutineKernel {
        succeed(&mut self.b);
        RoutineKernel {
            function: self.b.finish(),
            threads,
            shared_bytes: shared_items * self.problem.layout.bytes(),
        }
    }

    arithmetic! {
        add binary BinaryOp::Add;
        subtract binary BinaryOp::Subtract;
        multiply binary BinaryOp::Multiply;
        min binary BinaryOp::MinUnsigned;
        shift_left binary BinaryOp::ShiftLeft;
        shift_right binary BinaryOp::ShiftRightUnsigned;
        and binary BinaryOp::And;
        or binary BinaryOp::Or;
        is_below compare Condition::LtUnsigned;
        is_at_most compare Condition::LeUnsigned;
    }

    pub fn number(&mut self, number: impl Number) -> Value {
        number.value(&mut self.b)
    }

    pub fn select(&mut self, condition: Value, if_true: impl Number, if_false: impl Number) -> Value {
        let (if_true, if_false) = (self.number(if_true), self.number(if_false));
        self.b.select(condition, if_true, if_false)
    }

    /// `x * scale + offset`.
    pub fn scaled(&mut self, x: impl Number, scale: impl Number, offset: impl Number) -> Value {
        let product = self.multiply(x, scale);
        self.add(product, offset)
    }

    /// The quotient and the remainder.
    pub fn divide(&mut self, x: Value, divisor: impl Number) -> (Value, Value) {
        let divisor = self.number(divisor);
        let quotient = self.b.binary(BinaryOp::DivideUnsigned, x, divisor);
        let whole = self.multiply(quotient, divisor);
        (quotient, self.subtract(x, whole))
    }

    /// The address `count * bytes` after `base`.
    pub fn advance(&mut self, base: Value, count: Value, bytes: usize) -> Value {
        let count = self.b.cast(Cast::ZeroExtend, count, Kind::I64);
        self.b.scaled(count, bytes, base)
    }

    pub fn scratch(&mut self, which: Scratch) -> Value {
        self.b.argument(self.problem.inputs.len() + self.problem.outputs.len() + which as usize)
    }

    /// The address of a row's items, if each row has `length`.
    pub fn row_of_items(&mut self, which: Scratch, row: Value, length: usize) -> Value {
        let items = self.scratch(which);
        self.advance(items, row, length * self.problem.layout.bytes())
    }

    /// Runs `body` for each number below `count`, which is not zero.
    pub fn count(
        &mut self,
        count: impl Number,
        state: State,
        body: impl FnOnce(&mut Self, Value, State) -> State,
    ) -> State {
        let range = [self.number(0), self.number(count)];
        repeat(self, range, 1, state, body)
    }

    /// What `body` gives if `condition` holds, and else `otherwise`.
    pub fn when(
        &mut self,
        condition: Value,
        otherwise: State,
        mut body: impl FnMut(&mut Self) -> State,
    ) -> State {
        either(
            self,
            condition,
            otherwise,
            |this, holds, otherwise| if holds { body(this) } else { otherwise },
        )
    }
}
