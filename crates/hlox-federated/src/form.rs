//! MapReduce form: what a driver needs to run a federated program on any number of clients.
//!
//! Saved plans store these types by their fields' names, so a field may be added, with a default, but
//! any other change needs a new format version.

use std::ops::Index;
use std::sync::Arc;

use hlox_ir::{Attribute, Dims, ElementType, Op, Region, TensorType};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::decompose::build;
use crate::inline::{copy_node, inline_with};
use crate::{Kind, Noise, Placement};

/// A federated program as plain functions, none of which has an intrinsic or a client axis, and the
/// order in which to run them. It prints as a summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    pub parameters: Vec<Port>,
    pub results: Vec<Port>,
    /// The only number of clients that it is right for, if there is such a limit.
    pub cohort: Option<usize>,
    /// The slot of each server parameter.
    pub inputs: Vec<Slot>,
    /// Its results are the server's. The clients' come from its last stage.
    pub main: Block,
    /// Whether the program uses the number of clients who take part.
    #[serde(default)]
    pub reads_count: bool,
    /// In program order.
    pub stages: Vec<Stage>,
    /// No two are equal.
    #[serde(skip)]
    pub functions: Vec<Region>,
}

/// One of a form's functions: `form[code]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code(pub usize);

/// Where the driver keeps a server value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot(pub usize);

impl Slot {
    /// Holds the number of clients who have not dropped out, as an `i32`.
    pub const COUNT: Self = Self(0);
}

/// A parameter or result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub placement: Placement,
    /// Without the client axis.
    #[serde(flatten, with = "spelled")]
    pub ty: TensorType,
}

/// Steps to run in order, and where they leave their results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub steps: Vec<Step>,
    pub results: Vec<Slot>,
}

/// One thing for the driver to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub action: Action,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Runs a function on the server.
    Server(Code),
    /// Runs the stage with this number. The inputs are `prepare`'s, and the outputs `update`'s.
    Stage(usize),
    /// Fills `state` from the first inputs, and from `body` while `condition` holds; the outputs get its last
    /// contents. The other inputs are what the blocks read.
    Loop { state: Vec<Slot>, condition: Block, body: Block },
    /// Runs the block that the first input selects, or the last. The other inputs are what the blocks read.
    Branch(Vec<Block>),
}

/// One pass over the clients.
///
/// `C` is what the server sends. It has three parts: values that `work` reads, `rows` arrays of which
/// `work` gets the client's own row, and `shared` values that the aggregations' functions close over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// `(server inputs) -> (C, carry)`
    pub prepare: Code,
    /// `(client data, C without shared) -> (U, client results)`
    pub work: Code,
    /// `(carry) -> A`
    pub zero: Code,
    /// `(shared, A, U) -> A`
    pub accumulate: Code,
    /// `(shared, A, A) -> A`
    pub merge: Code,
    /// `(shared, A) -> R`
    pub report: Code,
    /// `(carry, R) -> server outputs`
    pub update: Code,
    /// The lengths of the parts of `C`.
    pub broadcast: usize,
    pub rows: usize,
    pub shared: usize,
    /// How many of `work`'s results are the program's client results: all of them, or none.
    pub client_results: usize,
    pub aggregations: Vec<Aggregation>,
    /// Whether `C` can depend on a sum with noise.
    pub may_send_noise: bool,
}

impl Stage {
    pub const PHASES: [&str; 7] = ["prepare", "work", "zero", "accumulate", "merge", "report", "update"];

    /// The seven functions by name.
    pub fn phases(&self) -> [(&'static str, Code); 7] {
        let codes =
            [self.prepare, self.work, self.zero, self.accumulate, self.merge, self.report, self.update];
        std::array::from_fn(|phase| (Self::PHASES[phase], codes[phase]))
    }
}

/// A `sum` or `aggregate` of the program, whose results a stage reveals to the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregation {
    pub kind: Kind,
    pub location: String,
    /// The size of the results.
    pub bytes: usize,
    pub noise: Option<Noise>,
    /// Whether its noise is sure to be the same in each run of the plan, or in each round of a loop.
    #[serde(default)]
    pub repeats_noise: bool,
}

impl Index<Code> for Form {
    type Output = Region;

    fn index(&self, code: Code) -> &Region {
        &self.functions[code.0]
    }
}

impl Form {
    /// The ports among `ports` that have this placement.
    pub fn placed(ports: &[Port], placement: Placement) -> impl Iterator<Item = &Port> + Clone {
        ports.iter().filter(move |port| port.placement == placement)
    }

    /// Lifts the limit on the cohort if `other`, which comes from the same program at another size, runs
    /// the same code in the same order.
    pub fn generalize(&mut self, other: &Self) {
        let bare = |form: &Self| {
            let stages = form.stages.iter().map(|stage| Stage { aggregations: Vec::new(), ..stage.clone() });
            let functions = form.functions.iter().map(anonymous).collect();
            Self { cohort: None, stages: stages.collect(), functions, ..form.clone() }
        };
        if self.cohort != other.cohort && bare(self) == bare(other) {
            self.cohort = None;
        }
    }
}

/// The function without the numbers of its calls to Python, which each lowering gives out anew.
fn anonymous(function: &Region) -> Region {
    fn strip(function: &Region, done: &mut FxHashMap<usize, Region>) -> Region {
        if let Some(stripped) = done.get(&function.address()) {
            return stripped.clone();
        }
        let stripped = build(function.parameter_types().to_vec(), |b, arguments| {
            inline_with(b, function, arguments, |b, node, operands| {
                let mut node = node.clone();
                node.op = node.op.map_regions(|region| strip(region, done));
                if let Op::CustomCall(call) = &mut node.op
                    && call.target == "hlox_callback"
                {
                    Arc::make_mut(call).config.insert("id".to_owned(), Attribute::Integer(0));
                }
                copy_node(b, &node, operands)
            })
        });
        done.entry(function.address()).or_insert(stripped.expect("a copy has the same types")).clone()
    }
    strip(function, &mut FxHashMap::default())
}

/// Stores a type as StableHLO's name for its element, and its shape.
mod spelled {
    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::{Deserialize, Dims, ElementType, Serialize, TensorType};

    #[derive(Serialize, Deserialize)]
    struct Spelling {
        element: String,
        shape: Vec<usize>,
    }

    pub fn serialize<S: Serializer>(ty: &TensorType, serializer: S) -> Result<S::Ok, S::Error> {
        Spelling { element: ty.element.to_string(), shape: ty.dims.to_vec() }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TensorType, D::Error> {
        let Spelling { element: name, shape } = Spelling::deserialize(deserializer)?;
        let element = ElementType::named(&name)
            .ok_or_else(|| D::Error::custom(format!("unknown element type {name}")))?;
        Ok(TensorType { element, dims: Dims::from_vec(shape) })
    }
}
