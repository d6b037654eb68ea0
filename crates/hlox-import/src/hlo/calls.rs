//! Instructions that run computations or foreign code.

use hlox_ir::ElementType;

use super::Reader;
use super::attributes::axis_list;
use super::computations::Instruction;
use crate::error::{Result, bail, ensure};
use crate::syntax::{Attr, Block, Id, find};
use crate::text;

/// The version of the interface whose configuration is a dictionary.
const TYPED_FFI: i64 = 4;

impl Reader<'_> {
    /// The computations that StableHLO's op holds as regions.
    pub(super) fn regions(&mut self, instruction: &mut Instruction) -> Result<Vec<Block>> {
        let names: &[&str] = match instruction.opcode {
            "while" => &["condition", "body"],
            "select-and-scatter" => &["select", "scatter"],
            "all-reduce" | "collective-reduce" | "map" | "reduce" | "reduce-scatter" | "reduce-window"
            | "scan" | "scatter" | "sort" => &["to_apply"],
            _ => &[],
        };
        names.iter().map(|name| self.region(instruction.require(name)?, None)).collect()
    }

    /// A region that runs a computation on `captured` values, or else on its own arguments.
    fn region(&mut self, symbol: Attr, captured: Option<Vec<Id>>) -> Result<Block> {
        let callee = self.callee(&symbol)?;
        self.fuel.spend(callee.parameters.len() + callee.results.len())?;
        let own = if captured.is_some() { &[][..] } else { &callee.parameters };
        let arguments = self.program.define(own.iter().cloned());
        let operands = captured.unwrap_or_else(|| arguments.clone().collect());
        let body = self.op(
            "hlo.inline".into(),
            &operands,
            vec![("calls".into(), symbol)],
            callee.results.iter().cloned(),
        );
        let results: Vec<_> = body.results.clone().collect();
        let end = self.op("stablehlo.return".into(), &results, Vec::new(), []);
        Ok(Block { arguments, operations: vec![body, end] })
    }

    /// Each branch of a `conditional` has an operand of its own, after the one that selects.
    pub(super) fn branches(&mut self, instruction: &mut Instruction) -> Result<(&'static str, Vec<Block>)> {
        let symbols = match instruction.take("called_computations") {
            Some(list) => list.as_list()?.to_vec(),
            None => vec![instruction.require("true_computation")?, instruction.require("false_computation")?],
        };
        let Some((selector, operands)) = instruction.operands.split_first() else {
            bail!("an operand is missing")
        };
        ensure!(
            operands.len() == symbols.len(),
            "{} branches have {} operands",
            symbols.len(),
            operands.len()
        );
        let [selector] = &selector.shape.types()[..] else { bail!("the first operand must be a scalar") };
        let name = if selector.as_tensor()?.element == ElementType::Bool {
            "stablehlo.if"
        } else {
            "stablehlo.case"
        };
        let branch = |(symbol, operand)| {
            let captured = self.arrays_of(std::slice::from_ref(operand))?;
            self.region(symbol, Some(captured))
        };
        Ok((name, symbols.into_iter().zip(operands).map(branch).collect::<Result<_>>()?))
    }
}

/// The op for a `call`. What describes a composite stands among its frontend attributes.
pub fn call(instruction: &mut Instruction) -> Result<&'static str> {
    let callee = instruction.take("calls").map_or_else(|| instruction.require("to_apply"), Ok)?;
    if !instruction.take("is_composite").map_or(Ok(false), |flag| flag.as_bool())? {
        instruction.set("callee", callee);
        return Ok("func.call");
    }
    let described = instruction.require("mhlo.frontend_attributes")?;
    instruction.set("decomposition", callee);
    instruction.set("name", described.field("composite.name")?.clone());
    if let Ok(version) = described.field("composite.version") {
        instruction.set("version", text::attribute(version.as_str()?)?);
    }
    if let Ok(attributes) = described.field("composite.attributes") {
        instruction.set("composite_attributes", text::attribute(attributes.as_str()?)?);
    }
    Ok("stablehlo.composite")
}

pub fn custom_call(instruction: &mut Instruction) -> Result<()> {
    let is_typed = find(&instruction.attributes, "api_version").map(Attr::as_integer) == Some(Ok(TYPED_FFI));
    if is_typed
        && let Some(config) = instruction.take("backend_config")
        && !config.as_bytes()?.is_empty()
    {
        instruction.set(
            "backend_config",
            text::attribute(config.as_str()?).map_err(|error| error.within("backend_config"))?,
        );
    }
    if let Some(callee) = instruction.take("to_apply") {
        instruction.set("called_computations", Attr::List([callee].into()));
    }
    if find(&instruction.attributes, "operand_layouts").is_some() {
        let layouts = instruction.shape.arrays().into_iter().map(|array| axis_list(&array.layout)).collect();
        instruction.set("result_layouts", Attr::List(layouts));
    }
    let aliases = flat_aliases(instruction)?;
    instruction.set("output_operand_aliases", Attr::List(aliases.into()));
    Ok(())
}

fn flat_aliases(instruction: &Instruction) -> Result<Vec<Attr>> {
    let counts = instruction.operands.iter().map(|operand| operand.arrays.len());
    let firsts: Vec<_> = counts.scan(0, |next, count| Some(std::mem::replace(next, *next + count))).collect();
    let (mut aliases, result_count) = (Vec::new(), instruction.shape.array_count());
    for alias in &instruction.aliases {
        let (Some(result), Some(operand)) = (&alias.result, instruction.operands.get(alias.operand)) else {
            bail!("an alias needs a result and an operand");
        };
        for (result, array) in instruction.shape.member(result)?.1.zip(operand.shape.member(&alias.within)?.1)
        {
            let path = axis_list(if result_count == 1 { &[] } else { std::slice::from_ref(&result) });
            let operand = Attr::integer((firsts[alias.operand] + array) as i64);
            aliases.push(Attr::dictionary([("output_tuple_indices", path), ("operand_index", operand)]));
        }
        ensure!(aliases.len() <= result_count, "a result has two aliases");
    }
    Ok(aliases)
}
