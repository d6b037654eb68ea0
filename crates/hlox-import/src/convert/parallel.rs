//! `interpreter.run_parallel`: a grid of communicating processes, woven into one function.
//!
//! If all run one program, that is replicated. Otherwise each is copied node by node until it needs what
//! another has not yet sent. A collective then is plain data movement among the values of the processes.

use std::collections::VecDeque;

use hlox_ir::{
    Builder, Collective, CollectiveKind, ElementType, Module, Node, Op, Region, TensorType, Transfer,
    TransferKind, Value, Values,
};
use hlox_spmd::Grid;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::build::Build;
use super::loops::fold_arrays;
use super::{Importer, Site};
use crate::error::{Result, bail, ensure, error};
use crate::syntax::Attr;

/// The most processes in a grid. A collective costs the square of its group's size.
const MAX_PROCESSES: usize = 256;

struct Process {
    program: Region,
    next_node: usize,
    /// What each value of the program has become.
    values: Vec<Value>,
}

struct Weaver<'b> {
    builder: &'b mut Builder,
    grid: Grid,
    /// The operands that a process has given to each of its uses of a collective, and how many are done.
    posts: FxHashMap<(usize, Meeting), (Vec<Values>, usize)>,
    post_count: usize,
    channels: FxHashMap<i64, VecDeque<Values>>,
    infeed: VecDeque<Values>,
}

/// The channel and the groups, by which the processes' collectives are paired.
type Meeting = (Option<i64>, Vec<Vec<i64>>);

pub fn run_parallel<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let rows =
        site.get("programs", |rows| rows.as_list()?.iter().map(Attr::as_list).collect::<Result<Vec<_>>>())?;
    let (replicas, partitions) = (rows.len(), rows.first().map_or(0, |row| row.len()));
    ensure!(rows.iter().all(|row| row.len() == partitions), "the programs must form a rectangle");
    ensure!(
        replicas * partitions <= MAX_PROCESSES,
        "there are more than the limit of {MAX_PROCESSES} processes"
    );

    let (mut processes, mut arguments) = (Vec::new(), &site.operands[..]);
    for name in rows.into_iter().flatten() {
        let program = importer.flat_function(name.as_bytes()?)?;
        let own = arguments
            .split_off(..program.parameters().len())
            .ok_or_else(|| error!("an operand is missing"))?;
        ensure!(importer.types_of(own) == program.parameter_types(), "the operands do not fit {name}");
        processes.push(Process { program, next_node: 0, values: own.into() });
    }
    ensure!(arguments.is_empty(), "there are more operands than the programs take");
    let grid = Grid::new(replicas, partitions)?;
    let first = &processes[0].program;
    if processes.iter().all(|process| process.program == *first) && !contains(first, &is_feed) {
        return replicated(&mut importer.scope.builder, grid, &processes);
    }
    let mut infeed = VecDeque::new();
    for name in site.optional("infeed", Attr::as_list)?.unwrap_or_default() {
        let source = Op::Call(importer.function(name.as_bytes()?)?);
        infeed.push_back(importer.scope.builder.add(source, &[])?);
    }

    let (builder, posts, channels) =
        (&mut importer.scope.builder, FxHashMap::default(), FxHashMap::default());
    Weaver { builder, grid, posts, post_count: 0, channels, infeed }.run(&mut processes)?;
    Ok(processes.iter().flat_map(|process| process.translate(process.program.results())).collect())
}

