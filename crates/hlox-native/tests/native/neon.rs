//! What NEON code looks like. Nothing runs here, so it is checked on every processor.

use hlox_kernel::{Access, BinaryOp, Builder, Function, Kind, Op, Type, Value};
use hlox_native::Isa::Neon;

use crate::generator::cases;
use crate::programs::Program;
use crate::shapes::{floats, function, inner_loop, listing, mnemonics, polynomial_loop, product_tile};

/// The mnemonics of a function of one address, without its return.
fn body(build: impl FnOnce(&mut Builder, Value)) -> String {
    let all = listing(&function(|builder, [base, ..]| build(builder, base)), Neon);
    mnemonics(all.iter().map(|(_, text)| text)).strip_suffix(" movz ret").unwrap().to_owned()
}

#[test]
fn the_product_kernel_multiplies_by_element_with_no_moves_or_spills() {
    for (kind, element) in [(Kind::F32, ".s[0]"), (Kind::F64, ".d[0]")] {
        let ty = Type { kind, lanes: (128 / kind.bits()) as u8 };
        let tile =
            inner_loop(&function(|builder, parameters| product_tile(builder, ty, 4, parameters)), Neon);
        let (products, others): (Vec<_>, Vec<_>) = tile.iter().partition(|text| text.ends_with(element));
        assert_eq!(mnemonics(products), ["fmla"; 24].join(" "));
        assert_eq!(mnemonics(others).replace("add ", ""), "ldp ldp ldr ldr ldr ldr ldr ldr cmp b.lt");
    }
}

#[test]
fn a_polynomial_loads_each_coefficient_into_its_sum() {
    let steps = mnemonics(&inner_loop(&polynomial_loop(Neon, 40), Neon));
    assert_eq!(steps.matches("fmla").count(), 40);
    assert!(!steps.contains(" mov fmla") && !steps.contains("fsqrt"), "{steps}");
}

#[test]
fn a_tail_takes_no_branch() {
    for (active, expected) in [(1, "ldr str"), (2, "ldr str"), (3, "ldr add ld1 str add st1")] {
        let copy = body(|builder, base| {
            let mask = builder.lanes(Kind::Bool, (0..4).map(|lane| u64::from(lane < active)));
            let access = Access::Full;
            let lanes = builder.inst(Op::Load { access, offset: 0 }, &[base, mask], floats(Neon));
            builder.inst(Op::Store { access, offset: 64 }, &[base, lanes, mask], floats(Neon));
        });
        assert_eq!(copy, expected);
    }
}

#[test]
fn common_shuffles_take_one_instruction() {
    let cases: [(Kind, &[u8], &str); 8] = [
        (Kind::F32, &[0, 4, 1, 5], "zip1"),
        (Kind::F32, &[5, 7, 1, 3], "uzp2"),
        (Kind::F32, &[1, 0, 3, 2], "rev64"),
        (Kind::F32, &[2, 3, 0, 1], "ext"),
        (Kind::F32, &[3, 3, 3, 3], "dup"),
        (Kind::F32, &[0, 1, 7, 3], "mov"),
        (Kind::F64, &[1, 3], "zip2"),
        (Kind::F64, &[1, 2], "ext"),
    ];
    for (kind, picks, expected) in cases {
        let shuffle = body(|builder, base| {
            let [a, b] =
                [0, 64].map(|offset| builder.load(Type { kind, lanes: picks.len() as u8 }, base, offset));
            let result = builder.shuffle(a, b, picks.iter().copied());
            builder.store(result, base, 0);
        });
        assert_eq!(shuffle.replace("ldr ", ""), format!("{expected} str"));
    }
}

#[test]
fn distant_neighbours_share_an_address() {
    let sum = body(|builder, base| {
        let [a, b] =
            [0, 16].map(|offset| builder.load(floats(Neon).with_kind(Kind::I32), base, (1 << 20) + offset));
        let sum = builder.binary(BinaryOp::Add, a, b);
        builder.store(sum, base, 0);
    });
    assert_eq!(sum, "add ldp add str");
}

/// x18 is Apple's, and x29 must point to a frame record wherever a call or a signal could see it.
fn check_rules(function: &Function) {
    let text = hlox_native::disassemble(&hlox_native::compile(function, Neon).unwrap());
    let words = |line: &str| line.split([' ', ',', '[', ']']).map(str::to_owned).collect::<Vec<_>>();
    for line in text.lines().map(|line| line.split_once(": ").unwrap().1) {
        let names = |register: &str| {
            words(line).iter().any(|word| word.get(1..) == Some(register) && word.starts_with(['w', 'x']))
        };
        let keeps_record =
            ["stp x29, x30", "ldp x29, x30", "add x29, sp, #0"].iter().any(|start| line.starts_with(start));
        let reads_record = line.contains(", x29,");
        assert!(!line.starts_with(".inst") && !names("18"), "{line}");
        assert!(keeps_record || (!names("30") && (reads_record || !names("29"))), "{line}");
    }
    assert!(!text.contains(": bl") || text.trim_start().starts_with("0: stp x29, x30"), "{text}");
}

#[test]
fn random_programs_leave_the_reserved_registers_alone() {
    let all = cases(Neon);
    (0..25).for_each(|seed| check_rules(&Program::random(seed, Neon, &all, true).0));
}
