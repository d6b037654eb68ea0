//! What x86 code looks like. Nothing runs here, so both instruction sets are always checked.

use hlox_kernel::{Access, BinaryOp, Condition, Kind, Op, Type};
use hlox_native::Isa;

use crate::shapes::{
    counted, element, floats, function, inner_loop, listing, mnemonics, polynomial_loop, product_tile,
};

const ISAS: [Isa; 2] = [Isa::Avx2, Isa::Avx512];

#[test]
fn the_product_kernel_has_no_moves_or_spills() {
    for (isa, vectors, splat) in [(Isa::Avx2, 2, "vpbroadcastd "), (Isa::Avx512, 4, "vbroadcastss ")] {
        let row = splat.to_owned() + &"vfmadd231ps ".repeat(vectors);
        let expected = "vmovups ".repeat(vectors) + &row.repeat(6) + "lea lea cmp jl";
        let alone = function(|builder, parameters| product_tile(builder, floats(isa), vectors, parameters));
        assert_eq!(mnemonics(&inner_loop(&alone, isa)), expected);
        let nested = function(|builder, [a, b, c, count]| {
            counted(builder, count, &[], |builder, row, _| {
                counted(builder, count, &[], |builder, column, _| {
                    let [a, b, c] =
                        [(a, row), (b, column), (c, column)].map(|(base, at)| element(builder, base, at));
                    product_tile(builder, floats(isa), vectors, [a, b, c, count]);
                    vec![]
                })
            });
        });
        assert_eq!(mnemonics(&inner_loop(&nested, isa)), expected);
    }
}

#[test]
fn loads_constants_and_addresses_fold_into_their_users() {
    for isa in ISAS {
        let horner = function(|builder, [input, output, _, count]| {
            counted(builder, count, &[], |builder, index, _| {
                let [from, to] = [input, output].map(|base| element(builder, base, index));
                let (x, y) = (builder.load(floats(isa), from, 0), builder.load(floats(isa), to, 0));
                let [first, second] = [2.0, 3.0].map(|value| builder.float(Kind::F32, value));
                let scaled = builder.multiply(first, x);
                let polynomial = builder.fma(scaled, x, second);
                let sum = builder.add(y, polynomial);
                builder.store(sum, to, 0);
                vec![]
            });
        });
        assert_eq!(
            mnemonics(&inner_loop(&horner, isa)),
            "vmovups vmulps vfmadd213ps vaddps vmovups lea cmp jl"
        );
    }
}

#[test]
fn a_constant_mask_is_loaded_before_its_loop() {
    let ty = floats(Isa::Avx512);
    let masked_sum = function(|builder, [input, output, _, count]| {
        let zero = builder.bits(ty, 0);
        let sums = counted(builder, count, &[zero], |builder, index, sums| {
            let mask = builder.lanes(Kind::Bool, (0..16).map(|lane| u64::from(lane < 5)));
            let address = element(builder, input, index);
            let x = builder.inst(Op::Load { access: Access::Full, offset: 0 }, &[address, mask], ty);
            let sum = builder.add(sums[0], x);
            vec![builder.select(mask, sum, sums[0])]
        });
        builder.store(sums[0], output, 0);
    });
    assert_eq!(mnemonics(&inner_loop(&masked_sum, Isa::Avx512)), "vmovups vaddps lea cmp jl");
}

#[test]
fn a_loop_that_tests_first_still_takes_one_branch_a_round() {
    let fill = function(|builder, [start, end, ..]| {
        let (header, carried) = builder.block(&[Type::ADDRESS]);
        let [exit, body] = [(); 2].map(|()| builder.block(&[]).0);
        builder.jump(header, &[start]);
        builder.switch_to(header);
        let done = builder.compare(Condition::LeUnsigned, end, carried[0]);
        builder.branch(done, (exit, &[]), (body, &[]));
        builder.switch_to(body);
        let next = builder.binary_int(BinaryOp::Add, carried[0], 8);
        builder.store(end, carried[0], 0);
        builder.jump(header, &[next]);
        builder.switch_to(exit);
    });
    assert_eq!(mnemonics(&inner_loop(&fill, Isa::Avx2)), "mov lea cmp ja");
}

