//! Collectives, and transfers between devices or with the host.

use hlox_ir::{
    Attribute, BinaryOp, Channel, Collective, CollectiveKind, CustomCall, Dims, ElementType, Op, Region,
    TensorType, Transfer, TransferKind,
};

use super::Tracer;
use super::stacks::Sources;
use crate::Error;
use crate::error::{Result, ensure};
use crate::graph::{Id, Ids, Local};
use crate::spread::Spread;

/// The devices of a collective in which each has one group.
struct Groups {
    /// The shorter groups repeat their first member.
    sources: Sources,
    /// The number of members of each group.
    sizes: Vec<usize>,
    /// Each device's position in its group.
    ranks: Vec<usize>,
}

impl Groups {
    fn new(mut lists: Vec<Vec<usize>>, devices: usize) -> Result<Self> {
        let (mut list_of, mut ranks) = (vec![usize::MAX; devices], vec![0; devices]);
        for (number, list) in lists.iter().enumerate() {
            list.iter()
                .enumerate()
                .for_each(|(rank, &device)| (list_of[device], ranks[device]) = (number, rank));
        }
        if let Some(device) = list_of.iter().position(|&list| list == usize::MAX) {
            return Err(Error(format!("it can never complete: device {device} is in none of its groups")));
        }
        let sizes: Vec<_> = lists.iter().map(Vec::len).collect();
        let longest = sizes.iter().copied().max().unwrap_or(0);
        lists.iter_mut().for_each(|list| list.resize(longest, list[0]));
        Ok(Self { sources: Sources { lists, list_of }, sizes, ranks })
    }

    fn longest(&self) -> usize {
        self.sources.lists[0].len()
    }

    fn are_equal(&self) -> bool {
        self.sizes.iter().all(|&size| size == self.longest())
    }
}

/// One tile along each axis but `axis`.
fn tiles_along(axis: usize, count: usize, rank: usize) -> Dims {
    (0..rank).map(|own| if own == axis { count } else { 1 }).collect()
}

