//! The eigendecomposition of a general matrix, always in double precision.

use faer::Par;
use faer::diag::DiagMut;
use faer::dyn_stack::StackReq;
use faer::linalg::evd::{ComputeEigenvectors, evd_cplx, evd_real, evd_scratch};
use faer::reborrow::{Reborrow, ReborrowMut};
use hlox_runtime::{Scratch, abandonable, check_stop};
use num_complex::Complex64;

use crate::arrays::Arrays;
use crate::householder::norm;
use crate::lu::position_of_largest;
use crate::matrix::{Matrix, normalized, zeros};
use crate::number::Number;
use crate::parallel::large_product;
use crate::schur::Schur;
use crate::workspace::with_workspace;
use crate::{Failure, Outcome};

/// From this many rows, faer can take much of a second, and starting a thread costs little beside that.
const LEAST_LONG: usize = 384;
/// Balancing settles in a few sweeps, unless the matrix is reducible.
const BALANCING_SWEEPS: usize = 64;
/// The product of three numbers of this size is finite.
const LARGE: f64 = 1e100;

/// The left ones and the right ones.
type Vectors<T> = [Option<Matrix<T>>; 2];

struct Decomposition {
    values: Scratch<Complex64>,
    vectors: Vectors<Complex64>,
}

impl Decomposition {
    /// Whether the vectors are far enough from overflow to be unbalanced and normalised.
    fn is_in_range(&self) -> bool {
        let mut columns = self.vectors.iter().flatten().flat_map(|vectors| vectors.view().col_iter());
        columns.all(|column| column.iter().all(|element| element.size() < LARGE))
    }
}

/// `wanted` says whether to give the left vectors, and the right ones.
pub fn run<T: Number>(arrays: &mut Arrays, wanted: [bool; 2]) -> Outcome {
    let (mut a, scale) = normalized::<Complex64>(arrays.matrix::<T>())?;
    let weights = balance(&mut a)?;
    let decompose = if T::IS_REAL { decompose_real } else { decompose_complex };
    let (outcome, a) = abandonable(a.rows >= LEAST_LONG, move || (decompose(&a, wanted), a))?;
    let Decomposition { values, vectors } = match outcome {
        Ok(decomposition) if decomposition.is_in_range() => decomposition,
        Ok(_) | Err(Failure::Numerical) => decompose_defective(a, wanted)?,
        Err(interrupted) => return Err(interrupted),
    };
    arrays.write_vector(0, values.iter().map(|value| T::Pair::narrow(value * scale)));
    let present = vectors.into_iter().zip([-1, 1]).filter_map(|(vectors, power)| Some((vectors?, power)));
    for (position, (mut vectors, power)) in (1..).zip(present) {
        for column in 0..vectors.columns {
            let vector = vectors.column_mut(column);
            vector.iter_mut().zip(&*weights).for_each(|(element, weight)| *element *= weight.powi(power));
            standardize(vector);
        }
        arrays.write_matrix::<T::Pair>(position, vectors.view());
    }
    Ok(())
}

/// Replaces `a` by `D⁻¹ a D`, whose rows are about as large as its columns, and gives the powers of
/// two in `D`. Rounding errors are relative to the norm, which this can lower by far.
fn balance(a: &mut Matrix<Complex64>) -> Outcome<Scratch<f64>> {
    let (mut weights, mut a) = (Scratch::new(a.rows)?, a.view_mut());
    weights.fill(1.0);
    for _ in 0..BALANCING_SWEEPS {
        check_stop()?;
        let mut settled = true;
        for (index, weight) in weights.iter_mut().enumerate() {
            let (column, row) = (norm(a.rb().col(index)), norm(a.rb().row(index).transpose()));
            let factor = ((row / column).log2() / 2.0).round().exp2();
            if (LARGE.recip()..LARGE).contains(&(*weight * factor))
                && column * factor + row / factor < 0.95 * (column + row)
            {
                a.rb_mut().col_mut(index).iter_mut().for_each(|element| *element *= factor);
                a.rb_mut().row_mut(index).iter_mut().for_each(|element| *element /= factor);
                (*weight, settled) = (*weight * factor, false);
            }
        }
        if settled {
            break;
        }
    }
    Ok(weights)
}

/// Gives a vector length 1, and makes its largest element real.
fn standardize(vector: &mut [Complex64]) {
    let length = norm(faer::ColRef::from_slice(vector));
    vector.iter_mut().for_each(|element| *element /= length);
    let largest = position_of_largest(vector.iter().map(Complex64::norm_sqr));
    if vector[largest].im != 0.0 {
        let rotation = vector[largest].conj() / vector[largest].norm();
        vector.iter_mut().for_each(|element| *element *= rotation);
        vector[largest].im = 0.0;
    }
}

