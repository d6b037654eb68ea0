//! Decides when each node of a scope runs.
//!
//! An aggregation, loop or branch runs at the *level* of its operands, and its results are one level
//! later, which gives the fewest stages. A server op runs in the `update` that brings its last operand, and
//! otherwise just before its first use, so that `prepare` asks for the number of clients only if it must.

use std::collections::{BTreeMap, BTreeSet};

use hlox_ir::Value;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::placement::{Graph, Role, Scope};
use crate::slice::Slice;

/// The parts of one level, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Part {
    Prepare,
    Update,
    /// What the level's loops and branches need, or the scope's last results.
    Server,
    Control,
}

/// A level and a part of it.
pub(super) type Time = (usize, Part);

/// After everything.
const END: Time = (usize::MAX, Part::Control);

/// The positions of the nodes that make up a stage.
#[derive(Default)]
pub(super) struct Draft {
    pub aggregations: Vec<usize>,
    /// Client ops that run for their effects alone.
    pub effects: Vec<usize>,
    pub client_results: Vec<Value>,
}

/// What must come of the server's code at one time.
#[derive(Clone, Default)]
pub(super) struct Duties {
    /// The values that are read later.
    pub exports: BTreeSet<Value>,
    pub effects: Vec<usize>,
}

pub(super) struct Schedule<'g> {
    pub graph: &'g Graph,
    /// By level.
    pub stages: BTreeMap<usize, Draft>,
    pub controls: BTreeMap<usize, Vec<usize>>,
    pub duties: BTreeMap<Time, Duties>,
    /// When each server op runs.
    pub homes: FxHashMap<usize, Time>,
    /// When the last aggregation, loop or branch that a node depends on ends.
    ready: FxHashMap<usize, Time>,
    /// The first and last times at which the server reads a value.
    reads: FxHashMap<Value, (Time, Time)>,
}

impl<'g> Schedule<'g> {
    /// `client_results` is `None` for any scope but the program's own, which always has a stage.
    pub fn new(graph: &'g Graph, scope: &Scope, client_results: Option<&[Value]>) -> Self {
        let is_own = |position| graph.is_in(scope, position);
        let has_effect = |&position: &usize| is_own(position) && graph.nodes()[position].op.has_effect();
        let effects: Vec<_> = scope.nodes.clone().filter(has_effect).collect();
        let results = [&scope.results, client_results.unwrap_or_default()].concat();
        let mut live = Slice::new(graph, results.clone(), &effects, is_own).nodes;
        live.retain(|&position| is_own(position));

        let (stages, controls, duties, homes, ready, reads) = Default::default();
        let mut schedule = Self { graph, stages, controls, duties, homes, ready, reads };
        live.iter().for_each(|&position| schedule.assign_level(position));
        let used: FxHashSet<_> =
            live.iter().flat_map(|&position| &graph.nodes()[position].operands).chain(&results).collect();
        for position in effects {
            if matches!(graph.role(position), Role::Client)
                && !graph.nodes()[position].results().any(|result| used.contains(&result))
            {
                let level = schedule.level(&graph.nodes()[position].operands);
                schedule.stages.entry(level).or_default().effects.push(position);
            }
        }
        if let Some(results) = client_results {
            schedule.add_client_results(results);
        }
        schedule.note_reads(&scope.results);
        let last = schedule.last_time();
        live.iter().rev().for_each(|&position| schedule.assign_home(position, last));
        schedule
    }

    /// When a value exists, if it has to be waited for.
    pub fn ready(&self, value: Value) -> Option<Time> {
        self.ready.get(&self.graph.producer_position(value)?).copied()
    }

    fn level(&self, values: &[Value]) -> usize {
        values.iter().filter_map(|&value| self.ready(value)).max().map_or(0, |(level, _)| level + 1)
    }

    fn assign_level(&mut self, position: usize) {
        let operands = &self.graph.nodes()[position].operands;
        let level = self.level(operands);
        let ready = match self.graph.role(position) {
            Role::Aggregate(..) => {
                self.stages.entry(level).or_default().aggregations.push(position);
                Some((level, Part::Update))
            }
            Role::Loop { .. } | Role::Branch(_) => {
                self.controls.entry(level).or_default().push(position);
                Some((level, Part::Control))
            }
            _ => operands.iter().filter_map(|&operand| self.ready(operand)).max(),
        };
        self.ready.extend(ready.map(|time| (position, time)));
    }

