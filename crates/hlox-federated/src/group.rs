//! Merges independent intrinsics of one kind into one with several operands and results.

use hlox_ir::{Builder, Function, Node, Op, Region, Value, Values};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::decompose::{build, convert};
use crate::error::{Error, Result};
use crate::inline::{copy_node, expose_intrinsics, inline, take};
use crate::occurrences::Census;
use crate::{Fold, Intrinsic, Kind};

/// Merges the intrinsics that are of one kind, wait for equally many aggregations, and do not depend on
/// each other. Groups follow their first members, members keep their order, and the function means the
/// same. Loops and branches are grouped within. If there is nothing to merge, nothing changes.
pub fn group(function: &Region) -> Result<Region> {
    Grouper { census: Census::new(&[]), done: FxHashMap::default() }.function(function)
}

struct Grouper {
    census: Census<'static>,
    done: FxHashMap<Region, Region>,
}

/// How far into the program a node is. Two intrinsics of one kind and rank have no path between them.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Rank {
    /// The most aggregations on a path to it.
    level: usize,
    /// The most maps on such a path since the last of them.
    maps: usize,
}

/// Nodes with equal keys merge.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Alone(usize),
    /// The last field is the size of the cohort.
    Shared(Kind, Rank, Option<usize>),
}

impl Grouper {
    fn function(&mut self, original: &Region) -> Result<Region> {
        if let Some(done) = self.done.get(original) {
            return Ok(done.clone());
        }
        let function = expose_intrinsics(original, &mut self.census)?;
        let groups = self.groups(&function)?;
        let mut has_changed = groups.len() < function.nodes().len();
        let grouped = build(function.parameter_types().to_vec(), |b, arguments| {
            let mut copies: FxHashMap<_, _> = function.parameters().zip(arguments.iter().copied()).collect();
            for group in in_dependency_order(&function, &groups)? {
                let members: Vec<_> = group.iter().map(|&position| &function.nodes()[position]).collect();
                let operands =
                    |node: &Node| node.operands.iter().map(|operand| copies[operand]).collect::<Values>();
                let results = if let [node] = members[..] {
                    let regrouped = self.within(node)?;
                    has_changed |= regrouped.op != node.op;
                    copy_node(b, &regrouped, &operands(node))?
                } else {
                    merge(b, &function, &members, operands).map_err(|error| error.at(&members[0].location))?
                };
                copies.extend(members.iter().flat_map(|node| node.results()).zip(results));
            }
            Ok(function.results().iter().map(|result| copies[result]).collect())
        })?;
        let result = if has_changed { grouped } else { original.clone() };
        self.done.insert(original.clone(), result.clone());
        Ok(result)
    }

    fn is_federated_control(&mut self, node: &Node) -> bool {
        matches!(node.op, Op::While { .. } | Op::Case(_)) && self.census.is_within(node)
    }

    /// The node with its loop body or branches grouped.
    fn within(&mut self, node: &Node) -> Result<Node> {
        let mut node = node.clone();
        if self.is_federated_control(&node) {
            let regions: Vec<_> =
                node.op.regions().iter().map(|region| self.function(region)).collect::<Result<_>>()?;
            let mut regions = regions.into_iter();
            node.op = node.op.map_regions(|_| regions.next().expect("each region was grouped"));
        }
        Ok(node)
    }

    /// Every node's position, in groups that are ordered by their first members.
    fn groups(&mut self, function: &Function) -> Result<Vec<Vec<usize>>> {
        let mut groups = IndexMap::<Key, Vec<usize>>::new();
        let mut ranks: Vec<Rank> = Vec::new();
        for (position, (node, needs)) in function.nodes().iter().zip(dependencies(function)).enumerate() {
            let rank = needs.iter().map(|&earlier| ranks[earlier]).max().unwrap_or_default();
            let key = match Intrinsic::of(function, node)? {
                // Merging would interleave effects, or blur which results get noise.
                Some(_) if node.op.has_effect() => Key::Alone(position),
                None | Some(Intrinsic::Sum { noise: Some(_) }) => Key::Alone(position),
                Some(intrinsic) => Key::Shared(intrinsic.kind(), rank, cohort(&intrinsic, function, node)),
            };
            groups.entry(key).or_default().push(position);
            ranks.push(match Kind::of(node) {
                Some(Kind::Map) => Rank { maps: rank.maps + 1, ..rank },
                kind if kind.is_some_and(Kind::is_aggregation) || self.is_federated_control(node) => {
                    Rank { level: rank.level + 1, maps: 0 }
                }
                _ => rank,
            });
        }
        Ok(groups.into_values().collect())
    }
}

fn cohort(intrinsic: &Intrinsic, function: &Function, node: &Node) -> Option<usize> {
    match *intrinsic {
        Intrinsic::Broadcast { clients } | Intrinsic::Map { clients, .. } => Some(clients),
        Intrinsic::NumClients { .. } => None,
        Intrinsic::Sum { .. } | Intrinsic::Aggregate(_) => {
            function.ty(*node.operands.last()?).dims.first().copied()
        }
    }
}

/// For each node, the positions of those that it must follow: its operands', and an effect's predecessor.
fn dependencies(function: &Function) -> Vec<Vec<usize>> {
    let mut last_effect = None;
    let of_node = |(position, node): (usize, &Node)| {
        let effect = if node.op.has_effect() { last_effect.replace(position) } else { None };
        node.operands
            .iter()
            .filter_map(|&operand| function.producer_position(operand))
            .chain(effect)
            .collect()
    };
    function.nodes().iter().enumerate().map(of_node).collect()
}

