//! Brings sorts into the one form that back ends take: by leading integer operands, ascending.

use hlox_ir::{
    BinaryOp, Direction, ElementType, Function, Op, Region, SortKey, TensorType, UnaryOp, Value, Values,
    canonical_key_count, sort_keys,
};

use super::sorting_network;
use crate::Processor;
use crate::rewriter::Rewriter;

/// What one sort's kernels hold in registers, and take as arguments.
const MAX_GPU_KEYS: usize = 8;
const MAX_GPU_PAYLOADS: usize = 16;

/// The keys of a comparator that has some are computed once, as integers. Any other comparator
/// drives a sorting network.
pub(crate) fn expand(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
    let &Op::Sort { axis, ref comparator, .. } = op else { return None };
    let ty = g.ty(operands[0]);
    if ty.count() == 0 || ty.dims[axis] == 1 {
        return Some(operands.into());
    }
    if let Some(keys) = canonical_key_count(comparator) {
        let is_too_wide = keys > MAX_GPU_KEYS || operands.len() > keys + MAX_GPU_PAYLOADS;
        return (is_too_wide && g.options().processor == Processor::Gpu)
            .then(|| in_parts(g, operands, axis, keys));
    }
    let Some(keys) = sort_keys(comparator) else {
        return Some(sorting_network::sort(g, operands, axis, comparator));
    };
    let mut arrays = integer_keys(g, comparator, &keys, operands);
    let position_of = |&operand: &Value| {
        arrays.iter().position(|&array| array == operand).unwrap_or_else(|| {
            arrays.push(operand);
            arrays.len() - 1
        })
    };
    let positions: Vec<_> = operands.iter().map(position_of).collect();
    let comparator = lexicographic_less(g, &arrays, keys.len());
    let sorted = g.emit(Op::Sort { axis, stable: true, comparator }, &arrays);
    Some(positions.into_iter().map(|position| sorted[position]).collect())
}

/// Stable sorts by a few keys at a time, the least significant first, each of which moves a few operands.
fn in_parts(g: &mut Rewriter, operands: &[Value], axis: usize, keys: usize) -> Values {
    let mut arrays = Values::from(operands);
    for start in (0..keys.max(1)).step_by(MAX_GPU_KEYS).rev() {
        let leading = arrays[start..keys.min(start + MAX_GPU_KEYS)].to_vec();
        for part in arrays.chunks_mut(MAX_GPU_PAYLOADS) {
            let together = [&leading[..], part].concat();
            let comparator = lexicographic_less(g, &together, leading.len());
            part.copy_from_slice(
                &g.emit(Op::Sort { axis, stable: true, comparator }, &together)[leading.len()..],
            );
        }
    }
    arrays
}

fn integer_keys(g: &mut Rewriter, comparator: &Function, keys: &[SortKey], operands: &[Value]) -> Vec<Value> {
    // What only the comparison needs is left dead.
    let arguments: Vec<_> = operands.iter().flat_map(|&operand| [operand; 2]).collect();
    let values = g.elementwise_values(comparator, &arguments);
    let integer_key = |key: &SortKey| {
        let value = values[key.value.number()];
        let ascending =
            if g.element(value).is_float() { float_key(g, value, key.total_order) } else { value };
        if key.descending { g.unary(UnaryOp::Not, ascending) } else { ascending }
    };
    keys.iter().map(integer_key).collect()
}

/// A float's bits order as a signed integer once a negative one's magnitude is flipped.
fn float_key(g: &mut Rewriter, x: Value, total_order: bool) -> Value {
    let (mut x, integer) = match g.element(x).bits() {
        64 => (x, ElementType::I64),
        16 => (x, ElementType::I16),
        _ => (g.convert(x, ElementType::F32), ElementType::I32),
    };
    if !total_order {
        let zero = g.full_like(x, 0);
        let is_zero = g.compare(Direction::Eq, x, zero);
        x = g.select(is_zero, zero, x);
    }
    let (bits, magnitude_bits) = (g.bitcast(x, integer), integer.bits() as i128 - 1);
    let sign = g.binary_with(BinaryOp::ShiftRightArithmetic, bits, magnitude_bits);
    let flip = g.binary_with(BinaryOp::And, sign, (1 << magnitude_bits) - 1);
    g.xor(bits, flip)
}

pub(super) fn lexicographic_less(g: &mut Rewriter, arrays: &[Value], key_count: usize) -> Region {
    let types: Vec<_> =
        arrays.iter().flat_map(|&array| [g.element(array); 2]).map(TensorType::scalar).collect();
    g.region(types, |g, arguments| {
        let never = g.full(ElementType::Bool, &[], 0);
        [arguments[..2 * key_count].rchunks(2).fold(never, |less_in_later_keys, pair| {
            let [less, equal] =
                [Direction::Lt, Direction::Eq].map(|direction| g.compare(direction, pair[0], pair[1]));
            g.select(equal, less_in_later_keys, less)
        })]
    })
}
