//! Checks the reachable part of a function: every block ends, every op has arguments of the right
//! number and types, edges match their targets, and each definition dominates its uses.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::{
    Access, BinaryOp, Block, Cast, Condition, ControlFlow, Dominators, Function, Inst, Kind, Op, Terminator,
    Type, UnaryOp, Value,
};

const MAX_ARGUMENTS: usize = 6;

/// The first fault in `function`, with its place.
pub fn verify(function: &Function) -> Result<(), String> {
    check_outline(function)?;
    let flow = ControlFlow::new(function);
    let mut verifier =
        Verifier { function, dominators: Dominators::new(&flow), homes: vec![None; function.value_count()] };
    flow.order()
        .iter()
        .try_for_each(|&block| verifier.block(block).map_err(|fault| format!("{block}: {fault}")))
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

fn check_outline(function: &Function) -> Result<(), String> {
    let entry = function.blocks.get(Function::ENTRY).ok_or("there is no entry block")?;
    let types: Vec<_> = entry.parameters.iter().map(|&value| function.ty(value)).collect();
    require(are_call_arguments(&types), || "a function takes at most six i64 parameters".to_owned())?;
    function.blocks.iter().try_for_each(|(block, data)| {
        data.terminator.edges().iter().try_for_each(|edge| {
            let is_valid = edge.target != Function::ENTRY && function.blocks.is_valid(edge.target);
            require(is_valid, || format!("{block}: no edge may lead to {}", edge.target))
        })
    })
}

struct Verifier<'a> {
    function: &'a Function,
    dominators: Dominators,
    /// The block of each value that has been defined so far.
    homes: Vec<Option<Block>>,
}

impl Verifier<'_> {
    fn block(&mut self, block: Block) -> Result<(), String> {
        let data = &self.function.blocks[block];
        for &parameter in &data.parameters {
            self.define(parameter, block)?;
        }
        for &value in &data.insts {
            self.inst(value, block)
                .map_err(|fault| format!("`{}`: {fault}", self.function.describe(value)))?;
            self.define(value, block)?;
        }
        for edge in data.terminator.edges() {
            let parameters = &self.function.blocks[edge.target].parameters;
            let expected: SmallVec<[Type; 4]> =
                parameters.iter().map(|&value| self.function.ty(value)).collect();
            let found = self.types(&edge.args, block)?;
            require(found == expected, || {
                format!("{} takes ({}), not ({})", edge.target, list(&expected), list(&found))
            })?;
        }
        let (value, kind) = match data.terminator {
            Terminator::None => return Err("the block is unfinished".to_owned()),
            Terminator::Jump(_) => return Ok(()),
            Terminator::Branch(condition, _) => (condition, Kind::Bool),
            Terminator::Return(result) => (result, Kind::I64),
        };
        let (found, expected) = (self.types(&[value], block)?[0], Type::scalar(kind));
        require(found == expected, || format!("the terminator takes {expected}, not {found}"))
    }

    fn define(&mut self, value: Value, block: Block) -> Result<(), String> {
        require(self.homes[value.index()].replace(block).is_none(), || format!("{value} is defined twice"))?;
        check_type(self.function.ty(value))
    }

    fn inst(&self, value: Value, block: Block) -> Result<(), String> {
        let inst = self.function.inst(value).ok_or("this is no instruction")?;
        require(!inst.op.is_constant(), || "a constant stands in no block".to_owned())?;
        let args = self.types(&inst.args, block)?;
        require(is_well_typed(self.function, inst, &args), || {
            format!("{} does not take ({}) to {}", inst.op, list(&args), inst.ty)
        })
    }

    /// The types of `values`, which must be available at this point of `block`.
    fn types(&self, values: &[Value], block: Block) -> Result<SmallVec<[Type; 4]>, String> {
        let check = |&value: &Value| {
            match self.function.inst(value) {
                Some(inst) if inst.op.is_constant() => {
                    check_type(inst.ty)?;
                    require(is_well_typed(self.function, inst, &[]), || {
                        format!("{value} does not fit its type")
                    })?;
                }
                Some(inst) if !inst.op.has_value() => return Err(format!("{value} gives no value")),
                _ => {
                    let is_available =
                        self.homes[value.index()].is_some_and(|home| self.dominators.dominates(home, block));
                    require(is_available, || format!("no definition of {value} dominates its use"))?;
                }
            }
            Ok(self.function.ty(value))
        };
        values.iter().map(check).collect()
    }
}

fn list(types: &[Type]) -> String {
    types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ")
}

fn check_type(ty: Type) -> Result<(), String> {
    let fits = matches!(ty.lanes, 1 | 2 | 4 | 8 | 16) && u32::from(ty.lanes) * ty.kind.bits() <= 512;
    require(fits, || format!("no register holds {ty}"))
}

fn are_call_arguments(types: &[Type]) -> bool {
    types.len() <= MAX_ARGUMENTS && types.iter().all(|&ty| ty == Type::ADDRESS)
}

