//! The working memory that faer's routines ask for.
#![allow(unsafe_code)]

use std::slice;

use faer::dyn_stack::{MemStack, StackReq};
use hlox_runtime::Transient;

use crate::{Failure, Outcome};

/// Calls `routine` with the memory that it `needs`. Its failure is a numerical one.
pub fn with_workspace<T, E>(
    needs: StackReq,
    routine: impl FnOnce(&mut MemStack) -> Result<T, E>,
) -> Outcome<T> {
    let mut bytes = Transient::new(needs.unaligned_bytes_required())?;
    // SAFETY: these are the same bytes. faer writes only numbers, so they stay initialised.
    let bytes = unsafe { slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), bytes.len()) };
    routine(MemStack::new(bytes)).map_err(|_| Failure::Numerical)
}
