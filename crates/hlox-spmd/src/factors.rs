//! Which dimensions of an op's arrays run along the same index, and so tend to be sharded alike.

use hlox_ir::{Convolution, Gather, Op, TensorType, other_axes};
use smallvec::{SmallVec, smallvec};

/// A dimension of one of the op's operands or, counting on, of its results. Or a part of one.
#[derive(Clone, Copy)]
pub(crate) struct Member {
    pub array: usize,
    pub dim: usize,
    /// The size of the dimension's more significant parts.
    pub above: usize,
    /// The size of the part, or 0 for all the rest.
    pub size: usize,
}

pub(crate) type Factor = SmallVec<[Member; 3]>;

pub(crate) fn whole(array: usize, dim: usize) -> Member {
    Member { array, dim, above: 1, size: 0 }
}

fn linked(members: impl IntoIterator<Item = (usize, usize)>) -> Factor {
    members.into_iter().map(|(array, dim)| whole(array, dim)).collect()
}

/// Whether a sharding goes through the op unchanged. Such ops decide first where shardings compete.
pub(crate) fn passes_through(op: &Op) -> bool {
    op.is_elementwise() || matches!(op, Op::Reshape { .. } | Op::Transpose { .. } | Op::Concatenate { .. })
}

/// `types` are those of the operands and then, from `result` on, of the results.
pub(crate) fn factors(op: &Op, types: &[&TensorType], result: usize) -> Vec<Factor> {
    let Some(&output) = types.get(result) else { return Vec::new() };
    let rank = output.rank();
    let of_rank = |rank: usize| (0..types.len()).filter(move |&array| types[array].rank() == rank);
    let all_along = |dim: usize| linked(of_rank(rank).map(|array| (array, dim)));
    let equal_along = |dim: usize| {
        linked(
            of_rank(rank)
                .filter(|&array| types[array].dims[dim] == output.dims[dim])
                .map(|array| (array, dim)),
        )
    };
    match op {
        Op::Broadcast { axes, .. } => {
            let kept = (0..axes.len()).filter(|&dim| types[0].dims[dim] == output.dims[axes[dim]]);
            kept.map(|dim| linked([(0, dim), (result, axes[dim])])).collect()
        }
        Op::Transpose { permutation } => {
            (0..rank).map(|dim| linked([(0, permutation[dim]), (result, dim)])).collect()
        }
        Op::Reshape { .. } => reshape(&types[0].dims, &output.dims),
        Op::Reduce { axes, .. } => {
            let (inputs, results) = (0..result / 2, result..types.len());
            let kept = other_axes(types[0].rank(), &[axes]).into_iter().enumerate();
            kept.map(|(own, dim)| {
                linked(
                    inputs.clone().map(|array| (array, dim)).chain(results.clone().map(|array| (array, own))),
                )
            })
            .collect()
        }
        Op::Dot { dims, .. } => {
            let batch =
                dims.lhs_batch.iter().zip(&dims.rhs_batch).map(|(&lhs, &rhs)| vec![(0, lhs), (1, rhs)]);
            let rows = dims.lhs_free(types[0].rank()).into_iter().map(|dim| vec![(0, dim)]);
            let columns = dims.rhs_free(types[1].rank()).into_iter().map(|dim| vec![(1, dim)]);
            let kept = batch.chain(rows).chain(columns).enumerate();
            let summed = dims.lhs_contracting.iter().zip(&dims.rhs_contracting);
            kept.map(|(own, members)| linked(members.into_iter().chain([(result, own)])))
                .chain(summed.map(|(&lhs, &rhs)| linked([(0, lhs), (1, rhs)])))
                .collect()
        }
        Op::Convolution(own) => convolution(own),
        Op::Gather(own) => gather(own, types[0], types[1].rank(), [0, 1, result], rank),
        Op::Scatter { dims, .. } => {
            let (count, updates) = (result / 2, types[result - 1]);
            let own = dims.as_gather(rank, &updates.dims);
            let mut factors =
                gather(&own, output, types[count].rank(), [result, count, result - 1], updates.rank());
            factors.extend(
                (0..rank).map(|dim| linked((0..count).chain(result..types.len()).map(|array| (array, dim)))),
            );
            factors
        }
        Op::DynamicSlice { .. }
        | Op::DynamicUpdateSlice
        | Op::TopK { .. }
        | Op::Fft { .. }
        | Op::Collective(_) => (0..rank).map(equal_along).collect(),
        Op::Cholesky { .. } | Op::TriangularSolve(_) => (0..rank).map(equal_along).collect(),
        // Routines for matrices keep the batch. Nothing is known of callbacks, which have a number.
        Op::CustomCall(call) if !call.config.contains_key("id") && result > 0 => {
            let along = |dim: usize| {
                let fits = |&array: &usize| types[array].dims.get(dim) == Some(&types[0].dims[dim]);
                linked((0..types.len()).filter(fits).map(|array| (array, dim)))
            };
            (0..types[0].rank().saturating_sub(2)).map(along).collect()
        }
        Op::CustomCall(_) | Op::RngBitGenerator { .. } | Op::Transfer(_) => Vec::new(),
        _ => (0..rank).map(all_along).collect(),
    }
}

