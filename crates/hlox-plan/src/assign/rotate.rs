//! Lets a loop's large carries trade their addresses, where they would otherwise be copied.

use std::collections::BTreeMap;

use cranelift_entity::EntityRef;

use super::{Assigner, Home, Move};
use crate::BufferId;

/// The most carries that take over another's contents without a copy. The code that puts a ring of
/// them back after the loop grows with the square of its length.
const MAX_SHIFTED: usize = 256;

impl Assigner<'_, '_> {
    /// Takes from `moves` those that a trade can replace.
    pub(super) fn rotate(&mut self, moves: &mut Vec<Move>, least_bytes: usize) {
        let sources = self.tradable_sources(moves, least_bytes);
        moves
            .retain(|own| !matches!(own.destination, Home::Parameter(carry) if sources.contains_key(&carry)));

        let mut is_released = vec![true; self.parameters];
        sources.values().filter_map(|&source| self.slot(source)).for_each(|slot| is_released[slot] = false);
        let is_shifted_out =
            |&(&carry, &source): &(&usize, &BufferId)| is_released[carry] && self.slot(source).is_some();
        let mut shifted_out: Vec<_> =
            sources.iter().filter(is_shifted_out).map(|(&carry, _)| carry).collect();
        // For each parameter that trades, the one whose memory it takes.
        let mut next = BTreeMap::new();
        for (&carry, &source) in &sources {
            let slot = self.slot(source).unwrap_or_else(|| {
                let bytes = |buffer| self.draft.buffers[buffer].bytes();
                let fits = |&other: &usize| bytes(BufferId::new(other)) == bytes(source);
                let released = match is_released[carry] {
                    true => carry,
                    false => shifted_out
                        .remove(shifted_out.iter().position(fits).expect("each new array frees an old one")),
                };
                let mut slot = released;
                if !self.can_follow(BufferId::new(released), source) {
                    slot = self.parameters + self.assignment.spares.len();
                    self.assignment.spares.push(source);
                    next.insert(slot, released);
                }
                self.chain(source).home = Home::Parameter(slot);
                slot
            });
            next.insert(carry, slot);
        }
        while let Some((&first, _)) = next.first_key_value() {
            let mut ring: Vec<_> = std::iter::successors(Some(first), |slot| next.remove(slot)).collect();
            ring.pop();
            self.assignment.rings.push(ring);
        }
    }

    /// For each large carry that is not in place, its source, if that is memory which it can take.
    fn tradable_sources(&mut self, moves: &[Move], least_bytes: usize) -> BTreeMap<usize, BufferId> {
        let mut sources = BTreeMap::new();
        let mut is_taken = vec![false; self.assignment.chains.len()];
        let mut shifted = Vec::new();
        for &Move { source, destination, .. } in moves {
            if let (Home::Parameter(carry), Some(chain)) = (destination, self.assignment.chain_of[source])
                && self.draft.buffers[source].bytes() >= least_bytes
                && !std::mem::replace(&mut is_taken[chain as usize], true)
            {
                match self.chain(source).home {
                    Home::Temporary => {}
                    Home::Parameter(other) if shifted.len() < MAX_SHIFTED => shifted.push((carry, other)),
                    _ => continue,
                }
                sources.insert(carry, source);
            }
        }
        // Memory can only be taken from a carry that takes other memory in turn.
        while let Some(stuck) = shifted.iter().position(|(_, other)| !sources.contains_key(other)) {
            sources.remove(&shifted.swap_remove(stuck).0);
        }
        sources
    }
}
