//! Runs a stage's blocks, here or elsewhere, and hands them to the collector in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::block::{Folded, Job};
use super::collector::{Collector, POLL_INTERVAL};
use super::{Clients, Error, Result};

/// How many blocks for each worker may be running or waiting for their merge.
const BLOCKS_PER_WORKER: usize = 2;

/// A stage that takes fewer nanoseconds than this is over before other threads could help.
const WORTH_SHARING: u64 = 100_000;

/// The nanoseconds that one client of a stage took last, or 0 before the first. It decides only who runs
/// the blocks, and so cannot change a result.
#[derive(Default)]
pub(super) struct Pace(AtomicU64);

/// Somewhere to run blocks of clients. A block has no state, so it can be run again if its worker dies.
pub trait Remote {
    /// The most blocks that may be submitted but not collected.
    fn window(&self) -> usize;

    /// Begins a stage. Every block until the next call needs `job`.
    fn begin(&mut self, job: &[u8]) -> Result<()>;

    /// Has a worker call [`Plan::run_block`](super::Plan::run_block) for the clients at `positions`.
    fn submit(&mut self, positions: &[usize]) -> Result<()>;

    /// Waits for what that call gives, for the oldest block that has not been collected.
    fn collect(&mut self) -> Result<Vec<u8>>;
}

pub(super) fn run_remotely(
    remote: &mut dyn Remote,
    job: &Job,
    blocks: &[&[usize]],
    collector: &mut Collector,
) -> Result<()> {
    remote.begin(&job.to_bytes())?;
    let mut waiting = blocks.iter();
    waiting.by_ref().take(remote.window().max(1)).try_for_each(|block| remote.submit(block))?;
    for block in blocks {
        let folded = Folded::from_bytes(job, block.len(), &remote.collect()?)?;
        waiting.next().map_or(Ok(()), |next| remote.submit(next))?;
        collector.take(block, folded)?;
    }
    Ok(())
}

/// A remote worker's part. Other workers have the machine's other cores, so an idle second task takes the pool.
pub(super) fn run_block(job: &Job, clients: &dyn Clients, positions: &[usize]) -> Result<Folded> {
    job.plan.library.step(job.stage())?;
    let indices: Vec<_> = (0..positions.len()).collect();
    let fold = |is_real: bool| is_real.then(|| job.fold(clients, &indices, positions, &mut || Ok(())));
    hlox_runtime::parallel_each([true, false], fold).swap_remove(0).expect("the first task is the real one")
}

/// Runs the blocks on up to `workers` of the pool's threads. The calling thread is one, and also merges.
pub(super) fn run_locally(
    workers: usize,
    job: &Job,
    clients: &dyn Clients,
    blocks: &[&[usize]],
    collector: &mut Collector,
) -> Result<()> {
    job.plan.library.step(job.stage())?;
    let workers = if workers == 0 { hlox_runtime::threads() } else { workers.min(hlox_runtime::threads()) };
    let team = Team {
        job,
        clients,
        blocks,
        window: BLOCKS_PER_WORKER * workers,
        queue: Mutex::default(),
        changed: Condvar::new(),
        is_led: AtomicBool::new(false),
        has_stopped: AtomicBool::new(false),
    };
    let left = team.work_alone(collector)?;
    let leader = Mutex::new((collector, Ok(())));
    let lead = || {
        let (collector, outcome) = &mut *locked(&leader);
        if !team.is_led.swap(true, Relaxed) {
            *outcome = crate::Error::catch_panic(|| team.lead(collector));
            team.stop();
        }
    };
    // Two tasks take the pool, so that each client's kernels stay on one core. A lone block has all cores.
    // Other threads may take all the tasks, and then this one tries again.
    while left > 0 && !team.is_led.load(Relaxed) {
        hlox_runtime::parallel_for(workers.max(2).min(left), &|_, thread| match thread {
            0 => lead(),
            _ if thread < workers => team.help(),
            _ => {}
        });
    }
    leader.into_inner().unwrap_or_else(PoisonError::into_inner).1
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Team<'t> {
    job: &'t Job<'t>,
    clients: &'t dyn Clients,
    blocks: &'t [&'t [usize]],
    window: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
    /// Whether the calling thread has begun to collect.
    is_led: AtomicBool,
    has_stopped: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// How many blocks have been taken by a thread, and how many by the collector.
    claimed: usize,
    collected: usize,
    /// Those between that are finished. An error waits its turn too, so the first in order is reported.
    finished: BTreeMap<usize, Result<Folded>>,
}

