//! The driver's state, and the way in and out of each call.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

pub use cudarc::driver::sys::CUresult;
use cudarc::driver::sys::CUresult::*;
use rustc_hash::FxHashMap;

use crate::graph::{Executable, Graph};
use crate::module::{Function, Module};
use crate::pool::{Allocation, Pool};
use crate::stream::{Event, Stream};

/// A handle. None is used twice, and 0 is null.
pub type Id = usize;

#[derive(Clone, Debug)]
pub struct Failure(pub CUresult, pub String);

pub type Outcome<T = ()> = Result<T, Failure>;

pub fn require(holds: bool, status: CUresult, reason: &str) -> Outcome {
    if holds { Ok(()) } else { Err(Failure(status, reason.to_owned())) }
}

/// `require`, of an argument.
pub fn valid(holds: bool, reason: &str) -> Outcome {
    require(holds, CUDA_ERROR_INVALID_VALUE, reason)
}

/// Where a call stores a result.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<T> Out<'_, T> {
    pub fn set(self, value: T) -> Outcome {
        valid(self.0.map(|place| place.write(value)).is_some(), "the place for the result is null")
    }
}

pub fn new_id() -> Id {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    NEXT.fetch_add(1, Relaxed)
}

/// The live objects of one kind.
pub struct Table<T>(pub FxHashMap<Id, T>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T> Table<T> {
    pub fn add(&mut self, object: T) -> Id {
        let id = new_id();
        self.0.insert(id, object);
        id
    }

    pub fn get(&mut self, id: Id) -> Outcome<&mut T> {
        self.0.get_mut(&id).ok_or_else(|| Self::unknown(id))
    }

    pub fn remove(&mut self, id: Id) -> Outcome<T> {
        self.0.remove(&id).ok_or_else(|| Self::unknown(id))
    }

    fn unknown(id: Id) -> Failure {
        Failure(CUDA_ERROR_INVALID_HANDLE, format!("{id:#x} is no live {}", std::any::type_name::<T>()))
    }
}

/// The primary context of a device.
pub struct Context {
    pub device: i32,
    /// After a fault on the device, every call fails.
    pub fault: Option<Failure>,
}

#[derive(Default)]
pub struct Driver {
    /// The process that called `cuInit`.
    pub process: Option<u32>,
    pub contexts: Table<Context>,
    pub streams: Table<Stream>,
    pub events: Table<Event>,
    pub pools: Table<Pool>,
    pub allocations: FxHashMap<u64, Allocation>,
    pub modules: Table<Module>,
    pub functions: Table<Arc<Function>>,
    pub graphs: Table<Graph>,
    pub executables: Table<Arc<Executable>>,
}

thread_local! {
    /// The thread's stack of contexts, whose top is the current one.
    pub static CONTEXTS: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
    static LAST_REASON: RefCell<CString> = RefCell::default();
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(format!("HLOX_FAKE_CUDA_{name}"))
        .map_or(default, |text| text.parse().expect("a setting is a number"))
}

/// The status of `outcome`. What a correct caller cannot meet is also printed, since it may be ignored.
pub fn status(outcome: Outcome) -> CUresult {
    let Err(Failure(status, reason)) = outcome else { return CUDA_SUCCESS };
    if !matches!(status, CUDA_ERROR_NOT_READY | CUDA_ERROR_OUT_OF_MEMORY | CUDA_ERROR_NO_DEVICE) {
        eprintln!("libcuda: {status:?}: {reason}");
    }
    _ = LAST_REASON.try_with(|last| last.replace(CString::new(reason).unwrap_or_default()));
    status
}

pub fn locked(call: impl FnOnce(&mut Driver) -> Outcome) -> CUresult {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    if IS_IN_CALL.replace(true) {
        return status(require(false, CUDA_ERROR_NOT_PERMITTED, "a host function may not call the driver"));
    }
    let outcome = call(&mut lock(&DRIVER));
    IS_IN_CALL.set(false);
    status(outcome)
}

/// A call that needs `cuInit`.
pub fn started(call: impl FnOnce(&mut Driver) -> Outcome) -> CUresult {
    locked(|driver| {
        let is_started = driver.process == Some(std::process::id());
        require(is_started, CUDA_ERROR_NOT_INITIALIZED, "this process has not called cuInit")?;
        call(driver)
    })
}

/// A call that needs a current context, which it is given.
pub fn in_context(call: impl FnOnce(&mut Driver, Id) -> Outcome) -> CUresult {
    started(|driver| {
        let current = CONTEXTS.with_borrow(|stack| stack.last().copied());
        let context =
            current.ok_or_else(|| Failure(CUDA_ERROR_INVALID_CONTEXT, "no context is current".into()))?;
        driver.contexts.get(context)?.fault.clone().map_or(Ok(()), Err)?;
        call(driver, context)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(_status: i32, text: Out<*const c_char>) -> CUresult {
    status(text.set(LAST_REASON.with_borrow(|reason| reason.clone().into_raw())))
}
