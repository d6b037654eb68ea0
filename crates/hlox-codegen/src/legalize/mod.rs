//! Rewrites the ops that an instruction set lacks in terms of ones that it has.

mod arithmetic;
mod division;
mod exponents;
mod lanes;
mod narrow;

use cranelift_entity::EntityRef;
use hlox_kernel::{BinaryOp, Block, Builder, Cast, Edge, Function, Inst, Op, Terminator, UnaryOp, Value};
use smallvec::SmallVec;

use crate::{Isa, Layout};

/// Whether a target selects instructions for an op as it is.
type IsLegal = fn(&Function, &Inst, Isa) -> bool;

/// Hands `compile` the legal form of `function`, and its layout.
pub fn legalize<T>(
    function: &Function,
    isa: Isa,
    is_legal: IsLegal,
    compile: impl FnOnce(&Function, &Layout) -> T,
) -> T {
    let layout = Layout::new(function);
    match rewritten(function, &layout, isa, is_legal) {
        Some(legal) => compile(&legal, &Layout::new(&legal)),
        None => compile(function, &layout),
    }
}

/// For a GPU, which has all other scalar ops: `function` without `Exponent`, `Mantissa` and `Scale`.
pub fn without_exponent_ops(function: Function) -> Function {
    let is_legal: IsLegal = |_, inst, _| {
        !matches!(inst.op, Op::Unary(UnaryOp::Exponent | UnaryOp::Mantissa) | Op::Binary(BinaryOp::Scale))
    };
    // Their expansions are the same for every instruction set.
    rewritten(&function, &Layout::new(&function), Isa::ALL[0], is_legal).unwrap_or(function)
}

/// The legal form of `function`, unless it is legal already.
fn rewritten(function: &Function, layout: &Layout, isa: Isa, is_legal: IsLegal) -> Option<Function> {
    let mut values = layout.blocks().flat_map(|block| &function.blocks[block].insts);
    if values.all(|&value| function.inst(value).is_none_or(|inst| is_legal(function, inst, isa))) {
        return None;
    }
    let (builder, parameters) = Builder::new(function.blocks[Function::ENTRY].parameters.len());
    let mut copier = Copier {
        old: function,
        new: Legalizer { builder, isa, is_legal, scratch: None },
        values: vec![None; function.value_count()],
        blocks: vec![Function::ENTRY; function.blocks.len()],
    };
    for &bytes in function.locals.values() {
        copier.new.builder.local(bytes);
    }
    copier.define(&function.blocks[Function::ENTRY].parameters, parameters);
    layout.blocks().skip(1).for_each(|block| copier.declare(block));
    layout.blocks().for_each(|block| copier.copy(block));
    Some(copier.new.builder.finish())
}

/// Whether both factors of an `I64` product plainly fit 32 unsigned bits, so that one instruction does it.
pub fn multiplies_halves(function: &Function, product: &Inst) -> bool {
    product.args.iter().all(|&factor| fits_half(function, factor))
}

fn fits_half(function: &Function, value: Value) -> bool {
    let small = |value: Value| function.constant(value).is_some_and(|bits| bits >> 32 == 0);
    function.inst(value).is_some_and(|inst| match inst.op {
        Op::Cast(Cast::ZeroExtend) => true,
        Op::Binary(BinaryOp::And) => inst.args.iter().any(|&arg| small(arg)),
        Op::Binary(BinaryOp::ShiftRightUnsigned) => {
            function.constant(inst.args[1]).is_some_and(|bits| bits >= 32)
        }
        _ => small(value),
    })
}

/// Builds a function out of legal instructions only.
struct Legalizer {
    builder: Builder,
    isa: Isa,
    is_legal: IsLegal,
    /// The stack slot through which vectors are taken apart, once there is one.
    scratch: Option<Inst>,
}

impl Legalizer {
    fn add(&mut self, inst: Inst) -> Value {
        if (self.is_legal)(&self.builder, &inst, self.isa) {
            return self.builder.inst(inst.op, &inst.args, inst.ty);
        }
        match inst.op {
            Op::Store { access, offset } if !self.isa.holds(inst.ty) => {
                self.store_in_parts(&inst, access, offset)
            }
            Op::Load { access, offset }
            | Op::Store { access, offset }
            | Op::Gather { access, offset }
            | Op::Scatter { access, offset } => {
                self.read_by_words(&inst).unwrap_or_else(|| self.access_each_lane(&inst, access, offset))
            }
            _ => self.expand(&inst).unwrap_or_else(|| self.compute_each_lane(&inst)),
        }
    }
}

struct Copier<'a> {
    old: &'a Function,
    new: Legalizer,
    values: Vec<Option<Value>>,
    blocks: Vec<Block>,
}

impl Copier<'_> {
    fn define(&mut self, old: &[Value], new: Vec<Value>) {
        for (old, new) in old.iter().zip(new) {
            self.values[old.index()] = Some(new);
        }
    }

    fn declare(&mut self, block: Block) {
        let parameters = &self.old.blocks[block].parameters;
        let types: Vec<_> = parameters.iter().map(|&parameter| self.old.ty(parameter)).collect();
        let (new_block, new_parameters) = self.new.builder.block(&types);
        self.blocks[block.index()] = new_block;
        self.define(parameters, new_parameters);
    }

    /// The copy of `value`, which is made on first request. By then its arguments have theirs, but
    /// for constants, so this recurses one level at most.
    fn value(&mut self, value: Value) -> Value {
        if let Some(copy) = self.values[value.index()] {
            return copy;
        }
        let inst = self.old.inst(value).expect("parameters are declared before any use");
        let args = self.values(&inst.args);
        *self.values[value.index()].insert(self.new.add(Inst { op: inst.op.clone(), args, ty: inst.ty }))
    }

    fn values(&mut self, values: &[Value]) -> SmallVec<[Value; 4]> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn edge(&mut self, edge: &Edge) -> Edge {
        Edge { target: self.blocks[edge.target.index()], args: self.values(&edge.args) }
    }

    fn copy(&mut self, block: Block) {
        let data = &self.old.blocks[block];
        self.new.builder.switch_to(self.blocks[block.index()]);
        for &value in &data.insts {
            self.value(value);
        }
        let terminator = match &data.terminator {
            Terminator::None => Terminator::None,
            Terminator::Jump(edge) => Terminator::Jump(self.edge(edge)),
            Terminator::Branch(condition, edges) => {
                Terminator::Branch(self.value(*condition), edges.each_ref().map(|edge| self.edge(edge)))
            }
            Terminator::Return(value) => Terminator::Return(self.value(*value)),
        };
        self.new.builder.terminate(terminator);
    }
}
