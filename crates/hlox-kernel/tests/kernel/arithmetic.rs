//! Folding, identities, value numbering and division by constants.

use expect_test::expect;
use hlox_kernel::BinaryOp::*;
use hlox_kernel::{Access, Cast, Condition, UnaryOp, evaluate_lane};

use super::*;

#[test]
fn the_evaluator_knows_the_edge_cases() {
    let float = |value: f64| Kind::F32.write_float(value);
    let (least, minus_one) = (0x8000_0000, 0xffff_ffff);
    let cases = [
        (Op::Binary(Add), Kind::I32, Kind::I32, [minus_one, 2], Some(1)),
        (Op::Binary(DivideSigned), Kind::I32, Kind::I32, [least, minus_one], None),
        (Op::Binary(RemainderUnsigned), Kind::I64, Kind::I64, [1, 0], None),
        (Op::Binary(MultiplyHighSigned), Kind::I32, Kind::I32, [minus_one, 2], Some(minus_one)),
        (Op::Binary(ShiftRightSigned), Kind::I32, Kind::I32, [least, 31], Some(minus_one)),
        (Op::Binary(RotateLeft), Kind::I32, Kind::I32, [least | 1, 1], Some(3)),
        (Op::Binary(Min), Kind::F32, Kind::F32, [float(f64::NAN), float(1.0)], Some(float(1.0))),
        (Op::Binary(Max), Kind::F32, Kind::F32, [float(0.0), float(-0.0)], Some(float(-0.0))),
        (Op::Unary(UnaryOp::CountLeadingZeros), Kind::I32, Kind::I32, [0, 0], Some(32)),
        (Op::Unary(UnaryOp::RoundEven), Kind::F32, Kind::F32, [float(-0.5), 0], Some(float(-0.0))),
        (Op::Compare(Condition::Le), Kind::F32, Kind::Bool, [float(f64::NAN); 2], Some(0)),
        (Op::Cast(Cast::Signed), Kind::F32, Kind::I32, [float(3e9), 0], Some(least)),
        (Op::Cast(Cast::Signed), Kind::I64, Kind::F32, [(1 << 60) + (1 << 36) + 1, 0], Some(0x5d80_0001)),
        (Op::Cast(Cast::ToHalf), Kind::F32, Kind::I32, [float(65520.0), 0], Some(0x7c00)),
    ];
    for (op, from, to, [a, b], expected) in cases {
        assert_eq!(evaluate_lane(&op, from, to, [a, b, 0]), expected, "{op}");
    }
}

