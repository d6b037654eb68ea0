//! The four element types under one trait.

use std::ops::{Add, AddAssign, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::Pod;
use faer::traits::ComplexField;
use num_complex::{Complex32, Complex64};

/// Inner loops use the operators. The scalar work between them is done once for all types, in
/// [`Complex64`].
pub trait Number:
    ComplexField
    + Pod
    + Send
    + Sync
    + PartialEq
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
{
    /// The real type of this precision.
    type Part: Number;
    /// The complex type of this precision.
    type Pair: Number;
    /// The type of double precision that is real if this one is.
    type Double: Number;

    fn widen(self) -> Complex64;

    /// A real type takes the real part.
    fn narrow(value: Complex64) -> Self;

    #[inline]
    fn real(value: f64) -> Self {
        Self::narrow(value.into())
    }

    #[inline]
    fn cast<T: Number>(self) -> T {
        T::narrow(self.widen())
    }

    #[inline]
    fn conjugate(self) -> Self {
        Self::narrow(self.widen().conj())
    }

    /// The sum of the parts' magnitudes, by which LAPACK compares sizes.
    #[inline]
    fn size(self) -> f64 {
        self.widen().l1_norm()
    }

    fn nan() -> Self {
        Self::narrow(Complex64::new(f64::NAN, f64::NAN))
    }
}

macro_rules! numbers {
    ($($real:ty, $complex:ty;)*) => {$(
        impl Number for $real {
            type Part = $real;
            type Pair = $complex;
            type Double = f64;

            #[inline]
            fn widen(self) -> Complex64 {
                f64::from(self).into()
            }

            #[inline]
            fn narrow(value: Complex64) -> Self {
                value.re as $real
            }
        }

        impl Number for $complex {
            type Part = $real;
            type Pair = $complex;
            type Double = Complex64;

            #[inline]
            fn widen(self) -> Complex64 {
                Complex64::new(self.re.into(), self.im.into())
            }

            #[inline]
            fn narrow(value: Complex64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }
        }
    )*};
}

numbers! {
    f32, Complex32;
    f64, Complex64;
}