fn replicated(builder: &mut Builder, grid: Grid, processes: &[Process]) -> Result<Values> {
    let program = &processes[0].program;
    let module = Module { name: String::new(), main: program.clone(), donations: Vec::new() };
    let (Module { main, .. }, placement) = hlox_spmd::replicate(&module, grid)?;
    let mut arguments = Values::new();
    for (position, tiling) in placement.parameters.iter().enumerate() {
        let parts =
            processes.iter().map(|process| builder.reshape(process.values[position], &tiling.tile_dims()));
        let parts = parts.collect::<Result<Values>>()?;
        arguments.push(if tiling.counts.is_empty() {
            parts[0]
        } else {
            builder.one(Op::Concatenate { axis: 0 }, &parts)?
        });
    }
    let (wholes, mut results) = (builder.add(Op::Call(main), &arguments)?, Values::new());
    for device in 0..grid.devices() {
        for (&whole, tiling) in wholes.iter().zip(&placement.results) {
            let rows = tiling.tile_dims().first().copied();
            let part =
                rows.map_or(Ok(whole), |rows| builder.slice(whole, 0, device * rows, (device + 1) * rows))?;
            results.push(builder.reshape(part, &tiling.shard.dims)?);
        }
    }
    Ok(results)
}

impl Process {
    fn translate(&self, values: &[Value]) -> Values {
        values.iter().map(|value| self.values[value.number()]).collect()
    }

    fn pending(&self) -> Option<&Node> {
        self.program.nodes().get(self.next_node)
    }
}

fn contains(region: &Region, is_wanted: &impl Fn(&Op) -> bool) -> bool {
    region.reachable().any(|region| region.nodes().iter().any(|node| is_wanted(&node.op)))
}

fn depends_on_process(op: &Op) -> bool {
    matches!(op, Op::Collective(_) | Op::Transfer(_) | Op::ReplicaId | Op::PartitionId)
}

/// The grid, and not the host, answers these.
fn is_feed(op: &Op) -> bool {
    matches!(op, Op::Transfer(own) if matches!(own.kind, TransferKind::Infeed { .. } | TransferKind::Outfeed { .. }))
}

