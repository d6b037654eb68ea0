//! Accumulators: combining points into them, and their lanes with each other.

use hlox_kernel::Value;
use hlox_plan::Reduction;
use smallvec::SmallVec;

use crate::control::State;
use crate::elements::{self, components};
use crate::emitter::{Emitter, Span};
use crate::shuffle::{first_lane, permute};

impl Emitter<'_> {
    /// Makes `state` what the nest's expressions see as the accumulators.
    pub fn publish(&mut self, state: &[Value]) {
        self.accumulated = elements::accumulators(self.nest, state);
    }

    fn map_state(&mut self, state: &[Value], mut change: impl FnMut(&mut Self, Value) -> Value) -> State {
        state.iter().map(|&value| change(self, value)).collect()
    }

    fn widen_state(&mut self, state: &[Value], span: Span) -> State {
        self.map_state(state, |emitter, value| emitter.widen(value, span))
    }

    pub fn initial_state(&mut self, span: Span) -> State {
        let initial = self.nest.reductions.iter().flat_map(|reduction| &reduction.initial);
        let state: State = initial.flat_map(|&initial| components(self.value(initial))).collect();
        self.widen_state(&state, span)
    }

    pub fn merge(&mut self, earlier: &[Value], later: &[Value], span: Span) -> State {
        let merged = elements::merge(self.b, self.nest, earlier, later);
        self.widen_state(&merged, span)
    }

    /// Adds the current points. If the lanes run along a serial axis, a short step must leave the
    /// lanes that it lacks as they are.
    pub fn accumulate(&mut self, state: State, is_across_lanes: bool) -> State {
        let span = self.span;
        let current = self.widen_state(&state, span);
        let nest = self.nest;
        let inputs =
            |reduction: &Reduction| reduction.inputs.iter().map(|&input| self.value(input)).collect();
        let terms: SmallVec<[_; 2]> = nest.reductions.iter().map(inputs).collect();
        let updated = elements::combine_all(self.b, self.nest, &current, &terms);
        let updated = self.widen_state(&updated, span);
        if !is_across_lanes {
            return updated;
        }
        let last = span.parts() - 1;
        let mask = self.mask(span.lanes, |lane| lane < span.points(last).len());
        let keep = |(old, new): (Value, Value)| {
            let (old, mut parts) = (self.b.parts(old), self.b.parts(new));
            parts[last] = mask.map_or(parts[last], |mask| self.b.select(mask, parts[last], old[last]));
            parts.extend_from_slice(&old[last + 1..]);
            self.b.bundle(&parts)
        };
        state.into_iter().zip(updated).map(keep).collect()
    }

    fn part_of(&mut self, state: &[Value], part: usize) -> State {
        self.map_state(state, |emitter, value| emitter.b.parts(value)[part])
    }

    /// Combines states of one shape, as a balanced tree.
    pub fn merge_all(&mut self, mut states: Vec<State>, span: Span) -> State {
        while states.len() > 1 {
            let pair =
                |pair: &[State]| if let [a, b] = pair { self.merge(a, b, span) } else { pair[0].clone() };
            states = states.chunks(2).map(pair).collect();
        }
        states.remove(0)
    }

    /// Combines the parts of accumulators that have the shape of `span`.
    pub fn merge_parts(&mut self, state: &[Value], span: Span) -> State {
        let parts = (0..span.parts()).map(|part| self.part_of(state, part)).collect();
        self.merge_all(parts, Span { active: span.lanes, ..span })
    }

    /// Combines the lanes of single vectors, of which `span` says how many were used.
    pub fn reduce_lanes(&mut self, mut total: State, span: Span) -> State {
        let one = Span { active: span.lanes, ..span };
        for level in (0..span.active.min(span.lanes).next_power_of_two().ilog2()).rev() {
            let other =
                self.map_state(&total, |emitter, value| permute(emitter.b, value, |lane| lane ^ 1 << level));
            total = self.merge(&total, &other, one);
        }
        self.map_state(&total, |emitter, value| first_lane(emitter.b, value))
    }

    /// Scans the current points, which lie along the serial axis. `carry` holds the total so far in
    /// every lane. Returns the running totals, and the next carry.
    pub fn scan_lanes(&mut self, mut carry: State) -> (State, State) {
        let span = self.span;
        let one = Span { active: span.lanes, ..span };
        let inputs = self.nest.reductions.iter().flat_map(|reduction| &reduction.inputs);
        let inputs: State = inputs.flat_map(|&input| components(self.value(input))).collect();
        let mut prefixes = self.widen_state(&inputs, span);
        for distance in (0..span.lanes.ilog2()).map(|level| 1 << level) {
            let earlier = self.map_state(&prefixes, |emitter, value| {
                permute(emitter.b, value, |lane| lane.saturating_sub(distance))
            });
            let merged = self.merge(&earlier, &prefixes, span);
            let mask =
                self.mask(span.lanes, |lane| lane >= distance).expect("the first lane has none before it");
            prefixes =
                merged.into_iter().zip(prefixes).map(|(new, old)| self.b.select(mask, new, old)).collect();
        }
        let mut running = vec![SmallVec::<[Value; 4]>::new(); carry.len()];
        for part in 0..span.parts() {
            let prefix = self.part_of(&prefixes, part);
            let totals = self.merge(&carry, &prefix, one);
            running.iter_mut().zip(&totals).for_each(|(parts, &total)| parts.push(total));
            // Merging again, rather than spreading the last total, keeps the shuffle off the carried chain.
            let last =
                self.map_state(&prefix, |emitter, value| permute(emitter.b, value, |_| span.lanes - 1));
            carry = self.merge(&carry, &last, one);
        }
        (running.iter().map(|parts| self.b.bundle(parts)).collect(), carry)
    }
}
