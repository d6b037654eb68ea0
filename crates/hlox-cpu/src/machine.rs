//! Enters generated code, and serves its calls back into the runtime. See `hlox_lower::abi`.

#![allow(unsafe_code)]

use std::any::Any;
use std::mem::{offset_of, transmute};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use hlox_kernel::FunctionId;
use hlox_lower::abi;
use hlox_native::Image;
use hlox_runtime::{IeeeMode, SharedBytes, Transient, with_current_stop_flag, with_list};

use crate::Error;
use crate::executable::{Host, Signature};

/// Keeps the threads' scratch memory apart, even for a prefetcher that takes lines in pairs.
const SCRATCH_ALIGNMENT: usize = 128;

type Driver = unsafe extern "C" fn(context: &Context, table: *const usize, arena: usize) -> usize;
type Task = unsafe extern "C" fn(table: usize, begin: usize, end: usize, scratch: usize);

pub(crate) struct Machine {
    pub image: Image,
    pub entry: FunctionId,
    constant_addresses: Vec<usize>,
    pub constants: Vec<SharedBytes>,
    pub hosts: Vec<Host>,
    pub arena_bytes: usize,
    pub scratch_stride: usize,
}

enum Failure {
    Error(Error),
    /// Generated code cannot be unwound through, so a panic waits until it has returned.
    Panic(Box<dyn Any + Send>),
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Context<'a> {
    launch: unsafe extern "C" fn(&Context, Task, usize, usize, usize),
    host_call: unsafe extern "C" fn(&Context, usize, *const usize) -> usize,
    constants: usize,
    scratch: usize,
    map: unsafe extern "C" fn(&Context, Driver, *const usize, usize, usize) -> usize,
    stop: &'a AtomicBool,
    machine: &'a Machine,
    /// The thread that runs the driver, whose scratch memory is at `scratch`.
    worker: usize,
    failure: &'a Mutex<Option<Failure>>,
}

const _: () = assert!(
    offset_of!(Context, launch) as i32 == abi::slot(abi::LAUNCH)
        && offset_of!(Context, host_call) as i32 == abi::slot(abi::HOST_CALL)
        && offset_of!(Context, constants) as i32 == abi::slot(abi::CONSTANTS)
        && offset_of!(Context, scratch) as i32 == abi::slot(abi::SCRATCH)
        && offset_of!(Context, map) as i32 == abi::slot(abi::MAP)
        && offset_of!(Context, stop) as i32 == abi::slot(abi::STOP)
);

impl Machine {
    /// `image` must be the code of the program that the other arguments describe.
    pub fn new(
        image: Image,
        entry: FunctionId,
        constants: Vec<SharedBytes>,
        hosts: Vec<Host>,
        arena_bytes: usize,
        scratch_bytes: usize,
    ) -> Self {
        let constant_addresses = constants.iter().map(|constant| constant.as_ptr() as usize).collect();
        let scratch_stride = scratch_bytes.next_multiple_of(SCRATCH_ALIGNMENT);
        Self { image, entry, constant_addresses, constants, hosts, arena_bytes, scratch_stride }
    }

    pub fn working_bytes(&self) -> usize {
        self.arena_bytes + self.scratch_stride * hlox_runtime::threads()
    }

    pub fn run(
        &self,
        signature: &Signature,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
    ) -> Result<(), Error> {
        if !signature.accepts(inputs, outputs) {
            return Err(Error::WrongBuffers);
        }
        let (first_output, inputs) = (inputs.len(), inputs.iter().map(|input| input.as_ptr() as usize));
        with_list(inputs.chain(outputs.iter_mut().map(|output| output.as_mut_ptr() as usize)), |table| {
            for &(parameter, result) in &signature.donations {
                table[parameter] = table[first_output + result];
            }
            let mut working = Transient::new(self.working_bytes())?;
            // SAFETY: the signature has accepted the buffers.
            with_current_stop_flag(|stop| unsafe { self.enter(table, &mut working, stop) })
        })
    }