#[test]
fn only_exact_float_identities_apply() {
    check(
        |b, [buffer, result, _]| {
            let x = b.load(F32, buffer, 0);
            let x = b.unary(UnaryOp::Floor, x);
            let cases =
                [(Add, 0.0), (Add, -0.0), (Multiply, 0.0), (Multiply, 1.0), (Divide, 4.0), (Divide, 3.0)];
            for (offset, (op, constant)) in (4..).step_by(4).zip(cases) {
                let constant = b.float(Kind::F32, constant);
                let y = b.binary(op, x, constant);
                b.store(y, buffer, offset);
            }
            let difference = b.subtract(x, x);
            b.store(difference, buffer, 0);
            result
        },
        expect![[r#"
            block0(v0: i64, v1: i64, v2: i64):
              v3: f32 = load [v0]
              v4: f32 = floor v3
              v5: f32 = add v4, 0.0
              store [v0+4], v5
              store [v0+8], v4
              v6: f32 = multiply v4, 0.0
              store [v0+12], v6
              store [v0+16], v4
              v7: f32 = multiply v4, 0.25
              store [v0+20], v7
              v8: f32 = divide v4, 3.0
              store [v0+24], v8
              v9: f32 = subtract v4, v4
              store [v0], v9
              return v1
        "#]],
    );
}

/// A run that flushes subnormal numbers would multiply by zero.
#[test]
fn a_subnormal_reciprocal_is_not_used() {
    let mut quotient = function(|b, [buffer, result, _]| {
        let (x, divisor) = (b.load(F32, buffer, 0), b.float(Kind::F32, 2f64.powi(127)));
        let y = b.binary(Divide, x, divisor);
        b.store(y, buffer, 0);
        result
    });
    hlox_kernel::optimize(&mut quotient);
    assert!(quotient.to_string().contains("divide"), "{quotient}");
}

#[test]
fn a_division_by_zero_is_not_folded() {
    let mut trapping = function(|b, _| {
        let one = b.int(Kind::I64, 1);
        b.binary_int(DivideSigned, one, 0)
    });
    optimize(&mut trapping);
    assert!(run(&trapping, &[], [0, 0]).unwrap_err().contains("the division traps"));
}

#[test]
fn equal_values_merge_whatever_the_order_of_a_sum() {
    check(
        |b, [_, x, y]| {
            let (first, second) = (b.add(x, y), b.add(y, x));
            let (forwards, backwards) = (b.subtract(first, x), b.subtract(x, second));
            b.multiply(forwards, backwards)
        },
        expect![[r#"
            block0(v0: i64, v1: i64, v2: i64):
              v3: i64 = add v1, v2
              v4: i64 = subtract v3, v1
              v5: i64 = subtract v1, v3
              v6: i64 = multiply v4, v5
              return v6
        "#]],
    );
}

#[test]
fn shifts_become_rotations_and_products_become_shifts() {
    check(
        |b, [buffer, index, _]| {
            let x = b.load(I32X8, buffer, 0);
            let (up, down) = (b.binary_int(ShiftLeft, x, 13), b.binary_int(ShiftRightUnsigned, x, 19));
            let rotated = b.binary(Or, up, down);
            let product = b.binary_int(Multiply, rotated, 15);
            b.store(product, buffer, 0);
            let (scaled, shifted) = (b.binary_int(Multiply, index, 8), b.binary_int(Multiply, index, 16));
            b.add(scaled, shifted)
        },
        expect![[r#"
            block0(v0: i64, v1: i64, v2: i64):
              v3: i32x8 = load [v0]
              v4: i32x8 = rotate_left v3, 13
              v5: i32x8 = shift_left v4, 4
              v6: i32x8 = subtract v5, v4
              store [v0], v6
              v7: i64 = multiply v1, 8
              v8: i64 = shift_left v1, 4
              v9: i64 = add v7, v8
              return v9
        "#]],
    );
}

#[test]
fn a_bool_comes_back_from_its_byte() {
    check(
        |b, [_, x, y]| {
            let (slot, zero, one) = (b.local(1), b.int(Kind::I32, 0), b.int(Kind::I32, 1));
            let is_less = b.compare(Condition::Lt, x, y);
            let byte = b.select(is_less, one, zero);
            b.inst(Op::Store { access: Access::U8, offset: 0 }, &[slot, byte], I32);
            let byte = b.inst(Op::Load { access: Access::U8, offset: 0 }, &[slot], I32);
            let is_clear = b.compare(Condition::Eq, byte, zero);
            b.select(is_clear, x, y)
        },
        expect![[r#"
            local0: 0 bytes
            block0(v0: i64, v1: i64, v2: i64):
              v3: bool = le v2, v1
              v4: i64 = select v3, v1, v2
              return v4
        "#]],
    );
}

#[test]
fn ops_on_splats_use_scalars_unless_a_load_is_broadcast() {
    check(
        |b, [buffer, x, _]| {
            let (narrow, loaded) = (b.cast(Cast::Signed, x, Kind::I32), b.load(I32, buffer, 0));
            for (offset, scalar) in [(0, narrow), (32, loaded)] {
                let vector = b.splat(scalar, 8);
                let square = b.multiply(vector, vector);
                b.store(square, buffer, offset);
            }
            x
        },
        expect![[r#"
            block0(v0: i64, v1: i64, v2: i64):
              v3: i32 = cast.signed v1
              v4: i32 = load [v0]
              v5: i32 = multiply v3, v3
              v6: i32x8 = splat v5
              store [v0], v6
              v7: i32x8 = splat v4
              v8: i32x8 = multiply v7, v7
              store [v0+32], v8
              return v1
        "#]],
    );
}

#[test]
fn division_by_any_constant_is_exact() {
    let mut rng = fastrand::Rng::with_seed(3);
    for ty in [I32, I64, I32X8, Type { kind: Kind::I64, lanes: 4 }] {
        let kind = ty.kind;
        let edges: Vec<_> = (0..200).map(|_| kind.read_signed(edgy_bits(&mut rng, kind))).collect();
        for divisor in (-130..=130).chain(edges).filter(|&divisor| divisor != 0) {
            let dividends = hard_dividends(&mut rng, kind, divisor);
            for op in [DivideSigned, DivideUnsigned, RemainderSigned, RemainderUnsigned] {
                let before = function(|b, [buffer, end, _]| {
                    repeat(b, end, &[], |b, counter, _| {
                        let offset =
                            b.binary_int(Multiply, counter, (kind.bits() / 8 * u32::from(ty.lanes)).into());
                        let address = b.add(buffer, offset);
                        let dividend = b.load(ty, address, 0);
                        let result = b.binary_int(op, dividend, divisor);
                        b.store(result, address, 0);
                        vec![]
                    });
                    end
                });
                let mut after = before.clone();
                assert_eq!(optimize(&mut after).divisions_by_constants, 1);
                let args = [32 / u64::from(ty.lanes), 0];
                let expected = run(&before, &dividends, args).unwrap();
                assert!(run(&after, &dividends, args) == Ok(expected), "{op:?} by {divisor}\n{after}");
            }
        }
    }
}

/// Thirty-two numbers beside the multiples of `divisor` that are nearest to zero and to each extreme.
fn hard_dividends(rng: &mut fastrand::Rng, kind: Kind, divisor: i64) -> Vec<u8> {
    let (least, most) = (kind.sign_bit(), kind.truncate(u64::MAX));
    let top_signed = least / divisor.unsigned_abs() * divisor.unsigned_abs();
    let top_unsigned = most - most % kind.truncate(divisor as u64);
    let centres = [0, divisor as u64, least, top_signed, top_signed.wrapping_neg(), top_unsigned];
    let near =
        centres.into_iter().flat_map(|centre| [centre.wrapping_sub(1), centre, centre.wrapping_add(1)]);
    let all = near.chain(std::iter::repeat_with(|| rng.u64(..))).map(|bits| kind.truncate(bits));
    let allowed = all.filter(|&bits| divisor != -1 || bits != least).take(32);
    allowed.flat_map(|bits| bits.to_le_bytes().into_iter().take(kind.bits() as usize / 8)).collect()
}
