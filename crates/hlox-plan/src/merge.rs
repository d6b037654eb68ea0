//! Joins nests that walk the same points, so that what one computes or loads the other reuses.
//!
//! A nest joins one whose results it reads in place, one that reads the same array, or, as its
//! epilogue, a reduction. Stores that no other task reads are then dropped.

use std::borrow::Cow;

use cranelift_entity::SecondaryMap;
use hlox_ir::Dims;

use crate::axes::common_factors;
use crate::clusters::Clusters;
use crate::order::{Accesses, TaskList};
use crate::task::{BufferList, Buffers, Draft, Task};
use crate::{BufferId, Index, Mode, Nest, VOLATILE, members};

const MAX_COST: usize = 1500;
/// More arrays than this outrun the address registers and the hardware's prefetch streams.
const MAX_BUFFERS: usize = 20;
/// After a reduction of a few rows along the last axis, an epilogue runs on scalars.
const MAX_SCALAR_EPILOGUE_COST: usize = 12;
/// How many earlier users of a buffer are tried.
const CANDIDATES: usize = 3;

/// Returns how many joins it made.
pub(crate) fn merge(draft: &mut Draft) -> usize {
    let accesses = Accesses::of(draft);
    let mut tasks: Vec<_> = draft.tasks.drain(..).map(Some).collect();
    let mut clusters = Clusters::default();
    let mut users = SecondaryMap::<BufferId, TaskList>::new();
    let mut joins = 0;
    for task in 0..tasks.len() {
        clusters.add(&accesses.predecessors[task]);
        let Some(Task::Nest(nest)) = &tasks[task] else { continue };
        let mut candidates = TaskList::new();
        for (buffer, offset) in nest.loads() {
            if offset.axes() == nest.all_axes() {
                candidates.extend(users[buffer].iter().rev().take(CANDIDATES).copied());
                candidates.extend(accesses.writers[buffer].first().copied());
                users[buffer].push(task);
            }
        }
        // Pieces of one array, whose stores may interleave.
        for &buffer in &accesses.writes[task] {
            candidates.extend(users[buffer].last().copied());
            users[buffer].push(task);
        }
        candidates.iter_mut().for_each(|candidate| *candidate = clusters.leader(*candidate));
        candidates.sort_unstable();
        candidates.dedup();
        for &candidate in candidates.iter().rev() {
            let pair = (clusters.leader(candidate), clusters.leader(task));
            let (first, second) = clusters.in_order(pair.0, pair.1);
            if let (Some(Task::Nest(a)), Some(Task::Nest(b))) = (&tasks[first], &tasks[second])
                && first != second
                && let Some(relation) = relate(a, b)
                && clusters.can_join(first, second)
                && let Some(joined) = join(a, b, relation, &draft.buffers)
            {
                clusters.join(first, second);
                tasks[first] = Some(Task::Nest(Box::new(joined)));
                tasks[second] = None;
                joins += 1;
            }
        }
    }
    draft.tasks.extend(tasks.into_iter().flatten());
    drop_unread_stores(draft);
    joins
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Relation {
    SamePoints,
    /// The second nest has a point for each result of the first's reductions.
    Epilogue,
}

fn relate(first: &Nest, second: &Nest) -> Option<Relation> {
    // Scalars need no merging: they end up in the driver's registers.
    if first.points() == 1 || second.mode != Mode::Reduce || first.mode.scatters() {
        return None;
    }
    let is_map = second.serial == 0;
    let relation = if first.points() == second.points() {
        (first.mode == Mode::Reduce || first.mode == Mode::Scan && is_map).then_some(Relation::SamePoints)
    } else {
        let is_vectorised =
            first.mode == Mode::Product || first.has_rows() || !first.is_serial(first.extents.len() - 1);
        let fits = is_map && first.mode != Mode::Scan && first.span(first.parallel()) == second.points();
        let follows =
            second.loads().any(|(buffer, _)| first.stores.iter().any(|store| store.buffer == buffer));
        (fits && follows && (is_vectorised || second.cost() <= MAX_SCALAR_EPILOGUE_COST))
            .then_some(Relation::Epilogue)
    };
    relation.filter(|_| first.cost() + second.cost() <= MAX_COST)
}

fn join(first: &Nest, second: &Nest, relation: Relation, buffers: &Buffers) -> Option<Nest> {
    let second =
        if first.mode == Mode::Product { in_order_of_reading(first, second)? } else { Cow::Borrowed(second) };
    let shared = |nest: &Nest| if relation == Relation::Epilogue { nest.parallel() } else { nest.all_axes() };
    let extents: Dims = members(shared(first)).map(|axis| first.extents[axis]).collect();
    let [own_factors, second_factors] = common_factors(&extents, &second.extents)?;

    let mut factors: Vec<_> = first.extents.iter().map(|&extent| Dims::from_slice(&[extent])).collect();
    members(shared(first)).zip(own_factors).for_each(|(axis, own)| factors[axis] = own);
    let splits = |axis: usize| factors[axis].len() > 1;
    let narrows_tile = |axis: usize| splits(axis) && factors[axis].last() < Some(&32);
    match first.mode {
        Mode::Scan if members(first.serial).any(splits) => return None,
        Mode::Product if members(first.parallel()).next_back().is_some_and(narrows_tile) => return None,
        _ => {}
    }
    let mut joined = if (0..factors.len()).any(splits) { first.split_axes(&factors) } else { first.clone() };

    let mut free = members(shared(&joined));
    let mut serial = 0;
    let place = |(axis, factors): (usize, &Dims)| {
        let parts: Dims = free.by_ref().take(factors.len()).collect();
        parts.iter().for_each(|part| serial |= u64::from(second.is_serial(axis)) << part);
        joined.position(parts)
    };
    let axes: Vec<Index> = second_factors.iter().enumerate().map(place).collect();
    if serial != 0 && joined.serial != 0 && serial != joined.serial {
        return None;
    }
    joined.serial |= serial;
    joined.absorb(&second, &axes, |buffer| buffer);
    is_sound(&joined, buffers).then_some(joined)
}

/// The epilogue with its axes in the order in which it reads the product, which takes in a
/// transposition of any axes but the last.
fn in_order_of_reading<'a>(product: &Nest, epilogue: &'a Nest) -> Option<Cow<'a, Nest>> {
    let (_, offset) =
        epilogue.loads().find(|(buffer, _)| product.stores.iter().any(|store| store.buffer == *buffer))?;
    let mut order: Dims = (0..epilogue.extents.len()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(offset.stride(axis)));
    if order.is_sorted() {
        return Some(Cow::Borrowed(epilogue));
    }
    (order.last() == Some(&(order.len() - 1))).then(|| Cow::Owned(epilogue.permuted(&order)))
}