    /// # Safety
    /// `table` must list buffers of the sizes that the program was compiled for.
    unsafe fn enter(&self, table: &[usize], working: &mut [u8], stop: &AtomicBool) -> Result<(), Error> {
        let arena = working.as_mut_ptr() as usize;
        let (constants, scratch) = (self.constant_addresses.as_ptr() as usize, arena + self.arena_bytes);
        let failure = Mutex::new(None);
        let context = Context {
            launch,
            host_call,
            constants,
            scratch,
            map,
            stop,
            machine: self,
            worker: 0,
            failure: &failure,
        };
        let _mode = IeeeMode::enter();
        hlox_runtime::refetch_instructions();
        // SAFETY: the entry is a driver, and stays within buffers of the sizes that it was compiled
        // for. It writes only to outputs and working memory.
        unsafe {
            transmute::<*const u8, Driver>(self.image.address(self.entry))(&context, table.as_ptr(), arena)
        };
        match failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
            Some(Failure::Panic(payload)) => resume_unwind(payload),
            _ if stop.load(Relaxed) => Err(Error::Stopped),
            Some(Failure::Error(error)) => Err(error),
            None => Ok(()),
        }
    }
}

impl Context<'_> {
    /// The context of one `worker` of a loop that this driver has started.
    fn of(&self, worker: usize) -> Self {
        let (worker, stride) = (hlox_runtime::renumber(worker, self.worker), self.machine.scratch_stride);
        Self { scratch: self.scratch - self.worker * stride + worker * stride, worker, ..*self }
    }
}

unsafe extern "C" fn launch(context: &Context, task: Task, table: usize, units: usize, tile: usize) {
    hlox_runtime::parallel_for(units.div_ceil(tile), &|number, worker| {
        if context.stop.load(Relaxed) {
            return;
        }
        // SAFETY: the driver made the table for this function. Tiles write disjoint elements, and
        // no two running tasks have the same worker's scratch memory.
        unsafe { task(table, number * tile, units.min((number + 1) * tile), context.of(worker).scratch) }
    });
}

unsafe extern "C" fn map(
    context: &Context,
    driver: Driver,
    table: *const usize,
    entries: usize,
    count: usize,
) -> usize {
    // SAFETY: the caller lists that many addresses, and a stride for each.
    let (addresses, strides) = unsafe { slice::from_raw_parts(table, 2 * entries) }.split_at(entries);
    hlox_runtime::parallel_teams(count, &|number, worker| {
        let moved = |entry: usize, steps: usize| addresses[entry] + steps * strides[entry];
        let own = context.of(worker);
        let arena = moved(entries - 1, if count <= hlox_runtime::threads() { number } else { worker });
        with_list((0..entries - 1).map(|entry| moved(entry, number)), |table| {
            // SAFETY: each call writes only its own parts, an arena that no other is using, and its
            // worker's scratch memory.
            unsafe { driver(&own, table.as_ptr(), arena) }
        });
    });
    let has_failed = context.failure.lock().unwrap_or_else(PoisonError::into_inner).is_some();
    (has_failed || context.stop.load(Relaxed)).into()
}

unsafe extern "C" fn host_call(context: &Context, number: usize, table: *const usize) -> usize {
    // Tiles may have been skipped, and nothing outside may see what they left.
    if context.stop.load(Relaxed) {
        return 1;
    }
    let Host { function, input_bytes, output_bytes, call } = &context.machine.hosts[number];
    // SAFETY: the driver lists an address for each input and then for each output.
    let table = unsafe { slice::from_raw_parts(table, input_bytes.len() + output_bytes.len()) };
    let (inputs, outputs) = table.split_at(input_bytes.len());
    // An empty buffer has no address of its own.
    let pointer =
        |address: usize, bytes: usize| if bytes == 0 { SCRATCH_ALIGNMENT } else { address } as *mut u8;
    // SAFETY: each buffer has this size, and nothing writes to it during the call.
    let read = |(&address, &bytes)| unsafe { slice::from_raw_parts(pointer(address, bytes), bytes) };
    // SAFETY: each buffer has this size, and overlaps no other that is alive.
    let write = |(&address, &bytes)| unsafe { slice::from_raw_parts_mut(pointer(address, bytes), bytes) };
    let (inputs, outputs) =
        (inputs.iter().zip(input_bytes).map(read), outputs.iter().zip(output_bytes).map(write));
    let run = || with_list(inputs, |inputs| with_list(outputs, |outputs| function.call(inputs, outputs)));
    let failure = match catch_unwind(AssertUnwindSafe(run)) {
        Ok(Ok(())) => return 0,
        Ok(Err(message)) => Failure::Error(Error::HostCall { message, location: call.location.clone() }),
        Err(payload) => Failure::Panic(payload),
    };
    context.failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(failure);
    1
}
