//! Addressing modes: base + index * scale + displacement.

use hlox_kernel::{BinaryOp, Inst, Op, Value};
use iced_x86::Register;

use super::Selector;
use crate::machine::{Address, Base};
use hlox_codegen::Symbol;

const MAX_SCALE: u8 = 8;

impl Selector<'_> {
    pub(super) fn address(&mut self, value: Value, offset: i32) -> Address {
        let (rest, displacement) = self.without_addends(value, 1, offset);
        match self.nearby(rest) {
            Some(Inst { op: Op::Binary(BinaryOp::Add), args, .. }) if !self.facts[rest].passed => {
                self.sum(args[0], args[1], displacement)
            }
            _ => self.based(rest, displacement),
        }
    }

    /// As `address`, but with the index left free.
    pub(super) fn unindexed(&mut self, value: Value, offset: i32) -> Address {
        let (rest, displacement) = self.without_addends(value, 1, offset);
        self.based(rest, displacement)
    }

    /// `a + b + displacement`. For `I32`s, the low half of the address is right.
    pub(super) fn sum(&mut self, a: Value, b: Value, displacement: i32) -> Address {
        for (base, addend) in [(a, b), (b, a)] {
            if let Some(total) = self.displaced_by(displacement, addend) {
                return self.address_of_term(base, total);
            }
        }
        let (a, displacement) = self.without_addends(a, 1, displacement);
        let (b, displacement) = self.without_addends(b, 1, displacement);
        let (base, index) =
            if self.is_local(b) || self.scaled(a, MAX_SCALE).is_some() { (b, a) } else { (a, b) };
        let (index, scale) = self.scaled(index, MAX_SCALE).unwrap_or((index, 1));
        let (index, displacement) = self.without_addends(index, scale, displacement);
        let index = Some((self.reg(index).view(Register::RAX), scale));
        Address { index, ..self.based(base, displacement) }
    }

    /// A term to which only a constant is added. A sum in it is folded only if that saves the sum.
    fn address_of_term(&mut self, value: Value, offset: i32) -> Address {
        match self.sole_producer(value) {
            Some(Inst { op: Op::Binary(BinaryOp::Add), args, .. })
                if !args.iter().any(|&arg| self.is_constant(arg)) =>
            {
                self.sum(args[0], args[1], offset)
            }
            _ => self.unindexed(value, offset),
        }
    }

    fn based(&mut self, value: Value, displacement: i32) -> Address {
        match self.producer(value).map(|inst| &inst.op) {
            Some(&Op::LocalAddress(local)) => {
                Address::new(Base::Frame, self.locals[local].wrapping_add(displacement))
            }
            Some(Op::FunctionAddress(_)) => Address::new(Base::Reg(self.reg(value)), displacement),
            _ => Address::new(Base::Reg(self.kept(value)), displacement),
        }
    }

    /// The address that `value` is, if computing it at each use beats keeping it.
    pub(super) fn rematerialized(&mut self, value: Value) -> Option<Address> {
        if let Op::FunctionAddress(id) = self.producer(value)?.op {
            return Some(Address::new(Base::Symbol(Symbol::Function(id)), 0));
        }
        self.worth_recomputing(value).map(|(rest, displacement)| self.based(rest, displacement))
    }
}
