//! Each transformation, on programs written by hand and at random.

mod errors;
mod grouping;
mod occurrences;
mod placement;
mod splitting;
mod stages;

use std::sync::Arc;

use hlox_federated::{Form, Kind, Placement, list, map_reduce};
use hlox_ir::{CustomCall, Function, Literal, Op};
use hlox_testing::federated::vector;

const CLIENTS: usize = 5;
/// Those of a `program`'s parameters.
const PLACEMENTS: [Placement; 2] = [Placement::Server, Placement::Clients];

fn evaluate(function: &Function, arguments: &[Literal]) -> Vec<Literal> {
    hlox_interp::run(function, arguments, &|_, _| None).unwrap()
}

fn kinds(function: &Function) -> Vec<Kind> {
    list(function, &[]).unwrap().iter().map(|found| found.kind).collect()
}

fn form(function: &Function) -> Form {
    map_reduce(function, &PLACEMENTS, None).unwrap()
}

/// An op with an effect, which gives a vector.
fn effect(target: &str) -> Op {
    Op::CustomCall(Arc::new(CustomCall {
        target: target.into(),
        results: vec![vector()],
        has_side_effect: true,
        ..CustomCall::default()
    }))
}

/// The targets of the function's custom calls, at any depth.
fn effects(function: &Function) -> Vec<String> {
    let of_op = |op: &Op| match op {
        Op::CustomCall(call) => vec![call.target.clone()],
        op => op.regions().iter().flat_map(|region| effects(region)).collect(),
    };
    function.nodes().iter().flat_map(|node| of_op(&node.op)).collect()
}