impl Tracer<'_> {
    pub(super) fn collective(&mut self, collective: &Collective, operands: &[Id]) -> Result<Ids> {
        let (lists, active) = (self.grid.groups(collective)?, self.frame.active);
        if let CollectiveKind::Permute | CollectiveKind::Broadcast = collective.kind {
            let sources = self.sources(&lists, collective.kind);
            self.require_sources(active, &sources)?;
            return operands.iter().map(|&id| self.route(id, &sources)).collect();
        }
        let groups = Groups::new(lists, self.grid.devices())?;
        if let Some(active) = active {
            let idle = self.not(active)?;
            let members = self.collect(idle, &groups.sources)?;
            let is_missing =
                self.fold_rows(members, &Region::binary(BinaryOp::Or, ElementType::Bool)?, None)?;
            self.fail_if_waiting(is_missing)?;
        }
        let combiner =
            collective.combiner.as_ref().map(|own| self.plain.op(&Op::Call(own.clone()))).transpose()?;
        let combiner = combiner.as_ref().map(|(call, _)| call.regions()[0]);
        operands.iter().map(|&id| self.exchange(id, collective.kind, combiner, &groups)).collect()
    }

    fn exchange(
        &mut self,
        id: Id,
        kind: CollectiveKind,
        combiner: Option<&Region>,
        groups: &Groups,
    ) -> Result<Id> {
        let (dims, count) = (self.ty(id).dims.clone(), groups.longest());
        let fits = match kind {
            CollectiveKind::AllGather { axis, size } => size == dims[axis] * count,
            CollectiveKind::ReduceScatter { axis, size } => size * count == dims[axis],
            CollectiveKind::AllToAll { split_count, .. } => split_count == count,
            _ => true,
        };
        ensure!(
            fits && (groups.are_equal() || kind == CollectiveKind::AllReduce),
            "its result does not fit groups of {:?} devices",
            groups.sizes
        );
        let mut rows = self.collect(id, &groups.sources)?;
        if let Some(combiner) = combiner {
            let present = (!groups.are_equal()).then(|| self.members(groups)).transpose()?;
            rows = self.fold_rows(rows, combiner, present)?;
        }
        let along = |axis: usize| tiles_along(axis, count, dims.len());
        match kind {
            CollectiveKind::AllGather { axis, .. } => self.join_rows(rows, &along(axis)),
            CollectiveKind::ReduceScatter { axis, .. } => self.tile(rows, &along(axis), &groups.ranks),
            CollectiveKind::AllToAll { split_axis, concat_axis, .. } => {
                let parts =
                    self.tile(rows, &tiles_along(split_axis + 1, count, dims.len() + 1), &groups.ranks)?;
                self.join_rows(parts, &along(concat_axis))
            }
            _ => Ok(rows),
        }
    }

    /// Which of its sources each device has in its group.
    fn members(&mut self, groups: &Groups) -> Result<Id> {
        let sizes: Vec<_> = groups.sources.list_of.iter().map(|&list| groups.sizes[list]).collect();
        let spread = self.spreads.by_key(&sizes);
        let flags = |&device: &usize| {
            let size = sizes[device];
            (0..groups.longest()).map(move |rank| usize::from(rank < size))
        };
        let rows: Vec<_> = self.spreads.first_devices(spread).iter().flat_map(flags).collect();
        self.constant_rows(&TensorType::new(ElementType::Bool, &[groups.longest()]), &rows, spread)
    }

    /// The first of each list is the source of the others, and in a broadcast its own.
    fn sources(&self, lists: &[Vec<usize>], kind: CollectiveKind) -> Vec<Option<usize>> {
        let mut sources = vec![None; self.grid.devices()];
        for list in lists {
            let targets = &list[usize::from(kind == CollectiveKind::Permute)..];
            targets.iter().for_each(|&target| sources[target] = Some(list[0]));
        }
        sources
    }

    /// Ends the run if a device needs a source that is not among the `senders`.
    fn require_sources(&mut self, senders: Option<Id>, sources: &[Option<usize>]) -> Result<()> {
        let Some(senders) = senders else { return Ok(()) };
        let idle = self.not(senders)?;
        let is_missing = self.route(idle, sources)?;
        self.fail_if_waiting(is_missing)
    }

    fn fail_if_waiting(&mut self, is_missing: Id) -> Result<()> {
        let message = "a collective can never complete: a device waits in it for another that took a \
                       different branch, or has left the loop";
        let mut call = CustomCall { has_side_effect: true, ..CustomCall::new(CustomCall::FAIL, Vec::new()) };
        call.config.insert("message".into(), Attribute::Bytes(message.into()));
        let is_stuck = self.masked(is_missing, self.frame.active)?;
        let is_any_stuck = self.any(is_stuck)?;
        self.only_if(is_any_stuck, call.into(), &[], Spread::UNIFORM).map(drop)
    }

    /// A send only leaves its arrays for the next recv on its channel, which routes them.
    pub(super) fn transfer(&mut self, transfer: &Transfer, operands: &[Id]) -> Result<Ids> {
        let (arrays, token) = operands.split_at(operands.len() - 1);
        let mut results = match &transfer.kind {
            TransferKind::Send { channel, is_host: false, .. } => {
                let active = self.frame.active;
                self.frame.sent.entry(channel.handle).or_default().push_back((arrays.into(), active));
                Ids::new()
            }
            TransferKind::Receive { channel, is_host: false, pairs } => {
                self.receive(*channel, pairs, &transfer.received)?
            }
            _ => return self.with_host(transfer, arrays, token[0]),
        };
        results.push(token[0]);
        Ok(results)
    }

    fn receive(&mut self, channel: Channel, pairs: &[Vec<i64>], types: &[TensorType]) -> Result<Ids> {
        let sent = self.frame.sent.get_mut(&channel.handle).and_then(|queue| queue.pop_front());
        let Some((arrays, senders)) = sent else {
            let handle = channel.handle;
            return Err(Error(format!(
                "it can never complete: no send on channel {handle} precedes it in its loop body or function"
            )));
        };
        ensure!(arrays.iter().map(|&id| self.ty(id)).eq(types), "its types are not those that were sent");
        let permute = Collective {
            kind: CollectiveKind::Permute,
            groups: pairs.to_vec(),
            channel: Some(channel).filter(|channel| channel.handle > 0),
            use_global_device_ids: false,
            combiner: None,
        };
        let sources = match pairs {
            [] => (0..self.grid.devices()).map(Some).collect(),
            _ => self.sources(&self.grid.groups(&permute)?, permute.kind),
        };
        self.require_sources(senders, &sources)?;
        arrays.into_iter().map(|id| self.route(id, &sources)).collect()
    }

    /// The devices make one transfer together, of arrays that have a row for each.
    fn with_host(&mut self, transfer: &Transfer, arrays: &[Id], token: Id) -> Result<Ids> {
        ensure!(
            self.frame.active.is_none(),
            "a transfer with the host must be reached by all devices together"
        );
        let (scope, mut operands, mut stacked) = (self.scope, Ids::new(), transfer.clone());
        for &id in arrays {
            let rows = self.refine(id, scope)?;
            operands.push(self.restack(rows, &self.local(rows).stack().dims, Spread::UNIFORM)?);
        }
        operands.push(token);
        stacked.received.iter_mut().for_each(|ty| *ty = Local::new(ty.clone(), scope).stack());
        if let TransferKind::Infeed { layouts, .. } = &mut stacked.kind {
            layouts.clear();
        }
        let mut results = self.apply(Op::Transfer(Box::new(stacked)), &operands, None, Spread::UNIFORM)?;
        for (result, ty) in results.iter_mut().zip(&transfer.received) {
            *result = self.restack(*result, &ty.dims, scope)?;
        }
        Ok(results)
    }
}
