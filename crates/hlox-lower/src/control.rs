//! Structured control flow over the kernel IR's blocks.

use hlox_kernel::{BinaryOp, Builder, Condition, Kind, Terminator, Value};

/// Whatever is emitting into a builder.
pub trait Emits {
    fn builder(&mut self) -> &mut Builder;
}

/// The values that a loop carries, each of one shape throughout.
pub type State = Vec<Value>;

/// Runs `body` for `start`, `start + step`, … below `end`, and at least once.
pub fn repeat<E: Emits>(
    emitter: &mut E,
    [start, end]: [Value; 2],
    step: usize,
    mut state: State,
    body: impl FnOnce(&mut E, Value, State) -> State,
) -> State {
    let b = emitter.builder();
    if let (Some(first), Some(limit)) = (b.constant(start), b.constant(end))
        && limit <= first + step as u64
    {
        return body(emitter, start, state);
    }
    state.push(start);
    let (header, mut carried) = b.block_like(&state);
    b.jump(header, &state);
    b.switch_to(header);
    let counter = carried.pop().expect("the counter was added");
    let mut state = body(emitter, counter, carried);

    let b = emitter.builder();
    let next = b.binary_int(BinaryOp::Add, counter, step as i64);
    let continues = b.compare(Condition::Lt, next, end);
    let (exit, _) = b.block(&[]);
    state.push(next);
    b.branch(continues, (header, &state), (exit, &[]));
    b.switch_to(exit);
    state.pop();
    state
}

/// Runs one of two bodies, each of which gives a state shaped like `state`.
pub fn either<E: Emits>(
    emitter: &mut E,
    condition: Value,
    state: State,
    mut body: impl FnMut(&mut E, bool, State) -> State,
) -> State {
    let b = emitter.builder();
    let [(if_true, _), (if_false, _)] = [b.block(&[]), b.block(&[])];
    let (join, merged) = b.block_like(&state);
    b.branch(condition, (if_true, &[]), (if_false, &[]));
    for (block, holds) in [(if_true, true), (if_false, false)] {
        emitter.builder().switch_to(block);
        let state = body(emitter, holds, state.clone());
        emitter.builder().jump(join, &state);
    }
    emitter.builder().switch_to(join);
    merged
}

/// Runs `body` for a whole step if `position` is below `limit`, and else for the short last one.
pub(crate) fn whole_or_last<E: Emits>(
    emitter: &mut E,
    position: Value,
    limit: usize,
    has_last: bool,
    body: impl Fn(&mut E, bool),
) {
    if limit == 0 || !has_last {
        return body(emitter, !has_last);
    }
    let limit = word(emitter.builder(), limit);
    let is_whole = emitter.builder().compare(Condition::Lt, position, limit);
    either(emitter, is_whole, State::new(), |emitter, holds, none| {
        body(emitter, holds);
        none
    });
}

pub(crate) fn word(b: &mut Builder, value: usize) -> Value {
    b.int(Kind::I64, value as i64)
}

/// `base + index * scale`.
pub fn advance(b: &mut Builder, base: Value, index: Value, scale: i64) -> Value {
    let scaled = if scale == 1 { index } else { b.binary_int(BinaryOp::Multiply, index, scale) };
    b.add(base, scaled)
}

/// `base + bytes`.
pub fn offset(b: &mut Builder, base: Value, bytes: i64) -> Value {
    if bytes == 0 { base } else { b.binary_int(BinaryOp::Add, base, bytes) }
}

/// An address and a displacement that fits an instruction.
pub fn displaced(b: &mut Builder, base: Value, bytes: i64) -> (Value, i32) {
    match i32::try_from(bytes) {
        Ok(near) if near.unsigned_abs() < 1 << 30 => (base, near),
        _ => (offset(b, base, bytes), 0),
    }
}

pub fn succeed(b: &mut Builder) {
    let status = word(b, 0);
    b.terminate(Terminator::Return(status));
}
