//! A product as matrices, whose tiles pass through shared memory.

use hlox_ir::{ElementType, OperandPrecision, Precision};
use hlox_kernel::MatrixElement;

use super::MULTIPROCESSORS;
use super::parts::MIN_DEPTH;
use crate::{AxisSet, Elementwise, Expr, ExprId, Mode, Nest, members};

/// A smaller product is over before a tile would be filled.
const MIN_TILED_POINTS: usize = 1 << 18;
const MIN_SIDE: usize = 8;
/// With fewer tiles, an ordinary reduction ends sooner, because it has many more threads.
const MIN_BLOCKS: usize = 16;
/// Below this, tensor cores save no time, so nothing is rounded for them.
const MIN_ROUGH_POINTS: usize = 1 << 22;
/// From the largest to the smallest.
const TILES: [[usize; 2]; 6] = [[128, 64], [64, 64], [128, 32], [64, 32], [32, 64], [32, 32]];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// The factor that changes from row to row, and the one that changes from column to column.
    pub factors: [ExprId; 2],
    /// The axes of the rows, and of the columns. The other parallel ones are the batch.
    pub sides: [AxisSet; 2],
    pub tile: [usize; 2],
}

impl Matrices {
    /// The columns have the axis along which results are stored, if either side has.
    fn smallest(nest: &Nest) -> Self {
        let mut factors = [0, 1].map(|side| nest.reductions[0].inputs[side]);
        let mut sides = [1, 0].map(|other| nest.parallel() & !nest.exprs[factors[other]].axes);
        sides[1] &= !sides[0];
        if members(sides[0]).any(|axis| nest.stores[0].offset.stride(axis) == Some(1)) {
            factors.reverse();
            sides.reverse();
        }
        Self { factors, sides, tile: TILES[TILES.len() - 1] }
    }

    /// The largest tile that is mostly used and still leaves a block for each multiprocessor.
    pub(super) fn choose(nest: &Nest) -> Self {
        let smallest = Self::smallest(nest);
        let is_wide = nest.exprs[nest.reductions[0].initial[0]].element.bytes() > 4;
        let suits = |own: &Self| {
            let tiles = own.tiles(nest);
            let covered = tiles[1] * own.tile[0] * tiles[2] * own.tile[1];
            let is_used = 3 * covered <= 4 * nest.span(own.sides[0] | own.sides[1]);
            is_used && tiles.iter().product::<usize>() >= MULTIPROCESSORS && !(is_wide && own.tile[0] > 64)
        };
        TILES.into_iter().map(|tile| Self { tile, ..smallest }).find(suits).unwrap_or(smallest)
    }

    pub fn batch(&self, nest: &Nest) -> AxisSet {
        nest.parallel() & !(self.sides[0] | self.sides[1])
    }

    /// How many tiles there are along the batch, the rows and the columns.
    pub fn tiles(&self, nest: &Nest) -> [usize; 3] {
        let along = |side: usize| nest.span(self.sides[side]).div_ceil(self.tile[side]);
        [nest.span(self.batch(nest)), along(0), along(1)]
    }
}

pub(crate) fn is_tiled(nest: &Nest) -> bool {
    if nest.mode != Mode::Product || nest.points() < MIN_TILED_POINTS {
        return false;
    }
    let smallest = Matrices::smallest(nest);
    let blocks = smallest.tiles(nest).iter().product::<usize>() * nest.span(nest.serial).div_ceil(MIN_DEPTH);
    smallest.sides.into_iter().chain([nest.serial]).all(|axes| nest.span(axes) >= MIN_SIDE)
        && blocks >= MIN_BLOCKS
}

/// Whether a product's `f32` factors may be rounded to the 10 bits of fraction that tensor cores take.
pub fn allows_tf32(precision: &Precision) -> bool {
    match &precision.algorithm {
        Some(algorithm) => algorithm.contains("tf32") && algorithm.contains("num_primitive_operations = 1"),
        None => !precision.operands.contains(&OperandPrecision::Highest),
    }
}

/// Whether a product's `f32` factors may be rounded to TF32, and gain by it.
pub(crate) fn has_rough_factors(nest: &Nest, precision: &Precision) -> bool {
    let is_single = |&factor: &ExprId| nest.exprs[factor].element == ElementType::F32;
    allows_tf32(precision)
        && is_tiled(nest)
        && nest.points() >= MIN_ROUGH_POINTS
        && nest.reductions[0].inputs.iter().all(is_single)
        && matrix_element(nest).is_none()
}

/// The form in which tensor cores can take both factors exactly.
pub fn matrix_element(nest: &Nest) -> Option<MatrixElement> {
    let form = |factor: ExprId| match &nest.exprs[factor].expr {
        _ if nest.exprs[factor].element != ElementType::F32 => None,
        Expr::Apply(Elementwise::ReducePrecision(8, 10), _) => Some(MatrixElement::Tf32),
        Expr::Apply(Elementwise::Convert(_), narrow) => match nest.exprs[narrow[0]].element {
            ElementType::F16 => Some(MatrixElement::F16),
            ElementType::I8 | ElementType::U8 | ElementType::BF16 => Some(MatrixElement::Bf16),
            element => (element.is_float() && element.bits() <= 8 && element != ElementType::F8E8M0FNU)
                .then_some(MatrixElement::Bf16),
        },
        _ => None,
    };
    let [left, right] = [0, 1].map(|side| form(nest.reductions[0].inputs[side]));
    if left? == right? { left } else { Some(MatrixElement::Tf32) }
}
