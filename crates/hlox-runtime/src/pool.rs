//! The thread pool.
//!
//! Each thread has a slot that holds its share of the current loop's tasks. It takes from the front
//! of its own share, so that successive loops find their data in the same core's cache, and then
//! from the back of the others. The caller is thread 0, and waits only for tasks that were taken,
//! never for a worker as such. A loop of few tasks can give each a team of slots for its own loops.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};
use std::sync::{Condvar, Mutex, Once, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, iter, ptr};

use crate::float_mode::Control;
use crate::{refetch_instructions, threads, with_current_stop_flag, with_stop_flag};

/// How long a thread spins before it sleeps. It spans the gap between two calls from Python.
const SPIN: Duration = Duration::from_micros(150);
/// An idle worker offers its core this many times meanwhile, since the caller may be waiting for it.
const YIELDS_PER_SPIN: u32 = 10;
/// Sleepers are woken along a tree, so that the caller makes few system calls.
const WAKE_FAN_OUT: usize = 4;
/// A thread takes this fraction of what is left of a share at once.
const BITES_PER_SHARE: u64 = 16;
/// A caller spins this many times for the last tasks. After that, being woken costs little beside the wait.
const CALLER_SPINS: u32 = 32;
/// In the count of a job's unfinished tasks, this bit says that its caller must be woken.
const CALLER_SLEEPS: usize = 1 << (usize::BITS - 1);
pub(crate) const STACK_BYTES: usize = 16 << 20;

/// Whether a loop is using the pool. Its holder alone may start the pool and fill the slots.
static BUSY: AtomicBool = AtomicBool::new(false);
static POOL: AtomicPtr<Pool> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The slots that the running task alone may fill, and the number of its thread.
    static TEAM: Cell<Option<(Crew, usize)>> = const { Cell::new(None) };
}

type Task<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// Calls `f(task, worker)` for every task below `tasks`, and returns when all have finished.
///
/// `worker` is below [`threads`], and no two running tasks of one call share it. The caller's is 0. While
/// the pool serves another call, the tasks run on the calling thread, or on its team. A task's panic
/// resumes in the caller. Every task has the caller's floating-point mode and stop flag.
pub fn parallel_for(tasks: usize, f: &(dyn Fn(usize, usize) + Sync)) {
    share(tasks, false, f);
}

/// As [`parallel_for`], but with threads to spare each task gets a team of them for its own loops.
///
/// Those loops number their workers as [`renumber`] says.
pub fn parallel_teams(tasks: usize, f: &(dyn Fn(usize, usize) + Sync)) {
    share(tasks, true, f);
}

/// Exchanges 0 and `caller`. That turns the `worker` of a loop in a task that `caller` runs into the
/// `worker` of the outer loop, and back.
#[inline]
pub fn renumber(worker: usize, caller: usize) -> usize {
    match worker {
        0 => caller,
        _ if worker == caller => 0,
        _ => worker,
    }
}

