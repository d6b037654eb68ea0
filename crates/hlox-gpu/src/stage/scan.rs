//! Scans. In each trip the sharers take consecutive runs, and each learns the total before its own.

use hlox_kernel::{BinaryOp, Condition, Partner, Value, WARP};
use hlox_lower::control::{State, repeat};
use hlox_lower::elements::components;

use super::sharing::Sharing;
use super::{Share, Stage};
use crate::memory::Values;
use crate::thread::Thread;

/// Instructions in one run.
const MAX_RUN_COST: usize = 200;

impl Stage<'_> {
    pub(super) fn scan(&mut self, share: Share) {
        let (nest, is_along) = (self.nest, self.schedule.is_along_serial(self.nest));
        let length = nest.span(nest.serial);
        // Whether or not they are contiguous, a run's loads are in flight together.
        let fits = |width: &usize| {
            (length | self.schedule.whole.unwrap_or(0)).is_multiple_of(*width)
                && width * nest.cost() <= MAX_RUN_COST
        };
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        let alone = Sharing { sharers: 1, spacing: 1, widths: [1, width], passage: None };
        let sharing = if is_along { self.sharing(share, alone.widths, true) } else { alone };
        let step = sharing.sharers * width;
        self.each_row(share, sharing, &|stage, sharer, exists| {
            let (initial, own_length) = (stage.scoped(Self::initial_state), stage.serial_length());
            let range = [stage.number(0), stage.number(length)];
            repeat(stage, range, step, initial, |stage, first, carry| {
                let position = stage.b.scaled(sharer, width, first);
                let is_inside = match stage.schedule.whole.is_none() && length.is_multiple_of(step) {
                    true => exists,
                    false => {
                        let is_inside = stage.b.compare(Condition::Lt, position, own_length);
                        stage.b.binary(BinaryOp::And, exists, is_inside)
                    }
                };
                stage.scoped(|stage| {
                    stage.bind_run(nest.serial, position, width);
                    stage.scan_runs(sharing, sharer, is_inside, carry)
                })
            });
        });
    }

    /// Returns the next carry. What a missing run contributes reaches only later runs, which are missing too.
    fn scan_runs(&mut self, sharing: Sharing, sharer: Value, is_inside: Value, carry: State) -> State {
        let (nest, width) = (self.nest, sharing.widths[1]);
        let absent = self.widened(&carry, width);
        let inputs = self.when(is_inside, absent, |stage, _| {
            let inputs = nest.reductions.iter().flat_map(|reduction| &reduction.inputs);
            let inputs: State = inputs.flat_map(|&input| components(stage.value(input))).collect();
            stage.widened(&inputs, width)
        });
        let terms: Vec<_> = (0..width).map(|number| self.part_of(&inputs, number)).collect();
        let (mut total, next) = match sharing.sharers {
            1 => (carry, None),
            _ => {
                let own = terms[1..].iter().fold(terms[0].clone(), |own, term| self.merge(&own, term));
                let (before, next) = self.totals_around(sharing, sharer, own, carry);
                (before, Some(next))
            }
        };
        let mut running = vec![Values::new(); total.len()];
        for term in &terms {
            total = self.merge(&total, term);
            running.iter_mut().zip(&total).for_each(|(parts, &value)| parts.push(value));
        }
        let running: State = running.iter().map(|parts| self.b.bundle(parts)).collect();
        self.publish(&running);
        self.only_if(is_inside, |stage| stage.store_all(nest.stores.iter()));
        next.unwrap_or(total)
    }

    /// The total up to this sharer's run, and the total after the last sharer's.
    fn totals_around(&mut self, sharing: Sharing, sharer: Value, own: State, carry: State) -> (State, State) {
        let in_warp = sharing.in_warp();
        let lane = self.b.binary_int(BinaryOp::And, sharer, in_warp as i64 - 1);
        let mut prefix = own;
        for distance in (0..in_warp.ilog2()).map(|level| 1 << level) {
            let earlier = self.exchanged(&prefix, Partner::Below, distance);
            let (longer, has_none) =
                (self.merge(&earlier, &prefix), self.b.test(Condition::Lt, lane, distance));
            prefix = self.choose(has_none, &prefix, &longer);
        }
        let (start, next) = match sharing.passage {
            Some(_) => self.totals_of_warps(sharing, sharer, &prefix, carry),
            None => {
                let thread = self.b.thread_number();
                let last = self.b.binary_int(BinaryOp::Or, thread, in_warp as i64 - 1);
                let last = self.b.binary_int(BinaryOp::And, last, WARP as i64 - 1);
                let all: State =
                    prefix.iter().map(|&value| self.b.exchange(Partner::Lane, value, last)).collect();
                let next = self.merge(&carry, &all);
                (carry, next)
            }
        };
        let earlier = self.exchanged(&prefix, Partner::Below, 1);
        let (before, is_first) = (self.merge(&start, &earlier), self.b.test(Condition::Eq, lane, 0));
        (self.choose(is_first, &start, &before), next)
    }

    /// The total up to this warp, and the total after the last.
    fn totals_of_warps(
        &mut self,
        sharing: Sharing,
        sharer: Value,
        prefix: &[Value],
        carry: State,
    ) -> (State, State) {
        let [warp, lane] = self.b.divide(sharer, WARP);
        let is_last = self.b.test(Condition::Eq, lane, WARP - 1);
        self.only_if(is_last, |stage| stage.post(sharing, prefix));
        self.b.barrier();
        let thread = self.thread();
        let first = self.b.subtract(thread, sharer);
        let (range, count) = ([self.number(0), self.number(sharing.sharers / WARP)], carry.len());
        let mut both = repeat(self, range, 1, [carry.clone(), carry].concat(), |stage, number, both| {
            let (start, total) = both.split_at(count);
            let is_own = stage.b.compare(Condition::Eq, number, warp);
            let other = stage.b.scaled(number, WARP, first);
            let other = stage.fetch(sharing, other, total);
            [stage.choose(is_own, total, start), stage.merge(total, &other)].concat()
        });
        self.b.barrier();
        let next = both.split_off(count);
        (both, next)
    }
}
