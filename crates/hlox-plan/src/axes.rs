//! Changes to a nest's axes that keep its work the same: splitting, joining and reordering.

use hlox_ir::Dims;

use crate::{Atom, AxisSet, Index, Mode, Nest, members};

/// Lanes follow a division by a power of two below this with shuffles, which beats a short loop.
const SHORTEST_INNER_AXIS: usize = 8;

const MAX_PERIOD_VECTORS: usize = 15;
const MAX_PERIOD_COST: usize = 400;

impl Nest {
    /// Replaces axis `i` by axes of the extents `factors[i]`, outermost first.
    pub(crate) fn split_axes(&self, factors: &[Dims]) -> Nest {
        self.reindexed(|nest| {
            let split = |(axis, extents): (usize, &Dims)| {
                let parts: Vec<_> =
                    extents.iter().map(|&extent| nest.add_axis(extent, self.is_serial(axis))).collect();
                Index::linearize(&parts, extents)
            };
            factors.iter().enumerate().map(split).collect()
        })
    }

    /// Splits axes until no division that a split can remove is left in the indices.
    pub(crate) fn without_divisions(mut self) -> Nest {
        while let Some((axis, inner)) = self.useful_split() {
            let mut factors: Vec<_> =
                self.extents.iter().map(|&extent| Dims::from_slice(&[extent])).collect();
            factors[axis] = Dims::from_slice(&[self.extents[axis] / inner, inner]);
            self = self.split_axes(&factors);
        }
        self
    }

    fn useful_split(&self) -> Option<(usize, usize)> {
        let mut found = None;
        let mut consider = |atom: &Atom| {
            let (Atom::Quotient(dividend, divisor) | Atom::Remainder(dividend, divisor)) = atom else {
                return;
            };
            for (atom, scale) in &dividend.terms {
                let (&Atom::Axis(axis), 0) = (atom, divisor % scale) else { continue };
                let (inner, extent) = ((divisor / scale).unsigned_abs() as usize, self.extents[axis]);
                let shuffled =
                    axis + 1 == self.extents.len() && inner < SHORTEST_INNER_AXIS && inner.is_power_of_two();
                let fixed = self.mode == Mode::Scan && self.is_serial(axis);
                if inner < extent
                    && extent % inner == 0
                    && !fixed
                    && (!shuffled || self.mode == Mode::Product)
                {
                    found = Some((axis, inner));
                }
            }
        };
        self.indices().for_each(|index| index.for_each_atom(&mut consider));
        found
    }

    /// Joins each pair of axes that every index steps through as one.
    pub(crate) fn coalesced(self) -> Nest {
        let rank = self.extents.len();
        // The axis that each one is folded into, which lies further in.
        let mut inward: Vec<Option<usize>> = vec![None; rank];
        for outer in 0..rank {
            inward[outer] =
                (0..rank).find(|&inner| !inward.contains(&Some(inner)) && self.continues(outer, inner));
        }
        if inward.iter().all(Option::is_none) {
            return self;
        }
        self.reindexed(|nest| {
            let mut old = vec![Index::default(); rank];
            for outermost in (0..rank).filter(|&axis| !inward.contains(&Some(axis))) {
                let chain = || std::iter::successors(Some(outermost), |&axis| inward[axis]);
                let extent = chain().map(|axis| self.extents[axis]).product();
                old[chain().last().unwrap_or(outermost)] = nest.add_axis(extent, self.is_serial(outermost));
            }
            old
        })
    }

    fn continues(&self, outer: usize, inner: usize) -> bool {
        let in_order = !self.mode.scatters() || inner == outer + 1;
        outer != inner
            && in_order
            && self.is_serial(outer) == self.is_serial(inner)
            && self.indices().any(|index| index.axes() >> inner & 1 == 1)
            && self.indices().all(|index| steps_as_one(index, outer, inner, self.extents[inner] as i64))
    }

    /// The same work with the axes in the order given.
    pub(crate) fn permuted(&self, order: &[usize]) -> Nest {
        self.reindexed(|nest| {
            let mut old = vec![Index::default(); order.len()];
            order
                .iter()
                .for_each(|&axis| old[axis] = nest.add_axis(self.extents[axis], self.is_serial(axis)));
            old
        })
    }

    /// The same work with the parallel `axes` as one, at the price of divisions.
    pub(crate) fn flattened(&self, axes: AxisSet) -> Nest {
        self.reindexed(|nest| {
            let dims: Dims = members(axes).map(|axis| self.extents[axis]).collect();
            let mut joined = Vec::new().into_iter();
            let place = |axis: usize| {
                if axes >> axis & 1 == 0 {
                    return nest.add_axis(self.extents[axis], self.is_serial(axis));
                }
                if joined.len() == 0 {
                    joined = nest
                        .add_axis(dims.iter().product(), false)
                        .delinearize(&dims, &nest.extents)
                        .into_iter();
                }
                joined.next().unwrap_or_default()
            };
            (0..self.extents.len()).map(place).collect()
        })
    }

    /// The fewest whole vectors' worth of points after which every division along `axis` repeats,
    /// if a loop's step can be that long.
    pub fn period(&self, axis: usize, lanes: usize) -> Option<usize> {
        let mut period = lanes;
        let mut widen = |atom: &Atom| match atom {
            Atom::Quotient(_, divisor) | Atom::Remainder(_, divisor) if atom.axes() == 1 << axis => {
                period = (period / gcd(period, *divisor as usize)).saturating_mul(*divisor as usize);
            }
            _ => {}
        };
        self.indices().for_each(|index| index.for_each_atom(&mut widen));
        (period == lanes
            || period / lanes <= MAX_PERIOD_VECTORS && period / lanes * self.cost() <= MAX_PERIOD_COST)
            .then_some(period)
    }
}

pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn steps_as_one(index: &Index, outer: usize, inner: usize, inner_extent: i64) -> bool {
    let (mut outer_stride, mut inner_stride) = (0, 0);
    for (atom, scale) in &index.terms {
        match atom {
            Atom::Axis(axis) if *axis == outer => outer_stride = *scale,
            Atom::Axis(axis) if *axis == inner => inner_stride = *scale,
            Atom::Quotient(dividend, _) | Atom::Remainder(dividend, _)
                if !steps_as_one(dividend, outer, inner, inner_extent) =>
            {
                return false;
            }
            // A datum's own indices are checked where it is loaded.
            _ => {}
        }
    }
    outer_stride == inner_stride * inner_extent
}

/// How to split the axes of two boxes with equally many points so that they have the same axes, in
/// the same row-major order.
pub(crate) fn common_factors(first: &[usize], second: &[usize]) -> Option<[Vec<Dims>; 2]> {
    let mut factors = [vec![Dims::new(); first.len()], vec![Dims::new(); second.len()]];
    let mut left = [Dims::from_slice(first), Dims::from_slice(second)];
    let mut at = [0, 0];
    while at[0] < first.len() && at[1] < second.len() {
        let factor = left[0][at[0]].min(left[1][at[1]]);
        for side in 0..2 {
            let rest = &mut left[side][at[side]];
            if !rest.is_multiple_of(factor) {
                return None;
            }
            *rest /= factor;
            factors[side][at[side]].push(factor);
            at[side] += usize::from(*rest == 1);
        }
    }
    (at == [first.len(), second.len()]).then_some(factors)
}
