//! The intrinsics, and how they are read from the composites that the importer keeps as annotated calls.

use std::fmt;
use std::str::FromStr;

use hlox_ir::{Function, Node, Op, Region, TensorType, Value};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bail, ensure};

pub(crate) const PREFIX: &str = "hlox.fed.";
pub(crate) const VERSION: &str = "1 : i32";

/// An intrinsic without its attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Broadcast,
    Map,
    Sum,
    NumClients,
    Aggregate,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Broadcast, Self::Map, Self::Sum, Self::NumClients, Self::Aggregate];

    pub fn name(self) -> &'static str {
        match self {
            Self::Broadcast => "broadcast",
            Self::Map => "map",
            Self::Sum => "sum",
            Self::NumClients => "num_clients",
            Self::Aggregate => "aggregate",
        }
    }

    /// The kind of `node`, if it is an intrinsic.
    pub fn of(node: &Node) -> Option<Self> {
        let name = composite_name(node)?;
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Whether the server must wait for every client to get its results.
    pub fn is_aggregation(self) -> bool {
        matches!(self, Self::Sum | Self::Aggregate)
    }

    /// Whether it is one of `kinds`, where an empty list stands for every kind.
    pub fn is_among(self, kinds: &[Self]) -> bool {
        kinds.is_empty() || kinds.contains(&self)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let Some(kind) = Self::ALL.into_iter().find(|kind| kind.name() == name) else {
            bail!("unknown intrinsic `{name}`; expected one of: {}", Self::ALL.map(Self::name).join(", "));
        };
        Ok(kind)
    }
}

/// What the server adds to a differentially private sum. A figure that is computed at run time is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    pub noise_multiplier: Option<f64>,
    pub expected_clients: Option<f64>,
}

/// The functions of an aggregation. Each takes `shared` server values first, and then `state` values `A`.
#[derive(Clone, Debug)]
pub struct Fold {
    pub shared: usize,
    pub state: usize,
    /// `(shared, A, one client's values) -> A`
    pub accumulate: Region,
    /// `(shared, A, A) -> A`
    pub merge: Region,
    /// `(shared, A) -> R`
    pub report: Region,
}

/// An op that relates the server to the clients. Each takes and gives any number of arrays.
#[derive(Clone, Debug)]
pub enum Intrinsic {
    /// Gives each of `clients` every operand.
    Broadcast { clients: usize },
    /// Runs `function` for each of `clients`, on the first `shared` operands and its row of the others.
    Map { clients: usize, shared: usize, function: Region },
    /// Adds up the rows of each operand.
    Sum { noise: Option<Noise> },
    /// How many took part, which is `clients` unless some drop out.
    NumClients { clients: usize },
    /// Operands: the shared values, the zero of `A`, then the clients' values.
    Aggregate(Fold),
}

impl Intrinsic {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Broadcast { .. } => Kind::Broadcast,
            Self::Map { .. } => Kind::Map,
            Self::Sum { .. } => Kind::Sum,
            Self::NumClients { .. } => Kind::NumClients,
            Self::Aggregate(_) => Kind::Aggregate,
        }
    }

    /// Reads a node of `function`, if it is an intrinsic.
    pub fn of(function: &Function, node: &Node) -> Result<Option<Self>> {
        let (Some(kind), Op::Call(decomposition)) = (Kind::of(node), &node.op) else { return Ok(None) };
        let composite = Composite { kind, function, node, decomposition };
        composite.read().map(Some).map_err(|error| error.at(&node.location))
    }
}

fn annotation<'n>(node: &'n Node, name: &str) -> Option<&'n str> {
    node.annotations.as_ref()?.get(name).map(String::as_str)
}

/// The name of one of hlox's composites, without the prefix.
fn composite_name(node: &Node) -> Option<&str> {
    annotation(node, "composite.name")?.trim_matches('"').strip_prefix(PREFIX)
}

struct Composite<'f> {
    kind: Kind,
    function: &'f Function,
    node: &'f Node,
    decomposition: &'f Region,
}

