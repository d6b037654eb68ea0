//! Ends runs early, at another thread's or a signal handler's request.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::AtomicBool;

static NEVER: AtomicBool = AtomicBool::new(false);

thread_local! {
    static FLAG: Cell<*const AtomicBool> = const { Cell::new(&NEVER) };
}

/// Calls `work`. Once `flag` is set, each run on a CPU that `work` makes from this thread soon ends
/// with an error, however long its loops are. Its outputs then hold unspecified values.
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

/// Gives `work` this thread's flag, which it can hand on to other threads.
pub fn with_current_stop_flag<T>(work: impl FnOnce(&AtomicBool) -> T) -> T {
    // SAFETY: the flag is static, or borrowed by a call of `with_stop_flag` that encloses this one.
    work(unsafe { &*FLAG.get() })
}
