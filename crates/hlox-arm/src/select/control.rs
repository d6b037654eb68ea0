//! Parameters, terminators and calls.

use hlox_codegen::Source;
use hlox_kernel::{Block, Edge, Function, FunctionId, Terminator, Type, Value};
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
        self.check_argument_count(homes.len());
        let fixed =
            homes.into_iter().zip(arguments()).map(|(home, place)| Operand::reg_fixed_def(home, place));
        self.sequence(|code| code.operands.extend(fixed));
    }

    fn check_argument_count(&mut self, count: usize) {
        if count > arguments().len() {
            self.refuse(&format_args!("passing {count} arguments"), Type::ADDRESS);
        }
    }

    pub(super) fn end_node(&mut self, source: Source) {
        let terminator = match source {
            Source::Edge(edge) => return self.jump(edge),
            Source::Block(block) => &self.function.blocks[block].terminator,
        };
        let mut sequence = Sequence::default();
        let action = match *terminator {
            Terminator::None => Action::Trap,
            Terminator::Jump(ref edge) => return self.jump(edge),
            Terminator::Branch(condition, _) => Action::Branch(self.flags(condition)),
            Terminator::Return(value) => {
                sequence.operands.push(Operand::reg_fixed_use(self.owned(value), RESULT));
                Action::Return
            }
        };
        self.push(action, sequence);
    }

    fn jump(&mut self, edge: &Edge) {
        let parameters = &self.function.blocks[edge.target].parameters;
        let pass = |(&arg, &parameter): (&Value, &Value)| self.owned_as(arg, self.packed(parameter));
        let passed: SmallVec<[VReg; 8]> = edge.args.iter().zip(parameters).map(pass).collect();
        self.program.set_arguments(self.selection.here.node, passed);
        self.push(Action::Jump, Sequence::default());
    }

    /// Without a `callee`, the first argument is its address.
    pub(super) fn call(&mut self, result: Value, callee: Option<FunctionId>, args: &[Value]) {
        let (target, args) = args.split_at(callee.is_none().into());
        self.check_argument_count(args.len());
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
