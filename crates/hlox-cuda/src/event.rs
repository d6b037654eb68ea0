//! Points in a device's queue of work, and the thread that tells others when one is reached.
#![allow(unsafe_code)]

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use cudarc::driver::sys::{self, CUresult};

use crate::device::{Context, Current, lock};
use crate::driver::{self, driver, has_status};
use crate::error::Result;
use crate::foreign::Handle;

type Job = Box<dyn FnOnce() + Send>;

/// The end of some work that has been queued on a device. The default has already passed.
#[derive(Clone, Default)]
pub struct Event(Option<Arc<Marker>>);

struct Marker {
    context: &'static Context,
    handle: Handle<sys::CUevent_st>,
    outcome: OnceLock<Result>,
}

#[derive(Default)]
pub(crate) struct Events {
    unused: Mutex<Vec<Handle<sys::CUevent_st>>>,
    /// The way to the thread that waits, which the first job starts.
    waiter: OnceLock<Sender<Job>>,
}

impl Event {
    /// The end of all that is now queued on the compute stream.
    pub(crate) fn record(current: &Current) -> Result<Self> {
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the call stores one handle.
        let create = || Handle::create(|out| unsafe { driver!(cuEventCreate(out, flags)) });
        let handle = lock(&current.events.unused).pop().map_or_else(create, Ok)?;
        let marker = Marker { context: current.context, handle, outcome: OnceLock::new() };
        // SAFETY: nobody waits for an unused event, so it may be recorded again.
        unsafe { driver!(cuEventRecord(handle.0, current.compute.raw())) }?;
        Ok(Self(Some(Arc::new(marker))))
    }

    /// How the work ended, unless it is still going on.
    pub fn poll(&self) -> Option<Result> {
        // SAFETY: the event has been recorded.
        match self.outcome(|event| unsafe { driver!(cuEventQuery(event)) }) {
            Err(error) if has_status(&error, CUresult::CUDA_ERROR_NOT_READY) => None,
            outcome => Some(outcome),
        }
    }

    /// Blocks until the work has ended.
    pub fn wait(&self) -> Result {
        // SAFETY: the event has been recorded.
        self.outcome(|event| unsafe { driver!(cuEventSynchronize(event)) })
    }

    fn outcome(&self, ask: impl FnOnce(sys::CUevent) -> Result) -> Result {
        let Some(marker) = &self.0 else { return Ok(()) };
        if let Some(outcome) = marker.outcome.get() {
            return outcome.clone();
        }
        let _current = marker.context.device.enter()?;
        match ask(marker.handle.0) {
            Err(error) if has_status(&error, CUresult::CUDA_ERROR_NOT_READY) => Err(error),
            outcome => marker.outcome.get_or_init(|| outcome).clone(),
        }
    }

    /// Calls `then` when the work has ended: here if it has, and otherwise on the device's own thread,
    /// where it holds up later calls.
    pub fn on_end(&self, then: impl FnOnce(Result) + Send + 'static) {
        match (self.poll(), &self.0) {
            (None, Some(marker)) => {
                let event = self.clone();
                marker.context.events.hand_over(Box::new(move || then(event.wait())));
            }
            (outcome, _) => then(outcome.unwrap_or(Ok(()))),
        }
    }
}

impl Events {
    fn hand_over(&self, job: Job) {
        let waiter = self.waiter.get_or_init(|| {
            let (sender, jobs) = channel::<Job>();
            _ = thread::Builder::new()
                .name("hlox-cuda".into())
                .spawn(|| jobs.into_iter().for_each(|job| job()));
            sender
        });
        // Without the thread, the caller does its own waiting.
        waiter.send(job).unwrap_or_else(|refused| (refused.0)());
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // A forked child may have inherited the lock as held.
        if driver::refuse_if_forked().is_ok() {
            lock(&self.context.events.unused).push(self.handle);
        }
    }
}
