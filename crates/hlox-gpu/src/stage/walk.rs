//! Loops in which the threads take turns.

use hlox_kernel::{BinaryOp, Cast, Condition, Value};
use hlox_lower::control::{State, advance, either, repeat};

use super::Stage;
use crate::thread::Thread;

/// The part of a nest's points that one block takes, in row-major order.
#[derive(Clone, Copy)]
pub(crate) struct Share {
    pub begin: Value,
    /// How long every share is but the last. `begin` is a multiple of it.
    pub length: usize,
    /// How long this one is.
    pub own_length: Value,
}

impl Stage<'_> {
    pub(super) fn share(&mut self, number: Value, length: usize) -> Share {
        let total = self.nest.span(self.nest.spread());
        let (begin, length) =
            (self.b.binary_int(BinaryOp::Multiply, number, length as i64), length.min(total));
        Share { begin, length, own_length: self.length_of_part(number, length, total) }
    }

    /// How much of `total` falls to that one of its parts of `length`.
    fn length_of_part(&mut self, number: Value, length: usize, total: usize) -> Value {
        if total.is_multiple_of(length) {
            return self.number(length);
        }
        let total = self.number(total);
        let left = advance(self.b, total, number, -(length as i64));
        self.b.binary_int(BinaryOp::Min, left, length as i64)
    }

    /// How many serial points the bound parallel one has.
    pub(super) fn serial_length(&mut self) -> Value {
        let length = self.nest.span(self.nest.serial);
        self.length_of_part(self.coordinates[0], length, self.schedule.whole.unwrap_or(length))
    }

    pub(super) fn thread(&mut self) -> Value {
        let thread = self.b.thread_number();
        self.b.cast(Cast::Signed, thread, self.kind)
    }

    /// The widest run along the parallel axes that divides a share, and idles no thread of `takers`.
    pub(super) fn parallel_width(&self, share: Share, takers: usize) -> usize {
        let most = if self.schedule.is_along_serial(self.nest) { 1 } else { self.schedule.width };
        let fits = |&width: &usize| share.length.is_multiple_of(width) && share.length / width >= takers;
        (1..=most.ilog2()).rev().map(|log| 1 << log).find(fits).unwrap_or(1)
    }

    /// Runs `body` in a scope of its own if the condition holds. Otherwise the state stays as it is.
    pub(super) fn when(
        &mut self,
        condition: Value,
        state: State,
        body: impl Fn(&mut Self, State) -> State,
    ) -> State {
        if self.b.constant(condition) == Some(1) {
            return self.scoped(|stage| body(stage, state));
        }
        either(self, condition, state, |stage, holds, state| match holds {
            true => stage.scoped(|stage| body(stage, state)),
            false => state,
        })
    }

    pub(super) fn only_if(&mut self, condition: Value, body: impl Fn(&mut Self)) {
        self.when(condition, State::new(), |stage, none| {
            body(stage);
            none
        });
    }

    /// Runs `body` at `start`, which lies below `step`, and at every `step` from there up to `end`.
    pub(super) fn strided(
        &mut self,
        [start, end]: [Value; 2],
        step: usize,
        state: State,
        body: &dyn Fn(&mut Self, Value, State) -> State,
    ) -> State {
        let known = self.b.constant(end).map(|end| end as usize);
        let scoped = |stage: &mut Self, position, state| stage.scoped(|stage| body(stage, position, state));
        // Where all threads make as many trips, none needs a test of its own.
        if known.is_some_and(|end| end.is_multiple_of(step)) {
            let first = self.number(0);
            return repeat(self, [first, end], step, state, |stage, counter, state| {
                let position = stage.b.add(counter, start);
                scoped(stage, position, state)
            });
        }
        if known > Some(step) {
            return repeat(self, [start, end], step, state, scoped);
        }
        let has_any = self.b.compare(Condition::Lt, start, end);
        self.when(has_any, state, |stage, state| match known {
            Some(_) => body(stage, start, state),
            None => repeat(stage, [start, end], step, state, scoped),
        })
    }

    /// As [`Self::strided`], with `copies` trips in one while so many are left, so that their loads
    /// are in flight together.
    pub(super) fn unrolled(
        &mut self,
        [start, end]: [Value; 2],
        [step, copies]: [usize; 2],
        state: State,
        body: &dyn Fn(&mut Self, Value, State) -> State,
    ) -> State {
        if copies == 1 {
            return self.strided([start, end], step, state, body);
        }
        let ([trips, _], first) = (self.b.divide(end, step * copies), self.number(0));
        let known = self.b.constant(end).map(|end| end as usize);
        let covered = match known {
            Some(end) => self.number(end - end % (step * copies)),
            None => self.b.binary_int(BinaryOp::Multiply, trips, (step * copies) as i64),
        };
        let has_any =
            if known.is_some() { self.b.bool(true) } else { self.b.compare(Condition::Lt, first, covered) };
        let state = self.when(has_any, state, |stage, state| {
            repeat(stage, [first, covered], step * copies, state, |stage, counter, state| {
                let own = stage.b.add(counter, start);
                (0..copies).fold(state, |state, copy| {
                    let position = stage.b.binary_int(BinaryOp::Add, own, (copy * step) as i64);
                    stage.scoped(|stage| body(stage, position, state))
                })
            })
        });
        let left = match known.map(|end| end % (step * copies)) {
            Some(0) => return state,
            Some(left) => self.number(left),
            None => self.b.subtract(end, covered),
        };
        self.strided([start, left], step, state, &|stage, position, state| {
            let position = stage.b.add(covered, position);
            body(stage, position, state)
        })
    }

    /// Gives each run of a share to one thread.
    pub(super) fn each_run(&mut self, share: Share, body: &dyn Fn(&mut Self)) {
        let (width, thread) = (self.parallel_width(share, self.threads), self.thread());
        let start = self.b.binary_int(BinaryOp::Multiply, thread, width as i64);
        let run = |stage: &mut Self, position: Value| {
            let position = stage.b.add(share.begin, position);
            stage.bind_run(stage.nest.spread(), position, width);
            body(stage);
        };
        if share.length <= width * self.threads && self.b.constant(share.own_length).is_none() {
            let is_inside = self.b.compare(Condition::Lt, start, share.own_length);
            return self.only_if(is_inside, |stage| run(stage, start));
        }
        self.strided(
            [start, share.own_length],
            width * self.threads,
            State::new(),
            &|stage, position, none| {
                run(stage, position);
                none
            },
        );
    }
}
