//! Calls from a running program back into Python.
//!
//! The Python package lowers each callback to the custom call [`TARGET`] with a number, and gives
//! the library one function that runs the callback of any number.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use hlox::ir::{Attribute, Op};
use hlox::{HostFunction, TensorType};
use smallvec::SmallVec;

use crate::abi::CText;

const TARGET: &str = "hlox_callback";

/// Runs a callback on the addresses of its operands and results. It sets `done`, or else passes `failure`
/// to [`hlox_callback_failed`].
type Dispatch = extern "C" fn(
    id: u64,
    inputs: *const *const u8,
    outputs: *const *mut u8,
    failure: &mut String,
    done: &mut bool,
);

static DISPATCH: OnceLock<Dispatch> = OnceLock::new();
/// How many places in live executables call each callback.
static USES: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

struct Callback {
    id: u64,
}

impl Callback {
    fn new(id: u64) -> Self {
        *USES.lock().unwrap().entry(id).or_default() += 1;
        Self { id }
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        let mut uses = USES.lock().unwrap();
        if let Some(count @ 2..) = uses.remove(&self.id) {
            uses.insert(self.id, count - 1);
        }
    }
}

impl HostFunction for Callback {
    fn call(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), String> {
        let dispatch = DISPATCH.get().ok_or("the program calls into Python, which has not loaded hlox")?;
        let inputs: SmallVec<[_; 8]> = inputs.iter().map(|input| input.as_ptr()).collect();
        let outputs: SmallVec<[_; 8]> = outputs.iter_mut().map(|output| output.as_mut_ptr()).collect();
        // Python would report a pending Ctrl-C as ignored.
        hlox_runtime::check_stop().map_err(|stopped| stopped.to_string())?;
        let (mut failure, mut done) = (String::new(), false);
        dispatch(self.id, inputs.as_ptr(), outputs.as_ptr(), &mut failure, &mut done);
        match (done, failure.is_empty()) {
            (true, _) => Ok(()),
            (false, true) => Err("error in a host callback: a signal handler raised an exception".into()),
            (false, false) => Err(failure),
        }
    }
}

/// The host function for `op`, if it is a callback.
pub fn resolve(op: &Op, _: &[TensorType]) -> Option<Arc<dyn HostFunction>> {
    let Op::CustomCall(call) = op else { return None };
    match call.config.get("id") {
        Some(&Attribute::Integer(id)) if call.target == TARGET => Some(Arc::new(Callback::new(id as u64))),
        _ => None,
    }
}

/// Sets the function that runs callbacks. The first one given stays.
#[unsafe(no_mangle)]
extern "C" fn hlox_callback_dispatcher(dispatch: Dispatch) {
    DISPATCH.get_or_init(|| dispatch);
}

/// Whether an executable may still call the callback. Python asks, and is not told, because
/// executables are also dropped while the interpreter shuts down.
#[unsafe(no_mangle)]
extern "C" fn hlox_callback_in_use(id: u64) -> bool {
    USES.lock().is_ok_and(|uses| uses.contains_key(&id))
}

/// Says why a callback failed.
#[unsafe(no_mangle)]
extern "C" fn hlox_callback_failed(failure: &mut String, message: CText) {
    *failure = message.to_string_lossy().into_owned();
}
