//! Elementary reflectors `H = I - scale v v*`, in LAPACK's form: `v` starts with a 1 that is not
//! stored, and the adjoint of `H` maps the vector that it was made from onto a real multiple of the
//! first axis. faer's own reflectors have a real scale instead, which callers could not use.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, ColRef, MatMut, MatRef, Par};
use hlox_runtime::check_stop;

use crate::Outcome;
use crate::matrix::{Matrix, product};
use crate::number::Number;
use crate::parallel::for_column_blocks;

pub fn norm<T: Number>(x: ColRef<T>) -> f64 {
    T::from_real_impl(&x.norm_l2()).widen().re
}

/// Replaces `x` by its image's one element and the stored part of `v`, and gives the scale.
pub fn make_reflector<T: Number>(x: ColMut<T>) -> T {
    let (mut head, tail) = x.split_at_row_mut(1);
    let (first, tail_norm) = (head[0].widen(), norm(tail.rb()));
    if tail_norm == 0.0 && first.im == 0.0 {
        return T::real(0.0);
    }
    let image = -first.norm().hypot(tail_norm).copysign(first.re);
    let scale = 1.0 - first / image;
    let factor = -scale.inv();
    tail.iter_mut().for_each(|element| *element = T::narrow(element.widen() / image * factor));
    head[0] = T::real(image);
    T::narrow(scale)
}

/// One reflector, ready to be applied.
pub struct Reflector<T> {
    v: Matrix<T>,
    pub scale: T,
}

impl<T: Number> Reflector<T> {
    /// Changes `x` as [`make_reflector`] does.
    pub fn new(mut x: ColMut<T>) -> Outcome<Self> {
        check_stop()?;
        let scale = make_reflector(x.rb_mut());
        let mut v = Matrix::copy_of(x.rb().as_mat())?;
        v[(0, 0)] = T::real(1.0);
        Ok(Self { v, scale })
    }

    /// `c = H* c`.
    pub fn apply_adjoint_on_left(&self, c: MatMut<T>) -> Outcome {
        if self.scale != T::real(0.0) {
            let projection = product(self.v.view().adjoint(), c.rb())?;
            matmul(c, Accum::Add, self.v.view(), projection.view(), -self.scale.conjugate(), Par::Seq);
        }
        Ok(())
    }

    /// `c = c H`.
    pub fn apply_on_right(&self, c: MatMut<T>) -> Outcome {
        if self.scale != T::real(0.0) {
            let projection = product(c.rb(), self.v.view())?;
            matmul(c, Accum::Add, projection.view(), self.v.view().adjoint(), -self.scale, Par::Seq);
        }
        Ok(())
    }
}

/// Multiplies `c` on the left by the product of several reflectors, or by its adjoint.
///
/// The product is `I - V T V*` for a triangular `T`, so it takes three matrix products.
pub fn apply_block<T: Number>(stored: MatRef<T>, scales: &[T], adjoint: bool, c: MatMut<T>) -> Outcome {
    let mut v = Matrix::copy_of(stored)?;
    for column in 0..scales.len() {
        v.column_mut(column)[..column].fill(T::real(0.0));
        v[(column, column)] = T::real(1.0);
    }
    let (v, t) = (v.view(), triangular_factor(v.view(), scales)?);
    let t = if adjoint { Matrix::adjoint_of(t.view())? } else { t };
    for_column_blocks(c, 2 * v.nrows() * v.ncols(), &|_, block| {
        let weights = product(t.view(), product(v.adjoint(), block.rb())?.view())?;
        matmul(block, Accum::Add, v, weights.view(), T::real(-1.0), Par::Seq);
        Ok(())
    })
}

fn triangular_factor<T: Number>(v: MatRef<T>, scales: &[T]) -> Outcome<Matrix<T>> {
    let (mut t, overlaps) = (Matrix::zeros(scales.len(), scales.len())?, product(v.adjoint(), v)?);
    for (column, &scale) in scales.iter().enumerate() {
        t[(column, column)] = scale;
        let (earlier, new) = t.view_mut().get_mut(..column, ..column + 1).split_at_col_mut(column);
        let overlap = overlaps.view().get(..column, column..column + 1);
        matmul(new, Accum::Replace, earlier.rb(), overlap, -scale, Par::Seq);
    }
    Ok(t)
}
