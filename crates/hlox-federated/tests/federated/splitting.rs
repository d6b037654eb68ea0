use hlox_federated::Kind::{self, *};
use hlox_federated::{Split, contains, count, split};
use hlox_ir::{BinaryOp, Function, Literal, Op};
use hlox_testing::federated::{arguments, program, random_program};

use crate::{CLIENTS, effect, effects, evaluate, kinds};

fn rejoined(Split { before, intrinsics, after }: &Split) -> Vec<Literal> {
    let early = evaluate(before, &arguments(CLIENTS));
    let (operands, carry) = early.split_at(intrinsics.parameters().len());
    evaluate(after, &[&arguments(CLIENTS), carry, &evaluate(intrinsics, operands)].concat())
}

#[test]
fn the_parts_of_a_random_program_rejoin_to_it() {
    let choices: [&[Kind]; 6] =
        [&[Broadcast], &[Map], &[Sum], &[Sum, Aggregate], &[NumClients, Broadcast], &[]];
    let mut real_splits = 0;
    for (seed, kinds) in (0..300).flat_map(|seed| choices.map(|kinds| (seed, kinds))) {
        let function = random_program(seed, CLIENTS, 0);
        let parts = match split(&function, kinds) {
            Ok(parts) => parts,
            Err(error) => {
                assert!(
                    error.message.contains("on which it depends") && count(&function, kinds) > 1,
                    "seed {seed}: {error}"
                );
                continue;
            }
        };
        assert_eq!(rejoined(&parts), evaluate(&function, &arguments(CLIENTS)), "seed {seed}, {kinds:?}");
        assert!(!contains(&parts.before, kinds) && !contains(&parts.after, kinds), "seed {seed}");
        assert_eq!(count(&parts.intrinsics, &[]), count(&parts.intrinsics, kinds));
        for kind in Kind::ALL {
            assert!(count(&parts.intrinsics, &[kind]) <= 1, "seed {seed}");
            assert!(
                count(&parts.before, &[kind]) + count(&parts.after, &[kind]) <= count(&function, &[kind]),
                "seed {seed}"
            );
        }
        real_splits += usize::from(count(&function, kinds) > 1);
    }
    assert!(real_splits > 200, "{real_splits}");
}

#[test]
fn what_both_halves_need_is_carried_and_not_computed_twice() {
    let function = program(CLIENTS, |f, w, _| {
        let square = f.binary(BinaryOp::Multiply, w, w);
        let sent = f.broadcast(square);
        let total = f.sum(sent);
        vec![f.binary(BinaryOp::Add, total, square)]
    });
    let parts = split(&function, &[Broadcast]).unwrap();
    let products = |part: &Function| {
        part.nodes().iter().filter(|node| node.op == Op::Binary(BinaryOp::Multiply)).count()
    };
    assert_eq!((products(&parts.before), products(&parts.after), parts.before.results().len()), (1, 0, 2));
    assert_eq!(kinds(&parts.after), [Sum]);
}

#[test]
fn without_such_an_intrinsic_there_are_no_arguments() {
    let function = program(CLIENTS, |f, _, x| vec![f.sum(x)]);
    let parts = split(&function, &[Broadcast]).unwrap();
    assert!(parts.before.results().is_empty() && parts.intrinsics.nodes().is_empty());
    assert_eq!(parts.after, function);
}

#[test]
fn each_effect_runs_once_and_in_order() {
    let function = program(CLIENTS, |f, w, x| {
        f.add(effect("early"), &[w]);
        let total = f.sum(x);
        f.add(effect("dependent"), &[total]);
        f.add(effect("late"), &[w]);
        vec![total]
    });
    let parts = split(&function, &[Sum]).unwrap();
    assert_eq!([effects(&parts.before), effects(&parts.after)], [vec!["early"], vec!["dependent", "late"]]);
}

#[test]
fn dependent_and_enclosed_intrinsics_are_refused() {
    let dependent = program(CLIENTS, |f, _, x| {
        let total = f.sum(x);
        let sent = f.broadcast(total);
        vec![f.sum(sent)]
    });
    let error = split(&dependent, &[Sum]).unwrap_err();
    assert_eq!(error.location.position().unwrap().1, line!() - 3);
    assert!(error.message.contains(&format!("fed.sum at {}:{}", file!(), line!() - 6)), "{error}");

    let looped = program(CLIENTS, |f, w, x| vec![f.repeat(2, &[w, x], |f, x| f.sum(x[1]))]);
    assert!(split(&looped, &[Sum]).unwrap_err().message.contains("inside this while"));
    assert!(split(&looped, &[Broadcast]).is_ok());
    let branched = program(CLIENTS, |f, w, x| vec![f.if_odd(&[w, x], |f, x| f.sum(x[1]))]);
    assert!(split(&branched, &[]).unwrap_err().message.contains("inside this case"));
}
