//! The Schur decomposition by Francis's double-shift QR algorithm, always in double precision.
//!
//! A real matrix keeps a 2 by 2 block, with equal diagonal entries, for each conjugate pair of
//! eigenvalues. faer computes this form on the way to eigenvalues, but does not give it out.

use std::ops::Range;

use faer::ColMut;
use faer::reborrow::ReborrowMut;
use hlox_runtime::{Scratch, check_stop};
use num_complex::Complex64;

use crate::arrays::Arrays;
use crate::householder::make_reflector;
use crate::matrix::{Matrix, columns, for_each_below_diagonal, normalized};
use crate::number::Number;

use crate::{Failure, Outcome, hessenberg, qr};

const MAX_SWEEPS_PER_EIGENVALUE: usize = 300;
/// After this many sweeps without progress, an arbitrary shift breaks any symmetry.
const EXCEPTIONAL_PERIOD: usize = 10;

pub fn run<T: Number>(arrays: &mut Arrays, vectors: bool) -> Outcome {
    let (a, scale) = normalized(arrays.matrix::<T>())?;
    let Schur { t, z } = Schur::<T::Double>::of(a, vectors)?;
    let t = Matrix::from_fn(t.rows, t.columns, |row, column| T::narrow(t[(row, column)].widen() * scale))?;
    arrays.write_matrix::<T>(0, t.view());
    if vectors {
        arrays.write_matrix::<T>(1, z.view());
    }
    Ok(())
}

/// The matrix is `z t z*` throughout. `z` has no rows if it is not wanted.
pub struct Schur<T> {
    pub t: Matrix<T>,
    pub z: Matrix<T>,
}

impl<T: Number> Schur<T> {
    pub fn of(mut t: Matrix<T>, vectors: bool) -> Outcome<Self> {
        let size = t.rows;
        let (mut z, mut scales) =
            (Matrix::identity(if vectors { size } else { 0 }, size)?, Scratch::new(size - 1)?);
        hessenberg::reduce(t.view_mut(), &mut scales)?;
        if vectors {
            qr::expand_product(t.view().get(1.., ..), &scales, z.view_mut().get_mut(1.., 1..))?;
        }
        for_each_below_diagonal(size - 1, |row, column| t[(row + 1, column)] = T::real(0.0));
        let mut schur = Self { t, z };
        let mut end = size;
        while end > 0 {
            end = schur.split_off_last_block(end)?;
        }
        Ok(schur)
    }

    /// Iterates on the rows before `end` until their last one or two come apart, and gives the rest's end.
    fn split_off_last_block(&mut self, end: usize) -> Outcome<usize> {
        for sweep in 1..=MAX_SWEEPS_PER_EIGENVALUE {
            let start = (1..end).rev().find(|&row| self.drop_if_negligible(row)).unwrap_or(0);
            if end - start == 2 {
                self.standardize_block(start);
            }
            if end - start <= 2 {
                return Ok(start);
            }
            check_stop()?;
            self.sweep(start..end, sweep % EXCEPTIONAL_PERIOD == 0);
        }
        Err(Failure::Numerical)
    }

    /// Clears the subdiagonal entry of `row` if it is lost in the rounding of its neighbours.
    fn drop_if_negligible(&mut self, row: usize) -> bool {
        let t = &mut self.t;
        let mut neighbours = t[(row - 1, row - 1)].size() + t[(row, row)].size();
        if neighbours == 0.0 {
            let adjacent = [row - 1, row + 1].into_iter().filter(|row| (1..t.rows).contains(row));
            neighbours = adjacent.map(|row| t[(row, row - 1)].size()).sum();
        }
        let negligible =
            t[(row, row - 1)].size() <= (f64::EPSILON * neighbours).max(f64::MIN_POSITIVE / f64::EPSILON);
        if negligible {
            t[(row, row - 1)] = T::real(0.0);
        }
        negligible
    }

    /// The 2 by 2 block at `first`, by rows.
    fn block(&self, first: usize) -> [Complex64; 4] {
        [0, 1, 2, 3].map(|position| self.t[(first + position / 2, first + position % 2)].widen())
    }

