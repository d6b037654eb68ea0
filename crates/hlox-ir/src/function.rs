//! Functions, their nodes and values, and the module that holds the entry point.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cranelift_entity::{EntityRef, entity_impl};
use rustc_hash::{FxHashSet, FxHasher};
use smallvec::SmallVec;

use crate::{BinaryOp, Builder, ElementType, Literal, Location, Op, ShapeError, TensorType};

/// A parameter or a node's result. Numbers are dense and follow the order of definition.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(u32);
entity_impl!(Value, "v");

impl Value {
    /// The value's number, for indexing side tables.
    pub fn number(self) -> usize {
        self.index()
    }
}

pub type Values = SmallVec<[Value; 4]>;

/// Attributes that hlox does not act on, such as shardings, in StableHLO's spelling by name.
/// Two nodes that differ in one are not merged.
pub type Annotations = Option<Arc<BTreeMap<String, String>>>;

/// One use of an op.
#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub operands: Values,
    pub annotations: Annotations,
    pub location: Location,
    pub(crate) first_result: u32,
    pub(crate) result_count: u32,
}

impl Node {
    pub fn result(&self, position: usize) -> Value {
        debug_assert!(position < self.result_count as usize);
        Value(self.first_result + position as u32)
    }

    pub fn results(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        (self.first_result..self.first_result + self.result_count).map(Value)
    }

    /// All that makes two nodes identical.
    pub fn identity(&self) -> (&Op, &[Value], &Annotations) {
        (&self.op, &self.operands, &self.annotations)
    }
}

/// A list of nodes, each after those that define its operands.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub(crate) parameter_count: usize,
    pub(crate) nodes: Vec<Node>,
    pub(crate) results: Vec<Value>,
    pub(crate) types: Vec<TensorType>,
    /// The position of each value's node; `None` for a parameter.
    pub(crate) producers: Vec<Option<u32>>,
}

impl Function {
    pub fn parameters(&self) -> impl DoubleEndedIterator<Item = Value> + ExactSizeIterator + use<> {
        (0..self.parameter_count).map(Value::new)
    }

    pub fn parameter(&self, position: usize) -> Value {
        assert!(position < self.parameter_count);
        Value::new(position)
    }

    pub fn parameter_types(&self) -> &[TensorType] {
        &self.types[..self.parameter_count]
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn results(&self) -> &[Value] {
        &self.results
    }

    pub fn result_types(&self) -> impl ExactSizeIterator<Item = &TensorType> {
        self.results.iter().map(|&value| self.ty(value))
    }

    pub fn value_count(&self) -> usize {
        self.types.len()
    }

    pub fn ty(&self, value: Value) -> &TensorType {
        &self.types[value.index()]
    }

    /// Where in [`Self::nodes`] the value is defined, unless it is a parameter.
    pub fn producer_position(&self, value: Value) -> Option<usize> {
        self.producers[value.index()].map(|position| position as usize)
    }

    pub fn producer(&self, value: Value) -> Option<&Node> {
        self.producer_position(value).map(|position| &self.nodes[position])
    }

    /// The op of a combiner that only applies one to its two arguments, in either order.
    pub fn sole_op(&self) -> Option<BinaryOp> {
        let [node @ Node { op: Op::Binary(op), .. }] = self.nodes() else { return None };
        (node.operands[0] != node.operands[1] && self.results() == [node.result(0)]).then_some(*op)
    }

    /// Whether it has only elementwise ops on single elements, so that it can run on a vector's lanes.
    pub fn is_scalar_arithmetic(&self) -> bool {
        self.nodes().iter().all(|node| {
            let is_free = matches!(node.op, Op::Constant(_) | Op::Reshape { .. } | Op::Broadcast { .. });
            (is_free || node.op.is_elementwise()) && self.ty(node.result(0)).count() == 1
        })
    }

    pub fn constant(&self, value: Value) -> Option<&Literal> {
        match &self.producer(value)?.op {
            Op::Constant(literal) => Some(literal),
            _ => None,
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.parameter_types() == other.parameter_types()
            && self.results == other.results
            && self.nodes.iter().map(Node::identity).eq(other.nodes.iter().map(Node::identity))
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.parameter_types(), &self.results).hash(state);
        self.nodes.iter().for_each(|node| node.identity().hash(state));
    }
}

/// A finished function, shared by the ops that run it. Equality is structural.
#[derive(Clone, Debug)]
pub struct Region(Arc<Finished>);

#[derive(Debug)]
struct Finished {
    function: Function,
    hash: u64,
    has_effect: bool,
    /// Regions of one class are known to be equal. Without that memory, comparing two call graphs
    /// would follow every path through them.
    class: AtomicU64,
}

impl Region {
    pub(crate) fn new(function: Function) -> Self {
        let mut hasher = FxHasher::default();
        function.hash(&mut hasher);
        let has_effect = function.nodes.iter().any(|node| node.op.has_effect());
        static CLASSES: AtomicU64 = AtomicU64::new(0);
        let class = CLASSES.fetch_add(1, Relaxed).into();
        Self(Arc::new(Finished { function, hash: hasher.finish(), has_effect, class }))
    }

    /// The combiner that applies `op` to two scalars.
    pub fn binary(op: BinaryOp, element: ElementType) -> Result<Self, ShapeError> {
        let mut builder = Builder::new([element; 2].map(TensorType::scalar));
        let results = builder.add(Op::Binary(op), &[builder.parameter(0), builder.parameter(1)])?;
        Ok(builder.finish(&results))
    }

    pub fn has_effect(&self) -> bool {
        self.0.has_effect
    }

    /// This region and every one within it at any depth, each once however often it is shared.
    pub fn reachable(&self) -> impl Iterator<Item = &Region> {
        let (mut pending, mut seen) = (vec![self], FxHashSet::default());
        std::iter::from_fn(move || {
            let region = pending.pop()?;
            let inner = region.nodes().iter().flat_map(|node| node.op.regions());
            pending.extend(inner.filter(|inner| seen.insert(inner.address())));
            Some(region)
        })
    }

    /// The same for all clones of one region, and different for any other that is alive.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl Deref for Region {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.0.function
    }
}

impl PartialEq for Region {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.0.class.load(Relaxed), other.0.class.load(Relaxed));
        if ours == theirs {
            return true;
        }
        let is_equal = self.0.hash == other.0.hash && **self == **other;
        if is_equal {
            self.0.class.fetch_min(theirs, Relaxed);
            other.0.class.fetch_min(ours, Relaxed);
        }
        is_equal
    }
}

impl Eq for Region {}

impl Hash for Region {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// A whole program.
#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    pub main: Region,
    /// Pairs of a parameter that the caller gives up and the result, of as many bytes, that takes
    /// over its memory. No parameter or result is in two pairs.
    pub donations: Vec<(usize, usize)>,
}
