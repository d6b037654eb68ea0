//! Takes a stage's blocks in order: merges them, and tells the caller of each client and of the progress.

use std::iter;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::block::{Folded, Job};
use super::code::bytes_of;
use super::{OnClient, Poll, Result};
use crate::Tensor;

pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The caller's side of a run.
pub(super) struct Observer<'r> {
    on_client: Option<&'r mut OnClient<'r>>,
    poll: Option<&'r mut Poll<'r>>,
    polled: Instant,
    bar: Option<ProgressBar>,
}

impl<'r> Observer<'r> {
    pub fn new(
        on_client: Option<&'r mut OnClient<'r>>,
        poll: Option<&'r mut Poll<'r>>,
        progress: bool,
    ) -> Self {
        let bar = progress.then(ProgressBar::no_length).filter(|bar| !bar.is_hidden()).map(|bar| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} clients, {eta} left");
            bar.with_style(style.expect("the template is valid")).with_finish(ProgressFinish::AndClear)
        });
        Self { on_client, poll, polled: Instant::now(), bar }
    }

    /// Lets the caller stop the run, if it has not been asked lately.
    pub fn poll(&mut self) -> Result<()> {
        match &mut self.poll {
            Some(poll) if self.polled.elapsed() >= POLL_INTERVAL => {
                self.polled = Instant::now();
                poll()
            }
            _ => Ok(()),
        }
    }

    /// `pass` counts from 1, and goes on counting in a loop.
    pub fn begin(&mut self, stage: usize, pass: usize, clients: usize) {
        if let Some(bar) = &self.bar {
            bar.set_message(format!("pass {pass}, stage {stage}"));
            bar.set_length(clients as u64);
            bar.reset();
        }
    }
}

pub(super) struct Collector<'c, 'r> {
    job: &'c Job<'c>,
    pub observer: &'c mut Observer<'r>,
    /// The merge of the blocks so far.
    pub total: Option<Vec<Tensor>>,
    pub dropped: Vec<usize>,
    pub merging: Duration,
}

impl<'c, 'r> Collector<'c, 'r> {
    pub fn new(job: &'c Job<'c>, observer: &'c mut Observer<'r>) -> Self {
        Self { job, observer, total: None, dropped: Vec::new(), merging: Duration::ZERO }
    }

    /// Takes the next block, whose clients are at `positions`.
    pub fn take(&mut self, positions: &[usize], Folded { state, clients }: Folded) -> Result<()> {
        let start = Instant::now();
        self.merge(state)?;
        self.merging += start.elapsed();
        for (&position, results) in positions.iter().zip(clients) {
            match (results, &mut self.observer.on_client) {
                (None, _) => self.dropped.push(position),
                (Some(results), Some(on_client)) if !results.is_empty() => on_client(position, &results)?,
                _ => {}
            }
        }
        self.observer.bar.iter().for_each(|bar| bar.inc(positions.len() as u64));
        self.observer.poll()
    }

    fn merge(&mut self, state: Vec<Tensor>) -> Result<()> {
        let Some(total) = &mut self.total else {
            self.total = Some(state);
            return Ok(());
        };
        let others = self.job.shared().iter().map(bytes_of).chain(state.iter().map(Tensor::bytes));
        let inputs: Vec<_> = iter::repeat_n(&[][..], total.len()).chain(others).collect();
        let mut outputs: Vec<_> = total.iter_mut().map(Tensor::bytes_mut).collect();
        Ok(self.job.plan.library.merge(self.job.stage())?.run_into(&inputs, &mut outputs)?)
    }
}
