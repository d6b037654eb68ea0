//! The checks and probes of self-checking StableHLO files, as host functions.
//!
//! They serve compiled and interpreted runs alike. A check that does not hold fails the run.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use hlox_ir::{Attribute, CustomCall, ElementType, HostFunction, Literal, Op, Scalar, TensorType};

use crate::array::indices;

/// When two elements count as the same. Complex numbers apply the rule to each part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    /// IEEE equality: -0 equals 0, and NaN equals nothing.
    Equal,
    /// The same bits, or both NaN.
    Identical,
    /// Equal, both NaN, or both finite and at most this far apart. Integers must be equal.
    Within(f64),
    /// Both NaN, the same infinity, or so many steps apart among the finite values of their type.
    Ulps { min: u64, max: u64 },
}

impl Rule {
    /// Names the first element that breaks the rule.
    pub fn compare(self, actual: &Literal, expected: &Literal) -> Result<(), String> {
        let ty = actual.ty();
        if ty != expected.ty() {
            return Err(format!("got {ty}, expected {}", expected.ty()));
        }
        let differs =
            |&position: &usize| !self.holds(ty.element, actual.get(position), expected.get(position));
        let mut wrong = (0..ty.count()).filter(differs);
        let Some(position) = wrong.next() else { return Ok(()) };
        let index = indices(&ty.dims).nth(position).unwrap_or_default();
        let (actual, expected, count) = (actual.get(position), expected.get(position), wrong.count() + 1);
        Err(format!(
            "got {actual}, expected {expected} at {index:?} of {ty}; {count} of {} differ",
            ty.count()
        ))
    }

    fn holds(self, element: ElementType, a: Scalar, b: Scalar) -> bool {
        match a {
            Scalar::Bool(_) | Scalar::Integer(_) => a == b,
            Scalar::Float(a) => self.holds_on_floats(element, a, b.to_f64()),
            Scalar::Complex(a) => {
                let (b, real) = (b.to_complex(), element.real());
                self.holds_on_floats(real, a.re, b.re) && self.holds_on_floats(real, a.im, b.im)
            }
        }
    }

    fn holds_on_floats(self, element: ElementType, a: f64, b: f64) -> bool {
        match self {
            Self::Equal => a == b,
            _ if !a.is_finite() || !b.is_finite() => a == b || (a.is_nan() && b.is_nan()),
            Self::Identical => a.to_bits() == b.to_bits(),
            Self::Within(tolerance) => (a - b).abs() <= tolerance,
            Self::Ulps { min, max } => {
                (min..=max).contains(&ordinal(element, a).abs_diff(ordinal(element, b)))
            }
        }
    }
}

/// How many steps a finite float is above zero.
fn ordinal(element: ElementType, value: f64) -> i64 {
    let steps = Scalar::Float(value.abs()).to_bits(element) as i64;
    if value < 0.0 { -steps } else { steps }
}

/// The values that each probe has seen, in order.
type Probes = HashMap<String, Vec<Literal>>;

/// The state of one run of a self-checking program.
#[derive(Clone, Debug, Default)]
pub struct Checks {
    probes: Arc<Mutex<Probes>>,
}

impl Checks {
    pub fn new() -> Self {
        Self::default()
    }

    /// The host function for `op`, if it is a check, a probe or a print.
    pub fn resolve(&self, op: &Op, operands: &[TensorType]) -> Option<Arc<dyn HostFunction>> {
        let Op::CustomCall(call) = op else { return None };
        let action = Action::of(call)?;
        Some(Arc::new(Check {
            action,
            call: call.clone(),
            operands: operands.to_vec(),
            probes: self.probes.clone(),
        }))
    }
}

enum Action {
    Compare(Rule),
    CompareWithProbe { id: String, iteration: u64 },
    Probe { id: String },
    Print,
}

impl Action {
    /// Tolerances that the call does not give are those of the corpus's custom calls.
    fn of(call: &CustomCall) -> Option<Self> {
        let tolerance = |default| match call.config.get("tolerance") {
            Some(&Attribute::Float(bits)) => f64::from_bits(bits),
            _ => default,
        };
        let integer = |name: &str, default| match call.config.get(name) {
            Some(&Attribute::Integer(value)) => value as u64,
            _ => default,
        };
        let id = || match call.config.get("probe_id") {
            Some(Attribute::Bytes(id)) => String::from_utf8_lossy(id).into_owned(),
            _ => String::new(),
        };
        Some(match call.target.as_str() {
            "check.expect_eq" => Self::Compare(Rule::Equal),
            "check.expect_almost_eq" => Self::Compare(Rule::Within(tolerance(0.001))),
            "check.eq" => Self::Compare(Rule::Within(tolerance(0.0001))),
            "check.expect_close" => Self::Compare(Rule::Ulps {
                min: integer("min_ulp_difference", 0),
                max: integer("max_ulp_difference", 3),
            }),
            "check.expect_serialized_eq" => {
                Self::CompareWithProbe { id: id(), iteration: integer("iter", 0) }
            }
            "interpreter.probe" => Self::Probe { id: id() },
            "interpreter.print" => Self::Print,
            _ => return None,
        })
    }
}

struct Check {
    action: Action,
    call: Arc<CustomCall>,
    operands: Vec<TensorType>,
    probes: Arc<Mutex<Probes>>,
}

impl Check {
    /// Gives the value that the call returns, if it has a result.
    fn perform(&self, operands: &[Literal]) -> Result<Literal, String> {
        let mut probes = self.probes.lock().unwrap_or_else(PoisonError::into_inner);
        match (&self.action, operands) {
            (Action::Compare(rule), [actual, expected]) => rule.compare(actual, expected)?,
            (Action::CompareWithProbe { id, iteration }, [expected]) => {
                let saved = probes.get(id).and_then(|values| values.get(*iteration as usize));
                let saved =
                    saved.ok_or_else(|| format!("probe {id:?} has no value for iteration {iteration}"))?;
                Rule::Equal.compare(saved, expected)?;
            }
            (Action::Probe { id }, [value]) => {
                probes.entry(id.clone()).or_default().push(value.clone());
                return Ok(value.clone());
            }
            (Action::Print, _) => operands.iter().for_each(|value| _ = writeln!(io::stdout(), "{value}")),
            _ => return Err(format!("cannot take {} operands", operands.len())),
        }
        Ok(Literal::scalar(ElementType::Bool, Scalar::Bool(true)))
    }
}

impl HostFunction for Check {
    fn call(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), String> {
        let operands: Vec<_> = self
            .operands
            .iter()
            .zip(inputs)
            .map(|(ty, bytes)| Literal::new(ty.clone(), bytes.to_vec()))
            .collect();
        let result = self.perform(&operands).map_err(|reason| format!("{}: {reason}", self.call.target))?;
        for (ty, output) in self.call.results.iter().zip(outputs) {
            if ty != result.ty() {
                return Err(format!("{}: returns {}, not {ty}", self.call.target, result.ty()));
            }
            output.copy_from_slice(&result.bytes());
        }
        Ok(())
    }
}
