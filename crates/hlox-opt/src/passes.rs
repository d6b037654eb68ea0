//! The table of passes.

use crate::rewriter::Rule;
use crate::{
    Optimized, OptionError, Options, complex, control, dots, expand, fold, indexing, noops, one_hot, phases,
    ranges, shuffle, simplify, swap, updates,
};

/// A transformation that can be run by name.
pub struct Pass {
    pub name: &'static str,
    pub description: &'static str,
    /// Whether back ends depend on it, so that it cannot be disabled.
    pub required: bool,
    pub(crate) action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// Part of the walk's own machinery.
    Builtin(Builtin),
    /// Tried on every op that a walk emits, except those with annotations, which it might not keep true.
    Rule(Rule),
    /// Tried on every op. A new op of the same kind inherits the annotations of the one it replaces.
    Lowering(Rule),
    /// Sees the whole simplified program, and returns its number of rewrites.
    Module(fn(&mut Optimized, &Options) -> usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Builtin {
    Inline,
    Cse,
    Dedupe,
    Dce,
}

const fn optional(name: &'static str, action: Action, description: &'static str) -> Pass {
    Pass { name, description, required: false, action }
}

const fn required(name: &'static str, rule: Rule, description: &'static str) -> Pass {
    Pass { name, description, required: true, action: Action::Lowering(rule) }
}

/// Every pass. Rules are tried in this order, and whole-module passes run in it.
#[rustfmt::skip]
pub static PASSES: &[Pass] = &[
    optional("inline", Action::Builtin(Builtin::Inline), "Replace calls by their callees, within a size budget"),
    optional("remove-noops", Action::Rule(noops::remove), "Remove views and conversions that change nothing"),
    optional("fold", Action::Rule(fold::fold), "Evaluate small ops on constants"),
    optional("simplify", Action::Rule(simplify::simplify), "Apply exact identities, merge views and postpone broadcasts"),
    optional("ranges", Action::Rule(ranges::simplify), "Drop tests and narrow arithmetic by the bounds of integers"),
    optional("flip-gather", Action::Rule(indexing::flip_gather), "Gather before broadcasting the indices"),
    optional("index-to-slice", Action::Rule(indexing::to_slices), "Turn gathers and scatters of one block into slices and updates"),
    optional("scatter-to-select", Action::Rule(one_hot::scatter_to_select), "Turn a scatter of one update into each row of a constant into a select"),
    optional("mask-updates", Action::Rule(updates::mask_update), "Move a select between an array and its update into the update"),
    optional("recognize-scans", Action::Lowering(expand::scan::recognize), "Turn full-width reduce_windows into scans"),
    optional("interleave", Action::Rule(expand::scan::interleave), "Turn the sum of two zero-spaced arrays into a view"),
    required("expand-sorts", expand::sort::expand, "Sort by integer keys, or by a network if the comparator has no keys"),
    required("widen-linalg", expand::linalg::widen, "Factorise and solve narrow floats in f32"),
    optional("unroll-linalg", Action::Rule(expand::linalg::unroll), "Write out tiny Cholesky factors and triangular solves"),
    required("expand-rng", expand::rng::expand, "Spell out rng_bit_generator in integer ops"),
    required("expand-select-and-scatter", expand::select_and_scatter::expand, "Spell out the gradient of pooling"),
    required("expand-combiners", expand::combiners::expand, "Reduce or scatter in a loop if the combiner has control flow or arrays"),
    required("order-scatters", expand::scatter::order, "For a GPU, sort the updates of a scatter or match them with its elements"),
    optional("simplify-branches", Action::Rule(control::simplify_branches), "Inline a known branch, and forward results that all branches share"),
    optional("unroll", Action::Rule(control::unroll), "Unroll loops of one trip, or a few trips of elementwise ops"),
    optional("specialize", Action::Rule(control::specialize), "Merge equal carries, and sink constants, broadcasts and bounds into regions"),
    optional("branch-to-select", Action::Rule(control::branch_to_select), "Turn a case with next to nothing in its branches into selects"),
    optional("hoist", Action::Rule(control::hoist), "Move invariant work out of loops"),
    optional("unstack", Action::Rule(control::unstack), "Turn a loop's stack of an invariant into a broadcast"),
    optional("canonicalize-dots", Action::Rule(dots::canonicalize), "Bring dots to the form of batched matrix products"),
    optional("split-complex", Action::Rule(complex::split_product), "Turn a complex dot or convolution into four real ones"),
    optional("split-phases", Action::Rule(phases::split), "Turn a convolution of a dilated input into dense ones, interleaved"),
    optional("cse", Action::Builtin(Builtin::Cse), "Merge identical ops that have no effect"),
    optional("dedupe", Action::Builtin(Builtin::Dedupe), "Merge equal callees and regions"),
    optional("dce", Action::Builtin(Builtin::Dce), "Remove unused ops, loop carries and branch results"),
    optional("swap-dots", Action::Module(swap::swap_dots), "Exchange the operands of a dot whose result is only wanted transposed"),
    optional("shuffle-inputs", Action::Module(shuffle::shuffle_inputs), "Turn strided convolutions over few channels into dense ones over many"),
];

pub(crate) fn find_pass(name: &str) -> Result<&'static Pass, OptionError> {
    let unknown = || OptionError::new("pass", name, PASSES.iter().map(|pass| pass.name));
    PASSES.iter().find(|pass| pass.name == name).ok_or_else(unknown)
}
