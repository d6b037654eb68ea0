//! Turns each instruction into the op of the generic form that means the same.

use std::borrow::Cow;
use std::rc::Rc;

use hlox_ir::Literal;

use super::attributes::axis_list;
use super::computations::{Instruction, Value};
use super::shapes::Shape;
use super::{Reader, groups};
use crate::convert::is_known_op;
use crate::error::{Result, bail, ensure};
use crate::syntax::{Attr, Id, Ty, Type};

const COLLECTIVES: &[&str] = &[
    "all-gather",
    "all-reduce",
    "all-to-all",
    "collective-broadcast",
    "collective-reduce",
    "reduce-scatter",
];

/// Today's spelling of an opcode, and for an old comparison its direction.
fn modern(opcode: &str) -> (&str, Option<&'static str>) {
    let compare = |direction| ("compare", Some(direction));
    let opcode = match opcode {
        "equal-to" => return compare("EQ"),
        "not-equal-to" => return compare("NE"),
        "less-than" => return compare("LT"),
        "less-than-or-equal-to" => return compare("LE"),
        "greater-than" => return compare("GT"),
        "greater-than-or-equal-to" => return compare("GE"),
        "clz" => "count-leading-zeros",
        "cos" => "cosine",
        "cross-replica-sum" => "all-reduce",
        "exp" => "exponential",
        "expm1" => "exponential-minus-one",
        "generate-token" => "after-all",
        "log1p" => "log-plus-one",
        "population-count" => "popcnt",
        "sin" => "sine",
        other => other,
    };
    (opcode, None)
}

/// The op that an opcode stands for. Those of the `hlo` dialect have no equal in StableHLO.
fn op_name(opcode: &str) -> Result<Cow<'static, str>> {
    let instead =
        |replacement| bail!("this op is retired or internal to XLA: in its place, use {replacement}");
    Ok(Cow::Borrowed(match opcode {
        "add-dependency" => "hlo.add_dependency",
        "all-to-all" => "hlo.all_to_all",
        "bitcast" => "hlo.bitcast",
        "dynamic-slice" => "hlo.dynamic_slice",
        "dynamic-update-slice" => "hlo.dynamic_update_slice",
        "fusion" => "hlo.inline",
        "topk" => "hlo.topk",
        "broadcast" => "stablehlo.broadcast_in_dim",
        "dot" => "stablehlo.dot_general",
        "dynamic-reshape" => "stablehlo.reshape",
        "opt-barrier" => "stablehlo.optimization_barrier",
        "domain" => return instead("the sharding attribute"),
        "rng-get-and-update-state" => return instead("rng-bit-generator with an explicit state"),
        "trace" => return instead("a custom-call with a side effect, such as jax.debug.print"),
        "tuple-select" => return instead("one select for each member"),
        _ => {
            let name = opcode.replace('-', "_");
            let names = ["stablehlo", "chlo"].into_iter().map(|dialect| format!("{dialect}.{name}"));
            let Some(name) = { names }.find(|name| is_known_op(name)) else {
                bail!("this op is not supported")
            };
            return Ok(name.into());
        }
    }))
}

/// The types of what the end of an asynchronous op gives, from the shape of its start.
fn promised_types(opcode: &str, shape: &Shape) -> Result<Vec<Ty>> {
    let members: &[&[usize]] = match opcode {
        "all-reduce" => &[&[]],
        "copy" => &[&[0]],
        "send" => &[&[2]],
        "recv" => &[&[0], &[2]],
        _ => &[&[1]],
    };
    Ok(members.iter().map(|path| Ok(shape.member(path)?.0.types())).collect::<Result<Vec<_>>>()?.concat())
}

impl<'a> Reader<'a> {
    pub(super) fn constant(&mut self, constants: Vec<Literal>, instruction: Instruction) -> Value {
        let ids: Vec<_> = constants.into_iter().map(|literal| self.literal(literal)).collect();
        self.value(instruction.shape, ids)
    }

    fn literal(&mut self, literal: Literal) -> Id {
        let ty = Type::plain(literal.ty().clone());
        let value = vec![("value".into(), Attr::Tensor(literal.into()))];
        let operation = self.op("stablehlo.constant".into(), &[], value, [ty]);
        self.push(operation).start
    }

    /// An asynchronous op is done at its start, and its end only hands the results over.
    pub(super) fn translate(&mut self, mut instruction: Instruction<'a>) -> Result<Value> {
        let (opcode, shape) = (instruction.opcode, instruction.shape.clone());
        let started = opcode.strip_suffix("-start").or(matches!(opcode, "send" | "recv").then_some(opcode));
        if let Some(opcode) = started {
            instruction.opcode = opcode;
            let ids = self.results(instruction, promised_types(opcode, &shape)?)?;
            return Ok(Value { is_pending: true, ..self.value(shape, ids) });
        }
        match (opcode, &instruction.operands[..]) {
            ("get-tuple-element", [tuple]) if !tuple.is_pending => {
                let tuple = tuple.clone();
                let (_, member) = tuple.shape.member(&[instruction.require("index")?.as_size()?])?;
                let ids = self.scope.arrays[tuple.arrays][member].to_vec();
                self.checked_value(shape, ids)
            }
            (_, [start]) if start.is_pending && opcode.ends_with("-update") => Ok(start.clone()),
            (_, [start]) if start.is_pending && opcode.ends_with("-done") => {
                self.checked_value(shape, self.scope.arrays[start.arrays.clone()].to_vec())
            }
            _ if opcode.ends_with("-done") => bail!("its one operand must be the start itself"),
            _ => {
                let ids = self.results(instruction, shape.types())?;
                self.checked_value(shape, ids)
            }
        }
    }

