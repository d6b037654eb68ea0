//! The logarithm of the gamma function of an `F64`, its derivatives, and the Hurwitz zeta function.

use std::f64::consts::PI;

use super::{Expr, chebyshev, polynomial, series};

/// The Bernoulli numbers B2, B4, ..., B20.
const BERNOULLI: [f64; 10] = [
    1.0 / 6.0,
    -1.0 / 30.0,
    1.0 / 42.0,
    -1.0 / 30.0,
    5.0 / 66.0,
    -691.0 / 2730.0,
    7.0 / 6.0,
    -3617.0 / 510.0,
    43867.0 / 798.0,
    -174611.0 / 330.0,
];

/// From here on, the asymptotic series reach the precision of an `F64`.
const ASYMPTOTIC: u8 = 10;

/// Each Bernoulli number with its index.
fn bernoulli() -> impl DoubleEndedIterator<Item = (f64, f64)> {
    BERNOULLI.into_iter().enumerate().map(|(position, number)| (2.0 * (position + 1) as f64, number))
}

fn is_pole(x: Expr) -> Expr {
    x.le(0.0) & x.floor().eq(x)
}

/// For `x >= -0.5`. Below the asymptotic range, the recurrence leads to the series around 2, which keeps
/// the zeros at 1 and 2 exact.
fn lgamma_of_right_half(x: Expr) -> Expr {
    let whole = x.round();
    let part = x - whole;
    let near_two = part * chebyshev(part + part, series::LGAMMA);
    let factor = |k: u8| x.like(1.0).unless(whole.gt(f64::from(k)), part + f64::from(k));
    let above = near_two + (3..ASYMPTOTIC).fold(factor(2), |product, k| product * factor(k)).ln();
    let near_one = near_two - part.ln_1p();
    let small = above.unless(whole.eq(1.0), near_one).unless(whole.eq(0.0), near_one - x.abs().ln());

    let inverse = 1.0 / x;
    let tail =
        inverse * polynomial(inverse * inverse, bernoulli().map(|(n, number)| number / (n * (n - 1.0))));
    let stirling = (x - 0.5).mul_add(x.ln() - 1.0, tail + 0.5 * ((2.0 * PI).ln() - 1.0));
    small.unless(x.ge(f64::from(ASYMPTOTIC)), stirling)
}

pub fn lgamma(x: Expr) -> Expr {
    let is_reflected = x.lt(-0.5);
    let right = lgamma_of_right_half(x.unless(is_reflected, -x));
    let reflected = -(((x - x.round()) * PI).sin() * x / PI).abs().ln() - right;
    right.unless(is_reflected, reflected).unless(x.abs().eq(f64::INFINITY), f64::INFINITY)
}

/// Computed as the difference from its value at its positive root, so that it is accurate there too.
pub fn digamma(x: Expr) -> Expr {
    const ROOT: f64 = 1.461_632_144_968_362_2;
    const ROOT_REMAINDER: f64 = 9.549_995_429_965_697e-17;
    let is_reflected = x.lt(0.0);
    let z = x.unless(is_reflected, 1.0 - x);
    let distance = z - ROOT - ROOT_REMAINDER;
    let terms = (0..ASYMPTOTIC).rev().map(f64::from).map(|k| (1.0 / (ROOT + k)) / (z + k));

    // The series is ln(s) - 1/(2s) - sum of B(n) / (n s^n), at s = z + 10 and at s = ROOT + 10.
    let (inverse, shifted_root) = (1.0 / (z + f64::from(ASYMPTOTIC)), ROOT + f64::from(ASYMPTOTIC));
    let (mut at_root, mut slope) = (0.0, z.like(0.0));
    let coefficients =
        bernoulli().rev().flat_map(|(n, number)| [number / n, if n == 2.0 { 0.5 } else { 0.0 }]);
    for coefficient in coefficients {
        at_root = at_root / shifted_root + coefficient;
        slope = slope.mul_add(inverse, at_root);
    }
    let sum = terms.fold(slope * inverse / shifted_root, |sum, term| sum + term);
    let right = sum.mul_add(distance, (distance / shifted_root).ln_1p());

    let reflected = right - PI / ((x - x.round()) * PI).tan();
    right.unless(is_reflected, reflected).unless(x.eq(f64::INFINITY), x).unless(is_pole(x), f64::NAN)
}

/// CHLO's has NaN at every pole. In this one, the sign of a zero says from which side it is met.
pub fn digamma_with_signed_zero(x: Expr) -> Expr {
    digamma(x).unless(x.eq(0.0), x.like(-1.0) / x)
}

/// For `q > 0`, by the Euler-Maclaurin formula.
fn zeta_of_positive<'f>(s: Expr<'f>, q: Expr<'f>) -> Expr<'f> {
    const TERMS: u8 = 16;
    let (exponent, start) = (-s, q + f64::from(TERMS));
    let inverse_square = 1.0 / (start * start);
    let corrections = bernoulli().rev().fold(s.like(0.0), |later, (n, number)| {
        let ratio = (s + (n - 1.0)) * (s + n) * inverse_square / ((n + 1.0) * (n + 2.0));
        later.mul_add(ratio, number)
    });
    let power = start.pow(exponent);
    let edge = (power * (0.5 + corrections * s / (start + start))).unless(power.eq(0.0), 0.0);
    let tail = start.pow(1.0 - s) / (s - 1.0) + edge;
    (0..TERMS).rev().fold(tail, |sum, k| sum + (q + f64::from(k)).pow(exponent))
}

/// The sum of `(q + k)^-s` over `k >= 0`.
pub fn zeta<'f>(s: Expr<'f>, q: Expr<'f>) -> Expr<'f> {
    let (is_negative, is_even) = (q.lt(0.0), (s % 2.0).eq(0.0));
    let positive_terms = zeta_of_positive(s, q.unless(is_negative, q - q.floor()));
    let magnitudes = zeta_of_positive(s, (q.floor() + 1.0) - q) - zeta_of_positive(s, 1.0 - q);
    let sum = positive_terms.unless(is_negative, positive_terms + (-magnitudes).unless(is_even, magnitudes));

    let at_pole = s.like(f64::NAN).unless(is_even, f64::INFINITY);
    let is_undefined = s.lt(1.0) | (q.le(0.0) & s.floor().ne(s));
    sum.unless(is_pole(q), at_pole).unless(is_undefined, f64::NAN).unless(s.eq(1.0), f64::INFINITY)
}

pub fn polygamma<'f>(n: Expr<'f>, x: Expr<'f>) -> Expr<'f> {
    let factorial = lgamma(n + 1.0).exp().round();
    let derivative = (n % 2.0 * 2.0 - 1.0) * factorial * zeta(n + 1.0, x);
    derivative.unless(n.eq(0.0), digamma(x)).unless(n.lt(0.0) | n.floor().ne(n), f64::NAN)
}
