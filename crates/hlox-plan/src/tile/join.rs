//! Finds the nests that can share their tasks.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::Group;
use super::group::TASK_CYCLES;
use super::member::MIN_UNITS;
use crate::axes::gcd;
use crate::clusters::Clusters;
use crate::order::{Accesses, TaskList};
use crate::task::{BufferList, Buffers, Draft, Task};
use crate::{BufferId, Device, threads};

const MAX_MEMBERS: usize = 200;

/// The buffers that a group touches, and whether it keeps to each unit's own part of them.
#[derive(Default)]
pub(super) struct Footprint {
    pub loads: FxHashMap<BufferId, bool>,
    pub stores: FxHashMap<BufferId, bool>,
    cycles: f64,
}

impl Footprint {
    pub fn of(group: &Group, buffers: &Buffers) -> Self {
        let mut footprint = Footprint { cycles: group.cycles(), ..Footprint::default() };
        for member in &group.members {
            let nest = member.nest();
            for (buffer, offset) in nest.loads() {
                *footprint.loads.entry(buffer).or_insert(true) &= member.is_local(offset, &buffers[buffer]);
            }
            for store in &nest.stores {
                *footprint.stores.entry(store.buffer).or_insert(true) &=
                    member.is_local(&store.offset, &buffers[store.buffer]);
            }
        }
        footprint
    }

    fn feeds_locally(&self, later: &Footprint) -> bool {
        later.loads.iter().all(|(buffer, &local)| self.stores.get(buffer).is_none_or(|&own| own && local))
    }

    fn absorb(&mut self, other: Footprint) {
        other
            .loads
            .into_iter()
            .for_each(|(buffer, local)| *self.loads.entry(buffer).or_insert(true) &= local);
        other
            .stores
            .into_iter()
            .for_each(|(buffer, local)| *self.stores.entry(buffer).or_insert(true) &= local);
        self.cycles += other.cycles;
    }
}

/// Returns how many joins it made.
pub(super) fn form_groups(draft: &mut Draft, device: Device) -> usize {
    let accesses = Accesses::of(draft);
    let buffers = &draft.buffers;
    let mut tasks: Vec<_> = draft.tasks.drain(..).map(Some).collect();
    let footprint = |(task, writes): (&Option<Task>, &BufferList)| match task {
        Some(Task::Group(group)) if group.shared_units() >= if device.is_gpu() { 2 } else { MIN_UNITS } => {
            writes
                .iter()
                .all(|&buffer| buffers[buffer].updated().is_none())
                .then(|| Footprint::of(group, buffers))
        }
        _ => None,
    };
    let mut footprints: Vec<_> = tasks.iter().zip(&accesses.writes).map(footprint).collect();
    let mut clusters = Clusters::default();
    let mut joins = 0;
    for (task, predecessors) in accesses.predecessors.iter().enumerate() {
        clusters.add(predecessors);
        for &earlier in predecessors.iter().rev() {
            let pair = (clusters.leader(earlier), clusters.leader(task));
            let (first, second) = clusters.in_order(pair.0, pair.1);
            let Ok([Some(Task::Group(a)), Some(Task::Group(b))]) = tasks.get_disjoint_mut([first, second])
            else {
                continue;
            };
            let Ok([Some(own), Some(other)]) = footprints.get_disjoint_mut([first, second]) else { continue };
            let units = gcd(a.shared_units(), b.shared_units());
            let (members, cycles) = (a.members.len() + b.members.len(), own.cycles + other.cycles);
            let is_worthwhile = match device {
                Device::Cpu(_) => units >= MIN_UNITS && cycles >= TASK_CYCLES && members <= MAX_MEMBERS,
                Device::Gpu(_) => threads::shares_rows(members, units, cycles),
                Device::Block => false,
            };
            if is_worthwhile && own.feeds_locally(other) && clusters.can_join(first, second) {
                clusters.join(first, second);
                own.absorb(std::mem::take(other));
                a.members.append(&mut b.members);
                (a.units, a.tile) = (units, units);
                tasks[second] = None;
                joins += 1;
            }
        }
    }
    draft.tasks.extend(tasks.into_iter().flatten());
    joins
}

pub(super) fn find_internal_buffers(draft: &mut Draft, device: Device) {
    let accesses = Accesses::of(draft);
    let mut is_result = SecondaryMap::<BufferId, bool>::new();
    draft.results.iter().for_each(|&result| is_result[result] = true);
    for (position, task) in draft.tasks.iter_mut().enumerate() {
        let Task::Group(group) = task else { continue };
        let is_own = |list: &TaskList| list.as_slice() == [position];
        let is_internal = |&buffer: &BufferId| {
            !is_result[buffer] && is_own(&accesses.readers[buffer]) && is_own(&accesses.writers[buffer])
        };
        group.internal = accesses.writes[position].iter().copied().filter(is_internal).collect();
        if device.is_gpu() {
            threads::fit_shared_memory(group, &draft.buffers);
        }
    }
}
