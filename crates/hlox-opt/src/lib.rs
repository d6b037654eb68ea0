//! Graph to graph rewrites that need no knowledge of a target's code.
//!
//! Most passes are *rules*: functions that look at one op and may emit something better. A walk
//! rebuilds each function through a rewriter that tries the chosen rules on every op, its own
//! included, and hash-conses what is left. The default pipeline runs all rules in one walk; a pass
//! that is run by name gets a walk of its own. `docs/passes.md` describes each.

mod complex;
mod control;
mod cse;
mod dce;
mod dedupe;
mod dots;
mod emit;
mod expand;
mod fold;
mod indexing;
mod inline;
mod noops;
mod one_hot;
mod options;
mod passes;
mod phases;
mod pipeline;
mod query;
mod ranges;
mod rewriter;
mod shuffle;
mod simplify;
mod swap;
mod updates;
mod walk;

pub use control::trip_count;
pub use options::{OPTIONS, OptionError, OptionSpec, Options, Processor, ShuffleInputs};
pub use passes::{PASSES, Pass};
pub use pipeline::{Optimized, PassStats, lower, optimize, run_passes};
pub use rewriter::{Rewriter, Rule};
pub use shuffle::InputShuffle;

/// On a GPU: the multiply-adds below which a library's better tiles save less than a fused epilogue does.
pub const MIN_LIBRARY_WORK: usize = 1 << 27;
