//! Instruction selection.

mod address;
mod bitwise;
mod control;
mod convert;
mod flags;
mod float;
mod hoist;
mod mask;
mod memory;
mod operand;
mod scalar;
mod shuffle;
mod vector;

use std::ops::{Deref, DerefMut};

use hlox_codegen::{Error, Isa, Layout, Select, Selection};
use hlox_kernel::{BinaryOp, Block, Edge, Function, Inst, Kind, Op, Type, UnaryOp, Value};
use iced_x86::Code;
use smallvec::SmallVec;

use crate::machine::{self, Action, Arg, Program, Reg};
use crate::opcodes::{Opcode, Size};

/// Fills `program` from a legal function.
pub fn select(function: &Function, layout: &Layout, isa: Isa, program: &mut Program) -> Result<(), Error> {
    program.fields.clear();
    program.widest = Size::Xmm;
    let selection = Selection::new(function, layout, isa)?;
    hlox_codegen::select(&mut Selector { selection, program, hoisted: Default::default(), nesting: 0 })
}

struct Selector<'a> {
    selection: Selection<'a>,
    program: &'a mut Program,
    hoisted: hoist::Hoisted,
    /// How many mask ops are waiting for the operand now being chosen.
    nesting: usize,
}

impl<'a> Deref for Selector<'a> {
    type Target = Selection<'a>;

    fn deref(&self) -> &Selection<'a> {
        &self.selection
    }
}

impl DerefMut for Selector<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.selection
    }
}

impl<'a> Select<'a> for Selector<'a> {
    type Inst = machine::Inst;

    fn program(&mut self) -> &mut hlox_codegen::Program<machine::Inst> {
        self.program
    }

    fn parameters(&mut self, block: Block) {
        self.define_parameters(block);
    }

    fn load_loop_constants(&mut self) {
        self.load_hoisted();
    }

    fn jump(&mut self, edge: &Edge) {
        self.pass_along(edge);
    }

    fn branch(&mut self, condition: Value) {
        let flag = self.flags(condition);
        self.emit_action(Action::Branch(flag), Code::INVALID, &[]);
    }

    fn exit(&mut self, result: Option<Value>) {
        self.return_or_trap(result);
    }

    fn inst(&mut self, value: Value, inst: &'a Inst) {
        let (ty, args) = (inst.ty, inst.args.as_slice());
        let to = self.home(value);
        let general = !ty.is_vector() && !ty.kind.is_float();
        match inst.op {
            Op::Load { access, offset } => self.load(to, ty, access, offset, args),
            Op::Store { access, offset } => self.store(ty, access, offset, args),
            Op::Gather { offset, .. } => self.gather(to, ty, offset, args),
            Op::Scatter { offset, .. } => self.scatter(ty, offset, args),
            Op::Prefetch { offset } => self.prefetch(args[0], offset),
            Op::Call(callee) => self.call(to, Some(callee), args),
            Op::CallIndirect => self.call(to, None, args),
            Op::Cast(cast) => self.cast(to, ty, cast, args[0]),
            Op::Extract(lane) => self.extract(to, ty, args[0], lane),
            Op::Shuffle(ref picks) => self.shuffle(to, ty, args[0], args[1], picks),
            Op::Compare(_) | Op::AnyLane if general => self.boolean(to, inst),
            Op::Unary(op) if general => self.integer_unary(to, ty, op, args[0]),
            Op::Binary(op) if general => self.integer_binary(to, ty, op, args[0], args[1]),
            Op::Select if general => self.integer_select(to, ty, args),
            _ if ty.kind == Kind::Bool => self.mask_op(to, self.packed(value), inst),
            Op::Unary(UnaryOp::Not) | Op::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor) => {
                self.bitwise(to, self.packed(value), inst);
            }
            Op::Unary(op) if ty.kind.is_float() => self.float_unary(to, value, op, args[0]),
            Op::Unary(op) => self.vector_unary(to, ty, op, args[0]),
            Op::Binary(op) => self.vector_binary(to, inst, op),
            Op::PairFma => self.pair_fma(to, ty, [args[0], args[1], args[2]]),
            Op::Fma => self.fma(to, ty, [args[0], args[1], args[2]]),
            Op::Select if ty.is_vector() => self.vector_select(to, ty, args),
            Op::Select => self.float_select(to, value, args),
            Op::Splat => self.splat(to, ty, args[0]),
            _ => self.refuse(&inst.op, ty),
        }
    }
}

impl Selector<'_> {
    fn has_avx512(&self) -> bool {
        self.isa == Isa::Avx512
    }

    fn emit(&mut self, code: Code, args: &[Arg]) {
        self.emit_action(Action::Plain, code, args);
    }

    fn emit_action(&mut self, action: Action, code: Code, args: &[Arg]) {
        self.program.push(action, code, Code::INVALID, args);
    }

    fn emit_vector(&mut self, opcode: &Opcode, size: Size, args: &[Arg]) {
        let may_shorten = self.has_avx512() && !args.iter().any(Arg::needs_evex);
        let short = if may_shorten { opcode.encoding(size, Isa::Avx2) } else { Code::INVALID };
        self.program.push(Action::Plain, opcode.encoding(size, self.isa), short, args);
    }

    /// Emits an instruction whose first operand is a new register of its size, and gives that register.
    fn compute(&mut self, opcode: &Opcode, size: Size, inputs: &[Arg]) -> Reg {
        let result = self.temporary(size.first());
        let args: SmallVec<[Arg; 5]> = [Arg::Def(result)].into_iter().chain(inputs.iter().copied()).collect();
        self.emit_vector(opcode, size, &args);
        result
    }
}

/// The index of the form for `ty` in a pair: 1 for lanes of 64 bits.
fn wide(ty: Type) -> usize {
    (ty.kind.bits() == 64).into()
}
