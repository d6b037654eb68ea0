//! How wide and how far to unroll a nest's vector loop, and where to cut its loops.

use hlox_plan::{Atom, Expr, Kernel, Nest, Target};

use crate::emitter::Span;

/// Instructions that cutting and unrolling may grow a kernel to.
const CODE_BUDGET: usize = 1000;
/// Below this many instructions executed, a longer loop body gains less than it costs to compile.
const MIN_UNROLLED_WORK: usize = 3000;

/// The points of `axis` in one step of its loop.
pub(crate) fn step(kernel: &Kernel, axis: usize, target: &Target) -> Span {
    let nest = &kernel.nest;
    let extent = nest.extents[axis];
    let tile = kernel.tile_size(axis);
    let divides_tile = |points: usize| tile.is_none_or(|size| size % points == 0);
    let mut lanes =
        nest.lanes(target.vector_bytes).min(extent.next_power_of_two().max(target.fewest_lanes()));
    // A step of whole periods keeps the lanes' indices constant.
    if let Some(period) = nest.period(axis, lanes).filter(|&period| period > lanes && divides_tile(period)) {
        return Span { lanes, active: extent.min(period) };
    }
    while !divides_tile(lanes) {
        lanes /= 2;
    }
    if lanes < target.fewest_lanes() {
        return Span::SCALAR;
    }
    let (vectors, cost) = (extent.div_ceil(lanes), nest.cost());
    let is_patterned = nest
        .indices()
        .any(|index| index.stride(axis).is_none() && index.along(axis, 1 << 20) != index.along(axis, 0));
    if tile.is_none() && vectors <= 4 && (is_patterned || vectors * cost <= 48) {
        return Span { lanes, active: extent };
    }
    let mut parts = wanted_parts(nest, axis, (nest.points() / lanes).saturating_mul(cost), target);
    while parts > 1 && (parts >= 2 * vectors || parts * cost > CODE_BUDGET || !divides_tile(parts * lanes)) {
        parts /= 2;
    }
    Span { lanes, active: extent.min(parts * lanes) }
}

/// Interleaved vectors hide the latency of long chains and of accumulators.
fn wanted_parts(nest: &Nest, axis: usize, work: usize, target: &Target) -> usize {
    let accumulators: usize = nest.reductions.iter().map(|reduction| reduction.initial.len()).sum();
    let cost = nest.cost();
    let wanted = match accumulators {
        0 if work < MIN_UNROLLED_WORK => 1,
        0 if cost < 16 && !target.has_short_vectors() => 2,
        1.. if target.has_short_vectors() && cost <= 8 && work >= MIN_UNROLLED_WORK => 8,
        // Columns are summed in stripes, and wider ones use the memory system better.
        1.. if !nest.is_serial(axis) && cost <= 4 && work >= MIN_UNROLLED_WORK => 8,
        1.. if work < MIN_UNROLLED_WORK && cost > 16 => 1,
        _ => 4,
    };
    let fitting = target.vector_registers / (most_live_values(nest, axis) + accumulators).max(1);
    wanted.min(1 << fitting.max(1).ilog2())
}

/// The most values that vary along `axis` and are needed at once, counting a math function's own.
fn most_live_values(nest: &Nest, axis: usize) -> usize {
    let count = nest.exprs.count();
    let mut last_use: Vec<usize> = (0..count).collect();
    for (id, typed) in nest.exprs.iter() {
        if let Expr::Apply(_, operands) = &typed.expr {
            operands.iter().for_each(|operand| last_use[operand.number()] = id.number());
        }
    }
    nest.stores.iter().for_each(|store| last_use[store.value.number()] = count);
    let mut dying = vec![0; count + 1];
    let (mut live, mut most) = (0, 0);
    for (id, typed) in nest.exprs.iter() {
        if typed.axes >> axis & 1 == 1 {
            live += 1;
            dying[last_use[id.number()]] += 1;
        }
        live -= dying[id.number()];
        most = most.max(live + if nest.exprs.cost(id) > 8 { 2 } else { 0 });
    }
    most
}

/// For each axis, the positions where a pad or concatenation changes sides. Inner axes come first
/// when the code would grow too much.
pub(crate) fn cuts(nest: &Nest, order: &[usize], parts: usize) -> Vec<Vec<usize>> {
    let mut cuts = vec![Vec::new(); nest.extents.len()];
    for (_, typed) in nest.exprs.iter() {
        let Expr::Within(index, extent) = &typed.expr else { continue };
        let [(Atom::Axis(axis), scale)] = index.terms[..] else { continue };
        for edge in [0, *extent] {
            // The first position on the far side of the edge.
            let distance = edge - index.constant;
            let cut = if scale > 0 {
                (distance + scale - 1).div_euclid(scale)
            } else {
                (-distance).div_euclid(-scale) + 1
            };
            cuts[axis].extend((1..nest.extents[axis] as i64).contains(&cut).then_some(cut as usize));
        }
    }
    let mut size = nest.cost() * parts;
    for &axis in order.iter().rev() {
        cuts[axis].sort_unstable();
        cuts[axis].dedup();
        let grown = size * (cuts[axis].len() + 1);
        // Cutting must pay for its compilation.
        if grown <= 4 * CODE_BUDGET && nest.points() >= grown * if grown <= CODE_BUDGET { 4 } else { 32 } {
            size = grown
        } else {
            cuts[axis].clear()
        }
    }
    cuts
}
