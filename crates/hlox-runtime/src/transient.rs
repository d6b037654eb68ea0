//! What a run needs only while it lasts, had without asking the allocator.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use smallvec::SmallVec;

use crate::{Memory, OutOfMemory};

/// A thread keeps no larger block for itself. Those go back to be shared with every other use.
const LARGEST_KEPT: usize = 4 << 20;
/// Nor more than this in all.
const MOST_KEPT: usize = 2 * LARGEST_KEPT;
/// Past this many bytes, a list would take too much of a thread's stack.
const MOST_ON_STACK: usize = 64 << 10;

thread_local! {
    static KEPT: RefCell<Kept> = const { RefCell::new(Kept(Vec::new())) };
}

/// A thread's idle blocks, from the largest to the smallest.
struct Kept(Vec<Memory>);

impl Kept {
    /// The tightest block. If all are too small the largest is freed, so there are never more blocks than
    /// were once in use together, and uses that nest as they did before all find one.
    #[inline]
    fn take(&mut self, len: usize) -> Option<Memory> {
        let position = self.0.iter().rposition(|memory| memory.len() >= len).unwrap_or(0);
        (!self.0.is_empty()).then(|| self.0.remove(position)).filter(|memory| memory.len() >= len)
    }

    #[inline]
    fn keep(&mut self, memory: Memory) {
        self.0.insert(self.0.partition_point(|other| other.len() >= memory.len()), memory);
        while self.0.iter().map(|memory| memory.len()).sum::<usize>() > MOST_KEPT {
            self.0.remove(0);
        }
    }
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
        let take = || KEPT.try_with(|kept| kept.borrow_mut().take(len)).ok().flatten();
        let kept = is_kept(len).then(take).flatten();
        Ok(Self { memory: Some(kept.map_or_else(|| Memory::new(len), Ok)?), len })
    }
}

fn is_kept(len: usize) -> bool {
    (1..=LARGEST_KEPT).contains(&len)
}

impl Drop for Transient {
    #[inline]
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take_if(|_| is_kept(self.len)) {
            _ = KEPT.try_with(|kept| kept.borrow_mut().keep(memory));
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

/// A [`Transient`] for elements of type `T`.
pub struct Scratch<T>(Transient, PhantomData<T>);

impl<T: Pod> Scratch<T> {
    /// Its contents are unspecified.
    #[inline]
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

/// Calls `work` on a list of `items`, which is on the stack unless it is long: up to 4,096 slices are.
#[inline]
pub fn with_list<I: Iterator, T>(items: I, work: impl FnOnce(&mut [I::Item]) -> T) -> T {
    let (least, most) = items.size_hint();
    let fits = |count: usize| count * size_of::<I::Item>() <= MOST_ON_STACK;
    match most.unwrap_or(least) {
        33..=512 if fits(512) => in_own_frame::<512, _, _>(items, work),
        513..=4096 if fits(4096) => in_own_frame::<4096, _, _>(items, work),
        _ => listed::<32, _, _>(items, work),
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
