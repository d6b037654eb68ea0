//! Parameters, terminators and calls.

use hlox_kernel::{Block, Edge, Function, FunctionId, Value};
use iced_x86::Code;
use regalloc2::Operand;
use smallvec::SmallVec;

use super::Selector;
use crate::machine::Arg::{self, Implicit, Use};
use crate::machine::{Action, Reg};
use crate::registers::{ARGUMENTS, RAX};

impl Selector<'_> {
    pub(super) fn define_parameters(&mut self, block: Block) {
        let parameters = &self.function.blocks[block].parameters;
        let regs: SmallVec<[Reg; 8]> = parameters.iter().map(|&parameter| self.home(parameter)).collect();
        if block != Function::ENTRY {
            self.program.set_parameters(self.selection.here.node, regs.iter().map(|reg| reg.vreg));
            return;
        }
        self.check_argument_count(regs.len(), ARGUMENTS.len());
        let fixed =
            regs.iter().zip(ARGUMENTS).map(|(reg, place)| Implicit(Operand::reg_fixed_def(reg.vreg, place)));
        self.emit_action(Action::Enter, Code::INVALID, &fixed.collect::<SmallVec<[Arg; 6]>>());
    }

    pub(super) fn return_or_trap(&mut self, result: Option<Value>) {
        let Some(result) = result else { return self.emit_action(Action::Trap, Code::INVALID, &[]) };
        let result = Operand::reg_fixed_use(self.reg(result).vreg, RAX);
        self.emit_action(Action::Return, Code::INVALID, &[Implicit(result)]);
    }

    pub(super) fn pass_along(&mut self, edge: &Edge) {
        let parameters = &self.function.blocks[edge.target].parameters;
        let pass = |(&arg, &parameter): (&Value, &Value)| self.reg_as(arg, self.packed(parameter));
        let regs: SmallVec<[Reg; 8]> = edge.args.iter().zip(parameters).map(pass).collect();
        self.program.set_arguments(self.selection.here.node, regs.iter().map(|reg| reg.vreg));
        self.emit_action(Action::Jump, Code::INVALID, &[]);
    }

    /// Without a `callee`, the first argument is its address.
    pub(super) fn call(&mut self, to: Reg, callee: Option<FunctionId>, args: &[Value]) {
        let (target, args) = args.split_at(callee.is_none().into());
        self.check_argument_count(args.len(), ARGUMENTS.len());
        let mut operands: SmallVec<[Arg; 8]> = target.iter().map(|&target| Use(self.reg(target))).collect();
        for (&arg, place) in args.iter().zip(ARGUMENTS) {
            operands.push(Implicit(Operand::reg_fixed_use(self.reg(arg).vreg, place)));
        }
        operands.push(Implicit(Operand::reg_fixed_def(to.vreg, RAX)));
        self.emit_action(callee.map_or(Action::CallIndirect, Action::Call), Code::Call_rm64, &operands);
    }
}
