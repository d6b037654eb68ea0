//! A builder that tries the walk's rules on each op, and hash-conses the ops that they leave.

use std::mem::{Discriminant, discriminant, replace};
use std::ops::Deref;

use hlox_ir::{
    Annotations, Builder, Function, Node, Op, Region, ShapeError, TensorType, Value, Values, result_types,
};
use smallvec::SmallVec;

use crate::passes::Builtin;
use crate::ranges::Range;
use crate::walk::Walk;
use crate::{Options, control, cse, dce};

/// Gives values to use in place of the results of `op`, or `None`, in which case it has emitted nothing.
///
/// The operands and the op's regions are already rewritten. What a rule emits meets every rule in
/// turn, itself included, so it must only go downhill.
pub type Rule = fn(&mut Rewriter, &Op, &[Value]) -> Option<Values>;

/// How deeply rules may set each other off. It bounds the stack on long chains of views.
const MAX_RULE_DEPTH: usize = 48;

/// A function under construction, readable as one.
pub struct Rewriter<'a> {
    builder: Builder,
    pub(crate) walk: &'a mut Walk,
    identical: cse::Table,
    /// One for each value.
    ranges: Vec<Range>,
    /// The annotations of the node being copied, and the kind of op that inherits them.
    inherited: Option<(Discriminant<Op>, Annotations)>,
    depth: usize,
}

impl<'a> Rewriter<'a> {
    pub(crate) fn new(walk: &'a mut Walk, parameters: impl IntoIterator<Item = TensorType>) -> Self {
        let builder = Builder::new(parameters);
        let ranges = builder.parameter_types().iter().map(|ty| Range::of_type(ty.element)).collect();
        Self { builder, walk, identical: cse::Table::default(), ranges, inherited: None, depth: 0 }
    }

    /// Takes as given the bounds of the parameters, before any op is emitted.
    pub(crate) fn assume(&mut self, ranges: &[Range]) {
        self.ranges.copy_from_slice(ranges);
    }

    pub(crate) fn range(&self, x: Value) -> Range {
        self.ranges[x.number()]
    }

    /// The types that `op` would give, without emitting it.
    pub fn result_types_of(&self, op: &Op, operands: &[Value]) -> SmallVec<[TensorType; 1]> {
        let types: SmallVec<[_; 4]> = operands.iter().map(|&x| self.ty(x)).collect();
        result_types(op, &types).unwrap_or_else(|error| self.reject(&error))
    }

    fn reject(&self, error: &ShapeError) -> ! {
        panic!("a pass made a bad op at {}: {error}", self.builder.location)
    }

    pub fn options(&self) -> &Options {
        &self.walk.options
    }

    /// Adds an op, or whatever the rules make of it.
    ///
    /// # Panics
    /// If the op does not fit its operands, which is a fault in the calling pass.
    pub fn emit(&mut self, op: Op, operands: &[Value]) -> Values {
        let annotations = match &self.inherited {
            Some((kind, annotations)) if *kind == discriminant(&op) => annotations.clone(),
            _ => None,
        };
        self.apply_rules(&op, operands, annotations.is_some())
            .unwrap_or_else(|| self.insert(op, operands, annotations))
    }

    fn apply_rules(&mut self, op: &Op, operands: &[Value], annotated: bool) -> Option<Values> {
        if self.depth == MAX_RULE_DEPTH {
            return None;
        }
        self.depth += 1;
        let results = (0..self.walk.rules.len()).find_map(|position| {
            let rule = self.walk.rules[position];
            let results =
                (rule.takes_annotated || !annotated).then(|| (rule.apply)(self, op, operands))??;
            self.walk.rewrites[rule.pass] += 1;
            Some(results)
        });
        self.depth -= 1;
        results
    }

