//! The schedule of a product: a register tile of rows by vectors, and blocks that fit the cache.
//!
//! One factor varies along the *column* axis and is read as vectors, usually from a packed panel.
//! The other varies along the *row* axes and is read a scalar at a time, where it lies. The serial
//! axes are the *depth*, and the remaining ones are *outer*. Dots, convolutions and their gradients
//! differ only in how many axes of each kind they have.

use std::cmp::Reverse;

use hlox_ir::Dims;

use crate::schedule::{access_penalty, store_penalty, transposable, transpose_cycles};
use crate::{AxisSet, Expr, ExprId, Index, Nest, Target, Typed, members};

/// Rows that are not evenly spaced take an address register each.
const MAX_ADDRESSED_ROWS: usize = 8;
const MAX_ROWS: usize = 12;
const MAX_BLOCK_ROWS: usize = 600;

/// How the column factor reaches the tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Packing {
    /// Its vectors are contiguous already, and close together or read too seldom to copy.
    InPlace,
    /// It is evaluated into a panel.
    Copied,
    /// It is contiguous along the last depth axis, and is turned by square blocks.
    Transposed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    pub column: usize,
    pub rows: AxisSet,
    /// Which input of the reduction is the column factor.
    pub column_side: usize,
    pub packing: Packing,
    pub lanes: usize,
    pub tile_rows: usize,
    pub tile_vectors: usize,
    /// The serial axes, outermost first.
    pub depth: Dims,
    /// A panel spans `depth_block` steps of `depth[blocked]`, and all of the later axes.
    pub blocked: usize,
    pub depth_block: usize,
    /// A task computes this many rows of one panel's columns.
    pub block_rows: usize,
}

fn load_offset(nest: &Nest, factor: ExprId) -> Option<&Index> {
    match &nest.exprs[factor].expr {
        Expr::Load(_, offset) if members(nest.serial).all(|axis| offset.stride(axis).is_some()) => {
            Some(offset)
        }
        _ => None,
    }
}

/// The best choice of columns, and its cycles.
pub(crate) fn choose(nest: &Nest, target: &Target) -> Option<(Product, f64)> {
    let candidates = members(nest.parallel()).rev().filter_map(|column| with_column(nest, column, target));
    candidates.min_by(|(_, first), (_, second)| first.total_cmp(second))
}

fn with_column(nest: &Nest, column: usize, target: &Target) -> Option<(Product, f64)> {
    let factors = &nest.reductions[0].inputs;
    let varies = |side: usize| nest.exprs[factors[side]].axes >> column & 1 == 1;
    let column_side = (varies(0) != varies(1)).then_some(usize::from(varies(1)))?;
    let factor = factors[column_side];
    let rows = nest.parallel() & !nest.exprs[factor].axes;
    let lanes = target.vector_bytes / nest.exprs[factor].element.bytes();
    let (row_count, vectors) = (nest.span(rows), nest.extents[column].div_ceil(lanes));
    (rows != 0).then_some(())?;

    let offset = load_offset(nest, factor);
    let read =
        offset.and_then(|offset| transposable(nest, offset, column)).filter(|&read| nest.is_serial(read));
    let needed = nest.exprs.reachable([factor]);
    let gathered = |is_for_factor: bool| {
        let penalty = |(id, typed): (ExprId, &Typed)| match &typed.expr {
            Expr::Load(_, offset) if needed[id.number()] == is_for_factor => {
                access_penalty(nest, offset, column, lanes)
            }
            _ => 0.0,
        };
        nest.exprs.iter().map(penalty).sum::<f64>()
    };
    let gathering = gathered(true);
    let (packing, packing_cycles) = match read {
        Some(_) if gathering > transpose_cycles(lanes) => (Packing::Transposed, transpose_cycles(lanes)),
        _ => (Packing::Copied, 0.5 + gathering),
    };

    let mut depth: Dims = members(nest.serial).collect();
    let guide = load_offset(nest, factors[1 - column_side]).or(offset);
    let stride = |axis| guide.and_then(|offset| offset.stride(axis)).map(i64::abs);
    depth.sort_by_key(|&axis| (packing == Packing::Transposed && read == Some(axis), Reverse(stride(axis))));

    // Without a fused multiply-add, each product passes through a register of its own.
    let registers = target.vector_registers - usize::from(!nest.exprs[factor].element.is_float());
    let (tile_rows, tile_vectors, step_cycles) =
        best_tile(row_count, vectors, rows.count_ones() == 1, registers);
    let depth_count = nest.span(nest.serial) as f64;
    let epilogue =
        (2.0 + store_penalty(nest, column, lanes, true) + gathered(false)) * (row_count * vectors) as f64;
    let each = depth_count * (step_cycles + packing_cycles * vectors as f64) + epilogue + 30.0;
    let outer = nest.span(nest.parallel() & !rows & !(1 << column)) as f64;
    let (blocked, depth_block, block_rows) = (0, nest.extents[depth[0]], row_count);
    let product = Product {
        column,
        rows,
        column_side,
        packing,
        lanes,
        tile_rows,
        tile_vectors,
        depth,
        blocked,
        depth_block,
        block_rows,
    };
    Some((product, outer * each))
}

