//! Programs built op by op.

use hlox::ElementType::{F32, I32, U8};
use hlox::{Element, Expr, Graph, Tensor};

use crate::{assert_error, compile, values};

fn evaluate<T: Element>(result: Expr) -> (Vec<usize>, Vec<T>) {
    let tensor = compile(&[result]).run(&[] as &[Tensor]).unwrap().remove(0);
    (tensor.ty().dims.to_vec(), values(&tensor))
}

#[track_caller]
fn assert_is(result: Expr, dims: &[usize], elements: &[i32]) {
    assert_eq!(evaluate(result), (dims.to_vec(), elements.to_vec()));
}

#[test]
fn operators_broadcast() {
    let graph = Graph::new("");
    let (column, row) = (graph.constant(&[2, 1], &[10, 20]), graph.constant(&[3], &[1, 2, 3]));
    assert_is(100 - (column + row * 2), &[2, 3], &[88, 86, 84, 78, 76, 74]);
    assert_is((-row >> 1) | ((row % 2) << 4), &[3], &[-1, -1, -2]);
    assert_is((graph.scalar(200u8) >> 1).convert(I32), &[], &[100]);
    assert_is(row.ge(2).select(column, 0), &[2, 3], &[0, 10, 10, 0, 20, 20]);
}

#[test]
fn elements_are_rearranged() {
    let graph = Graph::new("");
    let (x, one) = (graph.constant(&[2, 3], &[1, 2, 3, 4, 5, 6]), graph.scalar(1));
    assert_is(x.slice(1, 1..3).reverse(0).reshape(&[4]), &[4], &[5, 6, 2, 3]);
    assert_is(x.pad(&[(0, -1), (1, 0)], 9).insert_axis(2), &[1, 4, 1], &[9, 1, 2, 3]);
    assert_is(x.take(graph.constant(&[1, 2], &[2, 0]), 1), &[2, 1, 2], &[3, 1, 6, 4]);
    assert_is(x.take(graph.scalar(7), 0), &[3], &[4, 5, 6]);
    assert_is(
        x.dynamic_update_slice(x.dynamic_slice(&[one, one], &[1, 2]), &[one - 1, one - 1]),
        &[2, 3],
        &[5, 6, 3, 4, 5, 6],
    );
    assert_is(
        graph.concatenate(&[x, graph.iota(I32, &[1, 3], 1)], 0).slice(0, 1..3),
        &[2, 3],
        &[4, 5, 6, 0, 1, 2],
    );
}

#[test]
fn reductions() {
    let graph = Graph::new("");
    let x = graph.constant(&[2, 3], &[-1, -3, -1, 4, 6, 6]);
    assert_is(x.sum(&[1, 0]), &[], &[11]);
    assert_is(x.product(&[0]), &[3], &[-4, -18, -6]);
    assert_is(x.max(&[1]) - x.min(&[1]), &[2], &[2, 2]);
    assert_is(x.cumsum(1), &[2, 3], &[-1, -4, -5, 4, 10, 16]);
    assert_is(x.argmax(1), &[2], &[0, 1]);
    assert_is(x.top_k(2)[1], &[2, 2], &[0, 2, 1, 2]);
    assert_is(graph.constant(&[3], &[9.0, f32::NAN, f32::NAN]).argmax(0), &[], &[1]);
    assert_eq!(evaluate::<f32>(x.convert(F32).mean(&[0])).1, [1.5, 1.5, 2.5]);
    assert_eq!(evaluate::<f32>(graph.constant(&[3], &[1e30f32, 0.0, 1e30]).softmax(0)).1, [0.5, 0.0, 0.5]);
}

#[test]
fn products() {
    let graph = Graph::new("");
    let (matrix, vector) = (graph.constant(&[2, 2], &[1, 2, 3, 4]), graph.constant(&[2], &[1, 10]));
    let stack = graph.constant(&[2, 2, 1], &[1, 0, 0, 1]);
    assert_is(matrix.matmul(vector), &[2], &[21, 43]);
    assert_is(vector.matmul(matrix), &[2], &[31, 42]);
    assert_is(vector.matmul(vector), &[], &[101]);
    assert_is(matrix.matmul(stack), &[2, 2, 1], &[1, 3, 2, 4]);
    assert_is(vector.matmul(stack), &[2, 1], &[1, 10]);
    let slid = matrix.reshape(&[1, 4, 1]).convolve(vector.reshape(&[2, 1, 1]), &[2], &[(1, 1)]);
    assert_is(slid, &[1, 3, 1], &[10, 32, 4]);
}

#[test]
fn loops_branches_and_calls() {
    let inner = Graph::new("collatz");
    let [_, steps] = inner.while_loop(
        [inner.parameter("n", I32, &[]), inner.scalar(0)],
        |[n, _]| n.ne(1),
        |[n, steps]| {
            let [next] = n.graph().branch((n % 2).eq(0), [n], |[n]| [n / 2], |[n]| [3 * n + 1]);
            [next, steps + 1]
        },
    );
    let graph = Graph::new("");
    assert_is(graph.call(&inner.finish(&[steps]).unwrap(), &[graph.scalar(27)]).unwrap()[0], &[], &[111]);
}

#[test]
fn the_first_mistake_names_its_shapes_and_line() {
    let mistake = |build: fn(Expr) -> Expr, expected: &str| {
        let graph = Graph::new("");
        let outcome = graph.finish(&[build(graph.parameter("x", I32, &[2, 3])).sum(&[99])]);
        assert!(outcome.as_ref().unwrap_err().to_string().starts_with(file!()), "{outcome:?}");
        assert_error(outcome, expected);
    };
    let line = line!() + 1;
    mistake(|x| x + x.transpose(&[1, 0]), &format!(":{line}:"));
    mistake(|x| x + x.transpose(&[1, 0]), "add of (tensor<2x3xi32>, tensor<3x2xi32>): sizes 3 and 2 do not");
    mistake(|x| x * x.convert(F32).sum(&[0]), "(tensor<2x3xi32>, tensor<3xf32>): the element types differ");
    mistake(|x| x.matmul(x), "matmul of (tensor<2x3xi32>, tensor<2x3xi32>): the inner sizes 3 and 2 differ");
    mistake(|x| 0.5 * x, "0.5 is not a value of i32");
    mistake(|x| x.convert(U8).maximum(-1), "-1 is not a value of ui8");
    mistake(|x| x.softmax(2), "tensor<2x3xi32>): there is no axis 2");
    mistake(|x| x.insert_axis(3), "there is no axis");
    mistake(|x| x.reshape(&[usize::MAX, 2]), "reshape of (tensor<2x3xi32>)");
    mistake(|x| x.slice(0, 1..9), "slice of (tensor<2x3xi32>)");
    mistake(|x| x.broadcast_to(&[3]), "more axes");
    mistake(|x| x.graph().concatenate(&[], 0), "concatenate of ()");
    mistake(|x| x.graph().while_loop([x], |[x]| x.tanh(), |[x]| [x])[0], "tanh of (tensor<2x3xi32>)");
    mistake(|x| x.graph().while_loop([x], |[x]| x.gt(0), |[x]| [x])[0], "while of");
    let (graph, other) = (Graph::new(""), Graph::new(""));
    assert_error(graph.finish(&[graph.scalar(1) + other.scalar(1)]), "another graph");
}
