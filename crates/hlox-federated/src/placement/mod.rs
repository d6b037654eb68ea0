//! Finds where each value lives, and rewrites the program as the server and *one* client see it.
//!
//! In that view a client value has lost its client axis, a map is just its function's ops, and a
//! broadcast is any server value that a client op reads. So nothing in it depends on the cohort's size,
//! unless the user's own arithmetic does.

mod control;
mod graph;
mod intrinsics;
mod lift;
mod rules;

use hlox_ir::{Function, Location, Node, Op, TensorType, Value};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bail, ensure};
use crate::inline::check_size;
use crate::occurrences::Census;
use crate::{Intrinsic, count};
pub(crate) use graph::{Graph, Origin, Role, Scope};

/// Past this many ops, a call is inlined only if it must be.
const MAX_OPENED_OPS: usize = 1 << 18;

/// Where a value lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Placement {
    Server,
    Clients,
}

/// A program whose values all have a [`Placement`].
pub struct Placed {
    pub(crate) graph: Graph,
    pub(crate) main: Scope,
    pub(crate) parameters: Vec<(Placement, Value)>,
    pub(crate) results: Vec<(Placement, Value)>,
    clients: Option<usize>,
    placements: Vec<Placement>,
}

impl Placed {
    /// The placement of a value of the function that was given to [`place`].
    pub fn placement(&self, value: Value) -> Placement {
        self.placements[value.number()]
    }

    /// The size of the cohort that the program was written for, if it has any client value.
    pub fn clients(&self) -> Option<usize> {
        self.clients
    }
}

/// Places every value of `function`, given the placement of each parameter. It fails if clients meet
/// anywhere but in an aggregation.
///
/// An op outside a map that keeps the clients apart runs on each client. A server array that is used as a
/// client value is a broadcast if it repeats along the client axis, and is otherwise handed out by row.
pub fn place(function: &Function, parameters: &[Placement]) -> Result<Placed> {
    check_size(count(function, &[]))?;
    let (views, clients) = without_client_axes(function.parameter_types(), parameters)?;
    let mut placer = Placer {
        graph: Graph::new(views)?,
        census: Census::new(&[]),
        clients,
        ops: 0,
        is_transposed: false,
        rows: FxHashMap::default(),
    };
    let parameters: Vec<_> = parameters.iter().copied().zip(placer.graph.parameters()).collect();
    let bind = |&(placement, value): &(_, _)| match placement {
        Placement::Server => Bound::Server(value),
        Placement::Clients => Bound::Client(value, 0),
    };
    let start = placer.graph.len();
    let values = placer.values(function, parameters.iter().map(bind).collect())?;
    let result = |&result: &Value| match values[result.number()] {
        Bound::Server(value) => Ok((Placement::Server, value)),
        Bound::Client(value, 0) => Ok((Placement::Clients, value)),
        Bound::Client(_, axis) => {
            let error = Error::new(format!(
                "a result has its clients on axis {axis}. Move them to axis 0, or use fed.sum or \
                 fed.aggregate"
            ));
            Err(function.producer(result).into_iter().fold(error, |error, node| error.at(&node.location)))
        }
    };
    let results: Vec<_> = function.results().iter().map(result).collect::<Result<_>>()?;
    let main = placer.graph.scope(start, at(Placement::Server, &results));
    let placements = values.iter().map(|bound| bound.placement()).collect();
    Ok(Placed { graph: placer.graph, main, parameters, results, clients: placer.clients, placements })
}

/// The types of the parameters as one client sees them, and the number of clients that they have.
fn without_client_axes(
    types: &[TensorType],
    parameters: &[Placement],
) -> Result<(Vec<TensorType>, Option<usize>)> {
    ensure!(
        types.len() == parameters.len(),
        "the program has {} parameters, but {} are declared",
        types.len(),
        parameters.len()
    );
    let mut views = types.to_vec();
    let mut clients = None;
    for (position, view) in
        views.iter_mut().enumerate().filter(|(position, _)| parameters[*position] == Placement::Clients)
    {
        ensure!(
            view.rank() > 0,
            "parameter {position} is placed at the clients, but is a scalar. Stack the clients along axis 0"
        );
        let (size, expected) = (view.dims[0], *clients.get_or_insert(view.dims[0]));
        ensure!(
            size == expected,
            "parameter {position} has {size} clients on axis 0, but an earlier one has {expected}. Give \
             every client argument the same clients"
        );
        view.dims.remove(0);
    }
    Ok((views, clients))
}

