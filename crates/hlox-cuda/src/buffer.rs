//! Arrays' bytes on a device.
#![allow(unsafe_code)]

use std::sync::Arc;

use crate::device::{Current, Device};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::memory::Allocation;

/// Bytes on a device, which may still be being computed. They never change, so clones share them.
#[derive(Clone)]
pub struct Buffer {
    pub(crate) memory: Arc<Allocation>,
    pub(crate) written: Event,
}

impl Buffer {
    /// Copies `bytes` to `device`. This waits for the copy, but not for the device's other work.
    pub fn upload(device: &'static Device, bytes: &[u8]) -> Result<Self> {
        Ok(Self { memory: Arc::new(device.enter()?.upload(bytes)?), written: Event::default() })
    }

    /// A buffer with every bit clear.
    pub fn zeroed(device: &'static Device, bytes: usize) -> Result<Self> {
        let current = device.enter()?;
        let memory = current.allocate(bytes, current.compute)?;
        // SAFETY: the memory is new, and of this size.
        unsafe { current.compute.clear(memory.address, bytes) }?;
        Ok(Self { memory: Arc::new(memory), written: Event::record(&current)? })
    }

    /// Waits for the bytes, and copies them into `destination`, which must be as long.
    pub fn download(&self, destination: &mut [u8]) -> Result {
        if destination.len() != self.bytes() {
            return Err(Error::WrongBuffers);
        }
        self.written.wait()?;
        // SAFETY: the sizes agree.
        unsafe { self.device().enter()?.transfer.read([(self.memory.address, destination)]) }
    }

    /// A buffer with the same bytes in memory of its own. One for another device goes through the host.
    pub fn copy_to(&self, device: &'static Device) -> Result<Self> {
        if device != self.device() {
            let mut bytes = hlox_runtime::Memory::new(self.bytes())?;
            self.download(&mut bytes)?;
            return Self::upload(device, &bytes);
        }
        let current = device.enter()?;
        Ok(Self { memory: Arc::new(self.memory.duplicate(&current)?), written: Event::record(&current)? })
    }

    pub fn device(&self) -> &'static Device {
        self.memory.device
    }

    /// How many bytes there are.
    pub fn bytes(&self) -> usize {
        self.memory.bytes
    }

    /// Where the bytes are in the device's memory. Other streams may read them after [`Self::written`].
    pub fn address(&self) -> u64 {
        self.memory.address
    }

    /// The end of the work that computes the bytes.
    pub fn written(&self) -> &Event {
        &self.written
    }
}

impl Allocation {
    /// Queues a copy into new memory.
    pub(crate) fn duplicate(&self, current: &Current) -> Result<Self> {
        let copy = current.allocate(self.bytes, current.compute)?;
        // SAFETY: both have this size.
        unsafe { current.compute.copy(self.address, copy.address, self.bytes) }?;
        Ok(copy)
    }
}
