//! The pool and the allocator, through their public interface.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::Duration;
use std::{panic, thread};

use hlox_runtime::{
    Interruption, Memory, OutOfMemory, Transient, abandonable, caches, check_stop, parallel_each,
    parallel_for, parallel_teams, renumber, threads, try_each, with_stop_flag,
};

fn runs_each_task_once(tasks: usize) -> bool {
    let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    let running: Vec<_> = (0..threads()).map(|_| AtomicBool::new(false)).collect();
    parallel_for(tasks, &|task, worker| {
        assert!(!running[worker].swap(true, SeqCst), "two tasks share worker {worker}");
        runs[task].fetch_add(1, SeqCst);
        running[worker].store(false, SeqCst);
    });
    runs.iter().all(|count| count.load(SeqCst) == 1)
}

#[test]
fn concurrent_callers_run_each_task_once() {
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert!((0..3000).all(|round| runs_each_task_once(round % 130))));
        }
    });
}

#[test]
fn loops_nest() {
    parallel_for(8, &|_, _| assert!(runs_each_task_once(20)));
}

#[test]
fn a_caller_that_sleeps_is_woken_by_the_last_task() {
    let finished = AtomicUsize::new(0);
    for _ in 0..5 {
        parallel_teams(2, &|_, worker| {
            thread::sleep(Duration::from_millis(if worker == 0 { 5 } else { 40 }));
            finished.fetch_add(1, SeqCst);
        });
    }
    assert_eq!(finished.into_inner(), 10);
}

#[test]
fn every_task_has_its_callers_stop_flag() {
    let slow_check = |_| {
        thread::sleep(Duration::from_micros(200));
        check_stop()
    };
    let outcomes = with_stop_flag(&AtomicBool::new(true), || parallel_each(0..64, slow_check));
    assert_eq!(outcomes, [Err(Interruption::Stopped); 64]);
    assert_eq!(try_each(0..64, slow_check), Ok(()));
}

#[test]
fn a_stop_does_not_wait_for_abandonable_work() {
    static FLAG: AtomicBool = AtomicBool::new(false);
    assert_eq!(with_stop_flag(&FLAG, || abandonable(true, || 7)), Ok(7));
    let ((release, released), (report, reported)) = (mpsc::channel(), mpsc::channel());
    let work = move || {
        FLAG.store(true, SeqCst);
        released.recv().map(|()| report.send(check_stop()))
    };
    assert_eq!(with_stop_flag(&FLAG, || abandonable(true, work)).err(), Some(Interruption::Stopped));
    release.send(()).unwrap();
    assert_eq!(reported.recv(), Ok(Err(Interruption::Stopped)));
}

#[test]
fn a_long_list_of_tasks_fits_a_small_stack() {
    let sum = || parallel_each((0..4000).map(|n| [n; 16]), |item| item[0]).iter().sum::<usize>();
    assert_eq!(thread::Builder::new().stack_size(128 << 10).spawn(sum).unwrap().join().unwrap(), 2000 * 3999);
}

#[test]
fn a_short_use_gets_the_tightest_block_that_its_thread_kept() {
    let addresses =
        |sizes: [usize; 3]| sizes.map(|len| Transient::new(len).unwrap()).map(|block| block.as_ptr());
    let [large, small, medium] = addresses([9000, 100, 700]);
    assert_eq!(addresses([90, 8000, 600]), [small, large, medium]);
}

#[test]
fn results_keep_their_order() {
    assert_eq!(parallel_each(0..100, |n| n * n), (0..100).map(|n| n * n).collect::<Vec<_>>());
}

#[test]
fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
    let payload =
        panic::catch_unwind(|| parallel_for(64, &|task, _| assert!(task != 63, "last"))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"last"));
    assert!(runs_each_task_once(64));
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_runs_loops() {
    assert!(runs_each_task_once(64));
    let mut status = -1;
    // SAFETY: the child uses only the allocator and the pool, and exits without unwinding.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(i32::from(!runs_each_task_once(1000))),
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    assert_eq!(status, 0);
}

#[test]
fn teams_never_share_a_thread() {
    if threads() != 7 {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let done = again.arg("teams_never_share_a_thread").env("HLOX_NUM_THREADS", "7").output().unwrap();
        return assert!(done.status.success(), "{done:?}");
    }
    let running: Vec<_> = (0..threads()).map(|_| AtomicBool::new(false)).collect();
    let (runs, has_help) = (AtomicUsize::new(0), AtomicBool::new(false));
    for teams in (2..=4).cycle().take(60) {
        parallel_teams(teams, &|_, leader| {
            for _ in 0..2 {
                parallel_for(5, &|_, worker| {
                    let own = &running[renumber(worker, leader)];
                    assert!(!own.swap(true, SeqCst));
                    thread::sleep(Duration::from_micros(100));
                    has_help.fetch_or(worker != 0, SeqCst);
                    runs.fetch_add(1, SeqCst);
                    own.store(false, SeqCst);
                });
            }
        });
    }
    assert_eq!((runs.into_inner(), has_help.into_inner()), (60 * 3 * 2 * 5, true));
}

#[test]
fn memory_is_aligned_and_writable() {
    for bytes in [0, 1, 63, 4096, 20_000, 200_000, 3 << 20] {
        let mut memory = Memory::new(bytes).unwrap();
        assert_eq!((memory.len(), memory.as_ptr().addr() % 64), (bytes, 0));
        memory.fill(7);
        assert_eq!(*Memory::copy_of(&memory).unwrap(), vec![7; bytes]);
    }
}

#[test]
fn large_blocks_are_recycled() {
    let addresses: HashSet<_> = (0..20).map(|_| Memory::new(9 << 20).unwrap().as_ptr().addr()).collect();
    assert!(addresses.len() < 10);
}

#[test]
fn an_impossible_size_is_an_error() {
    for bytes in [1 << 60, usize::MAX] {
        assert_eq!(Memory::new(bytes).unwrap_err(), OutOfMemory { bytes });
    }
}

#[test]
fn caches_grow_outwards() {
    assert!(0 < caches().l1 && caches().l1 <= caches().l2);
}
