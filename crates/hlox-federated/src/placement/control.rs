//! Places the loops and branches that hold intrinsics. The server steers them.

use std::mem;

use hlox_ir::{Function, Literal, Node, Op, Region, Value, Values};

use super::intrinsics::on_server;
use super::{Bound, Placer, Role, Scope};
use crate::Kind;
use crate::decompose::{build, types_of};
use crate::error::{Result, bail};

const CLIENT_CONDITION: &str = "the condition of this federated loop or branch is a client value, but must \
    be on the server. Aggregate it, or move the loop or branch into fed.map or into Python";
const CLIENT_STATE: &str = "this federated loop changes a client value, but clients keep nothing between \
    rounds. Move the loop into fed.map or into Python; under jax.grad, compute the client values that the \
    body reads, broadcasts too, inside it";
const CLIENT_RESULT: &str = "this federated branch gives a client value, but its results must be on the \
    server. Aggregate inside the branch, or move the branch into fed.map or into Python";

impl Placer {
    pub(super) fn while_loop(
        &mut self,
        node: &Node,
        condition: &Region,
        body: &Region,
        operands: &[Bound],
    ) -> Result<Vec<Bound>> {
        // JAX carries even what a loop only reads, such as the clients' data.
        let sources = forwarded_parameters(body, &mut self.ops);
        let changing: Vec<_> = (0..sources.len()).filter(|&carry| sources[carry] != Some(carry)).collect();
        let pick = |bounds: &[Bound]| changing.iter().map(|&carry| bounds[carry]).collect::<Vec<_>>();
        let replaced = |bounds: &[Bound], values: &[Value]| {
            let mut bounds = bounds.to_vec();
            changing.iter().zip(values).for_each(|(&carry, &value)| bounds[carry] = Bound::Server(value));
            bounds
        };
        let mut inputs = on_server(&pick(operands), CLIENT_STATE)?;
        let (start, types) = (self.graph.len(), types_of(&self.graph, &inputs));
        let state = self.graph.hold(Role::State, &[], types.clone(), false)?;
        let arguments = replaced(operands, &state);
        let condition = self.scope(condition, &arguments, |results| on_server(results, CLIENT_CONDITION))?;
        let body = self.scope(body, &arguments, |results| on_server(&pick(results), CLIENT_STATE))?;
        inputs.extend(self.graph.captures(start, [&condition, &body]));
        self.graph.locate(&node.location);
        let results =
            self.graph.hold(Role::Loop { state, condition, body }, &inputs, types, node.op.has_effect())?;
        Ok(replaced(&operands[..sources.len()], &results))
    }

    pub(super) fn branch(
        &mut self,
        function: &Function,
        node: &Node,
        branches: &[Region],
        operands: &[Bound],
    ) -> Result<Vec<Bound>> {
        let (mut inputs, start) = (on_server(&operands[..1], CLIENT_CONDITION)?, self.graph.len());
        let (mut scopes, mut given) = (Vec::new(), Vec::new());
        for branch in branches {
            scopes.push(self.scope(branch, &operands[1..], |results| {
                given.push(results.to_vec());
                Ok(Vec::new())
            })?);
        }
        let (mut types, mut passed) = (Vec::new(), Vec::new());
        for (position, result) in node.results().enumerate() {
            let choices: Vec<_> = given.iter().map(|results| results[position]).collect();
            match choices.iter().map(|choice| choice.on_server()).collect::<Option<Vec<_>>>() {
                Some(values) => {
                    scopes.iter_mut().zip(values).for_each(|(scope, value)| scope.results.push(value));
                    types.push(function.ty(result).clone());
                }
                None => passed.push((position, choices)),
            }
        }
        inputs.extend(self.graph.captures(start, &scopes));
        self.graph.locate(&node.location);
        let results = self.graph.hold(Role::Branch(scopes), &inputs, types, node.op.has_effect())?;
        let mut results: Vec<_> = results.into_iter().map(Bound::Server).collect();
        for (position, choices) in passed {
            results.insert(position, self.choose_on_client(inputs[0], &choices, start)?);
        }
        Ok(results)
    }

    /// A client result that each branch only passes on from before `start`, or fills with a constant. JAX
    /// returns what the gradient of a branch reads in this way.
    fn choose_on_client(&mut self, index: Value, choices: &[Bound], start: usize) -> Result<Bound> {
        let mut operands = vec![index];
        for &choice in choices {
            let is_outside =
                |value| self.graph.producer_position(value).is_none_or(|position| position < start);
            operands.push(match choice {
                Bound::Client(value, 0) if is_outside(value) => value,
                Bound::Server(array) => {
                    let Some(row) = self.constant_row(array) else { bail!("{CLIENT_RESULT}") };
                    self.graph.add(Role::Client, Op::Constant(row), &[])?[0]
                }
                _ => bail!("{CLIENT_RESULT}"),
            });
        }
        let types = types_of(&self.graph, &operands[1..]);
        let pick = |choice: usize| build(types.clone(), |_, values| Ok(Values::from_elem(values[choice], 1)));
        let case = Op::Case((0..choices.len()).map(pick).collect::<Result<_>>()?);
        Ok(Bound::Client(self.graph.add(Role::Client, case, &operands)?[0], 0))
    }

    /// One row of an array that repeats a single constant.
    fn constant_row(&self, array: Value) -> Option<Literal> {
        let mut source = array;
        while let Some(Node { op: Op::Broadcast { .. }, operands, .. }) = self.graph.producer(source) {
            source = operands[0];
        }
        let literal = self.graph.constant(source).filter(|literal| literal.is_splat())?;
        Some(literal.reshaped(&self.graph.ty(array).dims[1..]))
    }

    fn scope(
        &mut self,
        function: &Function,
        arguments: &[Bound],
        results: impl FnOnce(&[Bound]) -> Result<Vec<Value>>,
    ) -> Result<Scope> {
        let (start, outer_rows) = (self.graph.len(), mem::take(&mut self.rows));
        self.graph.depth += 1;
        let results = results(&self.call(function, arguments)?)?;
        let scope = self.graph.scope(start, results);
        self.graph.depth -= 1;
        self.rows = outer_rows;
        Ok(scope)
    }
}

/// For each result, the parameter that it is, seen through calls. `ops` counts the work towards the limit.
fn forwarded_parameters(function: &Function, ops: &mut usize) -> Vec<Option<usize>> {
    *ops += function.nodes().len();
    let mut sources: Vec<_> = (0..function.parameters().len()).map(Some).collect();
    for node in function.nodes() {
        let operands: Vec<_> = node.operands.iter().map(|operand| sources[operand.number()]).collect();
        match &node.op {
            Op::Barrier => sources.extend(operands),
            Op::Call(callee) if Kind::of(node).is_none() && *ops <= crate::MAX_INLINED_OPS => {
                sources.extend(forwarded_parameters(callee, ops).into_iter().map(|source| operands[source?]));
            }
            _ => sources.extend(node.results().map(|_| None)),
        }
    }
    function.results().iter().map(|result| sources[result.number()]).collect()
}
