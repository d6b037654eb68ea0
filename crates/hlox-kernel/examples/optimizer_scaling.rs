//! Times the optimiser on functions of growing size, to show that its cost is linear.
//!
//! Run it with `cargo run --release -p hlox-kernel --example optimizer_scaling`.

use std::time::Instant;

use hlox_kernel::{BinaryOp, Builder, Condition, Function, Kind, Terminator, Type, Value, optimize};

/// Adds one piece of a function, given a buffer and the last piece's result.
type Piece = fn(&mut Builder, Value, Value) -> Value;

fn main() {
    let pieces: [(&str, Piece); 3] = [
        ("diamonds", diamond),
        ("diamonds through slots", diamond_through_slot),
        ("vector chains", vector_chain),
    ];
    println!(
        "{:<24}{:>8}{:>14}{:>10}{:>20}",
        "function", "count", "instructions", "ms", "ns per instruction"
    );
    for (name, piece) in pieces {
        for count in [1_000, 10_000] {
            let function = build(piece, count);
            let size: usize = function.blocks.values().map(|block| block.insts.len() + 1).sum();
            let seconds = (0..9).map(|_| time(function.clone())).fold(f64::INFINITY, f64::min);
            println!(
                "{name:<24}{count:>8}{size:>14}{:>10.2}{:>20.0}",
                seconds * 1e3,
                seconds * 1e9 / size as f64
            );
        }
    }
}

fn time(mut function: Function) -> f64 {
    let start = Instant::now();
    optimize(&mut function);
    start.elapsed().as_secs_f64()
}

fn build(piece: Piece, count: usize) -> Function {
    let (mut b, parameters) = Builder::new(2);
    let result = (0..count).fold(parameters[1], |x, _| piece(&mut b, parameters[0], x));
    b.terminate(Terminator::Return(result));
    b.finish()
}

fn diamond(b: &mut Builder, limit: Value, x: Value) -> Value {
    let ((left, _), (right, _), (join, result)) = (b.block(&[]), b.block(&[]), b.block(&[Type::ADDRESS]));
    let is_less = b.compare(Condition::Lt, x, limit);
    b.branch(is_less, (left, &[]), (right, &[]));
    for (arm, op) in [(left, BinaryOp::Add), (right, BinaryOp::Xor)] {
        b.switch_to(arm);
        let value = b.binary(op, x, limit);
        b.jump(join, &[value]);
    }
    b.switch_to(join);
    result[0]
}

fn diamond_through_slot(b: &mut Builder, limit: Value, x: Value) -> Value {
    let slot = b.local(8);
    b.store(x, slot, 0);
    let picked = diamond(b, limit, x);
    let earlier = b.load(Type::ADDRESS, slot, 0);
    b.add(picked, earlier)
}

fn vector_chain(b: &mut Builder, buffer: Value, x: Value) -> Value {
    let address = b.add(buffer, x);
    let input = b.load(Type { kind: Kind::F32, lanes: 16 }, address, 0);
    let polynomial = (2..10).fold(input, |sum, power| {
        let coefficient = b.float(Kind::F32, 1.0 / f64::from(power));
        b.fma(sum, input, coefficient)
    });
    b.store(polynomial, address, 0);
    b.binary_int(BinaryOp::Add, x, 64)
}
