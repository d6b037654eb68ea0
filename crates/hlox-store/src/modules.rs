//! Modules as StableHLO text, in which a custom call stands for each large constant.

use std::sync::Arc;

use hlox_ir::{Attribute, Builder, CustomCall, Literal, Module, Op, Region, ShapeError};
use rustc_hash::FxHashMap;

use crate::{Container, Error, SharedBytes, Writer};

const TARGET: &str = "hlox.stored_constant";
const NUMBER: &str = "number";
/// Smaller constants stay in the text, where the importer can see those that it needs to know.
const LARGEST_IN_TEXT: usize = 1024;

struct Stored(Literal);

impl AsRef<[u8]> for Stored {
    fn as_ref(&self) -> &[u8] {
        self.0.stored_bytes()
    }
}

impl Writer {
    /// Adds a section that holds `module`, with its source locations. Fails unless that reads back.
    pub fn module(&mut self, name: &str, module: &Module) -> Result<(), Error> {
        let text = self.text_of(module).map_err(Error::Unprintable)?;
        self.add(name, text);
        Ok(())
    }

    fn text_of(&mut self, module: &Module) -> Result<String, String> {
        let mut lift = |op: &Op| match op {
            Op::Constant(literal) if literal.stored_bytes().len() > LARGEST_IN_TEXT => {
                let number = self.constant(SharedBytes::new(Stored(literal.clone())));
                Ok(Some(Op::CustomCall(Arc::new(CustomCall {
                    target: TARGET.into(),
                    config: [(NUMBER.into(), Attribute::Integer(number as i64))].into(),
                    results: vec![literal.ty().clone()],
                    api_version: 4,
                    ..CustomCall::default()
                }))))
            }
            _ => Ok(None),
        };
        let main =
            replace_ops(&module.main, &mut FxHashMap::default(), &mut lift).map_err(|error| error.0)?;
        let text = format!("{:#}", Module { main, ..module.clone() });
        hlox_import::import(text.as_bytes(), "its text").map_err(|error| error.to_string())?;
        Ok(text)
    }
}

impl Container {
    /// The module in the first section called `name`.
    pub fn module(&self, name: &str) -> Result<Module, Error> {
        self.read_module(self.section(name)?)
    }

    /// The module in one of this file's sections.
    pub fn read_module(&self, section: &[u8]) -> Result<Module, Error> {
        let module = hlox_import::import(section, "its module").map_err(|error| self.damaged(error))?;
        if self.constants.is_empty() {
            return Ok(module);
        }
        let mut restore = |op: &Op| match op {
            Op::CustomCall(call) if call.target == TARGET => {
                let literal =
                    self.literal(call).ok_or(ShapeError("a constant does not fit its type".into()))?;
                Ok(Some(Op::Constant(literal)))
            }
            _ => Ok(None),
        };
        let main = replace_ops(&module.main, &mut FxHashMap::default(), &mut restore);
        Ok(Module { main: main.map_err(|error| self.damaged(error))?, ..module })
    }

    fn literal(&self, call: &CustomCall) -> Option<Literal> {
        let (&Attribute::Integer(number), [ty]) = (call.config.get(NUMBER)?, &call.results[..]) else {
            return None;
        };
        let bytes = self.constants.get(usize::try_from(number).ok()?)?;
        (bytes.len() == ty.bytes()).then(|| Literal::new(ty.clone(), bytes.to_vec()))
    }
}

/// Copies a region, with what `replacement` gives in place of an op. Shared regions stay shared.
fn replace_ops(
    region: &Region,
    done: &mut FxHashMap<usize, Region>,
    replacement: &mut dyn FnMut(&Op) -> Result<Option<Op>, ShapeError>,
) -> Result<Region, ShapeError> {
    let mut builder = Builder::new(region.parameter_types().iter().cloned());
    for node in region.nodes() {
        for inner in node.op.regions() {
            if !done.contains_key(&inner.address()) {
                let copy = replace_ops(inner, done, replacement)?;
                done.insert(inner.address(), copy);
            }
        }
        let op = replacement(&node.op)?
            .unwrap_or_else(|| node.op.map_regions(|inner| done[&inner.address()].clone()));
        builder.location = node.location.clone();
        // Each op has as many results as before, so every value keeps its number.
        builder.add_annotated(op, &node.operands, node.annotations.clone())?;
    }
    Ok(builder.finish(region.results()))
}
