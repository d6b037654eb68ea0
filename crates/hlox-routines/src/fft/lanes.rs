//! A transform of several adjacent columns at once, one in each lane of a vector.
//!
//! It needs no transposition and no shuffle between lanes. The algorithm is decimation in time, in
//! place, for lengths whose prime factors are at most 7.

use bytemuck::{Pod, cast};
use num_complex::Complex;
use pulp::Simd;

use super::real::{Real, root};

const RADICES: [usize; 5] = [4, 2, 3, 5, 7];

/// Arithmetic on vectors of complex numbers with parts of this type.
pub trait Lanes: Sized {
    type Vector<S: Simd>: Pod;

    fn splat<S: Simd>(simd: S, value: Complex<Self>) -> Self::Vector<S>;
    /// Fills the lanes past the end of `values` with zeros.
    fn load_part<S: Simd>(simd: S, values: &[Complex<Self>]) -> Self::Vector<S>;
    fn store_part<S: Simd>(simd: S, values: &mut [Complex<Self>], vector: Self::Vector<S>);
    /// `a + b` and `a - b`.
    fn sum_and_difference<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> [Self::Vector<S>; 2];
    fn product<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn times_minus_i<S: Simd>(simd: S, a: Self::Vector<S>) -> Self::Vector<S>;
    /// `a * b + c`, on the real parts and the imaginary parts separately.
    fn multiply_add_parts<S: Simd>(simd: S, operands: [Self::Vector<S>; 3]) -> Self::Vector<S>;
}

macro_rules! lanes {
    ($ty:ty, $vector:ident: $splat:ident $load:ident $store:ident $add:ident $sub:ident $mul:ident $conj:ident $swap:ident $fma:ident) => {
        impl Lanes for $ty {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Complex<Self>) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn load_part<S: Simd>(simd: S, values: &[Complex<Self>]) -> S::$vector {
                simd.$load(values)
            }

            #[inline(always)]
            fn store_part<S: Simd>(simd: S, values: &mut [Complex<Self>], vector: S::$vector) {
                simd.$store(values, vector)
            }

            #[inline(always)]
            fn sum_and_difference<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> [S::$vector; 2] {
                [simd.$add(a, b), simd.$sub(a, b)]
            }

            #[inline(always)]
            fn product<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$mul(a, b)
            }

            #[inline(always)]
            fn times_minus_i<S: Simd>(simd: S, a: S::$vector) -> S::$vector {
                simd.$conj(simd.$swap(a))
            }

            #[inline(always)]
            fn multiply_add_parts<S: Simd>(simd: S, [a, b, c]: [S::$vector; 3]) -> S::$vector {
                cast(simd.$fma(cast(a), cast(b), cast(c)))
            }
        }
    };
}

lanes!(f32, c32s: splat_c32s partial_load_c32s partial_store_c32s add_c32s sub_c32s mul_c32s conj_c32s swap_re_im_c32s mul_add_f32s);
lanes!(f64, c64s: splat_c64s partial_load_c64s partial_store_c64s add_c64s sub_c64s mul_c64s conj_c64s swap_re_im_c64s mul_add_f64s);

/// A forward transform of one length.
pub struct LanePlan<T> {
    radices: Vec<usize>,
    /// Where each row goes before the first stage: its number with the digits reversed.
    pub places: Vec<usize>,
    roots: Vec<Complex<T>>,
}

impl<T: Real> LanePlan<T> {
    pub fn new(length: usize) -> Option<Self> {
        let (mut radices, mut places) = (Vec::new(), vec![0]);
        while places.len() < length {
            let done = places.len();
            let radix = RADICES.into_iter().find(|&radix| (length / done).is_multiple_of(radix))?;
            places = (0..done * radix).map(|row| row % radix * done + places[row / radix]).collect();
            radices.push(radix);
        }
        Some(Self { radices, places, roots: (0..length).map(|step| root(step, length)).collect() })
    }

    /// Takes the rows in their [`places`](Self::places), and leaves their transform in order.
    #[inline(always)]
    pub fn run<S: Simd>(&self, simd: S, rows: &mut [T::Vector<S>]) {
        let mut done = 1;
        for &radix in &self.radices {
            match radix {
                2 => self.stage::<S, 2>(simd, rows, done),
                3 => self.stage::<S, 3>(simd, rows, done),
                4 => self.stage::<S, 4>(simd, rows, done),
                5 => self.stage::<S, 5>(simd, rows, done),
                _ => self.stage::<S, 7>(simd, rows, done),
            }
            done *= radix;
        }
    }

    /// Joins each `RADIX` consecutive transforms of length `done` into one.
    #[inline(always)]
    fn stage<S: Simd, const RADIX: usize>(&self, simd: S, rows: &mut [T::Vector<S>], done: usize) {
        let root_step = rows.len() / (done * RADIX);
        let mut turns = [rows[0]; RADIX];
        for (power, turn) in turns.iter_mut().enumerate() {
            *turn = T::splat(simd, self.roots[power * done * root_step]);
        }
        for group in rows.chunks_exact_mut(done * RADIX) {
            for offset in 0..done {
                let mut x = [group[offset]; RADIX];
                for part in 1..RADIX {
                    x[part] = group[offset + part * done];
                    if offset > 0 {
                        x[part] =
                            T::product(simd, T::splat(simd, self.roots[part * offset * root_step]), x[part]);
                    }
                }
                butterfly::<T, S>(simd, &mut x, &turns);
                for part in 0..RADIX {
                    group[offset + part * done] = x[part];
                }
            }
        }
    }
}

/// The transform of a few rows. `turns` are the roots for their number.
#[inline(always)]
fn butterfly<T: Real, S: Simd>(simd: S, x: &mut [T::Vector<S>], turns: &[T::Vector<S>]) {
    match x {
        [a, b] => [*a, *b] = T::sum_and_difference(simd, *a, *b),
        [a, b, c, d] => {
            let [even_sum, even_difference] = T::sum_and_difference(simd, *a, *c);
            let [odd_sum, odd_difference] = T::sum_and_difference(simd, *b, *d);
            [*a, *c] = T::sum_and_difference(simd, even_sum, odd_sum);
            [*b, *d] = T::sum_and_difference(simd, even_difference, T::times_minus_i(simd, odd_difference));
        }
        _ => {
            let mut sums = [x[0]; 7];
            for part in 1..x.len() {
                for (frequency, sum) in sums[..x.len()].iter_mut().enumerate() {
                    let term = T::product(simd, turns[part * frequency % x.len()], x[part]);
                    *sum = T::sum_and_difference(simd, *sum, term)[0];
                }
            }
            x.copy_from_slice(&sums[..x.len()]);
        }
    }
}
