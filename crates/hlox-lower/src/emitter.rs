//! Evaluates a nest's expressions at the current point of its loops.

use hlox_ir::ElementType;
use hlox_kernel::{Builder, Kind, Value};
use hlox_math::Element;
use hlox_plan::{AxisSet, BufferId, ExprId, Index, Kernel, Nest, Schedule, Target};
use smallvec::SmallVec;

use crate::control::Emits;
use crate::expressions::{Known, Point, evaluate};
use crate::linear::Linear;

/// How many points are evaluated at once: `active` of them, in as many vectors of `lanes` as that takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    pub lanes: usize,
    pub active: usize,
}

impl Span {
    pub const SCALAR: Span = Span { lanes: 1, active: 1 };

    pub fn parts(self) -> usize {
        self.active.div_ceil(self.lanes)
    }

    /// The points in one part.
    pub fn points(self, part: usize) -> std::ops::Range<usize> {
        part * self.lanes..self.active.min((part + 1) * self.lanes)
    }
}

pub(crate) struct Emitter<'a> {
    pub b: &'a mut Builder,
    pub kernel: &'a Kernel,
    pub nest: &'a Nest,
    pub target: &'a Target,
    pub pointers: Vec<Value>,
    /// The kind of a vector of indices.
    pub index_kind: Kind,
    pub span: Span,
    /// The current coordinate along each axis in `bound`.
    pub axes: Vec<Linear>,
    pub bound: AxisSet,
    pub accumulated: Vec<Element>,
    /// Comparisons that are known to hold here.
    pub assumed: Vec<ExprId>,
    known: Known,
}

impl Emits for Emitter<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.b
    }
}

impl Point for Emitter<'_> {
    fn known(&mut self) -> &mut Known {
        &mut self.known
    }

    fn accumulator(&self, number: usize) -> Element {
        self.accumulated[number]
    }

    fn coordinate(&mut self, index: &Index, kind: Kind) -> Value {
        let linear = self.linear(index);
        self.materialize(&linear, kind)
    }

    fn is_within(&mut self, index: &Index, extent: i64) -> Value {
        let linear = self.linear(index);
        self.within(&linear, extent)
    }

    fn loaded(&mut self, buffer: BufferId, index: &Index, element: ElementType) -> Element {
        self.load(buffer, index, element)
    }
}

impl<'a> Emitter<'a> {
    pub fn new(b: &'a mut Builder, kernel: &'a Kernel, target: &'a Target, pointers: Vec<Value>) -> Self {
        let nest = &kernel.nest;
        Self {
            b,
            kernel,
            nest,
            target,
            pointers,
            index_kind: if nest.needs_wide_indices() { Kind::I64 } else { Kind::I32 },
            span: Span::SCALAR,
            axes: vec![Linear::constant(0); nest.extents.len()],
            bound: 0,
            accumulated: Vec::new(),
            assumed: Vec::new(),
            known: Known::new(nest),
        }
    }

    /// Emits the kernel over `range`, which only a tiled kernel or a product looks at.
    pub fn kernel(&mut self, range: [Value; 2], scratch: Value) {
        match &self.kernel.schedule {
            Schedule::Scalar => self.loop_nest(None, range),
            Schedule::Vector(axis) => self.loop_nest(Some(*axis), range),
            Schedule::Transpose { read, write } => self.transpose(*read, *write, range),
            Schedule::Threads(_) => unreachable!("the plan is a CPU's"),
            Schedule::Product(product) => self.product(product, range, scratch),
        }
    }

    /// Runs `body`, and then forgets the axes that it bound and the values that it computed.
    pub fn scoped<T>(&mut self, body: impl FnOnce(&mut Self) -> T) -> T {
        let (mark, bound, span) = (self.known.mark(), self.bound, self.span);
        let result = body(self);
        self.known.forget_since(mark);
        (self.bound, self.span) = (bound, span);
        result
    }

    pub fn bind(&mut self, axis: usize, coordinate: Linear) {
        self.axes[axis] = coordinate;
        self.bound |= 1 << axis;
    }

    /// Puts consecutive points of `axis`, from `start` on, in the lanes.
    pub fn bind_lanes(&mut self, axis: usize, start: &Linear, span: Span) {
        self.span = span;
        self.bind(axis, start.across(span.active));
    }

    /// Computes all that the bound axes determine, ahead of a loop over another.
    pub fn hoist(&mut self) {
        let nest = self.nest;
        for (id, typed) in nest.exprs.iter() {
            if typed.axes & !self.bound == 0 {
                self.value(id);
            }
        }
    }

    pub fn value(&mut self, id: ExprId) -> Element {
        evaluate(self, self.nest, id)
    }

    pub fn element(&self, id: ExprId) -> ElementType {
        self.nest.exprs[id].element
    }

    /// The parts of `value` in `span`, whether or not it varies over them.
    pub fn parts(&mut self, value: Value, span: Span) -> SmallVec<[Value; 4]> {
        let value = self.b.splat(value, span.lanes as u8);
        let mut parts = self.b.parts(value);
        parts.resize(span.parts(), parts[0]);
        parts
    }

    /// `value` in exactly the shape of `span`.
    pub fn widen(&mut self, value: Value, span: Span) -> Value {
        let parts = self.parts(value, span);
        self.b.bundle(&parts)
    }

    /// A constant mask, or `None` if every lane is set.
    pub fn mask(&mut self, lanes: usize, is_set: impl Fn(usize) -> bool) -> Option<Value> {
        (!(0..lanes).all(&is_set))
            .then(|| self.b.lanes(Kind::Bool, (0..lanes).map(|lane| is_set(lane).into())))
    }
}
