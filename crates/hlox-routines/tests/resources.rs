//! Routines recycle their memory, fail when they cannot have it, and notice a stop.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;

use hlox_ir::{ElementType, FftKind, Op, TensorType};
use hlox_linalg::{Field, Problem, Routine};
use hlox_runtime::{Interruption, Memory, with_stop_flag};

struct Watched;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LARGEST_GRANTED: Cell<usize> = const { Cell::new(usize::MAX) };
}

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        if layout.size() > LARGEST_GRANTED.get() {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

/// Runs `work` on a thread that has kept no memory, and is granted hardly any.
fn starved<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let limited = || {
        LARGEST_GRANTED.set(1000);
        work()
    };
    std::thread::scope(|scope| scope.spawn(limited).join().unwrap())
}

/// Hands `check` a call of each factorisation on a positive definite matrix.
fn each_factorisation(
    size: usize,
    check: impl Fn(Routine, &mut (dyn FnMut() -> Result<(), Interruption> + Send)),
) {
    let element = |at: usize| 1.0 / (1.0 + (at / size).abs_diff(at % size) as f64);
    let a =
        Memory::copy_of(bytemuck::cast_slice(&(0..size * size).map(element).collect::<Vec<_>>())).unwrap();
    let (matrix, vector, integers) = (8 * size * size, 8 * size, 4 * size);
    let cases: [(Routine, usize, &[usize]); 12] = [
        (Routine::Cholesky { lower: true }, 0, &[matrix]),
        (Routine::Lu, 0, &[matrix, integers, integers]),
        (Routine::Qr, 0, &[matrix, vector]),
        (Routine::PivotedQr, integers, &[matrix, integers, vector]),
        (Routine::HouseholderProduct, vector, &[matrix]),
        (Routine::Hessenberg, 0, &[matrix, vector - 8]),
        (Routine::Tridiagonal { lower: false }, 0, &[matrix, vector, vector - 8, vector - 8]),
        (Routine::Eigh { lower: true }, 0, &[matrix, vector]),
        (Routine::Svd { vectors: true, full: false }, 0, &[vector, matrix, matrix]),
        (Routine::Svd { vectors: false, full: false }, 0, &[vector]),
        (Routine::Eig { left: true, right: true }, 0, &[2 * vector, 2 * matrix, 2 * matrix]),
        (Routine::Schur { vectors: true }, 0, &[matrix, matrix]),
    ];
    for (routine, second_input, results) in cases {
        let problem = Problem { routine, field: Field::F64, rows: size, columns: size };
        let mut results: Vec<_> = results.iter().map(|&bytes| Memory::new(bytes).unwrap()).collect();
        let mut outputs: Vec<_> = results.iter_mut().map(|result| &mut result[..]).collect();
        check(routine, &mut || problem.run(&[&a, &a[..second_input]], &mut outputs));
    }
}

#[test]
fn a_factorisation_soon_stops_allocating() {
    for size in [3, 20, 66] {
        each_factorisation(size, |routine, run| {
            let mut count = || run().map(|()| ALLOCATIONS.replace(0)).unwrap();
            let [.., last] =
                std::thread::scope(|scope| scope.spawn(|| [(); 4].map(|()| count())).join().unwrap());
            assert_eq!(last, 0, "{routine:?} on {size} rows");
        });
    }
}

#[test]
fn a_factorisation_without_memory_is_an_error() {
    each_factorisation(20, |routine, run| {
        let outcome = starved(run);
        let works_in_place = matches!(routine, Routine::Cholesky { .. });
        assert_eq!(
            matches!(outcome, Err(Interruption::OutOfMemory(_))),
            !works_in_place,
            "{routine:?} gave {outcome:?}"
        );
    });
}

#[test]
fn a_factorisation_notices_a_stop() {
    each_factorisation(600, |routine, run| {
        assert_eq!(with_stop_flag(&AtomicBool::new(true), run), Err(Interruption::Stopped), "{routine:?}");
    });
}

#[test]
fn a_transform_without_memory_for_its_plan_is_an_error() {
    for length in [1024, 1021] {
        let (op, ty) = (
            Op::Fft { kind: FftKind::Forward, lengths: [length][..].into() },
            TensorType::new(ElementType::C64, &[length]),
        );
        let [input, mut output] = [(); 2].map(|()| Memory::copy_of(&vec![0; ty.bytes()]).unwrap());
        let fft = hlox_routines::resolve(&op, &[ty]).unwrap();
        let message = starved(|| fft.call(&[&input], &mut [&mut output])).unwrap_err();
        assert!(message.starts_with("out of memory: cannot allocate"), "{message}");
        assert_eq!(fft.call(&[&input], &mut [&mut output]), Ok(()));
    }
}
