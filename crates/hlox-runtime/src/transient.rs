//! What a run needs only while it lasts, had without asking the allocator.

use std::cell::RefCell;

use smallvec::SmallVec;

use crate::{Memory, OutOfMemory};

/// A thread keeps no larger block for itself. Those go back to be shared with every other use.
const LARGEST_KEPT: usize = 4 << 20;
/// Past this, a list would take too much of a thread's stack.
const LONGEST_ON_STACK: usize = 4096;

thread_local! {
    /// A block for each depth to which calls have nested on this thread, the outermost last.
    static KEPT: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

/// Calls `work` on at least `bytes` bytes with unspecified contents, aligned to 64.
#[inline]
pub fn with_scratch<T>(bytes: usize, work: impl FnOnce(&mut [u8]) -> T) -> Result<T, OutOfMemory> {
    if bytes == 0 || bytes > LARGEST_KEPT {
        return Ok(work(&mut Memory::new(bytes)?));
    }
    // A thread that is ending has lost its blocks already.
    let kept = KEPT.try_with(|kept| kept.borrow_mut().pop()).ok().flatten();
    let mut memory = kept.filter(|memory| memory.len() >= bytes).map_or_else(|| Memory::new(bytes), Ok)?;
    let result = work(&mut memory[..bytes]);
    _ = KEPT.try_with(|kept| kept.borrow_mut().push(memory));
    Ok(result)
}

/// Calls `work` on a list of `items`, which is on the stack unless it has thousands.
#[inline]
pub fn with_list<I: Iterator, T>(items: I, work: impl FnOnce(&mut [I::Item]) -> T) -> T {
    match items.size_hint().0 {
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
