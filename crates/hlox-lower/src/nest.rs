//! The loops of an ordinary nest: a map, reduction, scan or scatter.
//!
//! Parallel axes go outside serial ones, and the vector axis is the innermost of its kind.

use hlox_kernel::{BinaryOp, Value};
use hlox_plan::{Elementwise, Expr, Mode, members};

use crate::control::{State, either};
use crate::elements::real;
use crate::emitter::{Emitter, Span};
use crate::loops::Walk;
use crate::unroll;

pub(crate) struct Loop {
    pub axis: usize,
    pub walk: Walk,
    /// The width of the vectors, if this axis is in the lanes.
    pub lanes: Option<usize>,
}

impl Emitter<'_> {
    pub fn loop_nest(&mut self, vector_axis: Option<usize>, range: [Value; 2]) {
        let nest = self.nest;
        let step = vector_axis.map_or(Span::SCALAR, |axis| unroll::step(self.kernel, axis, self.target));
        let vector_axis = vector_axis.filter(|_| step != Span::SCALAR);
        let is_inner = |axis: usize| nest.is_serial(axis) && nest.mode != Mode::Scatter;
        let mut order: Vec<_> = members(nest.all_axes()).collect();
        order.sort_by_key(|&axis| (is_inner(axis), vector_axis == Some(axis)));

        let mut cuts = unroll::cuts(nest, &order, step.parts());
        let to_loop = |&axis: &usize| {
            let lanes = (vector_axis == Some(axis)).then_some(step.lanes);
            let length = lanes.map_or(1, |lanes| step.parts() * lanes);
            let walk = Walk::new(nest.extents[axis], length, self.tile_of(axis, range));
            Loop { axis, walk: Walk { cuts: std::mem::take(&mut cuts[axis]), ..walk }, lanes }
        };
        let loops: Vec<_> = order.iter().map(to_loop).collect();
        let (outer, inner) = loops.split_at(order.iter().filter(|&&axis| !is_inner(axis)).count());
        let across_lanes = vector_axis.filter(|&axis| is_inner(axis)).map(|_| step);
        match nest.mode {
            Mode::Scatter | Mode::SortedScatter | Mode::AtomicScatter => {
                self.run_loops(outer, &Self::scatter_point)
            }
            _ if nest.reductions.is_empty() => {
                self.run_loops(outer, &|emitter| emitter.store_all(nest.stores.iter()))
            }
            Mode::Scan => self.run_loops(outer, &|emitter| emitter.scan(inner, across_lanes)),
            Mode::Reduce | Mode::Product => self.reduction(outer, inner, across_lanes),
        }
    }

    pub fn run_loops(&mut self, loops: &[Loop], body: &dyn Fn(&mut Self)) {
        self.loops(loops, State::new(), &|emitter, none| {
            body(emitter);
            none
        });
    }

    pub fn loops(&mut self, loops: &[Loop], state: State, body: &dyn Fn(&mut Self, State) -> State) -> State {
        let Some((own, inner)) = loops.split_first() else {
            return self.scoped(|emitter| body(emitter, state));
        };
        self.hoist();
        self.walk(&own.walk, state, &mut |emitter, start, active, state| {
            match own.lanes {
                Some(lanes) => emitter.bind_lanes(own.axis, &start, Span { lanes, active }),
                None => emitter.bind(own.axis, start),
            }
            emitter.loops(inner, state, body)
        })
    }

    /// `across_lanes` is the step of the vector axis, if that is the serial one.
    fn scan(&mut self, loops: &[Loop], across_lanes: Option<Span>) {
        let initial =
            self.initial_state(across_lanes.map_or(self.span, |step| Span { active: step.lanes, ..step }));
        self.loops(loops, initial, &|emitter, carry| {
            let (running, carry) = if across_lanes.is_some() {
                emitter.scan_lanes(carry)
            } else {
                let totals = emitter.accumulate(carry, false);
                (totals.clone(), totals)
            };
            emitter.publish(&running);
            emitter.store_all(emitter.nest.stores.iter());
            carry
        });
    }

    /// Branches round a scalar update that would only write back what it read, which takes the test
    /// off the chain between updates of one element.
    fn scatter_point(&mut self) {
        let nest = self.nest;
        let mut conditions = Vec::new();
        let mut value = nest.stores[0].value;
        while let Expr::Apply(Elementwise::Select, operands) = &nest.exprs[value].expr
            && matches!(nest.exprs[operands[2]].expr, Expr::Previous(..))
            && nest.exprs[operands[0]].axes & hlox_plan::VOLATILE == 0
            && nest.stores.len() == 1
            && self.span == Span::SCALAR
        {
            conditions.push(operands[0]);
            value = operands[1];
        }
        let values: Vec<_> = conditions.iter().map(|&condition| real(self.value(condition))).collect();
        let Some(all) = values.into_iter().reduce(|all, next| self.b.binary(BinaryOp::And, all, next)) else {
            return self.store_all(nest.stores.iter());
        };
        self.assumed = conditions;
        either(self, all, State::new(), |emitter, holds, none| {
            if holds {
                emitter.scoped(|emitter| {
                    emitter.store_all([&hlox_plan::Store { value, ..nest.stores[0].clone() }].into_iter())
                });
            }
            none
        });
        self.assumed.clear();
    }
}
