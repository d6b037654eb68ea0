//! Ends a run's loops when its thread's stop flag is set.
//!
//! A run that may be endless is lent a word of the host's memory, which its loops poll. The caller may
//! be blocked anywhere in the driver, so another thread passes the flag on to the word.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::Duration;

use cudarc::driver::sys::CU_MEMHOSTALLOC_DEVICEMAP;

use crate::device::{Context, Current, lock};
use crate::driver::driver;
use crate::error::{Error, Result};
use crate::foreign::Handle;
use crate::memory::Address;

const RELAY_INTERVAL: Duration = Duration::from_millis(20);
const WORDS_PER_PAGE: usize = 1024;

type Word = &'static AtomicU32;

/// A device's words.
#[derive(Default)]
pub(crate) struct Words {
    unused: Vec<Word>,
    /// Each with the flag that it follows.
    lent: Vec<(Word, Handle<AtomicBool>)>,
    relay: Option<Thread>,
}

/// One run's way to be stopped. If it `is_polled`, it must be kept until the run has ended.
pub(crate) struct Stop<'a> {
    context: &'static Context,
    flag: &'a AtomicBool,
    word: Option<Word>,
}

impl<'a> Stop<'a> {
    pub fn new(current: &Current, flag: &'a AtomicBool, is_polled: bool) -> Result<Self> {
        let word = is_polled.then(|| lend(current, flag)).transpose()?;
        Ok(Self { context: current.context, flag, word })
    }

    /// Whether the device looks too, and not only the host between the trips of its own loops.
    pub fn is_polled(&self) -> bool {
        self.word.is_some()
    }

    /// With unified addressing, which all 64-bit drivers have, the device uses the host's address.
    pub fn address(&self) -> Address {
        self.word.map_or(0, |word| word.as_ptr().expose_provenance() as Address)
    }

    /// Fails if the host is to queue no more.
    pub fn check(&self) -> Result {
        if self.flag.load(Relaxed) { Err(Error::Stopped) } else { self.check_device() }
    }

    /// Fails if a loop on the device may have been cut short.
    pub fn check_device(&self) -> Result {
        if self.word.is_some_and(|word| word.load(Relaxed) != 0) { Err(Error::Stopped) } else { Ok(()) }
    }
}

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        let Some(word) = self.word else { return };
        let mut words = lock(&self.context.stop_words);
        words.lent.retain(|&(other, _)| !std::ptr::eq(other, word));
        words.unused.push(word);
    }
}

fn lend(current: &Current, flag: &AtomicBool) -> Result<Word> {
    let shared = &current.context.stop_words;
    if lock(shared).unused.is_empty() {
        // The driver may take its time, so the relay is not locked out meanwhile.
        let page = new_page()?;
        lock(shared).unused.extend(page);
    }
    let mut words = lock(shared);
    if words.relay.is_none() {
        let started = thread::Builder::new().name("hlox-cuda-stop".into()).spawn(|| relay(shared));
        words.relay =
            Some(started.map_err(|_| Error::Exhausted { function: "pthread_create" })?.thread().clone());
    }
    let word = words.unused.pop().ok_or(Error::Exhausted { function: "cuMemHostAlloc" })?;
    word.store(0, Relaxed);
    words.lent.push((word, Handle(std::ptr::from_ref(flag).cast_mut())));
    words.relay.iter().for_each(Thread::unpark);
    Ok(word)
}

fn new_page() -> Result<&'static [AtomicU32]> {
    let bytes = WORDS_PER_PAGE * size_of::<AtomicU32>();
    // SAFETY: the call stores the address of that many bytes, which are aligned and never freed.
    unsafe {
        let page =
            Handle::<c_void>::create(|out| driver!(cuMemHostAlloc(out, bytes, CU_MEMHOSTALLOC_DEVICEMAP)))?;
        page.0.cast::<u8>().write_bytes(0, bytes);
        Ok(std::slice::from_raw_parts(page.0.cast(), WORDS_PER_PAGE))
    }
}

fn relay(shared: &Mutex<Words>) {
    loop {
        thread::sleep(RELAY_INTERVAL);
        let words = lock(shared);
        for (word, flag) in &words.lent {
            // SAFETY: a `Stop` borrows the flag until it has taken the entry out, under this lock.
            word.fetch_or(unsafe { &*flag.0 }.load(Relaxed).into(), Relaxed);
        }
        if words.lent.is_empty() {
            drop(words);
            thread::park();
        }
    }
}
