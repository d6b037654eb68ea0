//! Finds races, by remembering who last wrote and read each piece of memory.
//!
//! Only launches and barriers order the accesses of different threads. So one clock, which ticks at
//! each of those, decides whether two accesses are ordered, whichever of them happened to run first.

use std::fmt;
use std::ops::Range;

use crate::WARP;

const PAGE_BYTES: usize = 1024;

/// The threads that an access stands for: several unordered reads are remembered as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Thread,
    Warp,
    Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Read,
    Write,
    /// Reads and writes, and does not race with its like.
    Atomic,
}

/// Who touched memory, how and when. Time 0 is before every launch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    time: u32,
    thread: u16,
    scope: Scope,
    action: Action,
}

impl Stamp {
    fn warp(self) -> usize {
        usize::from(self.thread) / WARP
    }
}

#[derive(Debug, Default)]
pub struct Clock {
    now: u32,
    /// When each block of this launch started, and its number.
    blocks: Vec<(u32, usize)>,
    launch_start: u32,
    block_start: u32,
    barrier: u32,
    warp_barriers: [u32; WARP],
}

impl Clock {
    fn tick(&mut self) -> u32 {
        self.now += 1;
        self.now
    }

    pub fn start_launch(&mut self) {
        self.launch_start = self.tick();
        self.blocks.clear();
    }

    pub fn start_block(&mut self, number: usize) {
        self.block_start = self.tick();
        self.blocks.push((self.block_start, number));
    }

    pub fn pass_barrier(&mut self) {
        self.barrier = self.tick();
    }

    pub fn pass_warp_barrier(&mut self, warp: usize) {
        self.warp_barriers[warp] = self.tick();
    }

    pub fn stamp(&self, thread: usize, scope: Scope, action: Action) -> Stamp {
        Stamp { time: self.now, thread: thread as u16, scope, action }
    }

    /// Whether `earlier` must be over before `access` starts. All is over that came before `horizon`.
    #[inline(always)]
    fn orders(&self, earlier: Stamp, access: Stamp, horizon: u32) -> bool {
        if earlier.time < horizon {
            return true;
        }
        if earlier.time < self.block_start {
            return false;
        }
        let scope = earlier.scope.max(access.scope);
        earlier.time < self.barrier
            || (scope == Scope::Thread && earlier.thread == access.thread)
            || (scope <= Scope::Warp
                && earlier.warp() == access.warp()
                && earlier.time < self.warp_barriers[access.warp()])
    }

    /// One stamp that is ordered before only what both of these are.
    #[inline(always)]
    fn join(&self, earlier: Stamp, access: Stamp, horizon: u32) -> Stamp {
        if self.orders(earlier, access, horizon) {
            return access;
        }
        if earlier.time < self.block_start {
            return earlier;
        }
        let common = if earlier.warp() == access.warp() { Scope::Warp } else { Scope::Block };
        Stamp { time: access.time, scope: common.max(earlier.scope).max(access.scope), ..earlier }
    }

    fn race(&self, earlier: Stamp) -> Race {
        let position = self.blocks.partition_point(|&(start, _)| start <= earlier.time);
        Race { earlier, block: self.blocks[position - 1].1 }
    }
}

/// The access that another was not ordered with.
#[derive(Debug)]
pub struct Race {
    earlier: Stamp,
    block: usize,
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let action = match self.earlier.action {
            Action::Read => "a read",
            Action::Write => "a write",
            Action::Atomic => "an atomic update",
        };
        write!(f, "races with {action} by block {}, thread {}", self.block, self.earlier.thread)
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Stamp,
    /// Reads, or atomic updates.
    others: Stamp,
}

/// Each cell covers as many bytes as the narrowest access to the page so far.
#[derive(Clone, Default)]
struct Page {
    log_cell_bytes: u32,
    cells: Vec<Cell>,
    is_touched: bool,
}

impl Page {
    #[cold]
    fn refine(&mut self, log_cell_bytes: u32) {
        let covering = |cell: usize| self.cells.get(cell << log_cell_bytes >> self.log_cell_bytes).copied();
        self.cells =
            (0..PAGE_BYTES >> log_cell_bytes).map(|cell| covering(cell).unwrap_or_default()).collect();
        self.log_cell_bytes = log_cell_bytes;
    }
}

/// The latest accesses to one buffer.
pub struct History {
    pages: Vec<Page>,
    /// The pages that this launch has used.
    touched: Vec<usize>,
    /// Whether each block has a buffer of its own here.
    is_per_block: bool,
}

impl History {
    pub fn new(bytes: usize, is_per_block: bool) -> Self {
        let untouched = Page { log_cell_bytes: PAGE_BYTES.ilog2(), ..Page::default() };
        Self { pages: vec![untouched; bytes.div_ceil(PAGE_BYTES)], touched: Vec::new(), is_per_block }
    }

    pub fn is_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    /// Visits the bytes that this launch has used, with whether it changed them.
    pub fn end_launch(&mut self, clock: &Clock, mut visit: impl FnMut(Range<usize>, bool)) {
        self.touched.sort_unstable();
        for number in self.touched.drain(..) {
            let page = &mut self.pages[number];
            page.is_touched = false;
            let is_recent = |stamp: Stamp| stamp.time >= clock.launch_start;
            for (position, &Cell { write, others }) in page.cells.iter().enumerate() {
                if is_recent(write) || is_recent(others) {
                    let start = number * PAGE_BYTES + (position << page.log_cell_bytes);
                    let is_changed = is_recent(write) || others.action == Action::Atomic;
                    visit(start..start + (1 << page.log_cell_bytes), is_changed);
                }
            }
        }
    }

    /// Adds an access to `bytes`, a power of two, at a multiple of it.
    #[inline(always)]
    pub fn record(&mut self, clock: &Clock, access: Stamp, offset: usize, bytes: usize) -> Result<(), Race> {
        let horizon = if self.is_per_block { clock.block_start } else { clock.launch_start };
        for cell in self.cells(offset, bytes) {
            if !clock.orders(cell.write, access, horizon) {
                return Err(clock.race(cell.write));
            }
            if access.action != cell.others.action && !clock.orders(cell.others, access, horizon) {
                return Err(clock.race(cell.others));
            }
            match access.action {
                Action::Write => cell.write = access,
                _ => cell.others = clock.join(cell.others, access, horizon),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn cells(&mut self, offset: usize, bytes: usize) -> &mut [Cell] {
        let page = &mut self.pages[offset / PAGE_BYTES];
        if !std::mem::replace(&mut page.is_touched, true) {
            self.touched.push(offset / PAGE_BYTES);
        }
        if bytes >> page.log_cell_bytes == 0 {
            page.refine(bytes.ilog2());
        }
        &mut page.cells[(offset % PAGE_BYTES) >> page.log_cell_bytes..][..bytes >> page.log_cell_bytes]
    }
}
