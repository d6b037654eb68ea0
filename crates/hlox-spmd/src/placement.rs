//! Which part of each parameter and result belongs to each device.

use hlox_ir::{Dims, ElementType, TensorType};

use crate::sharding::positions;
use crate::{Grid, Sharding};

/// Where the parameters and results of a program on whole arrays lie among its devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub grid: Grid,
    pub parameters: Vec<Tiling>,
    pub results: Vec<Tiling>,
}

/// An array as a grid of equal tiles, of which each device has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tiling {
    /// The type of one device's part. If the whole has one more axis, each tile is one row of it.
    pub shard: TensorType,
    /// The number of tiles along each axis of the whole.
    pub counts: Dims,
    /// For each device, the row-major position of its tile.
    pub tiles: Vec<usize>,
    /// The kind of memory that the module asks for, such as `pinned_host`.
    pub memory_kind: Option<String>,
}

impl Tiling {
    /// The devices' arrays of type `shard`, one after another.
    pub(crate) fn joined(shard: &TensorType, devices: usize) -> Self {
        if shard.element == ElementType::Token {
            return Self {
                shard: shard.clone(),
                counts: Dims::new(),
                tiles: vec![0; devices],
                memory_kind: None,
            };
        }
        let counts = (0..shard.rank().max(1)).map(|axis| if axis == 0 { devices } else { 1 }).collect();
        Self { shard: shard.clone(), counts, tiles: (0..devices).collect(), memory_kind: None }
    }

    /// The size of a tile along each axis of the whole.
    pub fn tile_dims(&self) -> Dims {
        let added = self.counts.len() - self.shard.rank();
        std::iter::repeat_n(1, added).chain(self.shard.dims.iter().copied()).collect()
    }

    pub fn whole(&self) -> TensorType {
        let dims: Dims =
            self.tile_dims().iter().zip(&self.counts).map(|(size, count)| size * count).collect();
        self.shard.with_dims(&dims)
    }

    /// The position in the whole, counted in elements, at which a device's tile begins.
    pub fn start(&self, device: usize) -> usize {
        let (mut tile, mut stride, mut start) = (self.tiles[device], 1, 0);
        for (size, count) in self.tile_dims().iter().zip(&self.counts).rev() {
            start += tile % count * size * stride;
            (tile, stride) = (tile / count, stride * size * count);
        }
        start
    }
}

/// Each sharding must divide its array evenly.
pub(crate) fn tilings<'a>(
    types: impl Iterator<Item = &'a TensorType>,
    shardings: &[Sharding],
    devices: usize,
) -> Vec<Tiling> {
    let tiling = |(ty, sharding): (&TensorType, &Sharding)| {
        let dims: Dims =
            ty.dims.iter().zip(sharding.tiles(ty.rank())).map(|(size, tiles)| size / tiles).collect();
        let terms = sharding.of_terms();
        let mut counts = terms.tiles(ty.rank() + 1);
        if sharding.unreduced.is_empty() {
            counts.remove(0);
        }
        Tiling {
            shard: ty.with_dims(&dims),
            counts,
            tiles: positions(terms.axes(), devices),
            memory_kind: None,
        }
    };
    types.zip(shardings).map(tiling).collect()
}
