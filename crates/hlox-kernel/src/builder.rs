//! Builds kernel functions.
//!
//! Two conveniences let one piece of code serve every vector shape. A scalar that meets a vector in
//! a lanewise op is splatted. And a *bundle* of vectors can stand wherever one does: the op is
//! emitted for each part in turn, so independent chains come out interleaved.

use std::ops::Deref;

use smallvec::SmallVec;

use crate::function::Definition;
use crate::{
    Access, BinaryOp, Block, BlockData, Cast, Condition, Edge, Function, GpuOp, Inst, Kind, Local, Op,
    Terminator, Type, UnaryOp, Value,
};

/// A function under construction, readable as one.
pub struct Builder {
    pub(crate) function: Function,
    current: Block,
    scratch: Vec<(&'static str, Local)>,
    is_for_gpu: bool,
}

impl Builder {
    /// Starts a function of `parameters` `I64`s, and gives their values.
    pub fn new(parameters: usize) -> (Self, Vec<Value>) {
        let mut builder = Self::resume(Function::default());
        let (_, values) = builder.block(&vec![Type::ADDRESS; parameters]);
        (builder, values)
    }

    /// Starts a GPU's kernel.
    pub fn for_gpu() -> Self {
        Self { is_for_gpu: true, ..Self::new(0).0 }
    }

    pub fn is_for_gpu(&self) -> bool {
        self.is_for_gpu
    }

    pub(crate) fn resume(function: Function) -> Self {
        Self { function, current: Function::ENTRY, scratch: Vec::new(), is_for_gpu: false }
    }

    pub fn finish(self) -> Function {
        self.function
    }

    /// Adds one instruction just as given.
    pub fn inst(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        let inst = Inst { op, args: args.into(), ty };
        let values = &mut self.function.values;
        if inst.op.is_constant() {
            return *self
                .function
                .constants
                .entry(inst)
                .or_insert_with_key(|inst| values.push(Definition::Inst(inst.clone())));
        }
        let value = values.push(Definition::Inst(inst));
        self.function.blocks[self.current].insts.push(value);
        value
    }

    /// Joins values of one type. A single value stays itself.
    pub fn bundle(&mut self, parts: &[Value]) -> Value {
        match parts {
            [only] => *only,
            _ => self.function.values.push(Definition::Bundle(parts.into())),
        }
    }

    /// Adds a lanewise op whose result has `kind`, splatting scalars and spreading over bundles.
    pub fn lanewise(&mut self, op: Op, args: &[Value], kind: Kind) -> Value {
        let lanes = args.iter().map(|&arg| self.ty(arg).lanes).max().unwrap_or(1);
        let args: SmallVec<[Value; 4]> = args.iter().map(|&arg| self.splat(arg, lanes)).collect();
        self.each_part(op, &args, Type { kind, lanes })
    }

    /// Adds `op` once for each part of the bundles among `args`, which have equally many.
    pub fn each_part(&mut self, op: Op, args: &[Value], ty: Type) -> Value {
        if !args.iter().any(|&arg| matches!(self.values[arg], Definition::Bundle(_))) {
            return self.inst(op, args, ty);
        }
        let parts: SmallVec<[_; 4]> = args.iter().map(|&arg| self.parts(arg)).collect();
        let count = parts.iter().map(|parts| parts.len()).max().unwrap_or(1);
        let results: SmallVec<[Value; 4]> = (0..count)
            .map(|part| {
                let pick = |parts: &SmallVec<[Value; 4]>| parts[if parts.len() == 1 { 0 } else { part }];
                let args: SmallVec<[Value; 4]> = parts.iter().map(pick).collect();
                self.inst(op.clone(), &args, ty)
            })
            .collect();
        self.bundle(&results)
    }

    /// `value` in `lanes` lanes. A vector stays as it is.
    pub fn splat(&mut self, value: Value, lanes: u8) -> Value {
        let ty = self.ty(value);
        if ty.lanes == lanes {
            return value;
        }
        debug_assert!(!ty.is_vector(), "{ty:?} meets {lanes} lanes");
        match self.constant(value) {
            Some(bits) => self.bits(Type { lanes, ..ty }, bits),
            None => self.each_part(Op::Splat, &[value], Type { lanes, ..ty }),
        }
    }

    pub fn bits(&mut self, ty: Type, bits: u64) -> Value {
        self.inst(Op::Constant(ty.kind.truncate(bits)), &[], ty)
    }

    pub fn int(&mut self, kind: Kind, value: i64) -> Value {
        self.bits(Type::scalar(kind), value as u64)
    }

    pub fn float(&mut self, kind: Kind, value: f64) -> Value {
        self.bits(Type::scalar(kind), kind.write_float(value))
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.int(Kind::Bool, value.into())
    }

    /// A constant vector with the given bits in each lane.
    pub fn lanes(&mut self, kind: Kind, bits: impl IntoIterator<Item = u64>) -> Value {
        let bits: SmallVec<[u64; 16]> = bits.into_iter().map(|bits| kind.truncate(bits)).collect();
        let ty = Type { kind, lanes: bits.len() as u8 };
        if bits.iter().all(|&lane| lane == bits[0]) {
            return self.bits(ty, bits[0]);
        }
        self.inst(Op::Lanes(bits.as_slice().into()), &[], ty)
    }

    pub fn unary(&mut self, op: UnaryOp, x: Value) -> Value {
        self.lanewise(Op::Unary(op), &[x], self.ty(x).kind)
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.lanewise(Op::Binary(op), &[a, b], self.ty(a).kind)
    }

