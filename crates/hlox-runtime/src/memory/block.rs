//! Blocks of bytes from the system: from the heap, or mapped when they are large.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::MmapMut;

const ALIGNMENT: usize = 64;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
const SMALLEST_MAPPED: usize = 128 << 10;

/// Owns `capacity` initialised bytes at an aligned address.
pub struct Block {
    start: *mut u8,
    capacity: usize,
    owner: Owner,
}

enum Owner {
    Heap(#[expect(dead_code, reason = "it is held for its destructor")] Vec<u8>),
    Mapping { mapping: MmapMut, awaits_huge_pages: bool },
}

// SAFETY: `start` points into memory that the block alone owns.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out nothing but an address.
unsafe impl Sync for Block {}

impl Default for Block {
    fn default() -> Self {
        Self { start: ptr::without_provenance_mut(ALIGNMENT), capacity: 0, owner: Owner::Heap(Vec::new()) }
    }
}

impl Block {
    pub fn new(capacity: usize) -> Option<Self> {
        match capacity {
            0 => Some(Self::default()),
            1..SMALLEST_MAPPED => Self::from_heap(capacity),
            _ => Self::mapped(capacity),
        }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Aligns by hand, because allocators serve aligned requests on a much slower path.
    fn from_heap(capacity: usize) -> Option<Self> {
        let mut bytes = Vec::<u8>::new();
        bytes.try_reserve_exact(capacity + ALIGNMENT - 1).ok()?;
        let start = bytes.as_mut_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT));
        // SAFETY: does nothing. The compiler must assume that it wrote the block, whose leftover
        // bytes thereby count as initialised.
        unsafe { std::arch::asm!("/* {} */", in(reg) start, options(nostack, preserves_flags)) };
        Some(Self { start, capacity, owner: Owner::Heap(bytes) })
    }

    fn mapped(capacity: usize) -> Option<Self> {
        let page = if capacity >= HUGE_PAGE { HUGE_PAGE } else { PAGE };
        let mut mapping = MmapMut::map_anon(capacity.checked_add(page + PAGE)?).ok()?;
        let first_page = mapping.as_ptr().align_offset(page);
        let start = mapping[first_page + next_stagger()..].as_mut_ptr();
        Some(Self {
            start,
            capacity,
            owner: Owner::Mapping { mapping, awaits_huge_pages: page == HUGE_PAGE },
        })
    }

    /// Lets the system move a large block to huge pages, in its own time. A new block does without:
    /// they gain a few percent, but in a virtual machine their first touch can cost six times as much.
    pub fn note_reuse(&mut self) {
        if let Owner::Mapping { mapping, awaits_huge_pages } = &mut self.owner
            && std::mem::take(awaits_huge_pages)
        {
            advise_huge_pages(mapping);
        }
    }
}

/// Only advice: without huge pages the block works as well.
#[cfg(target_os = "linux")]
fn advise_huge_pages(mapping: &MmapMut) {
    let _ = mapping.advise(memmap2::Advice::HugePage);
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: &MmapMut) {}

/// An offset within a page. Arrays that a kernel walks together would otherwise all start in the
/// same cache set and evict each other.
fn next_stagger() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(13 * ALIGNMENT, Ordering::Relaxed) % PAGE
}
