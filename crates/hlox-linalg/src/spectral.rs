//! The Hermitian eigendecomposition and the singular value decomposition.

use faer::Par;
use faer::diag::DiagMut;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{self, ComputeSvdVectors, svd_scratch};
use hlox_runtime::{Scratch, abandonable};

use crate::arrays::Arrays;
use crate::matrix::{Matrix, hermitian, normalize, normalized, zeros};
use crate::number::Number;
use crate::parallel::large_product;
use crate::workspace::with_workspace;
use crate::{Outcome, bisection, qr};

/// From this many singular values, bisection finds them sooner than faer does.
const LEAST_BISECTED: usize = 64;
/// From this many rows, faer can take much of a second, and starting a thread costs little beside that.
const LEAST_LONG: usize = 768;

pub fn eigh<T: Number>(arrays: &mut Arrays, lower: bool) -> Outcome {
    let (size, mut a) = (arrays.rows, hermitian(arrays.matrix::<T>(), lower)?);
    let scale = normalize(&mut a)?;
    let (mut values, mut vectors) = (zeros(size)?, Matrix::zeros(size, size)?);
    let needs = self_adjoint_evd_scratch::<T>(size, ComputeEigenvectors::Yes, Par::Seq, Default::default());
    let decompose = move || {
        with_workspace(needs, |stack| {
            let (values, vectors) = (DiagMut::from_slice_mut(&mut values), Some(vectors.view_mut()));
            self_adjoint_evd(a.view(), values, vectors, Par::Seq, stack, Default::default())
        })
        .map(|()| (values, vectors))
    };
    let (values, vectors) = abandonable(size >= LEAST_LONG, decompose)??;
    arrays.write_matrix::<T>(0, vectors.view());
    write_values(arrays, 1, &values, scale);
    Ok(())
}

pub fn svd<T: Number>(arrays: &mut Arrays, vectors: bool, full: bool) -> Outcome {
    let kind = match (vectors, full) {
        (false, _) => ComputeSvdVectors::No,
        (true, false) => ComputeSvdVectors::Thin,
        (true, true) => ComputeSvdVectors::Full,
    };
    let (a, scale) = normalized(arrays.matrix::<T>())?;
    let svd = Svd::<T>::of(a, kind)?;
    write_values(arrays, 0, &svd.values, scale);
    if let Some((u, v)) = svd.u.zip(svd.v) {
        arrays.write_matrix::<T>(1, u.view());
        arrays.write_matrix::<T>(2, v.view().transpose());
        arrays.output::<T>(2).iter_mut().for_each(|element| *element = element.conjugate());
    }
    Ok(())
}

struct Svd<T> {
    values: Scratch<T>,
    u: Option<Matrix<T>>,
    v: Option<Matrix<T>>,
}

impl<T: Number> Svd<T> {
    /// faer would make a tall matrix square by a QR that drops columns which it thinks dependent,
    /// and with them small singular values. So it gets only matrices that are nearly square.
    fn of(mut a: Matrix<T>, kind: ComputeSvdVectors) -> Outcome<Self> {
        let Matrix { rows, columns, .. } = a;
        if rows < columns {
            let Self { values, u, v } = Self::of(Matrix::adjoint_of(a.view())?, kind)?;
            return Ok(Self { values, u: v, v: u });
        }
        let nearly_square = |a| abandonable(columns >= LEAST_LONG, move || Self::of_nearly_square(a, kind))?;
        if 2 * rows <= 3 * columns {
            return nearly_square(a);
        }
        let (mut scales, mut r) = (Scratch::new(columns)?, Matrix::zeros(columns, columns)?);
        qr::factorise(a.view_mut(), &mut scales)?;
        r.view_mut().copy_from_triangular_upper(a.view().get(..columns, ..));
        let inner = nearly_square(r)?;
        let mut u = basis(rows, columns, kind)?;
        if let Some((u, inner_u)) = u.as_mut().zip(inner.u.as_ref()) {
            qr::expand_product(a.view(), &scales, u.view_mut())?;
            let leading = large_product(u.view().get(.., ..columns), inner_u.view())?;
            u.view_mut().get_mut(.., ..columns).copy_from(leading.view());
        }
        Ok(Self { u, ..inner })
    }

    fn of_nearly_square(mut a: Matrix<T>, kind: ComputeSvdVectors) -> Outcome<Self> {
        let Matrix { rows, columns, .. } = a;
        let (mut u, mut v) = (basis(rows, columns, kind)?, basis(columns, columns, kind)?);
        let mut values = zeros(columns)?;
        if kind == ComputeSvdVectors::No && columns >= LEAST_BISECTED {
            bisection::singular_values(a.view_mut(), &mut values)?;
        } else if columns > 0 {
            let [u, v] = [&mut u, &mut v].map(|basis| basis.as_mut().map(Matrix::view_mut));
            let values = DiagMut::from_slice_mut(&mut values);
            with_workspace(
                svd_scratch::<T>(rows, columns, kind, kind, Par::Seq, Default::default()),
                |stack| svd::svd(a.view(), values, u, v, Par::Seq, stack, Default::default()),
            )?;
        }
        Ok(Self { values, u, v })
    }
}

/// As many columns of the identity as there will be singular vectors.
fn basis<T: Number>(size: usize, values: usize, kind: ComputeSvdVectors) -> Outcome<Option<Matrix<T>>> {
    match kind {
        ComputeSvdVectors::No => Ok(None),
        ComputeSvdVectors::Thin => Matrix::identity(size, values).map(Some),
        ComputeSvdVectors::Full => Matrix::identity(size, size).map(Some),
    }
}

fn write_values<T: Number>(arrays: &mut Arrays, position: usize, values: &[T], scale: f64) {
    arrays.write_vector(position, values.iter().map(|value| T::Part::real(value.widen().re * scale)));
}
