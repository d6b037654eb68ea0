//! Each routine gives what the interpreter gives, at sizes that reach all its paths.

use fastrand::Rng;
use hlox_interp::checks::Rule;
use hlox_ir::ElementType::{self, Bool, C64, C128, F32, F64, I4, I8, I32, I64, U16, U32, U64};
use hlox_ir::{
    Builder, Direction, FftKind, Literal, Op, Region, RngDistribution, Scalar, TensorType, Transposition,
    TriangularSolve, result_types,
};
use hlox_runtime::{Memory, with_stop_flag};
use num_complex::Complex64;

fn run(op: &Op, operands: &[Literal]) -> Vec<Literal> {
    let types: Vec<_> = operands.iter().map(|operand| operand.ty().clone()).collect();
    let results = result_types(op, &types.iter().collect::<Vec<_>>()).unwrap();
    let inputs: Vec<_> = operands.iter().map(|operand| Memory::copy_of(&operand.bytes()).unwrap()).collect();
    let mut outputs: Vec<_> =
        results.iter().map(|ty| Memory::copy_of(&vec![0xff; ty.bytes()]).unwrap()).collect();
    let inputs: Vec<_> = inputs.iter().map(|input| &input[..]).collect();
    let mut slices: Vec<_> = outputs.iter_mut().map(|output| &mut output[..]).collect();
    hlox_routines::resolve(op, &types).expect("a routine").call(&inputs, &mut slices).unwrap();
    results.into_iter().zip(outputs).map(|(ty, bytes)| Literal::new(ty, bytes.to_vec())).collect()
}

fn assert_exact(op: &Op, operands: &[Literal]) {
    let types: Vec<_> = operands.iter().map(|operand| operand.ty().to_string()).collect();
    assert!(run(op, operands) == hlox_interp::evaluate(op, operands).unwrap(), "{} on {types:?}", op.name());
}

fn assert_close(op: &Op, operands: &[Literal], tolerance: f64) {
    let expected = hlox_interp::evaluate(op, operands).unwrap();
    let tolerance = if operands[0].ty().element.real() == F32 { tolerance } else { tolerance * 1e-8 };
    let outcome = Rule::Within(tolerance).compare(&run(op, operands)[0], &expected[0]);
    outcome.unwrap_or_else(|error| panic!("{op:?} on {}: {error}", operands[0].ty()));
}

/// Random bits, of which there are at most `distinct` patterns.
fn bits(random: &mut Rng, element: ElementType, dims: &[usize], distinct: usize) -> Literal {
    let patterns: Vec<_> = (0..distinct).map(|_| random.u128(..) >> (128 - element.bits())).collect();
    Literal::from_bits_fn(TensorType::new(element, dims), |_| patterns[random.usize(..distinct)])
}

fn number(random: &mut Rng) -> Scalar {
    Scalar::Complex(Complex64::new(random.f64() - 0.5, random.f64() - 0.5))
}

fn less(elements: &[ElementType], keys: usize) -> Region {
    let mut builder = Builder::new(elements.iter().flat_map(|&element| [element; 2]).map(TensorType::scalar));
    let parameters: Vec<_> = builder.parameters().collect();
    let mut add = |op, operands: &[_]| builder.add(op, operands).unwrap()[0];
    let mut result = add(Op::Constant(Literal::scalar(Bool, Scalar::Bool(false))), &[]);
    for pair in parameters[..2 * keys].rchunks(2) {
        let [less, equal] = [Direction::Lt, Direction::Eq]
            .map(|direction| add(Op::Compare { direction, total_order: false }, pair));
        result = add(Op::Select, &[equal, result, less]);
    }
    builder.finish(&[result])
}

#[test]
fn sorts() {
    let mut random = Rng::with_seed(1);
    let shapes: [(&[usize], usize); 5] =
        [(&[0, 3], 1), (&[7], 0), (&[3, 20, 2], 1), (&[300, 2], 0), (&[2, 700], 1)];
    for keys in [&[][..], &[I32], &[U16], &[I64], &[Bool, I4, U64], &[I8, U32]] {
        for ((dims, axis), distinct) in shapes.into_iter().flat_map(|shape| [(shape, 3), (shape, 500)]) {
            let elements = [keys, &[C128, F32]].concat();
            let mut operands: Vec<_> =
                keys.iter().map(|&key| bits(&mut random, key, dims, distinct)).collect();
            operands.extend([C128, F32].map(|payload| bits(&mut random, payload, dims, 999)));
            assert_exact(
                &Op::Sort { axis, stable: true, comparator: less(&elements, keys.len()) },
                &operands,
            );
        }
    }
}