#[inline]
fn share(tasks: usize, forms_teams: bool, f: Task) {
    let alone = || (0..tasks).for_each(|task| f(task, 0));
    if !(2..=u32::MAX as usize).contains(&tasks) || threads() == 1 {
        return alone();
    }
    let run = |crew, caller| with_current_stop_flag(|stop| Pool::get().run(f, tasks, crew, caller, stop));
    let outcome = if !BUSY.load(Relaxed) && !BUSY.swap(true, Acquire) {
        let step = if forms_teams { (threads() / tasks).max(1) } else { 1 };
        let outcome = run(Crew { first: 0, step, width: threads() }, 0);
        BUSY.store(false, Release);
        outcome
    } else if let Some((team, caller)) = TEAM.take() {
        let outcome = run(team, caller);
        TEAM.set(Some((team, caller)));
        outcome
    } else {
        return alone();
    };
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// The evenly spaced slots that a loop fills. With gaps, each has one task, and leads a team of those up
/// to the next.
#[derive(Clone, Copy)]
struct Crew {
    first: usize,
    step: usize,
    width: usize,
}

impl Crew {
    const FIELD_BITS: u32 = 21;

    fn slot(self, position: usize) -> usize {
        self.first + position * self.step
    }

    fn pack(self) -> u64 {
        [self.first, self.step, self.width]
            .iter()
            .fold(0, |word, &field| word << Self::FIELD_BITS | field as u64)
    }

    fn unpack(word: u64) -> Self {
        let field =
            |position: u32| (word >> (position * Self::FIELD_BITS)) as usize % (1 << Self::FIELD_BITS);
        Self { first: field(2), step: field(1), width: field(0) }
    }
}

/// One loop. It lives on the caller's stack until no task is unfinished.
struct Job<'a> {
    f: Task<'a>,
    crew: Crew,
    /// The number of the thread that started it.
    caller: usize,
    control: Control,
    stop: &'a AtomicBool,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job<'_> {
    fn run(&self, tasks: Range<usize>, worker: usize) {
        let _mode = self.control.impose();
        let has_team = self.crew.step > 1;
        if has_team {
            TEAM.set(Some((
                Crew { first: self.crew.slot(tasks.start), step: 1, width: self.crew.step },
                worker,
            )));
        }
        let run_all =
            AssertUnwindSafe(|| tasks.for_each(|task| (self.f)(task, renumber(worker, self.caller))));
        if let Err(payload) = with_stop_flag(self.stop, || panic::catch_unwind(run_all)) {
            self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
        }
        if has_team {
            TEAM.set(None);
        }
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Slot {
    /// The tasks not yet taken: the first in the low half, the end in the high half.
    share: AtomicU64,
    /// The [`Job`] of those tasks; to be read only after taking one.
    job: AtomicPtr<()>,
    /// The packed [`Crew`] of that job.
    crew: AtomicU64,
    asleep: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Slot {
    fn has_tasks(&self) -> bool {
        let share = self.share.load(SeqCst);
        share as u32 != (share >> 32) as u32
    }

    fn take(&self, from_front: bool) -> Option<Range<usize>> {
        let mut taken = 0..0;
        let bite = |share: u64| {
            let (first, end) = (share & 0xffff_ffff, share >> 32);
            let count = (end - first).div_ceil(BITES_PER_SHARE);
            let (start, rest) =
                if from_front { (first, share + count) } else { (end - count, share - (count << 32)) };
            taken = start as usize..(start + count) as usize;
            (count > 0).then_some(rest)
        };
        self.share.fetch_update(Acquire, Relaxed, bite).ok().map(|_| taken)
    }

    /// Runs what it can take, and says whether that has ended a job whose caller sleeps.
    fn drain(&self, worker: usize, from_front: bool) -> bool {
        let Some(first) = self.take(from_front) else { return false };
        let job: *const Job = self.job.load(Relaxed).cast_const().cast();
        refetch_instructions();
        let mut finished = 0;
        for tasks in iter::once(first).chain(iter::from_fn(|| self.take(from_front))) {
            finished += tasks.len();
            // SAFETY: the job's caller waits until these tasks are counted off below. For the same
            // reason, they all belong to one job.
            unsafe { &*job }.run(tasks, worker);
        }
        // SAFETY: as above; this is the last use of the job.
        unsafe { &(*job).unfinished }.fetch_sub(finished, Release) == finished | CALLER_SLEEPS
    }

    fn wait_for_tasks(&self) {
        loop {
            for _ in 0..YIELDS_PER_SPIN {
                if spin_until(|| self.has_tasks(), SPIN / YIELDS_PER_SPIN) {
                    return;
                }
                thread::yield_now();
            }
            self.asleep.store(true, SeqCst);
            if !self.has_tasks() {
                thread::park();
            }
            self.asleep.store(false, Relaxed);
        }
    }
}

struct Pool {
    slots: Vec<Slot>,
    /// Where callers sleep until their jobs end.
    job_ended: Condvar,
    sleep: Mutex<()>,
}

impl Pool {
    /// The pool of this process, started on first use. The caller holds [`BUSY`], or has a team.
    fn get() -> &'static Pool {
        // SAFETY: the pointer is null or comes from a leaked box.
        unsafe { POOL.load(Relaxed).as_ref() }.unwrap_or_else(Self::start)
    }

    #[cold]
    fn start() -> &'static Pool {
        /// A forked child inherits the pool's memory but not its threads.
        extern "C" fn forget_pool() {
            POOL.store(ptr::null_mut(), Relaxed);
            BUSY.store(false, Relaxed);
        }
        static FORK_HANDLER: Once = Once::new();
        // SAFETY: the handler only stores to atomics, which a forked child may do.
        FORK_HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(forget_pool)) });

        let slots = (0..threads()).map(|_| Slot::default()).collect();
        let pool: &'static Pool =
            Box::leak(Box::new(Pool { slots, job_ended: Condvar::new(), sleep: Mutex::new(()) }));
        for (worker, slot) in pool.slots.iter().enumerate().skip(1) {
            let builder = thread::Builder::new().name(format!("hlox-{worker}")).stack_size(STACK_BYTES);
            // If the system refuses a thread, the others take its share.
            if let Ok(handle) = builder.spawn(move || pool.serve(worker)) {
                slot.thread.get_or_init(|| handle.thread().clone());
            }
        }
        POOL.store(ptr::from_ref(pool).cast_mut(), Relaxed);
        pool
    }

    fn run(&self, f: Task, tasks: usize, crew: Crew, caller: usize, stop: &AtomicBool) -> thread::Result<()> {
        let (crew, unfinished) = (Crew { width: tasks.min(crew.width), ..crew }, AtomicUsize::new(tasks));
        let job =
            Job { f, crew, caller, control: Control::current(), stop, unfinished, panic: Mutex::new(None) };
        // Backwards, so that a thread that sees its share knows that those it wakes have theirs.
        for position in (0..crew.width).rev() {
            let [first, end] =
                [position, position + 1].map(|edge| (edge * tasks).div_ceil(crew.width) as u64);
            let slot = &self.slots[crew.slot(position)];
            slot.job.store(ptr::from_ref(&job).cast_mut().cast(), Relaxed);
            slot.crew.store(crew.pack(), Relaxed);
            slot.share.store(first | end << 32, Release);
        }
        self.work(caller, crew, 0);
        self.wait_for(&job);
        job.panic.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), Err)
    }

    fn wait_for(&self, job: &Job) {
        let has_ended = || job.unfinished.load(Acquire) & !CALLER_SLEEPS == 0;
        for _ in 0..CALLER_SPINS {
            if spin_until(has_ended, SPIN) {
                return;
            }
            thread::yield_now();
        }
        job.unfinished.fetch_or(CALLER_SLEEPS, Relaxed);
        let guard = self.sleep.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.job_ended.wait_while(guard, |()| !has_ended()));
    }

    fn serve(&self, worker: usize) {
        loop {
            self.slots[worker].wait_for_tasks();
            let crew = Crew::unpack(self.slots[worker].crew.load(Relaxed));
            self.work(worker, crew, (worker - crew.first) / crew.step);
        }
    }

    /// Runs tasks until none is left to take, beginning at one position of the crew.
    fn work(&self, worker: usize, crew: Crew, position: usize) {
        self.wake_followers(crew, position);
        for owner in (position..crew.width).chain(0..position) {
            if self.slots[crew.slot(owner)].drain(worker, owner == position) {
                // Once this thread has had the lock, the caller either waits already or will see the count.
                drop(self.sleep.lock());
                self.job_ended.notify_all();
            }
        }
    }

    fn wake_followers(&self, crew: Crew, position: usize) {
        // Either a follower sees its share before it parks, or this thread sees it asleep.
        fence(SeqCst);
        for follower in (position * WAKE_FAN_OUT + 1..crew.width).take(WAKE_FAN_OUT) {
            let slot = &self.slots[crew.slot(follower)];
            if slot.asleep.load(Relaxed)
                && slot.asleep.swap(false, Relaxed)
                && let Some(thread) = slot.thread.get()
            {
                thread.unpark();
            }
        }
    }
}

/// Spins for at most about `limit`, and says whether `ready` came true.
fn spin_until(ready: impl Fn() -> bool, limit: Duration) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > limit {
            return false;
        }
    }
}
