//! Cuts a function in two at its intrinsics of some kinds.

use hlox_ir::{Function, Node, Region, Value, Values};

use crate::decompose::{build, types_of};
use crate::error::{Error, Result};
use crate::inline::{copy_node, expose_intrinsics, take};
use crate::occurrences::Census;
use crate::slice::Slice;
use crate::{Kind, group};

/// A function `f` in parts. With `(args, carry) = before(x)`, `f(x)` is `after(x, carry, intrinsics(args))`.
#[derive(Clone, Debug)]
pub struct Split {
    pub before: Region,
    /// Nothing but the intrinsics, grouped. Its parameters tell how many of `before`'s results are `args`.
    pub intrinsics: Region,
    pub after: Region,
}

/// Splits `function` at its intrinsics of `kinds`; no kinds means all. Neither half holds one of them,
/// and nothing but a constant is computed in both. It fails if one of them depends on another, or sits in
/// a loop or branch.
pub fn split(function: &Function, kinds: &[Kind]) -> Result<Split> {
    let mut census = Census::new(kinds);
    let function = &*expose_intrinsics(function, &mut census)?;
    let Sides { cuts, early_effects, late_effects } = Sides::of(function, kinds, &mut census)?;
    let parameters: Vec<_> = function.parameters().collect();
    let arguments: Vec<_> = cuts.iter().flat_map(|node| node.operands.iter().copied()).collect();
    let results: Vec<_> = cuts.iter().flat_map(|node| node.results()).collect();

    let early = Slice::new(function, arguments.clone(), &early_effects, |_| true).nodes;
    let is_late = |position: usize| !early.contains(&position) && !is_cut(&function.nodes()[position], kinds);
    let late_effects: Vec<_> = late_effects.into_iter().filter(|&position| is_late(position)).collect();
    let after = Slice::new(function, function.results().to_vec(), &late_effects, is_late);
    let is_early =
        |&value: &Value| function.producer_position(value).is_some_and(|position| early.contains(&position));
    let carry: Vec<_> = after.inputs.iter().copied().filter(is_early).collect();
    let before = Slice::new(function, [&arguments[..], &carry].concat(), &early_effects, |_| true);

    let intrinsics = build(types_of(function, &arguments), |b, mut arguments| {
        let mut results = Values::new();
        for node in &cuts {
            results.extend(copy_node(b, node, take(&mut arguments, node.operands.len()))?);
        }
        Ok(results)
    })?;
    Ok(Split {
        before: before.to_function(&parameters)?,
        intrinsics: group(&intrinsics)?,
        after: after.to_function(&[parameters, carry, results].concat())?,
    })
}

fn is_cut(node: &Node, kinds: &[Kind]) -> bool {
    Kind::of(node).is_some_and(|kind| kind.is_among(kinds))
}

/// The intrinsics to split at, and the positions of the effects on each side.
#[derive(Default)]
struct Sides<'f> {
    cuts: Vec<&'f Node>,
    early_effects: Vec<usize>,
    late_effects: Vec<usize>,
}

impl<'f> Sides<'f> {
    fn of(function: &'f Function, kinds: &[Kind], census: &mut Census) -> Result<Self> {
        let mut sides = Self::default();
        // For each value, a cut that it depends on.
        let mut causes: Vec<Option<&Node>> = vec![None; function.parameters().len()];
        let mut effects_are_late = false;
        for (position, node) in function.nodes().iter().enumerate() {
            let fail = |message: String| Err(Error::new(message).at(&node.location));
            if census.is_within(node) {
                return fail(format!(
                    "cannot split at an intrinsic inside this {}. Use MapReduce form, which runs loops and \
                     branches of stages",
                    name(node)
                ));
            }
            let mut cause = node.operands.iter().find_map(|operand| causes[operand.number()]);
            if is_cut(node, kinds) {
                if let Some(earlier) = cause.replace(node) {
                    return fail(format!(
                        "cannot split at both this {} and the {} at {}, on which it depends. Split at fewer \
                         kinds, or use MapReduce form, which has a stage for each",
                        name(node),
                        name(earlier),
                        earlier.location
                    ));
                }
                sides.cuts.push(node);
            }
            if node.op.has_effect() {
                effects_are_late |= cause.is_some();
                if effects_are_late { &mut sides.late_effects } else { &mut sides.early_effects }
                    .push(position);
            }
            causes.extend(node.results().map(|_| cause));
        }
        Ok(sides)
    }
}

fn name(node: &Node) -> String {
    Kind::of(node).map_or(node.op.name().to_owned(), |kind| format!("fed.{kind}"))
}