    fn checked_value(&mut self, shape: Rc<Shape>, ids: Vec<Id>) -> Result<Value> {
        let arrays = shape.arrays();
        ensure!(
            arrays.len() == ids.len(),
            "it gives {} arrays, and its shape has {}",
            ids.len(),
            arrays.len()
        );
        for (array, &id) in arrays.into_iter().zip(&ids) {
            let (declared, actual) = (&array.ty, &self.program.types[id as usize]);
            ensure!(declared == actual, "the result has type {actual}, but is declared as {declared}");
        }
        Ok(self.value(shape, ids))
    }

    fn results(&mut self, mut instruction: Instruction<'a>, types: Vec<Ty>) -> Result<Vec<Id>> {
        let (opcode, direction) = modern(instruction.opcode);
        instruction.opcode = opcode;
        instruction
            .attributes
            .extend(direction.map(|word| ("comparison_direction".into(), Attr::Word(word.into()))));
        let mut operands = self.arrays_of(&instruction.operands)?;
        let (name, regions) = match opcode {
            "tuple" | "copy" => return Ok(operands),
            "call" | "async" => (super::calls::call(&mut instruction)?.into(), Vec::new()),
            "conditional" => {
                let (name, regions) = self.branches(&mut instruction)?;
                operands.truncate(1);
                (name.into(), regions)
            }
            _ => (op_name(opcode)?, self.regions(&mut instruction)?),
        };
        self.complete(&mut instruction, &mut operands, &types)?;
        let mut operation = self.op(name, &operands, instruction.attributes, types);
        operation.regions = regions;
        Ok(self.push(operation).collect())
    }

    /// Supplies what StableHLO spells out and HLO leaves to defaults or to shapes.
    fn complete(
        &mut self,
        instruction: &mut Instruction,
        operands: &mut Vec<Id>,
        types: &[Ty],
    ) -> Result<()> {
        if COLLECTIVES.contains(&instruction.opcode) {
            instruction.set_default("replica_groups", groups::table(&[], 0));
        }
        match instruction.opcode {
            "bitcast" => bitcast(instruction)?,
            "custom-call" => super::calls::custom_call(instruction)?,
            "convolution" => {
                instruction.set_default("feature_group_count", Attr::integer(1));
                instruction.set_default("batch_group_count", Attr::integer(1));
            }
            "triangular-solve" => instruction.set_default("transpose_a", Attr::Word("NO_TRANSPOSE".into())),
            "dynamic-reshape" => operands.truncate(1),
            "all-to-all" => self.all_to_all(instruction, operands.len())?,
            "send" | "recv" => {
                // StableHLO numbers the kinds of channel: between devices, to the host and from it.
                let is_host =
                    instruction.take("is_host_transfer").map_or(Ok(false), |flag| flag.as_bool())?;
                let kind = if is_host { 2 + i64::from(instruction.opcode == "recv") } else { 1 };
                instruction.set("is_host_transfer", Attr::Bool(is_host));
                instruction.set("channel_type", Attr::integer(kind));
            }
            "rng" => {
                let [ty] = types else { bail!("it gives one array") };
                let sizes: Vec<_> = ty.as_static()?.dims.iter().map(|&size| size as i64).collect();
                operands.push(self.literal(Literal::from_slice(&[sizes.len()], &sizes)));
            }
            "scan" => {
                let inputs = operands.len().saturating_sub(instruction.require("num_carries")?.as_size()?);
                instruction.set("operandSegmentSizes", axis_list(&[inputs]));
            }
            _ => {}
        }
        Ok(())
    }

    /// One array is split along an axis. Otherwise there is an operand for each member of a group.
    fn all_to_all(&mut self, instruction: &mut Instruction, operand_count: usize) -> Result<()> {
        let groups = instruction.require("replica_groups")?;
        let (axis, count) = match (instruction.take("split_dimension"), groups.as_literal()?.ty().dims[1]) {
            (None, _) => {
                instruction.set("is_tuple", Attr::Unit);
                (Attr::integer(0), operand_count)
            }
            (Some(axis), 0) => {
                let has_channel = instruction.attributes.iter().any(|entry| entry.0 == "channel_id");
                (axis, if has_channel { self.partitions } else { self.replicas })
            }
            (Some(axis), count) => (axis, count),
        };
        instruction.set("replica_groups", groups);
        instruction.set("split_dimension", axis.clone());
        instruction.set("concat_dimension", axis);
        instruction.set("split_count", Attr::integer(count as i64));
        Ok(())
    }
}

fn bitcast(instruction: &mut Instruction) -> Result<()> {
    let shapes =
        (instruction.operands.first().map(|operand| operand.shape.clone()), instruction.shape.clone());
    let (Some(Shape::Array(operand)), Shape::Array(result)) = (shapes.0.as_deref(), &*shapes.1) else {
        bail!("it takes an array and gives one");
    };
    ensure!(!operand.is_tiled && !result.is_tiled, "tiled layouts are not supported");
    instruction.set("operand_layout", axis_list(&operand.layout));
    instruction.set("result_layout", axis_list(&result.layout));
    Ok(())
}
