//! Turns a placed program into MapReduce form.

mod explain;
mod noise;
mod schedule;
mod stage;

use std::collections::BTreeSet;

use hlox_ir::{Function, Region, Value};
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;
use crate::placement::{Graph, Origin, Role, Scope, at};
use crate::slice::Slice;
use crate::{Action, Block, Code, Fold, Form, Placement, Port, Slot, Stage, Step, place};
use schedule::{Duties, Part, Schedule, Time};

/// Splits `function`, whose parameters have the given placements, into the fewest stages. Loops and
/// branches that hold intrinsics stay loops and branches. It fails if that takes over `max_stages` stages,
/// where one in a loop counts once.
pub fn map_reduce(function: &Function, parameters: &[Placement], max_stages: Option<usize>) -> Result<Form> {
    let placed = place(function, parameters)?;
    let graph = &placed.graph;
    let mut stager = Stager {
        graph,
        data: at(Placement::Clients, &placed.parameters),
        max_stages: max_stages.unwrap_or(usize::MAX),
        noised: noise::may_be_noised(graph),
        repeating: noise::repeating(graph),
        reads_count: false,
        slots: IndexSet::from([graph.count()]),
        functions: IndexSet::new(),
        stages: Vec::new(),
        effects: FxHashMap::default(),
    };
    let inputs = stager.slots(at(Placement::Server, &placed.parameters));
    let main = stager.block(&placed.main, Some(&at(Placement::Clients, &placed.results)))?;
    let ports = |prefix: &str, values: &[(Placement, Value)]| {
        let port = |(position, &(placement, value))| Port {
            name: format!("{prefix}{position}"),
            placement,
            ty: graph.ty(value).clone(),
        };
        values.iter().enumerate().map(port).collect()
    };
    Ok(Form {
        parameters: ports("arg", &placed.parameters),
        results: ports("result", &placed.results),
        cohort: placed.clients(),
        inputs,
        main,
        reads_count: stager.reads_count,
        stages: stager.stages,
        functions: stager.functions.into_iter().collect(),
    })
}

struct Stager<'g> {
    graph: &'g Graph,
    /// The client parameters.
    data: Vec<Value>,
    max_stages: usize,
    /// For each value.
    noised: Vec<bool>,
    repeating: FxHashSet<usize>,
    reads_count: bool,
    /// Numbered by first use, so that dead code leaves no trace in the form.
    slots: IndexSet<Value>,
    functions: IndexSet<Region>,
    stages: Vec<Stage>,
    /// The stage that runs each client op with an effect.
    effects: FxHashMap<usize, usize>,
}

impl<'g> Stager<'g> {
    fn slots(&mut self, values: impl IntoIterator<Item = Value>) -> Vec<Slot> {
        let slots: Vec<_> = values.into_iter().map(|value| Slot(self.slots.insert_full(value).0)).collect();
        self.reads_count |= slots.contains(&Slot::COUNT);
        slots
    }

    fn code(&mut self, function: Region) -> Code {
        Code(self.functions.insert_full(function).0)
    }

    fn block(&mut self, scope: &Scope, client_results: Option<&[Value]>) -> Result<Block> {
        let schedule = Schedule::new(self.graph, scope, client_results);
        let with_duties = schedule.duties.keys().map(|(level, _)| level);
        let levels: BTreeSet<_> =
            with_duties.chain(schedule.stages.keys()).chain(schedule.controls.keys()).collect();
        let mut steps = Vec::new();
        for &level in levels {
            if schedule.stages.contains_key(&level) {
                steps.push(self.stage(&schedule, scope, level)?);
            }
            if let Some(Duties { exports, .. }) = schedule.duties.get(&(level, Part::Server)) {
                let slice = on_server(&schedule, (level, Part::Server), exports.iter().copied().collect());
                let inputs: Vec<_> = slice.inputs.iter().copied().collect();
                let action = Action::Server(self.code(slice.to_function(&inputs)?));
                steps.push(Step {
                    action,
                    inputs: self.slots(inputs),
                    outputs: self.slots(exports.iter().copied()),
                });
            }
            for &position in schedule.controls.get(&level).into_iter().flatten() {
                steps.push(self.control(&schedule, position)?);
            }
        }
        Ok(Block { steps, results: self.slots(scope.results.iter().copied()) })
    }

    fn control(&mut self, schedule: &Schedule, position: usize) -> Result<Step> {
        let node = &self.graph.nodes()[position];
        let (action, own) = match self.graph.role(position) {
            Role::Loop { state, condition, body } => {
                let (own, state) = (state.len(), self.slots(state.iter().copied()));
                (
                    Action::Loop {
                        state,
                        condition: self.block(condition, None)?,
                        body: self.block(body, None)?,
                    },
                    own,
                )
            }
            Role::Branch(scopes) => (
                Action::Branch(scopes.iter().map(|scope| self.block(scope, None)).collect::<Result<_>>()?),
                1,
            ),
            _ => unreachable!("only loops and branches are controls"),
        };
        let mut inputs = self.slots(node.operands[..own].iter().copied());
        // Whatever the blocks read from outside has been given a slot by now.
        let captured =
            schedule.sources(&node.operands[own..]).into_iter().chain(node.operands[own..].iter().copied());
        inputs.extend(
            captured
                .filter_map(|value| self.slots.get_index_of(&value))
                .collect::<BTreeSet<_>>()
                .into_iter()
                .map(Slot),
        );
        Ok(Step { action, inputs, outputs: self.slots(node.results()) })
    }
}

/// The server's code at `time`, with these outputs.
fn on_server<'g>(schedule: &Schedule<'g>, time: Time, outputs: Vec<Value>) -> Slice<'g> {
    let effects = schedule.duties.get(&time).map_or(&[][..], |duties| &duties.effects);
    Slice::new(schedule.graph, outputs, effects, |position| schedule.homes.get(&position) == Some(&time))
}

/// If `value` is a client's own row of a server array, that array.
fn rows_behind(graph: &Graph, value: Value) -> Option<Value> {
    let position = graph.producer_position(value)?;
    matches!(graph.role(position), Role::Row).then(|| graph.nodes()[position].operands[0])
}

/// An aggregation, with its operands by purpose.
struct Operands<'g> {
    fold: &'g Fold,
    origin: Origin,
    shared: &'g [Value],
    zero: &'g [Value],
    own: &'g [Value],
}

impl<'g> Operands<'g> {
    fn of(graph: &'g Graph, position: usize) -> Self {
        let Role::Aggregate(fold, origin) = graph.role(position) else {
            unreachable!("a stage lists only aggregations")
        };
        let (shared, rest) = graph.nodes()[position].operands.split_at(fold.shared);
        let (zero, own) = rest.split_at(fold.state);
        Self { fold, origin: *origin, shared, zero, own }
    }

    /// The operands that come from the server.
    fn fixed(self) -> impl Iterator<Item = Value> {
        self.shared.iter().chain(self.zero).copied()
    }
}
