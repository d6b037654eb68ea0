//! What a loop's counters say about its number of trips, and about their own bounds.

use hlox_ir::{BinaryOp, Direction, ElementType, Function, Node, Op, Value};

use super::loops::Loop;
use crate::query::{Query, require};
use crate::ranges::Range;
use crate::rewriter::Rewriter;

/// No loop makes this many trips: at a billion a second they would take two years.
const MOST_TRIPS: i128 = 1 << 56;
/// How many ops are searched for a counter's step, or for the tests of a condition.
const MAX_DEPTH: usize = 4;

/// A test of the condition that ends the loop once a counter has gone far enough.
struct Guard {
    carry: usize,
    /// The counter's values in the body.
    range: Range,
    most_trips: Option<i128>,
    /// Whether the test holds for just that many trips.
    is_exact: bool,
}

/// What is known of the values outside a loop.
pub(super) trait Outside {
    fn function(&self) -> &Function;
    fn range(&self, x: Value) -> Range;
}

impl Outside for Rewriter<'_> {
    fn function(&self) -> &Function {
        self
    }

    fn range(&self, x: Value) -> Range {
        Rewriter::range(self, x)
    }
}

impl Outside for Function {
    fn function(&self) -> &Function {
        self
    }

    fn range(&self, x: Value) -> Range {
        self.integer(x).map_or(Range::of_type(self.ty(x).element), Range::exactly)
    }
}

/// How many trips `node` makes, if it is a loop whose condition only counts them.
pub fn trip_count(function: &Function, node: &Node) -> Option<usize> {
    Loop::new(&node.op, &node.operands).filter(|looped| !looped.condition.has_effect())?.trips(function)
}

impl Loop<'_> {
    /// The number of trips, if it is known.
    pub fn trips(&self, g: &impl Outside) -> Option<usize> {
        let test = self.condition.results()[0];
        if self.condition.integer(test) == Some(0) {
            return Some(0);
        }
        self.guard(g, test).filter(|guard| guard.is_exact)?.most_trips?.try_into().ok()
    }

    /// Bounds on each carry as the body sees it.
    pub fn carry_ranges(&self, g: &impl Outside) -> Vec<Range> {
        let mut guards = Vec::new();
        self.collect_guards(g, self.condition.results()[0], MAX_DEPTH, &mut guards);
        let trips = guards.iter().filter_map(|guard| guard.most_trips).fold(MOST_TRIPS, i128::min);
        let bound = |carry: usize| {
            let whole = Range::of_type(g.function().ty(self.operands[carry]).element);
            let drifted = self.step(g, carry).map(|step| {
                let (start, steps) = (g.range(self.operands[carry]), (trips - 1).max(0));
                Range { min: start.min + step.min.min(0) * steps, max: start.max + step.max.max(0) * steps }
            });
            let guarded = guards.iter().filter(|guard| guard.carry == carry).map(|guard| guard.range);
            let sound =
                guarded.chain(drifted).filter(|&range| whole.contains(range) && range.min <= range.max);
            sound.min_by_key(|range| range.max - range.min).unwrap_or(whole)
        };
        (0..self.carries()).map(bound).collect()
    }

    /// Bounds on what one trip adds to an integer carry.
    pub fn step(&self, g: &impl Outside, carry: usize) -> Option<Range> {
        require(g.function().ty(self.operands[carry]).element.is_integer())?;
        self.distance(g, self.body.parameter(carry), self.body.results()[carry], MAX_DEPTH)
    }

    fn distance(&self, g: &impl Outside, from: Value, to: Value, depth: usize) -> Option<Range> {
        if from == to {
            return Some(Range::exactly(0));
        }
        let distance = |to: Value| self.distance(g, from, to, depth.checked_sub(1)?);
        let shifted =
            |x: Value, by: Range| distance(x).map(|d| Range { min: d.min + by.min, max: d.max + by.max });
        let range = |x: Value| self.range_in(g, self.body, x);
        match self.body.definition(to)? {
            (Op::Binary(BinaryOp::Add), &[a, b]) => shifted(a, range(b)).or_else(|| shifted(b, range(a))),
            (Op::Binary(BinaryOp::Subtract), &[a, b]) => shifted(a, range(b).negated()),
            (Op::Select, &[_, a, b]) => Some(distance(a)?.union(distance(b)?)),
            _ => None,
        }
    }

    /// Bounds on an integer of one of the loop's regions, without looking far.
    fn range_in(&self, g: &impl Outside, region: &Function, x: Value) -> Range {
        match region.definition(x) {
            None if self.is_invariant(x.number()) => g.range(self.operands[x.number()]),
            Some((Op::Convert(_), &[flag])) if region.ty(flag).element == ElementType::Bool => {
                Range { min: 0, max: 1 }
            }
            _ => region.range(x),
        }
    }

    fn collect_guards(&self, g: &impl Outside, test: Value, depth: usize, guards: &mut Vec<Guard>) {
        match self.condition.definition(test) {
            Some((Op::Binary(BinaryOp::And), tests)) if depth > 0 => {
                tests.iter().for_each(|&test| self.collect_guards(g, test, depth - 1, guards));
            }
            _ => guards.extend(self.guard(g, test)),
        }
    }

    fn guard(&self, g: &impl Outside, test: Value) -> Option<Guard> {
        let (&Op::Compare { direction, .. }, &[a, b]) = self.condition.definition(test)? else { return None };
        let (lower, upper) = match direction {
            Direction::Lt | Direction::Le => (a, b),
            Direction::Gt | Direction::Ge => (b, a),
            Direction::Eq | Direction::Ne => return None,
        };
        let gap = matches!(direction, Direction::Lt | Direction::Gt).into();
        self.approach(g, lower, upper, gap, |range| range)
            .or_else(|| self.approach(g, upper, lower, gap, Range::negated))
    }

    /// The guard `counter + gap <= bound`, with all values seen through `mirror`, which for a falling
    /// counter negates them.
    fn approach(
        &self,
        g: &impl Outside,
        counter: Value,
        bound: Value,
        gap: i128,
        mirror: fn(Range) -> Range,
    ) -> Option<Guard> {
        let carry = counter.number();
        require(carry < self.carries() && !self.is_invariant(carry))?;
        let step = mirror(self.step(g, carry)?);
        let (start, bound) =
            (mirror(g.range(self.operands[carry])), mirror(self.range_in(g, self.condition, bound)));
        let last = bound.max - gap;
        require(
            step.min >= 0
                && last + step.max
                    <= mirror(Range::of_type(g.function().ty(self.operands[carry]).element)).max,
        )?;
        Some(Guard {
            carry,
            range: mirror(Range { min: start.min, max: last }),
            most_trips: (step.min > 0).then(|| ((last - start.min).div_euclid(step.min) + 1).max(0)),
            is_exact: [start, step, bound].iter().all(|range| range.single().is_some()),
        })
    }
}
