//! The types of the fields of calls, and the structs that they point to.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::MaybeUninit;
use std::ops::{Deref, Range};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;
use std::slice;

use crate::error::Error;

/// A field for the plugin to fill.
pub type Out<T> = MaybeUninit<T>;

/// How most structs begin. Structs grow between versions, and `size` says how much is there.
#[repr(C)]
pub struct Header {
    pub size: usize,
    extensions: usize,
}

impl Header {
    pub const fn of<T>() -> Self {
        Self { size: size_of::<T>(), extensions: 0 }
    }
}

/// An object that the caller keeps alive during the call.
#[repr(transparent)]
pub struct Ref<T>(NonNull<T>);

impl<T> Deref for Ref<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the caller passed a live object, and `self` does not outlive the call.
        unsafe { self.0.as_ref() }
    }
}

/// A C string that the caller keeps alive during the call.
#[repr(transparent)]
pub struct CText(NonNull<c_char>);

impl Deref for CText {
    type Target = OsStr;

    fn deref(&self) -> &OsStr {
        // SAFETY: the caller passed a string that ends in a zero, and `self` does not outlive the call.
        OsStr::from_bytes(unsafe { CStr::from_ptr(self.0.as_ptr()) }.to_bytes())
    }
}

/// A pointer and a length from the caller.
#[repr(C)]
pub struct List<T> {
    start: Row<T>,
    len: usize,
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the caller gave the length with the pointer.
        unsafe { self.start.as_slice(self.len) }
    }
}

/// The start of an array from the caller, whose length is known from elsewhere.
#[repr(transparent)]
pub struct Row<T>(*mut T);

impl<T> Row<T> {
    pub(super) fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// # Safety
    /// The array must have `len` elements.
    pub(super) unsafe fn as_slice(&self, len: usize) -> &[T] {
        // SAFETY: an array with elements has a valid pointer.
        if len == 0 { &[] } else { unsafe { slice::from_raw_parts(self.0, len) } }
    }

    /// # Safety
    /// The array must have `len` elements, and be the plugin's to write.
    pub(super) unsafe fn as_mut_slice(&mut self, len: usize) -> &mut [T] {
        // SAFETY: an array with elements has a valid pointer.
        if len == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(self.0, len) } }
    }
}

/// A pointer and a length for the caller. What it shows must live as long as the object asked about.
#[repr(C)]
pub struct View<T> {
    start: *const T,
    len: usize,
}

// SAFETY: what a view shows does not change.
unsafe impl<T> Send for View<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for View<T> {}

impl<T> View<T> {
    pub const fn of(items: &[T]) -> Self {
        Self { start: items.as_ptr(), len: items.len() }
    }
}

impl View<u8> {
    pub const fn text(text: &str) -> Self {
        Self::of(text.as_bytes())
    }
}

/// Bytes that the caller takes over, with the means to free them.
#[repr(C)]
pub struct Bytes {
    view: View<u8>,
    owner: Box<Box<[u8]>>,
    free: extern "C" fn(Box<Box<[u8]>>),
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        extern "C" fn free(_: Box<Box<[u8]>>) {}
        let owner = Box::new(bytes.into_boxed_slice());
        Self { view: View::of(&owner), owner, free }
    }
}

/// The caller's room for bytes. A null pointer asks for the size alone.
#[repr(C)]
pub struct Destination {
    start: Row<u8>,
    len: usize,
}

impl Destination {
    /// The first `len` bytes of the room, or `None` after answering a question about the size.
    pub fn claim(&mut self, len: usize) -> Result<Option<&mut [u8]>, String> {
        if self.start.0.is_null() {
            self.len = len;
            return Ok(None);
        }
        if self.len < len {
            return Err(format!("{len} bytes do not fit in a destination of {}", self.len));
        }
        // SAFETY: the caller gave at least that much room to write to.
        Ok(Some(unsafe { self.start.as_mut_slice(len) }))
    }
}

/// The caller's room for bytes, kept beyond the call that supplied it.
pub struct LentBytes(NonNull<[u8]>);

// SAFETY: any thread may fill the room.
unsafe impl Send for LentBytes {}

impl LentBytes {
    pub fn new(room: &mut [u8]) -> Self {
        Self(room.into())
    }

    /// # Safety
    /// The caller must not yet have been told that the plugin is done with the room.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: until then the room is the plugin's alone.
        unsafe { self.0.as_mut() }
    }
}

/// A number that a plugin need not know.
#[repr(C)]
pub struct Statistic {
    value: usize,
    /// C's `bool`, and the padding after it.
    is_known: u64,
}

