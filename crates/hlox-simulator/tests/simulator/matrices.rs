//! The tensor cores, fed as NVIDIA's manual shows: from row-major tiles in shared memory, by `ldmatrix`.

use half::{bf16, f16};
use hlox_kernel::BinaryOp::{Add, Multiply, RemainderUnsigned, ShiftRightUnsigned};
use hlox_kernel::{GpuOp, Kind, MatrixElement, Type, Value};

use crate::kernels::{Thread, kernel, launch};

const fn vector(kind: Kind, lanes: u8) -> Type {
    Type { kind, lanes }
}

fn a(row: usize, depth: usize) -> f32 {
    ((row * 7 + depth * 3) % 23) as f32 - 9.0
}

fn b(depth: usize, column: usize) -> f32 {
    ((depth * 5 + column * 11) % 19) as f32 - 6.0
}

fn words(element: MatrixElement, values: Vec<f32>) -> Vec<u32> {
    let pairs = |bits: fn(f32) -> u16| {
        values.chunks(2).map(|pair| u32::from(bits(pair[1])) << 16 | u32::from(bits(pair[0]))).collect()
    };
    match element {
        // The low bits must make no difference.
        MatrixElement::Tf32 => values.iter().map(|value| value.to_bits() | 0x1fff).collect(),
        MatrixElement::Bf16 => pairs(|value| bf16::from_f32(value).to_bits()),
        MatrixElement::F16 => pairs(|value| f16::from_f32(value).to_bits()),
    }
}

/// `thread % modulus * low + thread / modulus * high`.
fn split(t: &mut Thread, modulus: i64, low: i64, high: i64) -> Value {
    let (remainder, quotient) = (
        t.number_with(RemainderUnsigned, modulus),
        t.number_with(ShiftRightUnsigned, modulus.ilog2().into()),
    );
    let (low, high) = (t.binary_int(Multiply, remainder, low), t.binary_int(Multiply, quotient, high));
    t.add(low, high)
}

/// `A` is 16 rows of 8 words. `B` follows: 16 rows of 4 words if `transposed`, and else 8 columns of 8.
fn multiply(t: &mut Thread, element: MatrixElement, transposed: bool) {
    for part in 0..6 {
        let index = t.number_with(Add, 32 * part);
        let word = t.get(t.input, index);
        t.set(t.shared, index, word);
    }
    t.effect(GpuOp::WarpBarrier);
    let [a, b] = [
        (split(t, 16, 8, 4), false, 0),
        (if transposed { split(t, 16, 4, 0) } else { split(t, 8, 8, 4) }, transposed, 128),
    ]
    .map(|(index, transposed, start)| {
        let index = t.binary_int(Add, index, start);
        let address = t.at(t.shared, index);
        t.gpu(GpuOp::LoadMatrices { transposed }, &[address], vector(Kind::I32, 4))
    });
    let halves = [0, 1].map(|lane| t.extract(b, lane));
    let (b, ones) = (
        t.gpu(GpuOp::Pack, &halves, vector(Kind::I32, 2)),
        t.bits(vector(Kind::F32, 4), 1f32.to_bits().into()),
    );
    let sums = t.gpu(GpuOp::MultiplyMatrices(element), &[a, b, ones], vector(Kind::F32, 4));
    let index = split(t, 4, 2, 8);
    let address = t.at(t.output, index);
    for (lane, offset) in [(0, 0), (1, 4), (2, 256), (3, 260)] {
        let sum = t.extract(sums, lane);
        t.store(sum, address, offset);
    }
}

#[test]
fn fragments_multiply_as_their_matrices_do() {
    use MatrixElement::*;
    for (element, depth, transposed) in
        [(F16, 16, false), (Bf16, 16, false), (Bf16, 16, true), (Tf32, 8, false)]
    {
        let left = (0..16 * depth).map(|index| a(index / depth, index % depth));
        let right = (0..8 * depth)
            .map(|index| if transposed { b(index / 8, index % 8) } else { b(index % depth, index / depth) });
        let input = words(element, left.chain(right).collect());
        let sum = |index: usize| (0..depth).map(|k| a(index / 8, k) * b(k, index % 8)).sum::<f32>() + 1.0;
        let expected = (0..128).map(|index| sum(index).to_bits()).collect();
        let kernel = kernel(32, |t| multiply(t, element, transposed));
        assert_eq!(launch(&kernel, 1, &input, 128), Ok(expected), "{element:?}");
    }
}
