//! The platform `hlox_cuda`. A call only queues its work, and hands back events that a thread of the
//! device's makes ready.
#![allow(unsafe_code)]

use hlox::cuda;
use hlox::{Memory, TensorType};
use smallvec::SmallVec;

use crate::abi::calls::{DeviceMemoryStats, Launch};
use crate::abi::{CText, LentBytes, Statistic, Table};
use crate::buffer::{Buffer, Storage};
use crate::client::Platform;
use crate::device::Device;
use crate::error::{Code, Error, Result};
use crate::event::Event;
use crate::lendable::Loan;
use crate::strided::Strided;

pub fn install(table: &mut Table) {
    table.fallible(memory_stats);
}

impl Device {
    /// The GPU that the device stands for, if it is one.
    pub fn gpu(&self) -> Option<&'static cuda::Device> {
        match self.platform {
            Platform::Cpu => None,
            Platform::Cuda(gpus) => Some(&gpus[self.id]),
        }
    }
}

/// An event that is ready when the GPU has reached `end`.
pub fn event_at(end: &cuda::Event) -> Event {
    if let Some(Ok(())) = end.poll() {
        return Event::ready();
    }
    let (event, promise) = Event::promised();
    end.on_end(move |outcome| promise.settle(outcome.map_err(Error::from)));
    event
}

pub fn upload(
    gpu: &'static cuda::Device,
    ty: &TensorType,
    strided: &Strided,
    source: &[u8],
) -> Result<Storage> {
    if strided.is_dense() {
        return Ok(Storage::Gpu(cuda::Buffer::upload(gpu, source)?));
    }
    let mut dense = Memory::new(ty.bytes())?;
    strided.gather(source, &mut dense);
    Ok(Storage::Gpu(cuda::Buffer::upload(gpu, &dense)?))
}

/// Copies the buffer once it has been computed. The event says when that is done.
pub fn download(buffer: &cuda::Buffer, strided: Strided, mut destination: LentBytes) -> Event {
    let (source, (event, promise)) = (buffer.clone(), Event::promised());
    let mut copy = move || {
        // SAFETY: the caller leaves its memory to us until the event is ready.
        let destination = unsafe { destination.bytes() };
        if strided.is_dense() {
            return Ok(source.download(destination)?);
        }
        let mut dense = Memory::new(source.bytes())?;
        source.download(&mut dense)?;
        strided.gather(&dense, destination);
        Ok(())
    };
    buffer.written().on_end(move |_| {
        let outcome = copy();
        // A run that follows may donate the buffer, and should find it unshared.
        drop(copy);
        promise.settle(outcome);
    });
    event
}

/// Queues a run, and gives the event of its end.
pub fn run(launch: Launch) -> Result<cuda::Event> {
    let compiled = &launch.executable.compiled;
    let signature = compiled.signature();
    // All loans come before any donation, so that a buffer may be passed twice.
    let loans: SmallVec<[_; 8]> =
        launch.arguments.iter().map(|argument| argument.lend()).collect::<Result<_>>()?;
    let input = |(position, loan): (usize, Loan<'_, Storage>)| {
        let buffer = loan.on_gpu()?.clone();
        let may_donate = !launch.options.non_donatable_input_indices.contains(&(position as i64));
        if signature.donated_to(position).is_some() && may_donate {
            loan.delete();
        }
        Some(buffer)
    };
    // A run that finds no memory reads no input, so its arguments survive.
    let (results, end) = compiled.run_on_buffers(loans.into_iter().enumerate().filter_map(input))?;
    let space = launch.executable.assignment.devices[0].default_space();
    for ((output, result), ty) in launch.outputs.iter_mut().zip(results).zip(signature.results()) {
        output.write(Buffer::new(ty.clone(), space, Storage::Gpu(result)));
    }
    Ok(end)
}

fn memory_stats(call: &mut DeviceMemoryStats) -> Result<()> {
    let gpu =
        call.device.gpu().ok_or_else(|| Error::new(Code::Unimplemented, "only a GPU counts its memory"))?;
    let stats = gpu.memory_stats()?;
    call.bytes_in_use.write(stats.used);
    call.peak_bytes_in_use.write(Statistic::known(stats.peak_used));
    call.num_allocs.write([Statistic::UNKNOWN; 2]);
    call.bytes_limit.write(Statistic::known(gpu.total_bytes()));
    call.bytes_reserved.write([Statistic::UNKNOWN; 4]);
    call.pool_bytes.write(Statistic::known(stats.reserved));
    call.leave_later_unknown();
    Ok(())
}

/// Names a folder of the Python package `nvidia`.
#[unsafe(no_mangle)]
extern "C" fn hlox_search_wheels_in(package: CText) {
    cuda::search_wheels_in(&*package);
}
