//! One nest of a group, and the axis along which tasks divide it.

use hlox_ir::MAX_ELEMENTS;

use crate::axes::gcd;
use crate::schedule::Scheduled;
use crate::task::{Buffer, Buffers};
use crate::{AxisSet, Index, Mode, Nest, Schedule, members, threads};

/// An axis shorter than this gives too few tasks.
pub(super) const MIN_UNITS: usize = 16;
/// A longer sum is cut into blocks, to stay accurate.
pub(super) const MAX_SERIAL_POINTS: usize = 1 << 15;
/// A sum may always have this many parts, or this many partial results.
const FEW_PARTS: usize = 32;
const FEW_PARTIALS: usize = 1 << 20;

pub(crate) struct Member {
    pub scheduled: Scheduled,
    /// The axis that tasks divide. A product, and any nest on a GPU, numbers its tasks itself.
    pub axis: Option<usize>,
    /// The axes whose row-major position says which rows a task has.
    pub(super) rows: AxisSet,
}

/// Whether the nest sums many long rows of one large matrix, as a vector times a matrix does.
fn sums_wide_rows(nest: &Nest, vector_axis: usize) -> bool {
    let is_streamed = nest
        .loads()
        .any(|(_, offset)| offset.axes() == nest.all_axes() && offset.stride(vector_axis) == Some(1));
    is_streamed
        && nest.parallel() == 1 << vector_axis
        && nest.extents[vector_axis] >= 256
        && nest.span(nest.serial) >= 256
}

fn is_local(nest: &Nest, rows: AxisSet, grain: usize, offset: &Index, buffer: &Buffer) -> bool {
    let (row, _) = nest.position(members(rows)).divide(grain as i64, &nest.extents);
    let rows = nest.span(rows) / grain;
    let (low, high) = offset.clone().plus(&row, -((buffer.count / rows) as i64)).range(&nest.extents);
    buffer.count.is_multiple_of(rows) && low >= 0 && high < (buffer.count / rows) as i64
}

impl Member {
    pub(super) fn new(scheduled: Scheduled, buffers: &Buffers) -> Self {
        let nest = &scheduled.nest;
        let serial_points = nest.span(nest.serial);
        let may_tile =
            |&axis: &usize| !nest.is_serial(axis) || nest.mode == Mode::Reduce && nest.extents[axis] > 64;
        let longest = |axes| members(axes).rev().max_by_key(|&axis| nest.extents[axis]);
        let axis = match (&scheduled.schedule, nest.mode) {
            (Schedule::Product(_) | Schedule::Threads(_), _) => None,
            (_, Mode::Scatter) => members(nest.parallel()).next(),
            (_, Mode::Reduce) if serial_points > MAX_SERIAL_POINTS => {
                members(nest.serial).find(|&axis| nest.extents[axis] >= MIN_UNITS).or(longest(nest.serial))
            }
            // Stripes of wide rows are read faster a few whole rows at a time.
            (&Schedule::Vector(axis), Mode::Reduce) if sums_wide_rows(nest, axis) => longest(nest.serial),
            _ => members(nest.all_axes())
                .filter(may_tile)
                .find(|&axis| nest.extents[axis] >= MIN_UNITS)
                .or(longest(nest.parallel())),
        };
        let rows = match &scheduled.schedule {
            Schedule::Product(product) => product.outer(nest),
            Schedule::Threads(own) => threads::row_axes(nest, own, |rows, buffer, offset| {
                is_local(nest, rows, 1, offset, &buffers[buffer])
            }),
            _ => axis.map_or(0, |axis| 1 << axis),
        };
        Self { scheduled, axis, rows }
    }

    pub fn nest(&self) -> &Nest {
        &self.scheduled.nest
    }

    /// The length of what tasks divide.
    pub fn extent(&self) -> usize {
        match &self.scheduled.schedule {
            Schedule::Product(product) => product.tasks(self.nest()),
            Schedule::Threads(threads) => threads.units(self.nest()),
            _ => self.axis.map_or(1, |axis| self.nest().extents[axis]),
        }
    }

    /// The least part of the extent that a task may take: the odd factor of a vector loop's period.
    pub(super) fn grain(&self) -> usize {
        let (Schedule::Vector(axis), Some(tiled)) = (&self.scheduled.schedule, self.axis) else { return 1 };
        let period = self.nest().period(tiled, 1).filter(|_| *axis == tiled).unwrap_or(1);
        gcd(period >> period.trailing_zeros(), self.extent())
    }

    pub(super) fn splits_reduction(&self) -> bool {
        self.axis.is_some_and(|axis| self.nest().is_serial(axis))
    }

    /// How many parts a reduction may be cut into. Its terms may be computed, and far more than any array
    /// holds, so its partial results are kept small beside what it reads.
    pub(super) fn most_parts(&self, buffers: &Buffers) -> usize {
        let nest = self.nest();
        let results = nest.span(nest.parallel()).max(1);
        let largest = nest.loads().map(|(buffer, _)| buffers[buffer].count).max().unwrap_or(0);
        let for_accuracy = nest.span(nest.serial) / MAX_SERIAL_POINTS;
        let parts = (FEW_PARTIALS.max(largest / 8) / results).max(FEW_PARTS).max(for_accuracy);
        parts.min(MAX_ELEMENTS / results).max(1)
    }

    /// Whether each row touches only its own equal part of the buffer.
    pub(super) fn is_local(&self, offset: &Index, buffer: &Buffer) -> bool {
        [1, self.grain()].into_iter().any(|grain| is_local(self.nest(), self.rows, grain, offset, buffer))
    }

    /// The least power of two of units whose tiles are whole steps of `lanes` along a vector axis.
    pub(super) fn alignment(&self, units: usize, lanes: usize) -> usize {
        let is_across_lanes = match self.scheduled.schedule {
            Schedule::Vector(axis) => self.axis == Some(axis),
            Schedule::Transpose { read, write } => self.axis == Some(read) || self.axis == Some(write),
            Schedule::Scalar | Schedule::Product(_) | Schedule::Threads(_) => false,
        };
        if is_across_lanes { lanes / gcd(lanes, self.extent() / units) } else { 1 }
    }
}
