//! Arrays on the device: dense, row-major, in main memory or a GPU's, with a byte for each
//! narrower element.

use hlox::{Memory, TensorType};

use crate::abi::calls::*;
use crate::abi::{Source, Table, View};
use crate::device::MemorySpace;
use crate::error::{Error, Result};
use crate::event::{Event, Promise};
use crate::lendable::{Lendable, Loan};
use crate::shard::Shard;
use crate::{cuda, element};

pub struct Buffer {
    pub ty: TensorType,
    pub space: &'static MemorySpace,
    storage: Lendable<Storage>,
}

pub enum Storage {
    Owned(Memory),
    /// A host array, which is never written. Its owner is told when the promise is dropped.
    Borrowed {
        source: Source,
        _done: Promise,
    },
    Shard(Shard),
    Gpu(hlox::cuda::Buffer),
}

impl Storage {
    /// The contents that are in main memory.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Owned(memory) => memory,
            Self::Borrowed { source, .. } => source,
            Self::Shard(shard) => shard.bytes(),
            Self::Gpu(_) => &[],
        }
    }

    /// Gives [`Self::bytes`], which a shard may first have to gather.
    #[inline]
    pub fn prepare(&self) -> Result<&[u8]> {
        self.shard().map_or_else(|| Ok(self.bytes()), Shard::prepare)
    }

    #[inline]
    pub fn shard(&self) -> Option<&Shard> {
        if let Self::Shard(shard) = self { Some(shard) } else { None }
    }

    #[inline]
    pub fn on_gpu(&self) -> Option<&hlox::cuda::Buffer> {
        if let Self::Gpu(buffer) = self { Some(buffer) } else { None }
    }
}

impl Buffer {
    pub fn new(ty: TensorType, space: &'static MemorySpace, storage: Storage) -> Box<Self> {
        Box::new(Self { ty, space, storage: Lendable::new(storage) })
    }

    /// Keeps the contents alive and unchanged while the loan lasts.
    #[inline]
    pub fn lend(&self) -> Result<Loan<'_, Storage>> {
        let loan = self.lend_unprepared()?;
        loan.prepare()?;
        Ok(loan)
    }

    /// A loan whose bytes may not be read before [`Storage::prepare`].
    #[inline]
    pub fn lend_unprepared(&self) -> Result<Loan<'_, Storage>> {
        self.storage.lend().ok_or_else(deleted)
    }

    pub fn copy_to(&self, space: &'static MemorySpace) -> Result<Box<Self>> {
        let storage = self.lend()?;
        let copy = match storage.on_gpu().zip(space.device.gpu()) {
            Some((buffer, gpu)) => Storage::Gpu(buffer.copy_to(gpu)?),
            None => Storage::Owned(Memory::copy_of(storage.bytes())?),
        };
        Ok(Self::new(self.ty.clone(), space, copy))
    }

    fn ready_event(&self) -> Event {
        let storage = self.space.device.gpu().and_then(|_| self.storage.lend());
        storage
            .as_deref()
            .and_then(Storage::on_gpu)
            .map_or(Event::ready(), |buffer| cuda::event_at(buffer.written()))
    }

    fn address(&self) -> Result<*const u8> {
        let storage = self.lend()?;
        let on_gpu = storage.on_gpu().map(|buffer| std::ptr::without_provenance(buffer.address() as usize));
        Ok(on_gpu.unwrap_or(storage.bytes().as_ptr()))
    }
}

#[cold]
fn deleted() -> Error {
    Error::invalid("Buffer has been deleted or donated.")
}

/// Deletes a buffer and gives its contents in memory that may be written. That is the buffer's own
/// unless anyone else can see it: a NumPy array, another run, or another argument of this one.
pub fn donate(loan: Loan<'_, Storage>) -> Result<Memory> {
    Ok(match loan.into_value() {
        Ok(Storage::Owned(memory)) => memory,
        Ok(borrowed) => Memory::copy_of(borrowed.bytes())?,
        Err(shared) => {
            let copy = Memory::copy_of(shared.bytes())?;
            shared.delete();
            copy
        }
    })
}

pub fn install(table: &mut Table) {
    install_description(table);
    table.infallible(|call: &mut BufferDestroy| call.buffer.take());
    table.infallible(|call: &mut BufferDelete| call.buffer.storage.delete());
    table
        .infallible(|call: &mut BufferIsDeleted| _ = call.is_deleted.write(call.buffer.storage.is_deleted()));
    table.infallible(|call: &mut BufferReadyEvent| _ = call.event.write(call.buffer.ready_event()));
    table.fallible(|call: &mut BufferIncreaseExternalReferenceCount| call.buffer.lend().map(Loan::pin));
    table.fallible(|call: &mut BufferDecreaseExternalReferenceCount| {
        let unpinned = call.buffer.storage.unpin();
        unpinned.then_some(()).ok_or_else(|| Error::invalid("the buffer has no external reference"))
    });
    table.fallible(|call: &mut BufferUnsafePointer| {
        call.buffer.address().map(|address| _ = call.buffer_pointer.write(address))
    });
    table.fallible(|call: &mut BufferOpaqueDeviceMemoryDataPointer| {
        call.buffer.address().map(|address| _ = call.device_memory_ptr.write(address))
    });
}

fn install_description(table: &mut Table) {
    table.infallible(|call: &mut BufferElementType| {
        _ = call.r#type.write(element::code(call.buffer.ty.element))
    });
    table.infallible(|call: &mut BufferDimensions| _ = call.dims.write(View::of(&call.buffer.ty.dims)));
    table.infallible(|call: &mut BufferUnpaddedDimensions| {
        call.unpadded_dims.write(View::of(&call.buffer.ty.dims));
    });
    table.infallible(|call: &mut BufferDynamicDimensionIndices| {
        _ = call.dynamic_dim_indices.write(View::of(&[]))
    });
    table.infallible(|call: &mut BufferOnDeviceSizeInBytes| {
        call.on_device_size_in_bytes.write(call.buffer.ty.bytes());
    });
    table.infallible(|call: &mut BufferDevice| _ = call.device.write(call.buffer.space.device));
    table.infallible(|call: &mut BufferMemory| _ = call.memory.write(call.buffer.space));
    // This is what lets `np.asarray` use the memory where it is.
    table.infallible(|call: &mut BufferIsOnCpu| {
        _ = call.is_on_cpu.write(call.buffer.space.device.gpu().is_none())
    });
}