#[test]
fn lone_arrays_of_bytes_are_sorted() {
    let mut random = Rng::with_seed(8);
    for element in [Bool, I4, I8, ElementType::U8] {
        for (dims, axis) in [([3, 200], 1), ([200, 3], 0)] {
            let sort = Op::Sort { axis, stable: true, comparator: less(&[element], 1) };
            assert_exact(&sort, &[bits(&mut random, element, &dims, 99)]);
        }
    }
}

#[test]
fn long_rows_are_sorted_stably() {
    let mut random = Rng::with_seed(2);
    for (length, range) in [
        (5000, 1 << 62),
        (300_001, 1 << 62),
        (300_001, 1 << 14),
        (100_001, 50_000),
        (70_000, 1 << 34),
        (70_000, 2),
    ] {
        let keys: Vec<i64> = (0..length).map(|_| random.i64(-range..range)).collect();
        let mut positions: Vec<i32> = (0..length as i32).collect();
        let operands = [Literal::from_slice(&[length], &keys), Literal::from_slice(&[length], &positions)];
        let sorted = run(&Op::Sort { axis: 0, stable: true, comparator: less(&[I64, I32], 1) }, &operands);
        positions.sort_by_key(|&position| keys[position as usize]);
        assert!(sorted[1].to_vec() == Some(positions), "{length} keys below {range}");
    }
}

#[test]
fn a_long_sort_notices_a_stop() {
    let keys = bits(&mut Rng::with_seed(10), I32, &[5000], 999);
    let sort = Op::Sort { axis: 0, stable: true, comparator: less(&[I32], 1) };
    let sort = hlox_routines::resolve(&sort, &[keys.ty().clone()]).unwrap();
    let [input, mut output] = [(); 2].map(|()| Memory::copy_of(&keys.bytes()).unwrap());
    let outcome = with_stop_flag(&true.into(), || sort.call(&[&input], &mut [&mut output]));
    assert_eq!(outcome, Err("the run was stopped".into()));
}

#[test]
fn a_sort_by_floats_is_declined() {
    let sort = Op::Sort { axis: 0, stable: true, comparator: less(&[F32], 1) };
    assert!(hlox_routines::resolve(&sort, &[TensorType::new(F32, &[4])]).is_none());
}

#[test]
fn top_k_of_every_type() {
    let mut random = Rng::with_seed(3);
    for &element in ElementType::ALL.iter().filter(|element| !element.is_complex() && element.bits() > 0) {
        for (length, k, distinct) in
            [(1, 1, 9), (9, 0, 9), (300, 300, 999), (1000, 7, 999), (1000, 40, 2), (333, 1, 99)]
        {
            assert_exact(&Op::TopK { k }, &[bits(&mut random, element, &[3, length], distinct)]);
        }
    }
}

#[test]
fn ffts() {
    let mut random = Rng::with_seed(4);
    let shapes: [(&[usize], usize); 18] = [
        (&[1], 1),
        (&[3, 2], 1),
        (&[2, 0], 1),
        (&[5, 37], 1),
        (&[3, 51], 1),
        (&[2, 225], 1),
        (&[2, 247], 1),
        (&[70, 64], 1),
        (&[2, 1, 6], 2),
        (&[3, 12, 35], 2),
        (&[64, 128], 2),
        (&[2, 32, 4], 2),
        (&[2, 40], 2),
        (&[128, 18], 2),
        (&[2, 5, 4, 9], 3),
        (&[210, 11], 2),
        (&[11, 20], 2),
        (&[16, 8, 32], 3),
    ];
    for (dims, axes) in shapes {
        let (lengths, mut half) = (&dims[dims.len() - axes..], dims.to_vec());
        half.iter_mut().rev().take(1).for_each(|size| *size = (*size / 2 + 1).min(*size));
        for complex in [C64, C128] {
            for (kind, element, dims) in [
                (FftKind::Forward, complex, dims),
                (FftKind::Inverse, complex, dims),
                (FftKind::RealForward, complex.real(), dims),
                (FftKind::RealInverse, complex, &half),
            ] {
                let operand = Literal::from_fn(TensorType::new(element, dims), |_| number(&mut random));
                let is_inverse = matches!(kind, FftKind::Inverse | FftKind::RealInverse);
                assert_close(
                    &Op::Fft { kind, lengths: lengths.into() },
                    &[operand],
                    if is_inverse { 3e-7 } else { 4e-5 },
                );
            }
        }
    }
}

/// Well-conditioned matrices with NaN outside one triangle. The third of a batch is not definite.
fn triangles(random: &mut Rng, element: ElementType, batch: usize, size: usize, lower: bool) -> Literal {
    Literal::from_fn(TensorType::new(element, &[batch, size, size]), |position| {
        let (matrix, row, column) = (position / size / size, position / size % size, position % size);
        match row.cmp(&column) {
            std::cmp::Ordering::Equal => {
                Scalar::Float(if matrix == 2 && row == size / 2 { -1.0 } else { 2.0 })
            }
            order if order.is_gt() == lower => Scalar::Complex(number(random).to_complex() / size as f64),
            _ => Scalar::Float(f64::NAN),
        }
    })
}