impl Statistic {
    pub const UNKNOWN: Self = Self { value: 0, is_known: 0 };

    pub fn known(value: usize) -> Self {
        Self { value, is_known: 1 }
    }
}

/// The first element of an array in the caller's memory.
#[repr(transparent)]
pub struct HostPointer(*const u8);

impl HostPointer {
    /// # Safety
    /// `extent` must be the offsets from the lowest to past the highest byte of the array, and the
    /// result must not be used after the caller has been told that the plugin is done with it.
    pub(super) unsafe fn source(&self, extent: Range<isize>) -> Source {
        Source(List { start: Row(self.0.wrapping_offset(extent.start).cast_mut()), len: extent.len() })
    }
}

/// The bytes of a host array, which the caller leaves alone until the plugin is done with them.
pub struct Source(List<u8>);

// SAFETY: the bytes do not change, and any thread may read them.
unsafe impl Send for Source {}
// SAFETY: as above.
unsafe impl Sync for Source {}

impl Deref for Source {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// A function of the caller's to call once, when an event is ready.
#[repr(C)]
pub struct Notify {
    function: extern "C" fn(error: Option<Box<Error>>, argument: *mut c_void),
    argument: *mut c_void,
}

// SAFETY: the API lets any thread make the call.
unsafe impl Send for Notify {}

impl Notify {
    /// Keeps the function beyond the call that supplied it.
    pub fn keep(&self) -> Self {
        Self { function: self.function, argument: self.argument }
    }

    pub fn call(self, error: Option<Error>) {
        (self.function)(error.map(Box::new), self.argument);
    }
}

/// `PJRT_Program`, as the caller supplies it (`Code` and `Format` are lists) or asks for it.
#[repr(C)]
pub struct Program<Code, Format> {
    header: Header,
    pub code: Code,
    pub format: Format,
}

/// The start of `PJRT_ExecuteOptions`.
#[repr(C)]
pub struct RunOptions {
    header: Header,
    transfer_callbacks: [usize; 4],
    launch_id: i32,
    pub non_donatable_input_indices: List<i64>,
}

/// `PJRT_Buffer_MemoryLayout`, with the larger member of its union.
#[repr(C)]
pub struct HostLayout {
    header: Header,
    member_header: Header,
    /// Axes from minor to major, or byte strides.
    list: List<i64>,
    tiles: [usize; 2],
    tile_count: usize,
    kind: u32,
}

impl HostLayout {
    const TILED: u32 = 0;

    /// The axes from minor to major, if the layout is only an order of axes.
    pub fn minor_to_major(&self) -> Option<&[i64]> {
        (self.kind == Self::TILED && self.tile_count == 0).then_some(&self.list)
    }
}

/// `PJRT_NamedValue`.
#[repr(C)]
pub struct NamedValue {
    header: Header,
    name: View<u8>,
    kind: u32,
    /// The bits of a C union.
    value: u64,
    len: usize,
}

impl NamedValue {
    pub fn integers(name: &'static str, values: &'static [i64]) -> Self {
        Self::new(name, 2, values.as_ptr().expose_provenance() as u64, values.len())
    }

    /// `name` must live as long as the result.
    pub fn float(name: &str, value: f32) -> Self {
        Self::new(name, 3, value.to_bits().into(), 1)
    }

    /// The value of one of the caller's options, if it has this name and is an integer.
    pub fn integer_named(&self, name: &str) -> Option<i64> {
        (self.kind == 1 && self.name() == name.as_bytes()).then_some(self.value.cast_signed())
    }

    fn name(&self) -> &[u8] {
        // SAFETY: whoever makes a named value keeps its name alive.
        unsafe { slice::from_raw_parts(self.name.start, self.name.len) }
    }

    fn new(name: &str, kind: u32, value: u64, len: usize) -> Self {
        Self { header: Header::of::<Self>(), name: View::text(name), kind, value, len }
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    fn structs_are_laid_out_as_in_the_c_header() {
        assert_eq!(offset_of!(Program<List<u8>, List<u8>>, format), 32);
        assert_eq!(offset_of!(RunOptions, non_donatable_input_indices), 56);
        let layout =
            [offset_of!(HostLayout, list), offset_of!(HostLayout, tile_count), offset_of!(HostLayout, kind)];
        assert_eq!(layout, [32, 64, 72]);
        assert_eq!(
            [offset_of!(NamedValue, kind), offset_of!(NamedValue, value), size_of::<NamedValue>()],
            [32, 40, 56]
        );
    }
}