/// Those of `values` that have this placement.
pub(crate) fn at(placement: Placement, values: &[(Placement, Value)]) -> Vec<Value> {
    values.iter().filter(|(own, _)| *own == placement).map(|&(_, value)| value).collect()
}

/// What a value of the program has become in the graph.
#[derive(Clone, Copy)]
enum Bound {
    Server(Value),
    /// One client's part, and the axis along which the program stacks the parts.
    Client(Value, usize),
}

impl Bound {
    fn placement(self) -> Placement {
        if self.on_server().is_some() { Placement::Server } else { Placement::Clients }
    }

    fn on_server(self) -> Option<Value> {
        if let Self::Server(value) = self { Some(value) } else { None }
    }
}

fn select(bounds: &[Bound], values: &[Value]) -> Vec<Bound> {
    values.iter().map(|value| bounds[value.number()]).collect()
}

struct Placer {
    graph: Graph,
    census: Census<'static>,
    clients: Option<usize>,
    ops: usize,
    /// Whether the node at hand, or a call or loop around it, is part of a gradient.
    is_transposed: bool,
    /// For a server value and an axis, one client's row if all rows are alike. It holds within one scope.
    rows: FxHashMap<(Value, usize), Option<Value>>,
}

impl Placer {
    /// Adds `function` to the graph, and gives what each of its values has become.
    fn values(&mut self, function: &Function, mut bounds: Vec<Bound>) -> Result<Vec<Bound>> {
        self.ops += function.nodes().len();
        check_size(self.ops)?;
        let is_within_transposed = self.is_transposed;
        for node in function.nodes() {
            self.graph.locate(&node.location);
            self.is_transposed = is_within_transposed || node.location.is_transposed();
            let results = self.node(function, node, &select(&bounds, &node.operands));
            bounds.extend(results.map_err(|error| error.at(&node.location))?);
        }
        self.is_transposed = is_within_transposed;
        Ok(bounds)
    }

    fn call(&mut self, function: &Function, arguments: &[Bound]) -> Result<Vec<Bound>> {
        Ok(select(&self.values(function, arguments.to_vec())?, function.results()))
    }

    fn node(&mut self, function: &Function, node: &Node, operands: &[Bound]) -> Result<Vec<Bound>> {
        if let Some(intrinsic) = Intrinsic::of(function, node)? {
            return self.intrinsic(intrinsic, function, node, operands);
        }
        let is_federated = self.census.is_within(node);
        let on_server: Option<Vec<_>> = operands.iter().map(|operand| operand.on_server()).collect();
        match (&node.op, on_server) {
            (_, Some(values)) if !is_federated && !self.should_open(node) => {
                Ok(self.graph.copy(Role::Server, node, &values)?.into_iter().map(Bound::Server).collect())
            }
            (Op::Call(callee), _) => {
                self.call(callee, operands).map_err(|error| called_from(error, &node.location))
            }
            (Op::While { condition, body }, _) if is_federated => {
                self.while_loop(node, condition, body, operands)
            }
            (Op::Case(branches), _) if is_federated => self.branch(function, node, branches, operands),
            (op, _) if is_federated => {
                bail!("a federated intrinsic stands inside {}. Move it out", op.name())
            }
            // The server's and the clients' values are computed by different programs anyway.
            (Op::Barrier, _) => Ok(operands.to_vec()),
            _ => self.lift(function, node, operands),
        }
    }

    /// Whether to inline a call on the server, so that each result waits only for its own operands.
    fn should_open(&self, node: &Node) -> bool {
        matches!(node.op, Op::Call(_)) && node.results().len() > 1 && self.ops < MAX_OPENED_OPS
    }

    /// Checks that an axis of `size` can be the client axis.
    fn check_clients(&mut self, size: usize, what: &str) -> Result<()> {
        let expected = *self.clients.get_or_insert(size);
        ensure!(
            size == expected,
            "{what} expects {expected} clients on the client axis, but that has size {size}. Give every \
             client value the same clients"
        );
        Ok(())
    }
}

/// An op in JAX's own library has no Python frame, and so the user's call is blamed for it. A function is
/// lowered once for all its calls, so otherwise both places matter.
fn called_from(error: Error, call: &Location) -> Error {
    match (error.location.position(), call.position()) {
        (Some((file, ..)), Some((caller, ..))) if file != caller && !file.ends_with(".py") => {
            Error::new(error.message.lines().next().unwrap_or_default()).at(call)
        }
        (Some(inner), Some(outer)) if inner != outer => {
            Error { message: format!("{}\n  called from {call}", error.message), ..error }
        }
        _ => error,
    }
}
