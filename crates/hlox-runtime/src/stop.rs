//! Ends runs early, at another thread's or a signal handler's request.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, ptr, thread};

use crate::OutOfMemory;
use crate::float_mode::Control;
use crate::pool::STACK_BYTES;

const POLL: Duration = Duration::from_millis(50);

/// Why work ended before it was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interruption {
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    #[error("the run was stopped")]
    Stopped,
}

static NEVER: AtomicBool = AtomicBool::new(false);

thread_local! {
    static FLAG: Cell<*const AtomicBool> = const { Cell::new(&NEVER) };
}

/// Calls `work`. Once `flag` is set, each run that `work` makes from this thread soon ends
/// with an error, however long its loops are. Its outputs then hold unspecified values. A compile
/// ends before its next stage or kernel.
pub fn with_stop_flag<T>(flag: &AtomicBool, work: impl FnOnce() -> T) -> T {
    struct Restore(*const AtomicBool);

    impl Drop for Restore {
        fn drop(&mut self) {
            FLAG.set(self.0);
        }
    }

    let _outer = Restore(FLAG.replace(flag));
    work()
}

/// Gives `work` this thread's flag. A task of a parallel loop has that of the loop's caller.
pub fn with_current_stop_flag<T>(work: impl FnOnce(&AtomicBool) -> T) -> T {
    // SAFETY: the flag is static, or borrowed by a call of `with_stop_flag` that encloses this one.
    work(unsafe { &*FLAG.get() })
}

/// Whether anything could stop this thread's work.
pub fn has_stop_flag() -> bool {
    !ptr::eq(FLAG.get(), &NEVER)
}

/// Fails if this thread's flag is set.
#[inline]
pub fn check_stop() -> Result<(), Interruption> {
    if with_current_stop_flag(|flag| flag.load(Relaxed)) { Err(Interruption::Stopped) } else { Ok(()) }
}

/// Calls `work`, which seldom looks at the flag. If it `is_long` and there is a flag, it gets a thread of
/// its own, so that a stop need not wait for it. It then goes on unheard until it does look.
pub fn abandonable<T: Send + 'static>(
    is_long: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Interruption> {
    check_stop()?;
    if !is_long || !has_stop_flag() {
        return Ok(work());
    }
    let (control, is_abandoned) = (Control::current(), Arc::new(AtomicBool::new(false)));
    let ((alive, ended), flag) = (mpsc::channel::<()>(), is_abandoned.clone());
    let run = move || {
        let _held = (alive, control.impose());
        with_stop_flag(&flag, work)
    };
    let builder = thread::Builder::new().name("hlox-long-work".into()).stack_size(STACK_BYTES);
    let helper = builder.spawn(run).map_err(|_| OutOfMemory { bytes: STACK_BYTES })?;
    while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        check_stop().inspect_err(|_| is_abandoned.store(true, Relaxed))?;
    }
    Ok(helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
}