impl Weaver<'_> {
    fn run(&mut self, processes: &mut [Process]) -> Result<()> {
        while processes.iter().any(|process| process.pending().is_some()) {
            let (posts, mut has_moved) = (self.post_count, false);
            for (id, process) in processes.iter_mut().enumerate() {
                while let Some(node) = process.pending()
                    && let Some(results) = self.step(id, node, &process.translate(&node.operands))?
                {
                    let expected = node.results().map(|value| process.program.ty(value));
                    let fits = results.iter().map(|&value| self.builder.ty(value)).eq(expected);
                    ensure!(fits, "the processes disagree on the types of a {}", node.op.name());
                    process.values.extend(results);
                    process.next_node += 1;
                    has_moved = true;
                }
            }
            ensure!(has_moved || self.post_count > posts, "the processes wait for each other for ever");
        }
        Ok(())
    }

    /// The node's results, unless the process must wait.
    fn step(&mut self, id: usize, node: &Node, operands: &[Value]) -> Result<Option<Values>> {
        self.builder.location = node.location.clone();
        let mut number =
            |number: usize| self.builder.integer(TensorType::scalar(ElementType::U32), number as i128);
        Ok(Some(match &node.op {
            Op::ReplicaId => smallvec![number(self.grid.replica(id))?],
            Op::PartitionId => smallvec![number(self.grid.partition(id))?],
            Op::Collective(collective) => return self.collective(id, collective, operands),
            Op::Transfer(transfer) => return self.transfer(transfer, operands),
            op if op.regions().into_iter().any(|region| contains(region, &depends_on_process)) => {
                bail!("processes can communicate inside a {} only if all run one program", op.name())
            }
            op => self.builder.add_annotated(op.clone(), operands, node.annotations.clone())?,
        }))
    }

    fn transfer(&mut self, transfer: &Transfer, operands: &[Value]) -> Result<Option<Values>> {
        let (arrays, token) = operands.split_at(operands.len() - 1);
        let received = match &transfer.kind {
            TransferKind::Send { pairs, .. } | TransferKind::Receive { pairs, .. } if !pairs.is_empty() => {
                bail!("send and recv can have source_target_pairs only if all processes run one program")
            }
            TransferKind::Send { channel, .. } => {
                self.channels.entry(channel.handle).or_default().push_back(arrays.into());
                Some(Values::new())
            }
            TransferKind::Receive { channel, .. } => {
                self.channels.entry(channel.handle).or_default().pop_front()
            }
            TransferKind::Infeed { .. } => {
                Some(self.infeed.pop_front().ok_or_else(|| error!("the infeed is empty"))?)
            }
            TransferKind::Outfeed { .. } => Some(Values::new()),
        };
        Ok(received.map(|arrays| arrays.into_iter().chain(token.iter().copied()).collect()))
    }

    fn collective(
        &mut self,
        id: usize,
        collective: &Collective,
        operands: &[Value],
    ) -> Result<Option<Values>> {
        let meeting = (collective.channel.map(|channel| channel.handle), collective.groups.clone());
        let (posted, done) = self.posts.entry((id, meeting.clone())).or_default();
        let turn = *done;
        if posted.len() == turn {
            posted.push(operands.into());
            self.post_count += 1;
        }
        let sources = self.sources(id, collective)?;
        let post = |&source: &usize| self.posts.get(&(source, meeting.clone()))?.0.get(turn).cloned();
        let Some(posts) = sources.iter().map(post).collect::<Option<Vec<_>>>() else { return Ok(None) };
        ensure!(
            posts.iter().all(|post| post.len() == operands.len()),
            "the processes disagree on a collective"
        );
        self.posts.entry((id, meeting)).or_default().1 += 1;

        let rank = sources.iter().position(|&source| source == id).unwrap_or(0);
        let result = |(position, &own): (usize, &Value)| {
            let arrays: Vec<_> = posts.iter().map(|post| post[position]).collect();
            exchange(self.builder, collective, own, &arrays, rank)
        };
        operands.iter().enumerate().map(result).collect::<Result<_>>().map(Some)
    }

    /// The processes whose operands make up the result of process `id`, in order.
    fn sources(&self, id: usize, collective: &Collective) -> Result<Vec<usize>> {
        let groups = self.grid.groups(collective)?;
        if collective.kind == CollectiveKind::Permute {
            return Ok(groups.iter().filter(|pair| pair.get(1) == Some(&id)).map(|pair| pair[0]).collect());
        }
        match (groups.into_iter().find(|group| group.contains(&id)), collective.kind) {
            (group, CollectiveKind::Broadcast) => Ok(group.into_iter().flatten().take(1).collect()),
            (group, _) => group.ok_or_else(|| error!("process {id} is in no group")),
        }
    }
}

/// The result of the process that has position `rank` among those that gave `arrays`.
fn exchange(
    builder: &mut Builder,
    collective: &Collective,
    own: Value,
    arrays: &[Value],
    rank: usize,
) -> Result<Value> {
    let Some(&first) = arrays.first() else { return builder.integer(builder.type_of(own), 0) };
    let combined = match &collective.combiner {
        Some(combiner) => fold_arrays(builder, combiner, arrays)?,
        None => first,
    };
    match collective.kind {
        CollectiveKind::AllReduce | CollectiveKind::Permute | CollectiveKind::Broadcast => Ok(combined),
        CollectiveKind::AllGather { axis, .. } => builder.one(Op::Concatenate { axis }, arrays),
        CollectiveKind::ReduceScatter { axis, size } => {
            builder.slice(combined, axis, rank * size, (rank + 1) * size)
        }
        CollectiveKind::AllToAll { split_axis, concat_axis, split_count } => {
            let size = builder.ty(own).dims[split_axis] / split_count;
            let parts =
                arrays.iter().map(|&array| builder.slice(array, split_axis, rank * size, (rank + 1) * size));
            let parts = parts.collect::<Result<Values>>()?;
            builder.one(Op::Concatenate { axis: concat_axis }, &parts)
        }
    }
}
