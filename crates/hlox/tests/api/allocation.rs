//! A call into the caller's buffers asks the allocator for nothing.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use hlox::ElementType::F32;
use hlox::{Compiler, Executable, Graph, Module, Tensor, TensorView, TensorViewMut};

use crate::{compile, counting};

struct Counting;

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How often three calls in a row allocate, after a first. Other tests share the pool and the recycled
/// memory, so this is the best of a few tries.
fn allocations(mut call: impl FnMut()) -> usize {
    call();
    let tries = (0..3).map(|_| {
        let before = ALLOCATIONS.get();
        (0..3).for_each(|_| call());
        ALLOCATIONS.get() - before
    });
    tries.min().unwrap()
}

#[track_caller]
fn assert_none(executable: &Executable) {
    let inputs: Vec<Tensor> =
        executable.signature().parameters().iter().map(|ty| counting(&ty.dims)).collect();
    let mut outputs = executable.new_outputs().unwrap();
    assert_eq!(allocations(|| executable.call(&inputs, &mut outputs).unwrap()), 0);
    assert!(allocations(|| drop(executable.run(&inputs))) > 0);
    assert!(outputs.iter().map(Tensor::bytes).eq(executable.run(&inputs).unwrap().iter().map(Tensor::bytes)));
}

#[test]
fn not_for_views_of_slices() {
    let graph = Graph::new("");
    let executable = compile(&[graph.parameter("x", F32, &[2]) * 2.0]);
    let mut y = [0f32; 2];
    let call = || {
        let x = TensorView::new(&[2], &[1f32, 2.0]).unwrap();
        executable.call(&[x], &mut [TensorViewMut::new(&[2], &mut y).unwrap()]).unwrap();
    };
    assert_eq!((allocations(call), y), (0, [2.0, 4.0]));
}

#[test]
fn not_for_working_memory_or_threads() {
    for rows in [8, 300, 20_000] {
        let graph = Graph::new("");
        let x = graph.parameter("x", F32, &[rows, 64]).tanh();
        let [y] = graph.while_loop([x], |[x]| x.max(&[0, 1]).gt(0.1), |[x]| [x.reverse(0) * 0.25]);
        let executable = compile(&[y.transpose(&[1, 0]).matmul(y)]);
        assert!(executable.scratch_bytes() > 0);
        assert_none(&executable);
    }
}

#[test]
fn not_for_hundreds_of_arguments() {
    let graph = Graph::new("");
    assert_none(&compile(&(0..600).map(|_| -graph.parameter("", F32, &[3])).collect::<Vec<_>>()));
}

#[test]
fn not_for_sorts_or_fourier_transforms() {
    let source = "
        func.func @main(%x: tensor<4x600xf32>) -> (tensor<4x600xf64>, tensor<4x9xi32>, tensor<4x301xcomplex<f32>>) {
          %wide = stablehlo.convert %x : (tensor<4x600xf32>) -> tensor<4x600xf64>
          %sorted = \"stablehlo.sort\"(%wide) ({
          ^bb0(%a: tensor<f64>, %b: tensor<f64>):
            %less = stablehlo.compare LT, %a, %b, TOTALORDER : (tensor<f64>, tensor<f64>) -> tensor<i1>
            stablehlo.return %less : tensor<i1>
          }) {dimension = 1 : i64} : (tensor<4x600xf64>) -> tensor<4x600xf64>
          %best:2 = chlo.top_k(%x, k = 9) : tensor<4x600xf32> -> (tensor<4x9xf32>, tensor<4x9xi32>)
          %waves = stablehlo.fft %x, type = RFFT, length = [4, 600] : (tensor<4x600xf32>) -> tensor<4x301xcomplex<f32>>
          return %sorted, %best#1, %waves : tensor<4x600xf64>, tensor<4x9xi32>, tensor<4x301xcomplex<f32>>
        }";
    let executable = Compiler::new().compile(&Module::parse(source, "routines.mlir").unwrap()).unwrap();
    assert_none(&executable);
}

#[test]
fn not_for_a_shuffled_input() {
    let graph = Graph::new("");
    let (x, kernel) = (graph.parameter("x", F32, &[2, 9, 3]), graph.parameter("k", F32, &[3, 3, 4]));
    let module = graph.finish(&[x.convolve(kernel, &[2], &[(1, 1)])]).unwrap();
    let executable = Compiler::new().set("shuffle-inputs", "always").unwrap().compile(&module).unwrap();
    assert!(executable.input_shuffles()[0].is_some());
    assert_none(&executable);
}
