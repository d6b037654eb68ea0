//! Accumulators, and the threads that share the serial points of one parallel point.

use hlox_ir::ElementType;
use hlox_kernel::{BinaryOp, Condition, Kind, Partner, Value, WARP};
use hlox_lower::control::{State, repeat};
use hlox_lower::elements::{self, components, real};
use hlox_math::Element;

use super::{Share, Stage};
use crate::memory::{Pointer, Values, part};
use crate::thread::Thread;

/// A thread's own serial points should outweigh combining its result with the others'.
const MIN_OWN_POINTS: usize = 2;
/// Across warps that takes two barriers.
const MIN_POINTS_ACROSS_WARPS: usize = 8;
/// What one value takes in shared memory.
const SLOT_BYTES: usize = 8;

/// A thread's number has a field that says which sharer it is. The rest say which parallel run it has.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    pub sharers: usize,
    /// The distance between the numbers of two sharers.
    pub spacing: usize,
    /// The widths of the runs along the parallel and the serial axes. One of them is 1.
    pub widths: [usize; 2],
    /// The shared memory through which warps pass their results, if sharers span several.
    pub passage: Option<usize>,
}

impl Sharing {
    /// How many sharers lie in one warp.
    pub fn in_warp(self) -> usize {
        self.sharers.min((WARP / self.spacing).max(1))
    }
}

