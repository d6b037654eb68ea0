//! The column-major copies that the algorithms work on.

use std::ops::{Index, IndexMut};

use faer::linalg::matmul::matmul;
use faer::traits::Conjugate;
use faer::{Accum, MatMut, MatRef, Par};
use hlox_runtime::Scratch;

use crate::number::Number;
use crate::{Failure, Outcome};

const CACHE_LINE: usize = 64;

/// Unlike faer's own, it is in recycled memory, and making one can fail. Each column starts on a cache line.
pub struct Matrix<T> {
    elements: Scratch<T>,
    pub rows: usize,
    pub columns: usize,
    stride: usize,
}

impl<T: Number> Matrix<T> {
    /// Its elements are unspecified.
    pub fn new(rows: usize, columns: usize) -> Outcome<Self> {
        let stride = rows.next_multiple_of(CACHE_LINE / size_of::<T>());
        Ok(Self { elements: Scratch::new(stride.saturating_mul(columns))?, rows, columns, stride })
    }

    pub fn from_fn(rows: usize, columns: usize, f: impl Fn(usize, usize) -> T) -> Outcome<Self> {
        let mut matrix = Self::new(rows, columns)?;
        for column in 0..columns {
            matrix
                .column_mut(column)
                .iter_mut()
                .enumerate()
                .for_each(|(row, element)| *element = f(row, column));
        }
        Ok(matrix)
    }

    pub fn zeros(rows: usize, columns: usize) -> Outcome<Self> {
        Self::from_fn(rows, columns, |_, _| T::real(0.0))
    }

    pub fn identity(rows: usize, columns: usize) -> Outcome<Self> {
        Self::from_fn(rows, columns, |row, column| T::real(if row == column { 1.0 } else { 0.0 }))
    }

    pub fn copy_of(a: MatRef<T>) -> Outcome<Self> {
        Self::from_fn(a.nrows(), a.ncols(), |row, column| a[(row, column)])
    }

    pub fn adjoint_of(a: MatRef<T>) -> Outcome<Self> {
        Self::from_fn(a.ncols(), a.nrows(), |row, column| a[(column, row)].conjugate())
    }

    #[inline]
    pub fn view(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(&self.elements, self.stride, self.columns).subrows(0, self.rows)
    }

    #[inline]
    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::from_column_major_slice_mut(&mut self.elements, self.stride, self.columns)
            .subrows_mut(0, self.rows)
    }

    #[inline]
    pub fn column(&self, column: usize) -> &[T] {
        &self.elements[column * self.stride..][..self.rows]
    }

    #[inline]
    pub fn column_mut(&mut self, column: usize) -> &mut [T] {
        &mut self.elements[column * self.stride..][..self.rows]
    }
}

impl<T: Number> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    #[inline]
    fn index(&self, (row, column): (usize, usize)) -> &T {
        &self.column(column)[row]
    }
}

impl<T: Number> IndexMut<(usize, usize)> for Matrix<T> {
    #[inline]
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut T {
        &mut self.column_mut(column)[row]
    }
}

pub fn zeros<T: Number>(count: usize) -> Outcome<Scratch<T>> {
    let mut vector = Scratch::new(count)?;
    vector.fill(T::real(0.0));
    Ok(vector)
}

/// The columns of a part of a [`Matrix`].
pub fn columns<T: Number>(a: MatMut<'_, T>) -> impl Iterator<Item = &mut [T]> {
    a.col_iter_mut().map(|column| column.try_as_col_major_mut().expect("a column-major copy").as_slice_mut())
}

pub fn product<T: Number>(lhs: MatRef<impl Conjugate<Canonical = T>>, rhs: MatRef<T>) -> Outcome<Matrix<T>> {
    let mut result = Matrix::zeros(lhs.nrows(), rhs.ncols())?;
    matmul(result.view_mut(), Accum::Replace, lhs, rhs, T::real(1.0), Par::Seq);
    Ok(result)
}

/// The whole Hermitian matrix of which `a` holds one triangle.
pub fn hermitian<T: Number>(a: MatRef<T>, lower: bool) -> Outcome<Matrix<T>> {
    Matrix::from_fn(a.nrows(), a.ncols(), |row, column| {
        if row == column {
            T::real(a[(row, column)].widen().re)
        } else if (row > column) == lower {
            a[(row, column)]
        } else {
            a[(column, row)].conjugate()
        }
    })
}

/// A copy in another type, and what [`normalize`] gives for it.
pub fn normalized<T: Number>(a: MatRef<impl Number>) -> Outcome<(Matrix<T>, f64)> {
    let mut copy = Matrix::from_fn(a.nrows(), a.ncols(), |row, column| a[(row, column)].cast())?;
    normalize(&mut copy).map(|scale| (copy, scale))
}

/// Brings the largest element near 1, so that no square overflows or vanishes, and gives the power of
/// two that restores it. Fails if an element is not finite.
pub fn normalize<T: Number>(a: &mut Matrix<T>) -> Outcome<f64> {
    let mut largest = f64::MIN_POSITIVE;
    for column in 0..a.columns {
        for value in a.column(column).iter().map(|element| element.widen()) {
            if !value.is_finite() {
                return Err(Failure::Numerical);
            }
            largest = largest.max(value.re.abs()).max(value.im.abs());
        }
    }
    let scale = f64::from_bits(largest.to_bits() & f64::INFINITY.to_bits());
    let inverse = scale.recip();
    for column in 0..a.columns {
        a.column_mut(column).iter_mut().for_each(|element| *element = T::narrow(element.widen() * inverse));
    }
    Ok(scale)
}

/// Calls `f(row, column)` below the diagonal of a square matrix, in tiles, so that it may also touch
/// the mirrored position cheaply.
#[inline]
pub fn for_each_below_diagonal(size: usize, mut f: impl FnMut(usize, usize)) {
    const TILE: usize = 8;
    for first_row in (0..size).step_by(TILE) {
        for column in 0..size.min(first_row + TILE) {
            (first_row.max(column + 1)..size.min(first_row + TILE)).for_each(|row| f(row, column));
        }
    }
}
