//! Cuts work into tasks for the thread pool.

use std::ops::Range;

use hlox_runtime::{Interruption, threads, try_each};

/// Enough that a slow thread's share can be taken over, and few enough that each task's set-up is cheap.
const TASKS_PER_THREAD: usize = 4;
/// A shorter task does not pay for moving its data to another core.
const SHORTEST_TASK_NANOSECONDS: usize = 8_000;
/// A stop is noticed between tasks.
const LONGEST_TASK_NANOSECONDS: usize = 50_000_000;

/// How many of `count` items, which each take about `nanoseconds`, one task should have.
pub fn items_per_task(count: usize, nanoseconds: usize) -> usize {
    let (total, most) =
        (count.saturating_mul(nanoseconds), if threads() == 1 { 1 } else { threads() * TASKS_PER_THREAD });
    let tasks = (total / SHORTEST_TASK_NANOSECONDS).clamp(1, most).max(total / LONGEST_TASK_NANOSECONDS);
    // A multiple of the threads keeps them all busy to the end.
    let tasks = if tasks > threads() { tasks - tasks % threads() } else { tasks };
    count.div_ceil(tasks).max(1)
}

/// Runs `f` in parallel on ranges that cover `count` items, which each take about `nanoseconds`.
pub fn try_ranges(
    count: usize,
    nanoseconds: usize,
    f: impl Fn(Range<usize>) -> Result<(), Interruption> + Sync,
) -> Result<(), Interruption> {
    let step = items_per_task(count, nanoseconds);
    try_each((0..count).step_by(step).map(|first| first..count.min(first + step)), f)
}
