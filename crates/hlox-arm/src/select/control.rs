//! Parameters, terminators and calls.

use hlox_kernel::{Block, Edge, Function, FunctionId, Value};
use regalloc2::{Operand, VReg};
use smallvec::SmallVec;

use super::Selector;
use crate::machine::Arg::{Absent, Use};
use crate::machine::{Action, Sequence};
use crate::opcodes;
use crate::registers::{RESULT, arguments};

impl Selector<'_> {
    pub(super) fn define_parameters(&mut self, block: Block) {
        let parameters = &self.function.blocks[block].parameters;
        let homes: SmallVec<[VReg; 8]> = parameters.iter().map(|&parameter| self.home(parameter)).collect();
        if block != Function::ENTRY {
            return self.program.set_parameters(self.selection.here.node, homes);
        }
        self.check_argument_count(homes.len(), arguments().len());
        let fixed =
            homes.into_iter().zip(arguments()).map(|(home, place)| Operand::reg_fixed_def(home, place));
        self.sequence(|code| code.operands.extend(fixed));
    }

    pub(super) fn return_or_trap(&mut self, result: Option<Value>) {
        let operands =
            result.map(|value| Operand::reg_fixed_use(self.owned(value), RESULT)).into_iter().collect();
        self.push(
            result.map_or(Action::Trap, |_| Action::Return),
            Sequence { operands, ..Sequence::default() },
        );
    }

    pub(super) fn pass_along(&mut self, edge: &Edge) {
        let parameters = &self.function.blocks[edge.target].parameters;
        let pass = |(&arg, &parameter): (&Value, &Value)| self.owned_as(arg, self.packed(parameter));
        let passed: SmallVec<[VReg; 8]> = edge.args.iter().zip(parameters).map(pass).collect();
        self.program.set_arguments(self.selection.here.node, passed);
        self.push(Action::Jump, Sequence::default());
    }

    /// Without a `callee`, the first argument is its address.
    pub(super) fn call(&mut self, result: Value, callee: Option<FunctionId>, args: &[Value]) {
        let (target, args) = args.split_at(callee.is_none().into());
        self.check_argument_count(args.len(), arguments().len());
        let mut sequence = Sequence::default();
        if let Some(&target) = target.first() {
            sequence.add(opcodes::BLR.bits, &[Absent, Use(self.reg(target))]);
        }
        for (&arg, place) in args.iter().zip(arguments()) {
            sequence.operands.push(Operand::reg_fixed_use(self.owned(arg), place));
        }
        sequence.operands.push(Operand::reg_fixed_def(self.home(result), RESULT));
        self.push(callee.map_or(Action::CallIndirect, Action::Call), sequence);
    }
}
