//! Custom calls that mean something to the compiler itself. They print as valid StableHLO.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Attribute, CustomCall, Op, Region, TensorType};

/// The annotation on the reduction that joins the tests of a loop's lanes, if a lane that has finished
/// only waits for the others.
pub const ANY_LANE: &str = "hlox.any_lane";

/// Independent calls of one region, which may run in parallel, effects included.
///
/// An operand of its parameter's type goes whole to every call. Any other has a further first axis,
/// with a row for each call, and so has each result.
#[derive(Clone, Copy)]
pub struct ForEach<'a> {
    pub count: usize,
    pub body: &'a Region,
}

impl<'a> ForEach<'a> {
    pub(crate) const TARGET: &'static str = "hlox.for_each";

    pub fn of(op: &'a Op) -> Option<Self> {
        let Op::CustomCall(call) = op else { return None };
        Self::of_call(call)
    }

    pub(crate) fn of_call(call: &'a CustomCall) -> Option<Self> {
        match (call.target == Self::TARGET, call.config.get("count"), &call.called[..]) {
            (true, Some(&Attribute::Integer(count @ 2..)), [body]) => {
                Some(Self { count: count as usize, body })
            }
            _ => None,
        }
    }

    /// There must be at least two calls.
    pub fn op(self) -> Op {
        let results = self.body.result_types().map(|ty| self.stacked(ty)).collect();
        let mut call = CustomCall::new(Self::TARGET, results);
        call.config.insert("count".into(), Attribute::Integer(self.count as i64));
        call.called.push(self.body.clone());
        call.into()
    }

    /// The type that has a row of type `row` for each call.
    pub fn stacked(self, row: &TensorType) -> TensorType {
        row.with_dims(&[&[self.count], &row.dims[..]].concat())
    }

    /// Whether an operand of this type has a row for each call.
    pub fn divides(self, position: usize, operand: &TensorType) -> bool {
        *operand != self.body.parameter_types()[position]
    }
}

impl CustomCall {
    /// The target that ends the run with the error in its `message`.
    pub const FAIL: &'static str = "hlox.fail";

    /// A call that has no effect, and whose config is an empty dictionary.
    pub fn new(target: &str, results: Vec<TensorType>) -> Self {
        Self {
            target: target.into(),
            config: BTreeMap::new(),
            number_types: BTreeMap::new(),
            results,
            has_side_effect: false,
            api_version: 4,
            operand_layouts: Vec::new(),
            result_layouts: Vec::new(),
            aliases: Vec::new(),
            called: Vec::new(),
        }
    }
}

impl From<CustomCall> for Op {
    fn from(call: CustomCall) -> Self {
        Op::CustomCall(Arc::new(call))
    }
}
