//! The walk that evaluates a nest's expressions, each once, for a CPU's loops or a GPU's threads.

use hlox_ir::ElementType;
use hlox_kernel::{Kind, Value};
use hlox_math::Element;
use hlox_plan::{BufferId, Elementwise, Expr, ExprId, Index, Nest, Typed};
use smallvec::SmallVec;

use crate::control::Emits;
use crate::elements::real;

/// The values that have been computed at the current point.
pub struct Known {
    values: Vec<Option<Element>>,
    /// The entries of `values`, oldest first.
    trail: Vec<ExprId>,
}

impl Known {
    pub fn new(nest: &Nest) -> Self {
        Self { values: vec![None; nest.exprs.count()], trail: Vec::new() }
    }

    pub fn insert(&mut self, id: ExprId, value: Element) {
        self.values[id.number()] = Some(value);
        self.trail.push(id);
    }

    /// The present, for [`Self::forget_since`].
    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        self.trail.drain(mark..).for_each(|id| self.values[id.number()] = None);
    }
}

/// What depends on where in the nest an emitter is.
pub trait Point: Emits {
    fn known(&mut self) -> &mut Known;
    fn accumulator(&self, number: usize) -> Element;
    fn coordinate(&mut self, index: &Index, kind: Kind) -> Value;
    fn is_within(&mut self, index: &Index, extent: i64) -> Value;
    fn loaded(&mut self, buffer: BufferId, index: &Index, element: ElementType) -> Element;
}

pub fn evaluate(point: &mut impl Point, nest: &Nest, id: ExprId) -> Element {
    if let Some(known) = point.known().values[id.number()] {
        return known;
    }
    let Typed { expr, element, .. } = &nest.exprs[id];
    let value = match expr {
        Expr::Constant(bits) => hlox_math::constant(point.builder(), *element, *bits),
        Expr::Accumulated(number) => point.accumulator(*number),
        Expr::Coordinate(index) => Element::Real(point.coordinate(index, hlox_math::register_kind(*element))),
        Expr::Within(index, extent) => Element::Real(point.is_within(index, *extent)),
        Expr::Load(buffer, index) | Expr::Previous(buffer, index) => point.loaded(*buffer, index, *element),
        Expr::Apply(op, operands) => apply(point, nest, *op, operands),
    };
    point.known().insert(id, value);
    value
}

fn apply(point: &mut impl Point, nest: &Nest, op: Elementwise, operands: &[ExprId]) -> Element {
    // Away from a pad's edges, only one side is evaluated.
    if op == Elementwise::Select {
        let condition = real(evaluate(point, nest, operands[0]));
        if let Some(holds) = point.builder().constant(condition) {
            return evaluate(point, nest, operands[if holds != 0 { 1 } else { 2 }]);
        }
    }
    let values: SmallVec<[Element; 3]> =
        operands.iter().map(|&operand| evaluate(point, nest, operand)).collect();
    hlox_math::apply(point.builder(), &op.op(), nest.exprs[operands[operands.len() - 1]].element, &values)
}
