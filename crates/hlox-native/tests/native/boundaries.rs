//! Guard pages, large frames and refusals.

use hlox_kernel::{BinaryOp, Builder, Condition, Function, FunctionId, Kind, Op, Terminator, Type, Value};
use hlox_native::{Error, Image, Isa};

use crate::generator::{accesses, types};
use crate::run::{call, check, isas, with_guarded_page};
use crate::shapes::{counted, function};

fn returning(mut builder: Builder, result: Value) -> Function {
    builder.terminate(Terminator::Return(result));
    builder.finish()
}

/// Applies `op` to lanes that straddle an end of the page, with a mask for those inside it.
fn straddle(op: Op, ty: Type, inside: std::ops::Range<u8>, constant_mask: bool) -> Function {
    let (mut builder, parameters) = Builder::new(1);
    let base = parameters[0];
    let mut mask = builder.lanes(Kind::Bool, (0..ty.lanes).map(|lane| inside.contains(&lane).into()));
    if !constant_mask {
        let flags = builder.lanes(Kind::I32, (0..ty.lanes).map(|lane| inside.contains(&lane).into()));
        let zero = builder.int(Kind::I32, 0);
        mask = builder.compare(Condition::Ne, flags, zero);
    }
    let mut args = vec![base];
    if matches!(op, Op::Gather { .. } | Op::Scatter { .. }) {
        args.push(builder.lanes(Kind::I32, 0..ty.lanes.into()));
    }
    if op.writes_memory() {
        args.push(builder.load(ty, base, 1000));
    }
    args.push(mask);
    let has_value = op.has_value();
    let value = builder.inst(op, &args, ty);
    if has_value {
        builder.store(value, base, 2000);
    }
    let zero = builder.int(Kind::I64, 0);
    returning(builder, zero)
}

#[test]
fn masked_accesses_touch_only_their_lanes() {
    with_guarded_page(|page| {
        fastrand::Rng::with_seed(0).fill(page);
        let vectors = isas()
            .flat_map(|isa| types(isa).into_iter().filter(|ty| ty.is_vector()).map(move |ty| (isa, ty)));
        for ((isa, ty), access) in
            vectors.flat_map(|case| accesses(case.1.kind).iter().map(move |&access| (case, access)))
        {
            let bytes = access.bytes(ty.kind) as i32;
            for cut in 0..=ty.lanes {
                let before = i32::from(cut) * bytes;
                for (offset, inside) in [(-before, cut..ty.lanes), (page.len() as i32 - before, 0..cut)] {
                    let plain = [Op::Load { access, offset }, Op::Store { access, offset }];
                    for op in plain
                        .into_iter()
                        .chain([Op::Gather { access, offset }, Op::Scatter { access, offset }])
                    {
                        let functions =
                            [false, true].map(|constant| straddle(op.clone(), ty, inside.clone(), constant));
                        functions.into_iter().for_each(|function| check(&[function], isa, page, "straddle"));
                    }
                }
            }
        }
    });
}

#[test]
fn whole_accesses_end_where_their_type_does() {
    with_guarded_page(|page| {
        for (isa, ty) in isas().flat_map(|isa| types(isa).into_iter().map(move |ty| (isa, ty))) {
            for &access in accesses(ty.kind) {
                let (mut builder, parameters) = Builder::new(1);
                let offset = (page.len() - access.bytes(ty.kind) * usize::from(ty.lanes)) as i32;
                let loaded = builder.inst(Op::Load { access, offset }, &parameters, ty);
                let flipped = builder.lanes(ty.kind, (0..ty.lanes).map(|lane| 0x55 + u64::from(lane)));
                let changed = builder.binary(BinaryOp::Xor, flipped, loaded);
                builder.inst(Op::Store { access, offset }, &[parameters[0], changed], ty);
                builder.inst(Op::Prefetch { offset: offset + 100 }, &parameters, Type::ADDRESS);
                let zero = builder.int(Kind::I64, 0);
                check(&[returning(builder, zero)], isa, page, "last bytes");
            }
        }
    });
}