    /// Starts a bulge with the eigenvalues of the last block as shifts, and chases it down `rows`.
    fn sweep(&mut self, rows: Range<usize>, exceptional: bool) {
        let [mut a, mut b, mut c, mut d] = self.block(rows.end - 2);
        if exceptional {
            let size = c.size() + self.t[(rows.end - 2, rows.end - 3)].size();
            [a, b, c, d] = [d + 0.75 * size, (-0.4375 * size).into(), size.into(), d + 0.75 * size];
        }
        let ([p, q, r, s], below) =
            (self.block(rows.start), self.t[(rows.start + 2, rows.start + 1)].widen());
        let unit = (p - d).size() + c.size() + r.size();
        let (c, r) = (c / unit, r / unit);
        let mut bulge =
            [(p - a) * ((p - d) / unit) - b * c + q * r, r * ((p - a) + (s - d)), r * below].map(T::narrow);
        for first in rows.start..rows.end - 1 {
            let bulge = &mut bulge[..3.min(rows.end - first)];
            let column = (first > rows.start).then(|| first - 1);
            if let Some(column) = column {
                bulge.copy_from_slice(&self.t.column(column)[first..][..bulge.len()]);
            }
            let image = self.reflect(bulge, first, rows.end.min(first + 4));
            if let Some(column) = column {
                self.t.column_mut(column)[first..][..bulge.len()].fill(T::real(0.0));
                self.t[(first, column)] = image;
            }
        }
    }

    /// Makes a block triangular if its eigenvalues have the matrix's type, or else evens its diagonal.
    fn standardize_block(&mut self, first: usize) {
        let second = first + 1;
        let [a, b, c, d] = self.block(first);
        let unit = (a - d).size() + b.size() + c.size();
        let [half_gap, b, c] = [(a - d) / 2.0, b, c].map(|entry| entry / unit);
        let discriminant = half_gap * half_gap + b * c;
        if !T::IS_REAL || discriminant.re >= 0.0 {
            let root = discriminant.sqrt();
            let root = if (half_gap.conj() * root).re < 0.0 { -root } else { root };
            let mut eigenvector = [half_gap + root, c].map(T::narrow);
            self.reflect(&mut eigenvector, first, second + 1);
            self.t[(second, first)] = T::real(0.0);
        } else if a != d {
            let (sine, cosine) = ((-2.0 * half_gap.re).atan2((b + c).re) / 2.0).sin_cos();
            self.reflect(&mut [cosine, sine].map(T::real), first, second + 1);
            self.t[(first, first)] = T::narrow((a + d) / 2.0);
            self.t[(second, second)] = self.t[(first, first)];
            // Rounding may have made the eigenvalues real.
            if !self.drop_if_negligible(second) {
                self.standardize_block(first);
            }
        }
    }

    /// Applies the reflector of `x` on both sides, at the rows and columns from `first` on, and
    /// gives the image of `x`. Those columns are zero from row `end` on.
    fn reflect(&mut self, x: &mut [T], first: usize, end: usize) -> T {
        let scale = make_reflector(ColMut::from_slice_mut(x));
        let image = std::mem::replace(&mut x[0], T::real(1.0));
        let mut t = self.t.view_mut();
        for entries in columns(t.rb_mut().get_mut(first..first + x.len(), first..)) {
            let sum =
                entries.iter().zip(&*x).fold(T::real(0.0), |sum, (&entry, v)| sum + v.conjugate() * entry);
            entries.iter_mut().zip(&*x).for_each(|(entry, &v)| *entry -= scale.conjugate() * sum * v);
        }
        for mut matrix in [t.subrows_mut(0, end), self.z.view_mut()] {
            for row in 0..matrix.nrows() {
                let sum = (first..)
                    .zip(&*x)
                    .fold(T::real(0.0), |sum, (column, &v)| sum + matrix[(row, column)] * v);
                (first..)
                    .zip(&*x)
                    .for_each(|(column, v)| matrix[(row, column)] -= scale * sum * v.conjugate());
            }
        }
        image
    }
}