    /// They come from the very last stage, so that a dropout seldom makes the caller see a client twice.
    fn add_client_results(&mut self, results: &[Value]) {
        if results.is_empty() && !(self.stages.is_empty() && self.controls.is_empty()) {
            return;
        }
        let after_controls = self.controls.keys().next_back().map_or(0, |level| level + 1);
        let level =
            self.level(results).max(after_controls).max(self.stages.keys().next_back().copied().unwrap_or(0));
        self.stages.entry(level).or_default().client_results = results.to_vec();
    }

    /// What a client runs in a stage. Its outputs are `U` and then the client's results.
    pub fn work(&self, draft: &Draft) -> Slice<'g> {
        let updates =
            draft.aggregations.iter().flat_map(|&position| super::Operands::of(self.graph, position).own);
        self.on_client(updates.chain(&draft.client_results).copied().collect(), &draft.effects)
    }

    fn on_client(&self, outputs: Vec<Value>, effects: &[usize]) -> Slice<'g> {
        Slice::new(self.graph, outputs, effects, |position| matches!(self.graph.role(position), Role::Client))
    }

    /// What the server, or the clients' data, must supply for the client ops behind `values`.
    pub fn sources(&self, values: &[Value]) -> Vec<Value> {
        let inputs = self.on_client(values.to_vec(), &[]).inputs;
        inputs.into_iter().map(|input| super::rows_behind(self.graph, input).unwrap_or(input)).collect()
    }

    /// Notes all that is read by anything but a server op.
    fn note_reads(&mut self, results: &[Value]) {
        let mut reads: Vec<_> = results.iter().map(|&result| (result, END)).collect();
        for (&level, draft) in &self.stages {
            let fixed = draft
                .aggregations
                .iter()
                .flat_map(|&position| super::Operands::of(self.graph, position).fixed());
            let values: Vec<_> = self.work(draft).inputs.into_iter().chain(fixed).collect();
            reads.extend(self.sources(&values).into_iter().map(|value| (value, (level, Part::Prepare))));
        }
        for (&level, positions) in &self.controls {
            for operands in positions.iter().map(|&position| &self.graph.nodes()[position].operands) {
                let values = self.sources(operands).into_iter().chain(operands.iter().copied());
                reads.extend(values.map(|value| (value, (level, Part::Control))));
            }
        }
        reads.into_iter().for_each(|(value, time)| self.note_read(value, time));
    }

    fn note_read(&mut self, value: Value, time: Time) {
        let (first, last) = self.reads.entry(value).or_insert((time, time));
        (*first, *last) = (time.min(*first), time.max(*last));
    }

    /// The last time at which the server runs code.
    fn last_time(&self) -> Time {
        let update = self.stages.keys().next_back().map(|&level| (level, Part::Update));
        let after_controls = self.controls.keys().next_back().map(|&level| (level + 1, Part::Server));
        let has_later_stage = |(level, _): Time| update.is_some_and(|(last, _)| last >= level);
        after_controls.filter(|&time| !has_later_stage(time)).or(update).unwrap_or((0, Part::Server))
    }

    /// All the node's readers have their times already.
    fn assign_home(&mut self, position: usize, last: Time) {
        let node = &self.graph.nodes()[position];
        let ready = self.ready.get(&position).copied();
        let first_read = node.results().filter_map(|result| Some(self.reads.get(&result)?.0)).min();
        let home = match (self.graph.role(position), ready) {
            (Role::Server | Role::Aggregate(..), Some(time @ (_, Part::Update))) => time,
            (Role::Server, _) if node.op.has_effect() => {
                let level = self.level(&node.operands);
                (level, if self.stages.contains_key(&level) { Part::Prepare } else { Part::Server })
            }
            (Role::Server, _) => match first_read {
                Some((level, part)) => (level, part.min(Part::Server)).min(last),
                None => return,
            },
            _ => return,
        };
        // Within a stage, values travel in the carry.
        let end = (home.0, home.1.max(Part::Update));
        let is_read_later = |result: &Value| self.reads.get(result).is_some_and(|&(_, last)| last > end);
        let duties = self.duties.entry(home).or_default();
        duties.exports.extend(node.results().filter(is_read_later));
        if matches!(self.graph.role(position), Role::Server) {
            duties.effects.extend(node.op.has_effect().then_some(position));
            self.homes.insert(position, home);
            // Each function has its own copy of a constant.
            let graph = self.graph;
            let computed = node.operands.iter().filter(|&&operand| graph.constant(operand).is_none());
            computed.for_each(|&operand| self.note_read(operand, home));
        }
    }
}
