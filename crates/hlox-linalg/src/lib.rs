//! Dense factorisations behind a non-generic interface.
//!
//! faer is slow to compile, so it is instantiated here alone, and this crate depends on no part of hlox
//! but the runtime. Matrices are dense and row-major. Results follow LAPACK's conventions, and are NaN
//! where it would report a failure. Work is cut up by shape alone, so the threads change no result.
//! All working memory is the runtime's, which recycles it and can refuse it.

mod arrays;
mod bisection;
mod cholesky;
mod eig;
mod hessenberg;
mod householder;
mod lu;
mod matrix;
mod number;
mod parallel;
mod qr;
mod schur;
mod spectral;
mod triangular;
mod workspace;

use hlox_runtime::{Interruption, OutOfMemory};
use num_complex::{Complex32, Complex64};

use arrays::Arrays;
use number::Number;

pub use triangular::Solve;

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    F32,
    F64,
    C64,
    C128,
}

/// What to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routine {
    /// Reads the named triangle, and gives the factor with zeros in the other.
    Cholesky { lower: bool },
    /// Takes the triangular matrix and then the right-hand side, whose shape is the problem's.
    Solve(Solve),
    /// `getrf`: the factors, the pivots from 0, and the permutation of the rows that they make.
    Lu,
    /// `geqrf`: the factors and the reflectors' scales.
    Qr,
    /// `geqp3`: takes flags for the columns that must come first, and gives the factors, the order
    /// of the columns from 1, and the scales.
    PivotedQr,
    /// `orgqr`: takes the reflectors and their scales, and gives the leading columns of their product.
    HouseholderProduct,
    /// `gehrd`: the reduced matrix with its reflectors, and their scales.
    Hessenberg,
    /// `hetrd`: the reduced matrix with its reflectors, its two diagonals, and the scales.
    Tridiagonal { lower: bool },
    /// `heevd`: the eigenvectors, then the eigenvalues in ascending order.
    Eigh { lower: bool },
    /// `gesdd`: the singular values in descending order, then perhaps `U` and the adjoint of `V`.
    Svd { vectors: bool, full: bool },
    /// `geev`: the eigenvalues, then the eigenvectors that are asked for, all complex.
    Eig { left: bool, right: bool },
    /// `gees`: the Schur form, then perhaps its vectors.
    Schur { vectors: bool },
}

/// A routine on one matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Problem {
    pub routine: Routine,
    pub field: Field,
    pub rows: usize,
    pub columns: usize,
}

enum Failure {
    /// The matrix is not finite, or an iteration does not converge.
    Numerical,
    Interrupted(Interruption),
}

type Outcome<T = ()> = Result<T, Failure>;

impl From<Interruption> for Failure {
    fn from(interruption: Interruption) -> Self {
        Self::Interrupted(interruption)
    }
}

impl From<OutOfMemory> for Failure {
    fn from(error: OutOfMemory) -> Self {
        Self::Interrupted(error.into())
    }
}

impl Problem {
    /// # Panics
    /// If an array has the wrong size, or is not aligned to its elements.
    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Interruption> {
        let arrays = &mut Arrays { inputs, outputs, rows: self.rows, columns: self.columns };
        match self.field {
            Field::F32 => self.run_on::<f32>(arrays),
            Field::F64 => self.run_on::<f64>(arrays),
            Field::C64 => self.run_on::<Complex32>(arrays),
            Field::C128 => self.run_on::<Complex64>(arrays),
        }
    }

    fn run_on<T: Number>(&self, arrays: &mut Arrays) -> Result<(), Interruption> {
        let outcome = match self.routine {
            Routine::Cholesky { lower } => cholesky::run::<T>(arrays, lower),
            Routine::Solve(solve) => triangular::run::<T>(arrays, solve),
            Routine::Lu => lu::run::<T>(arrays),
            Routine::Qr => qr::run::<T>(arrays),
            Routine::PivotedQr => qr::run_pivoted::<T>(arrays),
            Routine::HouseholderProduct => qr::run_product::<T>(arrays),
            Routine::Hessenberg => hessenberg::run::<T>(arrays),
            Routine::Tridiagonal { lower } => hessenberg::run_tridiagonal::<T>(arrays, lower),
            Routine::Eigh { lower } => spectral::eigh::<T>(arrays, lower),
            Routine::Svd { vectors, full } => spectral::svd::<T>(arrays, vectors, full),
            Routine::Eig { left, right } => eig::run::<T>(arrays, [left, right]),
            Routine::Schur { vectors } => schur::run::<T>(arrays, vectors),
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::Numerical) => arrays.fail::<T>(),
            Err(Failure::Interrupted(interruption)) => return Err(interruption),
        }
        Ok(())
    }
}
