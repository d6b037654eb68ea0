//! Arrays on their way to the device, between its memory spaces, and back.

use hlox::Memory;

use crate::abi::calls::*;
use crate::abi::{LentBytes, Table};
use crate::buffer::{Buffer, Storage};
use crate::cuda;
use crate::element::tensor_type;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::strided::Strided;

/// The caller's promise not to change its array while the buffer lives.
const IMMUTABLE_ZERO_COPY: u32 = 2;
/// A smaller array is cheaper to copy than to keep track of.
const SMALLEST_BORROWED: usize = 4096;
/// Kernels are slower on every run over an array that does not start a cache line, so such a one is
/// copied. XLA does likewise, which programs that overwrite their NumPy arrays come to rely on.
const BORROWED_ALIGNMENT: usize = 64;

pub fn install(table: &mut Table) {
    table.fallible(from_host);
    table.fallible(to_host);
    table.fallible(uninitialized);
    table.fallible(|call: &mut BufferCopyToMemory| {
        call.buffer.copy_to(call.dst_memory).map(|copy| _ = call.dst_buffer.write(copy))
    });
    table.fallible(|call: &mut BufferCopyToDevice| {
        call.buffer.copy_to(call.dst_device.default_space()).map(|copy| _ = call.dst_buffer.write(copy))
    });
}

fn from_host(call: &mut ClientBufferFromHostBuffer) -> Result<()> {
    let ty = tensor_type(call.r#type, &call.dims)?;
    let strided = Strided::new(&ty, &call.byte_strides)?;
    let source = call.source(&strided);
    let can_borrow = call.host_buffer_semantics == IMMUTABLE_ZERO_COPY
        && strided.is_dense()
        && source.len() >= SMALLEST_BORROWED
        && source.as_ptr().addr().is_multiple_of(BORROWED_ALIGNMENT);
    let space = call.client.space(call.memory, call.device);
    let (done, storage) = if let Some(gpu) = space.device.gpu() {
        (Event::ready(), cuda::upload(gpu, &ty, &strided, &source)?)
    } else if can_borrow {
        let (done, promise) = Event::promised();
        (done, Storage::Borrowed { source, _done: promise })
    } else {
        let mut memory = Memory::new(ty.bytes())?;
        strided.gather(&source, &mut memory);
        (Event::ready(), Storage::Owned(memory))
    };
    call.done_with_host_buffer.write(done);
    call.buffer.write(Buffer::new(ty, space, storage));
    Ok(())
}

fn to_host(call: &mut BufferToHostBuffer) -> Result<()> {
    let ty = &call.src.ty;
    let strided = match call.host_layout.as_ref().map(|layout| layout.minor_to_major()) {
        None => Strided::new(ty, &[])?,
        Some(Some(minor_to_major)) => Strided::permuted(ty, minor_to_major)?,
        Some(None) => return Err(Error::unknown("a host layout may only order the axes")),
    };
    let mut done = Event::ready();
    if let Some(destination) = call.dst.claim(ty.bytes()).map_err(Error::invalid)? {
        let storage = call.src.lend()?;
        match storage.on_gpu() {
            Some(buffer) => done = cuda::download(buffer, strided, LentBytes::new(destination)),
            None => strided.gather(storage.bytes(), destination),
        }
    }
    call.event.write(done);
    Ok(())
}

/// The contents are zeros, which every element type can hold.
fn uninitialized(call: &mut ClientCreateUninitializedBuffer) -> Result<()> {
    let ty = tensor_type(call.shape_element_type, &call.shape_dims)?;
    let space = call.client.space(call.memory, call.device);
    let storage = if let Some(gpu) = space.device.gpu() {
        Storage::Gpu(hlox::cuda::Buffer::zeroed(gpu, ty.bytes())?)
    } else {
        let mut memory = Memory::new(ty.bytes())?;
        memory.fill(0);
        Storage::Owned(memory)
    };
    call.buffer.write(Buffer::new(ty, space, storage));
    Ok(())
}