impl Composite<'_> {
    fn read(&self) -> Result<Intrinsic> {
        let (kind, version) = (self.kind, annotation(self.node, "composite.version").unwrap_or_default());
        ensure!(version == VERSION, "fed.{kind} has version {version}, but this hlox reads only {VERSION}");
        Ok(match kind {
            Kind::Broadcast => Intrinsic::Broadcast { clients: self.rows(self.node.results())? },
            Kind::Map => {
                let shared = self.operand_count("shared", 0)?;
                let clients =
                    self.rows(self.node.operands[shared..].iter().copied().chain(self.node.results()))?;
                Intrinsic::Map { clients, shared, function: self.inner("client")? }
            }
            Kind::Sum => Intrinsic::Sum { noise: self.noise() },
            Kind::NumClients => Intrinsic::NumClients { clients: self.cohort() },
            Kind::Aggregate => Intrinsic::Aggregate(self.fold()?),
        })
    }

    /// The size of axis 0 of the first of `values`.
    fn rows(&self, mut values: impl Iterator<Item = Value>) -> Result<usize> {
        match values.next().and_then(|value| self.function.ty(value).dims.first()) {
            Some(&rows) => Ok(rows),
            None => bail!(
                "fed.{} expects client values, which have the clients on axis 0, but has none",
                self.kind
            ),
        }
    }

    /// What the decomposition of `num_clients` returns, or 0 if that is not a plain constant.
    fn cohort(&self) -> usize {
        let result = self.decomposition.results().first();
        result
            .and_then(|&value| self.decomposition.constant(value))
            .map_or(0, |count| count.bits_at(0) as usize)
    }

    /// The text of a scalar attribute, without its quotes or type.
    fn attribute(&self, name: &str) -> Option<&str> {
        let entries = annotation(self.node, "composite.attributes")?.trim_matches(['{', '}']).split(", ");
        let mut pairs = entries.filter_map(|entry| entry.split_once(" = "));
        let (_, value) = pairs.find(|(key, _)| key.trim_matches('"') == name)?;
        value.trim_matches('"').split(" : ").next()
    }

    /// An attribute that counts some of the operands after the first `taken`.
    fn operand_count(&self, name: &str, taken: usize) -> Result<usize> {
        let (text, left) = (self.attribute(name).unwrap_or("0"), self.node.operands.len() - taken);
        match text.parse() {
            Ok(count) if count <= left => Ok(count),
            _ => bail!("fed.{} has {name} = {text}, but only {left} operands to count", self.kind),
        }
    }

    fn noise(&self) -> Option<Noise> {
        let figure = |text: &str| text.parse().ok().filter(|value: &f64| value.is_finite());
        let noise_multiplier = figure(self.attribute("noise_multiplier")?);
        let expected_clients = self.attribute("expected_clients").and_then(figure);
        (noise_multiplier != Some(0.0)).then_some(Noise { noise_multiplier, expected_clients })
    }

    fn fold(&self) -> Result<Fold> {
        let shared = self.operand_count("shared", 0)?;
        let state = self.operand_count("state", shared)?;
        let (accumulate, merge, report) =
            (self.inner("accumulate")?, self.inner("merge")?, self.inner("report")?);
        let zero = || self.node.operands[shared..shared + state].iter().map(|&value| self.function.ty(value));
        for (name, function) in [("accumulate", &accumulate), ("merge", &merge)] {
            ensure!(
                function.result_types().eq(zero()),
                "fed.aggregate's {name} returns {}, but its zero is {}. Convert the result to the zero's \
                 type, or use fed.sum",
                type_list(function.result_types()),
                type_list(zero())
            );
        }
        Ok(Fold { shared, state, accumulate, merge, report })
    }

    /// The decomposition of the composite called `name` within this one's, but not within another of hlox's.
    fn inner(&self, name: &str) -> Result<Region> {
        let (mut pending, mut seen) = (vec![self.decomposition], FxHashSet::default());
        while let Some(region) = pending.pop() {
            for node in region.nodes() {
                match (&node.op, composite_name(node)) {
                    (Op::Call(function), Some(found)) if found == name => return Ok(function.clone()),
                    (_, Some(_)) => {}
                    (op, None) => {
                        pending.extend(op.regions().into_iter().filter(|inner| seen.insert(inner.address())))
                    }
                }
            }
        }
        bail!("the decomposition of fed.{} has no composite {PREFIX}{name}", self.kind)
    }
}

pub(crate) fn type_list<'t>(types: impl IntoIterator<Item = &'t TensorType>) -> String {
    format!("({})", types.into_iter().map(TensorType::to_string).collect::<Vec<_>>().join(", "))
}
