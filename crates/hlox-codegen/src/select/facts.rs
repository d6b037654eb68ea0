//! What selection needs to know about each value, gathered in one forward walk.

use std::ops::{Index, IndexMut};

use cranelift_entity::EntityRef;
use hlox_kernel::{BinaryOp, BlockData, Cast, Function, Inst, Kind, Op, Terminator, Type, Value};

use crate::{Isa, Layout, Source};

#[derive(Clone, Copy, Default)]
pub struct Place {
    pub node: u32,
    /// Equal at two places if they are in one node and nothing writes memory between them.
    pub epoch: u32,
    /// How many calls come earlier in the layout.
    pub calls: u32,
}

#[derive(Clone, Copy)]
pub struct Fact {
    /// The value itself, or the vector of which it is a bit cast. The rest is kept for that one only.
    pub origin: Value,
    pub place: Place,
    pub uses: u32,
    /// The node of the earliest use in a register that has been selected so far.
    pub next_use: Option<u32>,
    /// Whether an edge passes it.
    pub passed: bool,
    /// Whether it is computed at the end of its block instead of where it stands.
    pub late: bool,
    /// Whether it is a block parameter, or continues one in the same loop, as an accumulator does.
    pub carried: bool,
    /// For a mask in a vector register, whether a lane has 64 bits.
    pub wide_mask: bool,
}

pub struct Facts {
    pub values: Vec<Fact>,
    /// The place of each node's terminator.
    pub ends: Vec<Place>,
    pub widest_bytes: usize,
    has_wide_lanes: bool,
    /// How many lanes of 64 bits fill a register. Only a mask of that many can have either width.
    wide_lanes: u8,
}

impl Facts {
    pub fn new(function: &Function, layout: &Layout, isa: Isa) -> Self {
        let blank = |index| Fact {
            origin: Value::new(index),
            place: Place::default(),
            uses: 0,
            next_use: None,
            passed: false,
            late: false,
            carried: false,
            wide_mask: false,
        };
        let values = (0..function.value_count()).map(blank).collect();
        let mut facts = Self {
            values,
            ends: Vec::with_capacity(layout.nodes.len()),
            widest_bytes: 0,
            has_wide_lanes: false,
            wide_lanes: (isa.vector_bytes() / 8) as u8,
        };
        let mut place = Place::default();
        for (position, node) in layout.nodes.iter().enumerate() {
            place = Place { node: position as u32, epoch: place.epoch + 1, ..place };
            if let Source::Block(block) = node.source {
                facts.block(function, &function.blocks[block], &mut place, node.scope.start as u32);
            }
            facts.ends.push(place);
        }
        facts
    }

    fn block(&mut self, function: &Function, data: &BlockData, place: &mut Place, loop_start: u32) {
        for &parameter in &data.parameters {
            let ty = function.ty(parameter);
            self.see(ty);
            let wide_mask = ty.lanes == self.wide_lanes && self.has_wide_lanes;
            self[parameter] = Fact { place: *place, carried: true, wide_mask, ..self[parameter] };
        }
        for &value in &data.insts {
            let Some(inst) = function.inst(value) else { continue };
            self.see(inst.ty);
            if inst.op == Op::Cast(Cast::Bits) && inst.ty.is_vector() {
                self.values[value.index()].origin = self[inst.args[0]].origin;
                continue;
            }
            let mut carried = false;
            for &arg in &inst.args {
                let fact = &mut self[arg];
                fact.uses += 1;
                carried |= fact.carried && fact.place.node >= loop_start && function.ty(arg) == inst.ty;
            }
            let wide_mask = self.is_wide_mask(function, inst);
            self[value] = Fact { place: *place, carried, wide_mask, ..self[value] };
            place.epoch += u32::from(inst.op.writes_memory());
            place.calls += u32::from(inst.op.is_call());
        }
        self.delay_steps(function, &data.terminator, place.node);
        data.terminator.uses().for_each(|value| self[value].uses += 1);
        data.terminator.edges().iter().flat_map(|edge| &edge.args).for_each(|&arg| self[arg].passed = true);
    }

    /// Moves the steps of induction variables, and the branch's comparison, to the end of the node if
    /// nothing else in it uses them. The old and the new value can then share a register.
    fn delay_steps(&mut self, function: &Function, terminator: &Terminator, node: u32) {
        let mut compared: &[Value] = &[];
        for value in terminator.uses() {
            let Some(inst) = function.inst(value).filter(|_| self[value].place.node == node) else {
                continue;
            };
            let allowed = compared.iter().filter(|&&side| side == value).count();
            match inst.op {
                _ if self[value].uses as usize > allowed => {}
                Op::Compare(_) if matches!(terminator, Terminator::Branch(condition, _) if *condition == value) =>
                {
                    compared = &inst.args;
                    self[value].late = true;
                }
                Op::Binary(BinaryOp::Add | BinaryOp::Subtract) if inst.ty.kind.is_integer() => {
                    self[value].late = inst.args.iter().any(|&arg| function.inst(arg).is_none());
                }
                _ => {}
            }
        }
    }

    fn see(&mut self, ty: Type) {
        let lane_bytes = ty.kind.bits().max(32) as usize / 8;
        self.widest_bytes = self.widest_bytes.max(usize::from(ty.lanes) * lane_bytes);
        self.has_wide_lanes |= ty.is_vector() && lane_bytes == 8;
    }

    /// A mask is as wide as what it was made from, so that it seldom needs converting.
    fn is_wide_mask(&self, function: &Function, inst: &Inst) -> bool {
        inst.ty == Type { kind: Kind::Bool, lanes: self.wide_lanes }
            && match inst.op {
                Op::Compare(_) => function.ty(inst.args[0]).kind.bits() == 64,
                Op::Splat => self.has_wide_lanes,
                _ => inst.args.iter().any(|&arg| self[arg].wide_mask),
            }
    }
}

impl Index<Value> for Facts {
    type Output = Fact;

    fn index(&self, value: Value) -> &Fact {
        &self.values[self.values[value.index()].origin.index()]
    }
}

impl IndexMut<Value> for Facts {
    fn index_mut(&mut self, value: Value) -> &mut Fact {
        let origin = self.values[value.index()].origin;
        &mut self.values[origin.index()]
    }
}