/// Cuts both shapes into common parts, for as long as they have them.
fn reshape(from: &[usize], to: &[usize]) -> Vec<Factor> {
    let shapes = [from, to];
    let (mut dims, mut above, mut done) = ([0; 2], [1; 2], [1_usize; 2]);
    let mut factors = Vec::new();
    while !from.contains(&0) && (0..2).all(|side| dims[side] < shapes[side].len()) {
        let rest = [0, 1].map(|side| shapes[side][dims[side]] / above[side]);
        let size = if done[0] == done[1] { gcd(rest[0], rest[1]) } else { 1 };
        if size > 1 {
            let member = |side: usize| Member { array: side, dim: dims[side], above: above[side], size };
            factors.push(smallvec![member(0), member(1)]);
            (above, done) = (above.map(|own| own * size), done.map(|own| own * size));
        } else {
            let side = usize::from(done[1] * rest[1] < done[0] * rest[0]);
            (dims[side], above[side], done[side]) = (dims[side] + 1, 1, done[side] * rest[side]);
        }
    }
    factors
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn convolution(convolution: &Convolution) -> Vec<Factor> {
    let Convolution { input, kernel, output, feature_groups, batch_groups, .. } = convolution;
    let spatial = input.spatial.iter().zip(&output.spatial);
    let mut factors: Vec<_> = spatial.map(|(&from, &to)| linked([(0, from), (2, to)])).collect();
    factors.push(linked([(1, kernel.batch), (2, output.feature)]));
    factors
        .push(linked([(0, input.batch), (2, if *batch_groups > 1 { output.feature } else { output.batch })]));
    factors.push(linked([
        (0, input.feature),
        if *feature_groups > 1 { (2, output.feature) } else { (1, kernel.feature) },
    ]));
    factors
}

/// The arrays are the one that is indexed, the indices, and the one of `rank` that holds the windows.
fn gather(
    gather: &Gather,
    indexed: &TensorType,
    index_rank: usize,
    arrays: [usize; 3],
    rank: usize,
) -> Vec<Factor> {
    let [source, indices, windows] = arrays;
    let batch = gather.index_axes(index_rank).into_iter().zip(gather.batch_axes(rank)).map(|(dim, own)| {
        let paired = gather.start_indices_batching_dims.iter().position(|&other| other == dim);
        let paired = paired.map(|position| (source, gather.operand_batching_dims[position]));
        linked([(indices, dim), (windows, own)].into_iter().chain(paired))
    });
    let offsets = gather.window_axes().into_iter().zip(&gather.offset_dims);
    let whole = offsets.filter(|&(dim, _)| gather.slice_sizes[dim] == indexed.dims[dim]);
    batch.chain(whole.map(|(dim, &own)| linked([(source, dim), (windows, own)]))).collect()
}
