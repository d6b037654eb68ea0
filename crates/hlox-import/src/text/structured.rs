//! The pretty syntax of ops that have regions, and of Shardy's ops.

use std::rc::Rc;

use hlox_ir::TensorType;

use super::Parser;
use super::operations::Parts;
use crate::error::{Result, bail, ensure, error};
use crate::syntax::{Attr, Block, Type};

impl Parser<'_> {
    /// `attributes {...}`, if it is there.
    fn keyword_attributes(&mut self, parts: &mut Parts) -> Result<()> {
        if self.keyword("attributes") { self.optional_attributes(&mut parts.attributes) } else { Ok(()) }
    }

    fn optional_dictionary(&mut self) -> Result<Attr> {
        if self.peek() == b'{' { self.attribute() } else { Ok(Attr::dictionary([])) }
    }

    pub(super) fn module(&mut self, parts: &mut Parts) -> Result<()> {
        if self.peek() == b'@' {
            parts.set("sym_name", self.symbol()?);
        }
        self.keyword_attributes(parts)?;
        parts.regions.push(self.region(Vec::new())?);
        Ok(())
    }

    pub(super) fn function(&mut self, parts: &mut Parts) -> Result<()> {
        let _visibility = ["public", "private", "nested"].into_iter().find(|word| self.keyword(word));
        parts.set("sym_name", self.symbol()?);
        let mut locations = Vec::new();
        let arguments = self.list("(", ")", |parser| {
            // The arguments of a function without a body have no names.
            let argument = if parser.peek() == b'%' { parser.argument()? } else { ("", parser.ty()?) };
            let attributes = parser.optional_dictionary()?;
            locations.push(parser.skip_location()?);
            Ok((argument, attributes))
        })?;
        let (arguments, attributes): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        parts.set("arg_attrs", Attr::List(attributes.into()));
        let (mut results, mut attributes) = (Vec::new(), Vec::new());
        if self.eat("->") {
            results = match self.peek() {
                b'(' => self.list("(", ")", |parser| {
                    let ty = parser.ty()?;
                    attributes.push(parser.optional_dictionary()?);
                    Ok(ty)
                })?,
                _ => vec![self.ty()?],
            };
        }
        parts.set("res_attrs", Attr::List(attributes.into()));
        self.keyword_attributes(parts)?;
        let body = if self.peek() == b'{' { self.region(arguments)? } else { Block::default() };
        self.pending_names
            .extend(body.arguments.clone().zip(locations).filter_map(|(id, at)| Some((id, at?))));
        if let Some(last) =
            body.operations.last().filter(|last| self.program.name_of(last).ends_with(".return"))
        {
            let returned = last.operands.iter().map(|&id| &self.program.types[id as usize]);
            if !returned.eq(&results) {
                self.offset = last.offset;
                return Err(error!("the values returned are not of the types that the function declares"));
            }
        }
        parts.regions.push(body);
        Ok(())
    }

    /// `(%carry = %initial) : types cond {...} do {...}`.
    pub(super) fn while_loop(&mut self, parts: &mut Parts) -> Result<()> {
        let names = self.list("(", ")", |parser| {
            let name = parser.name("%")?;
            parser.expect("=")?;
            parts.operands.push(parser.operand()?);
            Ok(name)
        })?;
        for position in 0..names.len() {
            self.expect(if position == 0 { ":" } else { "," })?;
            parts.results.push(self.ty()?);
        }
        self.keyword_attributes(parts)?;
        for keyword in ["cond", "do"] {
            self.expect(keyword)?;
            parts
                .regions
                .push(self.region(names.iter().copied().zip(parts.results.iter().cloned()).collect())?);
        }
        Ok(())
    }

    /// `(%x init: %zero) across dimensions = [0] : type reducer(%a: type, %b: type) {...}`, where
    /// `applies stablehlo.add` before `across` can take the place of the reducer.
    pub(super) fn reduce(&mut self, parts: &mut Parts) -> Result<()> {
        let mut initial = Vec::new();
        while self.eat("(") {
            parts.operands.push(self.operand()?);
            ["init", ":"].into_iter().try_for_each(|token| self.expect(token))?;
            initial.push(self.operand()?);
            self.expect(")")?;
            self.eat(",");
        }
        parts.operands.extend(initial);
        let applied = if self.keyword("applies") { Some((self.start(), self.word()?)) } else { None };
        ["across", "dimensions", "="].into_iter().try_for_each(|token| self.expect(token))?;
        parts.set("dimensions", self.value(false)?);
        self.signature(parts)?;

        let Some((offset, name)) = applied else { return self.reducer(parts) };
        ensure!(parts.results.len() == 1, "only a reduction with one result can apply an op");
        let Type::Tensor(result, quantization) = &*parts.results[0] else {
            bail!("the result of a reduction must be a tensor");
        };
        let scalar = Rc::new(Type::Tensor(TensorType::scalar(result.element), quantization.clone()));
        let arguments = self.program.define([scalar.clone(), scalar.clone()]);
        let step = Parts {
            operands: arguments.clone().collect(),
            results: [scalar].into_iter().collect(),
            ..Parts::default()
        };
        let step = self.finish(name, step, offset);
        let end = self.finish(
            "stablehlo.return",
            Parts { operands: step.results.clone().collect(), ..Parts::default() },
            offset,
        );
        parts.regions.push(Block { arguments, operations: vec![step, end] });
        Ok(())
    }

    /// The arguments come in pairs, but the region takes all the first members and then the second.
    fn reducer(&mut self, parts: &mut Parts) -> Result<()> {
        self.expect("reducer")?;
        let (mut first, mut second) = (Vec::new(), Vec::new());
        while self.peek() == b'(' {
            let [a, b] = self
                .argument_list()?
                .try_into()
                .map_err(|_| error!("a reducer's arguments come in pairs"))?;
            first.push(a);
            second.push(b);
        }
        first.append(&mut second);
        parts.regions.push(self.region(first)?);
        Ok(())
    }

    /// `(%x) inits(%carry) dimension=0 {...} : type`.
    pub(super) fn scan(&mut self, parts: &mut Parts) -> Result<()> {
        self.operand_list(parts)?;
        let inputs = Attr::integer(parts.operands.len() as i64);
        self.expect("inits")?;
        self.operand_list(parts)?;
        parts.set("operandSegmentSizes", Attr::List([inputs].into()));
        ["dimension", "="].into_iter().try_for_each(|token| self.expect(token))?;
        parts.set("dimension", self.value(false)?);
        self.keyword_attributes(parts)?;
        parts.regions.push(self.region(Vec::new())?);
        self.signature(parts)
    }

    /// Whatever speaks of shardings is kept as it is spelt.
    pub(super) fn shardy(&mut self, op: &str, parts: &mut Parts) -> Result<()> {
        if op == "sdy.mesh" {
            parts.set("sym_name", self.symbol()?);
            self.expect("=")?;
            parts.set("mesh", self.bracketed()?);
            return self.optional_attributes(&mut parts.attributes);
        }
        let mut lists = 0;
        loop {
            match self.peek() {
                b':' => return self.signature(parts),
                b'%' => parts.operands.push(self.operand()?),
                b'(' if lists == 0 => self.operand_list(parts).map(|()| lists += 1)?,
                b'(' => {
                    parts.regions.push(self.argument_list().and_then(|arguments| self.region(arguments))?)
                }
                b'<' => parts.set("sharding", self.bracketed()?),
                b'[' | b'{' => self.skip_brackets()?,
                b'=' => self.offset += 1,
                _ => {
                    let word = self.word()?;
                    if let Some(name) = ["in_shardings", "out_shardings", "manual_axes", "group_id"]
                        .into_iter()
                        .find(|&name| name == word)
                    {
                        self.expect("=")?;
                        parts.set(
                            name,
                            if name == "group_id" { self.value(false)? } else { self.bracketed()? },
                        );
                    }
                }
            }
        }
    }

    fn bracketed(&mut self) -> Result<Attr> {
        let start = self.offset;
        self.skip_brackets()?;
        Ok(Attr::Opaque(self.text[start..self.offset].trim_start().into()))
    }
}