    /// `binary` on integers, with a constant on the right.
    pub fn binary_int(&mut self, op: BinaryOp, a: Value, b: i64) -> Value {
        let b = self.int(self.ty(a).kind, b);
        self.binary(op, a, b)
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::Add, a, b)
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::Subtract, a, b)
    }

    pub fn multiply(&mut self, a: Value, b: Value) -> Value {
        self.binary(BinaryOp::Multiply, a, b)
    }

    pub fn fma(&mut self, a: Value, b: Value, c: Value) -> Value {
        self.lanewise(Op::Fma, &[a, b, c], self.ty(a).kind)
    }

    pub fn compare(&mut self, condition: Condition, a: Value, b: Value) -> Value {
        self.lanewise(Op::Compare(condition), &[a, b], Kind::Bool)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.lanewise(Op::Select, &[condition, if_true, if_false], self.ty(if_true).kind)
    }

    /// Converts `x`, unless it has `kind` already.
    pub fn cast(&mut self, cast: Cast, x: Value, kind: Kind) -> Value {
        if self.ty(x).kind == kind { x } else { self.lanewise(Op::Cast(cast), &[x], kind) }
    }

    pub fn shuffle(&mut self, a: Value, b: Value, picks: impl IntoIterator<Item = u8>) -> Value {
        self.each_part(Op::Shuffle(picks.into_iter().collect()), &[a, b], self.ty(a))
    }

    pub fn extract(&mut self, vector: Value, lane: u8) -> Value {
        self.each_part(Op::Extract(lane), &[vector], Type::scalar(self.ty(vector).kind))
    }

    /// Whether any lane of any part of `mask` is set. A scalar `Bool` stays as it is.
    pub fn any_lane(&mut self, mask: Value) -> Value {
        let parts = self.parts(mask);
        let any = parts[1..].iter().fold(parts[0], |any, &part| self.binary(BinaryOp::Or, any, part));
        if self.ty(any).is_vector() { self.inst(Op::AnyLane, &[any], Type::scalar(Kind::Bool)) } else { any }
    }

    /// An unmasked load at full width.
    pub fn load(&mut self, ty: Type, address: Value, offset: i32) -> Value {
        self.inst(Op::Load { access: Access::Full, offset }, &[address], ty)
    }

    /// An unmasked store at full width.
    pub fn store(&mut self, value: Value, address: Value, offset: i32) {
        self.inst(Op::Store { access: Access::Full, offset }, &[address, value], self.ty(value));
    }

    pub fn gpu(&mut self, op: GpuOp, args: &[Value], ty: Type) -> Value {
        self.inst(Op::Gpu(op), args, ty)
    }

    /// The address of a new stack slot.
    pub fn local(&mut self, bytes: u32) -> Value {
        let local = self.function.locals.push(bytes);
        self.inst(Op::LocalAddress(local), &[], Type::ADDRESS)
    }

    /// The address of a stack slot of at least `bytes`, shared by all who ask with this `name`.
    /// Each must be done with it before the next starts.
    pub fn scratch(&mut self, name: &'static str, bytes: u32) -> Value {
        let known = self.scratch.iter().find(|(other, _)| *other == name).map(|&(_, local)| local);
        let local = known.unwrap_or_else(|| {
            let local = self.function.locals.push(0);
            self.scratch.push((name, local));
            local
        });
        self.function.locals[local] = self.locals[local].max(bytes);
        self.inst(Op::LocalAddress(local), &[], Type::ADDRESS)
    }

    /// A new block and its parameters.
    pub fn block(&mut self, types: &[Type]) -> (Block, Vec<Value>) {
        let parameters: Vec<_> = types.iter().map(|&ty| self.function.new_parameter(ty)).collect();
        let block =
            self.function.blocks.push(BlockData { parameters: parameters.clone(), ..BlockData::default() });
        (block, parameters)
    }

    /// A new block whose parameters are shaped like `values`, bundles included.
    pub fn block_like(&mut self, values: &[Value]) -> (Block, Vec<Value>) {
        let types: Vec<_> =
            values.iter().flat_map(|&value| self.parts(value)).map(|part| self.ty(part)).collect();
        let (block, flat) = self.block(&types);
        let mut rest = flat.as_slice();
        let regroup = |&value: &Value| {
            let (parts, later) = rest.split_at(self.parts(value).len());
            rest = later;
            self.bundle(parts)
        };
        (block, values.iter().map(regroup).collect())
    }

    /// Makes `block` the one that instructions are added to.
    pub fn switch_to(&mut self, block: Block) {
        self.current = block;
    }

    /// An edge that passes `args`, with bundles taken apart.
    pub fn edge(&self, target: Block, args: &[Value]) -> Edge {
        Edge { target, args: args.iter().flat_map(|&arg| self.parts(arg)).collect() }
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        self.function.blocks[self.current].terminator = terminator;
    }

    pub fn jump(&mut self, target: Block, args: &[Value]) {
        self.terminate(Terminator::Jump(self.edge(target, args)));
    }

    pub fn branch(&mut self, condition: Value, if_true: (Block, &[Value]), if_false: (Block, &[Value])) {
        let edges = [if_true, if_false].map(|(target, args)| self.edge(target, args));
        self.terminate(Terminator::Branch(condition, edges));
    }
}

impl Deref for Builder {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}
