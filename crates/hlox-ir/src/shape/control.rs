//! Rules for control flow, random numbers, and ops that reach outside the program.

use smallvec::smallvec;

use super::{Operands, Rule, Types, are_distinct, cloned, combiner_signature, is_scalar, list};
use crate::{
    Collective, CollectiveKind, CustomCall, Dims, ElementType, ForEach, Function, Region, RngAlgorithm,
    RngDistribution, TensorType, Transfer, TransferKind,
};

fn takes(role: &str, region: &Function, operands: Operands) -> Rule<()> {
    let parameters = region.parameter_types();
    ensure!(parameters.iter().eq(operands.iter().copied()), "the {role} takes {}", list(parameters));
    Ok(())
}

pub(super) fn call(callee: &Function, operands: Operands) -> Rule<Types> {
    takes("callee", callee, operands)?;
    Ok(callee.result_types().cloned().collect())
}

pub(super) fn while_loop(condition: &Function, body: &Function, operands: Operands) -> Rule<Types> {
    takes("condition", condition, operands)?;
    takes("body", body, operands)?;
    ensure!(
        matches!(condition.results(), &[result] if is_scalar(condition.ty(result), ElementType::Bool)),
        "the condition returns {}, and must return one boolean scalar (C1)",
        list(condition.result_types())
    );
    let carries = &operands[..body.results().len().min(operands.len())];
    ensure!(
        body.result_types().eq(carries.iter().copied()),
        "the body returns {} (C2)",
        list(body.result_types())
    );
    Ok(cloned(carries))
}

pub(super) fn case(branches: &[Region], operands: Operands) -> Rule<Types> {
    ensure!(!branches.is_empty(), "there must be a branch (C1)");
    ensure!(
        operands.first().is_some_and(|index| is_scalar(index, ElementType::I32)),
        "the index must be an i32 scalar"
    );
    for branch in branches {
        takes("branch", branch, &operands[1..])?;
        ensure!(
            branch.result_types().eq(branches[0].result_types()),
            "one branch returns {} and another {} (C3)",
            list(branches[0].result_types()),
            list(branch.result_types())
        );
    }
    Ok(branches[0].result_types().cloned().collect())
}

pub(super) fn after_all(operands: Operands) -> Rule {
    ensure!(operands.iter().all(|ty| ty.element == ElementType::Token), "the operands must be tokens");
    Ok(TensorType::scalar(ElementType::Token))
}

pub(super) fn rng_bits(algorithm: RngAlgorithm, ty: &TensorType, [state]: [&TensorType; 1]) -> Rule<Types> {
    let longest = if algorithm == RngAlgorithm::ThreeFry { 2 } else { 3 };
    ensure!(
        state.element == ElementType::U64
            && matches!(state.dims[..], [words] if (2..=longest).contains(&words)),
        "the state must be two ui64 words, or three for Philox (C2)"
    );
    ensure!(ty.element.is_integer() || ty.element.is_float(), "cannot generate {ty}");
    Ok(smallvec![state.clone(), ty.clone()])
}

pub(super) fn rng(distribution: RngDistribution, dims: &[usize], [a, b]: [&TensorType; 2]) -> Rule {
    ensure!(a.rank() == 0 && a == b, "the parameters must be scalars of one type (C1)");
    let defined = match distribution {
        RngDistribution::Uniform => !a.element.is_complex(),
        RngDistribution::Normal => a.element.is_float(),
    };
    ensure!(defined, "the distribution is not defined on {} (C2)", a.element);
    Ok(a.with_dims(dims))
}

pub(super) fn custom_call(call: &CustomCall, operands: Operands) -> Rule<Types> {
    layouts(&call.operand_layouts, operands.iter().copied())?;
    layouts(&call.result_layouts, call.results.iter())?;
    for &(result, operand) in &call.aliases {
        ensure!(
            call.results.get(result).is_some_and(|ty| operands.get(operand) == Some(&ty)),
            "result {result} of {} cannot take over operand {operand}",
            call.target
        );
    }
    if call.target == ForEach::TARGET {
        for_each(call, operands)?;
    }
    Ok(call.results.iter().cloned().collect())
}

fn for_each(call: &CustomCall, operands: Operands) -> Rule<()> {
    let each = ForEach::of_call(call).ok_or("it needs one region, and a count of at least 2")?;
    let fits = |(&operand, own): (&&TensorType, &TensorType)| operand == own || *operand == each.stacked(own);
    let parameters = each.body.parameter_types();
    ensure!(
        operands.len() == parameters.len()
            && operands.iter().zip(parameters).all(fits)
            && each.body.result_types().map(|ty| each.stacked(ty)).eq(call.results.iter().cloned()),
        "its types are not {} rows of its region's",
        each.count
    );
    Ok(())
}

