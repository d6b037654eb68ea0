//! Imports regions, closing each over what it uses from outside.

use std::mem;

use hlox_ir::{Builder, Literal, Op, Region, TensorType, Value, Values};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::build::Build;
use super::{Binding, Importer, Scope};
use crate::error::{Result, ensure};
use crate::limits::MAX_NESTING;
use crate::syntax::{Block, Id};

/// A value from outside a region, with how each of its leaves gets in.
pub struct Capture {
    id: Id,
    leaves: Vec<Way>,
}

enum Way {
    Cloned(Literal),
    Passed(Value),
}

/// The values that an op must take as further operands, for its regions to take as parameters.
pub fn passed(captures: &[Capture]) -> impl Iterator<Item = Value> {
    captures.iter().flat_map(|capture| &capture.leaves).filter_map(|way| match way {
        Way::Passed(value) => Some(*value),
        Way::Cloned(_) => None,
    })
}

impl<'p> Importer<'p> {
    /// What `blocks` use of the current scope. Constants are cloned, and so with `evaluate` are small
    /// values that can be computed from constants.
    pub(super) fn captures(&mut self, blocks: &[Block], evaluate: bool) -> Vec<Capture> {
        let mut ids = IndexSet::<Id, FxBuildHasher>::default();
        let mut pending: Vec<_> = blocks.iter().collect();
        while let Some(block) = pending.pop() {
            for operation in &block.operations {
                let is_outside = |&&id: &&Id| self.bindings[id as usize].scope == self.scope.number;
                ids.extend(operation.operands.iter().filter(is_outside));
                pending.extend(&operation.regions);
            }
        }
        let evaluate = evaluate || self.specializing;
        let capture = |id| {
            let values = self.bindings[id as usize].values.clone();
            let way = |value| {
                let literal =
                    if evaluate { self.known(value) } else { self.scope.builder.constant(value).cloned() };
                literal.map_or(Way::Passed(value), Way::Cloned)
            };
            Capture { id, leaves: values.into_iter().map(way).collect() }
        };
        ids.into_iter().map(capture).collect()
    }

    /// Runs `build` one level of nesting further in.
    pub(super) fn nested<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.reach(self.depth + 1)?;
        self.depth += 1;
        let result = build(self);
        self.depth -= 1;
        result
    }

    pub(super) fn reach(&mut self, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_NESTING, "regions and calls nest deeper than the limit of {MAX_NESTING}");
        self.deepest = self.deepest.max(depth);
        Ok(())
    }

    /// Builds a region that takes `parameters` and then the [`passed`] captures. `build` gets the former.
    pub(super) fn region_with(
        &mut self,
        mut parameters: Vec<TensorType>,
        captures: &[Capture],
        build: impl FnOnce(&mut Self, &[Value]) -> Result<Values>,
    ) -> Result<Region> {
        let own = parameters.len();
        parameters.extend(passed(captures).map(|value| self.scope.builder.ty(value).clone()));
        let mut builder = Builder::new(parameters);
        builder.location.clone_from(&self.scope.builder.location);
        self.scope_count += 1;
        let scope = Scope { number: self.scope_count, builder, known: FxHashMap::default() };
        let outer = mem::replace(&mut self.scope, scope);

        let mut parameters = self.scope.builder.parameters();
        let arguments: Values = parameters.by_ref().take(own).collect();
        let mut hidden = Vec::with_capacity(captures.len());
        for Capture { id, leaves } in captures {
            let leaf = |way: &Way| match way {
                Way::Cloned(literal) => self.scope.builder.one(Op::Constant(literal.clone()), &[]),
                Way::Passed(_) => Ok(parameters.next().expect("each passed capture has a parameter")),
            };
            let binding =
                Binding { values: leaves.iter().map(leaf).collect::<Result<_>>()?, scope: self.scope.number };
            hidden.push(mem::replace(&mut self.bindings[*id as usize], binding));
        }
        let results = self.nested(|importer| build(importer, &arguments))?;
        for (capture, binding) in captures.iter().zip(hidden) {
            self.bindings[capture.id as usize] = binding;
        }
        Ok(mem::replace(&mut self.scope, outer).builder.finish(&results))
    }

    pub(super) fn region(
        &mut self,
        block: &'p Block,
        parameters: Vec<TensorType>,
        captures: &[Capture],
    ) -> Result<Region> {
        self.region_with(parameters, captures, |importer, arguments| importer.inline(block, arguments))
    }

    /// A combiner or comparator, which has no way to be passed anything but its own arguments.
    pub(super) fn closed_region(&mut self, block: &'p Block) -> Result<Region> {
        let captures = self.captures(std::slice::from_ref(block), true);
        ensure!(passed(&captures).next().is_none(), "its region may use only constants from outside");
        self.region(block, self.declared_parameters(block)?, &captures)
    }

    pub(super) fn declared_parameters(&self, block: &Block) -> Result<Vec<TensorType>> {
        super::site::static_leaves(self.program.types_of(&block.arguments))
    }

    pub(super) fn types_of(&self, values: &[Value]) -> Vec<TensorType> {
        values.iter().map(|&value| self.scope.builder.ty(value).clone()).collect()
    }
}
