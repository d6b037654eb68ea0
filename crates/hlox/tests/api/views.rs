//! Calls on the caller's own memory.

use std::sync::Arc;

use hlox::ElementType::{BF16, Bool, C64, F16, F32, I32};
use hlox::ir::{CustomCall, Op};
use hlox::ndarray::{Array2, array, s};
use hlox::{
    Compiler, Complex32, Error, Graph, HostFunction, Tensor, TensorType, TensorView, TensorViewMut, bf16, f16,
};

use crate::{assert_error, compile, values};

#[test]
fn arrays_are_borrowed_both_ways() {
    let graph = Graph::new("");
    let transpose = compile(&[graph.parameter("x", I32, &[2, 3]).transpose(&[1, 0])]);
    let (x, mut y) = (array![[0, 0, 0], [1, 2, 3], [4, 5, 6]], Array2::<i32>::zeros((3, 2)));
    let rows = TensorView::try_from(x.slice(s![1.., ..])).unwrap();
    assert_eq!(rows.bytes().as_ptr(), (&raw const x[[1, 0]]).cast());
    transpose.call(&[&rows], &mut [TensorViewMut::try_from(&mut y).unwrap()]).unwrap();
    assert_eq!(y, array![[1, 4], [2, 5], [3, 6]]);
    assert_eq!(transpose.run(&[rows]).unwrap()[0].array::<i32>().unwrap(), y.view().into_dyn());

    assert!(matches!(TensorView::try_from(y.t()), Err(Error::NotRowMajor(_))));
    assert!(matches!(TensorViewMut::try_from(y.slice_mut(s![.., ..1])), Err(Error::NotRowMajor(_))));
    assert_eq!(values::<i32>(&Tensor::from_array(&y.slice(s![..;-1, 1])).unwrap()), [6, 5, 4]);
}

#[test]
fn booleans_and_complex_numbers_are_elements() {
    let graph = Graph::new("");
    let (keep, z) = (graph.parameter("keep", Bool, &[2]), graph.parameter("z", C64, &[2]));
    let program = compile(&[keep.select(z * z, 0), !keep]);
    let (z, mut squares, mut dropped) = ([Complex32::I; 2], [Complex32::ONE; 2], [true; 2]);
    let inputs = [TensorView::new(&[2], &[true, false]).unwrap(), TensorView::new(&[2], &z).unwrap()];
    let mut outputs =
        [TensorViewMut::new(&[2], &mut squares).unwrap(), TensorViewMut::new(&[2], &mut dropped).unwrap()];
    program.call(&inputs, &mut outputs).unwrap();
    assert_eq!((squares, dropped), ([-Complex32::ONE, Complex32::ZERO], [false, true]));
}

#[test]
fn half_floats_are_elements() {
    let graph = Graph::new("");
    let triple = compile(&[graph.parameter("x", F16, &[2]).convert(BF16) * 3]);
    let (x, mut y) = ([0.5, -2.0].map(f16::from_f32), [bf16::ZERO; 2]);
    triple
        .call(&[TensorView::new(&[2], &x).unwrap()], &mut [TensorViewMut::new(&[2], &mut y).unwrap()])
        .unwrap();
    assert_eq!(y.map(bf16::to_f32), [1.5, -6.0]);
    assert_error(Tensor::from_elements(&[2], &x).unwrap().elements::<bf16>(), "as elements of type bf16");
}

#[test]
fn no_byte_but_0_or_1_becomes_a_bool() {
    let ty = TensorType::new(Bool, &[2]);
    assert_eq!(values::<bool>(&Tensor::from_bytes(ty.clone(), &[0, 7]).unwrap()), [false, true]);
    assert!(matches!(TensorView::from_bytes(ty.clone(), &[0, 7]), Err(Error::InvalidElements(_))));

    fn sevens(_: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), String> {
        outputs[0].fill(7);
        Ok(())
    }
    let (graph, call) = (Graph::new(""), CustomCall { results: vec![ty], ..CustomCall::default() });
    let module = graph.finish(&graph.op(Op::CustomCall(call.into()), &[]).unwrap()).unwrap();
    let mut compiler = Compiler::new();
    compiler.host_functions(|_, _| Some(Arc::new(sevens) as Arc<dyn HostFunction>));
    let mut flags = [true; 2];
    let outcome = compiler
        .compile(&module)
        .unwrap()
        .call(&[] as &[Tensor], &mut [TensorViewMut::new(&[2], &mut flags).unwrap()]);
    assert!(matches!(outcome, Err(Error::InvalidElements(_))));
    assert_eq!(flags, [false; 2]);
}

#[test]
fn a_wrong_call_is_named_and_writes_nothing() {
    let graph = Graph::new("");
    let (total, x) = (graph.parameter("total", F32, &[]), graph.parameter("batch['x']", F32, &[]));
    let sum = total + x;
    graph.donate(total, sum);
    let add = compile(&[sum]);
    let (one, integer) = (TensorView::scalar(&1f32), TensorView::scalar(&1));
    let mut outputs = [Tensor::scalar(5f32).unwrap()];
    let takes = "parameter 1 (batch['x']) takes tensor<f32>, but was given";
    assert_error(add.call(&[&one, &integer], &mut outputs), &format!("{takes} tensor<i32>"));
    assert_error(add.call(&[Some(&one), None], &mut outputs), &format!("{takes} nothing"));
    assert_error(add.call(&[&one], &mut outputs), &format!("{takes} nothing"));
    assert_error(add.run(&[None, Some(&one)]), "parameter 0 (total) takes");
    assert_error(
        add.call(&[&one, &one], &mut [Tensor::scalar(0).unwrap()]),
        "result 0 is tensor<f32>, but its output is tensor<i32>",
    );
    add.call(&[None, Some(&one)], &mut outputs).unwrap();
    assert_eq!(values::<f32>(&outputs[0]), [6.0]);
    add.call(&[&one, &one], &mut outputs).unwrap();
    assert_eq!(values::<f32>(&outputs[0]), [2.0]);
}

#[test]
fn impossible_shapes_and_modules_are_errors() {
    assert!(matches!(TensorView::new::<f32>(&[usize::MAX, 4, 0], &[]), Err(Error::TooLarge(_))));
    assert!(matches!(TensorViewMut::new(&[3], &mut [0u8; 2]), Err(Error::DataLength { .. })));
    assert!(matches!(Tensor::zeroed(TensorType::new(F32, &[1 << 50])), Err(Error::OutOfMemory(_))));
    let graph = Graph::new("");
    let valid = graph.finish(&[graph.parameter("x", F32, &[])]).unwrap();
    let module = hlox::Module::from(hlox::ir::Module { donations: vec![(4, 4)], ..valid.ir().clone() });
    assert_eq!(module.signature().donated_to(4), None);
    assert_error(Compiler::new().compile(&module), "parameter 4 cannot be donated");
}

#[test]
fn threads_share_an_executable() {
    let graph = Graph::new("");
    let x = graph.parameter("x", I32, &[]).broadcast_to(&[300, 300]);
    let program = compile(&[x.cumsum(1).reverse(1).cumsum(0).max(&[0, 1])]);
    std::thread::scope(|scope| {
        for x in 1..=4 {
            let program = &program;
            let run = move || values::<i32>(&program.run(&[TensorView::scalar(&x)]).unwrap()[0]);
            scope.spawn(move || (0..20).for_each(|_| assert_eq!(run(), [90_000 * x])));
        }
    });
}
