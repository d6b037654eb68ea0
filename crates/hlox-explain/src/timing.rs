//! Times a program as it is, and then each of its items in a copy that has probes.
//!
//! A probe takes some tens of nanoseconds. What an empty span of the same block measures is taken off,
//! and if the spans still add up to more than a plain run, they are scaled down to it.

use std::ops::Range;
use std::time::{Duration, Instant};

use hlox_cpu::{Error, Executable, Probes, Reading};
use hlox_ir::{Module, Resolver};
use hlox_plan::Program;

use crate::outline::Outline;
use crate::{Item, Kind, Report};

/// How long the program is run in each of its two forms, unless that is too short for one run.
const BUDGET: Duration = Duration::from_millis(300);
const MAX_RUNS: usize = 201;

/// A report that waits for its measurements.
pub struct Timer {
    report: Report,
    probes: Probes,
    /// The items of each span.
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
        let gross = self.read(&runs);
        let report = &mut self.report;
        share_among_threads(report, &gross);
        let kernels = report.items.iter().map(|item| item.seconds).sum::<f64>();
        let scale = if kernels > report.seconds { report.seconds / kernels } else { 1.0 };
        for number in 0..report.items.len() {
            complete(report, number, scale);
        }
        Ok(self.report)
    }

    /// Sets each item's calls and time. Returns the times with probes and inner blocks, at each span's first item.
    fn read(&mut self, runs: &[Vec<Reading>]) -> Vec<f64> {
        let mut gross = vec![0.0; self.report.items.len()];
        let best =
            |span: usize, read: &dyn Fn(&Reading) -> f64| least(runs.iter().map(|run| read(&run[span])));
        // Each block's empty span comes after its others.
        let mut overhead = 0.0;
        for (span, items) in self.items.iter().enumerate().rev() {
            let calls = best(span, &|reading| reading.calls as f64);
            let seconds = best(span, &|reading| reading.seconds);
            if items.is_empty() {
                overhead = seconds;
                continue;
            }
            gross[items.start] = seconds;
            let seconds = (seconds - overhead).max(0.0);
            let part =
                |part: usize| best(span, &|reading| reading.parts.get(part).map_or(1.0, |&seconds| seconds));
            let parts: Vec<_> = (0..items.len()).map(part).collect();
            let whole = parts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
            for (item, part) in self.report.items[items.clone()].iter_mut().zip(parts) {
                item.calls = calls as u64;
                item.seconds = if item.is_control_flow() { 0.0 } else { seconds * part / whole };
            }
        }
        gross
    }
}

/// Chunks run side by side, so their probes add up several threads' time. How many is seen by comparing
/// the `gross` times inside a step with its own.
fn share_among_threads(report: &mut Report, gross: &[f64]) {
    let mut sharers = vec![(1, 1.0); report.blocks.len()];
    // A block comes before the block of its owner.
    for (number, block) in report.blocks.iter().enumerate().rev() {
        let Some(owner) = block.owner else { continue };
        let Item { kind, threads, block: outer, .. } = report.items[owner];
        sharers[number] = sharers[outer];
        if kind == Kind::Chunks && sharers[outer].0 == 1 && gross[owner] > 0.0 {
            let inside: f64 = block.items.iter().map(|&item| gross[item]).sum();
            sharers[number] = (threads, (inside / gross[owner]).clamp(1.0, threads as f64));
        }
    }
    for item in report.items.iter_mut().filter(|item| sharers[item.block].0 > 1) {
        let (threads, busy) = sharers[item.block];
        (item.threads, item.seconds) = (threads, item.seconds / busy);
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
