//! Typed scratch memory, and buffers that several tasks write at once.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use hlox_runtime::{OutOfMemory, Transient};

/// Recycled memory for elements of type `T`, with unspecified contents.
pub struct Scratch<T>(Transient, PhantomData<T>);

impl<T: Pod> Scratch<T> {
    pub fn new(count: usize) -> Result<Self, OutOfMemory> {
        Ok(Self(Transient::new(count.saturating_mul(size_of::<T>()))?, PhantomData))
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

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
