//! Sorts and top-k on each side of every size at which their kernels change, against the graph interpreter.

use hlox_ir::ElementType::{self, *};
use hlox_ir::{Builder, Direction, Literal, Module, Op, Region, TensorType};
use hlox_testing::isolated;

use crate::engine;

fn lexicographic_less(elements: &[ElementType], keys: usize) -> Region {
    let mut builder = Builder::new(elements.iter().flat_map(|&element| [element; 2]).map(TensorType::scalar));
    let parameters: Vec<_> = builder.parameters().collect();
    let mut add = |op, operands: &[_]| builder.add(op, operands).unwrap()[0];
    let compare = |direction| Op::Compare { direction, total_order: false };
    let mut less = None;
    for pair in parameters[..2 * keys].rchunks(2) {
        let [is_less, is_equal] =
            [Direction::Lt, Direction::Eq].map(|direction| add(compare(direction), pair));
        less = Some(less.map_or(is_less, |later| add(Op::Select, &[is_equal, later, is_less])));
    }
    builder.finish(&[less.unwrap()])
}

/// Each operand takes `distinct` values, among which are those that order first and last.
fn check(op: Op, dims: &[usize], elements: &[ElementType], distinct: usize) {
    let mut random = fastrand::Rng::with_seed(dims.iter().product::<usize>() as u64);
    let operand = |&element: &ElementType| {
        let all = element.mask();
        let extremes = [all, all >> 1, 0, all ^ all >> 1].into_iter();
        let values: Vec<_> =
            extremes.chain(std::iter::repeat_with(|| random.u128(..) & all)).take(distinct).collect();
        Literal::from_bits_fn(TensorType::new(element, dims), |_| values[random.usize(..distinct)])
    };
    let inputs: Vec<_> = elements.iter().map(operand).collect();
    let mut builder = Builder::new(inputs.iter().map(|input| input.ty().clone()));
    let results = builder.add(op, &builder.parameters().collect::<Vec<_>>()).unwrap();
    let module = Module { name: "sort".to_owned(), main: builder.finish(&results), donations: Vec::new() };
    let outcome = isolated(|| {
        let expected = hlox_interp::run(&module.main, &inputs, &|_, _| None).unwrap();
        let results = engine::kernel_ir(&module, &inputs, &|_, _| None)?;
        let wrong = results.iter().zip(&expected).position(|(result, expected)| result != expected);
        wrong.map_or(Ok(()), |position| Err(format!("result {position} is wrong")))
    });
    assert_eq!(outcome, Ok(()), "{dims:?} of {elements:?}");
}

fn sort(dims: &[usize], axis: usize, keys: &[ElementType], payloads: &[ElementType], distinct: usize) {
    let elements = [keys, payloads].concat();
    check(
        Op::Sort { axis, stable: true, comparator: lexicographic_less(&elements, keys.len()) },
        dims,
        &elements,
        distinct,
    );
}

#[test]
fn short_rows_are_sorted_stably() {
    for length in (2..20).chain([36, 37, 255, 1152, 1153, 4096, 9216]) {
        sort(&[(3000 / length).clamp(1, 131), length], 1, &[I32], &[I32], length / 2);
    }
    sort(&[3, 50, 7], 1, &[I16], &[F64], 20);
    sort(&[1300, 3], 0, &[U32], &[], 900);
    sort(&[0, 5], 1, &[I32], &[I32], 1);
}

#[test]
fn a_thread_sorts_every_pattern_of_zeros_and_ones() {
    sort(&[5000, 9], 1, &[Bool], &[], 2);
}

#[test]
fn every_type_is_a_key_and_a_payload() {
    for &element in ElementType::ALL.iter().filter(|&&element| element != Token) {
        if element == Bool || element.is_integer() {
            sort(&[3, 100], 1, &[element], &[], 30);
            sort(&[3, 100], 1, &[element, element], &[U8], 6);
        }
        sort(&[2, 30], 1, &[I8], &[element], 30);
        if !element.is_complex() {
            check(Op::TopK { k: 90 }, &[2, 100], &[element], 40);
        }
    }
}

#[test]
fn any_number_of_keys_and_payloads_is_taken() {
    sort(&[2000], 0, &[I64; 8], &[I32], 2);
    sort(&[2, 300], 1, &[I64, U8].repeat(10), &[I32], 2);
    sort(&[20], 0, &[I32], &[I16; 300], 10);
}

#[test]
fn long_rows_are_ranked() {
    sort(&[9217], 0, &[I32], &[], 3);
    sort(&[3100], 0, &[I64; 8], &[], 2);
    sort(&[9300, 2], 0, &[U32], &[I32], 5000);
    sort(&[23_100], 0, &[I64], &[I32], 9000);
}

#[test]
fn longer_rows_are_merged_in_pairs() {
    sort(&[2, 24_700], 1, &[I64; 8], &[], 2);
    sort(&[99_000], 0, &[I64, U64], &[I32], 100);
}

#[test]
fn top_k_keeps_the_earlier_of_equals() {
    for (rows, length) in [(200, 8), (5, 257), (2, 4096), (2, 20_000)] {
        for k in [1, 2, 8, 10, 40, 1536, 1537, length].into_iter().filter(|&k| k <= length) {
            check(Op::TopK { k }, &[rows, length], &[F32], length / 3);
        }
    }
    check(Op::TopK { k: 3 }, &[1, 1, 9217], &[U8], 1);
    check(Op::TopK { k: 0 }, &[4, 5], &[F32], 2);
}
