//! Ctrl-C. Python acts on a signal only between its own instructions, so a compile or run on its main
//! thread must return first.
//!
//! A handler in front of Python's sets a flag that ends the work. Python's own still sees the signal,
//! and raises `KeyboardInterrupt` as soon as it has control again. A program that has given Python
//! another handler for Ctrl-C wants to go on, so its work is left alone.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{mem, ptr};

use hlox_runtime::Interruption;

use crate::error::{Code, Error, Result};

struct Python {
    /// Sets `answer` to 1 if Ctrl-C would raise `KeyboardInterrupt`, and otherwise to 0.
    raises: extern "C" fn(answer: &mut c_int),
    /// Makes it so that Ctrl-C has just been pressed.
    set_interrupt: extern "C" fn(),
}

static PYTHON: OnceLock<Python> = OnceLock::new();
/// A forked child's is the thread that forked.
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
/// Python's own handler, once it has been seen.
static HANDLER: AtomicUsize = AtomicUsize::new(0);
static RAISES: AtomicBool = AtomicBool::new(false);
static PRESSED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether a call further out, as that of a callback's program, answers for Ctrl-C.
    static IS_NESTED: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
pub extern "C" fn hlox_interrupts(
    main_thread: usize,
    raises: extern "C" fn(&mut c_int),
    set_interrupt: extern "C" fn(),
) {
    MAIN_THREAD.store(main_thread, Relaxed);
    PYTHON.get_or_init(|| Python { raises, set_interrupt });
}

extern "C" fn on_signal(signal: c_int) {
    PRESSED.fetch_or(RAISES.load(Relaxed), Relaxed);
    // SAFETY: `watch` has stored a handler of this type before it installed this one.
    unsafe { mem::transmute::<usize, extern "C" fn(c_int)>(HANDLER.load(Relaxed))(signal) }
}

/// Goes in front of Python's handler, unless it is there. Each `signal.signal` undoes that.
fn watch(python: &Python) {
    // SAFETY: all zeros are a valid `sigaction`, and the call only fills it in.
    let mut action = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGINT, ptr::null(), &mut action);
        action
    };
    let (current, known) = (action.sa_sigaction, HANDLER.load(Relaxed));
    let is_plain =
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&current) && action.sa_flags & libc::SA_SIGINFO == 0;
    // Any later handler may call this one, and must not be called by it in turn.
    if is_plain && (known == 0 || current == known) {
        HANDLER.store(current, Relaxed);
        let mut answer = -1;
        (python.raises)(&mut answer);
        if answer < 0 {
            // A pending signal's handler has raised in its place.
            (python.raises)(&mut answer);
        }
        RAISES.store(answer == 1, Relaxed);
        action.sa_sigaction = on_signal as *const () as usize;
        // SAFETY: the handler touches only atomics, and calls the one that it replaces.
        unsafe { libc::sigaction(libc::SIGINT, &action, ptr::null_mut()) };
    }
}

/// Python, if it handles signals on this thread.
fn python() -> Option<&'static Python> {
    // SAFETY: `pthread_self` has no preconditions.
    PYTHON.get().filter(|_| MAIN_THREAD.load(Relaxed) == unsafe { libc::pthread_self() } as usize)
}

/// Calls `work`, whose runs Ctrl-C ends. Gives `None` if it did. Making sure of the handler takes a
/// system call, so that is only done for work that `may_be_long`.
pub fn stoppable<T, E: From<hlox::Error>>(
    may_be_long: bool,
    work: impl FnOnce() -> std::result::Result<T, E>,
) -> Option<std::result::Result<T, E>> {
    let Some(python) = python().filter(|_| !IS_NESTED.replace(true)) else { return Some(work()) };
    PRESSED.store(false, Relaxed);
    if may_be_long {
        watch(python);
    }
    let outcome = hlox::Error::catch_panic(|| hlox::with_stop_flag(&PRESSED, work));
    IS_NESTED.set(false);
    if outcome.is_err() && PRESSED.load(Relaxed) {
        // A callback may have taken Python's own note of the signal.
        (python.set_interrupt)();
        return None;
    }
    Some(outcome)
}

/// Calls `work`, a compile, which Ctrl-C ends. One that `may_be_long` gets a thread of its own, since it
/// looks at the flag only between its stages.
pub fn abandonable<T: Send + 'static>(
    may_be_long: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let wait = || match hlox_runtime::abandonable(may_be_long, work) {
        Ok(outcome) => outcome,
        Err(Interruption::OutOfMemory(error)) => Err(error.into()),
        Err(Interruption::Stopped) => Err(cancelled()),
    };
    stoppable(true, wait).unwrap_or_else(|| Err(cancelled()))
}

/// Fails if Ctrl-C has been pressed during [`stoppable`] work.
pub fn check() -> Result<()> {
    hlox_runtime::check_stop().map_err(|_| cancelled())
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "interrupted")
}
