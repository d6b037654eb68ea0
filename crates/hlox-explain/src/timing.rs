//! Times a program as it is, and then each of its items in a copy that has probes.
//!
//! A probe takes some tens of nanoseconds. What an empty span measures is taken off every span, and if
//! the spans still add up to more than a plain run, they are scaled down to it.

use std::ops::Range;
use std::time::{Duration, Instant};

use hlox_cpu::{Error, Executable, Probes, Reading, Span};
use hlox_ir::{Module, Resolver};
use hlox_plan::Program;

use crate::outline::Outline;
use crate::{Kind, Report};

/// How long the program is run in each of its two forms, unless that is too short for one run.
const BUDGET: Duration = Duration::from_millis(300);
const MAX_RUNS: usize = 201;
/// The first few find the clock's code out of the cache.
const EMPTY_SPANS: usize = 8;

/// A report that waits for its measurements.
pub struct Timer {
    report: Report,
    probes: Probes,
    /// The items of each span, after the empty ones.
    items: Vec<Range<usize>>,
}

/// What repeated calls of `sample` give. The first warms the caches, and counts only if it is the only one.
pub fn samples<T, E>(budget: Duration, mut sample: impl FnMut() -> Result<T, E>) -> Result<Vec<T>, E> {
    let (start, mut samples) = (Instant::now(), vec![sample()?]);
    while samples.len() <= MAX_RUNS && start.elapsed() < budget * if samples.len() < 4 { 4 } else { 1 } {
        samples.push(sample()?);
    }
    Ok(if samples.len() > 1 { samples.split_off(1) } else { samples })
}

/// Whatever else the machine does can only add to a time.
pub fn least(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::INFINITY, f64::min)
}

impl Timer {
    pub(crate) fn new(
        module: &Module,
        program: Program,
        outline: Outline,
        resolver: Resolver,
    ) -> Result<(Self, Executable), Error> {
        let (spans, items): (Vec<_>, _) = outline.spans.into_iter().unzip();
        let empty = (0..EMPTY_SPANS).map(|_| Span { procedure: program.procedures.len() - 1, steps: 0..0 });
        let spans: Vec<_> = empty.chain(spans).collect();
        let (executable, probes) = hlox_cpu::compile_with_probes(module, program, &spans, resolver)?;
        Ok((Self { report: outline.report, probes, items }, executable))
    }

    /// `run` runs the program once, and says how long that took. It is told whether to use the executable
    /// that came with this timer, or an ordinary one.
    pub fn measure<E>(mut self, mut run: impl FnMut(bool) -> Result<Duration, E>) -> Result<Report, E> {
        let times = samples(BUDGET, || run(false))?;
        (self.report.seconds, self.report.runs) =
            (least(times.iter().map(Duration::as_secs_f64)), times.len());
        let runs = samples(BUDGET, || run(true).map(|_| self.probes.take()))?;
        self.read(&runs);
        let report = &mut self.report;
        share_among_threads(report);
        let kernels = report.items.iter().map(|item| item.seconds).sum::<f64>();
        let scale = if kernels > report.seconds { report.seconds / kernels } else { 1.0 };
        for number in 0..report.items.len() {
            complete(report, number, scale);
        }
        Ok(self.report)
    }

    fn read(&mut self, runs: &[Vec<Reading>]) {
        let best =
            |span: usize, read: &dyn Fn(&Reading) -> f64| least(runs.iter().map(|run| read(&run[span])));
        let empty = (0..EMPTY_SPANS).map(|span| best(span, &|reading| reading.seconds));
        let overhead = least(empty);
        for (span, items) in (EMPTY_SPANS..).zip(&self.items) {
            let calls = best(span, &|reading| reading.calls as f64);
            let seconds = (best(span, &|reading| reading.seconds) - calls * overhead).max(0.0);
            let part =
                |part: usize| best(span, &|reading| reading.parts.get(part).map_or(1.0, |&seconds| seconds));
            let parts: Vec<_> = (0..items.len()).map(part).collect();
            let whole = parts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            for (item, part) in self.report.items[items.clone()].iter_mut().zip(parts) {
                item.calls = calls as u64;
                item.seconds = if item.is_control_flow() { 0.0 } else { seconds * part / whole };
            }
        }
    }
}

/// Chunks run side by side, so what their probes add up to is several threads' time.
fn share_among_threads(report: &mut Report) {
    let mut sharers = vec![1; report.blocks.len()];
    // A block comes before the block of its owner.
    for (number, block) in report.blocks.iter().enumerate().rev() {
        let Some(owner) = block.owner.map(|owner| &report.items[owner]) else { continue };
        sharers[number] =
            sharers[owner.block].max(if owner.kind == Kind::Chunks { owner.threads } else { 1 });
    }
    for item in report.items.iter_mut().filter(|item| sharers[item.block] > 1) {
        item.threads = sharers[item.block];
        item.seconds /= item.threads as f64;
    }
}

/// Settles an item's time and its shares of the peaks. All items before it are complete.
fn complete(report: &mut Report, number: usize, scale: f64) {
    let mut owned = report.items[number].blocks.clone();
    owned.sort_unstable();
    owned.dedup();
    let blocks =
        owned.into_iter().map(|block| &report.blocks[block]).filter(|block| block.owner == Some(number));
    let inner: f64 = blocks.flat_map(|block| &block.items).map(|&item| report.items[item].seconds).sum();

    let (item, peaks) = (&mut report.items[number], &report.peaks);
    item.seconds = item.seconds * scale + inner;
    if item.seconds > 0.0 {
        let share = |least: f64| (least * item.calls as f64 / item.seconds).min(1.0);
        item.share_of_compute = share(2.0 * item.work.slots / peaks.flops_per_second);
        item.share_of_bandwidth = share(item.work.bytes / peaks.bandwidth(item.work.bytes));
    }
}
