//! Every op on every type, against the graph interpreter.

use fastrand::Rng;
use hlox_ir::{BinaryOp, Direction, ElementType, Literal, Op, Scalar, TensorType, UnaryOp};
use hlox_native::Isa;

use crate::agreement::agree;
use crate::harness::{Engine, Form, Kernel, Setup};
use crate::inputs::{complex_extremes, edges, random};

fn types() -> impl Iterator<Item = ElementType> {
    ElementType::ALL.iter().copied().filter(|&ty| ty != ElementType::Token)
}

fn setups() -> Vec<Setup> {
    let interpreted = |vector_bytes, parts| Setup { engine: Engine::Interpreter, vector_bytes, parts };
    let mut setups = vec![interpreted(64, 2), interpreted(0, 2)];
    setups.extend(Setup::native().into_iter().flat_map(|setup| [setup, Setup { vector_bytes: 0, ..setup }]));
    setups
}

/// Runs `op` on each row of operands, unless its shape rule refuses the types.
fn check_rows(op: &Op, operands: &[(ElementType, Form)], rows: &[[u128; 3]], setups: &[Setup]) {
    let literal = |(i, &(ty, _)): (usize, &(ElementType, Form))| {
        Literal::from_bits_fn(TensorType::new(ty, &[rows.len()]), |row| rows[row][i])
    };
    let literals: Vec<_> = operands.iter().enumerate().map(literal).collect();
    let types: Vec<_> = literals.iter().map(Literal::ty).collect();
    if hlox_ir::result_types(op, &types).is_err() {
        return;
    }
    let expected = hlox_interp::evaluate(op, &literals).unwrap().remove(0);
    let (ty, result) = (operands[operands.len() - 1].0, expected.ty().element);
    let held: Vec<_> = operands.iter().zip(rows[0]).map(|(&(ty, form), bits)| (ty, form, bits)).collect();
    for &setup in setups {
        let all = Kernel::new(op, &held, result, setup).run(&literals);
        for (row, got) in all.into_iter().enumerate() {
            assert!(
                agree(op, ty, result, got, expected.bits_at(row)),
                "{op:?} of {operands:?} {:?} gave {:?}, not {:?}, in {setup:?}",
                literals.iter().map(|literal| literal.get(row)).collect::<Vec<_>>(),
                Scalar::from_bits(result, got),
                expected.get(row),
            );
        }
    }
}

/// Tries all pairs of edge values, and random ones.
fn check(op: &Op, types: &[ElementType]) {
    let mut rng = Rng::with_seed(1);
    let mut random_row = || std::array::from_fn(|i| types.get(i).map_or(0, |&ty| random(&mut rng, ty)));
    let mut rows: Vec<[u128; 3]> = (0..500).map(|_| random_row()).collect();
    let firsts = if types[0].bits() <= 8 && types.len() == 1 {
        (0..=types[0].mask()).collect()
    } else {
        edges(types[0])
    };
    let seconds = types.get(1).map_or(vec![0], |&ty| edges(ty));
    rows.extend(
        firsts
            .iter()
            .flat_map(|&a| seconds.iter().map(move |&b| (a, b)))
            .map(|(a, b)| [a, b, random_row()[2]]),
    );
    let operands: Vec<_> = types.iter().map(|&ty| (ty, Form::Varying)).collect();
    check_rows(op, &operands, &rows, &setups());
}

#[test]
fn unary_ops() {
    for &op in UnaryOp::ALL {
        types().for_each(|ty| check(&Op::Unary(op), &[ty]));
    }
}

#[test]
fn binary_ops() {
    for &op in BinaryOp::ALL {
        types().for_each(|ty| check(&Op::Binary(op), &[ty; 2]));
    }
}

#[test]
fn binary_ops_with_one_operand_fixed() {
    use ElementType::*;
    let setups: Vec<_> = Setup::native().into_iter().map(|setup| Setup { parts: 2, ..setup }).collect();
    for (&op, ty) in BinaryOp::ALL.iter().flat_map(|op| [I8, U16, I32, U32, I64, F32, F64].map(|ty| (op, ty)))
    {
        for (fixed, form) in
            edges(ty).into_iter().flat_map(|bits| [(bits, Form::Constant), (bits, Form::Uniform)])
        {
            for side in 0..2 {
                let mut operands = [(ty, Form::Varying); 2];
                operands[side].1 = form;
                let row = |bits| std::array::from_fn(|i| if i == side { fixed } else { bits });
                let rows: Vec<_> = edges(ty).into_iter().map(row).collect();
                check_rows(&Op::Binary(op), &operands, &rows, &setups);
            }
        }
    }
}

/// An estimate in floats is likeliest to be wrong next to a multiple of the divisor.
#[test]
fn integer_division_is_exact_next_to_multiples() {
    use ElementType::*;
    let mut rng = Rng::with_seed(3);
    for ty in [I8, U8, I16, U16, I32, U32, I64, U64] {
        let (min, max) = ty.integer_range().unwrap();
        let row = |_| {
            let divisor = (rng.i128(min..=max) >> rng.usize(..ty.bits())) | i128::from(rng.bool());
            let multiple = rng.i128(min..=max).checked_div(divisor).unwrap_or(0) * divisor;
            [multiple + rng.i128(-1..=1), divisor, 0].map(|value| value as u128 & ty.mask())
        };
        let rows: Vec<_> = (0..50_000).map(row).collect();
        for op in [BinaryOp::Divide, BinaryOp::Remainder] {
            check_rows(&Op::Binary(op), &[(ty, Form::Varying); 2], &rows, &Setup::native());
        }
    }
}

