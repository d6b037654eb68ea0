//! The errors of staging, which trace a fault back through the program.

use hlox_ir::{Node, Op, Value};

use super::schedule::{Draft, Schedule};
use crate::placement::{Graph, Role};
use crate::{Error, Stage};

/// `earlier` is the stage that already runs `node`. Without one, the node is outside a loop or branch
/// that needs it.
pub(super) fn repeated_effect(mut node: &Node, earlier: Option<usize>, stage: usize) -> Error {
    let outermost = node;
    while let Some(inner) =
        node.op.regions().into_iter().flat_map(|region| region.nodes()).find(|node| node.op.has_effect())
    {
        node = inner;
    }
    let name = match &node.op {
        Op::CustomCall(call) => format!("custom_call @{}", call.target),
        op => op.name().to_owned(),
    };
    let stages = match earlier {
        Some(earlier) => format!("it would run in stage {earlier} and again in stage {stage}"),
        None => format!("it would run each time that a loop or branch runs stage {stage}"),
    };
    let message = format!(
        "{name} has an effect, and {stages}, since clients keep nothing between stages. Remove the effect, \
         or move it to a fed.map whose results only one stage uses"
    );
    Error::new(message).at(&node.location).at(&outermost.location)
}

pub(super) fn too_many_stages(
    schedule: &Schedule,
    draft: &Draft,
    earlier: &[Stage],
    max_stages: usize,
) -> Error {
    let graph = schedule.graph;
    let nodes = draft
        .aggregations
        .iter()
        .chain(&draft.effects)
        .map(|&position| (name(graph, position), &graph.nodes()[position]));
    let (last, values, location) = match nodes.into_iter().next() {
        Some((name, node)) => {
            (format!("{name} at {}", node.location), &node.operands[..], node.location.clone())
        }
        None => {
            let producer = draft.client_results.iter().find_map(|&result| graph.producer(result));
            (
                "the clients' results".to_owned(),
                &draft.client_results[..],
                producer.map(|node| node.location.clone()).unwrap_or_default(),
            )
        }
    };
    let mut chain = waits(schedule, values);
    if chain.is_empty() {
        let aggregations = earlier.last().and_then(|stage| stage.aggregations.first());
        chain.extend(
            aggregations
                .map(|other| format!("fed.{} at {}, across a loop or branch", other.kind, other.location)),
        );
    }
    chain.push(last);
    let message = format!(
        "the program needs more stages than max_stages={max_stages} allows: {}. Raise max_stages, or make \
         the aggregations independent",
        chain.join(" -> ")
    );
    Error::new(message).at(&location)
}

/// The aggregation that `values` wait longest for, and the broadcast that follows it.
fn waits(schedule: &Schedule, values: &[Value]) -> Vec<String> {
    let graph = schedule.graph;
    let latest = |values: &[Value]| {
        values
            .iter()
            .copied()
            .filter(|&value| schedule.ready(value).is_some())
            .max_by_key(|&value| schedule.ready(value))
    };
    let (mut next, mut reader, mut broadcast) = (latest(values), None, None);
    while let Some(value) = next {
        let position = graph.producer_position(value).expect("a parameter is not waited for");
        let node = &graph.nodes()[position];
        if let Role::Client | Role::Row = graph.role(position) {
            reader = Some(&node.location);
        } else {
            broadcast = broadcast.or(graph.broadcasts.get(&value)).or(reader);
        }
        if let Role::Aggregate(..) | Role::Loop { .. } | Role::Branch(_) = graph.role(position) {
            let first = format!("{} at {}", name(graph, position), node.location);
            return [first]
                .into_iter()
                .chain(broadcast.map(|location| format!("broadcast at {location}")))
                .collect();
        }
        next = latest(&node.operands);
    }
    Vec::new()
}

fn name(graph: &Graph, position: usize) -> String {
    match graph.role(position) {
        Role::Aggregate(_, origin) => format!("fed.{}", origin.kind),
        Role::Loop { .. } => "a loop".to_owned(),
        Role::Branch(_) => "a branch".to_owned(),
        _ => "fed.map".to_owned(),
    }
}
