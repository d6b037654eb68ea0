//! Buffers that several tasks write at once.
#![allow(unsafe_code)]

use std::marker::PhantomData;

/// A mutable slice shared by tasks whose parts interleave, so that it cannot be split beforehand.
#[derive(Clone, Copy)]
pub struct Interleaved<'a, T> {
    start: *mut T,
    len: usize,
    borrowed: PhantomData<&'a mut [T]>,
}

// SAFETY: threads reach the elements only through `part`, whose callers keep them apart.
unsafe impl<T: Send> Send for Interleaved<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Interleaved<'_, T> {}

impl<'a, T> Interleaved<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrowed: PhantomData }
    }

    pub fn count(self) -> usize {
        self.len
    }

    /// The `count` elements from `first` on.
    ///
    /// # Safety
    /// No other part that overlaps this one may be in use while it is.
    #[inline(always)]
    pub unsafe fn part(self, first: usize, count: usize) -> &'a mut [T] {
        assert!(count <= self.len && first <= self.len - count);
        // SAFETY: the range lies in the borrowed slice, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(first), count) }
    }
}
