//! Calls into NVIDIA's shared libraries.
//!
//! Every signature, struct and enum is cudarc's, generated from NVIDIA's headers. Its loader is not
//! used: that one panics on a missing library or function, and cannot look inside a wheel.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use crate::error::{Error, Result};

/// A library that is opened by the first call into it. All of them return 0 for success.
pub(crate) struct Library {
    pub name: &'static str,
    pub open: fn() -> Result<libloading::Library>,
    /// What to do about a version that lacks a function.
    pub remedy: &'static str,
    pub out_of_memory: &'static [i32],
    pub meaning: fn(i32) -> String,
    pub opened: OnceLock<libloading::Library>,
}

impl Library {
    pub fn load(&self) -> Result<&libloading::Library> {
        if let Some(library) = self.opened.get() {
            return Ok(library);
        }
        let library = (self.open)()?;
        Ok(self.opened.get_or_init(|| library))
    }

    /// The function `name`, whose address `known` remembers.
    ///
    /// # Safety
    /// `_declared` must be cudarc's function of that name.
    #[inline]
    pub unsafe fn function<F: Declared>(
        &self,
        _declared: F,
        name: &'static str,
        known: &OnceLock<usize>,
    ) -> Result<F::Foreign> {
        let address = match known.get() {
            Some(address) => address,
            None => self.address(name).map(|address| known.get_or_init(|| address))?,
        };
        // SAFETY: the function has the declared parameters, and the library stays loaded.
        Ok(unsafe { std::mem::transmute_copy(address) })
    }

    #[cold]
    fn address(&self, function: &'static str) -> Result<usize> {
        // SAFETY: the symbol is only taken as an address.
        let symbol = unsafe { self.load()?.get::<*const ()>(function) };
        let missing = |_| Error::NoFunction { library: self.name, function, remedy: self.remedy };
        symbol.map(|address| address.expose_provenance()).map_err(missing)
    }

    #[inline]
    pub fn check(&self, function: &'static str, status: i32) -> Result {
        match status {
            0 => Ok(()),
            _ if self.out_of_memory.contains(&status) => Err(Error::Exhausted { function }),
            _ => Err(Error::Call { function, status, meaning: (self.meaning)(status) }),
        }
    }
}

/// The type of one of cudarc's functions.
pub(crate) trait Declared {
    /// The C function behind it. Its status is an integer, since a later library may have more than
    /// the enum lists.
    type Foreign;
}

macro_rules! declare {
    () => {};
    ($first:ident $($others:ident)*) => {
        impl<Status, $first, $($others),*> Declared for unsafe fn($first, $($others),*) -> Status {
            type Foreign = unsafe extern "C" fn($first, $($others),*) -> i32;
        }
        declare!($($others)*);
    };
}

declare!(A B C D E F G H I J K L M N O P Q R);

/// Calls a function of the module `sys` that is in scope, as `library` has it. This is unsafe.
macro_rules! call {
    (@inferred $argument:expr) => { _ };
    ($library:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let declared: unsafe fn($($crate::foreign::call!(@inferred $argument)),*) -> _ = sys::$name;
        match $library.function(declared, stringify!($name), &ADDRESS) {
            Ok(function) => $library.check(stringify!($name), function($($argument),*)),
            Err(error) => Err(error),
        }
    }};
}

pub(crate) use call;

/// An object that a library owns.
pub(crate) struct Handle<T>(pub *mut T);

// SAFETY: no object of these libraries belongs to a thread. Those that two threads may not use at
// once are kept behind a lock.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> Handle<T> {
    /// The object that `create` stores through its argument.
    pub fn create(create: impl FnOnce(*mut *mut T) -> Result) -> Result<Self> {
        let mut object = std::ptr::null_mut();
        create(&raw mut object).map(|()| Self(object))
    }
}

/// The number that `query` stores through its argument.
pub(crate) fn queried<T: Default>(query: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut value = T::default();
    query(&raw mut value).map(|()| value)
}

/// Why a library did not load, in the system's words.
pub(crate) fn cause(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}
