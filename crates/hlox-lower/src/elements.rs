//! Elements as lists of values, and the accumulators of a nest's reductions as one flat list.

use hlox_ir::{BinaryOp, Op};
use hlox_kernel::{Builder, Value};
use hlox_math::Element;
use hlox_plan::{Combiner, Nest, Reduction, ScalarStep, evaluate_scalar};
use smallvec::{SmallVec, smallvec};

use crate::control::State;

pub type Elements = SmallVec<[Element; 2]>;

pub fn real(element: Element) -> Value {
    components(element)[0]
}

pub fn components(element: Element) -> SmallVec<[Value; 2]> {
    match element {
        Element::Real(value) => [value].into_iter().collect(),
        Element::Complex(re, im) => [re, im].into(),
    }
}

pub fn from_components(values: &[Value]) -> Element {
    match *values {
        [re, im] => Element::Complex(re, im),
        _ => Element::Real(values[0]),
    }
}

/// The accumulators of all reductions, from the flat form that loops carry.
pub fn accumulators(nest: &Nest, state: &[Value]) -> Vec<Element> {
    let mut rest = state;
    let take = |&initial| {
        let (own, later) = rest.split_at(if nest.exprs[initial].element.is_complex() { 2 } else { 1 });
        rest = later;
        from_components(own)
    };
    nest.reductions.iter().flat_map(|reduction| &reduction.initial).map(take).collect()
}

/// Combines each reduction's part of `state` with its own terms.
pub fn combine_all(b: &mut Builder, nest: &Nest, state: &[Value], terms: &[Elements]) -> State {
    let totals = by_reduction(nest, state);
    let each = nest.reductions.iter().zip(totals).zip(terms);
    each.flat_map(|((reduction, totals), terms)| combine(b, nest, reduction, &totals, terms))
        .flat_map(components)
        .collect()
}

pub fn merge(b: &mut Builder, nest: &Nest, earlier: &[Value], later: &[Value]) -> State {
    combine_all(b, nest, earlier, &by_reduction(nest, later))
}

fn by_reduction(nest: &Nest, state: &[Value]) -> SmallVec<[Elements; 2]> {
    let mut all = accumulators(nest, state).into_iter();
    nest.reductions.iter().map(|reduction| all.by_ref().take(reduction.initial.len()).collect()).collect()
}

fn combine(
    b: &mut Builder,
    nest: &Nest,
    reduction: &Reduction,
    totals: &[Element],
    terms: &[Element],
) -> Elements {
    let element = nest.exprs[reduction.initial[0]].element;
    let mut binary = |op, operands: &[Element]| hlox_math::apply(b, &Op::Binary(op), element, operands);
    match (&reduction.combiner, terms) {
        (Combiner::Region(region), _) => {
            let arguments: SmallVec<[Element; 4]> = totals.iter().chain(terms).copied().collect();
            evaluate_scalar(region, &arguments, |step, operands, result| match step {
                ScalarStep::Constant(bits) => hlox_math::constant(b, result, bits),
                ScalarStep::Apply(op, operand) => hlox_math::apply(b, &op.op(), operand, operands),
            })
        }
        (_, &[left, right]) if element.is_float() => {
            smallvec![Element::Real(b.fma(real(left), real(right), real(totals[0])))]
        }
        (_, [_, _]) => {
            let product = binary(BinaryOp::Multiply, terms);
            smallvec![binary(BinaryOp::Add, &[totals[0], product])]
        }
        _ => smallvec![binary(BinaryOp::Add, &[totals[0], terms[0]])],
    }
}
