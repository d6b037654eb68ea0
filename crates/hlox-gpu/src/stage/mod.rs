//! One nest as the code of a block's threads.
//!
//! A thread takes a *run* of consecutive points at once, as bundles of scalars, so that its loads and
//! stores are vectors. All threads enter and leave a stage together.

mod access;
mod index;
mod product;
mod reduce;
mod scan;
mod scatter;
mod sharing;
mod transpose;
mod walk;

use hlox_ir::ElementType;
use hlox_kernel::{Builder, Cast, Kind, Value};
use hlox_lower::control::Emits;
use hlox_lower::expressions::{Known, Point, evaluate};
use hlox_math::Element;
use hlox_plan::{AxisSet, BufferId, ExprId, Index, Kernel, Mode, Nest, Schedule, Staging, Threads};

pub(crate) use self::product::threads as product_threads;
use self::walk::Share;
use crate::memory::{Pointer, SharedMemory};
use crate::thread::Thread;

/// `width` consecutive points of `axis`, from a multiple of that width.
#[derive(Clone, Copy)]
struct Run {
    axis: usize,
    width: usize,
}

pub(crate) struct Stage<'a> {
    b: &'a mut Builder,
    shared: &'a mut SharedMemory,
    /// The size of the block.
    threads: usize,
    nest: &'a Nest,
    schedule: &'a Threads,
    /// The address and size of each of the nest's buffers.
    pointers: Vec<Pointer>,
    bytes: &'a [usize],
    /// The kind of every index.
    kind: Kind,
    /// The coordinate of a run's first point, along each axis in `bound`.
    coordinates: Vec<Value>,
    bound: AxisSet,
    run: Option<Run>,
    accumulated: Vec<Element>,
    known: Known,
}

impl Emits for Stage<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }
}

impl Point for Stage<'_> {
    fn known(&mut self) -> &mut Known {
        &mut self.known
    }

    fn accumulator(&self, number: usize) -> Element {
        self.accumulated[number]
    }

    fn coordinate(&mut self, index: &Index, kind: Kind) -> Value {
        let index = self.index(index);
        self.b.cast(Cast::Signed, index, kind)
    }

    fn is_within(&mut self, index: &Index, extent: i64) -> Value {
        let index = self.index(index);
        self.within(index, extent as usize)
    }

    fn loaded(&mut self, buffer: BufferId, index: &Index, element: ElementType) -> Element {
        self.load(buffer, index, element)
    }
}

pub(crate) fn schedule(kernel: &Kernel) -> &Threads {
    let Schedule::Threads(threads) = &kernel.schedule else { unreachable!("the plan is a GPU's") };
    threads
}

impl<'a> Stage<'a> {
    pub fn new(
        b: &'a mut Builder,
        shared: &'a mut SharedMemory,
        threads: usize,
        kernel: &'a Kernel,
        pointers: Vec<Pointer>,
    ) -> Self {
        let nest = &kernel.nest;
        let is_wide =
            nest.needs_wide_indices() || nest.span(nest.spread()).max(nest.span(nest.serial)) >= 1 << 30;
        let kind = if is_wide { Kind::I64 } else { Kind::I32 };
        Self {
            coordinates: vec![b.int(kind, 0); nest.extents.len()],
            b,
            shared,
            threads,
            nest,
            schedule: schedule(kernel),
            pointers,
            bytes: &kernel.bytes,
            kind,
            bound: 0,
            run: None,
            accumulated: Vec::new(),
            known: Known::new(nest),
        }
    }

    /// Emits the block's own task: that tile, or that range of points.
    pub fn task(&mut self, length: usize) {
        let number = self.b.block_number();
        let number = self.b.cast(Cast::Signed, number, self.kind);
        match &self.schedule.staging {
            Staging::None => self.points(number, length),
            Staging::Transpose(loads) => self.transpose(number, loads),
            Staging::Product(matrices) => self.product(number, matrices),
        }
    }

    /// Emits the whole nest, with nothing staged.
    pub fn whole(&mut self) {
        let first = self.number(0);
        self.points(first, self.nest.span(self.nest.spread()));
    }

    /// Emits that one of the shares of `length` points.
    fn points(&mut self, number: Value, length: usize) {
        let share = self.share(number, length);
        match self.nest.mode {
            Mode::SortedScatter => self.each_run(share, &Self::sorted_updates),
            Mode::Scatter if self.nest.serial != 0 => self.each_run(share, &Self::serial_updates),
            _ if self.nest.serial == 0 || self.nest.reductions.is_empty() => {
                self.each_run(share, &Self::point)
            }
            Mode::Scan => self.scan(share),
            _ => self.reduce(share),
        }
    }

    /// Emits the current points. For a nest of one point, that is all of it, in whichever threads come here.
    pub fn point(&mut self) {
        if self.nest.mode.scatters() {
            return self.update();
        }
        // A scan may be one element long.
        let initial = self.initial_state();
        let state = self.accumulate(&initial);
        self.publish(&state);
        self.store_all(self.nest.stores.iter());
    }

    fn number(&mut self, value: usize) -> Value {
        self.b.int(self.kind, value as i64)
    }

    fn element(&self, id: ExprId) -> ElementType {
        self.nest.exprs[id].element
    }

    fn width(&self) -> usize {
        self.run.map_or(1, |run| run.width)
    }

    /// Runs `body`, and then forgets the axes that it bound and the values that it computed.
    fn scoped<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let (mark, bound, run, coordinates) =
            (self.known.mark(), self.bound, self.run, self.coordinates.clone());
        let result = body(self);
        self.known.forget_since(mark);
        (self.bound, self.run, self.coordinates) = (bound, run, coordinates);
        result
    }

    /// Computes what `roots` need and the bound axes determine, ahead of a loop over the others.
    fn hoist(&mut self, roots: impl IntoIterator<Item = ExprId>) {
        let exprs = &self.nest.exprs;
        let is_needed = exprs.reachable(roots);
        for (id, typed) in exprs.iter().filter(|(id, _)| is_needed[id.number()]) {
            if typed.axes & !self.bound == 0 {
                self.value(id);
            }
        }
    }

    fn value(&mut self, id: ExprId) -> Element {
        evaluate(self, self.nest, id)
    }
}