fn layouts<'a>(layouts: &[Dims], types: impl ExactSizeIterator<Item = &'a TensorType>) -> Rule<()> {
    ensure!(
        layouts.is_empty() || layouts.len() == types.len(),
        "{} layouts for {} arrays",
        layouts.len(),
        types.len()
    );
    for (layout, ty) in layouts.iter().zip(types) {
        ensure!(
            layout.len() == ty.rank() && are_distinct(layout, ty.rank()),
            "{layout:?} is not a layout of {ty}"
        );
    }
    Ok(())
}

pub(super) fn collective(collective: &Collective, operands: Operands) -> Rule<Types> {
    let Collective { kind, groups, combiner, .. } = collective;
    ensure!(!operands.is_empty(), "there must be an operand");
    let combines = matches!(kind, CollectiveKind::AllReduce | CollectiveKind::ReduceScatter { .. });
    ensure!(combiner.is_some() == combines, "only reductions have a combiner, and they need one");
    if let Some(combiner) = combiner {
        operands.iter().try_for_each(|operand| combiner_signature(combiner, &[operand]))?;
    }
    ensure!(
        !collective.use_global_device_ids || collective.channel.is_some_and(|channel| channel.handle > 0),
        "global device ids need a positive channel id"
    );
    if *kind == CollectiveKind::Permute {
        source_target_pairs(groups)?;
    } else {
        // -1 fills up groups of unequal size.
        let ids = groups.iter().flatten().copied().filter(|&id| id != -1);
        ensure!(are_distinct_ids(ids), "the groups {groups:?} are not of distinct ids");
    }
    operands.iter().map(|operand| exchanged(*kind, operand)).collect()
}

fn source_target_pairs(pairs: &[Vec<i64>]) -> Rule<()> {
    ensure!(
        pairs.iter().all(|pair| pair.len() == 2)
            && (0..2).all(|end| are_distinct_ids(pairs.iter().map(|pair| pair[end]))),
        "{pairs:?} are not pairs of distinct sources and distinct targets"
    );
    Ok(())
}

fn are_distinct_ids(ids: impl Iterator<Item = i64>) -> bool {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.is_sorted_by(|a, b| a < b) && ids.first().is_none_or(|&least| least >= 0)
}

fn exchanged(kind: CollectiveKind, operand: &TensorType) -> Rule {
    let size_of =
        |axis: usize| operand.dims.get(axis).copied().ok_or_else(|| format!("{operand} has no axis {axis}"));
    let mut result = operand.clone();
    match kind {
        CollectiveKind::AllGather { axis, size } => {
            ensure!(size.is_multiple_of(size_of(axis)?), "copies of axis {axis} do not make {size} (C6)");
            result.dims[axis] = size;
        }
        CollectiveKind::ReduceScatter { axis, size } => {
            ensure!(
                size_of(axis)?.is_multiple_of(size),
                "axis {axis} does not split into parts of {size} (C1)"
            );
            result.dims[axis] = size;
        }
        CollectiveKind::AllToAll { split_axis, concat_axis, split_count } => {
            size_of(concat_axis)?;
            ensure!(
                split_count > 0 && size_of(split_axis)?.is_multiple_of(split_count),
                "axis {split_axis} does not split into {split_count} parts (C2, C4)"
            );
            result.dims[split_axis] /= split_count;
            result.dims[concat_axis] = result.dims[concat_axis].saturating_mul(split_count);
        }
        CollectiveKind::AllReduce | CollectiveKind::Permute | CollectiveKind::Broadcast => {}
    }
    Ok(result)
}

pub(super) fn transfer(transfer: &Transfer, operands: Operands) -> Rule<Types> {
    let token = TensorType::scalar(ElementType::Token);
    ensure!(operands.last() == Some(&&token), "the last operand must be a token");
    match transfer.kind {
        TransferKind::Send { .. } | TransferKind::Outfeed { .. } => {
            ensure!(transfer.received.is_empty(), "the only result must be a token");
        }
        TransferKind::Receive { .. } | TransferKind::Infeed { .. } => {
            ensure!(operands.len() == 1, "the only operand must be a token");
        }
    }
    Ok(transfer.received.iter().cloned().chain([token]).collect())
}
