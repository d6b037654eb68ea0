//! Counts and lists the intrinsics that a function holds, through calls and regions.

use hlox_ir::{Function, Node, Region};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::Kind;
use crate::error::Result;
use crate::inline::check_size;

/// One intrinsic in a program's text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Occurrence {
    pub kind: Kind,
    /// The file, line and column.
    pub location: String,
}

/// How many intrinsics of `kinds` the function holds; no kinds means all. One in a loop counts once,
/// and one in a callee counts for each call.
pub fn count(function: &Function, kinds: &[Kind]) -> usize {
    Census::new(kinds).in_function(function)
}

/// Whether [`count`] is above zero.
pub fn contains(function: &Function, kinds: &[Kind]) -> bool {
    count(function, kinds) > 0
}

/// What [`count`] counts, in program order.
pub fn list(function: &Function, kinds: &[Kind]) -> Result<Vec<Occurrence>> {
    let mut census = Census::new(kinds);
    check_size(census.in_function(function))?;
    let (mut found, mut pending) = (Vec::new(), vec![function.nodes().iter()]);
    while let Some(nodes) = pending.last_mut() {
        let Some(node) = nodes.next() else {
            pending.pop();
            continue;
        };
        let kind = Kind::of(node).filter(|kind| kind.is_among(kinds));
        found.extend(kind.map(|kind| Occurrence { kind, location: node.location.to_string() }));
        let holders = node.op.regions().into_iter().filter(|region| census.in_region(region) > 0);
        pending.extend(holders.rev().map(|region| region.nodes().iter()));
    }
    Ok(found)
}

/// Counts intrinsics, and remembers each region's count, since many calls may share it.
pub(crate) struct Census<'k> {
    kinds: &'k [Kind],
    /// By address. Holding the region keeps its address from being used again.
    counts: FxHashMap<usize, (Region, usize)>,
}

impl<'k> Census<'k> {
    pub fn new(kinds: &'k [Kind]) -> Self {
        Self { kinds, counts: FxHashMap::default() }
    }

    /// Whether a region of `node` holds an intrinsic.
    pub fn is_within(&mut self, node: &Node) -> bool {
        node.op.regions().iter().any(|region| self.in_region(region) > 0)
    }

    fn in_region(&mut self, region: &Region) -> usize {
        if let Some(&(_, count)) = self.counts.get(&region.address()) {
            return count;
        }
        let count = self.in_function(region);
        self.counts.insert(region.address(), (region.clone(), count));
        count
    }

    fn in_function(&mut self, function: &Function) -> usize {
        let in_node = |node: &Node| {
            let own = usize::from(Kind::of(node).is_some_and(|kind| kind.is_among(self.kinds)));
            node.op.regions().iter().map(|region| self.in_region(region)).fold(own, usize::saturating_add)
        };
        function.nodes().iter().map(in_node).fold(0, usize::saturating_add)
    }
}
