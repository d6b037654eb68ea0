//! Which loops can keep their constants in registers, and how many.
//!
//! Such constants are *pinned* to the highest vector registers, as many as the function can do without.
//! The allocator never sees those, which saves it the many conflicts that long live ranges bring.

use super::Selection;

/// Vector registers left for what selection adds within one op.
const TEMPORARIES: usize = 2;
/// The allocator keeps at least this many vector registers, for the sake of cold code.
const MIN_ALLOCATABLE: usize = 8;

impl Selection<'_> {
    /// The node in which to load the constants of the loop that ends at `position`, if it can have any.
    pub(super) fn preheader_of_loop_ending(&self, position: usize) -> Option<usize> {
        let scope = &self.layout.nodes[position].scope;
        (scope.end == position + 1 && self.can_hoist_from(scope.start)).then(|| scope.start - 1)
    }

    /// Whether `header` starts an innermost loop without calls that only the node before it enters.
    fn can_hoist_from(&self, header: usize) -> bool {
        let scope = &self.layout.nodes[header].scope;
        let is_sealed = |member: usize| {
            let allowed = header - usize::from(member == header)..scope.end;
            self.layout.nodes[member].predecessors.iter().all(|previous| allowed.contains(&previous.index()))
        };
        self.layout.starts_innermost_loop(header)
            && self.facts.ends[header - 1].calls == self.facts.ends[scope.end - 1].calls
            && scope.clone().all(is_sealed)
    }

    /// Whether a constant that is used here may be loaded before the loop.
    pub fn may_hoist(&self) -> bool {
        self.preheader.is_some() && !self.layout.nodes[self.here.node as usize].cold
    }

    /// The position of `constant` among those that this loop has `pinned`. It is added if a register can be spared.
    pub fn pin<T: PartialEq>(&self, pinned: &mut Vec<T>, constant: T) -> Option<usize> {
        pinned.iter().position(|other| *other == constant).or_else(|| {
            (self.may_hoist() && pinned.len() < self.spare_registers()).then(|| pinned.push(constant))?;
            Some(pinned.len() - 1)
        })
    }

    fn spare_registers(&self) -> usize {
        let needed = *self.pressure.get_or_init(|| self.vector_pressure()) + TEMPORARIES;
        self.isa.vector_registers().saturating_sub(needed.max(MIN_ALLOCATABLE))
    }
}
