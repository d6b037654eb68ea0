//! Finds a missing dependency: two steps that may run side by side, of which one writes what the other uses.

use std::ops::Range;

/// The addresses that some work has used.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    reads: Ranges,
    writes: Ranges,
}

#[derive(Clone, Debug, Default)]
struct Ranges {
    ranges: Vec<Range<u64>>,
    /// How many there were when they were last in order and apart.
    tidy_count: usize,
}

impl Ranges {
    fn add(&mut self, range: Range<u64>) {
        match self.ranges.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.ranges.push(range),
        }
        if self.ranges.len() > 2 * self.tidy_count + 64 {
            self.tidy();
        }
    }

    fn tidy(&mut self) {
        self.ranges.sort_by_key(|range| range.start);
        self.ranges.dedup_by(|later, earlier| {
            let joins = later.start <= earlier.end;
            earlier.end = if joins { earlier.end.max(later.end) } else { earlier.end };
            joins
        });
        self.tidy_count = self.ranges.len();
    }

    /// An address in both, which must be tidy.
    fn overlap(&self, other: &Self) -> Option<u64> {
        self.ranges.iter().find_map(|range| {
            let next = other.ranges.get(other.ranges.partition_point(|other| other.end <= range.start))?;
            (next.start < range.end).then(|| next.start.max(range.start))
        })
    }
}

impl Footprint {
    pub fn add(&mut self, range: Range<u64>, is_write: bool) {
        if is_write { self.writes.add(range) } else { self.reads.add(range) }
    }

    fn extend(&mut self, other: &Self) {
        other.reads.ranges.iter().for_each(|range| self.reads.add(range.clone()));
        other.writes.ranges.iter().for_each(|range| self.writes.add(range.clone()));
    }

    fn conflict(&self, other: &Self) -> Option<u64> {
        let pairs =
            [(&self.writes, &other.writes), (&self.writes, &other.reads), (&other.writes, &self.reads)];
        pairs.iter().find_map(|(writes, uses)| writes.overlap(uses))
    }
}

/// Steps that only their dependencies order.
#[derive(Default)]
pub struct Unordered {
    /// For each step, whether each earlier one must finish first.
    steps: Vec<(Footprint, Vec<bool>)>,
}

impl Unordered {
    /// Adds a step that waits for the steps at the positions `after`.
    pub fn add(&mut self, mut footprint: Footprint, after: &[usize]) -> Result<(), String> {
        footprint.reads.tidy();
        footprint.writes.tidy();
        let mut follows = vec![false; self.steps.len()];
        for &earlier in after {
            let (_, indirect) = self.steps.get(earlier).ok_or("a step waits for a later one")?;
            follows.iter_mut().zip(indirect).for_each(|(follows, indirect)| *follows |= indirect);
            follows[earlier] = true;
        }
        for (earlier, (other, _)) in self.steps.iter().enumerate().filter(|&(earlier, _)| !follows[earlier]) {
            if let Some(address) = footprint.conflict(other) {
                let later = self.steps.len();
                return Err(format!(
                    "step {later} races with step {earlier}, for which it does not wait, at {address:#x}"
                ));
            }
        }
        self.steps.push((footprint, follows));
        Ok(())
    }

    /// `earlier`, and what all the steps used.
    pub fn finish(self, mut earlier: Footprint) -> Footprint {
        self.steps.iter().for_each(|(footprint, _)| earlier.extend(footprint));
        earlier
    }
}
