//! Factorisations and triangular solves. The libraries' matrices are column-major, count pivots from 1
//! and report failure in a status, where ours are row-major, count from 0 and become NaN.

use hlox_ir::{
    BinaryOp, Direction, ElementType, Op, Scalar, TensorType, Transposition, TriangularSolve, UnaryOp, Value,
    Values,
};
use hlox_opt::Rewriter;
use hlox_routines::LinearAlgebra;
use serde::{Deserialize, Serialize};
use smallvec::smallvec;

use super::{Request, is_countable};

/// cuSOLVER takes the matrices of most batches one at a time. The host is quicker on many of this size.
const LARGEST_FOR_HOST: usize = 32;
const FEWEST_FOR_HOST: usize = 8;

/// Each takes a batch of column-major matrices. It gives what it leaves in their place, then the
/// results that are listed here, and last a status for each matrix.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Factorisation {
    Cholesky {
        lower: bool,
    },
    /// The pivots from 1, and the order of the rows from 0.
    Lu,
    /// The reflectors' scales.
    Qr,
    /// It also takes the scales.
    Reflectors,
    /// The eigenvalues.
    Eigh {
        lower: bool,
    },
    /// The singular values, and perhaps `U` and the adjoint of `V`. No matrix may be wider than tall.
    Svd {
        vectors: bool,
        full: bool,
    },
    /// The two diagonals, and the scales.
    Tridiagonal {
        lower: bool,
    },
}

/// A solve in column-major terms.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SolveKind {
    pub left_side: bool,
    pub lower: bool,
    pub unit_diagonal: bool,
    pub transpose: bool,
    pub conjugate: bool,
}

pub(super) fn rewrite(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    if !operands.iter().all(|&x| is_countable(g.ty(x)) && g.element(x).real().complex().is_some()) {
        return None;
    }
    match op {
        Op::Cholesky { lower } => Some(smallvec![cholesky(g, operands[0], *lower)]),
        Op::TriangularSolve(kind) => Some(solve(g, operands[0], operands[1], *kind)),
        Op::CustomCall(call) if call.results.iter().all(is_countable) => {
            let types: Vec<_> = operands.iter().map(|&x| g.ty(x).clone()).collect();
            let kind = factorisation(hlox_routines::linear_algebra(call, &types)?, &types[0])?;
            Some(factorise(g, kind, operands, &call.results))
        }
        _ => None,
    }
}

fn factorisation(routine: LinearAlgebra, a: &TensorType) -> Option<Factorisation> {
    let (batch, &[rows, columns]) = a.dims.split_last_chunk()?;
    let suits_host =
        batch.iter().product::<usize>() >= FEWEST_FOR_HOST && rows.max(columns) <= LARGEST_FOR_HOST;
    Some(match routine {
        LinearAlgebra::Lu if rows == columns || !suits_host => Factorisation::Lu,
        _ if suits_host => return None,
        LinearAlgebra::Qr => Factorisation::Qr,
        LinearAlgebra::HouseholderProduct => Factorisation::Reflectors,
        LinearAlgebra::Eigh { lower } => Factorisation::Eigh { lower },
        LinearAlgebra::Svd { vectors, full } => Factorisation::Svd { vectors, full },
        LinearAlgebra::Tridiagonal { lower } => Factorisation::Tridiagonal { lower },
        _ => return None,
    })
}

/// Read by columns, a row-major system is the transposed one: the side and the triangle change.
fn solve(g: &mut Rewriter, a: Value, b: Value, kind: TriangularSolve) -> Values {
    let kind = SolveKind {
        left_side: !kind.left_side,
        lower: !kind.lower,
        unit_diagonal: kind.unit_diagonal,
        transpose: kind.transpose_a != Transposition::None,
        conjugate: kind.transpose_a == Transposition::Adjoint && g.element(a).is_complex(),
    };
    Request::Solve(kind).emit(g, &[b, a], vec![g.ty(b).clone()])
}

/// The transpose of a Hermitian matrix has the transposed factor, so only the triangle changes.
fn cholesky(g: &mut Rewriter, a: Value, lower: bool) -> Value {
    let (results, succeeded) = Factorisation::Cholesky { lower: !lower }.call(g, &[a], &[]);
    let factor = or_nan(g, succeeded, results[0]);
    triangle(g, factor, lower)
}

/// `results` are the types that the custom call promises.
fn factorise(g: &mut Rewriter, kind: Factorisation, operands: &[Value], results: &[TensorType]) -> Values {
    match kind {
        Factorisation::Svd { .. } => return svd(g, kind, operands[0], results),
        Factorisation::Eigh { lower } => return eigh(g, operands[0], lower, &results[1..]),
        _ => {}
    }
    let operands = [&[transposed(g, operands[0])], &operands[1..]].concat();
    let (mut results, _) = kind.call(g, &operands, &results[1..]);
    results[0] = transposed(g, results[0]);
    if kind == Factorisation::Lu {
        results[1] = g.binary_with(BinaryOp::Subtract, results[1], 1);
    }
    results
}

