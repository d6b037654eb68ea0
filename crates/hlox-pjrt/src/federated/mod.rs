//! The C interface to federated plans, for `hlox.fed`.
//!
//! A function that can fail returns a [`Status`], and leaves its answer or else its message in `out`, which
//! the caller gives to [`hlox_fed_free_bytes`]. No panic escapes.
//!
//! # Safety
//! Every pointer must be valid for what its function says, or null where that is allowed.
#![allow(unsafe_code)]

mod plans;
mod runs;

use std::{ptr, slice};

use hlox::fed::Error;

/// Bytes that the library owns.
#[repr(C)]
struct Bytes {
    data: *mut u8,
    length: usize,
}

#[repr(i32)]
enum Status {
    Ok = 0,
    /// The program, plan or arguments are wrong.
    Invalid = 1,
    RunFailed = 2,
    /// A callback returned false.
    Stopped = 3,
    File = 4,
}

impl Status {
    fn of(error: &Error) -> Self {
        match error {
            Error::Stopped(_) => Self::Stopped,
            Error::Core(hlox::Error::Io { .. }) => Self::File,
            Error::Program(_) | Error::Plan { .. } | Error::Arguments(_) | Error::Cohort { .. } => {
                Self::Invalid
            }
            Error::Core(hlox::Error::Import(_)) => Self::Invalid,
            _ => Self::RunFailed,
        }
    }
}

fn answer(out: &mut Bytes, work: impl FnOnce() -> Result<Vec<u8>, Error>) -> Status {
    let (status, bytes) = match hlox::Error::catch_panic(work) {
        Ok(bytes) => (Status::Ok, bytes),
        Err(error) => (Status::of(&error), error.to_string().into_bytes()),
    };
    *out = Bytes { length: bytes.len(), data: Box::into_raw(bytes.into_boxed_slice()).cast() };
    status
}

/// Calls `work`, which Ctrl-C ends.
fn stoppable<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    crate::interrupt::stoppable(true, work).unwrap_or_else(|| Err(Error::Stopped("interrupted".into())))
}

/// # Safety
/// Unless `length` is 0, `start` must point to that many items, which outlive the slice.
unsafe fn items<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: the caller promises it.
    if length == 0 { &[] } else { unsafe { slice::from_raw_parts(start, length) } }
}

/// # Safety
/// `bytes` must be as the library left it, or all zeros.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_fed_free_bytes(bytes: &mut Bytes) {
    let Bytes { data, length } = std::mem::replace(bytes, Bytes { data: ptr::null_mut(), length: 0 });
    if !data.is_null() {
        // SAFETY: `answer` made it from such a box.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(data, length)) });
    }
}