impl Stage<'_> {
    /// As many sharers as the block has threads for, given runs of these widths.
    pub(super) fn sharing(&mut self, share: Share, widths: [usize; 2], is_along: bool) -> Sharing {
        let runs = self.nest.span(self.nest.serial) / widths[1];
        let rows = (share.length / widths[0]).next_power_of_two().min(self.threads);
        // Neighbours along the serial axis share a row even where each could have its own.
        let spare = (self.threads / rows).max(if is_along && runs >= 8 { WARP } else { 1 });
        let with = |sharers: usize| Sharing {
            sharers,
            spacing: if is_along { 1 } else { self.threads / sharers },
            widths,
            passage: None,
        };
        let most = spare.min((runs / MIN_OWN_POINTS).max(1).next_power_of_two());
        let in_warp = if is_along { most.min(WARP) } else { 1 };
        if with(most).in_warp() == most {
            return with(most);
        }
        let values =
            self.accumulator_types().map(|element| element.bytes() / element.real().bytes()).sum::<usize>();
        let bytes = values * widths[0] * SLOT_BYTES * self.threads / with(most).in_warp();
        let (most, in_warp) = (with(most), with(in_warp));
        let is_worthwhile = runs * widths[1] / in_warp.sharers >= 2 * MIN_POINTS_ACROSS_WARPS;
        match is_worthwhile.then(|| self.shared.passage(bytes)).flatten() {
            Some(offset) => Sharing { passage: Some(offset), ..most },
            None => in_warp,
        }
    }

    /// Calls `body`, in all threads, with the sharer's number and whether its parallel run exists.
    /// That run is bound, or else the share's first.
    pub(super) fn each_row(
        &mut self,
        share: Share,
        sharing: Sharing,
        body: &dyn Fn(&mut Self, Value, Value),
    ) {
        let (thread, rows, width) = (self.thread(), self.threads / sharing.sharers, sharing.widths[0]);
        let [high, low] =
            self.b.divide(thread, if sharing.spacing == 1 { sharing.sharers } else { sharing.spacing });
        let [row, sharer] = if sharing.spacing == 1 { [high, low] } else { [low, high] };
        let is_full =
            self.b.constant(share.own_length).is_some() && share.length.is_multiple_of(rows * width);
        let range = [self.number(0), self.number(share.length)];
        repeat(self, range, rows * width, State::new(), |stage, first, none| {
            let position = stage.b.scaled(row, width, first);
            let exists = if is_full {
                stage.b.bool(true)
            } else {
                stage.b.compare(Condition::Lt, position, share.own_length)
            };
            let position = stage.b.select(exists, position, range[0]);
            let position = stage.b.add(share.begin, position);
            stage.scoped(|stage| {
                stage.bind_run(stage.nest.parallel(), position, width);
                body(stage, sharer, exists);
            });
            none
        });
    }

    fn accumulator_types(&self) -> impl Iterator<Item = ElementType> {
        self.nest
            .reductions
            .iter()
            .flat_map(|reduction| &reduction.initial)
            .map(|&initial| self.element(initial))
    }

    /// Each value as a bundle of exactly `width`.
    pub(super) fn widened(&mut self, state: &[Value], width: usize) -> State {
        let widen = |&value: &Value| {
            let parts: Values = (0..width).map(|number| part(self.b, value, number)).collect();
            self.b.bundle(&parts)
        };
        state.iter().map(widen).collect()
    }

    pub(super) fn part_of(&self, state: &[Value], number: usize) -> State {
        state.iter().map(|&value| part(self.b, value, number)).collect()
    }

    pub(super) fn initial_state(&mut self) -> State {
        let initial = self.nest.reductions.iter().flat_map(|reduction| &reduction.initial);
        initial.flat_map(|&initial| components(self.value(initial))).collect()
    }

    /// Makes `state` what the nest's expressions see as the accumulators.
    pub(super) fn publish(&mut self, state: &[Value]) {
        self.accumulated = elements::accumulators(self.nest, state);
    }

    /// Adds the current points.
    pub(super) fn accumulate(&mut self, state: &[Value]) -> State {
        let nest = self.nest;
        let inputs = |reduction: &hlox_plan::Reduction| {
            reduction.inputs.iter().map(|&input| self.value(input)).collect()
        };
        let terms: Vec<_> = nest.reductions.iter().map(inputs).collect();
        elements::combine_all(self.b, self.nest, state, &terms)
    }

    pub(super) fn merge(&mut self, earlier: &[Value], later: &[Value]) -> State {
        elements::merge(self.b, self.nest, earlier, later)
    }

    pub(super) fn choose(&mut self, condition: Value, if_true: &[Value], if_false: &[Value]) -> State {
        if_true.iter().zip(if_false).map(|(&x, &y)| self.b.select(condition, x, y)).collect()
    }

    pub(super) fn exchanged(&mut self, state: &[Value], partner: Partner, lane: usize) -> State {
        let lane = self.b.int(Kind::I32, lane as i64);
        state.iter().map(|&value| self.b.exchange(partner, value, lane)).collect()
    }

    /// Where the sharers of one warp leave a state: slot by slot, for all of them side by side.
    fn slots(&mut self, sharing: Sharing, thread: Value) -> impl Iterator<Item = Pointer> + use<> {
        let (in_warp, base) =
            (sharing.in_warp(), self.b.shared(sharing.passage.expect("sharers span warps")));
        let [warp, lane] = self.b.divide(thread, WARP);
        let lane = self.b.binary_int(BinaryOp::And, lane, (WARP / in_warp - 1) as i64);
        let number = self.b.scaled(warp, WARP / in_warp, lane);
        let first =
            Pointer { base: self.b.advanced(base, number, SLOT_BYTES), offset: 0, alignment: SLOT_BYTES };
        let stride = (self.threads / in_warp * SLOT_BYTES) as i64;
        (0..).map(move |slot| first.plus(slot * stride))
    }

    /// Leaves a state for other warps.
    pub(super) fn post(&mut self, sharing: Sharing, state: &[Value]) {
        let thread = self.thread();
        let values: Values = state.iter().flat_map(|&value| self.b.parts(value)).collect();
        for (value, slot) in values.into_iter().zip(self.slots(sharing, thread)) {
            slot.write(self.b, plain_type(self.b.ty(value).kind), Element::Real(value), 1);
        }
    }

    /// What the sharers of `thread`'s warp have left, shaped like `like`.
    pub(super) fn fetch(&mut self, sharing: Sharing, thread: Value, like: &[Value]) -> State {
        let mut slots = self.slots(sharing, thread);
        let read = |&value: &Value| {
            let (element, count) = (plain_type(self.b.ty(value).kind), self.b.parts(value).len());
            let parts: Values =
                slots.by_ref().take(count).map(|slot| real(slot.read(self.b, element, 1))).collect();
            self.b.bundle(&parts)
        };
        like.iter().map(read).collect()
    }
}

/// The element type that holds any value of a kind.
fn plain_type(kind: Kind) -> ElementType {
    match kind {
        Kind::Bool => ElementType::Bool,
        Kind::I32 => ElementType::I32,
        Kind::I64 => ElementType::I64,
        Kind::F32 => ElementType::F32,
        Kind::F64 => ElementType::F64,
    }
}
