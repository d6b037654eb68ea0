//! Reads what all ops share: names of values, regions, types, and the generic syntax.

use std::ops::Range;

use smallvec::SmallVec;

use super::Parser;
use crate::error::{Result, ensure, error};
use crate::limits::check_ops;
use crate::syntax::{Block, Entry, Id, Operation, Ty};

/// The parts of the op that is being read.
#[derive(Default)]
pub struct Parts {
    pub operands: SmallVec<[Id; 4]>,
    pub attributes: Vec<Entry>,
    pub regions: Vec<Block>,
    pub results: SmallVec<[Ty; 2]>,
    /// How many results have been given names.
    pub named: usize,
}

pub type Argument<'a> = (&'a str, Ty);

impl<'a> Parser<'a> {
    pub(super) fn operation(&mut self) -> Result<Operation> {
        let offset = self.start();
        check_ops(self.program.locations.len())?;
        let names = self.result_names()?;
        let is_generic = self.peek() == b'"';
        let name = match if is_generic {
            self.raw_string()?
        } else {
            self.word().map_err(|_| self.unexpected("an op"))?
        } {
            "module" => "builtin.module",
            "func" => "func.func",
            "call" => "func.call",
            "return" => "func.return",
            name => name,
        };
        let named = names.iter().fold(0_usize, |sum, (_, count)| sum.saturating_add(*count));
        let mut parts = Parts { named, ..Parts::default() };
        let read = if is_generic { self.generic(&mut parts) } else { self.pretty(name, &mut parts) };
        read.map_err(|error| error.within(name).at(self.lines.location(self.offset)))?;

        let operation = self.finish(name, parts, offset);
        if let Some(spelt) = self.skip_location()? {
            self.pending_locations.push((operation.location, spelt));
        }
        self.name_results(&names, named, &operation.results)
            .map_err(|error| error.at(self.lines.location(offset)))?;
        Ok(operation)
    }

    pub(super) fn finish(&mut self, name: &'a str, parts: Parts, offset: usize) -> Operation {
        let names = &mut self.program.op_names;
        let name = *self.op_names.entry(name).or_insert_with(|| {
            names.push(name.to_owned().into());
            names.len() - 1
        });
        let location = self.program.locations.len();
        self.program.locations.push(self.lines.location(offset));
        let Parts { operands, attributes, regions, results, .. } = parts;
        Operation {
            name,
            operands,
            results: self.program.define(results),
            attributes,
            regions,
            location,
            offset,
        }
    }

