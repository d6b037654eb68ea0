//! Memory that holds generated code. No thread can both write and execute it.
#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;

/// A copy of some machine code that starts on a page, and is unmapped on drop.
#[derive(Debug)]
pub struct CodeMemory {
    pages: system::Pages,
    len: usize,
}

impl CodeMemory {
    pub fn new(code: &[u8]) -> io::Result<Self> {
        Ok(Self { pages: system::map(code)?, len: code.len() })
    }
}

impl Deref for CodeMemory {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.pages[..self.len]
    }
}

/// Call this before running code that another thread may have written. An Arm core may otherwise
/// still hold instructions that it fetched from an earlier mapping at the same address.
#[inline]
pub fn refetch_instructions() {
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier changes no state.
    unsafe {
        std::arch::asm!("isb", options(nostack, preserves_flags));
    }
}

/// Pages that are written first, and then made executable for good.
#[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
mod system {
    use std::io;

    pub use memmap2::Mmap as Pages;

    pub fn map(code: &[u8]) -> io::Result<Pages> {
        let mut pages = memmap2::MmapMut::map_anon(code.len().max(1))?;
        pages[..code.len()].copy_from_slice(code);
        #[cfg(target_arch = "aarch64")]
        flush_instruction_cache(&pages);
        pages.make_exec()
    }

    #[cfg(target_arch = "aarch64")]
    fn flush_instruction_cache(code: &[u8]) {
        unsafe extern "C" {
            /// From the C compiler's runtime library.
            fn __clear_cache(start: *const u8, end: *const u8);
        }
        let range = code.as_ptr_range();
        // SAFETY: the range is mapped, and its contents do not change.
        unsafe { __clear_cache(range.start, range.end) }
    }
}

/// Apple silicon's `MAP_JIT` pages, which each thread sees either as writable or as executable.
#[cfg(all(target_os = "macos", target_arch = "aarch64"))]
mod system {
    use std::ffi::c_void;
    use std::ops::Deref;
    use std::{io, ptr, slice};

    unsafe extern "C" {
        fn sys_icache_invalidate(start: *mut c_void, len: usize);
    }

    #[derive(Debug)]
    pub struct Pages {
        start: *mut c_void,
        len: usize,
    }

    // SAFETY: the pages belong to this value alone.
    unsafe impl Send for Pages {}
    // SAFETY: nothing writes to the pages after `map`.
    unsafe impl Sync for Pages {}

    pub fn map(code: &[u8]) -> io::Result<Pages> {
        let len = code.len().max(1);
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_JIT;
        // SAFETY: asks for new pages, wherever the system likes.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the new pages have room for the code. This thread runs no generated code while it
        // may write, and the other threads are not affected.
        unsafe {
            libc::pthread_jit_write_protect_np(0);
            ptr::copy_nonoverlapping(code.as_ptr(), start.cast(), code.len());
            libc::pthread_jit_write_protect_np(1);
            sys_icache_invalidate(start, len);
        }
        Ok(Pages { start, len })
    }

    impl Deref for Pages {
        type Target = [u8];

        fn deref(&self) -> &[u8] {
            // SAFETY: the pages are readable until this value is dropped.
            unsafe { slice::from_raw_parts(self.start.cast(), self.len) }
        }
    }

    impl Drop for Pages {
        fn drop(&mut self) {
            // SAFETY: this is the mapping that `map` made, and nothing borrows it any more.
            unsafe { libc::munmap(self.start, self.len) };
        }
    }
}
