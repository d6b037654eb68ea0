//! What a run needs only while it lasts, had without asking the allocator.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::{Memory, OutOfMemory};

/// A thread keeps no larger block for itself. Those go back to be shared with every other use.
const LARGEST_KEPT: usize = 4 << 20;
/// Past this, a list would take too much of a thread's stack.
const LONGEST_ON_STACK: usize = 4096;

thread_local! {
    /// A block for each depth to which uses have nested on this thread, the outermost last.
    static KEPT: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

/// Memory for a short use, aligned to 64 bytes. The thread that drops it keeps it for the next.
pub struct Transient {
    /// `None` only while it is dropped.
    memory: Option<Memory>,
    len: usize,
}

impl Transient {
    /// Its contents are unspecified.
    #[inline]
    pub fn new(len: usize) -> Result<Self, OutOfMemory> {
        // A thread that is ending has lost its blocks already.
        let take = || KEPT.try_with(|kept| kept.borrow_mut().pop()).ok().flatten();
        let kept = is_kept(len).then(take).flatten().filter(|memory| memory.len() >= len);
        Ok(Self { memory: Some(kept.map_or_else(|| Memory::new(len), Ok)?), len })
    }
}

fn is_kept(len: usize) -> bool {
    (1..=LARGEST_KEPT).contains(&len)
}

impl Drop for Transient {
    #[inline]
    fn drop(&mut self) {
        if is_kept(self.len) {
            _ = KEPT.try_with(|kept| kept.borrow_mut().extend(self.memory.take()));
        }
    }
}

impl Deref for Transient {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], |memory| &memory[..self.len])
    }
}

impl DerefMut for Transient {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.memory.as_mut().map_or(&mut [], |memory| &mut memory[..self.len])
    }
}

/// Calls `work` on a list of `items`, which is on the stack unless it has thousands.
#[inline]
pub fn with_list<I: Iterator, T>(items: I, work: impl FnOnce(&mut [I::Item]) -> T) -> T {
    let (least, most) = items.size_hint();
    match most.unwrap_or(least) {
        0..=32 => listed::<32, _, _>(items, work),
        33..=512 => in_own_frame::<512, _, _>(items, work),
        _ => in_own_frame::<LONGEST_ON_STACK, _, _>(items, work),
    }
}

#[inline(never)]
fn in_own_frame<const N: usize, I: Iterator, T>(items: I, work: impl FnOnce(&mut [I::Item]) -> T) -> T {
    listed::<N, _, _>(items, work)
}

#[inline(always)]
fn listed<const N: usize, I: Iterator, T>(items: I, work: impl FnOnce(&mut [I::Item]) -> T) -> T {
    let mut list = SmallVec::<[I::Item; N]>::new();
    list.extend(items);
    work(&mut list)
}
