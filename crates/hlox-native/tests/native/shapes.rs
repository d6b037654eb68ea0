//! Typical kernels, and their listings.

use hlox_kernel::{BinaryOp, Builder, Condition, Function, Kind, Terminator, Type, UnaryOp, Value};
use hlox_native::Isa;

pub fn floats(isa: Isa) -> Type {
    Type { kind: Kind::F32, lanes: (isa.vector_bytes() / 4) as u8 }
}

/// Each instruction, with its offset.
pub fn listing(function: &Function, isa: Isa) -> Vec<(u64, String)> {
    let text = hlox_native::disassemble(&hlox_native::compile(function, isa).unwrap());
    println!("{text}");
    let split = |line: &str| {
        let (offset, instruction) = line.trim().split_once(": ").unwrap();
        (u64::from_str_radix(offset, 16).unwrap(), instruction.to_owned())
    };
    text.lines().map(split).collect()
}

/// The instructions from the target of the first backward jump up to that jump.
pub fn inner_loop(function: &Function, isa: Isa) -> Vec<String> {
    let listing = listing(function, isa);
    let backward = |(offset, instruction): &(u64, String)| {
        let target = instruction.strip_prefix(['j', 'b'])?.split_once(" 0x")?.1;
        Some(u64::from_str_radix(target, 16).ok()?..=*offset).filter(|span| !span.is_empty())
    };
    let span = listing.iter().find_map(backward).unwrap();
    assert_eq!(span.start() % if isa == Isa::Neon { 16 } else { 32 }, 0, "the loop is aligned");
    listing
        .into_iter()
        .filter(|(offset, _)| span.contains(offset))
        .map(|(_, instruction)| instruction)
        .collect()
}

pub fn mnemonics<'a>(instructions: impl IntoIterator<Item = &'a String>) -> String {
    instructions.into_iter().map(|text| text.split(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
}

/// Repeats `body` on a counter and the carried values, and gives their last state.
pub fn counted(
    builder: &mut Builder,
    count: Value,
    initial: &[Value],
    body: impl FnOnce(&mut Builder, Value, &[Value]) -> Vec<Value>,
) -> Vec<Value> {
    let initial = [&[builder.int(Kind::I64, 0)], initial].concat();
    let (header, carried) = builder.block_like(&initial);
    let (exit, results) = builder.block_like(&initial[1..]);
    builder.jump(header, &initial);
    builder.switch_to(header);
    let mut next = vec![builder.binary_int(BinaryOp::Add, carried[0], 16)];
    next.extend(body(builder, carried[0], &carried[1..]));
    let again = builder.compare(Condition::Lt, next[0], count);
    builder.branch(again, (header, &next), (exit, &next[1..]));
    builder.switch_to(exit);
    results
}

pub fn element(builder: &mut Builder, base: Value, index: Value) -> Value {
    let offset = builder.binary_int(BinaryOp::Multiply, index, 4);
    builder.add(base, offset)
}

/// A function of four parameters whose `body` has effects only.
pub fn function(body: impl FnOnce(&mut Builder, [Value; 4])) -> Function {
    let (mut builder, parameters) = Builder::new(4);
    body(&mut builder, parameters.try_into().unwrap());
    let zero = builder.int(Kind::I64, 0);
    builder.terminate(Terminator::Return(zero));
    builder.finish()
}

/// Six rows of `vectors` accumulators.
pub fn product_tile(builder: &mut Builder, ty: Type, vectors: usize, [a, b, c, count]: [Value; 4]) {
    let bytes = ty.kind.bits() as i32 / 8 * i32::from(ty.lanes);
    let mut initial = vec![builder.bits(ty, 0); 6 * vectors];
    initial.push(b);
    let results = counted(builder, count, &initial, |builder, k, carried| {
        let (&b, sums) = carried.split_last().unwrap();
        let next_b = builder.binary_int(BinaryOp::Add, b, 4096);
        let columns: Vec<_> = (0..vectors as i32).map(|vector| builder.load(ty, b, vector * bytes)).collect();
        let address = element(builder, a, k);
        let mut next = Vec::new();
        for (row, sums) in (0..).zip(sums.chunks(vectors)) {
            let scalar = builder.load(Type::scalar(ty.kind), address, row * 4096);
            let splat = builder.splat(scalar, ty.lanes);
            next.extend(columns.iter().zip(sums).map(|(&column, &sum)| builder.fma(splat, column, sum)));
        }
        [next, vec![next_b]].concat()
    });
    for (&sum, index) in results[..6 * vectors].iter().zip(0..) {
        builder.store(sum, c, index * bytes);
    }
}

/// A loop with a polynomial of `degree`, and a detour for large inputs.
pub fn polynomial_loop(isa: Isa, degree: u32) -> Function {
    function(|builder, [data, _, _, count]| {
        counted(builder, count, &[], |builder, index, _| {
            let address = element(builder, data, index);
            let x = builder.load(floats(isa), address, 0);
            let mut y = builder.multiply(x, x);
            for term in 1..=degree {
                let coefficient = builder.float(Kind::F32, term.into());
                y = builder.fma(y, x, coefficient);
            }
            let large = builder.compare(Condition::Lt, y, x);
            let any = builder.any_lane(large);
            let ((detour, _), (join, results)) = (builder.block(&[]), builder.block_like(&[y]));
            builder.branch(any, (detour, &[]), (join, &[y]));
            builder.switch_to(detour);
            let root = builder.unary(UnaryOp::Sqrt, x);
            builder.jump(join, &[root]);
            builder.switch_to(join);
            builder.store(results[0], address, 0);
            vec![]
        });
    })
}
