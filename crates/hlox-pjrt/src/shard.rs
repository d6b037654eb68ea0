//! Buffers that are parts of one array in one block of memory.
//!
//! A program for several devices takes and returns whole arrays. Each device's buffer of a result only
//! points into the whole, so that passing the result on to another program copies nothing.

use std::sync::{Arc, OnceLock};

use hlox::ir::row_major_strides;
use hlox::{Memory, TensorType, Tiling};

use crate::error::Result;
use crate::strided::Strided;

/// Where the devices' parts lie in the memory of a whole array.
pub struct Cut {
    pub whole: TensorType,
    pub part: TensorType,
    /// For each device, in bytes.
    starts: Vec<usize>,
    /// The first device that has each part.
    owners: Vec<usize>,
    /// One part, from its start.
    window: Strided,
}

impl Cut {
    pub fn new(tiling: &Tiling) -> Result<Arc<Self>> {
        let whole = tiling.whole();
        let (element, devices) = (whole.element.bytes(), 0..tiling.tiles.len());
        let strides: Vec<_> =
            row_major_strides(&whole.dims).iter().map(|stride| (stride * element) as isize).collect();
        let mut owners: Vec<_> = devices.clone().collect();
        owners.sort_by_key(|&device| tiling.tiles[device]);
        owners.dedup_by_key(|&mut device| tiling.tiles[device]);
        let start = |device| if whole.bytes() == 0 { 0 } else { tiling.start(device) * element };
        Ok(Arc::new(Self {
            window: Strided::new(&whole.with_dims(&tiling.tile_dims()), &strides)?,
            starts: devices.map(start).collect(),
            part: tiling.shard.clone(),
            owners,
            whole,
        }))
    }

    /// Whether every device has all of the array.
    pub fn is_replicated(&self) -> bool {
        self.part.bytes() == self.whole.bytes()
    }

    fn span(&self, device: usize) -> std::ops::Range<usize> {
        self.starts[device]..self.starts[device] + self.window.extent().len()
    }
}

pub struct Whole {
    pub memory: Memory,
    cut: Arc<Cut>,
}

impl Whole {
    pub fn new(memory: Memory, cut: &Arc<Cut>) -> Arc<Self> {
        Arc::new(Self { memory, cut: cut.clone() })
    }

    /// Copies the array together from the bytes of each device's part.
    pub fn join<'a>(cut: &Arc<Cut>, part: impl Fn(usize) -> Result<&'a [u8]>) -> Result<Arc<Self>> {
        let mut memory = Memory::new(cut.whole.bytes())?;
        for &device in &cut.owners {
            cut.window.scatter(part(device)?, &mut memory[cut.span(device)]);
        }
        Ok(Self::new(memory, cut))
    }

    /// The memory, or a copy if any shard is left.
    pub fn into_memory(self: Arc<Self>) -> Result<Memory> {
        Ok(Arc::try_unwrap(self)
            .map(|whole| whole.memory)
            .or_else(|shared| Memory::copy_of(&shared.memory))?)
    }
}

pub struct Shard {
    whole: Arc<Whole>,
    /// A position among the devices of the whole's cut.
    device: usize,
    /// A copy of a part that is not contiguous, made when something reads it by itself.
    dense: OnceLock<Box<Memory>>,
}

impl Shard {
    pub fn new(whole: &Arc<Whole>, device: usize) -> Self {
        Self { whole: whole.clone(), device, dense: OnceLock::new() }
    }

    pub fn whole(&self) -> &Arc<Whole> {
        &self.whole
    }

    /// Whether it is the part of `whole` that `cut` gives to `device`, provided that it has that type.
    pub fn is_part(&self, whole: &Arc<Whole>, cut: &Cut, device: usize) -> bool {
        Arc::ptr_eq(&self.whole, whole)
            && whole.cut.starts[self.device] == cut.starts[device]
            && whole.cut.whole == cut.whole
    }

    /// Makes [`Self::bytes`] available.
    #[cold]
    pub fn prepare(&self) -> Result<&[u8]> {
        let Whole { memory, cut } = &*self.whole;
        if !cut.window.is_dense() && self.dense.get().is_none() {
            let mut dense = Memory::new(cut.part.bytes())?;
            cut.window.gather(&memory[cut.span(self.device)], &mut dense);
            self.dense.get_or_init(|| dense.into());
        }
        Ok(self.bytes())
    }

    pub fn bytes(&self) -> &[u8] {
        match self.dense.get() {
            Some(dense) => dense,
            None => &self.whole.memory[self.whole.cut.span(self.device)],
        }
    }
}
