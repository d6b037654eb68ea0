//! Loads and starts NVIDIA's driver. Nothing here runs until a GPU is asked for.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cudarc::driver::sys::{self, CUresult};

use crate::error::{Error, Result};
use crate::foreign::{Library, call, cause, queried};

/// The oldest CUDA whose driver has every call that is made unconditionally.
const OLDEST: i32 = 12000;

pub(crate) static DRIVER: Library = Library {
    name: "NVIDIA's driver",
    open,
    remedy: "install version 580 or later",
    out_of_memory: &[CUresult::CUDA_ERROR_OUT_OF_MEMORY as i32],
    meaning,
    opened: OnceLock::new(),
};

static FORKED: AtomicBool = AtomicBool::new(false);

/// Calls a function of the driver. This is unsafe.
macro_rules! driver {
    ($($call:tt)*) => {{
        use cudarc::driver::sys;
        $crate::foreign::call!($crate::driver::DRIVER, $($call)*)
    }};
}

pub(crate) use driver;

/// What the started driver says of itself.
#[derive(Clone, Copy)]
pub(crate) struct Started {
    pub version: i32,
    pub devices: usize,
}

fn open() -> Result<libloading::Library> {
    // SAFETY: the driver's initialisers ask nothing of the process.
    let opened = unsafe { libloading::Library::new("libcuda.so.1") };
    opened.map_err(|error| Error::NoDriver { cause: cause(&error) })
}

fn meaning(status: i32) -> String {
    type Describe = unsafe extern "C" fn(i32, *mut *const std::ffi::c_char) -> i32;
    let mut text = std::ptr::null();
    // SAFETY: the function takes any status, and stores a static C string or null.
    unsafe {
        if let Ok(Ok(describe)) = DRIVER.load().map(|library| library.get::<Describe>("cuGetErrorString")) {
            describe(status, &raw mut text);
        }
        if text.is_null() { "unknown error".into() } else { CStr::from_ptr(text).to_string_lossy().into() }
    }
}

/// A forked child inherits the driver's state, but neither its threads nor its link to the GPU.
#[inline]
pub(crate) fn refuse_if_forked() -> Result {
    if FORKED.load(Relaxed) { Err(Error::Forked) } else { Ok(()) }
}

pub(crate) fn start() -> Result<Started> {
    static STARTED: OnceLock<Result<Started>> = OnceLock::new();
    refuse_if_forked()?;
    STARTED.get_or_init(start_once).clone()
}

fn start_once() -> Result<Started> {
    extern "C" fn note_fork() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: this call is allowed before `cuInit`.
    let version = queried(|version| unsafe { driver!(cuDriverGetVersion(version)) }).map_err(diagnose)?;
    if version < OLDEST {
        return Err(Error::OldDriver { found: version, needed: OLDEST, user: "hlox" });
    }
    // SAFETY: the handler only stores to an atomic, which a forked child may do.
    unsafe {
        libc::pthread_atfork(None, None, Some(note_fork));
        call!(DRIVER, cuInit(0)).map_err(diagnose)?;
    }
    // SAFETY: the driver has started.
    match queried(|count| unsafe { driver!(cuDeviceGetCount(count)) })? {
        0 => Err(Error::NoDevices),
        count => Ok(Started { version, devices: count as usize }),
    }
}

/// Explains the ways in which a library that loads can still be of no use.
fn diagnose(error: Error) -> Error {
    const BROKEN_INSTALLATION: [CUresult; 3] = [
        CUresult::CUDA_ERROR_STUB_LIBRARY,
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH,
        CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE,
    ];
    if has_status(&error, CUresult::CUDA_ERROR_NO_DEVICE) {
        Error::NoDevices
    } else if BROKEN_INSTALLATION.iter().any(|&status| has_status(&error, status)) {
        Error::NoDriver { cause: error.to_string() }
    } else {
        error
    }
}

pub(crate) fn has_status(error: &Error, expected: CUresult) -> bool {
    matches!(error, Error::Call { status, .. } if *status == expected as i32)
}
