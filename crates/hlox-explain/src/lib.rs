//! The report on where a program spends its time and memory, and the page that shows it.
//!
//! `outline` turns a plan into the items of a [`Report`], with each one's `origins` in the program and
//! its `work`. `timing` measures them, `peaks` measures the machine, and `page` writes it all out.

mod copies;
mod origins;
mod outline;
mod page;
mod peaks;
pub mod report;
mod summary;
mod timing;
mod work;

use std::time::Duration;

use hlox_cpu::{Error, Executable};
use hlox_ir::{Module, Resolver};
use report::*;
pub use timing::Timer;

/// What is known of a program before it has run, and code that times each part of it.
///
/// `module` has been through the graph optimiser. The report lacks its times until [`Timer::measure`].
pub fn prepare(module: &Module, resolver: Resolver) -> Result<(Timer, Executable), Error> {
    let analysis = hlox_cpu::analyze(module)?;
    let mut outline = outline::Outline::of(&analysis);
    let planning = analysis.notes.times.iter().map(|(&name, &time)| Pass::new("Planning", name, time, None));
    let generating = analysis.times.map(|(name, time)| Pass::new("Code generation", name, time, None));
    outline.report.passes = planning.chain(generating).collect();
    outline.report.target = hlox_cpu::target_name()?;
    outline.report.peaks = peaks::measured()?;
    Timer::new(module, analysis.program, outline, resolver)
}

impl Pass {
    pub fn new(stage: &'static str, name: &'static str, time: Duration, rewrites: Option<usize>) -> Self {
        Self { stage, name, seconds: time.as_secs_f64(), rewrites }
    }
}
