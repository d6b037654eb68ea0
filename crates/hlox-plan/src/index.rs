//! Integer expressions over a nest's axes: what views turn into.
//!
//! Simplification uses the axes' extents, so the functions that need ranges take them.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::{ExprId, VOLATILE};

/// Bit `i` stands for axis `i`.
pub type AxisSet = u64;

/// The axes of a set, in ascending order.
pub fn members(set: AxisSet) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..(AxisSet::BITS - set.leading_zeros()) as usize).filter(move |axis| set >> axis & 1 == 1)
}

/// A term that is not itself a sum.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Atom {
    Axis(usize),
    /// Rounds down, for negative dividends too.
    Quotient(Arc<Index>, i64),
    /// Never negative.
    Remainder(Arc<Index>, i64),
    /// An integer from the data, which depends on `axes`, clamped to `0..=max`.
    Clamped {
        value: ExprId,
        max: i64,
        axes: AxisSet,
    },
}

impl Atom {
    pub fn axes(&self) -> AxisSet {
        match self {
            Atom::Axis(axis) => 1 << axis,
            Atom::Quotient(inner, _) | Atom::Remainder(inner, _) => inner.axes(),
            Atom::Clamped { axes, .. } => *axes,
        }
    }

    fn range(&self, extents: &[usize]) -> (i64, i64) {
        match self {
            Atom::Axis(axis) => (0, extents[*axis] as i64 - 1),
            Atom::Quotient(inner, divisor) => {
                let (low, high) = inner.range(extents);
                (low.div_euclid(*divisor), high.div_euclid(*divisor))
            }
            Atom::Remainder(_, divisor) => (0, divisor - 1),
            Atom::Clamped { max, .. } => (0, *max),
        }
    }
}

/// A constant plus multiples of atoms, which are sorted and distinct.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Index {
    pub terms: SmallVec<[(Atom, i64); 2]>,
    pub constant: i64,
}

impl From<Atom> for Index {
    fn from(atom: Atom) -> Self {
        Self { terms: smallvec![(atom, 1)], constant: 0 }
    }
}