/// Makes the left and the right vectors from what there is for each side.
fn each_side<S, T>(
    [left, right]: [Option<S>; 2],
    make: impl Fn(S) -> Outcome<Matrix<T>>,
) -> Outcome<Vectors<T>> {
    Ok([left.map(&make).transpose()?, right.map(&make).transpose()?])
}

/// Room for the vectors, and the working memory that faer needs.
fn prepare<T: Number>(size: usize, wanted: [bool; 2]) -> Outcome<(Vectors<T>, StackReq)> {
    let [left, right] =
        wanted.map(|wanted| if wanted { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No });
    let vectors = each_side(wanted.map(|wanted| wanted.then_some(())), |()| Matrix::zeros(size, size))?;
    Ok((vectors, evd_scratch::<T>(size, left, right, Par::Seq, Default::default())))
}

fn decompose_complex(a: &Matrix<Complex64>, wanted: [bool; 2]) -> Outcome<Decomposition> {
    let ((mut vectors, needs), mut values) = (prepare(a.rows, wanted)?, zeros(a.rows)?);
    let [left, right] = vectors.each_mut().map(|vectors| vectors.as_mut().map(Matrix::view_mut));
    let diagonal = DiagMut::from_slice_mut(&mut values);
    with_workspace(needs, |stack| {
        evd_cplx(a.view(), diagonal, left, right, Par::Seq, stack, Default::default())
    })?;
    Ok(Decomposition { values, vectors })
}

/// Real arithmetic keeps real eigenvalues real, and conjugate pairs exact.
fn decompose_real(a: &Matrix<Complex64>, wanted: [bool; 2]) -> Outcome<Decomposition> {
    let (size, mut values) = (a.rows, zeros(a.rows)?);
    let a = Matrix::from_fn(size, size, |row, column| a[(row, column)].re)?;
    let ((mut parts, needs), mut re, mut im) = (prepare(size, wanted)?, zeros(size)?, zeros(size)?);
    let [left, right] = parts.each_mut().map(|parts| parts.as_mut().map(Matrix::view_mut));
    with_workspace(needs, |stack| {
        let [re, im] = [&mut re, &mut im].map(|part| DiagMut::from_slice_mut(part));
        evd_real(a.view(), re, im, left, right, Par::Seq, stack, Default::default())
    })?;
    values.iter_mut().enumerate().for_each(|(index, value)| *value = Complex64::new(re[index], im[index]));

    // A pair's first column holds the real parts of its vectors, and its second the imaginary ones.
    let join = |parts: Matrix<f64>| {
        Matrix::from_fn(size, size, |row, column| match im[column] {
            0.0 => parts[(row, column)].into(),
            0.0.. => Complex64::new(parts[(row, column)], parts[(row, column + 1)]),
            _ => Complex64::new(parts[(row, column - 1)], -parts[(row, column)]),
        })
    };
    Ok(Decomposition { vectors: each_side(parts, join)?, values })
}

/// Slower, but safe where faer's vectors overflow, as those of a long Jordan block do.
fn decompose_defective(a: Matrix<Complex64>, wanted: [bool; 2]) -> Outcome<Decomposition> {
    let (mut values, Schur { t, z }) = (zeros(a.rows)?, Schur::of(a, true)?);
    values.iter_mut().enumerate().for_each(|(index, value)| *value = t[(index, index)]);
    let left = wanted[0].then(|| {
        let reversed_adjoint = Matrix::adjoint_of(t.view().reverse_rows_and_cols())?;
        large_product(z.view(), triangular_eigenvectors(&reversed_adjoint)?.view().reverse_rows_and_cols())
    });
    let right = wanted[1].then(|| large_product(z.view(), triangular_eigenvectors(&t)?.view()));
    Ok(Decomposition { values, vectors: [left.transpose()?, right.transpose()?] })
}

/// Back substitution that nudges equal eigenvalues apart, and keeps every element at most 1.
fn triangular_eigenvectors(t: &Matrix<Complex64>) -> Outcome<Matrix<Complex64>> {
    let mut vectors = Matrix::<Complex64>::identity(t.rows, t.columns)?;
    for index in 0..t.columns {
        check_stop()?;
        let (value, x) = (t[(index, index)], vectors.column_mut(index));
        let least_gap = (f64::EPSILON * value.size()).max(LARGE.recip());
        for row in (0..index).rev() {
            let (known, gap) = (x[row + 1], value - t[(row, row)]);
            x[..=row].iter_mut().zip(t.column(row + 1)).for_each(|(sum, entry)| *sum += entry * known);
            x[row] /= if gap.size() < least_gap { least_gap.into() } else { gap };
            let shrink = x[row].size().max(1.0).recip();
            x.iter_mut().for_each(|element| *element *= shrink);
        }
    }
    Ok(vectors)
}