    fn insert(&mut self, op: Op, operands: &[Value], annotations: Annotations) -> Values {
        if self.walk.runs(Builtin::Cse)
            && let Some(node) = self.identical.find_or_reserve(&self.builder, &op, operands, &annotations)
        {
            self.walk.count(Builtin::Cse, 1);
            return node.results().collect();
        }
        let results =
            self.builder.add_annotated(op, operands, annotations).unwrap_or_else(|error| self.reject(&error));
        for (place, &result) in results.iter().enumerate() {
            let op = &self.nodes()[self.nodes().len() - 1].op;
            self.ranges.push(Range::of_result(self, op, operands, place, self.element(result)));
        }
        results
    }

    /// Emits a node of another function on new operands, with its location and annotations.
    pub fn copy(&mut self, node: &Node, operands: &[Value]) -> Values {
        if let Op::Call(callee) = &node.op
            && self.walk.inlines(callee)
        {
            self.walk.count(Builtin::Inline, 1);
            return self.at(node, |g| g.inline(callee, operands)).into();
        }
        let op = match node.op.regions().is_empty() {
            true => node.op.clone(),
            false => control::mark_lanes(&node.op)
                .as_ref()
                .unwrap_or(&node.op)
                .map_regions(|region| self.walk.region(region)),
        };
        self.emit_for(node, op, operands)
    }

    /// Emits an op that stands for a node of another function.
    pub fn emit_for(&mut self, node: &Node, op: Op, operands: &[Value]) -> Values {
        self.standing_for(node, |g| g.emit(op, operands))
    }

    /// Gives what `build` emits the location of `node`, and ops of its kind its annotations.
    pub fn standing_for<R>(&mut self, node: &Node, build: impl FnOnce(&mut Self) -> R) -> R {
        let inherited =
            node.annotations.is_some().then(|| (discriminant(&node.op), node.annotations.clone()));
        let outer = (replace(&mut self.inherited, inherited), replace(&mut self.depth, 0));
        let built = self.at(node, build);
        (self.inherited, self.depth) = outer;
        built
    }

    /// The ops of JAX's own functions have no location, and so keep that of the call.
    fn at<R>(&mut self, node: &Node, build: impl FnOnce(&mut Self) -> R) -> R {
        if node.location.position().is_none() {
            return build(self);
        }
        let outer = replace(&mut self.builder.location, node.location.clone());
        let built = build(self);
        self.builder.location = outer;
        built
    }

    /// Emits all of `function` on `arguments`, and gives its results.
    pub fn inline(&mut self, function: &Function, arguments: &[Value]) -> Vec<Value> {
        let mut values = Vec::with_capacity(function.value_count());
        values.extend_from_slice(arguments);
        for node in function.nodes() {
            let operands: Values = node.operands.iter().map(|operand| values[operand.number()]).collect();
            values.extend_from_slice(&self.copy(node, &operands));
        }
        function.results().iter().map(|result| values[result.number()]).collect()
    }

    /// Builds a region under the same rules. `body` takes its parameters and gives its results.
    pub fn region<R: AsRef<[Value]>>(
        &mut self,
        parameters: impl IntoIterator<Item = TensorType>,
        body: impl FnOnce(&mut Rewriter, &[Value]) -> R,
    ) -> Region {
        let mut inner = Rewriter::new(self.walk, parameters);
        inner.builder.location = self.builder.location.clone();
        let parameters: Vec<_> = inner.parameters().collect();
        let results = body(&mut inner, &parameters);
        let region = inner.finish(results.as_ref(), true);
        self.walk.adopt(region)
    }

    /// Ends the function; with `sweep`, without the nodes that nothing needs.
    pub fn finish(self, results: &[Value], sweep: bool) -> Region {
        match sweep.then(|| dce::sweep(&self.builder, results)).flatten() {
            Some((region, removed)) => {
                self.walk.count(Builtin::Dce, removed);
                region
            }
            None => self.builder.finish(results),
        }
    }
}

impl Deref for Rewriter<'_> {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.builder
    }
}
