//! Indices as values.

use hlox_kernel::{BinaryOp, Cast, Condition, Kind, Value};
use hlox_lower::control::advance;
use hlox_lower::elements::real;
use hlox_plan::{Atom, AxisSet, ExprId, Index, members};

use super::{Run, Stage};
use crate::memory::Values;
use crate::thread::Thread;

impl Stage<'_> {
    /// Makes `position`, in row-major order among the points of `axes`, the current one.
    pub(super) fn bind(&mut self, axes: AxisSet, mut position: Value) {
        let outermost = members(axes).next();
        for axis in members(axes).rev() {
            self.coordinates[axis] = position;
            if Some(axis) != outermost {
                [position, self.coordinates[axis]] = self.b.divide(position, self.nest.extents[axis]);
            }
        }
        self.bound |= axes;
    }

    /// The same for a run of `width` points along the last of `axes`.
    pub(super) fn bind_run(&mut self, axes: AxisSet, position: Value, width: usize) {
        self.bind(axes, position);
        if width > 1 {
            self.run = members(axes).next_back().map(|axis| Run { axis, width });
        }
    }

    /// The index at each point of the run.
    pub(super) fn index(&mut self, index: &Index) -> Value {
        let terms = self.terms(index, self.run);
        self.b.binary_int(BinaryOp::Add, terms, index.constant)
    }

    /// The index without its constant, along `run`.
    pub(super) fn terms(&mut self, index: &Index, run: Option<Run>) -> Value {
        let zero = self.number(0);
        index.terms.iter().fold(zero, |sum, (atom, scale)| {
            let value = self.atom(atom, run);
            advance(self.b, sum, value, *scale)
        })
    }

    fn atom(&mut self, atom: &Atom, run: Option<Run>) -> Value {
        match atom {
            &Atom::Axis(axis) => {
                let width = run.filter(|run| run.axis == axis).map_or(1, |run| run.width) as i64;
                let each: Values = (0..width)
                    .map(|step| self.b.binary_int(BinaryOp::Add, self.coordinates[axis], step))
                    .collect();
                self.b.bundle(&each)
            }
            Atom::Quotient(dividend, divisor) | Atom::Remainder(dividend, divisor) => {
                let least = dividend.range(&self.nest.extents).0.div_euclid(*divisor).min(0);
                let terms = self.terms(dividend, run);
                let positive = self.b.binary_int(BinaryOp::Add, terms, dividend.constant - least * divisor);
                let [quotient, remainder] = self.b.divide(positive, *divisor as usize);
                match atom {
                    Atom::Quotient(..) => self.b.binary_int(BinaryOp::Add, quotient, least),
                    _ => remainder,
                }
            }
            &Atom::Clamped { value, max, .. } => self.clamped(value, max),
        }
    }

    fn clamped(&mut self, id: ExprId, max: i64) -> Value {
        let (mut value, is_signed) = (real(self.value(id)), self.element(id).is_signed());
        if self.kind == Kind::I64 {
            value = self.b.cast(if is_signed { Cast::Signed } else { Cast::ZeroExtend }, value, Kind::I64);
        }
        if is_signed {
            value = self.b.binary_int(BinaryOp::Max, value, 0);
        }
        let value = self.b.binary_int(BinaryOp::MinUnsigned, value, max);
        self.b.cast(Cast::Signed, value, self.kind)
    }

    /// Whether `index` lies in `0..extent`.
    pub(super) fn within(&mut self, index: Value, extent: usize) -> Value {
        let most = if self.kind == Kind::I32 { i32::MAX as usize } else { usize::MAX };
        self.b.test(Condition::LtUnsigned, index, extent.min(most))
    }
}
