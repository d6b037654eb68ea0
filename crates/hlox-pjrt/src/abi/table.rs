//! The table of functions that the library exports, and the way from C into each.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::LazyLock;

use super::Header;
use super::calls::{Call, Slot};
use crate::error::{Error, Result};

const VERSION: [i32; 2] = [0, 114];
const SLOTS: usize = 138;
/// In case a newer caller looks further without checking.
const SPARE_SLOTS: usize = 64;
const LAYOUTS_EXTENSION: u32 = 4;
const SHARDINGS_EXTENSION: u32 = 19;

type Function = *const ();

/// `PJRT_Api`, followed by its extensions.
#[repr(C)]
pub struct Table {
    size: usize,
    first_extension: *const (),
    version_header: Header,
    version: [i32; 2],
    functions: [Function; SLOTS],
    spares: [Function; SPARE_SLOTS],
    layouts: Extension<7>,
    shardings: Extension<2>,
}

// SAFETY: the pointers are to functions and into the table, which does not change once exported.
unsafe impl Send for Table {}
// SAFETY: as above.
unsafe impl Sync for Table {}

#[repr(C)]
struct Extension<const N: usize> {
    size: usize,
    kind: u32,
    next: *const (),
    functions: [Function; N],
}

impl<const N: usize> Extension<N> {
    fn new(kind: u32) -> Self {
        Self { size: size_of::<Self>(), kind, next: ptr::null(), functions: [unimplemented as Function; N] }
    }
}

impl Table {
    /// A table that answers every call with an error.
    pub fn new() -> Self {
        Self {
            size: std::mem::offset_of!(Self, spares),
            first_extension: ptr::null(),
            version_header: Header::of::<(Header, [i32; 2])>(),
            version: VERSION,
            functions: [unimplemented as Function; SLOTS],
            spares: [unimplemented as Function; SPARE_SLOTS],
            layouts: Extension::new(LAYOUTS_EXTENSION),
            shardings: Extension::new(SHARDINGS_EXTENSION),
        }
    }

    /// Answers calls of type `C` with `handler`, which may capture nothing.
    pub fn fallible<C: Call, F: Fn(&mut C) -> Result<()> + Copy>(&mut self, _handler: F) {
        extern "C" fn entry<C: Call, F: Fn(&mut C) -> Result<()> + Copy>(call: *mut C) -> Option<Box<Error>> {
            enter(call, conjure::<F>())
        }
        *self.slot(C::SLOT) = entry::<C, F> as Function;
    }

    /// As [`Self::fallible`], for a call that always succeeds. The few calls that C declares `void`
    /// come here too: their callers ignore the register that holds the null result.
    pub fn infallible<C: Call, R, F: Fn(&mut C) -> R + Copy>(&mut self, handler: F) {
        self.fallible(move |call: &mut C| {
            handler(call);
            Ok(())
        });
    }

    fn slot(&mut self, slot: Slot) -> &mut Function {
        match slot {
            Slot::Core(index) => &mut self.functions[index],
            Slot::Layouts(index) => &mut self.layouts.functions[index],
            Slot::Shardings(index) => &mut self.shardings.functions[index],
        }
    }
}

/// Gets back a closure from its type, since C has nowhere to keep it.
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "a handler may capture nothing") };
    // SAFETY: `F` has no bytes, and is `Copy`, and `Table::fallible` was given a value of it.
    unsafe { std::mem::zeroed() }
}

fn enter<C: Call>(call: *mut C, handler: impl Fn(&mut C) -> Result<()>) -> Option<Box<Error>> {
    // SAFETY: every call's struct begins with its size.
    let size = unsafe { call.cast::<usize>().read() };
    if size < C::SIZE {
        return Some(Box::new(too_old(C::NAME, size, C::SIZE)));
    }
    // SAFETY: the caller lends its struct for the call, and it has all the fields of `C`.
    let call = unsafe { &mut *call };
    hlox::Error::catch_panic(|| handler(call)).err().map(Box::new)
}

#[cold]
fn too_old(name: &str, size: usize, needed: usize) -> Error {
    Error::invalid(format!(
        "the arguments of {name} have {size} bytes of {needed}; jaxlib may be too old for hlox"
    ))
    .with_versions()
}

extern "C" fn unimplemented(_: *mut Header) -> Option<Box<Error>> {
    Some(Box::new(Error::unknown("hlox does not implement this PJRT call")))
}

/// The entry point that PJRT looks for.
#[unsafe(export_name = "GetPjrtApi")]
extern "C" fn api() -> &'static Table {
    static TABLE: LazyLock<&Table> = LazyLock::new(|| {
        let table = Box::leak(Box::new(crate::table()));
        table.layouts.next = ptr::from_ref(&table.shardings).cast();
        table.first_extension = ptr::from_ref(&table.layouts).cast();
        table
    });
    &TABLE
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::calls::{self, PluginInitialize};

    #[test]
    fn every_declared_call_is_answered() {
        let mut table = crate::table();
        for call in calls::DECLARED {
            assert_ne!(*table.slot(call.slot), unimplemented as Function, "{}", call.name);
        }
        assert_eq!(std::mem::offset_of!(Table, functions), 40);
    }

    #[test]
    fn a_panic_becomes_an_error() {
        let mut header = Header::of::<Header>();
        let call = ptr::from_mut(&mut header).cast::<PluginInitialize>();
        let error = enter(call, |_| panic!("out of order")).unwrap();
        assert!(error.message().contains("out of order"), "{}", error.message());
    }

    #[test]
    fn a_short_struct_is_refused() {
        let mut size = 8_usize;
        let call = ptr::from_mut(&mut size).cast::<PluginInitialize>();
        assert!(enter(call, |_| Ok(())).unwrap().message().contains("too old"));
    }
}
