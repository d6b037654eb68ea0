//! A group of nests: the size of its tasks, and the memory that they need.

use rustc_hash::FxHashMap;

use super::join::Footprint;
use super::member::{MAX_SERIAL_POINTS, Member};
use crate::arena::{self, Lifetime};
use crate::axes::gcd;
use crate::schedule::Scheduled;
use crate::task::{BufferList, Buffers};
use crate::{BufferId, Index, Mode, Nest, Schedule, partials};

/// Less work than this is not worth waking another core for.
const PARALLEL_CYCLES: f64 = 24_000.0;
pub(super) const TASK_CYCLES: f64 = 6_000.0;
/// The least work that makes a call to one member of a group cheap in comparison.
const MEMBER_CYCLES: f64 = 600.0;
/// Data that one core's cache would not hold costs another core no more to fetch.
const BEYOND_CACHE_BYTES: usize = 1 << 20;
const MOVED_BYTES_PER_CYCLE: f64 = 4.0;
const MAX_TASKS: usize = 512;

/// Nests that run one after another on each tile.
pub(crate) struct Group {
    pub members: Vec<Member>,
    /// Each member's tiled axis is this many equal parts.
    pub units: usize,
    /// Units in one task.
    pub tile: usize,
    /// Buffers with one part per task.
    pub partials: BufferList,
    /// Buffers that nothing outside the group touches.
    pub internal: BufferList,
}

impl Group {
    pub(super) fn single(scheduled: Scheduled, buffers: &Buffers) -> Self {
        let member = Member::new(scheduled, buffers);
        let units = member.extent() / member.grain();
        Self {
            members: vec![member],
            units,
            tile: units,
            partials: BufferList::new(),
            internal: BufferList::new(),
        }
    }

    pub fn tasks(&self) -> usize {
        self.units.div_ceil(self.tile)
    }

    /// The most equal parts that another group could share. A product can only share whole matrices.
    pub(super) fn shared_units(&self) -> usize {
        self.members.iter().fold(self.units, |units, member| gcd(units, member.nest().span(member.rows)))
    }

    pub(super) fn cycles(&self) -> f64 {
        self.members.iter().map(|member| member.scheduled.cycles).sum()
    }

    /// Whether `new` may take the memory of `old` while the group writes the one and reads the other.
    pub fn may_overwrite(&self, old: BufferId, new: BufferId, buffers: &Buffers) -> bool {
        let nests = || self.members.iter().map(|member| member.nest());
        let Some(writer) = nests().position(|nest| nest.stores.iter().any(|store| store.buffer == new))
        else {
            return false;
        };
        let reads_old = |nest: &Nest| nest.loads().any(|(buffer, _)| buffer == old);
        let stays_in_tile = || {
            let footprint = Footprint::of(self, buffers);
            footprint.loads.get(&old) == Some(&true) && footprint.stores[&new]
        };
        buffers[old].element.bytes() == buffers[new].element.bytes()
            && !self.partials.contains(&new)
            && self.members[writer].nest().may_overwrite(old, new)
            && !nests().skip(writer + 1).any(reads_old)
            && (!nests().take(writer).any(reads_old) || self.tasks() == 1 || stays_in_tile())
    }

    /// Where one tile of each internal buffer lies in a task's scratch memory, and the size of that.
    pub fn scratch_layout(&self, buffers: &Buffers) -> (Vec<usize>, usize) {
        let unused = |&buffer: &BufferId| Lifetime {
            start: usize::MAX,
            end: 0,
            bytes: buffers[buffer].bytes() / self.units * self.tile,
        };
        let mut blocks: Vec<_> = self.internal.iter().map(unused).collect();
        for (position, Member { scheduled: Scheduled { nest, .. }, .. }) in self.members.iter().enumerate() {
            let touched =
                nest.loads().map(|(buffer, _)| buffer).chain(nest.stores.iter().map(|store| store.buffer));
            for block in touched.filter_map(|buffer| self.internal.binary_search(&buffer).ok()) {
                (blocks[block].start, blocks[block].end) = (blocks[block].start.min(position), position);
            }
        }
        // A product has the start for its panels.
        let own = |member: &Member| match &member.scheduled.schedule {
            Schedule::Product(product) => product.scratch_bytes(member.nest()),
            _ => 0,
        };
        let start = self.members.iter().map(own).max().unwrap_or(0).next_multiple_of(arena::ALIGNMENT);
        let (offsets, bytes) = arena::pack(&blocks);
        // A whole vector may be loaded where only its first lanes belong to the tile.
        let end = start + if bytes == 0 { 0 } else { bytes + arena::ALIGNMENT };
        (offsets.into_iter().map(|offset| start + offset).collect(), end)
    }

