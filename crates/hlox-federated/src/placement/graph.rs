//! The program as the server and one client see it: one flat function, with a role for each node.

use std::collections::BTreeSet;
use std::iter;
use std::ops::{Deref, Range};
use std::sync::Arc;

use hlox_ir::{BinaryOp, Builder, CustomCall, Function, Location, Node, Op, TensorType, Value, Values};
use rustc_hash::FxHashMap;

use crate::decompose::{COUNT, accumulator, build, constant, convert};
use crate::error::Result;
use crate::inline::copy_node;
use crate::{Fold, Kind, Noise};

/// Who runs a node. Only `Server` and `Client` nodes are real ops; the others hold a place.
pub(crate) enum Role {
    Server,
    Client,
    /// The client's own row of the operand.
    Row,
    /// Operands: the fold's shared values, its zero, then the client's values.
    Aggregate(Fold, Origin),
    /// The values that a loop changes, as its condition and body see them.
    State,
    /// Operands: the first state, then all else that the scopes read.
    Loop {
        state: Values,
        condition: Scope,
        body: Scope,
    },
    /// Operands: the index, then all else that the scopes read.
    Branch(Vec<Scope>),
}

/// The intrinsic that an aggregation is part of. A sum has an aggregation for each operand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Origin {
    /// Differs between intrinsics.
    pub number: usize,
    pub kind: Kind,
    pub noise: Option<Noise>,
}

/// The main program, a loop's condition or body, or a branch. It may read the values around it.
pub(crate) struct Scope {
    /// Its nodes, and those of the scopes within it.
    pub nodes: Range<usize>,
    depth: usize,
    /// They are all on the server.
    pub results: Vec<Value>,
}

pub(crate) struct Graph {
    builder: Builder,
    roles: Vec<Role>,
    /// How many scopes enclose each node, and the next.
    depths: Vec<usize>,
    pub depth: usize,
    /// Where the program first broadcasts a server value.
    pub broadcasts: FxHashMap<Value, Location>,
    /// The position of an aggregation that counts the clients. It is in no scope; any stage may add it.
    pub tally: usize,
}

impl Graph {
    pub fn new(parameters: Vec<TensorType>) -> Result<Self> {
        let count = TensorType::scalar(COUNT);
        let builder = Builder::new(iter::once(count.clone()).chain(parameters));
        let mut graph = Self {
            builder,
            roles: Vec::new(),
            depths: Vec::new(),
            depth: 0,
            broadcasts: FxHashMap::default(),
            tally: 0,
        };
        let accumulate = build([count.clone()], |b, total| {
            let one = b.add(constant(COUNT, &[], 1), &[])?[0];
            Ok(b.add(Op::Binary(BinaryOp::Add), &[total[0], one])?)
        })?;
        let origin = Origin { number: 0, kind: Kind::NumClients, noise: None };
        let zero = graph.add(Role::Server, constant(COUNT, &[], 0), &[])?;
        graph.tally = graph.len();
        graph.hold(
            Role::Aggregate(Fold { accumulate, ..sum_fold(&count)? }, origin),
            &zero,
            vec![count],
            false,
        )?;
        Ok(graph)
    }

    /// The number of clients who take part, as the driver knows it.
    pub fn count(&self) -> Value {
        self.builder.parameter(0)
    }

    /// The program's own parameters.
    pub fn parameters(&self) -> impl Iterator<Item = Value> + use<> {
        self.builder.parameters().skip(1)
    }

    pub fn len(&self) -> usize {
        self.roles.len()
    }

    pub fn role(&self, position: usize) -> &Role {
        &self.roles[position]
    }

    /// Whether the node is in `scope` itself, and not in one within or around it.
    pub fn is_in(&self, scope: &Scope, position: usize) -> bool {
        scope.nodes.contains(&position) && self.depths[position] == scope.depth
    }

    /// Closes the scope whose first node is at `start`.
    pub fn scope(&self, start: usize, results: Vec<Value>) -> Scope {
        Scope { nodes: start..self.len(), depth: self.depth, results }
    }

    /// What `scopes` read that was defined before position `start`.
    pub fn captures<'s>(&self, start: usize, scopes: impl IntoIterator<Item = &'s Scope>) -> BTreeSet<Value> {
        let reads = |scope: &'s Scope| {
            self.nodes()[scope.nodes.clone()].iter().flat_map(|node| &node.operands).chain(&scope.results)
        };
        let is_outside =
            |&value: &Value| self.producer_position(value).is_none_or(|position| position < start);
        scopes.into_iter().flat_map(reads).copied().filter(is_outside).collect()
    }

    /// Sets the location of the nodes that follow.
    pub fn locate(&mut self, location: &Location) {
        self.builder.location.clone_from(location);
    }

    pub fn add(&mut self, role: Role, op: Op, operands: &[Value]) -> Result<Values> {
        let results = self.builder.add(op, operands)?;
        self.assign(role);
        Ok(results)
    }

    pub fn copy(&mut self, role: Role, node: &Node, operands: &[Value]) -> Result<Values> {
        let results = copy_node(&mut self.builder, node, operands)?;
        self.assign(role);
        Ok(results)
    }

    /// Adds a node that only holds a place.
    pub fn hold(
        &mut self,
        role: Role,
        operands: &[Value],
        results: Vec<TensorType>,
        has_side_effect: bool,
    ) -> Result<Values> {
        let call = CustomCall { results, has_side_effect, ..CustomCall::default() };
        self.add(role, Op::CustomCall(Arc::new(call)), operands)
    }

    /// Adds the ops of `function` for a client to run.
    pub fn inline_on_client(&mut self, function: &Function, arguments: &[Value]) -> Result<Values> {
        let results = crate::inline(&mut self.builder, function, arguments)?;
        function.nodes().iter().for_each(|_| self.assign(Role::Client));
        Ok(results)
    }

    /// Adds the sum of a client value.
    pub fn sum(&mut self, value: Value, origin: Origin) -> Result<Value> {
        let ty = self.ty(value).clone();
        let zero = self.add(Role::Server, constant(accumulator(ty.element), &ty.dims, 0), &[])?[0];
        Ok(self.hold(Role::Aggregate(sum_fold(&ty)?, origin), &[zero, value], vec![ty], false)?[0])
    }

    fn assign(&mut self, role: Role) {
        self.roles.push(role);
        self.depths.push(self.depth);
    }
}

impl Deref for Graph {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.builder
    }
}

fn sum_fold(ty: &TensorType) -> Result<Fold> {
    let total = ty.with_element(accumulator(ty.element));
    let add = |b: &mut Builder, pair: &[Value]| {
        let term = convert(b, pair[1], total.element)?;
        Ok(b.add(Op::Binary(BinaryOp::Add), &[pair[0], term])?)
    };
    Ok(Fold {
        shared: 0,
        state: 1,
        accumulate: build([total.clone(), ty.clone()], add)?,
        merge: build([total.clone(), total.clone()], add)?,
        report: build([total.clone()], |b, total| {
            Ok(Values::from_elem(convert(b, total[0], ty.element)?, 1))
        })?,
    })
}
