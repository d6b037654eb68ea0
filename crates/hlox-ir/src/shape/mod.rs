//! One shape rule for each op, shared by the builder and the verifier.
//!
//! A label such as `(C2)` in a message is the constraint of that op in the StableHLO specification.

/// Leaves the rule with a message, which is formatted only on failure.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}

mod control;
mod elementwise;
mod indexing;
mod linear;
mod reduction;
mod views;

use smallvec::{SmallVec, smallvec};

use crate::{ElementType, Function, Op, TensorType};

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 64;
/// The most elements that a tensor may have, counting empty axes as 1, and the bound on every stride,
/// dilation and padding. Sizes in bytes and sums of a few offsets therefore fit an `i64`.
pub const MAX_ELEMENTS: usize = 1 << 56;

/// Why an op cannot take its operands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ShapeError(pub String);

type Types = SmallVec<[TensorType; 1]>;
type Operands<'a> = &'a [&'a TensorType];
type Rule<T = TensorType> = Result<T, String>;

/// The types of the results of `op` on operands of the given types.
pub fn result_types(op: &Op, operands: &[&TensorType]) -> Result<SmallVec<[TensorType; 1]>, ShapeError> {
    let checked = || {
        if !takes_tokens(op) {
            ensure!(operands.iter().all(|ty| ty.element != ElementType::Token), "an operand is a token");
        }
        let types = apply_rule(op, operands)?;
        if !op.is_elementwise() {
            types.iter().try_for_each(within_limits)?;
        }
        Ok(types)
    };
    checked().map_err(|reason| {
        ShapeError(format!("{} of {}: {reason}", op.name(), list(operands.iter().copied())))
    })
}

impl TensorType {
    /// Checks the type against [`MAX_RANK`] and [`MAX_ELEMENTS`]. Sizes of other types may overflow.
    pub fn check(&self) -> Result<(), ShapeError> {
        within_limits(self).map_err(ShapeError)
    }
}

fn takes_tokens(op: &Op) -> bool {
    matches!(
        op,
        Op::Call(_)
            | Op::While { .. }
            | Op::Case(_)
            | Op::Barrier
            | Op::AfterAll
            | Op::CustomCall(_)
            | Op::Transfer(_)
    )
}

fn apply_rule(op: &Op, operands: Operands) -> Rule<Types> {
    let single = match op {
        Op::Constant(literal) => exactly::<0>(operands).map(|_| literal.ty().clone()),
        Op::Iota { ty, axis } => views::iota(ty, *axis, exactly(operands)?),
        Op::Unary(op) => elementwise::unary(*op, exactly(operands)?),
        Op::Binary(op) => elementwise::binary(*op, exactly(operands)?),
        Op::Compare { total_order, .. } => elementwise::compare(*total_order, exactly(operands)?),
        Op::Select => elementwise::select(exactly(operands)?),
        Op::Fma => elementwise::fma(exactly(operands)?),
        Op::Convert(element) => elementwise::convert(*element, exactly(operands)?),
        Op::Bitcast(element) => elementwise::bitcast(*element, exactly(operands)?),
        Op::ReducePrecision { exponent_bits, .. } => {
            elementwise::reduce_precision(*exponent_bits, exactly(operands)?)
        }
        Op::Broadcast { dims, axes } => views::broadcast(dims, axes, exactly(operands)?),
        Op::Reshape { dims } => views::reshape(dims, exactly(operands)?),
        Op::Transpose { permutation } => views::transpose(permutation, exactly(operands)?),
        Op::Reverse { axes } => views::reverse(axes, exactly(operands)?),
        Op::Slice { starts, limits, strides } => views::slice(starts, limits, strides, exactly(operands)?),
        Op::Pad(padding) => views::pad(padding, exactly(operands)?),
        Op::Concatenate { axis } => views::concatenate(*axis, operands),
        Op::DynamicSlice { sizes } => indexing::dynamic_slice(sizes, operands),
        Op::DynamicUpdateSlice => indexing::dynamic_update_slice(operands),
        Op::Gather(gather) => indexing::gather(gather, exactly(operands)?),
        Op::Scatter { dims, combiner } => return indexing::scatter(dims, combiner, operands),
        Op::Reduce { axes, combiner } => return reduction::reduce(axes, combiner, operands),
        Op::ReduceWindow { window, combiner } => return reduction::reduce_window(window, combiner, operands),
        Op::Scan { axis, combiner, .. } => return reduction::scan(*axis, combiner, operands),
        Op::SelectAndScatter { window, select, scatter } => {
            reduction::select_and_scatter(window, select, scatter, exactly(operands)?)
        }
        Op::Sort { axis, comparator, .. } => return reduction::sort(*axis, comparator, operands),
        Op::TopK { k } => return reduction::top_k(*k, exactly(operands)?),
        Op::Dot { dims, element, .. } => linear::dot(dims, *element, exactly(operands)?),
        Op::Convolution(convolution) => linear::convolution(convolution, exactly(operands)?),
        Op::Fft { kind, lengths } => linear::fft(*kind, lengths, exactly(operands)?),
        Op::Cholesky { .. } => linear::cholesky(exactly(operands)?),
        Op::TriangularSolve(solve) => linear::triangular_solve(solve, exactly(operands)?),
        Op::RngBitGenerator { algorithm, ty } => {
            return control::rng_bits(*algorithm, ty, exactly(operands)?);
        }
        Op::Rng { distribution, dims } => control::rng(*distribution, dims, exactly(operands)?),
        Op::Call(callee) => return control::call(callee, operands),
        Op::While { condition, body } => return control::while_loop(condition, body, operands),
        Op::Case(branches) => return control::case(branches, operands),
        Op::Barrier => return Ok(cloned(operands)),
        Op::AfterAll => control::after_all(operands),
        Op::CustomCall(call) => return control::custom_call(call, operands),
        Op::Collective(collective) => return control::collective(collective, operands),
        Op::Transfer(transfer) => return control::transfer(transfer, operands),
        Op::ReplicaId | Op::PartitionId => {
            exactly::<0>(operands).map(|_| TensorType::scalar(ElementType::U32))
        }
    };
    Ok(smallvec![single?])
}

/// Whether axes of these sizes hold at most [`MAX_ELEMENTS`], counting empty ones as 1.
fn is_countable<'a>(sizes: impl IntoIterator<Item = &'a usize>) -> bool {
    sizes.into_iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1))) <= MAX_ELEMENTS
}

