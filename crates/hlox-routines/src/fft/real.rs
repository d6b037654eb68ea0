//! The two precisions, and roots of unity in them.

use std::f64::consts::FRAC_PI_2;

use bytemuck::Pod;
use num_complex::{Complex, Complex64};
use rustfft::FftNum;
use rustfft::num_traits::Float;

use super::lanes::Lanes;

pub trait Real: FftNum + Float + Pod + Lanes {
    fn narrow(value: f64) -> Self;
}

impl Real for f32 {
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    fn narrow(value: f64) -> Self {
        value
    }
}

/// `exp(-2πi step / length)`, exact at quarter turns.
pub fn root<T: Real>(step: usize, length: usize) -> Complex<T> {
    let quarters = (4 * step + length / 2) / length;
    let rest = ((4 * step) as f64 - (quarters * length) as f64) / length as f64;
    let root = Complex64::cis(-FRAC_PI_2 * rest) * (-Complex64::I).powu(quarters as u32 % 4);
    Complex::new(T::narrow(root.re), T::narrow(root.im))
}