#[test]
fn single_complex_division_needs_no_scaling() {
    let extremes = complex_extremes(ElementType::C64);
    let rows: Vec<_> = extremes.iter().flat_map(|&a| extremes.iter().map(move |&b| [a, b, 0])).collect();
    check_rows(
        &Op::Binary(BinaryOp::Divide),
        &[(ElementType::C64, Form::Varying); 2],
        &rows,
        &Setup::native(),
    );
}

#[test]
fn unary_ops_on_extreme_complex_numbers() {
    for ty in [ElementType::C64, ElementType::C128] {
        let rows: Vec<_> = complex_extremes(ty).into_iter().map(|bits| [bits; 3]).collect();
        for &op in UnaryOp::ALL {
            check_rows(&Op::Unary(op), &[(ty, Form::Varying)], &rows, &setups());
        }
    }
}

#[test]
fn complex_division_overflows_only_when_the_quotient_does() {
    let (huge, tiny, infinity) = (2f64.powi(1023), f64::from_bits(1), f64::INFINITY);
    let cases = [
        [(huge, huge), (huge, huge), (1.0, 0.0)],
        [(huge, huge), (1.0, 1.0), (huge, 0.0)],
        [(3.0 * tiny, tiny), (tiny, tiny), (2.0, -1.0)],
        [(huge, 0.0), (tiny, 0.0), (infinity, 0.0)],
        [(1.0, -1.0), (0.0, 0.0), (infinity, -infinity)],
        [(1.0, 1.0), (infinity, f64::NAN), (0.0, 0.0)],
        [(infinity, infinity), (0.0, 1.0), (infinity, -infinity)],
        [(f64::NAN, infinity), (huge, -huge), (-infinity, infinity)],
    ];
    let ty = ElementType::C128;
    let bits = |(re, im): (f64, f64)| u128::from(re.to_bits()) | u128::from(im.to_bits()) << 64;
    let column =
        |i: usize| Literal::from_bits_fn(TensorType::new(ty, &[cases.len()]), |row| bits(cases[row][i]));
    for setup in setups() {
        let kernel = Kernel::new(&Op::Binary(BinaryOp::Divide), &[(ty, Form::Varying, 0); 2], ty, setup);
        assert_eq!(kernel.run(&[column(0), column(1)]), cases.map(|case| bits(case[2])), "{setup:?}");
    }
}

#[test]
fn comparisons() {
    use Direction::*;
    for (direction, total_order) in [Eq, Ne, Lt, Le, Gt, Ge].into_iter().flat_map(|d| [(d, false), (d, true)])
    {
        types().for_each(|ty| check(&Op::Compare { direction, total_order }, &[ty; 2]));
    }
}

#[test]
fn select_and_fma() {
    for ty in types() {
        check(&Op::Select, &[ElementType::Bool, ty, ty]);
        check(&Op::Fma, &[ty; 3]);
    }
}

#[test]
fn conversions_and_bitcasts() {
    for (from, to) in types().flat_map(|from| types().map(move |to| (from, to))) {
        check(&Op::Convert(to), &[from]);
        check(&Op::Bitcast(to), &[from]);
    }
}

#[test]
fn reduce_precision() {
    for (exponent_bits, mantissa_bits) in
        [(1, 0), (2, 1), (4, 3), (5, 0), (5, 10), (8, 7), (8, 23), (11, 2), (40, 70)]
    {
        types().for_each(|ty| check(&Op::ReducePrecision { exponent_bits, mantissa_bits }, &[ty]));
    }
}

#[test]
fn single_precision_functions_keep_full_width() {
    let ops =
        UnaryOp::ALL.iter().map(|&op| Op::Unary(op)).chain(BinaryOp::ALL.iter().map(|&op| Op::Binary(op)));
    for op in ops {
        let defined = match op {
            Op::Unary(op) => op.result_element(ElementType::F32),
            Op::Binary(op) => op.result_element(ElementType::F32),
            _ => None,
        };
        assert!(defined.is_none() || hlox_math::widest_kind(&op, ElementType::F32).bits() == 32, "{op:?}");
    }
}

/// The generator knows these two by the ops that spell them.
#[test]
fn maximum_and_minimum_are_one_instruction_on_arm() {
    let setup = Setup { engine: Engine::Native(Isa::Neon), vector_bytes: 16, parts: 1 };
    for ty in [ElementType::F32, ElementType::F64] {
        for (op, name) in [(BinaryOp::Maximum, "fmax"), (BinaryOp::Minimum, "fmin")] {
            for second in [Form::Varying, Form::Constant] {
                let kernel =
                    Kernel::new(&Op::Binary(op), &[(ty, Form::Varying, 0), (ty, second, 0)], ty, setup);
                let listing = kernel.listing(Isa::Neon);
                assert!(listing.contains(name) && listing.matches(": f").count() == 1, "{listing}");
            }
        }
    }
}
