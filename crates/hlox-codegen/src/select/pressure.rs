//! Estimates how many vector registers a function needs.

use cranelift_entity::EntityRef;
use hlox_kernel::{BlockData, Kind, Value};

use super::Selection;
use crate::{Isa, Source};

impl<'a> Selection<'a> {
    /// The most values in vector registers at once, outside cold nodes. A value counts from its
    /// definition to its last use, or to the end of a loop that uses it and does not define it.
    pub(super) fn vector_pressure(&self) -> usize {
        let mut live =
            LiveSet { selection: self, members: vec![false; self.function.value_count()], vectors: 0 };
        let mut peak = 0;
        for (position, node) in self.layout.nodes.iter().enumerate().rev() {
            if node.scope.end == position + 1 && node.scope.start > 0 {
                let values = node
                    .scope
                    .clone()
                    .filter_map(|member| self.block_at(member))
                    .flat_map(|data| &data.insts);
                let is_outer = |&arg: &Value| (self.facts[arg].place.node as usize) < node.scope.start;
                values
                    .flat_map(|&value| self.args_of(value))
                    .filter(is_outer)
                    .for_each(|arg| live.set(arg, true));
            }
            let Some(data) = self.block_at(position) else { continue };
            data.terminator.uses().for_each(|value| live.set(value, true));
            for &value in data.insts.iter().rev().filter(|&&value| self.facts[value].origin == value) {
                peak = peak.max(if node.cold { 0 } else { live.vectors });
                live.set(value, false);
                self.args_of(value).for_each(|arg| live.set(arg, true));
            }
            data.parameters.iter().for_each(|&parameter| live.set(parameter, false));
        }
        peak
    }

    fn block_at(&self, position: usize) -> Option<&'a BlockData> {
        match self.layout.nodes[position].source {
            Source::Block(block) => Some(&self.function.blocks[block]),
            Source::Edge(_) => None,
        }
    }

    fn args_of(&self, value: Value) -> impl Iterator<Item = Value> {
        self.function.inst(value).map_or(&[][..], |inst| &inst.args).iter().copied()
    }
}

/// The live values at one point of a backward walk.
struct LiveSet<'a> {
    selection: &'a Selection<'a>,
    members: Vec<bool>,
    /// How many of them are in vector registers.
    vectors: usize,
}

impl LiveSet<'_> {
    fn set(&mut self, value: Value, live: bool) {
        let selection = self.selection;
        let member = &mut self.members[selection.facts[value].origin.index()];
        if std::mem::replace(member, live) == live || selection.is_constant(value) {
            return;
        }
        let ty = selection.function.ty(value);
        if ty.kind.is_float() || (ty.is_vector() && (ty.kind != Kind::Bool || selection.isa != Isa::Avx512)) {
            self.vectors = if live { self.vectors + 1 } else { self.vectors - 1 };
        }
    }
}
