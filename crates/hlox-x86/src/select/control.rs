//! Parameters, terminators and calls.

use hlox_codegen::Source;
use hlox_kernel::{Block, Edge, Function, FunctionId, Terminator, Type, Value};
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
        self.check_argument_count(regs.len());
        let fixed =
            regs.iter().zip(ARGUMENTS).map(|(reg, place)| Implicit(Operand::reg_fixed_def(reg.vreg, place)));
        self.emit_action(Action::Enter, Code::INVALID, &fixed.collect::<SmallVec<[Arg; 6]>>());
    }

    fn check_argument_count(&mut self, count: usize) {
        if count > ARGUMENTS.len() {
            self.refuse(&format_args!("passing {count} arguments"), Type::ADDRESS);
        }
    }

    pub(super) fn end_node(&mut self, source: Source) {
        let terminator = match source {
            Source::Edge(edge) => return self.jump(edge),
            Source::Block(block) => &self.function.blocks[block].terminator,
        };
        match *terminator {
            Terminator::None => self.emit_action(Action::Trap, Code::INVALID, &[]),
            Terminator::Jump(ref edge) => self.jump(edge),
            Terminator::Branch(condition, _) => {
                let flag = self.flags(condition);
                self.emit_action(Action::Branch(flag), Code::INVALID, &[]);
            }
            Terminator::Return(value) => {
                let result = Operand::reg_fixed_use(self.reg(value).vreg, RAX);
                self.emit_action(Action::Return, Code::INVALID, &[Implicit(result)]);
            }
        }
    }

    fn jump(&mut self, edge: &Edge) {
        let parameters = &self.function.blocks[edge.target].parameters;
        let pass = |(&arg, &parameter): (&Value, &Value)| self.reg_as(arg, self.packed(parameter));
        let regs: SmallVec<[Reg; 8]> = edge.args.iter().zip(parameters).map(pass).collect();
        self.program.set_arguments(self.selection.here.node, regs.iter().map(|reg| reg.vreg));
        self.emit_action(Action::Jump, Code::INVALID, &[]);
    }

    /// Without a `callee`, the first argument is its address.
    pub(super) fn call(&mut self, to: Reg, callee: Option<FunctionId>, args: &[Value]) {
        let (target, args) = args.split_at(callee.is_none().into());
        self.check_argument_count(args.len());
        let mut operands: SmallVec<[Arg; 8]> = target.iter().map(|&target| Use(self.reg(target))).collect();
        for (&arg, place) in args.iter().zip(ARGUMENTS) {
            operands.push(Implicit(Operand::reg_fixed_use(self.reg(arg).vreg, place)));
        }
        operands.push(Implicit(Operand::reg_fixed_def(to.vreg, RAX)));
        self.emit_action(callee.map_or(Action::CallIndirect, Action::Call), Code::Call_rm64, &operands);
    }
}
