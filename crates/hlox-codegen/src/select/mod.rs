//! The walk of instruction selection.
//!
//! Nodes and instructions are visited backwards. An instruction is selected only if it has an effect
//! or a later one asked for its value in a register, so whatever a user folds into itself, and all
//! dead code, simply never comes up. A value's virtual register has the value's own number.

mod addresses;
mod facts;
mod loops;
mod patterns;
mod pressure;

use std::cell::OnceCell;
use std::fmt::Debug;
use std::ops::DerefMut;

use cranelift_entity::{EntityRef, PrimaryMap};
use hlox_kernel::{Block, Edge, Function, Inst, Local, Terminator, Type, Value};

use crate::frame::place_locals;
use crate::program::Body;
use crate::{Error, Isa, Layout, Program, Source};
use facts::{Facts, Place};

/// What is known of the function whose instructions are being selected.
pub struct Selection<'a> {
    pub function: &'a Function,
    pub layout: &'a Layout<'a>,
    pub isa: Isa,
    pub facts: Facts,
    /// Each local's distance from the stack pointer.
    pub locals: PrimaryMap<Local, i32>,
    /// Where the instructions now being chosen will run.
    pub here: Place,
    local_bytes: u32,
    /// The node that will load the constants of the loop being selected, if that can keep any.
    preheader: Option<usize>,
    /// How many vector registers the function needs, once a loop has asked.
    pressure: OnceCell<usize>,
    unsupported: Option<String>,
}

impl<'a> Selection<'a> {
    /// Starts on a legal function.
    pub fn new(function: &'a Function, layout: &'a Layout<'a>, isa: Isa) -> Result<Self, Error> {
        let facts = Facts::new(function, layout, isa);
        if facts.widest_bytes > isa.vector_bytes() {
            let bytes = facts.widest_bytes;
            return Err(Error::Internal(format!("{} has no vectors of {bytes} bytes", isa.name())));
        }
        let (locals, local_bytes) = place_locals(function)?;
        let (here, preheader, pressure, unsupported) = Default::default();
        Ok(Self { function, layout, isa, facts, locals, here, local_bytes, preheader, pressure, unsupported })
    }

    /// Records that there is no such op on that type.
    pub fn refuse(&mut self, op: &dyn Debug, ty: Type) {
        self.unsupported.get_or_insert_with(|| format!("no instruction for {op:?} on {ty:?}"));
    }

    /// Refuses more arguments than a call has `registers` for.
    pub fn check_argument_count(&mut self, count: usize, registers: usize) {
        if count > registers {
            self.refuse(&format_args!("passing {count} arguments"), Type::ADDRESS);
        }
    }

    /// The number of the virtual register that holds `value`.
    pub fn vreg_number(&self, value: Value) -> usize {
        self.facts[value].origin.index()
    }

    /// Records that `value` is read from its register here, so that its producer is selected.
    pub fn demand(&mut self, value: Value) {
        self.facts[value].next_use = Some(self.here.node);
    }
}

/// A target's choice of instructions. Each method adds them to the program in the order that they run.
pub trait Select<'a>: DerefMut<Target = Selection<'a>> {
    type Inst;

    fn program(&mut self) -> &mut Program<Self::Inst>;

    fn parameters(&mut self, block: Block);

    fn inst(&mut self, value: Value, inst: &'a Inst);

    /// Loads, and then forgets, the constants that the loop after this node has kept.
    fn load_loop_constants(&mut self);

    fn jump(&mut self, edge: &Edge);

    /// To the node's first successor if `condition` holds.
    fn branch(&mut self, condition: Value);

    /// Returns the `result`, or without one traps.
    fn exit(&mut self, result: Option<Value>);
}

/// Fills the selector's program.
pub fn select<'a>(selector: &mut impl Select<'a>) -> Result<(), Error> {
    let (nodes, values) = (selector.layout.nodes.len(), selector.function.value_count());
    let local_bytes = selector.local_bytes;
    let program = selector.program();
    program.clear();
    program.bodies.resize(nodes, Body::default());
    (program.vreg_count, program.local_bytes) = (values, local_bytes);
    (0..nodes).rev().for_each(|position| select_node(selector, position));
    if let Some(message) = selector.unsupported.take() {
        return Err(Error::Internal(message));
    }
    let program = selector.program();
    program.insts.reverse();
    let count = program.insts.len();
    for body in &mut program.bodies {
        body.insts = count - body.insts.end..count - body.insts.start;
    }
    Ok(())
}

fn select_node<'a>(selector: &mut impl Select<'a>, position: usize) {
    let start = selector.program().insts.len();
    let source = selector.layout.nodes[position].source;
    selector.here = selector.facts.ends[position];
    in_order(selector, |selector| end_node(selector, source));
    if selector.preheader.take_if(|node| *node == position).is_some() {
        in_order(selector, |selector| selector.load_loop_constants());
    }
    selector.preheader = selector.preheader.or_else(|| selector.preheader_of_loop_ending(position));
    if let Source::Block(block) = source {
        select_block(selector, block);
    }
    let program = selector.program();
    program.bodies[position].insts = start..program.insts.len();
}

fn end_node<'a>(selector: &mut impl Select<'a>, source: Source) {
    let terminator = match source {
        Source::Edge(edge) => return selector.jump(edge),
        Source::Block(block) => &selector.function.blocks[block].terminator,
    };
    match *terminator {
        Terminator::None => selector.exit(None),
        Terminator::Jump(ref edge) => selector.jump(edge),
        Terminator::Branch(condition, _) => selector.branch(condition),
        Terminator::Return(value) => selector.exit(Some(value)),
    }
}

fn select_block<'a>(selector: &mut impl Select<'a>, block: Block) {
    let (function, end) = (selector.function, selector.here);
    for late in [true, false] {
        for &value in function.blocks[block].insts.iter().rev() {
            let fact = &selector.facts.values[value.index()];
            let Some(inst) = function.inst(value).filter(|_| fact.late == late) else { continue };
            if fact.next_use.is_some() || inst.op.has_effect() {
                selector.here = if late { end } else { fact.place };
                in_order(selector, |selector| selector.inst(value, inst));
            }
        }
    }
    selector.parameters(block);
}

/// Lets `choose` add instructions forwards to the program, which is being built backwards.
fn in_order<'a, S: Select<'a>>(selector: &mut S, choose: impl FnOnce(&mut S)) {
    let start = selector.program().insts.len();
    choose(selector);
    selector.program().insts[start..].reverse();
}
