//! Each fault is planted in a kernel, which passes once the fault is mended.

use hlox_gpu::{Buffer, Launch, Node, Place, Program, Step};
use hlox_ir::{Builder, ElementType, Literal, Module, TensorType};
use hlox_kernel::BinaryOp::{Add, And, Multiply, ShiftRightUnsigned, Xor};
use hlox_kernel::{Access, Cast, Condition, GpuOp, Kind, Op, Partner, Type, Value};

use crate::kernels::{Thread, WORD, kernel, launch};

const THREADS: usize = 64;

/// The input counts up from 0, and it and the output have a word for each thread of a block.
fn run(blocks: usize, body: impl FnOnce(&mut Thread)) -> Result<Vec<u32>, String> {
    launch(&kernel(THREADS, body), blocks, &each_thread(|thread| thread), THREADS)
}

fn each_thread(word: impl Fn(u32) -> u32) -> Vec<u32> {
    (0..THREADS as u32).map(word).collect()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, String>, parts: &[&str]) {
    let fault = outcome.expect_err("the fault goes unnoticed");
    assert!(parts.iter().all(|part| fault.contains(part)), "{fault}");
}

/// Each thread takes the word that the thread `distance` from it left in shared memory.
fn swap(t: &mut Thread, distance: i64, between: Option<GpuOp>) {
    t.set(t.shared, t.number, t.number);
    between.into_iter().for_each(|barrier| t.effect(barrier));
    let partner = t.number_with(Xor, distance);
    let word = t.get(t.shared, partner);
    t.set(t.output, t.number, word);
}

#[test]
fn a_read_needs_a_barrier_after_the_write() {
    assert_eq!(run(1, |t| swap(t, 32, Some(GpuOp::Barrier))), Ok(each_thread(|thread| thread ^ 32)));
    assert_eq!(run(1, |t| swap(t, 1, Some(GpuOp::WarpBarrier))), Ok(each_thread(|thread| thread ^ 1)));
    assert_fails(
        run(1, |t| swap(t, 1, None)),
        &[
            "kernel planted, block 0, thread 0",
            "shared address 0x4",
            "races with a write by block 0, thread 1",
        ],
    );
    assert_fails(run(1, |t| swap(t, 32, Some(GpuOp::WarpBarrier))), &["thread 32", "races with a read"]);
}

#[test]
fn a_write_needs_a_barrier_after_every_read() {
    let reuse = |writer: i64, between: Option<GpuOp>| {
        run(1, |t| {
            t.set(t.shared, t.number, t.number);
            t.effect(GpuOp::Barrier);
            let first = t.word(0);
            let word = t.get(t.shared, first);
            t.set(t.output, t.number, word);
            between.into_iter().for_each(|barrier| t.effect(barrier));
            let distance = t.number_with(Xor, writer);
            t.if_below(distance, 1, |t| t.set(t.shared, first, first));
        })
    };
    for writer in [0, 31, 63] {
        assert_eq!(reuse(writer, Some(GpuOp::Barrier)), Ok(vec![0; THREADS]));
        assert_fails(reuse(writer, None), &["races with"]);
        assert_fails(reuse(writer, Some(GpuOp::WarpBarrier)), &["races with"]);
    }
}

#[test]
fn no_barrier_orders_two_blocks() {
    let body = |t: &mut Thread| swap(t, 1, Some(GpuOp::Barrier));
    assert_fails(
        run(2, body),
        &["block 1, thread 0", "global address", "races with a write by block 0, thread 0"],
    );
}

#[test]
fn threads_may_share_a_word_but_not_a_byte() {
    let store_bytes = |step: i64| {
        let body = |t: &mut Thread| {
            let offset = t.number_with(ShiftRightUnsigned, step);
            let (offset, output) = (t.cast(Cast::Signed, offset, Kind::I64), t.output);
            let args = [t.add(output, offset), t.number];
            t.inst(Op::Store { access: Access::U8, offset: 0 }, &args, WORD);
        };
        launch(&kernel(THREADS, body), 1, &[], THREADS / 4)
    };
    assert_eq!(store_bytes(0).unwrap()[1], 0x07060504);
    assert_fails(store_bytes(1), &["thread 1", "races with a write"]);
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let count = |before: Option<GpuOp>, after: Option<GpuOp>| {
        run(1, |t| {
            let (zero, args) = (t.word(0), [t.shared, t.word(1)]);
            t.if_below(t.number, 1, |t| t.set(t.shared, zero, zero));
            before.into_iter().for_each(|barrier| t.effect(barrier));
            t.gpu(GpuOp::Atomic(Add), &args, WORD);
            after.into_iter().for_each(|barrier| t.effect(barrier));
            let total = t.get(t.shared, zero);
            t.set(t.output, t.number, total);
        })
    };
    let barrier = Some(GpuOp::Barrier);
    assert_eq!(count(barrier, barrier), Ok(vec![THREADS as u32; THREADS]));
    assert_fails(count(None, barrier), &["races with a write"]);
    assert_fails(count(barrier, None), &["races with an atomic update"]);
}

#[test]
fn accesses_stay_in_range_and_aligned() {
    let load = |is_shared: bool, ty: Type, offset: i32| {
        run(1, |t| {
            let address = t.at(if is_shared { t.shared } else { t.input }, t.number);
            t.load(ty, address, offset);
            t.set(t.output, t.number, t.number);
        })
    };
    assert!(load(false, WORD, 0).is_ok() && load(true, WORD, 768).is_ok());
    assert_fails(
        load(false, WORD, 4),
        &["thread 63", "out of range: 4 bytes at offset 256 of a buffer of 256"],
    );
    assert_fails(load(false, WORD, -4), &["thread 0", "at offset -4"]);
    assert_fails(load(true, WORD, 772), &["thread 63", "shared address 0x400: out of range"]);
    assert_fails(load(false, WORD, 2), &["thread 0", "misaligned for 4 bytes"]);
    assert_fails(load(true, Type { kind: Kind::F32, lanes: 4 }, 0), &["thread 1", "misaligned for 16 bytes"]);
    assert_fails(run(1, |t| t.set(t.input, t.number, t.number)), &["may only be read"]);
}

