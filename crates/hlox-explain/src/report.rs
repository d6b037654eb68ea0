//! What a report holds. Its parts refer to each other by their positions in its lists.

use serde::Serialize;

/// Where one run of a program spends its time and memory. It prints as a short summary.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The module's name.
    pub name: String,
    /// The instruction set.
    pub target: &'static str,
    pub threads: usize,
    pub peaks: Peaks,
    /// The least time of a run without probes, and the number of those runs.
    pub seconds: f64,
    pub runs: usize,
    /// The time of an ordinary compilation.
    pub compile_seconds: f64,
    pub passes: Vec<Pass>,
    pub memory: Memory,
    /// The last is the program itself.
    pub blocks: Vec<Block>,
    pub items: Vec<Item>,
    pub copies: Vec<Copy>,
    pub lines: Vec<Line>,
    pub listings: Vec<Listing>,
}

/// The most that the machine was measured to do, on all threads.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Peaks {
    /// In `f32`, where a multiply-add is two.
    pub flops_per_second: f64,
    /// Bytes per second on arrays of each size, smallest first.
    pub bandwidths: Vec<(usize, f64)>,
}

/// A step of compilation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pass {
    pub stage: &'static str,
    pub name: &'static str,
    pub seconds: f64,
    pub rewrites: Option<usize>,
}

/// Bytes that are in use throughout a run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Memory {
    pub arguments: usize,
    /// Without those that take over an argument's memory.
    pub results: usize,
    pub constants: usize,
    /// What is set aside for intermediate arrays.
    pub working: usize,
}

/// Items that run one after another: the program, a loop's condition or body, a branch or a function.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Block {
    pub items: Vec<usize>,
    /// The first of the items that run it. All of the block's time counts there.
    pub owner: Option<usize>,
    /// The intermediate arrays.
    pub arrays: Vec<Array>,
    /// For a loop's body: second buffers of carries that trade addresses rather than being copied.
    pub spare_bytes: usize,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Array {
    pub shape: String,
    pub bytes: usize,
    /// The first and last steps of its block that need it.
    pub steps: [usize; 2],
    /// The item that writes it.
    pub item: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    #[default]
    Elementwise,
    Product,
    Reduction,
    Scan,
    Scatter,
    /// Lays an operand out for another kernel.
    Layout,
    Copy,
    /// Work on single numbers, timed as one.
    Scalars,
    /// Called rather than generated: a sort, an FFT, a factorisation or a callback.
    Routine,
    Loop,
    Branch,
    Call,
    /// Runs its block on several parts of the arrays at once.
    Chunks,
}

/// A kernel where it runs, or control flow.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Item {
    pub kind: Kind,
    pub title: String,
    /// The type of its largest result.
    pub shape: String,
    /// The ops that were fused into it, and how many of each.
    pub ops: Vec<(&'static str, usize)>,
    /// Those of its chief op come first, and the user's own before a library's.
    pub lines: Vec<usize>,
    /// The items of its block whose results it reads.
    pub inputs: Vec<usize>,
    pub block: usize,
    /// Kernels that share a step run together, tile by tile.
    pub step: usize,
    /// The blocks that it runs.
    pub blocks: Vec<usize>,
    pub listing: Option<usize>,
    /// How many threads can work on it at once.
    pub threads: usize,
    pub is_vectorised: bool,
    /// In one call.
    pub work: Work,
    /// In one run of the program. The time of control flow is that of the blocks that it owns.
    pub calls: u64,
    pub seconds: f64,
    /// The least time in which the machine could do its arithmetic, and move its bytes, as shares of its time.
    pub share_of_compute: f64,
    pub share_of_bandwidth: f64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Work {
    /// Operations on elements, of any type. A multiply-add is two.
    pub flops: f64,
    /// The `f32` multiply-adds that would take as long as the arithmetic.
    pub slots: f64,
    /// Each element that is read or written counts once.
    pub bytes: f64,
}

/// A whole array that is copied.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Copy {
    pub item: usize,
    /// Whether it is a loop's carry, copied in each iteration.
    pub is_carry: bool,
    pub reason: &'static str,
    /// The item that still needs the old contents, if that is the reason.
    pub reader: Option<usize>,
}

/// A line of the user's program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Line {
    pub file: String,
    pub number: u32,
    pub text: Option<String>,
}

/// The code of a kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// As `hlox compile --emit plan` calls it.
    pub name: String,
    pub nest: String,
    /// `None` if it is part of the driver, whose listing is the last.
    pub assembly: Option<String>,
}

impl Item {
    pub fn is_control_flow(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// How near it comes to whichever of the machine's peaks limits it, from 0 to 1.
    pub fn share_of_peak(&self) -> f64 {
        self.share_of_compute.max(self.share_of_bandwidth)
    }
}

impl Report {
    /// Adds the text of the source lines. `read` gives a file's contents, if the report may show them.
    pub fn add_sources(&mut self, mut read: impl FnMut(&str) -> Option<String>) {
        const LONGEST_LINE: usize = 240;
        let mut lines: Vec<_> = self.lines.iter_mut().collect();
        lines.sort_by(|a, b| a.file.cmp(&b.file));
        for lines in lines.chunk_by_mut(|a, b| a.file == b.file) {
            let Some(source) = read(&lines[0].file) else { continue };
            let texts: Vec<_> = source.trim_start_matches('\u{feff}').lines().collect();
            for line in lines {
                let text = texts.get((line.number as usize).wrapping_sub(1));
                line.text = text.map(|text| text.trim().chars().take(LONGEST_LINE).collect());
            }
        }
    }
}
