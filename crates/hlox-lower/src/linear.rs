//! Indices as the generated code sees them.
//!
//! What differs from lane to lane stays a table of constants for as long as it can, since that is
//! what lets loads and stores be contiguous or shuffled rather than gathered.

use hlox_ir::Direction;
use hlox_kernel::{BinaryOp, Cast, Condition, Kind, Value};
use hlox_plan::{Atom, Elementwise, Expr, ExprId, Index};
use smallvec::{SmallVec, smallvec};

use crate::control::advance;
use crate::elements::real;
use crate::emitter::Emitter;

/// `value * scale`. The value is a scalar `I64`, or a vector of the emitter's index kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Term {
    pub value: Value,
    pub scale: i64,
    /// Bounds on the value, and a number that divides it.
    pub low: i64,
    pub high: i64,
    pub multiple: i64,
}

#[derive(Clone)]
pub(crate) struct Linear {
    /// In order of definition, so that the sum of the outer ones can leave inner loops.
    pub terms: SmallVec<[Term; 4]>,
    /// One constant for each active point, or one for all.
    pub constants: SmallVec<[i64; 1]>,
}

impl Linear {
    pub fn constant(constant: i64) -> Self {
        Self { terms: SmallVec::new(), constants: smallvec![constant] }
    }

    /// A multiple of `multiple` in `low..=high`.
    pub fn variable(value: Value, low: usize, high: usize, multiple: usize) -> Self {
        if low == high {
            return Self::constant(low as i64);
        }
        let term = Term { value, scale: 1, low: low as i64, high: high as i64, multiple: multiple as i64 };
        Self { terms: smallvec![term], constants: smallvec![0] }
    }

    /// This, then the next `count - 1` integers.
    pub fn across(&self, count: usize) -> Self {
        Self { terms: self.terms.clone(), constants: (self.constants[0]..).take(count).collect() }
    }

    pub fn plus(&self, constant: i64) -> Self {
        let mut sum = Linear::constant(constant);
        sum.accumulate(self, 1);
        sum
    }

    pub fn accumulate(&mut self, other: &Linear, factor: i64) {
        self.constants.resize(self.constants.len().max(other.constants.len()), self.constants[0]);
        (0..self.constants.len()).for_each(|point| self.constants[point] += other.at(point) * factor);
        for term in &other.terms {
            match self.terms.binary_search_by_key(&term.value, |own| own.value) {
                Ok(at) => self.terms[at].scale += term.scale * factor,
                Err(at) => self.terms.insert(at, Term { scale: term.scale * factor, ..*term }),
            }
        }
        self.terms.retain(|term| term.scale != 0);
    }

    pub fn at(&self, point: usize) -> i64 {
        self.constants[point.min(self.constants.len() - 1)]
    }

    pub fn has_one_constant(&self) -> bool {
        self.constants.iter().all(|&constant| constant == self.constants[0])
    }

    /// The bounds of the terms' sum.
    fn term_range(&self) -> (i64, i64) {
        self.terms.iter().fold((0, 0), |(low, high), term| {
            let (from, to) = (term.low * term.scale, term.high * term.scale);
            (low + from.min(to), high + from.max(to))
        })
    }

    fn range(&self) -> (i64, i64) {
        let (low, high) = self.term_range();
        let constants = || self.constants.iter().copied();
        (low + constants().min().unwrap_or(0), high + constants().max().unwrap_or(0))
    }

    /// Whether the terms plus `constant` lie in `0..extent`, if that never changes.
    pub fn is_inside(&self, constant: i64, extent: i64) -> Option<bool> {
        let (low, high) = self.term_range();
        let (low, high) = (low + constant, high + constant);
        (low >= 0 && high < extent || high < 0 || low >= extent).then_some(low >= 0 && high < extent)
    }
}

