//! What made a value, and whether its user may fold that in.

use hlox_kernel::{Access, Inst, Op, UnaryOp, Value};

use super::Selection;

impl<'a> Selection<'a> {
    /// The instruction that made the bits of `value`.
    pub fn producer(&self, value: Value) -> Option<&'a Inst> {
        self.function.inst(self.facts[value].origin)
    }

    /// The producer, if it is in this node and has no other user, so that folding it saves it.
    pub fn sole_producer(&self, value: Value) -> Option<&'a Inst> {
        let fact = &self.facts[value];
        self.producer(value).filter(|_| fact.uses == 1 && fact.place.node == self.here.node)
    }

    pub fn uniform(&self, value: Value) -> Option<u64> {
        self.function.constant(self.facts[value].origin)
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.producer(value).is_some_and(|inst| inst.op.is_constant())
    }

    /// The bits of one lane of a constant.
    pub fn lane_bits(&self, constant: Value, lane: usize) -> u64 {
        match self.producer(constant).map(|inst| &inst.op) {
            Some(Op::Lanes(bits)) => bits[lane],
            _ => self.uniform(constant).unwrap_or(0),
        }
    }

    /// A scalar constant, if a sign-extended 32-bit immediate can give it.
    pub fn immediate(&self, value: Value) -> Option<i32> {
        let bits = self.uniform(value)?;
        if self.function.ty(value).kind.bits() == 64 {
            i32::try_from(bits as i64).ok()
        } else {
            Some(bits as i32)
        }
    }

    /// Whether this is the last use of `value` in a register, so that overwriting it costs no move.
    pub fn dies(&self, value: Value) -> bool {
        let scope = &self.layout.nodes[self.here.node as usize].scope;
        let fact = &self.facts[value];
        scope.contains(&(fact.place.node as usize))
            && fact.next_use.is_none_or(|node| !scope.contains(&(node as usize)))
    }

    /// An unmasked load that nothing else uses, with no write to memory between it and here.
    pub fn movable_load(&self, value: Value) -> Option<(Value, Access, i32)> {
        let inst = self.sole_producer(value)?;
        let (&Op::Load { access, offset }, &[address]) = (&inst.op, inst.args.as_slice()) else {
            return None;
        };
        (self.facts[value].place.epoch == self.here.epoch).then_some((address, access, offset))
    }

    /// The operand, if `value` is a `Not` that can be folded, and whether it is.
    pub fn without_not(&self, value: Value) -> (Value, bool) {
        match self.sole_producer(value) {
            Some(Inst { op: Op::Unary(UnaryOp::Not), args, .. }) => (args[0], true),
            _ => (value, false),
        }
    }

    /// A test in this node. Repeating one for each user costs no more than testing its result.
    pub fn local_test(&self, condition: Value) -> Option<&'a Inst> {
        let is_local = self.facts[condition].place.node == self.here.node;
        self.producer(condition).filter(|inst| is_local && matches!(inst.op, Op::Compare(_) | Op::AnyLane))
    }

    /// The operand, if `value` is the negation of a float that can be folded.
    pub fn negated(&self, value: Value) -> Option<Value> {
        let inst = self.sole_producer(value)?;
        (inst.op == Op::Unary(UnaryOp::Negate) && inst.ty.kind.is_float()).then(|| inst.args[0])
    }
}
