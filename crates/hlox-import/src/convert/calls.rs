//! Imports functions: inlined where their ops must be in plain sight, and otherwise once for all calls.

use std::mem;

use hlox_ir::{Annotations, Literal, Op, Region, TensorType, Value, Values};
use rustc_hash::FxHashMap;

use super::Importer;
use super::build::Build;
use crate::error::{Result, bail, error};
use crate::syntax::{Block, Operation};

/// A function of more ops than this is inlined only once, or else nested calls would multiply.
const MOST_REPEATED_OPS: usize = 256;

/// The type of an argument, and its value if sizes may depend on that.
type Given = (TensorType, Option<Literal>);

#[derive(Default)]
pub struct Callees<'p> {
    imported: FxHashMap<(&'p [u8], Vec<Given>), Callee>,
    /// How many ops each function came to when it was first inlined.
    sizes: FxHashMap<&'p [u8], usize>,
}

enum Callee {
    InProgress,
    Done { region: Region, height: usize },
}

impl<'p> Importer<'p> {
    pub(super) fn symbol(&self, name: &[u8]) -> Result<&'p Operation> {
        self.symbols.get(name).copied().ok_or_else(|| error!("@{} is not defined", name.escape_ascii()))
    }

    pub(super) fn function_body(&self, function: &'p Operation) -> Result<&'p Block> {
        match &function.regions[..] {
            [body] if self.program.name_of(function) == "func.func" && !body.operations.is_empty() => {
                Ok(body)
            }
            _ => bail!("expected a function with a body"),
        }
    }

    /// The function called `name`, with all that it calls inlined.
    pub(super) fn flat_function(&mut self, name: &[u8]) -> Result<Region> {
        let (body, was_specializing) =
            (self.function_body(self.symbol(name)?)?, mem::replace(&mut self.specializing, true));
        let region = self.region(body, self.declared_parameters(body)?, &[]);
        self.specializing = was_specializing;
        region
    }

    /// The function called `name`, for the parameters that it declares.
    pub(super) fn function(&mut self, name: &'p [u8]) -> Result<Region> {
        let types = self.declared_parameters(self.function_body(self.symbol(name)?)?)?;
        self.function_for(name, types.into_iter().map(|ty| (ty, None)).collect())
    }

    /// The function called `name`, imported the first time that it is needed for such arguments.
    fn function_for(&mut self, name: &'p [u8], given: Vec<Given>) -> Result<Region> {
        let key = (name, given);
        match self.callees.imported.get(&key) {
            Some(Callee::InProgress) => {
                bail!("@{} calls itself, which is not supported", name.escape_ascii())
            }
            Some(&Callee::Done { ref region, height }) => {
                let region = region.clone();
                return self.reach(self.depth + height).map(|()| region);
            }
            None => self.callees.imported.insert(key.clone(), Callee::InProgress),
        };
        let deepest = mem::replace(&mut self.deepest, self.depth);
        let region = self.specialized(self.function_body(self.symbol(name)?)?, &key.1)?;
        let height = self.deepest - self.depth;
        self.callees.imported.insert(key, Callee::Done { region: region.clone(), height });
        self.deepest = self.deepest.max(deepest);
        Ok(region)
    }

    /// A region that takes every argument, but uses the known values in place of its own.
    pub(super) fn specialized(&mut self, body: &'p Block, given: &[Given]) -> Result<Region> {
        self.region_with(given.iter().map(|(ty, _)| ty.clone()).collect(), &[], |importer, parameters| {
            let argument = |(&parameter, (_, known)): (&Value, &Given)| match known {
                Some(known) => importer.scope.builder.one(Op::Constant(known.clone()), &[]),
                None => Ok(parameter),
            };
            let arguments = parameters.iter().zip(given).map(argument).collect::<Result<Values>>()?;
            importer.inline(body, &arguments)
        })
    }

    pub(super) fn call(&mut self, name: &'p [u8], arguments: &[Value], notes: Annotations) -> Result<Values> {
        if self.specializing {
            return self.inline_call(name, arguments);
        }
        let op = Op::Call(self.function(name)?);
        Ok(self.scope.builder.add_annotated(op, arguments, notes)?)
    }

    pub(super) fn inline_call(&mut self, name: &'p [u8], arguments: &[Value]) -> Result<Values> {
        if self.callees.sizes.get(name).is_some_and(|&size| size > MOST_REPEATED_OPS) {
            let given = |&value: &Value| {
                let ty = self.scope.builder.type_of(value);
                let known = (self.specializing && ty.element.is_integer()).then(|| self.known(value));
                (ty, known.flatten())
            };
            let given = arguments.iter().map(given).collect();
            let op = Op::Call(self.function_for(name, given)?);
            return Ok(self.scope.builder.add(op, arguments)?);
        }
        let (body, before) = (self.function_body(self.symbol(name)?)?, self.op_count);
        let results = self.nested(|importer| importer.inline(body, arguments))?;
        self.callees.sizes.entry(name).or_insert(self.op_count - before);
        Ok(results)
    }
}
