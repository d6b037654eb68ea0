//! Splits large nests into tasks for the threads, and groups nests that can share those tasks.
//!
//! Nests join a group when each row of one needs only the same row of the others. A task then runs
//! all of them over a few rows, and what stays within the group never leaves the cache: softmax,
//! layer norm and their gradients read memory once. A reduction along the tiled axis leaves one
//! partial result per task, which a later nest combines. Tile sizes follow from shapes alone, so
//! results do not depend on the number of threads.

mod group;
mod join;
mod member;

pub(crate) use self::group::Group;
use self::group::TASK_CYCLES;
use self::join::{find_internal_buffers, form_groups};
pub(crate) use self::member::Member;
use crate::schedule::Scheduler;
use crate::task::{Buffers, Draft, Task};
use crate::{Device, Nest, order, threads};

/// Schedules and tiles one nest, as groups of one.
pub(crate) fn standalone<'a>(nest: Nest, device: Device, buffers: &mut Buffers, tasks: &mut Vec<Task<'a>>) {
    for group in singles(nest, device, buffers) {
        finish(group, device, buffers, tasks);
    }
}

fn singles(nest: Nest, device: Device, buffers: &mut Buffers) -> Vec<Group> {
    let scheduled = match device {
        Device::Cpu(target) => {
            let mut scheduler = Scheduler { target, buffers, scheduled: Vec::new() };
            scheduler.add(nest);
            scheduler.scheduled
        }
        Device::Gpu(_) => threads::schedule(nest, buffers),
        Device::Block => vec![threads::in_one_block(nest)],
    };
    scheduled.into_iter().map(|scheduled| Group::single(scheduled, buffers)).collect()
}

fn finish<'a>(mut group: Group, device: Device, buffers: &mut Buffers, tasks: &mut Vec<Task<'a>>) {
    if device.is_gpu() {
        group.tile = threads::choose_tile(&group)
    } else {
        group.choose_tile(buffers)
    }
    let combining = group.split_reductions(buffers);
    tasks.push(Task::Group(group));
    combining.into_iter().for_each(|nest| standalone(nest, device, buffers, tasks));
}

/// Turns every nest into a member of a group. Returns how many joined another.
pub(crate) fn tile(draft: &mut Draft, device: Device) -> usize {
    for task in std::mem::take(&mut draft.tasks) {
        match task {
            Task::Nest(nest) => {
                draft.tasks.extend(singles(*nest, device, &mut draft.buffers).into_iter().map(Task::Group))
            }
            other => draft.tasks.push(other),
        }
    }
    let is_large = |task: &Task| matches!(task, Task::Group(group) if group.cycles() >= TASK_CYCLES);
    let joins = if draft.tasks.iter().any(is_large) { form_groups(draft, device) } else { 0 };
    if joins > 0 {
        order::sort(draft);
    }
    for task in std::mem::take(&mut draft.tasks) {
        match task {
            Task::Group(group) => finish(group, device, &mut draft.buffers, &mut draft.tasks),
            other => draft.tasks.push(other),
        }
    }
    if joins > 0 {
        find_internal_buffers(draft, device);
    }
    joins
}