/// Whether no point needs what another point, or the end of a reduction, produces.
fn is_sound(nest: &Nest, buffers: &Buffers) -> bool {
    let is_stored = |buffer| nest.stores.iter().any(|store| store.buffer == buffer);
    let is_early = |value| nest.exprs[value].axes & VOLATILE == 0;
    let mut touched: BufferList = nest.loads().map(|(buffer, _)| buffer).collect();
    if touched.iter().any(|&buffer| is_stored(buffer)) {
        return false;
    }
    touched.extend(nest.stores.iter().map(|store| store.buffer));
    touched.sort_unstable();
    touched.dedup();
    touched.len() <= MAX_BUFFERS
        && nest
            .reductions
            .iter()
            .all(|own| own.inputs.iter().chain(&own.initial).all(|&value| is_early(value)))
        && nest.stores.iter().all(|store| {
            let in_time = nest.mode == Mode::Scan || nest.is_final(store) || is_early(store.value);
            let in_place = |old| !is_stored(old) && nest.may_overwrite(old, store.buffer);
            in_time
                && store.offset.axes() & VOLATILE == 0
                && buffers[store.buffer].updated().is_none_or(in_place)
        })
}

fn drop_unread_stores(draft: &mut Draft) {
    let mut is_read = SecondaryMap::<BufferId, bool>::new();
    let reads = draft.tasks.iter().flat_map(|task| task.reads(&draft.buffers));
    reads.chain(draft.results.iter().copied()).for_each(|buffer| is_read[buffer] = true);
    draft.tasks.retain_mut(|task| {
        let Task::Nest(nest) = task else { return true };
        let before = nest.stores.len();
        // The results of a scatter may depend on each other.
        let keeps_all = nest.mode.scatters() && nest.stores.iter().any(|store| is_read[store.buffer]);
        nest.stores.retain(|store| keeps_all || is_read[store.buffer]);
        if nest.stores.len() < before {
            if nest.mode == Mode::Reduce && !nest.stores.iter().any(|store| nest.is_final(store)) {
                (nest.reductions, nest.serial) = (Vec::new(), 0);
            }
            **nest = nest.renamed(|buffer| buffer);
        }
        !nest.stores.is_empty()
    });
}
