//! The settings of one run, and its report.

use serde::Serialize;

use super::{Noise, Remote, Result};
use crate::Tensor;

/// Takes a client's position and its results.
pub type OnClient<'a> = dyn FnMut(usize, &[Tensor]) -> Result<()> + Send + 'a;

/// Stops the run by failing.
pub type Poll<'a> = dyn FnMut() -> Result<()> + Send + 'a;

/// How to run a plan. Its functions are all called on the thread that calls [`Plan::run`](super::Plan::run).
pub struct Run<'a> {
    /// The most cores that run clients; 0 for all.
    pub workers: usize,
    /// How many clients are folded before a merge; 0 for `clamp(clients / 64, 1, 256)`, or fewer if their
    /// results are large. It decides how sums are rounded.
    pub block_size: usize,
    /// Fewer survivors than this are an error.
    pub min_clients: usize,
    /// The positions of clients to leave out.
    pub drop: &'a [usize],
    /// Whether to show a progress bar if the standard error is a terminal.
    pub progress: bool,
    /// Where blocks run, if not on this machine.
    pub remote: Option<&'a mut dyn Remote>,
    /// Gets the results that are placed at the clients, in order. After a restart it gets a client
    /// again, and the last call stands.
    pub on_client: Option<&'a mut OnClient<'a>>,
    /// Called between clients, about 20 times a second.
    pub poll: Option<&'a mut Poll<'a>>,
}

impl Default for Run<'_> {
    fn default() -> Self {
        Self {
            workers: 0,
            block_size: 0,
            min_clients: 1,
            drop: &[],
            progress: false,
            remote: None,
            on_client: None,
            poll: None,
        }
    }
}

/// What happened in a run. Times, bytes and stages include any attempt that was started over.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many clients were given.
    pub clients: usize,
    /// How many the result is of.
    pub used: usize,
    /// The positions of the others, ascending.
    pub dropped: Vec<usize>,
    /// How often a late dropout made the run start over.
    pub restarts: usize,
    /// A stage in a loop counts each time.
    pub stages_run: usize,
    /// Wall time by phase.
    pub seconds: Seconds,
    /// What the server would send to all clients together.
    pub bytes_down: u64,
    /// What they would send back.
    pub bytes_up: u64,
    /// The sums with noise, for a privacy accountant.
    pub noise: Vec<Release>,
}

/// Wall time by phase.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the fields are the phases")]
pub struct Seconds {
    /// With `zero`.
    pub prepare: f64,
    /// With `accumulate`, and the loading of clients.
    pub work: f64,
    pub merge: f64,
    pub report: f64,
    /// With the server's code around loops and branches.
    pub update: f64,
    pub total: f64,
}

/// Sums with the same noise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Release {
    /// Their parameters.
    #[serde(flatten)]
    pub noise: Noise,
    /// How many the result depends on.
    pub releases: usize,
}
