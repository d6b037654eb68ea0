//! Turns the generic form into the graph IR, one op at a time.
//!
//! Each op name has a [`Rule`]. A value of the input is bound to a list of IR values, which has one
//! member unless the value is a tuple. What a rule returns is checked against the declared types.

mod bitcast;
mod build;
mod calls;
mod checks;
mod chlo;
mod collectives;
mod control;
mod custom;
mod devices;
mod einsum;
mod elementwise;
mod entry;
mod exported;
mod hlo;
mod known;
mod lapack;
mod loops;
mod normalization;
mod parallel;
mod products;
mod quantized;
mod ragged;
mod reductions;
mod regions;
mod rooted;
mod rules;
mod site;
mod tridiagonal;
mod views;

use std::ops::Range;

pub use entry::{Position, convert, parameters};
use hlox_ir::{Builder, Literal, Op, Value, Values};
use rules::Rule;
use rustc_hash::FxHashMap;
use site::Site;

use crate::ImportError;
use crate::error::{Result, bail, ensure, error};
use crate::limits::{Fuel, check_list, check_ops};
use crate::syntax::{Block, Id, Operation, Program, Type, UNKNOWN_VERSION, find};

pub fn is_known_op(name: &str) -> bool {
    rules::rule(name).is_some()
}

struct Importer<'p> {
    program: &'p Program,
    position: Position<'p>,
    /// By the position of the op's name.
    rules: Vec<Option<Rule>>,
    symbols: FxHashMap<&'p [u8], &'p Operation>,
    callees: calls::Callees<'p>,
    bindings: Vec<Binding>,
    scope: Scope,
    scope_count: u32,
    op_count: usize,
    /// In ops that are imported.
    fuel: Fuel,
    /// How many regions and calls enclose the op at hand, and the most that ever did.
    depth: usize,
    deepest: usize,
    /// Whether calls are inlined and small captured values evaluated, so that symbolic sizes and
    /// communication are in plain sight.
    specializing: bool,
    /// Whether any value has a quantised type.
    is_quantized: bool,
    devices: Option<devices::Devices>,
}

/// What a value of the input has become, and in which scope. No scope has number 0.
#[derive(Clone, Default)]
struct Binding {
    scope: u32,
    values: Values,
}

/// The function or region under construction.
struct Scope {
    number: u32,
    builder: Builder,
    /// Values that were evaluated because an op needed them at compile time.
    known: FxHashMap<Value, Option<Literal>>,
}

impl<'p> Importer<'p> {
    /// Adds the ops of `block` to the current scope, and returns its results.
    fn inline(&mut self, block: &'p Block, arguments: &[Value]) -> Result<Values> {
        self.bind(&block.arguments, arguments, "argument")?;
        let is_return = |op: &Operation| matches!(self.rules[op.name], Some(Rule::Return));
        let Some((last, body)) = block.operations.split_last().filter(|(last, _)| is_return(last)) else {
            bail!("a region must end with a return");
        };
        self.op_count += block.operations.len();
        check_ops(self.op_count)?;
        self.fuel.spend(block.operations.len())?;
        let location = self.scope.builder.location.clone();
        for operation in body {
            self.operation(operation).map_err(|error| self.blame(operation, error))?;
        }
        self.scope.builder.location = location;
        self.operands(last).map_err(|error| self.blame(last, error))
    }

    fn operation(&mut self, operation: &'p Operation) -> Result<()> {
        let Some(rule) = self.rules[operation.name] else { bail!("this op is not supported") };
        ensure!(
            find(&operation.attributes, UNKNOWN_VERSION).is_none(),
            "this version of the op is not supported"
        );
        self.scope.builder.location.clone_from(&self.program.locations[operation.location]);
        let site = Site::new(operation, self.operands(operation)?, self.program.types_of(&operation.results));
        let results =
            if self.is_quantized { self.apply_quantized(rule, &site)? } else { self.apply(rule, &site)? };
        self.bind(&operation.results, &results, "result")
    }

    fn apply(&mut self, rule: Rule, site: &Site<'p>) -> Result<Values> {
        match rule {
            Rule::Unary(op) => self.emit(site, Op::Unary(op), &site.operands),
            Rule::Binary(op) => self.emit(site, Op::Binary(op), &site.operands),
            Rule::Plain(op) => self.emit(site, op(&self.scope.builder, site)?, &site.operands),
            Rule::Expand(expand) => expand(self, site),
            Rule::Analytic(on_real, on_complex) => chlo::analytic(self, site, on_real, on_complex),
            Rule::Identity => Ok(site.operands.clone()),
            Rule::Return => bail!("a return must be the last op of its region"),
        }
    }

    /// Adds the node that stands for `site`, with the attributes that were not read as annotations.
    fn emit(&mut self, site: &Site, op: Op, operands: &[Value]) -> Result<Values> {
        Ok(self.scope.builder.add_annotated(op, operands, site.annotations())?)
    }

    fn operands(&self, operation: &Operation) -> Result<Values> {
        let mut operands = Values::new();
        for &id in &operation.operands {
            let binding = &self.bindings[id as usize];
            ensure!(binding.scope == self.scope.number, "an operand is not defined where it is used");
            operands.extend_from_slice(&binding.values);
            check_list(operands.len())?;
        }
        Ok(operands)
    }

    /// Shares out `values` among `ids`, checking each against its declared type.
    fn bind(&mut self, ids: &Range<Id>, values: &[Value], role: &str) -> Result<()> {
        let mut rest = values.iter();
        let miscount = || error!("the number of {role}s is {}, which is not as declared", values.len());
        for (id, ty) in ids.clone().zip(self.program.types_of(ids)) {
            let mut leaves = Values::new();
            ty.for_each_leaf(&mut |declared| {
                let value = *rest.next().ok_or_else(miscount)?;
                let actual = self.scope.builder.ty(value);
                ensure!(!matches!(declared, Type::Other(_)), "the type {declared} is not supported");
                ensure!(
                    declared.admits(actual),
                    "the {role} has type {actual}, but is declared as {declared}"
                );
                leaves.push(value);
                Ok(())
            })?;
            self.bindings[id as usize] = Binding { scope: self.scope.number, values: leaves };
        }
        if rest.len() == 0 { Ok(()) } else { Err(miscount()) }
    }

    /// Names the op, the user's line if the input records one, and the op's place in the input.
    #[cold]
    fn blame(&self, operation: &Operation, error: ImportError) -> ImportError {
        let mut place = (self.position)(operation.offset);
        let location = &self.program.locations[operation.location];
        if location.position().is_some() && location.to_string() != place.spelling {
            place.spelling = format!("{location} ({})", place.spelling);
        }
        error.within(self.program.name_of(operation)).at(place)
    }
}
