//! Prints functions for people to read. Constants stand where they are used, and unreachable blocks
//! are left out.

use std::fmt::{self, Debug, Display, Formatter};

use crate::{Access, ControlFlow, Edge, Function, Inst, Kind, Op, Terminator, Type, Value};

impl Display for Type {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(&snake_case(self.kind))?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let narrow = |name: &str, access: &Access| match access {
            Access::Full => name.to_owned(),
            _ => format!("{name}.{}", snake_case(access)),
        };
        f.write_str(&match self {
            Op::Extract(lane) => format!("extract[{lane}]"),
            Op::Shuffle(picks) => format!("shuffle{picks:?}"),
            Op::Unary(op) => snake_case(op),
            Op::Binary(op) => snake_case(op),
            Op::Compare(condition) => snake_case(condition),
            Op::Cast(cast) => format!("cast.{}", snake_case(cast)),
            Op::Load { access, .. } => narrow("load", access),
            Op::Store { access, .. } => narrow("store", access),
            Op::Gather { access, .. } => narrow("gather", access),
            Op::Scatter { access, .. } => narrow("scatter", access),
            Op::Prefetch { .. } => "prefetch".to_owned(),
            Op::LocalAddress(local) => format!("address {local}"),
            Op::FunctionAddress(function) => format!("address {function}"),
            Op::Call(function) => format!("call {function}"),
            Op::Gpu(op) => snake_case(op).replace("(_", "("),
            _ => snake_case(self),
        })
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        for (local, bytes) in &self.locals {
            writeln!(f, "{local}: {bytes} bytes")?;
        }
        for &block in ControlFlow::new(self).order() {
            let data = &self.blocks[block];
            let parameters = data.parameters.iter().map(|&value| format!("{value}: {}", self.ty(value)));
            writeln!(f, "{block}({}):", join(parameters))?;
            for &value in &data.insts {
                writeln!(f, "  {}", self.describe(value))?;
            }
            writeln!(f, "  {}", self.describe_terminator(&data.terminator))?;
        }
        Ok(())
    }
}

impl Function {
    /// The line that defines `value`.
    pub fn describe(&self, value: Value) -> String {
        let Some(Inst { op, args, ty }) = self.inst(value) else { return value.to_string() };
        let mut operands: Vec<_> = args.iter().map(|&arg| self.operand(arg)).collect();
        if let (Some(offset), Some(address)) = (op.offset(), operands.first_mut()) {
            *address = if offset == 0 { format!("[{address}]") } else { format!("[{address}{offset:+}]") };
        }
        let result = if op.has_value() { format!("{value}: {ty} = ") } else { String::new() };
        format!("{result}{op} {}", operands.join(", ")).trim_end().to_owned()
    }

    fn describe_terminator(&self, terminator: &Terminator) -> String {
        let edge =
            |edge: &Edge| format!("{}({})", edge.target, join(edge.args.iter().map(|&v| self.operand(v))));
        match terminator {
            Terminator::None => "unfinished".to_owned(),
            Terminator::Jump(only) => format!("jump {}", edge(only)),
            Terminator::Branch(condition, [if_true, if_false]) => {
                format!("branch {}, {}, {}", self.operand(*condition), edge(if_true), edge(if_false))
            }
            Terminator::Return(value) => format!("return {}", self.operand(*value)),
        }
    }

    fn operand(&self, value: Value) -> String {
        match self.inst(value) {
            Some(Inst { op: Op::Constant(bits), ty, .. }) => number(ty.kind, *bits),
            Some(Inst { op: Op::Lanes(lanes), ty, .. }) => {
                format!("<{}>", join(lanes.iter().map(|&bits| number(ty.kind, bits))))
            }
            _ => value.to_string(),
        }
    }
}

fn number(kind: Kind, bits: u64) -> String {
    match kind {
        Kind::Bool => (bits != 0).to_string(),
        Kind::I32 | Kind::I64 => kind.read_signed(bits).to_string(),
        _ if kind.read_float(bits).is_nan() => format!("{bits:#x}"),
        Kind::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        Kind::F64 => format!("{:?}", f64::from_bits(bits)),
    }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn snake_case(variant: impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}
