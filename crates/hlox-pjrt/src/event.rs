//! Events. A GPU's work is pending, and may fail. The CPU's is finished when its call returns, so
//! there only one kind is ever pending: the plugin's being done with a host array that it borrows.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::{Arc, Condvar, Mutex, OnceLock};

use crate::abi::calls::{EventAwait, EventDestroy, EventError, EventIsReady, EventOnReady};
use crate::abi::{Notify, Table};
use crate::error::{Error, Result};

/// The caller's handle: null, the address [`READY`], or one count of an `Arc`.
#[repr(transparent)]
pub struct Event(*const Pending);

const READY: usize = 1;

struct Pending {
    /// Who is waiting, or `None` once the event is ready.
    waiting: Mutex<Option<Vec<Notify>>>,
    became_ready: Condvar,
    failure: OnceLock<Error>,
}

/// Makes its event ready when it is dropped.
pub struct Promise(Arc<Pending>);

impl Promise {
    pub fn settle(self, outcome: Result<()>) {
        _ = outcome.map_err(|error| self.0.failure.set(error));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        let waiting = self.0.waiting.lock().unwrap().take();
        self.0.became_ready.notify_all();
        waiting.into_iter().flatten().for_each(|notify| notify.call(self.0.failure.get().cloned()));
    }
}

impl Event {
    /// An event that has already succeeded. It takes no memory.
    pub fn ready() -> Self {
        Self(ptr::without_provenance(READY))
    }

    pub fn promised() -> (Self, Promise) {
        let waiting = Mutex::new(Some(Vec::new()));
        let pending = Arc::new(Pending { waiting, became_ready: Condvar::new(), failure: OnceLock::new() });
        (Self(Arc::into_raw(pending.clone())), Promise(pending))
    }

    fn pending(&self) -> Option<&Pending> {
        // SAFETY: any other address came from `Arc::into_raw`, and the handle holds that count.
        (self.0.addr() > READY).then(|| unsafe { &*self.0 })
    }

    fn is_ready(&self) -> bool {
        self.pending().is_none_or(|pending| pending.waiting.lock().unwrap().is_none())
    }

    /// How a ready event ended.
    fn outcome(&self) -> Result<()> {
        self.pending().and_then(|pending| pending.failure.get().cloned()).map_or(Ok(()), Err)
    }

    fn wait(&self) -> Result<()> {
        if let Some(Pending { waiting, became_ready, .. }) = self.pending() {
            drop(became_ready.wait_while(waiting.lock().unwrap(), |waiting| waiting.is_some()));
        }
        self.outcome()
    }

    /// `notify` may destroy the event, so it is the last thing to run.
    fn on_ready(&self, notify: Notify) {
        if let Some(pending) = self.pending()
            && let Some(waiting) = pending.waiting.lock().unwrap().as_mut()
        {
            return waiting.push(notify);
        }
        notify.call(self.outcome().err());
    }

    fn destroy(&mut self) {
        if self.pending().is_some() {
            // SAFETY: this gives up the handle's count, and the handle forgets the address.
            drop(unsafe { Arc::from_raw(std::mem::take(&mut self.0)) });
        }
    }
}

pub fn install(table: &mut Table) {
    table.infallible(|call: &mut EventDestroy| call.event.destroy());
    table.infallible(|call: &mut EventIsReady| _ = call.is_ready.write(call.event.is_ready()));
    table.fallible(|call: &mut EventError| call.event.outcome());
    table.fallible(|call: &mut EventAwait| call.event.wait());
    table.infallible(|call: &mut EventOnReady| call.event.on_ready(call.callback.keep()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_ready_once_its_promise_is_dropped() {
        let (mut event, promise) = Event::promised();
        assert!(!event.is_ready());
        let keeper = std::thread::spawn(move || drop(promise));
        event.wait().unwrap();
        assert!(event.is_ready());
        event.destroy();
        keeper.join().unwrap();
    }

    #[test]
    fn an_event_carries_its_failure() {
        let (mut event, promise) = Event::promised();
        promise.settle(Err(Error::invalid("no luck")));
        assert_eq!(event.wait().unwrap_err().message(), "no luck");
        event.destroy();
    }
}
