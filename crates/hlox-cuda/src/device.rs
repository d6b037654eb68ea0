//! A GPU: its context, its streams and its pool of memory.
//!
//! All computing is queued on one stream, so a run needs no event to follow those before it, and
//! memory can be freed as soon as its last use is queued.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fmt, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};

use crate::driver::{self, driver};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::foreign::{Handle, queried};
use crate::graph::Conditions;
use crate::libraries::Handles;
use crate::memory::Pool;
use crate::stop::Words;

/// Conditional nodes have had a form for `case` since CUDA 12.8.
const FIRST_WITH_CONDITIONALS: i32 = 12080;
/// The compute capability of the oldest GPUs that hlox supports.
pub const OLDEST_CAPABILITY: u32 = 80;

/// One of the machine's GPUs. It takes no memory and has no context until it is first used.
pub struct Device {
    ordinal: usize,
    handle: sys::CUdevice,
    name: String,
    capability: u32,
    multiprocessors: usize,
    total_bytes: usize,
    pub(crate) driver_version: i32,
    context: OnceLock<Result<Context>>,
}

/// What a device needs once it is used. It lasts as long as the process.
pub(crate) struct Context {
    pub device: &'static Device,
    pub handle: Handle<sys::CUctx_st>,
    pub compute: Stream,
    /// For copies to and from the host, which need not wait for unrelated runs.
    pub transfer: Stream,
    pub pool: Pool,
    pub events: Events,
    pub conditions: OnceLock<Result<Conditions>>,
    pub libraries: Mutex<Handles>,
    pub stop_words: Mutex<Words>,
}

/// Proof that a context is the thread's current one. Dropping it restores that of any other library.
pub(crate) struct Current {
    pub context: &'static Context,
    _entered: Entered,
}

struct Entered(PhantomData<*const ()>);

#[derive(Clone, Copy)]
pub(crate) struct Stream(Handle<sys::CUstream_st>);

impl Device {
    /// Every GPU, after loading the driver if this is the first call.
    pub fn all() -> Result<&'static [Device]> {
        static ALL: OnceLock<Result<Vec<Device>>> = OnceLock::new();
        let started = driver::start()?;
        let describe = || (0..started.devices).map(|ordinal| Self::new(ordinal, started.version)).collect();
        ALL.get_or_init(describe).as_deref().map_err(Clone::clone)
    }

    /// The GPU in this position of [`Self::all`].
    pub fn get(ordinal: usize) -> Result<&'static Device> {
        let all = Self::all()?;
        all.get(ordinal).ok_or(Error::NoSuchDevice { ordinal, count: all.len() })
    }

    fn new(ordinal: usize, driver_version: i32) -> Result<Self> {
        let mut name = [0u8; 256];
        // SAFETY: the driver has started, and the name's last byte stays zero.
        let (handle, total_bytes) = unsafe {
            let handle = queried(|handle| driver!(cuDeviceGet(handle, ordinal as i32)))?;
            driver!(cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, handle))?;
            (handle, queried(|bytes| driver!(cuDeviceTotalMem_v2(bytes, handle)))?)
        };
        let major = attribute(handle, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(handle, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(Self {
            ordinal,
            handle,
            name: text_in(&name),
            capability: 10 * major + minor,
            multiprocessors: attribute(handle, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            total_bytes,
            driver_version,
            context: OnceLock::new(),
        })
    }

    /// Its position in [`Self::all`].
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// The name of the model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The compute capability, such as 90 for 9.0.
    pub fn capability(&self) -> u32 {
        self.capability
    }

    /// The number of streaming multiprocessors.
    pub fn multiprocessors(&self) -> usize {
        self.multiprocessors
    }

    /// The size of its memory.
    pub fn total_bytes(&self) -> usize {
        self.total_bytes
    }

    /// Waits for all that has been queued.
    pub fn synchronize(&'static self) -> Result {
        if self.context.get().is_none() { Ok(()) } else { self.enter()?.compute.synchronize() }
    }

    pub(crate) fn has_conditional_nodes(&self) -> bool {
        self.driver_version >= FIRST_WITH_CONDITIONALS
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.context.get().is_some()
    }

    #[inline]
    pub(crate) fn enter(&'static self) -> Result<Current> {
        driver::refuse_if_forked()?;
        let context = self.context.get_or_init(|| self.open()).as_ref().map_err(Clone::clone)?;
        Ok(Current { context, _entered: Entered::new(context.handle)? })
    }

    pub(crate) fn too_old(name: String) -> Error {
        Error::UnsuitableDevice { name, needs: "a GPU of compute capability 8.0 (Ampere) or later" }
    }

    fn open(&'static self) -> Result<Context> {
        if self.capability < OLDEST_CAPABILITY {
            return Err(Self::too_old(self.name.clone()));
        }
        if attribute(self.handle, Attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            let needs = "a driver that offers stream-ordered memory pools for it";
            return Err(Error::UnsuitableDevice { name: self.name.clone(), needs });
        }
        // SAFETY: the handle is a device's. The primary context is the one that NVIDIA's libraries use.
        let handle = Handle::create(|out| unsafe { driver!(cuDevicePrimaryCtxRetain(out, self.handle)) })?;
        let _entered = Entered::new(handle)?;
        Ok(Context {
            device: self,
            handle,
            compute: Stream::new()?,
            transfer: Stream::new()?,
            pool: Pool::new(self.ordinal)?,
            events: Events::default(),
            conditions: OnceLock::new(),
            libraries: Mutex::default(),
            stop_words: Mutex::default(),
        })
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.ordinal == other.ordinal
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} ({})", self.ordinal, self.name)
    }
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<u32> {
    // SAFETY: the call stores one integer.
    queried(|value| unsafe { driver!(cuDeviceGetAttribute(value, attribute, device)) })
        .map(i32::cast_unsigned)
}

impl Entered {
    #[inline]
    fn new(context: Handle<sys::CUctx_st>) -> Result<Self> {
        // SAFETY: the context is never released.
        unsafe { driver!(cuCtxPushCurrent_v2(context.0)) }.map(|()| Self(PhantomData))
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        let mut popped = ptr::null_mut();
        // SAFETY: this thread pushed a context.
        _ = unsafe { driver!(cuCtxPopCurrent_v2(&raw mut popped)) };
    }
}

impl std::ops::Deref for Current {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}

impl Stream {
    /// A stream of the current context, which other libraries' default stream does not hold up.
    pub fn new() -> Result<Self> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the call stores one handle.
        Handle::create(|out| unsafe { driver!(cuStreamCreate(out, flags)) }).map(Self)
    }

    pub fn raw(self) -> sys::CUstream {
        self.0.0
    }

    pub fn synchronize(self) -> Result {
        // SAFETY: streams are never destroyed.
        unsafe { driver!(cuStreamSynchronize(self.raw())) }
    }
}

/// No lock in this crate guards an invariant that a panic could break.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The C string that starts `bytes`.
pub(crate) fn text_in(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned()
}
