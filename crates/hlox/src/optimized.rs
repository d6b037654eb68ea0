//! A module after the graph passes, with the records of what they ask of the runtime.

use std::fmt;

use crate::{InputShuffle, Module, PassStats};

/// A module after the graph passes. It prints as StableHLO, under a comment for each input shuffle.
#[derive(Clone, Debug)]
pub struct Optimized {
    /// The rewritten program. It has the original's signature, and means the same.
    pub module: Module,
    /// What each pass did, in the order that they ran.
    pub passes: Vec<PassStats>,
    /// For each parameter, how the runtime rearranges its argument, if it does.
    pub shuffles: Vec<Option<InputShuffle>>,
    /// What the back end compiles: the program without the shuffles, which takes their results.
    pub(crate) physical: Module,
}

impl Optimized {
    pub(crate) fn new(original: &Module, optimized: hlox_opt::Optimized) -> Self {
        let module = original.with_graph(optimized.logical_module());
        Self {
            module,
            passes: optimized.stats,
            shuffles: optimized.shuffles,
            physical: optimized.module.into(),
        }
    }
}

/// Each shuffle with the position of its parameter.
pub(crate) fn shuffled_parameters(
    shuffles: &[Option<InputShuffle>],
) -> impl Iterator<Item = (usize, &InputShuffle)> {
    shuffles.iter().enumerate().filter_map(|(position, shuffle)| Some((position, shuffle.as_ref()?)))
}

impl fmt::Display for Optimized {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, shuffle) in shuffled_parameters(&self.shuffles) {
            writeln!(f, "// The runtime shuffles parameter {position}: {shuffle}.")?;
        }
        write!(f, "{}", self.module)
    }
}