fn eigh(g: &mut Rewriter, a: Value, lower: bool, values: &[TensorType]) -> Values {
    let a = triangle(g, a, lower);
    let (a, is_finite) = made_finite(g, a);
    let a = transposed(g, a);
    let (results, converged) = Factorisation::Eigh { lower }.call(g, &[a], values);
    let (vectors, succeeded) = (transposed(g, results[0]), g.and(is_finite, converged));
    [vectors, results[1]].map(|x| or_nan(g, succeeded, x)).into_iter().collect()
}

/// A wide matrix is given as it lies, which is its transpose. That has the transposed factors, in
/// the other order.
fn svd(g: &mut Rewriter, kind: Factorisation, a: Value, results: &[TensorType]) -> Values {
    let (a, is_finite) = made_finite(g, a);
    let is_wide = matches!(g.ty(a).dims[..], [.., rows, columns] if rows < columns);
    let mut types = results.to_vec();
    let a = if is_wide { a } else { transposed(g, a) };
    if is_wide {
        types[1..].reverse();
    } else {
        types[1..].iter_mut().for_each(|ty| ty.dims = swap_last(&ty.dims).into());
    }
    let (mut results, converged) = kind.call(g, &[a], &types);
    if is_wide {
        results[2..].reverse();
    } else {
        results[2..].iter_mut().for_each(|factor| *factor = transposed(g, *factor));
    }
    let succeeded = g.and(is_finite, converged);
    results[1..].iter().map(|&x| or_nan(g, succeeded, x)).collect()
}

impl Factorisation {
    /// The results without the status, and whether each matrix's was zero.
    fn call(self, g: &mut Rewriter, operands: &[Value], others: &[TensorType]) -> (Values, Value) {
        let a = g.ty(operands[0]).clone();
        let status = TensorType::new(ElementType::I32, &a.dims[..a.rank() - 2]);
        let mut results = Request::Factorisation(self).emit(g, operands, [&[a], others, &[status]].concat());
        let status = results.pop().expect("the status is a result");
        (results, g.compare_with(Direction::Eq, status, 0))
    }
}

fn swap_last(values: &[usize]) -> Vec<usize> {
    let mut swapped = values.to_vec();
    swapped.swap(values.len() - 2, values.len() - 1);
    swapped
}

fn transposed(g: &mut Rewriter, a: Value) -> Value {
    g.transpose(a, &swap_last(&Vec::from_iter(0..g.ty(a).rank())))
}

/// The matrices with zeros outside one triangle.
fn triangle(g: &mut Rewriter, a: Value, lower: bool) -> Value {
    let dims = g.dims(a);
    let [row, column] = [2, 1].map(|from_end| g.iota(ElementType::I32, &dims, dims.len() - from_end));
    let (is_inside, zero) =
        (g.compare(if lower { Direction::Ge } else { Direction::Le }, row, column), g.full_like(a, 0));
    g.select(is_inside, a, zero)
}

/// `x`, but NaN for each member of the batch that has not `succeeded`.
fn or_nan(g: &mut Rewriter, succeeded: Value, x: Value) -> Value {
    let succeeded = g.broadcast(succeeded, &g.dims(x), &Vec::from_iter(0..g.ty(succeeded).rank()));
    let nan = g.splat(g.ty(x).with_element(g.element(x).real()), Scalar::Float(f64::NAN));
    let nan = if g.element(x).is_complex() { g.binary(BinaryOp::Complex, nan, nan) } else { nan };
    g.select(succeeded, x, nan)
}

/// The matrices with zeros for infinities and NaN, on which an iteration may fail the whole call, and
/// whether each had none.
fn made_finite(g: &mut Rewriter, a: Value) -> (Value, Value) {
    let is_finite = if g.element(a).is_complex() {
        let parts = [UnaryOp::Real, UnaryOp::Imag].map(|which| g.unary(which, a));
        let [real, imaginary] = parts.map(|part| g.unary(UnaryOp::IsFinite, part));
        g.and(real, imaginary)
    } else {
        g.unary(UnaryOp::IsFinite, a)
    };
    let (rank, zero, yes) = (g.ty(a).rank(), g.full_like(a, 0), g.full(ElementType::Bool, &[], 1));
    let flag = TensorType::scalar(ElementType::Bool);
    let combiner = g.region([flag.clone(), flag], |g, flags| [g.and(flags[0], flags[1])]);
    let all_finite = g.value(Op::Reduce { axes: smallvec![rank - 2, rank - 1], combiner }, &[is_finite, yes]);
    (g.select(is_finite, a, zero), all_finite)
}
