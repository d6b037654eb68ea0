//! Fourier transforms. cuFFT leaves the inverse unscaled, and its inverse to real numbers is undefined
//! on a spectrum that no real signal has.

use hlox_ir::{BinaryOp, FftKind, Op, Scalar, UnaryOp, Value, Values};
use hlox_opt::Rewriter;
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::Request;

#[derive(Serialize, Deserialize)]
pub(crate) struct FftShape {
    pub is_inverse: bool,
    pub lengths: Vec<usize>,
}

pub(super) fn rewrite(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    let (Op::Fft { kind, lengths }, &[x]) = (op, operands) else { return None };
    if g.ty(x).count() == 0 || lengths.contains(&1) {
        return None;
    }
    let is_inverse = matches!(kind, FftKind::Inverse | FftKind::RealInverse);
    let (results, count) =
        (g.result_types_of(op, operands).into_vec(), lengths.iter().product::<usize>() as f64);
    let x = if *kind == FftKind::RealInverse { symmetric(g, x, lengths) } else { x };
    let x = if is_inverse { divided(g, x, count) } else { x };
    Some(Request::Fft(FftShape { is_inverse, lengths: lengths.to_vec() }).emit(g, &[x], results))
}

/// Changes the two parts of complex numbers apart, so that an infinite one leaves the other alone.
fn map_parts(g: &mut Rewriter, x: Value, map: impl Fn(&mut Rewriter, Value, UnaryOp) -> Value) -> Value {
    let [real, imaginary] = [UnaryOp::Real, UnaryOp::Imag].map(|which| {
        let part = g.unary(which, x);
        map(g, part, which)
    });
    g.binary(BinaryOp::Complex, real, imaginary)
}

fn divided(g: &mut Rewriter, x: Value, divisor: f64) -> Value {
    map_parts(g, x, |g, part, _| {
        let divisor = g.splat(g.ty(part).clone(), Scalar::Float(divisor));
        g.binary(BinaryOp::Divide, part, divisor)
    })
}

/// Along the last axis, the first frequency is its own mirror image, and so is the last of an even
/// length. They keep only what a real signal can have, which is all that the op's result depends on.
fn symmetric(g: &mut Rewriter, x: Value, lengths: &[usize]) -> Value {
    let (last, length) = (g.ty(x).rank() - 1, lengths[lengths.len() - 1]);
    let inner_end = length.div_ceil(2);
    let edge = |g: &mut Rewriter, frequency: usize| {
        let plane = g.slice_axis(x, last, frequency, frequency + 1);
        map_parts(g, plane, |g, part, which| symmetric_part(g, part, which, lengths.len() - 1))
    };
    let mut parts = vec![edge(g, 0)];
    parts.extend((inner_end > 1).then(|| g.slice_axis(x, last, 1, inner_end)));
    parts.extend(length.is_multiple_of(2).then(|| edge(g, inner_end)));
    g.concatenate(&parts, last)
}

/// The even half of a real part or the odd half of an imaginary one, over `axes` axes before the last.
fn symmetric_part(g: &mut Rewriter, part: Value, which: UnaryOp, axes: usize) -> Value {
    if axes == 0 {
        return if which == UnaryOp::Real { part } else { g.full_like(part, 0) };
    }
    let (last, one_half) = (g.ty(part).rank() - 1, g.splat(g.ty(part).clone(), Scalar::Float(0.5)));
    let half = g.multiply(part, one_half);
    let mirrored = (last - axes..last).fold(half, |x, axis| {
        let (first, rest) = (g.slice_axis(x, axis, 0, 1), g.slice_axis(x, axis, 1, g.ty(x).dims[axis]));
        let rest = g.reverse(rest, smallvec![axis]);
        g.concatenate(&[first, rest], axis)
    });
    if which == UnaryOp::Real { g.add(half, mirrored) } else { g.subtract(half, mirrored) }
}