/// The groups in their own order, except that what a group needs is moved before it.
fn in_dependency_order<'g>(function: &Function, groups: &'g [Vec<usize>]) -> Result<Vec<&'g [usize]>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        Open,
        Done,
    }
    let needs = dependencies(function);
    let mut group_of = vec![0; needs.len()];
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&position| group_of[position] = number);
    }
    let (mut order, mut marks) = (Vec::new(), vec![Mark::New; groups.len()]);
    let mut pending: Vec<_> = (0..groups.len()).rev().map(|number| (number, false)).collect();
    while let Some((number, needs_are_done)) = pending.pop() {
        match marks[number] {
            Mark::Open if needs_are_done => {
                marks[number] = Mark::Done;
                order.push(&groups[number][..]);
            }
            Mark::Open => {
                let message =
                    "a client value reaches the server without an aggregation. Use fed.sum or fed.aggregate";
                return Err(Error::new(message).at(&function.nodes()[groups[number][0]].location));
            }
            Mark::New => {
                marks[number] = Mark::Open;
                pending.push((number, true));
                let earlier = groups[number].iter().flat_map(|&position| &needs[position]);
                pending.extend(earlier.rev().map(|&position| (group_of[position], false)));
            }
            Mark::Done => {}
        }
    }
    Ok(order)
}

/// Adds one intrinsic that gives the results of all `members` in turn.
fn merge(
    b: &mut Builder,
    function: &Function,
    members: &[&Node],
    operands: impl Fn(&Node) -> Values,
) -> Result<Values> {
    b.location.clone_from(&members[0].location);
    let intrinsics = members.iter().filter_map(|node| Intrinsic::of(function, node).transpose());
    let intrinsics: Vec<_> = intrinsics.collect::<Result<_>>()?;
    // Like members' operands stand together: all the shared values, then all the zeros, then the rest.
    let mut sections: [Vec<Value>; 3] = Default::default();
    let (mut maps, mut folds) = (Vec::new(), Vec::new());
    for (node, intrinsic) in members.iter().zip(&intrinsics) {
        let (shared, state) = match intrinsic {
            Intrinsic::Map { shared, function, .. } => {
                maps.push((function, vec![*shared]));
                (*shared, 0)
            }
            Intrinsic::Aggregate(fold) => {
                folds.push(fold);
                (fold.shared, fold.state)
            }
            _ => (0, 0),
        };
        let mut operands = &operands(node)[..];
        sections[0].extend(take(&mut operands, shared));
        sections[1].extend(take(&mut operands, state));
        sections[2].extend(operands);
    }
    let merged = match intrinsics[0] {
        Intrinsic::Map { clients, .. } => {
            Intrinsic::Map { clients, shared: sections[0].len(), function: side_by_side(&maps)? }
        }
        Intrinsic::Aggregate(_) => Intrinsic::Aggregate(Fold::side_by_side(&folds)?),
        Intrinsic::NumClients { .. } => return merge_counts(b, function, members),
        ref plain => plain.clone(),
    };
    merged.emit(b, &sections.concat())
}

/// One count serves all, in each member's type.
fn merge_counts(b: &mut Builder, function: &Function, members: &[&Node]) -> Result<Values> {
    let count = copy_node(b, members[0], &[])?[0];
    let results = members.iter().flat_map(|node| node.results());
    results.map(|result| convert(b, count, function.ty(result).element)).collect()
}

impl Fold {
    /// The fold that runs all of `folds` at once.
    pub(crate) fn side_by_side(folds: &[&Fold]) -> Result<Fold> {
        let join = |function: fn(&Fold) -> &Region| {
            side_by_side(
                &folds.iter().map(|fold| (function(fold), vec![fold.shared, fold.state])).collect::<Vec<_>>(),
            )
        };
        Ok(Fold {
            shared: folds.iter().map(|fold| fold.shared).sum(),
            state: folds.iter().map(|fold| fold.state).sum(),
            accumulate: join(|fold| &fold.accumulate)?,
            merge: join(|fold| &fold.merge)?,
            report: join(|fold| &fold.report)?,
        })
    }
}

/// One function that runs several. Each comes with the lengths of its parameters' sections but the last.
/// The joint function takes every first section, then every second, and so on.
fn side_by_side(functions: &[(&Region, Vec<usize>)]) -> Result<Region> {
    let section_count = functions.first().map_or(0, |(_, lengths)| lengths.len() + 1);
    let (mut types, mut owners) = (Vec::new(), Vec::new());
    for section in 0..section_count {
        for (owner, (function, lengths)) in functions.iter().enumerate() {
            let rest = function.parameter_types().iter().skip(lengths[..section].iter().sum());
            types.extend(rest.take(lengths.get(section).copied().unwrap_or(usize::MAX)).cloned());
            owners.resize(types.len(), owner);
        }
    }
    build(types, |b, arguments| {
        let mut own = vec![Values::new(); functions.len()];
        owners.iter().zip(arguments).for_each(|(&owner, &argument)| own[owner].push(argument));
        let mut results = Values::new();
        for ((function, _), arguments) in functions.iter().zip(own) {
            results.extend(inline(b, function, &arguments)?);
        }
        Ok(results)
    })
}
