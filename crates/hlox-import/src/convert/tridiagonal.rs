//! LAPACK's `gtsv`: solves tridiagonal systems by elimination with row exchanges, as two loops.

use hlox_ir::{Builder, Dims, ElementType, Op, Padding, Region, TensorType, Value, Values};
use smallvec::smallvec;

use super::build::Build;
use super::loops::Sweep;
use crate::error::{Result, bail, ensure};
use crate::special::formula;

/// Takes the three diagonals and the right-hand sides. Gives the diagonals back, then the solutions,
/// then the number of zero pivots.
pub fn solve(builder: &mut Builder, operands: &[Value]) -> Result<Values> {
    let &[below, diagonal, above, sides] = operands else { bail!("expected 4 operands") };
    let ty = builder.type_of(sides);
    ensure!(ty.rank() >= 2 && ty.count() > 0, "the right-hand sides must be matrices that are not empty");
    let (axis, length) = (ty.rank() - 2, ty.dims[ty.rank() - 2]);
    let mut row = ty.clone();
    row.dims.remove(axis);

    let zero = builder.integer(TensorType::scalar(ty.element), 0)?;
    let pad = |builder: &mut Builder, value, low, high| {
        let mut padding = vec![Padding::default(); ty.rank()];
        padding[axis] = Padding { low, high, interior: 0 };
        builder.one(Op::Pad(padding), &[value, zero])
    };
    // Each column of the right-hand sides gets a copy of the matrix.
    let mut spread = |value| builder.broadcast(value, &ty.dims, &(0..=axis).collect::<Dims>());
    let mut all = [spread(below)?, spread(diagonal)?, spread(above)?, sides];
    all[2] = pad(builder, all[2], 0, -1).and_then(|inside| pad(builder, inside, 0, 1))?;
    let following = all.iter().map(|&value| pad(builder, value, -1, 1)).collect::<Result<Values>>()?;
    let first =
        |&value: &Value| builder.slice(value, axis, 0, 1).and_then(|first| builder.reshape(first, &row.dims));
    let first = all[1..].iter().map(first).collect::<Result<Values>>()?;

    let step = elimination(&row)?;
    let sweep =
        Sweep { axis, length, reverse: false, inputs: &following, carries: &first, shared: &[], step };
    let upper = sweep.build(builder)?;
    let (beyond, step) = ([builder.integer(row.clone(), 0)?; 2], substitution(&row)?);
    let sweep =
        Sweep { axis, length, reverse: true, inputs: &upper[..4], carries: &beyond, shared: &[], step };
    let solutions = sweep.build(builder)?[0];
    let is_zero = formula(builder, [upper[0]], |[pivot]| pivot.eq(0.0).convert(ElementType::I32))?;
    Ok(smallvec![below, diagonal, above, solutions, builder.sum(is_zero, &[axis, axis + 1])?])
}

/// Of the next equation and what is left of the last, gives the one with the larger first coefficient,
/// and then the other without that unknown. An equation is three coefficients and a right-hand side.
fn elimination(row: &TensorType) -> Result<Region> {
    let mut step = Builder::new(vec![row.clone(); 7]);
    let given: Values = step.parameters().collect();
    let (next, last) = (&given[..4], [given[4], given[5], step.integer(row.clone(), 0)?, given[6]]);
    let exchange = formula(&mut step, [next[0], last[0]], |[next, last]| next.abs().gt(last.abs()))?;
    let mut choose = |a: &[Value], b: &[Value]| -> Result<Values> {
        a.iter().zip(b).map(|(&a, &b)| step.one(Op::Select, &[exchange, a, b])).collect()
    };
    let (mut results, other) = (choose(next, &last)?, choose(&last, next)?);
    let factor = formula(&mut step, [other[0], results[0]], |[other, pivot]| {
        (other / pivot).unless(other.eq(0.0), other)
    })?;
    for position in 1..4 {
        let operands = [other[position], factor, results[position]];
        results.push(formula(&mut step, operands, |[other, factor, pivot]| other - factor * pivot)?);
    }
    Ok(step.finish(&results))
}

/// Takes an equation and its two later unknowns. Gives its first unknown, and the two for the next step.
fn substitution(row: &TensorType) -> Result<Region> {
    let mut step = Builder::new(vec![row.clone(); 6]);
    let given = std::array::from_fn(|position| step.parameter(position));
    let unknown = formula(&mut step, given, |[pivot, a, b, side, x, y]| (side - a * x - b * y) / pivot)?;
    Ok(step.finish(&[unknown, unknown, given[4]]))
}