#[test]
fn common_shuffles_take_one_instruction() {
    let interleave = |lane: u8| lane / 4 * 4 + lane % 4 / 2 + lane % 2 * 16;
    type Pick = fn(u8) -> u8;
    let cases: [(Isa, Pick, &str); 9] = [
        (Isa::Avx512, |lane| lane ^ 8, "vshuff32x4"),
        (Isa::Avx512, |lane| lane ^ 1, "vpermilps"),
        (Isa::Avx512, interleave, "vunpcklps"),
        (Isa::Avx512, |lane| lane + 3, "valignd"),
        (Isa::Avx512, |lane| lane / 4 * 8 + lane % 4, "vshuff32x4"),
        (Isa::Avx2, |lane| lane ^ 4, "vpermpd"),
        (Isa::Avx2, |lane| lane + 4, "vperm2f128"),
        (Isa::Avx2, |lane| lane + lane % 2 * 8, "vblendps"),
        (Isa::Avx2, |lane| lane / 4 * 4 + lane % 2 + lane % 4 / 2 * 8, "vshufps"),
    ];
    for (isa, pick, expected) in cases {
        let ty = floats(isa);
        let shuffle = function(|builder, [base, ..]| {
            let [a, b] = [0, 64].map(|offset| builder.load(ty, base, offset));
            let result = builder.shuffle(a, b, (0..ty.lanes).map(pick));
            builder.store(result, base, 0);
        });
        let all = mnemonics(listing(&shuffle, isa).iter().map(|(_, instruction)| instruction));
        assert_eq!(all.replace("vmovups ", ""), format!("{expected} xor vzeroupper ret"));
    }
}

#[test]
fn constants_take_only_spare_registers_and_detours_leave_the_loop() {
    for isa in ISAS {
        let count = |degree, text| {
            inner_loop(&polynomial_loop(isa, degree), isa).iter().filter(|line| line.contains(text)).count()
        };
        assert_eq!([count(8, "rip"), count(8, "vsqrtps"), count(40, "rsp")], [0; 3]);
        assert!(count(40, "rip") > 0);
    }
}

#[test]
fn interleaved_mask_logic_spills_no_masks() {
    let ty = floats(Isa::Avx512);
    let compared = function(|builder, [base, ..]| {
        let [a, b] = [0, 256].map(|start| {
            let parts = [0, 64, 128, 192].map(|offset| builder.load(ty, base, start + offset));
            builder.bundle(&parts)
        });
        let tests = [(Condition::Lt, a, b), (Condition::Ne, a, a), (Condition::Eq, b, a)];
        let masks = tests.map(|(condition, x, y)| builder.compare(condition, x, y));
        let any = masks.into_iter().reduce(|x, y| builder.binary(BinaryOp::Or, x, y)).unwrap();
        let chosen = builder.select(any, a, b);
        for (part, index) in builder.parts(chosen).into_iter().zip(0..) {
            builder.store(part, base, 64 * index);
        }
    });
    assert!(listing(&compared, Isa::Avx512).iter().all(|(_, line)| !line.contains("rsp")));
}

#[test]
fn rounding_to_half_precision_is_two_conversions() {
    for isa in ISAS {
        let rounding = function(|builder, [array, ..]| {
            let x = builder.load(floats(isa), array, 0);
            let halves = builder.cast(hlox_kernel::Cast::ToHalf, x, Kind::I32);
            let rounded = builder.cast(hlox_kernel::Cast::FromHalf, halves, Kind::F32);
            builder.store(rounded, array, 0);
        });
        let listing = listing(&rounding, isa);
        assert!(mnemonics(listing.iter().map(|(_, text)| text)).contains("vcvtps2ph vcvtph2ps"));
    }
}