#[test]
fn cholesky() {
    let mut random = Rng::with_seed(5);
    let small = [F32, F64, C64, C128]
        .into_iter()
        .flat_map(|element| [(element, 4, 1), (element, 300, 5), (element, 3, 70)]);
    for (element, batch, size) in small.chain([(F32, 2, 0), (C128, 1, 530)]) {
        for lower in [false, true] {
            assert_close(
                &Op::Cholesky { lower },
                &[triangles(&mut random, element, batch, size, lower)],
                1e-5,
            );
        }
    }
}

#[test]
fn triangular_solves() {
    let mut random = Rng::with_seed(6);
    for (element, batch, size, count) in
        [(F32, 3, 1, 1), (F64, 40, 9, 4), (C64, 2, 33, 1), (C128, 1, 150, 200)]
    {
        for flags in 0..24 {
            let [left_side, lower, unit_diagonal] = [1, 2, 4].map(|bit| flags & bit != 0);
            let transpose_a =
                [Transposition::None, Transposition::Transpose, Transposition::Adjoint][flags / 8];
            let dims = if left_side { [batch, size, count] } else { [batch, count, size] };
            let b = Literal::from_fn(TensorType::new(element, &dims), |_| number(&mut random));
            let op = Op::TriangularSolve(TriangularSolve { left_side, lower, unit_diagonal, transpose_a });
            assert_close(&op, &[triangles(&mut random, element, batch, size, lower), b], 1e-5);
        }
    }
}

#[test]
fn random_numbers_follow_their_distributions() {
    fastrand::seed(7);
    let draw = |distribution, element, a, b| -> Vec<f64> {
        let parameters = [a, b].map(|value| Literal::scalar(element, Scalar::Float(value)));
        let op = Op::Rng { distribution, dims: [10_000][..].into() };
        run(&op, &parameters)[0].scalars().map(Scalar::to_f64).collect()
    };
    let mean =
        |values: &[f64], f: fn(f64) -> f64| values.iter().map(|&x| f(x)).sum::<f64>() / values.len() as f64;
    for (element, expected) in [(I8, 0.5), (ElementType::BF16, 1.0), (F64, 1.0)] {
        let values = draw(RngDistribution::Uniform, element, -1.0, 3.0);
        assert!(values.iter().all(|value| (-1.0..3.0).contains(value)));
        assert!((mean(&values, |x| x) - expected).abs() < 0.05);
    }
    let values = draw(RngDistribution::Normal, F32, 5.0, 2.0);
    assert!(
        (mean(&values, |x| x) - 5.0).abs() < 0.1 && (mean(&values, |x| (x - 5.0).powi(2)) - 4.0).abs() < 0.2
    );
}

#[test]
fn singular_values_alone_match_those_that_come_with_vectors() {
    use hlox_linalg::{Field, Problem, Routine};
    let mut random = Rng::with_seed(9);
    for (field, element, tolerance) in
        [(Field::F32, F32, 1e-4), (Field::F64, F64, 1e-12), (Field::C128, C128, 1e-12)]
    {
        for [rows, columns] in [[70, 70], [65, 90], [200, 64]] {
            let (ty, count) = (TensorType::new(element, &[rows, columns]), rows.min(columns));
            let values = |matrix: &Literal, vectors| {
                let types = [(element.real(), 1), (element, rows), (element, columns)]
                    .map(|(element, length)| TensorType::new(element, &[length * count]));
                let mut outputs = types.each_ref().map(|ty| Memory::new(ty.bytes()).unwrap());
                let mut slices = outputs.each_mut().map(|output| &mut output[..]);
                let problem =
                    Problem { routine: Routine::Svd { vectors, full: false }, field, rows, columns };
                let input = Memory::copy_of(&matrix.bytes()).unwrap();
                problem.run(&[&input], &mut slices).unwrap();
                Literal::new(types[0].clone(), outputs[0].to_vec())
            };
            let dense = Literal::from_fn(ty.clone(), |_| number(&mut random));
            Rule::Within(tolerance).compare(&values(&dense, false), &values(&dense, true)).unwrap();

            // Repeated values and zeros come out exactly.
            let diagonal =
                |index: usize| usize::from(index / columns == index % columns) * (index / columns % 3);
            let found =
                values(&Literal::from_fn(ty, |index| Scalar::Integer(diagonal(index) as i128)), false);
            let mut expected: Vec<_> = (0..count).map(|row| (row % 3) as f64).collect();
            expected.sort_by(|a, b| b.total_cmp(a));
            assert_eq!((0..count).map(|position| found.get(position).to_f64()).collect::<Vec<_>>(), expected);
        }
    }
}
