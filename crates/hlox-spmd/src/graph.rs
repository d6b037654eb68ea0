//! One device's program, with the spread of each value and with collectives spelt as plain ops.

use std::ops::Range;

use hlox_ir::{Annotations, Dims, Location, Op, TensorType};
use smallvec::SmallVec;

use crate::spread::Spread;

/// A value's position in [`Graph::locals`].
pub(crate) type Id = usize;
pub(crate) type Ids = SmallVec<[Id; 4]>;

/// A value as one device sees it.
#[derive(Clone)]
pub(crate) struct Local {
    pub ty: TensorType,
    pub spread: Spread,
    /// The position of its step, unless it is a parameter.
    pub producer: Option<usize>,
}

impl Local {
    pub fn new(ty: TensorType, spread: Spread) -> Self {
        Self { ty, spread, producer: None }
    }

    /// The type that holds it for all devices: with a row for each class, if there are several.
    pub fn stack(&self) -> TensorType {
        let rows = self.spread.varies().then_some(self.spread.classes);
        self.ty.with_dims(&rows.into_iter().chain(self.ty.dims.iter().copied()).collect::<Dims>())
    }
}

pub(crate) enum Work {
    /// Runs once for each class of the step's spread.
    Op(Op, Annotations),
    /// The result's stack is the operand's, in another shape. Only this carries data between devices.
    Restack,
    /// A loop that all devices go through together.
    While { condition: Box<Graph>, body: Box<Graph> },
    /// A branch that all devices take together.
    Case(Vec<Graph>),
}

pub(crate) struct Step {
    pub work: Work,
    pub operands: Ids,
    pub results: Range<Id>,
    /// Uniform for all but an op, since the others act on whole stacks.
    pub spread: Spread,
    pub has_effect: bool,
    pub location: Location,
}

#[derive(Default)]
pub(crate) struct Graph {
    /// The parameters come first.
    pub locals: Vec<Local>,
    pub steps: Vec<Step>,
    pub results: Ids,
}

impl Graph {
    pub fn parameters(&self) -> &[Local] {
        &self.locals[..self.steps.first().map_or(self.locals.len(), |step| step.results.start)]
    }

    pub fn has_effect(&self) -> bool {
        self.steps.iter().any(|step| step.has_effect)
    }
}
