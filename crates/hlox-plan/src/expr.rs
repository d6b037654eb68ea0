//! What a nest computes at one point: a graph of scalar expressions, each kept once.

use std::hash::{Hash, Hasher};

use cranelift_entity::{EntityRef, entity_impl};
use hlox_ir::{BinaryOp, Direction, ElementType, Op, Region, UnaryOp};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::{Atom, AxisSet, BufferId, Index};

/// Operands have lower numbers than their users.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExprId(u32);
entity_impl!(ExprId, "e");

impl ExprId {
    pub fn number(self) -> usize {
        self.index()
    }
}

/// Among an expression's axes, marks one that changes as the nest runs and so cannot be hoisted.
pub const VOLATILE: AxisSet = 1 << 63;

/// An elementwise [`Op`], in a form small enough to copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Elementwise {
    Unary(UnaryOp),
    Binary(BinaryOp),
    Compare(Direction, bool),
    Select,
    Fma,
    Convert(ElementType),
    Bitcast(ElementType),
    ReducePrecision(u32, u32),
}

impl Elementwise {
    pub fn of(op: &Op) -> Option<Self> {
        Some(match *op {
            Op::Unary(op) => Self::Unary(op),
            Op::Binary(op) => Self::Binary(op),
            Op::Compare { direction, total_order } => Self::Compare(direction, total_order),
            Op::Select => Self::Select,
            Op::Fma => Self::Fma,
            Op::Convert(to) => Self::Convert(to),
            Op::Bitcast(to) => Self::Bitcast(to),
            Op::ReducePrecision { exponent_bits, mantissa_bits } => {
                Self::ReducePrecision(exponent_bits, mantissa_bits)
            }
            _ => return None,
        })
    }

