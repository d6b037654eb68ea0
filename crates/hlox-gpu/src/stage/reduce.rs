//! Reductions: each sharer takes its own serial points, and the first gets the total of them all.

use hlox_kernel::{BinaryOp, Condition, GpuOp, Partner, Value};
use hlox_lower::control::{State, repeat};

use super::sharing::Sharing;
use super::{Share, Stage};
use crate::thread::{NUMBER, Thread};

/// Instructions in one trip of a loop. A longer one hides its own latency.
const MAX_UNROLLED_COST: usize = 160;

impl Stage<'_> {
    pub(super) fn reduce(&mut self, share: Share) {
        let (nest, is_along) = (self.nest, self.schedule.is_along_serial(self.nest));
        let widths = match is_along {
            true => [1, self.schedule.width],
            false => [self.parallel_width(share, 32), 1],
        };
        let sharing = self.sharing(share, widths, is_along);
        self.each_row(share, sharing, &|stage, sharer, exists| {
            let own = stage.own_total(sharing, sharer, exists);
            let total = stage.total_of_warp(sharing, own);
            let is_first = match sharing.sharers {
                1 => exists,
                _ => {
                    let is_first = stage.b.test(Condition::Eq, sharer, 0);
                    stage.b.binary(BinaryOp::And, exists, is_first)
                }
            };
            if sharing.passage.is_some() {
                let lane = stage.b.binary_int(BinaryOp::And, sharer, sharing.in_warp() as i64 - 1);
                let speaks_for_warp = stage.b.test(Condition::Eq, lane, 0);
                stage.only_if(speaks_for_warp, |stage| stage.post(sharing, &total));
                stage.b.barrier();
            }
            stage.only_if(is_first, |stage| {
                let total = stage.total_of_block(sharing, total.clone());
                stage.publish(&total);
                stage.store_all(nest.stores.iter().filter(|store| nest.is_final(store)));
            });
            if sharing.passage.is_some() {
                stage.b.barrier();
            }
        });
    }

    fn own_total(&mut self, sharing: Sharing, sharer: Value, exists: Value) -> State {
        let (nest, [across, along]) = (self.nest, sharing.widths);
        let inner_stores = || nest.stores.iter().filter(|store| !nest.is_final(store));
        let initial = self.scoped(Self::initial_state);
        let initial = self.widened(&initial, across * along);
        let state = self.when(exists, initial, |stage, state| {
            let inputs = nest.reductions.iter().flat_map(|reduction| reduction.inputs.iter().copied());
            stage.hoist(inputs.chain(inner_stores().map(|store| store.value)));
            let range = [stage.b.binary_int(BinaryOp::Multiply, sharer, along as i64), stage.serial_length()];
            let step = sharing.sharers * along;
            let fits = |copies: &usize| {
                copies * step <= nest.span(nest.serial)
                    && copies * across * along * nest.cost() <= MAX_UNROLLED_COST
            };
            let copies = [4, 2].into_iter().find(fits).unwrap_or(1);
            stage.unrolled(range, [step, copies], state, &|stage, position, state| {
                stage.bind_run(nest.serial, position, along);
                let state = stage.accumulate(&state);
                stage.store_all(inner_stores());
                stage.widened(&state, across * along)
            })
        });
        let mut states: Vec<_> = (0..along).map(|number| self.part_of(&state, number)).collect();
        while let [_, _, ..] = states[..] {
            states = states.chunks(2).map(|pair| self.merge(&pair[0], &pair[1])).collect();
        }
        if along == 1 { state } else { states.remove(0) }
    }

    fn total_of_warp(&mut self, sharing: Sharing, mut total: State) -> State {
        for level in 0..sharing.in_warp().ilog2() {
            let other = self.exchanged(&total, Partner::Xor, sharing.spacing << level);
            total = self.merge(&total, &other);
        }
        if sharing.in_warp() > 1 && sharing.passage.is_none() {
            // The first sharer may overwrite what the others have loaded.
            self.b.gpu(GpuOp::WarpBarrier, &[], NUMBER);
        }
        self.widened(&total, sharing.widths[0])
    }

    /// In the first sharer: adds what the other warps have posted.
    fn total_of_block(&mut self, sharing: Sharing, total: State) -> State {
        if sharing.passage.is_none() {
            return total;
        }
        let (thread, step) = (self.thread(), sharing.in_warp() * sharing.spacing);
        let range = [self.number(step), self.number(sharing.sharers * sharing.spacing)];
        repeat(self, range, step, total, |stage, distance, total| {
            let other = stage.b.add(thread, distance);
            let other = stage.fetch(sharing, other, &total);
            let total = stage.merge(&total, &other);
            stage.widened(&total, sharing.widths[0])
        })
    }
}