impl Emitter<'_> {
    pub fn linear(&mut self, index: &Index) -> Linear {
        let mut sum = Linear::constant(index.constant);
        for (atom, scale) in &index.terms {
            let part = match atom {
                Atom::Axis(axis) => {
                    sum.accumulate(&self.axes[*axis], *scale);
                    continue;
                }
                Atom::Quotient(dividend, divisor) | Atom::Remainder(dividend, divisor) => {
                    let dividend = self.linear(dividend);
                    let (quotient, remainder) = self.divide(&dividend, *divisor);
                    if matches!(atom, Atom::Quotient(..)) { quotient } else { remainder }
                }
                Atom::Clamped { value, max, .. } => self.clamped(*value, *max),
            };
            sum.accumulate(&part, *scale);
        }
        sum
    }

    /// The quotient, rounded down, and the remainder.
    pub fn divide(&mut self, dividend: &Linear, divisor: i64) -> (Linear, Linear) {
        let mut quotient = Linear::constant(0);
        let mut rest = Linear { terms: SmallVec::new(), constants: dividend.constants.clone() };
        for &term in &dividend.terms {
            let whole = if term.scale % divisor == 0 {
                Term { scale: term.scale / divisor, ..term }
            } else if term.multiple % divisor == 0 {
                let value = self.b.binary_int(BinaryOp::DivideUnsigned, term.value, divisor);
                let [low, high, multiple] = [term.low, term.high, term.multiple].map(|bound| bound / divisor);
                Term { value, low, high, multiple, ..term }
            } else {
                rest.terms.push(term);
                continue;
            };
            quotient.accumulate(&Linear { terms: smallvec![whole], constants: smallvec![0] }, 1);
        }
        if rest.terms.is_empty() {
            let constants = rest.constants.iter().map(|constant| constant.div_euclid(divisor)).collect();
            quotient.accumulate(&Linear { terms: SmallVec::new(), constants }, 1);
            rest.constants.iter_mut().for_each(|constant| *constant = constant.rem_euclid(divisor));
            return (quotient, rest);
        }
        let (low, high) = rest.range();
        let (least, greatest) = (low.div_euclid(divisor), high.div_euclid(divisor));
        let (quotient, rest) = (quotient.plus(least), rest.plus(-least * divisor));
        if least == greatest {
            return (quotient, rest);
        }
        let value = self.materialize(&rest, self.kind_of(&rest));
        let whole = self.b.binary_int(BinaryOp::DivideUnsigned, value, divisor);
        let remainder = advance(self.b, value, whole, -divisor);
        let mut whole = Linear::variable(whole, 0, (greatest - least) as usize, 1);
        whole.accumulate(&quotient, 1);
        (whole, Linear::variable(remainder, 0, divisor as usize - 1, 1))
    }

    fn clamped(&mut self, id: ExprId, max: i64) -> Linear {
        let mut value = real(self.value(id));
        let (ty, is_signed) = (self.b.ty(value), self.element(id).is_signed());
        let kind = if ty.is_vector() { self.index_kind } else { Kind::I64 };
        if ty.kind.bits() < kind.bits() {
            value = self.b.cast(if is_signed { Cast::Signed } else { Cast::ZeroExtend }, value, kind);
        }
        if is_signed {
            value = self.b.binary_int(BinaryOp::Max, value, 0);
        }
        if !self.is_known_at_most(id, max) {
            value =
                self.b.binary_int(if is_signed { BinaryOp::Min } else { BinaryOp::MinUnsigned }, value, max);
        }
        Linear::variable(self.b.cast(Cast::Signed, value, kind), 0, max as usize, 1)
    }

    fn is_known_at_most(&self, id: ExprId, max: i64) -> bool {
        let exprs = &self.nest.exprs;
        self.assumed.iter().any(|&condition| {
            matches!(&exprs[condition].expr, Expr::Apply(Elementwise::Compare(Direction::Le, _), sides)
                if sides[0] == id && exprs[sides[1]].expr == Expr::Constant(max as u128))
        })
    }

    pub fn has_vector_terms(&self, linear: &Linear) -> bool {
        linear.terms.iter().any(|term| self.b.ty(term.value).is_vector())
    }

    pub fn is_uniform(&self, linear: &Linear) -> bool {
        linear.has_one_constant() && !self.has_vector_terms(linear)
    }

    fn kind_of(&self, linear: &Linear) -> Kind {
        if self.is_uniform(linear) { Kind::I64 } else { self.index_kind }
    }

    /// `base` plus the scalar terms, each times `factor`.
    pub fn add_scalar_terms(&mut self, base: Value, linear: &Linear, factor: i64) -> Value {
        linear.terms.iter().fold(base, |sum, term| match self.b.ty(term.value).is_vector() {
            true => sum,
            false => advance(self.b, sum, term.value, term.scale * factor),
        })
    }

    /// The constants and the vector terms.
    pub fn lane_offsets(&mut self, linear: &Linear, kind: Kind) -> Value {
        let span = self.span;
        let mut sum = if linear.has_one_constant() {
            self.b.int(kind, linear.at(0))
        } else {
            let part = |part| {
                self.b.lanes(kind, (0..span.lanes).map(|lane| linear.at(part * span.lanes + lane) as u64))
            };
            let parts: SmallVec<[Value; 4]> = (0..span.parts()).map(part).collect();
            self.b.bundle(&parts)
        };
        for term in &linear.terms {
            if self.b.ty(term.value).is_vector() {
                let value = self.b.cast(Cast::Signed, term.value, kind);
                sum = advance(self.b, sum, value, term.scale);
            }
        }
        sum
    }

    pub fn materialize(&mut self, linear: &Linear, kind: Kind) -> Value {
        let lanes = self.lane_offsets(linear, kind);
        if linear.terms.is_empty() {
            return lanes;
        }
        let zero = self.b.int(Kind::I64, 0);
        let scalar = self.add_scalar_terms(zero, linear, 1);
        let scalar = self.b.cast(Cast::Signed, scalar, kind);
        self.b.add(scalar, lanes)
    }

    /// Whether the index lies in `0..extent`.
    pub fn within(&mut self, linear: &Linear, extent: i64) -> Value {
        let known: Option<Vec<bool>> =
            linear.constants.iter().map(|&constant| linear.is_inside(constant, extent)).collect();
        match known {
            Some(known) if known.iter().all(|&holds| holds == known[0]) => self.b.bool(known[0]),
            Some(known) => {
                let constants = known.into_iter().map(i64::from).collect();
                self.lane_offsets(&Linear { terms: SmallVec::new(), constants }, Kind::Bool)
            }
            None => {
                let kind = self.kind_of(linear);
                let value = self.materialize(linear, kind);
                let limit =
                    self.b.int(kind, if kind == Kind::I32 { extent.min(i32::MAX.into()) } else { extent });
                self.b.compare(Condition::LtUnsigned, value, limit)
            }
        }
    }
}
