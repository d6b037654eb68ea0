//! Stable sorts and top-k, as merge sorts.
//!
//! Each element becomes an *item*: its keys and its position, packed so that items order as unsigned
//! numbers. A block sorts *tiles* of items in shared memory, which is all that a short row needs. A long
//! row's tiles are then merged in one pass if that is cheap, and otherwise in pairs. Top-k drops all but
//! the first `k` of each merge. The last pass fetches what the items' positions name.

mod emitter;
mod item;
mod merge;
mod operands;
mod rank;
mod tile;

use hlox_ir::{ElementType, Op, TensorType, canonical_key_count};

use crate::routine::{Operand, Pass, Routine, RoutineKernel};
use emitter::{Sink, Source};
use item::Layout;
use tile::Tiling;

/// Positions, and numbers of rows, are computed in 32 bits.
const MAX_COUNT: usize = 1 << 30;
/// The graph passes divide a sort that has more keys.
const MAX_KEYS: usize = 8;
/// Up to about this many comparisons, one pass that ranks each item ends before the launches that merge in pairs.
const MAX_RANK_COMPARISONS: usize = 1 << 27;
const MAX_RANKED_TILES: usize = 64;
/// A tile must shrink by this much for another pass over tiles to beat a whole sort.
const LEAST_SHRINKAGE: usize = 3;

/// What is sorted. Its rows are interleaved, so that the elements of one lie `stride` apart.
struct Problem {
    rows: usize,
    length: usize,
    stride: usize,
    /// How many elements of each row the results have.
    kept: usize,
    layout: Layout,
    inputs: Vec<ElementType>,
    outputs: Vec<Output>,
}

/// What a result holds.
#[derive(Clone, Copy)]
enum Output {
    /// This input, which the items hold.
    Key(usize),
    /// This input, fetched by position.
    Payload(usize),
    Positions,
}

/// The launches that run `op`, if it is a top-k or a sort in the form of [`canonical_key_count`].
pub(crate) fn routine(op: &Op, operands: &[TensorType]) -> Option<Routine> {
    let problem = Problem::new(op, operands)?;
    let mut passes = Passes { problem: &problem, routine: Routine::default(), spare: 0 };
    if problem.rows > 0 && problem.kept > 0 {
        passes.sort();
    }
    Some(passes.routine)
}

impl Problem {
    fn new(op: &Op, operands: &[TensorType]) -> Option<Self> {
        let (inputs, dims): (Vec<_>, _) =
            (operands.iter().map(|ty| ty.element).collect(), &operands.first()?.dims);
        let (axis, kept, layout, outputs) = match *op {
            Op::Sort { axis, ref comparator, .. } => {
                let keys = canonical_key_count(comparator).filter(|&keys| keys <= MAX_KEYS)?;
                let output = |input| if input < keys { Output::Key(input) } else { Output::Payload(input) };
                // Without a payload, nobody can tell equal items apart.
                let layout = Layout::new(&inputs[..keys], (keys < inputs.len()).then_some(dims[axis]), false);
                (axis, dims[axis], layout, (0..inputs.len()).map(output).collect())
            }
            Op::TopK { k } => {
                let layout = Layout::new(&inputs, dims.last().copied(), true);
                (dims.len() - 1, k, layout, vec![Output::Payload(0), Output::Positions])
            }
            _ => return None,
        };
        let (length, stride) = (dims[axis], dims[axis + 1..].iter().product());
        let rows = operands[0].count() / length.max(1);
        (length.max(rows) <= MAX_COUNT).then_some(Self {
            rows,
            length,
            stride,
            kept,
            layout,
            inputs,
            outputs,
        })
    }
}

struct Passes<'a> {
    problem: &'a Problem,
    routine: Routine,
    /// The size of each of the two arrays of items that passes read and write in turn.
    spare: usize,
}

impl Passes<'_> {
    fn sort(&mut self) {
        let problem = self.problem;
        let (mut source, mut length) = (Source::Inputs, problem.length);
        loop {
            let tiling = Tiling::new(problem, length);
            let sink = if tiling.tiles == 1 { Sink::Results } else { Sink::Items };
            if self.spare == 0 && sink == Sink::Items {
                self.spare =
                    (problem.rows * tiling.sorted_length() * problem.layout.bytes()).next_multiple_of(256);
                self.routine.scratch_bytes = 2 * self.spare;
            }
            self.routine.kernels.push(tile::kernel(problem, &tiling, source, sink));
            self.launch(tiling.blocks(problem.rows), 0);
            if sink == Sink::Results {
                return;
            }
            if tiling.kept == tiling.size() {
                return self.merge(&tiling);
            }
            (source, length) = (Source::Items, tiling.sorted_length());
        }
    }

    /// Joins the sorted tiles of whole rows.
    fn merge(&mut self, tiling: &Tiling) {
        let problem = self.problem;
        let comparisons = problem.rows * problem.length * tiling.tiles * tiling.size().ilog2() as usize;
        if tiling.tiles <= MAX_RANKED_TILES && comparisons <= MAX_RANK_COMPARISONS {
            return self.run(rank::kernel(problem, tiling), [0]);
        }
        let runs: Vec<_> =
            (0..tiling.tiles.next_power_of_two().ilog2()).map(|pass| tiling.size() << pass).collect();
        let (&last, earlier) = runs.split_last().expect("there are several tiles");
        if !earlier.is_empty() {
            self.run(merge::kernel(problem, tiling, Sink::Items), earlier.iter().copied());
        }
        self.run(merge::kernel(problem, tiling, Sink::Results), [last]);
    }

    /// Launches a kernel, in so many blocks, for each length of run.
    fn run(&mut self, (kernel, blocks): (RoutineKernel, usize), runs: impl IntoIterator<Item = usize>) {
        self.routine.kernels.push(kernel);
        runs.into_iter().for_each(|run| self.launch(blocks, run));
    }

    /// Launches the latest kernel. Only addresses can be passed, so `run` goes as the distance between two.
    fn launch(&mut self, blocks: usize, run: usize) {
        let inputs = (0..self.problem.inputs.len()).map(Operand::Input);
        let mut arguments: Vec<_> =
            inputs.chain((0..self.problem.outputs.len()).map(Operand::Output)).collect();
        if self.spare > 0 {
            let written = self.routine.passes.len() % 2 * self.spare;
            arguments.extend([self.spare - written, written, written + run].map(Operand::Scratch));
        }
        self.routine.passes.push(Pass { kernel: self.routine.kernels.len() - 1, blocks, arguments });
    }
}