fn within_limits(ty: &TensorType) -> Rule<()> {
    ensure!(ty.rank() <= MAX_RANK, "a tensor has {} axes, and the limit is {MAX_RANK}", ty.rank());
    ensure!(is_countable(&ty.dims), "{ty} is past the limit of 2^{} elements", MAX_ELEMENTS.ilog2());
    ensure!(ty.element != ElementType::Token || ty.rank() == 0, "a token has no axes");
    Ok(())
}

fn exactly<'a, const N: usize>(operands: Operands<'a>) -> Rule<[&'a TensorType; N]> {
    operands.try_into().map_err(|_| format!("expected {N} operands"))
}

fn cloned(operands: Operands) -> Types {
    operands.iter().map(|&ty| ty.clone()).collect()
}

/// Whether all axes are below `rank` and none repeats.
fn are_distinct<'a>(axes: impl IntoIterator<Item = &'a usize>, rank: usize) -> bool {
    let mut seen = 0u64;
    axes.into_iter().all(|&axis| {
        let is_new = axis < rank.min(MAX_RANK) && seen >> axis & 1 == 0;
        seen |= u64::from(is_new) << (axis % MAX_RANK);
        is_new
    })
}

fn ascend(axes: &[usize], rank: usize) -> bool {
    axes.is_sorted_by(|a, b| a < b) && axes.last().is_none_or(|&last| last < rank)
}

fn is_scalar(ty: &TensorType, element: ElementType) -> bool {
    ty.element == element && ty.dims.is_empty()
}

fn same_shapes(operands: Operands) -> bool {
    operands.windows(2).all(|pair| pair[0].dims == pair[1].dims)
}

/// Checks that `region` takes and returns scalars of the given types.
fn scalar_signature(
    role: &str,
    region: &Function,
    parameters: impl Iterator<Item = ElementType> + Clone,
    results: impl Iterator<Item = ElementType> + Clone,
) -> Rule<()> {
    let scalar_element = |ty: &TensorType| ty.dims.is_empty().then_some(ty.element);
    let spell =
        |elements: Vec<ElementType>| list(&elements.into_iter().map(TensorType::scalar).collect::<Vec<_>>());
    ensure!(
        region.parameter_types().iter().map(scalar_element).eq(parameters.clone().map(Some))
            && region.result_types().map(scalar_element).eq(results.clone().map(Some)),
        "the {role} has type {} -> {}, and must have {} -> {}",
        list(region.parameter_types()),
        list(region.result_types()),
        spell(parameters.collect()),
        spell(results.collect()),
    );
    Ok(())
}

fn combiner_signature(combiner: &Function, inputs: Operands) -> Rule<()> {
    let elements = inputs.iter().map(|ty| ty.element);
    scalar_signature("combiner", combiner, elements.clone().chain(elements.clone()), elements)
}

/// Types in parentheses, cut short if there are very many.
fn list<'a>(types: impl IntoIterator<Item = &'a TensorType>) -> String {
    const SHOWN: usize = 12;
    let mut types = types.into_iter();
    let mut names: Vec<_> = types.by_ref().take(SHOWN).map(TensorType::to_string).collect();
    names.extend(types.next().map(|_| "...".to_owned()));
    format!("({})", names.join(", "))
}