    /// `%a, %b:2 =`, if it is there.
    fn result_names(&mut self) -> Result<SmallVec<[(&'a str, usize); 2]>> {
        let mut names = SmallVec::new();
        if self.peek() == b'%' {
            self.each("", "=", |parser| {
                names.push((parser.name("%")?, if parser.eat(":") { parser.size()? } else { 1 }));
                Ok(())
            })?;
        }
        Ok(names)
    }

    fn name_results(&mut self, names: &[(&'a str, usize)], named: usize, results: &Range<Id>) -> Result<()> {
        ensure!(
            names.is_empty() || named == results.len(),
            "{named} names are given to {} results",
            results.len()
        );
        let mut next = results.start;
        for &(name, count) in names {
            self.define(name, next..next + count as Id)?;
            next += count as Id;
        }
        Ok(())
    }

    fn define(&mut self, name: &'a str, ids: Range<Id>) -> Result<()> {
        ensure!(self.values.insert(name, ids).is_none(), "%{name} is defined twice");
        self.defined.push(name);
        Ok(())
    }

    pub(super) fn operand(&mut self) -> Result<Id> {
        let (start, name) = (self.start(), self.name("%")?);
        let position = if self.eat("#") { self.size()? } else { 0 };
        self.values.get(name).and_then(|ids| ids.clone().nth(position)).ok_or_else(|| {
            let spelling = self.text[start..self.offset].trim_end();
            self.offset = start;
            error!("{spelling} is not defined")
        })
    }

    /// `(%a, %b)`.
    pub(super) fn operand_list(&mut self, parts: &mut Parts) -> Result<()> {
        self.each("(", ")", |parser| parser.operand().map(|id| parts.operands.push(id)))
    }

    /// `%name: type`.
    pub(super) fn argument(&mut self) -> Result<Argument<'a>> {
        let name = self.name("%")?;
        self.expect(":")?;
        Ok((name, self.ty()?))
    }

    pub(super) fn argument_list(&mut self) -> Result<Vec<Argument<'a>>> {
        self.list("(", ")", |parser| {
            let argument = parser.argument()?;
            parser.skip_location().map(|_| argument)
        })
    }

    /// A region, whose arguments are those given or else those after its label.
    pub(super) fn region(&mut self, mut arguments: Vec<Argument<'a>>) -> Result<Block> {
        self.expect("{")?;
        if self.peek() == b'^' {
            self.name("^")?;
            if self.peek() == b'(' {
                arguments = self.argument_list()?;
            }
            self.expect(":")?;
        }
        let outer = self.defined.len();
        let ids = self.program.define(arguments.iter().map(|(_, ty)| ty.clone()));
        arguments.iter().zip(ids.clone()).try_for_each(|((name, _), id)| self.define(name, id..id + 1))?;
        let mut operations = Vec::new();
        while !self.eat("}") {
            ensure!(self.peek() != b'^', "a region with several blocks is not supported");
            operations.push(self.nested(Self::operation)?);
        }
        for name in self.defined.drain(outer..) {
            self.values.remove(name);
        }
        Ok(Block { arguments: ids, operations })
    }

    /// `({...}, {...})`, if it is there.
    pub(super) fn optional_regions(&mut self, parts: &mut Parts) -> Result<()> {
        if self.peek() == b'(' {
            parts.regions = self.list("(", ")", |parser| parser.region(Vec::new()))?;
        }
        Ok(())
    }

    fn generic(&mut self, parts: &mut Parts) -> Result<()> {
        self.operand_list(parts)?;
        if self.eat("<") {
            self.optional_attributes(&mut parts.attributes)?;
            self.expect(">")?;
        }
        self.optional_regions(parts)?;
        self.signature(parts)
    }

    /// Any attributes, a colon, and then a function type or a list that ends with the results' types.
    pub(super) fn signature(&mut self, parts: &mut Parts) -> Result<()> {
        self.optional_attributes(&mut parts.attributes)?;
        self.expect(":")?;
        let start = self.start();
        let (operands, results) =
            if self.peek() == b'(' { self.function_type()? } else { self.type_list(parts)? };
        let is_one_for_all = operands.len() == 1 && parts.operands.len() > 1;
        let checked = self.check_operands(
            &parts.operands[..if is_one_for_all { 1 } else { parts.operands.len() }],
            &operands,
        );
        parts.results = results.into();
        checked.inspect_err(|_| self.offset = start)
    }

    /// The types of the operands are returned only if an arrow sets them apart.
    fn type_list(&mut self, parts: &Parts) -> Result<(Vec<Ty>, Vec<Ty>)> {
        let mut types = vec![self.ty()?];
        while self.eat(",") {
            types.push(self.ty()?);
        }
        if self.eat("->") || self.keyword("to") {
            return Ok((types, self.result_types()?));
        }
        types.drain(..types.len().saturating_sub(parts.named));
        Ok((Vec::new(), types))
    }

    fn check_operands(&self, operands: &[Id], declared: &[Ty]) -> Result<()> {
        ensure!(
            declared.is_empty() || declared.len() == operands.len(),
            "{} types are given for {} operands",
            declared.len(),
            operands.len()
        );
        for (position, (&id, declared)) in operands.iter().zip(declared).enumerate() {
            let actual = &self.program.types[id as usize];
            ensure!(
                actual == declared,
                "operand {position} has type {actual}, but is declared as {declared}"
            );
        }
        Ok(())
    }
}