impl Team<'_> {
    /// Runs blocks for as long as the rest are not worth sharing, and tells how many are left.
    fn work_alone(&self, collector: &mut Collector) -> Result<usize> {
        let (mut done, mut clients) = (0, self.blocks.iter().map(|block| block.len() as u64).sum::<u64>());
        while (1..WORTH_SHARING).contains(&self.pace().load(Relaxed).saturating_mul(clients)) {
            let folded = self.fold(done, &mut || collector.observer.poll())?;
            collector.take(self.blocks[done], folded)?;
            clients -= self.blocks[done].len() as u64;
            done += 1;
        }
        *locked(&self.queue) = Queue { claimed: done, collected: done, ..Queue::default() };
        Ok(self.blocks.len() - done)
    }

    fn pace(&self) -> &AtomicU64 {
        &self.job.plan.paces[self.job.number].0
    }

    fn lead(&self, collector: &mut Collector) -> Result<()> {
        loop {
            let mut queue = locked(&self.queue);
            let oldest = queue.collected;
            if oldest == self.blocks.len() {
                return Ok(());
            } else if let Some(folded) = queue.finished.remove(&oldest) {
                queue.collected += 1;
                drop(queue);
                self.changed.notify_all();
                collector.take(self.blocks[oldest], folded?)?;
            } else if let Some(number) = self.claim(&mut queue) {
                drop(queue);
                match self.fold(number, &mut || collector.observer.poll()) {
                    Err(error @ Error::Stopped(_)) => return Err(error),
                    folded => self.finish(number, folded),
                }
            } else {
                drop(self.changed.wait_timeout(queue, POLL_INTERVAL));
                collector.observer.poll()?;
            }
        }
    }

    fn help(&self) {
        let mut queue = locked(&self.queue);
        while queue.claimed < self.blocks.len() && !self.has_stopped.load(Relaxed) {
            let Some(number) = self.claim(&mut queue) else {
                let wait;
                (queue, wait) =
                    self.changed.wait_timeout(queue, POLL_INTERVAL).unwrap_or_else(PoisonError::into_inner);
                // Without a task of its own, the calling thread waits for this one to end.
                if wait.timed_out() && !self.is_led.load(Relaxed) {
                    return;
                }
                continue;
            };
            drop(queue);
            let stopped = || Error::Stopped("the run was stopped".into());
            let mut proceed = || if self.has_stopped.load(Relaxed) { Err(stopped()) } else { Ok(()) };
            self.finish(number, self.fold(number, &mut proceed));
            queue = locked(&self.queue);
        }
    }

    fn claim(&self, queue: &mut Queue) -> Option<usize> {
        let number = Some(queue.claimed)
            .filter(|&next| next < self.blocks.len().min(queue.collected + self.window))?;
        queue.claimed += 1;
        Some(number)
    }

    fn fold(&self, number: usize, proceed: &mut dyn FnMut() -> Result<()>) -> Result<Folded> {
        let (block, start) = (self.blocks[number], Instant::now());
        let folded = crate::Error::catch_panic(|| self.job.fold(self.clients, block, block, proceed));
        let pace = (start.elapsed().as_nanos() as u64).div_ceil(block.len() as u64);
        self.pace().store(pace, Relaxed);
        folded
    }

    fn finish(&self, number: usize, folded: Result<Folded>) {
        locked(&self.queue).finished.insert(number, folded);
        self.changed.notify_all();
    }

    fn stop(&self) {
        // Under the lock, so that no helper is between its test and its wait.
        let _queue = locked(&self.queue);
        self.has_stopped.store(true, Relaxed);
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use hlox_testing::federated::{arguments, program};

    use super::*;
    use crate::fed::{Interface, Plan, Stacked};
    use crate::{Compiler, Module, Tensor, ir};

    #[test]
    fn a_helper_whose_leader_never_comes_gives_up() {
        let main = program(2, |_, _, x| vec![x]);
        let module = Module::from(ir::Module { name: String::new(), main, donations: Vec::new() });
        let plan = Plan::compile(&Compiler::new(), &module, None, &Interface::of(&module, &["1"]).unwrap());
        let rows = Tensor::from_literal(&arguments(2)[1]).unwrap();
        let team = Team {
            job: &Job { plan: &plan.unwrap(), number: 0, sent: Vec::new(), zero: Vec::new() },
            clients: &Stacked::new(vec![rows.view()]).unwrap(),
            blocks: &[&[0], &[1]],
            window: 1,
            queue: Mutex::default(),
            changed: Condvar::new(),
            is_led: AtomicBool::new(false),
            has_stopped: AtomicBool::new(false),
        };
        team.help();
        assert!(
            locked(&team.queue)
                .finished
                .iter()
                .map(|(&number, folded)| (number, folded.is_ok()))
                .eq([(0, true)])
        );
    }
}