    pub fn op(self) -> Op {
        match self {
            Self::Unary(op) => Op::Unary(op),
            Self::Binary(op) => Op::Binary(op),
            Self::Compare(direction, total_order) => Op::Compare { direction, total_order },
            Self::Select => Op::Select,
            Self::Fma => Op::Fma,
            Self::Convert(to) => Op::Convert(to),
            Self::Bitcast(to) => Op::Bitcast(to),
            Self::ReducePrecision(exponent_bits, mantissa_bits) => {
                Op::ReducePrecision { exponent_bits, mantissa_bits }
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Constant(u128),
    /// The value of an index, as an `I32` or `I64`.
    Coordinate(Index),
    /// Whether the index lies in `0..extent`.
    Within(Index, i64),
    /// An element of a buffer. An offset outside it, as under the unchosen side of a pad, reads no
    /// memory and gives an unspecified value.
    Load(BufferId, Index),
    /// What the nest's own output holds so far.
    Previous(BufferId, Index),
    Apply(Elementwise, SmallVec<[ExprId; 4]>),
    /// One of the nest's accumulators, numbered through all its reductions.
    Accumulated(usize),
}

impl Expr {
    pub fn index(&self) -> Option<&Index> {
        match self {
            Expr::Coordinate(index)
            | Expr::Within(index, _)
            | Expr::Load(_, index)
            | Expr::Previous(_, index) => Some(index),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Typed {
    pub expr: Expr,
    pub element: ElementType,
    /// The axes that the value depends on.
    pub axes: AxisSet,
}

#[derive(Clone, Debug, Default)]
pub struct Exprs(IndexSet<Typed, FxBuildHasher>);

impl Exprs {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ExprId, &Typed)> {
        self.0.iter().enumerate().map(|(number, typed)| (ExprId::new(number), typed))
    }

    /// Roughly how many instructions the expression takes by itself.
    pub fn cost(&self, id: ExprId) -> usize {
        match &self[id].expr {
            Expr::Constant(_) | Expr::Accumulated(_) => 0,
            Expr::Apply(op, operands) => {
                hlox_math::cost(&op.op(), self[operands[operands.len() - 1]].element)
            }
            _ => 1,
        }
    }

    pub(crate) fn add(&mut self, expr: Expr, element: ElementType) -> ExprId {
        let axes = match &expr {
            Expr::Apply(_, operands) => operands.iter().fold(0, |set, &operand| set | self[operand].axes),
            Expr::Previous(_, index) => index.axes() | VOLATILE,
            Expr::Accumulated(_) => VOLATILE,
            other => other.index().map_or(0, Index::axes),
        };
        ExprId::new(self.0.insert_full(Typed { expr, element, axes }).0)
    }

    /// Puts a new expression, of the same type and axes, in the place of `id`.
    pub(crate) fn replace(&mut self, id: ExprId, expr: Expr) {
        let typed = Typed { expr, ..self[id] };
        self.0.replace_index(id.index(), typed).expect("the expression is new");
    }

    pub(crate) fn apply(&mut self, op: Elementwise, operands: &[ExprId], element: ElementType) -> ExprId {
        match (op, &self[operands[0]].expr) {
            (Elementwise::Select, Expr::Constant(holds)) => operands[if *holds != 0 { 1 } else { 2 }],
            (Elementwise::Convert(to), _) if to == self[operands[0]].element => operands[0],
            _ => self.add(Expr::Apply(op, operands.into()), element),
        }
    }

    pub(crate) fn convert(&mut self, value: ExprId, to: ElementType) -> ExprId {
        self.apply(Elementwise::Convert(to), &[value], to)
    }

    pub(crate) fn select(&mut self, condition: ExprId, if_true: ExprId, if_false: ExprId) -> ExprId {
        self.apply(Elementwise::Select, &[condition, if_true, if_false], self[if_true].element)
    }

    pub(crate) fn within(&mut self, index: Index, extent: i64, extents: &[usize]) -> ExprId {
        let expr = match index.range(extents) {
            (low, high) if low >= 0 && high < extent => Expr::Constant(1),
            (low, high) if high < 0 || low >= extent => Expr::Constant(0),
            _ => Expr::Within(index, extent),
        };
        self.add(expr, ElementType::Bool)
    }

    /// The integer `value` as an index, clamped to `0..=max`.
    pub(crate) fn clamp(&self, value: ExprId, max: i64, extents: &[usize]) -> Index {
        let Typed { expr, element, axes } = &self[value];
        match expr {
            _ if max == 0 => Index::default(),
            Expr::Constant(bits) => {
                let negative = element.is_signed() && bits >> (element.bits() - 1) == 1;
                Index::constant(if negative { 0 } else { (*bits).min(max as u128) as i64 })
            }
            Expr::Coordinate(index) if index.range(extents).0 >= 0 && index.range(extents).1 <= max => {
                index.clone()
            }
            _ => Atom::Clamped { value, max, axes: *axes }.into(),
        }
    }

    /// The expressions for a scalar region's results, given those for its parameters.
    pub(crate) fn inline(&mut self, region: &Region, arguments: &[ExprId]) -> SmallVec<[ExprId; 2]> {
        evaluate_scalar(region, arguments, |step, operands, element| match step {
            ScalarStep::Constant(bits) => self.add(Expr::Constant(bits), element),
            ScalarStep::Apply(op, _) => self.apply(op, operands, element),
        })
    }

    /// Which expressions `roots` need.
    pub fn reachable(&self, roots: impl IntoIterator<Item = ExprId>) -> Vec<bool> {
        let mut needed = vec![false; self.count()];
        roots.into_iter().for_each(|root| needed[root.index()] = true);
        for (id, typed) in self.iter().rev() {
            match &typed.expr {
                _ if !needed[id.index()] => {}
                Expr::Apply(_, operands) => {
                    operands.iter().for_each(|operand| needed[operand.index()] = true)
                }
                other => other
                    .index()
                    .into_iter()
                    .flat_map(Index::data)
                    .for_each(|datum| needed[datum.index()] = true),
            }
        }
        needed
    }
}

impl Index {
    /// The expressions whose values the index takes.
    pub(crate) fn data(&self) -> SmallVec<[ExprId; 4]> {
        let mut data = SmallVec::new();
        self.for_each_atom(&mut |atom| {
            if let Atom::Clamped { value, .. } = atom {
                data.push(*value);
            }
        });
        data
    }
}

impl std::ops::Index<ExprId> for Exprs {
    type Output = Typed;

    fn index(&self, id: ExprId) -> &Typed {
        &self.0[id.index()]
    }
}

impl PartialEq for Exprs {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_slice() == other.0.as_slice()
    }
}

impl Eq for Exprs {}

impl Hash for Exprs {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_slice().hash(state);
    }
}

/// One node of a scalar region.
pub enum ScalarStep {
    Constant(u128),
    /// An op and the element type of its last operand.
    Apply(Elementwise, ElementType),
}

/// Walks a combiner that is scalar arithmetic. `step` gets each node, its operands and its result's element type.
pub fn evaluate_scalar<T: Copy>(
    region: &Region,
    arguments: &[T],
    mut step: impl FnMut(ScalarStep, &[T], ElementType) -> T,
) -> SmallVec<[T; 2]> {
    let mut values: SmallVec<[T; 16]> = arguments.into();
    for node in region.nodes() {
        let operands: SmallVec<[T; 3]> =
            node.operands.iter().map(|operand| values[operand.number()]).collect();
        let element = region.ty(node.result(0)).element;
        values.push(match (&node.op, Elementwise::of(&node.op)) {
            (Op::Constant(literal), _) => step(ScalarStep::Constant(literal.bits_at(0)), &[], element),
            (_, Some(op)) => {
                let last = region.ty(node.operands[node.operands.len() - 1]).element;
                step(ScalarStep::Apply(op, last), &operands, element)
            }
            _ => operands[0],
        });
    }
    region.results().iter().map(|result| values[result.number()]).collect()
}
