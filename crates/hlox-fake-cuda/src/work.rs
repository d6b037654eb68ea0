//! What a stream or a graph can do, and the doing of it.

use std::ffi::c_void;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::{mem, ptr, slice};

use hlox_simulator::{Launch, Memory, Unordered};
use rustc_hash::FxHashMap;

use crate::driver::{Id, lock};
use crate::graph::{Executable, Node};
use crate::module::Function;

/// The host's addresses are `usize`s, and the device's are `u64`s.
#[derive(Clone)]
pub enum Work {
    Kernel(Arc<Function>, Launch),
    Host(unsafe extern "C" fn(*mut c_void), usize),
    Upload { to: u64, from: usize, bytes: usize },
    Download { to: usize, from: u64, bytes: usize },
    Copy { to: u64, from: u64, bytes: usize },
    Fill { to: u64, value: u8, bytes: usize },
    Allocate { address: u64, pool: Id, bytes: usize },
    Free { address: u64, pool: Id, bytes: usize },
    Graph(Arc<Executable>),
    Child(Vec<Node>),
    Conditional { handle: Id, is_loop: bool, bodies: Arc<[Id]> },
}

/// The memory of all devices. It is not locked while a host function runs.
pub fn memory() -> MutexGuard<'static, Memory> {
    static MEMORY: LazyLock<Mutex<Memory>> = LazyLock::new(Mutex::default);
    lock(&MEMORY)
}

/// # Safety
/// `from` must have `bytes` bytes.
pub unsafe fn upload(to: u64, from: *const u8, bytes: usize) -> Result<(), String> {
    // SAFETY: the caller promises it.
    if bytes == 0 { Ok(()) } else { memory().write(to, unsafe { slice::from_raw_parts(from, bytes) }) }
}

/// # Safety
/// `to` must have room for `bytes` bytes.
pub unsafe fn download(to: *mut u8, from: u64, bytes: usize) -> Result<(), String> {
    if bytes > 0 {
        let mut memory = memory();
        let read = memory.read(from, bytes)?;
        // SAFETY: the caller promises it.
        unsafe { to.copy_from_nonoverlapping(read.as_ptr(), bytes) };
    }
    Ok(())
}

pub fn run(work: &Work) -> Result<(), String> {
    memory().footprint = Default::default();
    Runner { executable: None, conditions: FxHashMap::default() }.run(work)
}

struct Runner<'a> {
    executable: Option<&'a Executable>,
    conditions: FxHashMap<Id, u32>,
}

impl Runner<'_> {
    fn run(&mut self, work: &Work) -> Result<(), String> {
        match *work {
            Work::Kernel(ref function, ref launch) => {
                let signals = function.run(launch, &mut memory())?;
                return signals
                    .iter()
                    .try_for_each(|signal| self.set_condition(signal[0] as Id, signal[1] as u32));
            }
            // SAFETY: whoever queued the function vouches for it and its data.
            Work::Host(function, data) => unsafe { function(ptr::with_exposed_provenance_mut(data)) },
            Work::Upload { to, from, bytes } => {
                // SAFETY: the host's memory must last until the copy has ended.
                unsafe { upload(to, ptr::with_exposed_provenance(from), bytes) }?;
            }
            Work::Download { to, from, bytes } => {
                // SAFETY: as above.
                unsafe { download(ptr::with_exposed_provenance_mut(to), from, bytes) }?;
            }
            Work::Copy { to, from, bytes } => memory().copy(to, from, bytes)?,
            Work::Fill { to, value, bytes } => memory().write(to, &vec![value; bytes])?,
            Work::Allocate { address, bytes, .. } => memory().allocate_at(address, bytes),
            Work::Free { address, .. } => memory().free(address)?,
            Work::Graph(ref executable) => {
                Runner { executable: Some(executable), conditions: FxHashMap::default() }
                    .graph(executable.root)?;
            }
            Work::Child(ref nodes) => self.nodes(nodes)?,
            Work::Conditional { handle, is_loop: true, ref bodies } => {
                while self.condition(handle)? != 0 {
                    self.graph(bodies[0])?;
                }
            }
            Work::Conditional { handle, ref bodies, .. } => {
                bodies.get(self.condition(handle)? as usize).map_or(Ok(()), |&body| self.graph(body))?;
            }
        }
        Ok(())
    }

    fn graph(&mut self, graph: Id) -> Result<(), String> {
        self.nodes(&self.executable.expect("only a graph has bodies").graphs[&graph])
    }

    fn nodes(&mut self, nodes: &[Node]) -> Result<(), String> {
        let (earlier, mut steps) = (mem::take(&mut memory().footprint), Unordered::default());
        for node in nodes {
            self.run(&node.work)?;
            steps
                .add(mem::take(&mut memory().footprint), &node.after)
                .map_err(|race| format!("in a graph, {race}"))?;
        }
        memory().footprint = steps.finish(earlier);
        Ok(())
    }

    /// A condition counts as a byte at the address of its handle, so that a race on it shows.
    fn touch(handle: Id, is_write: bool) {
        memory().footprint.add(handle as u64..handle as u64 + 1, is_write);
    }

    fn condition(&self, handle: Id) -> Result<u32, String> {
        Self::touch(handle, false);
        self.conditions.get(&handle).copied().ok_or_else(|| "a condition is read before it is set".to_owned())
    }

    fn set_condition(&mut self, handle: Id, value: u32) -> Result<(), String> {
        if !self.executable.is_some_and(|executable| executable.conditions.contains(&handle)) {
            return Err(format!("{handle:#x} is no condition of the graph that is running"));
        }
        Self::touch(handle, true);
        self.conditions.insert(handle, value);
        Ok(())
    }
}
