//! Which steps must wait for which, from the memory that they touch.

use std::collections::BTreeMap;

use crate::access::{Access, Memory};

/// The latest users of the bytes from one key of the map to the next.
#[derive(Clone, Default)]
struct Users {
    writer: Option<usize>,
    readers: Vec<usize>,
}

/// For each step, the earlier ones that it directly depends on, in ascending order.
pub(crate) fn predecessors<'a>(steps: impl Iterator<Item = &'a [Access]>) -> Vec<Vec<usize>> {
    let mut spans = BTreeMap::<(Memory, usize), Users>::new();
    let of_step = |(step, accesses): (usize, &[Access])| {
        let mut earlier = Vec::new();
        for &Access { memory, ref bytes, is_write } in accesses {
            let [start, end] = [bytes.start, bytes.end].map(|edge| (memory, edge));
            for edge in [start, end] {
                if !spans.contains_key(&edge) {
                    let users = spans.range((memory, 0)..edge).next_back().map(|(_, users)| users.clone());
                    spans.insert(edge, users.unwrap_or_default());
                }
            }
            if is_write {
                for (_, users) in spans.extract_if(start..end, |_, _| true) {
                    earlier.extend(users.writer.into_iter().chain(users.readers));
                }
                spans.insert(start, Users { writer: Some(step), readers: Vec::new() });
            } else {
                for users in spans.range_mut(start..end).map(|(_, users)| users) {
                    earlier.extend(users.writer);
                    users.readers.push(step);
                }
            }
        }
        earlier.retain(|&other| other != step);
        earlier.sort_unstable();
        earlier.dedup();
        earlier
    };
    steps.enumerate().map(of_step).collect()
}

/// Takes steps in an order that their dependencies allow.
pub(crate) struct Frontier {
    successors: Vec<Vec<usize>>,
    waits_for: Vec<usize>,
    /// The longest chain of steps that leads to each.
    pub levels: Vec<usize>,
}

impl Frontier {
    /// Also gives the steps that depend on none.
    pub fn new(predecessors: &[Vec<usize>]) -> (Self, Vec<usize>) {
        let (mut successors, mut levels) = (vec![Vec::new(); predecessors.len()], Vec::new());
        for (step, earlier) in predecessors.iter().enumerate() {
            earlier.iter().for_each(|&other| successors[other].push(step));
            levels.push(earlier.iter().map(|&other| levels[other] + 1).max().unwrap_or(0));
        }
        let ready = (0..predecessors.len()).filter(|&step| predecessors[step].is_empty()).collect();
        (Self { successors, waits_for: predecessors.iter().map(Vec::len).collect(), levels }, ready)
    }

    /// Takes a step, and gives those that waited only for it.
    pub fn take(&mut self, step: usize) -> Vec<usize> {
        let mut freed = std::mem::take(&mut self.successors[step]);
        freed.retain(|&later| {
            self.waits_for[later] -= 1;
            self.waits_for[later] == 0
        });
        freed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_conflict_is_ordered_and_every_edge_is_a_conflict() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let mut access = || {
                let start = rng.usize(0..12);
                let memory = if rng.bool() { Memory::Shared } else { Memory::Outside };
                Access { memory, bytes: start..start + rng.usize(1..5), is_write: rng.bool() }
            };
            let steps: Vec<_> = (0..16).map(|_| [access(), access()]).collect();
            let conflicts = |a: usize, b: usize| {
                steps[a].iter().any(|own| steps[b].iter().any(|other| own.conflicts(other)))
            };
            let mut ancestors = Vec::<u32>::new();
            for (step, earlier) in predecessors(steps.iter().map(|own| &own[..])).into_iter().enumerate() {
                assert!(earlier.iter().all(|&other| conflicts(step, other)));
                ancestors.push(earlier.iter().fold(0, |all, &other| all | ancestors[other] | 1 << other));
                assert!((0..step).all(|other| !conflicts(step, other) || ancestors[step] >> other & 1 == 1));
            }
        }
    }
}
