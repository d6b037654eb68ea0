//! Addresses as sums: of a base, a scaled index and a displacement.

use hlox_kernel::{BinaryOp, Inst, Op, Type, Value};

use super::Selection;

/// How many constant addends one operand absorbs. The bound keeps long chains linear.
const MAX_ADDENDS: usize = 4;
/// Leaves room to add a local's offset.
const MAX_DISPLACEMENT: i64 = 1 << 30;

fn small(displacement: i64) -> Option<i32> {
    (displacement.abs() <= MAX_DISPLACEMENT).then_some(displacement as i32)
}

impl<'a> Selection<'a> {
    pub fn is_local(&self, value: Value) -> bool {
        matches!(self.producer(value), Some(Inst { op: Op::LocalAddress(_), .. }))
    }

    /// The producer, unless folding it would pull it into a loop or keep its operands across a call.
    pub fn nearby(&self, value: Value) -> Option<&'a Inst> {
        let place = self.facts[value].place;
        let scope = |node: u32| self.layout.nodes[node as usize].scope.start;
        self.producer(value)
            .filter(|_| place.calls == self.here.calls && scope(place.node) == scope(self.here.node))
    }

    /// Moves constants that are added to `value` into the displacement. A value that an edge passes
    /// stays whole: it exists anyway, and looking through it would keep its predecessor alive.
    pub fn without_addends(&self, mut value: Value, scale: u8, mut displacement: i32) -> (Value, i32) {
        for _ in 0..MAX_ADDENDS {
            let Some((rest, addend)) = self.addend(value).filter(|_| !self.facts[value].passed) else {
                break;
            };
            let Some(total) = small(i64::from(displacement) + addend * i64::from(scale)) else { break };
            (value, displacement) = (rest, total);
        }
        (value, displacement)
    }

    fn addend(&self, value: Value) -> Option<(Value, i64)> {
        let inst = self.producer(value)?;
        let split = |rest: usize| Some((inst.args[rest], i64::from(self.immediate(inst.args[1 - rest])?)));
        match inst.op {
            Op::Binary(BinaryOp::Add) => split(0).or_else(|| split(1)),
            Op::Binary(BinaryOp::Subtract) => split(0).map(|(rest, addend)| (rest, -addend)),
            _ => None,
        }
    }

    /// `displacement` with `addend` in it, if that is a small constant.
    pub fn displaced_by(&self, displacement: i32, addend: Value) -> Option<i32> {
        small(i64::from(self.immediate(addend)?) + i64::from(displacement))
    }

    /// `value` as an index times a power of two up to `most`.
    pub fn scaled(&self, value: Value, most: u8) -> Option<(Value, u8)> {
        let inst = self.nearby(value)?;
        let split = |rest: usize| Some((inst.args[rest], self.uniform(inst.args[1 - rest])?));
        let (index, scale) = match inst.op {
            Op::Binary(BinaryOp::Multiply) => split(0).or_else(|| split(1))?,
            Op::Binary(BinaryOp::ShiftLeft) => split(0).map(|(index, amount)| (index, 1 << amount.min(8)))?,
            _ => return None,
        };
        (scale.is_power_of_two() && scale <= most.into()).then_some((index, scale as u8))
    }

    /// `value` as a base and a displacement, if adding them at each use beats keeping the sum: the
    /// base is a local, or the sum would have to survive a call.
    pub fn worth_recomputing(&self, value: Value) -> Option<(Value, i32)> {
        self.producer(value).filter(|inst| inst.ty == Type::ADDRESS)?;
        let (rest, displacement) = self.without_addends(value, 1, 0);
        let crosses_call = rest != value && self.facts[value].place.calls != self.here.calls;
        (crosses_call || self.is_local(rest)).then_some((rest, displacement))
    }
}
