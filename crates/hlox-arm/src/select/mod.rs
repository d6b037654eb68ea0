//! Instruction selection.
//!
//! Scalar integers and `Bool`s are in general registers, with zeros above their width. All else is in
//! the low bits of a vector register, with anything above. A mask has all ones or all zeros in each lane.

mod constants;
mod control;
mod convert;
mod flags;
mod float;
mod lanewise_memory;
mod mask;
mod memory;
mod operand;
mod scalar;
mod shuffle;
mod vector;

use std::ops::{Deref, DerefMut};

use hlox_codegen::{Error, Isa, Layout, Select, Selection};
use hlox_kernel::{Block, Edge, Function, Inst, Kind, Op, Type, UnaryOp, Value};
use regalloc2::{RegClass, VReg};
use smallvec::SmallVec;

use crate::machine::{self, Action, Arg, Program, Reg, Sequence};

/// Fills `program` from a legal function.
pub fn select(function: &Function, layout: &Layout, program: &mut Program) -> Result<(), Error> {
    let selection = Selection::new(function, layout, Isa::Neon)?;
    hlox_codegen::select(&mut Selector { selection, program, pinned: Vec::new() })
}

struct Selector<'a> {
    selection: Selection<'a>,
    program: &'a mut Program,
    /// The constants of the loop being selected, from the highest register down.
    pinned: Vec<u128>,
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

    fn program(&mut self) -> &mut Program {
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
        self.push(Action::Branch(flag), Sequence::default());
    }

    fn exit(&mut self, result: Option<Value>) {
        self.return_or_trap(result);
    }

    fn inst(&mut self, value: Value, inst: &'a Inst) {
        let (ty, args) = (inst.ty, inst.args.as_slice());
        let (to, packed) = (Reg::Virtual(self.home(value)), self.packed(value));
        if let Some((opcodes, [a, b])) = self.ieee_extremum(inst) {
            return self.float_op(opcodes, to, ty, &[a, b]);
        }
        match inst.op {
            Op::Load { access, offset } if args.len() == 1 => self.load(to, ty, access, args[0], offset),
            Op::Store { access, offset } if args.len() == 2 => self.store(args[1], access, args[0], offset),
            Op::Load { access, offset }
            | Op::Store { access, offset }
            | Op::Gather { access, offset }
            | Op::Scatter { access, offset } => self.access_lanes(to, inst, access, offset),
            Op::Prefetch { offset } => self.prefetch(args[0], offset),
            Op::Call(callee) => self.call(value, Some(callee), args),
            Op::CallIndirect => self.call(value, None, args),
            Op::Cast(cast) => self.cast(to, ty, cast, args[0]),
            Op::Extract(lane) => self.extract(to, args[0], lane),
            Op::Shuffle(ref picks) => self.shuffle(to, ty, [args[0], args[1]], picks),
            Op::Splat => self.splat(to, packed, args[0]),
            Op::Compare(condition) if ty.is_vector() => self.compare(to, condition, args[0], args[1]),
            Op::Compare(_) | Op::AnyLane => self.boolean(to, inst),
            Op::Select if ty.is_vector() => self.vector_select(to, ty, args),
            Op::Select => self.scalar_select(to, ty, args),
            Op::Unary(op) if is_general(ty) => self.integer_unary(to, ty, op, args[0]),
            Op::Binary(op) if is_general(ty) => self.integer_binary(to, ty, op, args[0], args[1]),
            Op::Unary(UnaryOp::Not) => self.not(to, packed, args[0]),
            Op::Binary(op) if op.is_bitwise() => self.bitwise(to, packed, op, args[0], args[1]),
            Op::Unary(op) if ty.kind.is_float() => self.float_unary(to, ty, op, args[0]),
            Op::Binary(op) if ty.kind.is_float() => self.float_binary(to, ty, op, args[0], args[1]),
            Op::Unary(op) => self.vector_unary(to, ty, op, args[0]),
            Op::Binary(op) => self.vector_binary(to, inst, op),
            Op::Fma => self.fma(to, ty, [args[0], args[1], args[2]]),
            _ => self.refuse(&inst.op, ty),
        }
    }
}

impl Selector<'_> {
    fn push(&mut self, action: Action, sequence: Sequence) {
        machine::Inst::push(self.program, action, sequence);
    }

    fn sequence(&mut self, build: impl FnOnce(&mut Sequence)) {
        let mut sequence = Sequence::default();
        build(&mut sequence);
        self.push(Action::Plain, sequence);
    }

    fn emit(&mut self, word: u32, args: &[Arg]) {
        self.push(Action::Plain, Sequence::of(word, args));
    }

    /// Emits an instruction that has its `result` in field `d`, and its inputs in the others.
    fn emit_with(&mut self, word: u32, result: Arg, inputs: &[Reg]) {
        let args: SmallVec<[Arg; 4]> =
            [result].into_iter().chain(inputs.iter().copied().map(Arg::Use)).collect();
        self.emit(word, &args);
    }

    fn define(&mut self, word: u32, to: Reg, inputs: &[Reg]) {
        self.emit_with(word, Arg::Def(to), inputs);
    }

    /// As `define`, into a new register.
    fn compute(&mut self, word: u32, class: RegClass, inputs: &[Reg]) -> VReg {
        let result = self.temporary(class);
        self.define(word, result.into(), inputs);
        result
    }
}

fn is_general(ty: Type) -> bool {
    !ty.is_vector() && !ty.kind.is_float()
}

fn is_wide(ty: Type) -> bool {
    ty.kind.bits() == 64
}

const WORD: Type = Type::scalar(Kind::I32);