impl Index {
    pub fn constant(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constant }
    }

    pub fn axis(axis: usize) -> Self {
        Atom::Axis(axis).into()
    }

    /// The row-major position of `coordinates` in an array of shape `dims`.
    pub fn linearize(coordinates: &[Index], dims: &[usize]) -> Self {
        let mut position = Index::default();
        let mut stride = 1;
        for (coordinate, &size) in coordinates.iter().zip(dims).rev() {
            position.accumulate(coordinate, stride);
            stride *= size as i64;
        }
        position.recombine()
    }

    /// The coordinates of this row-major position in an array of shape `dims`.
    pub fn delinearize(mut self, dims: &[usize], extents: &[usize]) -> Vec<Index> {
        let mut coordinates = vec![Index::default(); dims.len()];
        let Some(first) = dims.iter().position(|&size| size > 1) else { return coordinates };
        for axis in (first + 1..dims.len()).rev() {
            (self, coordinates[axis]) = self.divide(dims[axis] as i64, extents);
        }
        coordinates[first] = self;
        coordinates
    }

    /// `self + other * factor`.
    pub fn plus(mut self, other: &Index, factor: i64) -> Self {
        self.accumulate(other, factor);
        self
    }

    /// `self * factor + constant`.
    pub fn affine(&self, factor: i64, constant: i64) -> Self {
        Index::constant(constant).plus(self, factor)
    }

    fn accumulate(&mut self, other: &Index, factor: i64) {
        self.constant += other.constant * factor;
        for (atom, scale) in &other.terms {
            self.add_term(atom, scale * factor);
        }
    }

    fn add_term(&mut self, atom: &Atom, scale: i64) {
        match self.terms.binary_search_by(|(own, _)| own.cmp(atom)) {
            Ok(at) if self.terms[at].1 == -scale => drop(self.terms.remove(at)),
            Ok(at) => self.terms[at].1 += scale,
            Err(at) if scale != 0 => self.terms.insert(at, (atom.clone(), scale)),
            Err(_) => {}
        }
    }

    /// The least and the greatest value.
    pub fn range(&self, extents: &[usize]) -> (i64, i64) {
        self.terms.iter().fold((self.constant, self.constant), |(low, high), (atom, scale)| {
            let (from, to) = atom.range(extents);
            let (from, to) = (from * scale, to * scale);
            (low + from.min(to), high + from.max(to))
        })
    }

    pub fn axes(&self) -> AxisSet {
        self.terms.iter().fold(0, |set, (atom, _)| set | atom.axes())
    }

    /// How much a step along `axis` adds, if that is the same everywhere.
    pub fn stride(&self, axis: usize) -> Option<i64> {
        let mut stride = 0;
        for (atom, scale) in &self.terms {
            match atom {
                Atom::Axis(own) if *own == axis => stride = *scale,
                // An accumulator differs from point to point, though it names no axis.
                _ if atom.axes() & (1 << axis | VOLATILE) != 0 => return None,
                _ => {}
            }
        }
        Some(stride)
    }

    /// The value where `axis` is `position`, and every other axis and datum is 0.
    pub fn along(&self, axis: usize, position: i64) -> i64 {
        let value = |atom: &Atom| match atom {
            Atom::Axis(own) if *own == axis => position,
            Atom::Quotient(inner, divisor) => inner.along(axis, position).div_euclid(*divisor),
            Atom::Remainder(inner, divisor) => inner.along(axis, position).rem_euclid(*divisor),
            Atom::Axis(_) | Atom::Clamped { .. } => 0,
        };
        self.constant + self.terms.iter().map(|(atom, scale)| value(atom) * scale).sum::<i64>()
    }

    /// Visits every atom, at any depth.
    pub fn for_each_atom(&self, visit: &mut impl FnMut(&Atom)) {
        for (atom, _) in &self.terms {
            visit(atom);
            if let Atom::Quotient(inner, _) | Atom::Remainder(inner, _) = atom {
                inner.for_each_atom(visit);
            }
        }
    }

    /// `(high, low)` with `self == high * unit + low`, where `high` takes the terms that `unit` divides.
    fn split(&self, unit: i64) -> (Index, Index) {
        let mut high = Index::constant(self.constant.div_euclid(unit));
        let mut low = Index::constant(self.constant.rem_euclid(unit));
        for (atom, scale) in &self.terms {
            if scale % unit == 0 {
                high.terms.push((atom.clone(), scale / unit));
            } else {
                low.terms.push((atom.clone(), *scale));
            }
        }
        (high, low)
    }

    /// The quotient and remainder by `unit`, if the ranges show that they need no division.
    fn divide_exactly(&self, unit: i64, extents: &[usize]) -> Option<(Index, Index)> {
        let (mut high, mut low) = self.split(unit);
        let (least, greatest) = low.range(extents);
        let carry = least.div_euclid(unit);
        high.constant += carry;
        low.constant -= carry * unit;
        (carry == greatest.div_euclid(unit)).then_some((high, low))
    }

    /// The quotient, rounded down, and the remainder.
    pub fn divide(&self, divisor: i64, extents: &[usize]) -> (Index, Index) {
        if let Some(parts) = self.divide_exactly(divisor, extents) {
            return parts;
        }
        let (whole, rest) = self.split(divisor);
        // Terms that stay below a factor of the divisor cannot reach the quotient.
        for unit in rest.terms.iter().map(|(_, scale)| scale.abs()).filter(|&unit| unit > 1) {
            if divisor % unit == 0
                && let Some((high, low)) = rest.divide_exactly(unit, extents)
            {
                let (quotient, remainder) = high.divide(divisor / unit, extents);
                return (whole.plus(&quotient, 1), low.plus(&remainder, unit));
            }
        }
        let rest = Arc::new(rest);
        (whole.plus(&Atom::Quotient(rest.clone(), divisor).into(), 1), Atom::Remainder(rest, divisor).into())
    }

    /// Turns each `x / c * c + x % c` back into `x`.
    fn recombine(mut self) -> Self {
        let pair = |index: &Index| {
            index.terms.iter().find_map(|(atom, scale)| {
                let Atom::Remainder(inner, divisor) = atom else { return None };
                let quotient = (Atom::Quotient(inner.clone(), *divisor), scale * divisor);
                index.terms.contains(&quotient).then(|| (atom.clone(), *scale, quotient, inner.clone()))
            })
        };
        while let Some((remainder, scale, (quotient, quotient_scale), inner)) = pair(&self) {
            self.add_term(&remainder, -scale);
            self.add_term(&quotient, -quotient_scale);
            self.accumulate(&inner, scale);
        }
        self
    }

    /// Replaces axis `i` by `axes[i]`, and each datum by what `clamp` makes of it and its bound.
    pub fn substitute(
        &self,
        axes: &[Index],
        extents: &[usize],
        clamp: &impl Fn(ExprId, i64) -> Index,
    ) -> Index {
        let mut result = Index::constant(self.constant);
        for (atom, scale) in &self.terms {
            let divide =
                |inner: &Index, divisor| inner.substitute(axes, extents, clamp).divide(divisor, extents);
            match atom {
                Atom::Axis(axis) => result.accumulate(&axes[*axis], *scale),
                Atom::Quotient(inner, divisor) => result.accumulate(&divide(inner, *divisor).0, *scale),
                Atom::Remainder(inner, divisor) => result.accumulate(&divide(inner, *divisor).1, *scale),
                Atom::Clamped { value, max, .. } => result.accumulate(&clamp(*value, *max), *scale),
            }
        }
        result.recombine()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(index: &Index, point: &[i64]) -> i64 {
        let axes: Vec<_> = point.iter().map(|&position| Index::constant(position)).collect();
        index.substitute(&axes, &[], &|_, _| unreachable!()).constant
    }

    #[test]
    fn division_agrees_with_integers_and_stays_in_its_range() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let extents = [rng.usize(1..5), rng.usize(1..7)];
            let index = Index::axis(0)
                .affine(rng.i64(-12..13), rng.i64(-20..20))
                .plus(&Index::axis(1), rng.i64(-3..4));
            let (first, second) = (rng.i64(1..13), rng.i64(1..5));
            let (quotient, remainder) = index.divide(first, &extents);
            let (nested, _) = quotient.divide(second, &extents);
            for point in
                (0..extents[0] * extents[1]).map(|at| [at / extents[1], at % extents[1]].map(|x| x as i64))
            {
                let whole = value(&index, &point);
                assert_eq!(value(&remainder, &point), whole.rem_euclid(first));
                assert_eq!(value(&nested, &point), whole.div_euclid(first * second));
                let (low, high) = nested.range(&extents);
                assert!((low..=high).contains(&value(&nested, &point)));
            }
        }
    }

    #[test]
    fn a_reshape_of_a_dense_array_needs_no_division() {
        let extents = [6, 4, 5];
        let position = Index::linearize(&[0, 1, 2].map(Index::axis), &extents);
        let dims = [4, 10, 3];
        assert_eq!(Index::linearize(&position.clone().delinearize(&dims, &extents), &dims), position);
    }
}