    pub(super) fn choose_tile(&mut self, buffers: &Buffers) {
        let cycles = self.cycles();
        let splits_reduction = self.members.iter().any(Member::splits_reduction);
        let nest = self.members[0].nest();
        let is_long_sum = splits_reduction && nest.span(nest.serial) > MAX_SERIAL_POINTS / 8;
        if cycles < PARALLEL_CYCLES && !(is_long_sum && cycles > TASK_CYCLES) {
            return;
        }
        let task_cycles = TASK_CYCLES.max(MEMBER_CYCLES * self.members.len() as f64);
        let mut tile = (task_cycles / cycles * self.units as f64).ceil() as usize;
        if self.members.len() == 1 && !splits_reduction {
            tile = tile.max(self.units / MAX_TASKS);
        }
        if self.members.iter().any(|member| member.axis.is_some()) {
            tile = tile.next_power_of_two();
        }
        for member in &self.members {
            let is_heavy = member.scheduled.cycles * 16.0 > cycles;
            let is_transpose = matches!(member.scheduled.schedule, Schedule::Transpose { .. });
            if is_heavy || is_transpose {
                tile = tile
                    .max(member.alignment(self.units, 16))
                    .max(member.alignment(self.units, 64).min(tile * 4));
            }
            if member.splits_reduction() {
                // Partial results should be few beside the terms.
                let least = (16 * self.units).div_ceil(member.extent());
                tile = tile.max(least.max(self.units / member.most_parts(buffers)).next_power_of_two());
            }
            if member.nest().mode == Mode::Scatter {
                // Every task reads all the indices, and narrow ones would share cache lines.
                tile = tile.max(member.alignment(self.units, 128));
            }
        }
        self.tile = tile.min(self.units);
    }

    /// Makes members that reduce along the tiled axis store partial results, and returns the nests
    /// that combine those.
    pub(super) fn split_reductions(&mut self, buffers: &mut Buffers) -> Vec<Nest> {
        let tasks = self.tasks();
        let split = |member: &mut Member| {
            let nest = &mut member.scheduled.nest;
            let combining = partials::store_partials(nest, tasks, buffers);
            self.partials
                .extend(nest.stores.iter().filter(|store| nest.is_final(store)).map(|store| store.buffer));
            combining
        };
        self.members.iter_mut().filter(|member| tasks > 1 && member.splits_reduction()).map(split).collect()
    }

    /// Whether threads would gain more than it costs to move the data between their caches. What
    /// `is_spread` over them already would have to move if they did not share the work.
    pub fn is_worth_sharing(&self, buffers: &Buffers, is_spread: impl Fn(BufferId) -> bool) -> bool {
        let nests = || self.members.iter().map(Member::nest);
        let extent = |nest: &Nest, buffer: BufferId, offset: &Index| {
            (buffer, nest.span(offset.axes()).min(buffers[buffer].count) * buffers[buffer].element.bytes())
        };
        let is_outside = |(buffer, _): &(BufferId, usize)| !self.internal.contains(buffer);
        let loads =
            nests().flat_map(|nest| nest.loads().map(move |(buffer, offset)| extent(nest, buffer, offset)));
        let stores = nests()
            .flat_map(|nest| nest.stores.iter().map(move |store| extent(nest, store.buffer, &store.offset)));
        let loaded: FxHashMap<_, _> = loads.filter(is_outside).collect();
        let touched =
            loaded.values().sum::<usize>() + stores.filter(is_outside).map(|(_, bytes)| bytes).sum::<usize>();
        let moved: f64 = loaded
            .iter()
            .map(|(&buffer, &bytes)| bytes as f64 * if is_spread(buffer) { -1.0 } else { 1.0 })
            .sum();
        touched >= BEYOND_CACHE_BYTES
            || self.cycles() >= PARALLEL_CYCLES + moved.max(0.0) / MOVED_BYTES_PER_CYCLE
    }
}
