//! Every op on every type, with operands in registers, in memory and as constants.

use hlox_kernel::{Access, BinaryOp, Cast, Kind, Op, Type};

use crate::generator::{Generator, cases, types};
use crate::run::{check, isas};

#[test]
fn every_op_on_every_type() {
    for isa in isas() {
        for (seed, case) in (0..).zip(cases(isa)) {
            let mut generator = Generator::new(seed, isa);
            let instances = match case {
                (Op::Shuffle(_), ..) => 400,
                (_, Type { lanes: 1, .. }, _) => 100,
                _ => 24,
            };
            for _ in 0..instances {
                let spare = generator.operand(case.1.with_kind(case.2));
                generator.pool.push(spare);
                generator.instance(&case).into_iter().for_each(|value| generator.observe(value));
            }
            let (function, mut memory) = generator.finish();
            check(&[function], isa, &mut memory, &format!("{case:?}"));
        }
    }
}

#[test]
fn halves_convert_straight_from_and_to_memory() {
    for isa in isas() {
        for ty in types(isa).into_iter().filter(|ty| ty.kind == Kind::I32) {
            let mut generator = Generator::new(1, isa);
            let (builder, base) = (&mut generator.builder, generator.base);
            for offset in (0..1000).step_by(50) {
                let halves = builder.inst(Op::Load { access: Access::U16, offset }, &[base], ty);
                let floats = builder.cast(Cast::FromHalf, halves, Kind::F32);
                let halves = builder.cast(Cast::ToHalf, floats, Kind::I32);
                builder.inst(Op::Store { access: Access::U16, offset: offset + 4096 }, &[base, halves], ty);
            }
            // As bf16 is read and written.
            let halves = builder.inst(Op::Load { access: Access::U16, offset: 0 }, &[base], ty);
            let (high, words) =
                (builder.binary_int(BinaryOp::ShiftLeft, halves, 16), builder.load(ty, base, 64));
            let mixed = builder.add(high, words);
            let halves = builder.binary_int(BinaryOp::ShiftRightUnsigned, mixed, 16);
            builder.inst(Op::Store { access: Access::U16, offset: 2048 }, &[base, halves], ty);
            let (function, mut memory) = generator.finish();
            check(&[function], isa, &mut memory, "halves");
        }
    }
}
