//! How an array is divided among devices.

use std::sync::Arc;

use hlox_ir::{BinaryOp, Dims};
use smallvec::SmallVec;

/// One way to sort the devices into equal parts, as an axis of a mesh does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    size: usize,
    /// For each device.
    coordinates: Arc<[usize]>,
}

/// The first is the most significant. None has size 1.
pub type Axes = SmallVec<[Axis; 1]>;

impl Axis {
    /// The axis along which `order` steps by `stride`. That lists every device once.
    pub(crate) fn within(order: &[usize], size: usize, stride: usize) -> Self {
        let mut coordinates = vec![0; order.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(position, &device)| coordinates[device] = position / stride % size);
        Self { size, coordinates: coordinates.into() }
    }

    /// The axis on which each device is alone.
    pub fn of_devices(count: usize) -> Self {
        Self { size: count, coordinates: (0..count).collect() }
    }

    pub fn size(&self) -> usize {
        self.size
    }
}

pub(crate) fn size<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> usize {
    axes.into_iter().fold(1, |size, axis| size.saturating_mul(axis.size))
}

/// Each device's row-major position along `axes`.
pub(crate) fn positions<'a>(axes: impl IntoIterator<Item = &'a Axis>, devices: usize) -> Vec<usize> {
    let mut positions = vec![0; devices];
    for axis in axes {
        for (position, coordinate) in positions.iter_mut().zip(&*axis.coordinates) {
            *position = *position * axis.size + coordinate;
        }
    }
    positions
}

/// Whether equally many devices have each combination of coordinates, so that one array can use all `axes`.
pub(crate) fn are_independent<'a>(axes: impl Iterator<Item = &'a Axis> + Clone, devices: usize) -> bool {
    let size = size(axes.clone());
    devices.is_multiple_of(size) && {
        let mut counts = vec![0; size];
        positions(axes, devices).into_iter().for_each(|position| counts[position] += 1);
        counts.iter().all(|&count| count == devices / size)
    }
}

/// Devices that differ only along axes which are not named hold the same data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharding {
    /// The axes that divide each dimension. The list may stop short of the array's rank.
    pub dims: Vec<Axes>,
    /// Axes along which the devices hold terms, which `reduction` has yet to combine.
    pub unreduced: Axes,
    pub reduction: BinaryOp,
}

impl Sharding {
    pub fn new(dims: Vec<Axes>) -> Self {
        Self { dims, unreduced: Axes::new(), reduction: BinaryOp::Add }
    }

    /// The sharding by those of its axes that are in `kept`.
    pub fn restricted(&self, kept: &[Axis]) -> Self {
        let restrict = |axes: &Axes| axes.iter().filter(|axis| kept.contains(axis)).cloned().collect();
        Self { dims: self.dims.iter().map(restrict).collect(), unreduced: restrict(&self.unreduced), ..*self }
    }

    /// The number of tiles along each dimension.
    pub(crate) fn tiles(&self, rank: usize) -> Dims {
        (0..rank).map(|dim| self.dims.get(dim).map_or(1, size)).collect()
    }

    /// The sharding of an array that has the unreduced terms along a new first dimension.
    pub(crate) fn of_terms(&self) -> Self {
        Self::new([&self.unreduced].into_iter().chain(&self.dims).cloned().collect())
    }

    pub(crate) fn axes(&self) -> impl Iterator<Item = &Axis> + Clone {
        self.dims.iter().flatten().chain(&self.unreduced)
    }
}

/// A sharding that the program asks for, which propagation may extend.
#[derive(Clone, Debug)]
pub struct Hint {
    pub sharding: Sharding,
    /// The dimensions that may take further axes.
    pub open: Dims,
}