/// Each size of offset has an encoding of its own.
#[test]
fn offsets_of_every_size_reach_their_bytes() {
    let sizes = (0..30).flat_map(|bits| [-1, 0, 16].map(|extra| (1 << bits) + extra));
    for (isa, ty) in isas().flat_map(|isa| types(isa).into_iter().map(move |ty| (isa, ty))) {
        let (mut builder, parameters) = Builder::new(1);
        let (base, mut memory) = (parameters[0], vec![0; 1 << 15]);
        fastrand::Rng::with_seed(0).fill(&mut memory[8..]);
        // The compiler cannot know that this is zero.
        let zero = builder.load(Type::ADDRESS, base, 0);
        for (offset, slot) in
            sizes.clone().flat_map(|size| [size, -size]).zip(1..).filter(|_| ty.kind != Kind::Bool)
        {
            let back = builder.binary_int(BinaryOp::Xor, zero, 128 * slot - i64::from(offset));
            let address = builder.add(base, back);
            let [first, second] = [0, 16].map(|more| builder.load(ty, address, offset + more));
            builder.store(second, address, offset + 32);
            builder.store(first, address, offset + 48);
        }
        check(&[returning(builder, zero)], isa, &mut memory, "offsets");
    }
}

/// On Arm, a conditional branch and a constant reach only a megabyte by themselves.
#[test]
fn a_loop_may_be_longer_than_a_megabyte() {
    let long = function(|builder, [base, ..]| {
        let ([zero, count], mut rng) =
            ([0, 32].map(|value| builder.int(Kind::I64, value)), fastrand::Rng::with_seed(0));
        let sums = counted(builder, count, &[zero], |builder, _, sums| {
            let lanes = builder.lanes(Kind::I32, 1..5);
            builder.store(lanes, base, 0);
            vec![(0..60_000).fold(sums[0], |sum, _| builder.binary_int(BinaryOp::Add, sum, rng.i64(..)))]
        });
        builder.store(sums[0], base, 16);
    });
    let code = hlox_native::compile(&long, Isa::Neon).unwrap();
    assert!(code.instruction_bytes > 1 << 20);
    if Isa::Neon.is_available() {
        let (mut memory, mut rng) = ([0; 24], fastrand::Rng::with_seed(0));
        call(&hlox_native::link(&[code]).unwrap(), &mut memory);
        let sum = (0..60_000).fold(0i64, |sum, _| sum.wrapping_add(rng.i64(..))).wrapping_mul(2);
        assert_eq!(
            memory[..],
            [&[1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 4, 0, 0, 0][..], &sum.to_le_bytes()].concat()
        );
    }
}

fn with_local(bytes: u32) -> Function {
    let (mut builder, parameters) = Builder::new(1);
    let local = builder.local(bytes);
    let input = builder.load(Type::ADDRESS, parameters[0], 0);
    builder.store(input, local, 0);
    builder.store(parameters[0], local, (bytes - 8) as i32);
    let output = builder.load(Type::ADDRESS, local, 0);
    returning(builder, output)
}

#[test]
fn large_frames_are_probed() {
    for isa in isas() {
        for bytes in [16, 4000, 4096, 500_000] {
            check(&[with_local(bytes)], isa, &mut [3; 8], "frame");
        }
    }
    for (isa, probe) in [(Isa::Avx2, "test [rsp]"), (Isa::Neon, "str xzr, [sp]")] {
        let probes = |bytes| {
            hlox_native::disassemble(&hlox_native::compile(&with_local(bytes), isa).unwrap()).contains(probe)
        };
        assert!(probes(4096) && !probes(1024));
    }
}

#[test]
fn what_cannot_be_compiled_is_an_error() {
    assert_eq!(
        hlox_native::compile(&with_local(u32::MAX), Isa::Avx2).err(),
        Some(Error::TooLarge("stack frame"))
    );

    let (mut builder, parameters) = Builder::new(1);
    builder.load(Type { kind: Kind::F32, lanes: 16 }, parameters[0], 0);
    let missing = builder.inst(Op::Call(FunctionId::from_u32(5)), &[], Type::ADDRESS);
    let function = returning(builder, missing);
    let message = |error: Error| error.to_string();
    assert!(
        message(hlox_native::compile(&function, Isa::Avx2).unwrap_err())
            .contains("avx2 has no vectors of 64 bytes")
    );
    let code = hlox_native::compile(&function, Isa::Avx512).unwrap();
    assert!(message(hlox_native::link(&[code]).unwrap_err()).contains("fn5 is used but not linked"));
}

#[test]
fn images_share_constants_and_cross_threads() {
    let (mut builder, parameters) = Builder::new(1);
    let constant = builder.lanes(Kind::I32, 0..16);
    builder.store(constant, parameters[0], 0);
    let code = hlox_native::compile(&returning(builder, parameters[0]), Isa::Avx512).unwrap();
    let image: &(dyn Send + Sync + std::any::Any) = &hlox_native::link(&vec![code; 3]).unwrap();
    assert_eq!(image.downcast_ref::<Image>().unwrap().size(), 3 * 64 + 64);
}