/// The rows and vectors of the tile that covers the output in the fewest cycles per step of depth.
fn best_tile(rows: usize, vectors: usize, evenly_spaced: bool, registers: usize) -> (usize, usize, f64) {
    // Two fused multiply-adds and two loads a cycle, and four cycles from one sum to the next.
    let cycles = |height: usize, width: usize| match width {
        0 => 0.0,
        _ => (0.5 * (height * width) as f64 + 0.1 * (height + width) as f64)
            .max(0.6 * (height + width) as f64)
            .max(4.0),
    };
    let tallest = rows.min(if evenly_spaced { MAX_ROWS } else { MAX_ADDRESSED_ROWS });
    let shapes = (1..=vectors.min(4)).flat_map(|width| (1..=tallest).map(move |height| (height, width)));
    shapes
        .filter(|(height, width)| height * width + width < registers)
        .map(|(height, width)| {
            let across = (vectors / width) as f64 * cycles(height, width) + cycles(height, vectors % width);
            (height, width, rows.div_ceil(height) as f64 * across)
        })
        .min_by(|first, second| first.2.total_cmp(&second.2))
        .unwrap_or((1, 1, f64::INFINITY))
}

impl Product {
    pub fn column_factor(&self, nest: &Nest) -> ExprId {
        nest.reductions[0].inputs[self.column_side]
    }

    pub fn row_factor(&self, nest: &Nest) -> ExprId {
        nest.reductions[0].inputs[1 - self.column_side]
    }

    /// The row factor, if it is not a load that the tile can step through.
    pub(crate) fn awkward_row_factor(&self, nest: &Nest) -> Option<ExprId> {
        Some(self.row_factor(nest)).filter(|&factor| load_offset(nest, factor).is_none())
    }

    pub fn outer(&self, nest: &Nest) -> AxisSet {
        nest.parallel() & !self.rows & !(1 << self.column)
    }

    /// The columns of one panel.
    pub fn width(&self) -> usize {
        self.tile_vectors * self.lanes
    }

    pub fn panels(&self, nest: &Nest) -> usize {
        nest.extents[self.column].div_ceil(self.width())
    }

    pub fn row_blocks(&self, nest: &Nest) -> usize {
        nest.span(self.rows).div_ceil(self.block_rows)
    }

    /// Tasks are numbered by outer position, then block of rows, then panel.
    pub fn tasks(&self, nest: &Nest) -> usize {
        nest.span(self.outer(nest)) * self.row_blocks(nest) * self.panels(nest)
    }

    pub fn is_one_depth_block(&self, nest: &Nest) -> bool {
        self.blocked == 0 && self.depth_block == nest.extents[self.depth[0]]
    }

    /// The bytes of one step of depth in a panel, and of one row of sums.
    pub fn row_bytes(&self, nest: &Nest) -> usize {
        self.width() * nest.exprs[self.column_factor(nest)].element.bytes()
    }

    pub fn panel_bytes(&self, nest: &Nest) -> usize {
        let inner: usize = self.depth[self.blocked + 1..].iter().map(|&axis| nest.extents[axis]).product();
        if self.packing == Packing::InPlace { 0 } else { self.depth_block * inner * self.row_bytes(nest) }
    }

    /// A panel, and after it the sums of one tile, or of the task while they wait for more depth.
    pub fn scratch_bytes(&self, nest: &Nest) -> usize {
        let rows = if self.is_one_depth_block(nest) { self.tile_rows } else { self.block_rows };
        self.panel_bytes(nest) + rows * self.row_bytes(nest)
    }

    pub(crate) fn choose_blocks(&mut self, nest: &Nest, target: &Target) {
        let mut budget = (target.cache_bytes / 4 / self.row_bytes(nest)).clamp(128, 2048);
        self.blocked = self.depth.len() - 1;
        while self.blocked > 0 && nest.extents[self.depth[self.blocked]] <= budget {
            budget /= nest.extents[self.depth[self.blocked]];
            self.blocked -= 1;
        }
        let extent = nest.extents[self.depth[self.blocked]];
        self.depth_block = extent.div_ceil(extent.div_ceil(budget));
        if self.packing == Packing::Transposed && self.blocked + 1 == self.depth.len() {
            self.depth_block = self.depth_block.next_multiple_of(self.lanes).min(extent);
        }

        let tiles = nest.span(self.rows).div_ceil(self.tile_rows);
        if let Some(offset) = load_offset(nest, self.column_factor(nest))
            && offset.stride(self.column) == Some(1)
        {
            let step = offset.stride(self.depth[self.depth.len() - 1]).unwrap_or(0).unsigned_abs() as usize;
            let is_small = nest.span(nest.serial) * step * self.row_bytes(nest) / self.width() <= 32 << 10;
            if tiles <= 2 || step <= self.width() || is_small {
                self.packing = Packing::InPlace;
            }
        }

        // One tile has nothing to gain from a copy.
        let is_natural = nest.lanes(target.vector_bytes) == self.lanes;
        if tiles == 1
            && self.packing == Packing::Copied
            && is_natural
            && self.tile_rows * self.tile_vectors + 2 * self.tile_vectors + 2 <= target.vector_registers
        {
            self.packing = Packing::InPlace;
        }

        // Each block of rows packs its own panel, which costs about as much as this many tiles.
        let packing = match self.packing {
            Packing::InPlace => 0.1,
            Packing::Copied => 0.8,
            Packing::Transposed => 2.0,
        };
        let columns = nest.span(self.outer(nest)) * self.panels(nest);
        let fewest = (tiles * self.tile_rows).div_ceil(MAX_BLOCK_ROWS);
        let time = |blocks: usize| {
            let rounds = (columns * blocks).div_ceil(target.threads) as f64;
            // Half a task is lost on average when one core is slower or late.
            (rounds + if target.threads > 1 { 0.25 } else { 0.0 }) * (tiles.div_ceil(blocks) as f64 + packing)
        };
        let choices = fewest..=tiles.min(fewest + 4 * target.threads);
        let blocks = choices.min_by(|&first, &second| time(first).total_cmp(&time(second))).unwrap_or(fewest);
        self.block_rows = tiles.div_ceil(blocks) * self.tile_rows;
    }
}
