//! Follows a program as one device sees it, and writes it down as a [`Graph`].

mod arrays;
mod collectives;
mod control;
mod programs;
mod stacks;

use std::collections::VecDeque;
use std::mem;

use hlox_ir::{Annotations, ElementType, Location, Node, Op, Region, TensorType};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::error::{Result, ensure};
use crate::graph::{Graph, Id, Ids, Local, Step, Work};
use crate::plain::{self, Plain};
use crate::sharding::positions;
use crate::spread::{Spread, Spreads};
use crate::{Error, Grid, Mark, Marks, Sharding};

/// Past this many ops, only the calls that need it are inlined.
const INLINING_BUDGET: usize = 1 << 18;
/// The most ops that may be traced, counting each inlined call and each attempt at a loop.
const MAX_TRACED: usize = 1 << 22;

pub(crate) struct Tracer<'m> {
    grid: Grid,
    marks: &'m Marks,
    plain: Plain<'m>,
    spreads: Spreads,
    frame: Frame,
    /// The devices that the manual calls around the op at hand tell apart.
    scope: Spread,
    location: Location,
    traced: usize,
    /// Whether the error on its way out names its op already.
    is_blamed: bool,
}

/// A graph under construction.
#[derive(Default)]
struct Frame {
    graph: Graph,
    /// Which devices have come this way, if some may not have. The others compute values that no one uses.
    active: Option<Id>,
    tables: FxHashMap<(ElementType, Vec<usize>), Id>,
    /// For each channel, what has been sent and not received, and by which devices.
    sent: FxHashMap<i64, VecDeque<(Ids, Option<Id>)>>,
    /// For the sum of unreduced terms, those terms and how they were sharded.
    terms: FxHashMap<Id, (Id, Sharding)>,
}

impl Frame {
    fn new(parameters: impl IntoIterator<Item = Local>) -> Self {
        let locals = parameters.into_iter().map(|local| Local { producer: None, ..local }).collect();
        Self { graph: Graph { locals, ..Graph::default() }, ..Self::default() }
    }

    fn finish(self, results: Ids) -> Graph {
        Graph { results, ..self.graph }
    }
}

impl<'m> Tracer<'m> {
    pub fn new(grid: Grid, marks: &'m Marks) -> Self {
        Self {
            grid,
            marks,
            plain: Plain::new(marks),
            spreads: Spreads::new(grid.devices()),
            frame: Frame::default(),
            scope: Spread::UNIFORM,
            location: Location::default(),
            traced: 0,
            is_blamed: false,
        }
    }

    fn local(&self, id: Id) -> &Local {
        &self.frame.graph.locals[id]
    }

    fn ty(&self, id: Id) -> &TensorType {
        &self.local(id).ty
    }

    fn spread(&self, id: Id) -> Spread {
        self.local(id).spread
    }

    /// Runs `trace` with `frame` as the one under construction.
    fn within<T>(&mut self, frame: &mut Frame, trace: impl FnOnce(&mut Self) -> T) -> T {
        mem::swap(&mut self.frame, frame);
        let result = trace(self);
        mem::swap(&mut self.frame, frame);
        result
    }

    fn push(
        &mut self,
        work: Work,
        operands: &[Id],
        spread: Spread,
        results: impl IntoIterator<Item = Local>,
    ) -> Ids {
        let has_effect = match &work {
            Work::Op(op, _) => op.has_effect(),
            Work::Restack => false,
            Work::While { condition, body } => condition.has_effect() || body.has_effect(),
            Work::Case(branches) => branches.iter().any(Graph::has_effect),
        };
        let Graph { locals, steps, .. } = &mut self.frame.graph;
        let (first, producer) = (locals.len(), Some(steps.len()));
        locals.extend(results.into_iter().map(|local| Local { producer, ..local }));
        let (results, location) = (first..locals.len(), self.location.clone());
        steps.push(Step {
            work,
            operands: operands.into(),
            results: results.clone(),
            spread,
            has_effect,
            location,
        });
        results.collect()
    }

    /// Adds an op that runs once for each class of `least` and of its operands.
    fn apply(&mut self, op: Op, operands: &[Id], annotations: Annotations, least: Spread) -> Result<Ids> {
        let types = hlox_ir::result_types(
            &op,
            &operands.iter().map(|&id| self.ty(id)).collect::<SmallVec<[_; 4]>>(),
        )?;
        let locals = &self.frame.graph.locals;
        let spread = operands.iter().fold(least, |spread, &id| self.spreads.meet(spread, locals[id].spread));
        let results = types.into_iter().map(|ty| Local::new(ty, spread));
        let mut results = self.push(Work::Op(op, annotations), operands, spread, results);
        // Effects keep their order without tokens, so no token needs a stack.
        for result in &mut results {
            if spread.varies() && self.ty(*result).element == ElementType::Token {
                *result = self.one(Op::AfterAll, &[])?;
            }
        }
        Ok(results)
    }

