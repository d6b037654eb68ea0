//! Scatters whose result does not depend on how threads are timed.

use hlox_ir::BinaryOp as GraphOp;
use hlox_kernel::{BinaryOp, Condition, GpuOp, Value};
use hlox_lower::control::{State, offset, repeat};
use hlox_lower::elements::{components, from_components, real};
use hlox_plan::{Elementwise, Expr, Mode, Store, members};

use super::Stage;

/// Updates of one element whose loads are in flight together.
const UPDATES_AT_ONCE: usize = 4;
const MAX_UNROLLED_COST: usize = 60;

impl Stage<'_> {
    /// The offset that the current point updates, and whether there is such an element.
    fn target(&mut self) -> (Value, Value) {
        let Store { buffer, offset, value } = &self.nest.stores[0];
        let (target, count) = (self.index(offset), self.count(*buffer, self.element(*value)));
        let is_known = offset.range(&self.nest.extents).1 < count as i64;
        (target, if is_known { self.b.bool(true) } else { self.within(target, count) })
    }

    /// Applies the current point's update.
    pub(super) fn update(&mut self) {
        let (target, exists) = self.target();
        self.only_if(exists, |stage| match stage.nest.mode {
            Mode::AtomicScatter => stage.update_atomically(target),
            _ => stage.store_all(stage.nest.stores.iter()),
        });
    }

    fn update_atomically(&mut self, target: Value) {
        let (exprs, Store { buffer, value, .. }) = (&self.nest.exprs, &self.nest.stores[0]);
        let Expr::Apply(Elementwise::Binary(op), operands) = &exprs[*value].expr else {
            unreachable!("the combiner is one op")
        };
        let update = operands[usize::from(matches!(exprs[operands[0]].expr, Expr::Previous(..)))];
        let element = self.element(update);
        let op = match (op, element.is_signed()) {
            (GraphOp::Add, _) => BinaryOp::Add,
            (GraphOp::And, _) => BinaryOp::And,
            (GraphOp::Or, _) => BinaryOp::Or,
            (GraphOp::Xor, _) => BinaryOp::Xor,
            (GraphOp::Minimum, true) => BinaryOp::Min,
            (GraphOp::Minimum, false) => BinaryOp::MinUnsigned,
            (GraphOp::Maximum, true) => BinaryOp::Max,
            (GraphOp::Maximum, false) => BinaryOp::MaxUnsigned,
            _ => unreachable!("{op:?} is not atomic"),
        };
        let (update, pointer) = (real(self.value(update)), self.pointer(*buffer, element, target, 1));
        let address = offset(self.b, pointer.base, pointer.offset);
        self.b.gpu(GpuOp::Atomic(op), &[address, update], self.b.ty(update));
    }

    /// One thread applies all updates of the current parallel point, in order.
    pub(super) fn serial_updates(&mut self) {
        let range = [self.number(0), self.serial_length()];
        repeat(self, range, 1, State::new(), |stage, position, none| {
            stage.scoped(|stage| {
                stage.bind(stage.nest.serial, position);
                stage.update();
            });
            none
        });
    }

    /// The thread that has an element's first update applies all of them, in order.
    pub(super) fn sorted_updates(&mut self) {
        let nest = self.nest;
        let row = self.index(&nest.position(members(nest.serial)));
        let before = self.b.binary_int(BinaryOp::Subtract, row, 1);
        let (target, exists) = self.scoped(Self::target);
        let follows = self.has_target(before, row, target);
        let is_first = self.b.unary(hlox_kernel::UnaryOp::Not, follows);
        let leads = self.b.binary(BinaryOp::And, exists, is_first);
        self.only_if(leads, |stage| {
            let place = |stage: &mut Self, store: &Store| {
                let element = stage.element(store.value);
                (stage.pointer(store.buffer, element, target, 1), element)
            };
            let places: Vec<_> = nest.stores.iter().map(|store| place(stage, store)).collect();
            let old =
                places.iter().flat_map(|&(pointer, element)| components(pointer.read(stage.b, element, 1)));
            let old: State = old.collect();
            let new = stage.apply_run(row, target, old);
            let mut rest = &new[..];
            for (pointer, element) in places {
                let own =
                    rest.split_off(..element.bytes() / element.real().bytes()).expect("each has a value");
                pointer.write(stage.b, element, from_components(own), 1);
            }
        });
    }

    /// Whether `row` exists and updates `target`. The row `known` exists.
    fn has_target(&mut self, row: Value, known: Value, target: Value) -> Value {
        let exists = self.within(row, self.nest.span(self.nest.serial));
        let row = self.b.select(exists, row, known);
        let (own, _) = self.scoped(|stage| {
            stage.bind(stage.nest.serial, row);
            stage.target()
        });
        let is_same = self.b.compare(Condition::Eq, own, target);
        self.b.binary(BinaryOp::And, exists, is_same)
    }

    fn apply_run(&mut self, first: Value, target: Value, old: State) -> State {
        let at_once = if self.nest.cost() <= MAX_UNROLLED_COST { UPDATES_AT_ONCE } else { 1 };
        let start = [&old[..], &[first]].concat();
        let (header, mut state) = self.b.block_like(&start);
        self.b.jump(header, &start);
        self.b.switch_to(header);
        let row = state.pop().expect("the row was added");
        state = self.updated(row, &state);
        for step in 1..at_once {
            let later = self.b.binary_int(BinaryOp::Add, row, step as i64);
            let belongs = self.has_target(later, row, target);
            let later = self.b.select(belongs, later, row);
            let new = self.updated(later, &state);
            state = self.choose(belongs, &new, &state);
        }
        let next = self.b.binary_int(BinaryOp::Add, row, at_once as i64);
        let (continues, (exit, _)) = (self.has_target(next, row, target), self.b.block(&[]));
        self.b.branch(continues, (header, &[&state[..], &[next]].concat()), (exit, &[]));
        self.b.switch_to(exit);
        state
    }

    /// What the update in `row` makes of the elements `old`.
    fn updated(&mut self, row: Value, mut old: &[Value]) -> State {
        let nest = self.nest;
        self.scoped(|stage| {
            stage.bind(nest.serial, row);
            for store in &nest.stores {
                let parts = if stage.element(store.value).is_complex() { 2 } else { 1 };
                let own = from_components(old.split_off(..parts).expect("each has a value"));
                let is_previous =
                    |expr: &Expr| matches!(expr, Expr::Previous(buffer, _) if *buffer == store.buffer);
                nest.exprs
                    .iter()
                    .filter(|(_, typed)| is_previous(&typed.expr))
                    .for_each(|(id, _)| stage.known.insert(id, own));
            }
            nest.stores.iter().flat_map(|store| components(stage.value(store.value))).collect()
        })
    }
}