fn is_well_typed(function: &Function, inst: &Inst, args: &[Type]) -> bool {
    let (ty, kind) = (inst.ty, inst.ty.kind);
    let mask = ty.with_kind(Kind::Bool);
    let is_data_vector = |ty: Type| ty.is_vector() && ty.kind != Kind::Bool;
    let is_access = |access: &Access, masks: &[Type]| {
        let is_mask = masks.is_empty() || (masks == [mask] && ty.is_vector());
        is_mask && kind != Kind::Bool && (*access == Access::Full || kind == Kind::I32)
    };
    let are_indices = |indices: &Type| indices.kind.is_integer() && indices.lanes == ty.lanes;
    match (&inst.op, args) {
        (Op::Constant(bits), []) => kind.truncate(*bits) == *bits,
        (Op::Lanes(lanes), []) => {
            lanes.len() == ty.lanes.into() && lanes.iter().all(|&bits| kind.truncate(bits) == bits)
        }
        (Op::Splat, [x]) => ty.is_vector() && *x == Type::scalar(kind),
        (Op::Extract(lane), [x]) => is_data_vector(*x) && *lane < x.lanes && ty == Type::scalar(x.kind),
        (Op::Shuffle(picks), _) => {
            let are_picks = picks.len() == ty.lanes.into() && picks.iter().all(|&pick| pick < 2 * ty.lanes);
            is_data_vector(ty) && args == [ty, ty] && are_picks
        }
        (Op::AnyLane, [x]) => x.is_vector() && x.kind == Kind::Bool && ty == Type::scalar(Kind::Bool),
        (Op::Unary(op), _) => args == [ty] && unary_takes(*op, kind),
        (Op::Binary(op), _) => args == [ty, ty] && binary_takes(*op, kind),
        (Op::PairFma, _) => args == [ty, ty, ty] && kind == Kind::F32 && ty.is_vector(),
        (Op::Fma, _) => args == [ty, ty, ty] && kind.is_float(),
        (Op::Compare(condition), [a, b]) => {
            let is_unsigned = matches!(condition, Condition::LtUnsigned | Condition::LeUnsigned);
            let takes = a.kind.is_integer() || (a.kind.is_float() && !is_unsigned);
            a == b && ty == a.with_kind(Kind::Bool) && takes
        }
        (Op::Select, _) => args == [mask, ty, ty],
        (Op::Cast(cast), [x]) => x.lanes == ty.lanes && cast_takes(*cast, x.kind, kind),
        (Op::Load { access, .. }, [Type::ADDRESS, masks @ ..]) => is_access(access, masks),
        (Op::Store { access, .. }, [Type::ADDRESS, value, masks @ ..]) => {
            *value == ty && is_access(access, masks)
        }
        (Op::Gather { access, .. }, [Type::ADDRESS, indices, masks @ ..]) => {
            are_indices(indices) && is_access(access, masks)
        }
        (Op::Scatter { access, .. }, [Type::ADDRESS, indices, value, masks @ ..]) => {
            are_indices(indices) && *value == ty && is_access(access, masks)
        }
        (Op::Prefetch { .. }, [Type::ADDRESS]) => true,
        (Op::LocalAddress(local), []) => ty == Type::ADDRESS && function.locals.is_valid(*local),
        (Op::Gpu(op), _) => op.is_well_typed(args, ty),
        (Op::FunctionAddress(_), []) => ty == Type::ADDRESS,
        (Op::Call(_), args) | (Op::CallIndirect, [Type::ADDRESS, args @ ..]) => {
            ty == Type::ADDRESS && are_call_arguments(args)
        }
        _ => false,
    }
}

fn unary_takes(op: UnaryOp, kind: Kind) -> bool {
    use UnaryOp::*;
    match op {
        Negate | Abs => kind != Kind::Bool,
        Not => !kind.is_float(),
        Popcount | CountLeadingZeros => kind.is_integer(),
        Sqrt | Floor | Ceil | Truncate | RoundEven | Exponent | Mantissa => kind.is_float(),
    }
}

fn binary_takes(op: BinaryOp, kind: Kind) -> bool {
    use BinaryOp::*;
    match op {
        And | Or | Xor => true,
        Add | Subtract | Multiply | Min | Max => kind != Kind::Bool,
        Divide | Scale => kind.is_float(),
        _ => kind.is_integer(),
    }
}

fn cast_takes(cast: Cast, from: Kind, to: Kind) -> bool {
    match cast {
        Cast::Bits => from != to && from.bits() == to.bits(),
        Cast::Signed => from != to && from != Kind::Bool && to != Kind::Bool,
        Cast::ZeroExtend => (from, to) == (Kind::I32, Kind::I64),
        Cast::FromHalf => (from, to) == (Kind::I32, Kind::F32),
        Cast::ToHalf => (from, to) == (Kind::F32, Kind::I32),
    }
}