    fn one(&mut self, op: Op, operands: &[Id]) -> Result<Id> {
        Ok(self.apply(op, operands, None, Spread::UNIFORM)?[0])
    }

    fn inline(&mut self, function: &Region, arguments: &[Id]) -> Result<Ids> {
        self.traced += function.nodes().len() + 1;
        ensure!(
            self.traced <= MAX_TRACED,
            "the devices' program has more than the limit of {MAX_TRACED} ops"
        );
        let (mut ids, outer) = (arguments.to_vec(), self.location.clone());
        for node in function.nodes() {
            let operands: Ids = node.operands.iter().map(|operand| ids[operand.number()]).collect();
            self.location.clone_from(&node.location);
            ids.extend(self.node(node, &operands).map_err(|error| self.blame(node, error))?);
        }
        self.location = outer;
        Ok(function.results().iter().map(|result| ids[result.number()]).collect())
    }

    fn blame(&mut self, node: &Node, error: Error) -> Error {
        if mem::replace(&mut self.is_blamed, true) {
            return error;
        }
        Error(format!("the {} at {}: {error}", node.op.name(), node.location))
    }

    fn node(&mut self, node: &Node, operands: &[Id]) -> Result<Ids> {
        if let Some(mark) = self.marks.get(&node.op) {
            return self.mark(mark, &node.op, operands);
        }
        let meets = self.plain.contents(&node.op).meets;
        match &node.op {
            Op::ReplicaId => Ok(smallvec![self.ids()?[0]]),
            Op::PartitionId => Ok(smallvec![self.ids()?[1]]),
            Op::Collective(collective) => self.collective(collective, operands),
            Op::Transfer(transfer) => self.transfer(transfer, operands),
            // A call as a whole would vary even in those results that do not.
            Op::Call(callee) if meets || self.scope.varies() && self.traced < INLINING_BUDGET => {
                self.inline(callee, operands)
            }
            Op::While { condition, body } if meets => self.while_loop(condition, body, operands),
            Op::Case(branches) if meets => self.case(branches, operands[0], &operands[1..]),
            op => self.alone(op, operands, plain::annotations(&node.annotations)),
        }
    }

    fn mark(&mut self, mark: &Mark, op: &Op, operands: &[Id]) -> Result<Ids> {
        Ok(match mark {
            Mark::Hint(_) | Mark::Group(_) => operands.into(),
            Mark::Enter(sharding) => smallvec![self.enter(operands[0], sharding)?],
            Mark::Leave(sharding) => smallvec![self.leave(operands[0], sharding)?],
            Mark::Manual(axes) => {
                let (outer, own) = (self.scope, self.spreads.by_key(positions(axes, self.grid.devices())));
                self.scope = self.spreads.meet(outer, own);
                let results = self.inline(op.regions()[0], operands)?;
                self.scope = outer;
                results
            }
        })
    }

    /// Adds an op in which the devices do not meet.
    fn alone(&mut self, op: &Op, operands: &[Id], annotations: Annotations) -> Result<Ids> {
        let ((op, takes_ids), mut operands) = (self.plain.op(op)?, Ids::from(operands));
        if takes_ids {
            operands.extend(self.ids()?);
        }
        let least = if op.has_effect() { self.scope } else { Spread::UNIFORM };
        // On values that mean nothing, these might fail or never end.
        let is_unsafe = matches!(op, Op::While { .. } | Op::Case(_) | Op::Call(_) | Op::CustomCall(_));
        match self.frame.active.filter(|_| is_unsafe || op.has_effect()) {
            Some(active) => self.only_if(active, op, &operands, least),
            None => self.apply(op, &operands, annotations, least),
        }
    }

    /// The replica and partition ids. Devices that the scope does not tell apart count as their first.
    fn ids(&mut self) -> Result<[Id; 2]> {
        let (class_of, firsts) = (self.spreads.class_of(self.scope), self.spreads.first_devices(self.scope));
        let [replicas, partitions] = [Grid::replica, Grid::partition]
            .map(|id| class_of.iter().map(|&class| id(self.grid, firsts[class])).collect());
        Ok([self.table(ElementType::U32, replicas)?, self.table(ElementType::U32, partitions)?])
    }
}
