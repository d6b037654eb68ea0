//! How much of a group one block takes, and which nests may share their blocks.

use super::{FULL_THREADS, Staging, Threads};
use crate::task::Buffers;
use crate::tile::{Group, Member};
use crate::{AxisSet, BufferId, Index, Mode, Nest, Schedule, members};

const BLOCK_THREADS: usize = 256;
/// One block runs smaller nests one after another, with no need of a group.
const MIN_GROUPED_WORK: f64 = 200_000.0;
const MIN_SCRATCH_WORK: f64 = 1_200_000.0;
/// Larger kernels take long to assemble, and only one core can work on each.
const MAX_MEMBERS: usize = 24;
/// With fewer rows than this, only short ones are worth a block each.
const MIN_LONG_ROWS: usize = 96;
const MAX_SHORT_ROW_WORK: f64 = 150_000.0;
/// More than this leaves too few blocks on a multiprocessor to hide latency.
const MAX_SCRATCH_BYTES: usize = 48 << 10;

fn threads(member: &Member) -> &Threads {
    let Schedule::Threads(threads) = &member.scheduled.schedule else { unreachable!("the device is a GPU") };
    threads
}

/// The most leading parallel axes among those whose rows keep the most accesses to themselves. None,
/// if the nest cannot be in a group.
pub(crate) fn row_axes(
    nest: &Nest,
    threads: &Threads,
    is_local: impl Fn(AxisSet, BufferId, &Index) -> bool,
) -> AxisSet {
    if threads.staging != Staging::None || nest.mode.scatters() || threads.whole.is_some() {
        return 0;
    }
    let local = |axes: AxisSet| {
        nest.accesses().filter(|&(buffer, offset, ..)| is_local(axes, buffer, offset)).count()
    };
    let prefixes = members(nest.parallel()).map(|last| nest.parallel() & ((2 << last) - 1));
    prefixes.max_by_key(|&axes| local(axes)).unwrap_or(0)
}

/// Whether that many nests gain by dividing `work` into the same `rows`.
pub(crate) fn shares_rows(nests: usize, rows: usize, work: f64) -> bool {
    nests <= MAX_MEMBERS
        && rows > 1
        && work >= MIN_GROUPED_WORK
        && (rows >= MIN_LONG_ROWS || work / rows as f64 <= MAX_SHORT_ROW_WORK)
}

/// The units that make one block's task.
pub(crate) fn choose_tile(group: &Group) -> usize {
    let units = |member: &Member| {
        points_of_a_block(member.nest(), threads(member)).div_ceil(member.extent() / group.units)
    };
    let largest =
        group.members.iter().max_by_key(|member| member.nest().points()).expect("a group has a member");
    units(largest).next_power_of_two().min(group.units)
}

/// The parallel points, or tiles, that suit a block of this nest alone.
fn points_of_a_block(nest: &Nest, threads: &Threads) -> usize {
    let (rows, length) = (nest.span(nest.spread()), nest.span(nest.serial));
    if threads.staging != Staging::None {
        return 1;
    }
    if threads.is_along_serial(nest) {
        // A warp for each row, unless that leaves threads idle, or each with too little.
        let most = (FULL_THREADS / rows).clamp(32, BLOCK_THREADS);
        let sharers = (length / (2 * threads.width)).clamp(1, most).next_power_of_two();
        return BLOCK_THREADS / sharers;
    }
    let runs = rows / threads.width;
    let is_shared = nest.mode == Mode::Reduce && length >= 32 && runs < FULL_THREADS / 2;
    // Few points go to many small blocks, which each have a multiprocessor to themselves.
    let across = if is_shared {
        32
    } else if runs < FULL_THREADS / 4 {
        BLOCK_THREADS / 2
    } else {
        BLOCK_THREADS
    };
    across * threads.width
}

/// Makes a group's own buffers fit a block's shared memory: by shorter tasks, and then by sending the
/// largest to the device's memory. A small group keeps none, so that a loop's one block can run it too.
pub(crate) fn fit_shared_memory(group: &mut Group, buffers: &Buffers) {
    if group.members.iter().map(|member| member.scheduled.cycles).sum::<f64>() < MIN_SCRATCH_WORK {
        group.internal.clear();
    }
    while group.scratch_layout(buffers).1 > MAX_SCRATCH_BYTES {
        if group.tile > 1 {
            group.tile = group.tile.next_power_of_two() / 2;
            continue;
        }
        let largest = (0..group.internal.len()).rev().max_by_key(|&own| buffers[group.internal[own]].bytes());
        group.internal.remove(largest.expect("something takes the memory"));
    }
}