#[test]
fn every_thread_comes_to_a_barrier_or_shuffle() {
    let partly = |threads: i64, op: GpuOp| {
        run(1, |t| {
            let args = if op.has_value() { vec![t.number, t.word(1)] } else { Vec::new() };
            t.if_below(t.number, threads, |t| _ = t.gpu(op, &args, WORD));
            t.set(t.output, t.number, t.number);
        })
    };
    let shuffle = GpuOp::Exchange(Partner::Xor);
    assert!(partly(64, GpuOp::Barrier).is_ok() && partly(32, shuffle).is_ok());
    assert_fails(partly(32, GpuOp::Barrier), &["thread 32", "divergent"]);
    for op in [GpuOp::Barrier, GpuOp::WarpBarrier, shuffle] {
        assert_fails(partly(5, op), &["thread 5", "divergent"]);
    }
}

#[test]
fn threads_meet_again_after_loops_of_different_lengths() {
    let exchanged = |partner: Partner| {
        run(1, |t| {
            let (zero, three, number) = (t.word(0), t.word(3), t.number);
            let ((head, carried), (after, _)) = (t.block(&[WORD; 2]), t.block(&[]));
            t.jump(head, &[zero, zero]);
            t.switch_to(head);
            let next = [t.binary_int(Add, carried[0], 1), t.add(carried[1], carried[0])];
            let goes_on = t.compare(Condition::Lt, carried[0], number);
            t.branch(goes_on, (head, &next), (after, &[]));
            t.switch_to(after);
            let sum = t.gpu(GpuOp::Exchange(partner), &[next[1], three], WORD);
            t.set(t.output, number, sum);
        })
    };
    let sums = |source: fn(u32) -> u32| Ok(each_thread(|thread| (0..=source(thread)).sum()));
    assert_eq!(exchanged(Partner::Xor), sums(|thread| thread ^ 3));
    assert_eq!(exchanged(Partner::Lane), sums(|thread| thread / 32 * 32 + 3));
    assert_eq!(exchanged(Partner::Below), sums(|thread| if thread % 32 < 3 { thread } else { thread - 3 }));
}

#[test]
fn uninitialised_memory_shows_where_it_matters() {
    let using = |used: fn(&mut Thread, Value) -> Value| {
        run(1, |t| {
            let garbage = t.get(t.shared, t.number);
            let word = used(t, garbage);
            t.set(t.output, t.number, word);
        })
    };
    assert_eq!(using(|t, garbage| t.binary_int(And, garbage, 0)), Ok(vec![0; THREADS]));
    assert_eq!(using(|t, garbage| chosen_from(t, 64, garbage)), Ok(each_thread(|thread| thread)));
    assert_fails(using(|t, garbage| chosen_from(t, 63, garbage)), &["byte 252 of 256 is uninitialised"]);
    assert_fails(using(|t, garbage| t.binary_int(Multiply, garbage, 2)), &["byte 0 of 256"]);
    assert_fails(using(|t, garbage| t.get(t.input, garbage)), &["the address depends on uninitialised"]);
    let branches = using(|t, garbage| {
        t.if_below(garbage, 0, |_| ());
        t.number
    });
    assert_fails(branches, &["the condition depends on uninitialised"]);
}

/// The thread's number, or `other` from thread `bound` on.
fn chosen_from(t: &mut Thread, bound: i64, other: Value) -> Value {
    let (number, bound) = (t.number, t.word(bound));
    let is_below = t.compare(Condition::Lt, number, bound);
    t.select(is_below, number, other)
}

#[test]
fn a_block_does_not_inherit_shared_memory() {
    let outcome = run(2, |t| {
        t.if_below(t.block, 1, |t| t.set(t.shared, t.number, t.number));
        let word = t.get(t.shared, t.number);
        t.if_below(word, 0, |_| ());
    });
    assert_fails(outcome, &["block 1", "uninitialised"]);
}

#[test]
fn a_step_waits_for_those_whose_memory_it_uses() {
    let ty = TensorType::new(ElementType::I32, &[THREADS]);
    let builder = Builder::new([ty.clone()]);
    let results: Vec<_> = builder.parameters().collect();
    let module = Module { name: "copies".to_owned(), main: builder.finish(&results), donations: Vec::new() };
    let input = Literal::from_bits_fn(ty, |index| index as u128);
    let copy = |from, to, after: &[usize]| {
        let arguments = [from, to].map(|buffer| Place { buffer, offset: 0 }).to_vec();
        Node {
            step: Step::Launch(Launch { kernel: 0, blocks: 1, instances: 1, arguments }),
            after: after.to_vec(),
        }
    };
    let run = |after: &[usize]| {
        let copies = kernel(THREADS, |t| {
            let word = t.get(t.input, t.number);
            t.set(t.output, t.number, word);
        });
        let steps = vec![
            copy(Buffer::Parameter(0), Buffer::Arena, &[]),
            copy(Buffer::Arena, Buffer::Result(0), after),
        ];
        let program =
            Program { kernels: vec![copies], steps, arena_bytes: 4 * THREADS, ..Program::default() };
        hlox_simulator::run(&program, &module, std::slice::from_ref(&input), &|_, _| None)
    };
    assert_eq!(run(&[0]), Ok(vec![input.clone()]));
    assert_fails(run(&[]), &["step 1 races with step 0"]);
}
