use hlox_federated::Kind::*;
use hlox_federated::{Intrinsic, Kind, Noise, count, group};
use hlox_ir::BinaryOp::{Add, Multiply};
use hlox_ir::Op;
use hlox_testing::federated::{arguments, program, random_program};

use crate::{CLIENTS, effect, effects, evaluate, form, kinds};

#[test]
fn groups_follow_first_occurrence_and_members_keep_their_order() {
    let function = program(CLIENTS, |f, w, x| {
        let square = f.binary(Multiply, x, x);
        vec![f.sum(x), f.broadcast(w), f.sum(square)]
    });
    let grouped = group(&function).unwrap();
    assert_eq!(kinds(&grouped), [Sum, Broadcast]);
    let [square, sum, broadcast] = grouped.nodes() else { panic!("{grouped}") };
    assert_eq!(sum.operands[..], [grouped.parameter(1), square.result(0)]);
    assert_eq!(grouped.results(), [sum.result(0), broadcast.result(0), sum.result(1)]);
}

#[test]
fn nothing_changes_unless_independent_intrinsics_share_a_kind() {
    let function = program(CLIENTS, |f, w, x| {
        let once = f.map(Add, 1, w, x);
        let twice = f.map(Multiply, 0, once, x);
        let total = f.call(&[twice], |f, x| vec![f.sum(x[0])])[0];
        let sent = f.broadcast(total);
        vec![f.sum(sent), f.last(w, x)]
    });
    assert_eq!(group(&function).unwrap(), function);
}

#[test]
fn pairs_that_would_form_a_cycle_are_grouped_by_level() {
    let function = program(CLIENTS, |f, w, x| {
        let first_sum = f.sum(x);
        let (second_broadcast, first_broadcast) = (f.broadcast(first_sum), f.broadcast(w));
        vec![second_broadcast, f.sum(first_broadcast)]
    });
    let grouped = group(&function).unwrap();
    assert_eq!(kinds(&grouped), [Broadcast, Sum, Broadcast]);
    assert_eq!(evaluate(&grouped, &arguments(CLIENTS)), evaluate(&function, &arguments(CLIENTS)));
}

#[test]
fn maps_aggregates_and_counts_merge_inside_a_loop_too() {
    let function = program(CLIENTS, |f, w, x| {
        vec![f.repeat(2, &[w, x], |f, x| {
            let (one, other) = (f.count(), f.count());
            let (sum, product) = (f.map(Add, 0, x[1], x[1]), f.map(Multiply, 1, x[0], x[1]));
            let (one, other) = (f.last(one, sum), f.last(other, product));
            f.binary(Multiply, one, other)
        })]
    });
    let grouped = group(&function).unwrap();
    assert_eq!(kinds(&grouped), [NumClients, Map, Aggregate]);
    assert_eq!(evaluate(&grouped, &arguments(CLIENTS)), evaluate(&function, &arguments(CLIENTS)));
}

#[test]
fn effects_keep_their_order_and_a_noised_sum_stays_apart() {
    let function = program(CLIENTS, |f, w, x| {
        let total = f.sum(x);
        f.add(effect("first"), &[total]);
        let later = f.add(effect("second"), &[w])[0];
        let noise = Some(Noise { noise_multiplier: Some(1.0), expected_clients: Some(5.0) });
        let sent = f.broadcast(later);
        vec![f.sum(sent), f.emit(Intrinsic::Sum { noise }, &[x])[0]]
    });
    let grouped = group(&function).unwrap();
    assert_eq!((effects(&grouped), count(&grouped, &[Sum])), (vec!["first".into(), "second".into()], 3));
}

#[test]
fn a_client_value_that_reaches_a_broadcast_is_an_error() {
    let function = program(1, |f, w, _| {
        let sent = f.broadcast(w);
        let row = f.add(Op::Reshape { dims: f.builder.ty(w).dims.clone() }, &[sent])[0];
        vec![f.broadcast(row)]
    });
    assert!(group(&function).unwrap_err().message.contains("without an aggregation"));
}

#[test]
fn a_grouped_random_program_means_the_same_and_has_nothing_left_to_group() {
    let mut merged = 0;
    for seed in 0..300 {
        let function = random_program(seed, CLIENTS, seed as usize % 3);
        let grouped = group(&function).unwrap();
        assert_eq!(
            evaluate(&grouped, &arguments(CLIENTS)),
            evaluate(&function, &arguments(CLIENTS)),
            "seed {seed}"
        );
        assert_eq!(group(&grouped).unwrap(), grouped, "seed {seed}");
        assert!(Kind::ALL.iter().all(|&kind| count(&grouped, &[kind]) <= count(&function, &[kind])));
        assert_eq!(form(&grouped).results, form(&function).results, "seed {seed}");
        merged += count(&function, &[]) - count(&grouped, &[]);
    }
    assert!(merged > 300, "{merged}");
}
