use hlox_federated::{Action, Form, Intrinsic, Slot, contains};
use hlox_ir::BinaryOp::{Add, Divide, Multiply, Subtract};
use hlox_ir::{ElementType, Value};
use hlox_testing::federated::{Writer, on_vectors, program, random_program, vector};

use crate::{CLIENTS, PLACEMENTS, effect, effects, form};

fn mean(f: &mut Writer, x: Value) -> Value {
    let (total, count) = (f.sum(x), f.count());
    f.binary(Divide, total, count)
}

fn reads_the_count(form: &Form) -> bool {
    form.main.steps[0].inputs.contains(&Slot::COUNT)
}

#[test]
fn only_dependent_aggregations_take_more_stages() {
    let independent = form(&program(CLIENTS, |f, w, x| {
        let scaled = f.map(Multiply, 1, w, x);
        vec![mean(f, x), mean(f, scaled), f.last(w, x)]
    }));
    assert_eq!(independent.stages.len(), 1);
    assert!(!reads_the_count(&independent));

    let variance = form(&program(CLIENTS, |f, _, x| {
        let center = mean(f, x);
        let offset = f.map(Subtract, 1, center, x);
        let square = f.binary(Multiply, offset, offset);
        vec![mean(f, square)]
    }));
    assert_eq!(variance.stages.len(), 2);
}

#[test]
fn the_number_of_clients_costs_no_stage_even_through_a_call() {
    let form = form(&program(CLIENTS, |f, _, x| {
        let (total, count) = (f.sum(x), f.count());
        let both =
            f.call(&[total, count], |f, x| vec![f.binary(Divide, x[0], x[1]), f.binary(Add, x[1], x[1])]);
        let scaled = f.map(Multiply, 1, both[1], x);
        vec![both[0], f.sum(scaled)]
    }));
    assert!(form.stages.len() == 1 && reads_the_count(&form));
}

#[test]
fn clients_are_sent_only_what_they_read() {
    let form = form(&program(CLIENTS, |f, w, x| {
        let (square, unread) = (f.binary(Multiply, w, w), f.binary(Add, w, w));
        let function = on_vectors(3, |f, x| vec![f.binary(Add, x[0], x[2]), x[1]]);
        let results = f.emit(Intrinsic::Map { clients: CLIENTS, shared: 2, function }, &[square, unread, x]);
        let total = f.sum(results[0]);
        vec![f.binary(Add, total, square)]
    }));
    let stage = &form.stages[0];
    assert_eq!((form.bytes_down(stage), form.bytes_up(stage)), (vector().bytes(), vector().bytes()));
    assert_eq!((form[stage.prepare].nodes().len(), form[stage.update].results().len()), (1, 1));
}

#[test]
fn a_program_without_intrinsics_has_one_stage_of_seven_functions() {
    let form = form(&program(CLIENTS, |f, w, _| vec![f.binary(Add, w, w)]));
    let sizes = form.stages[0].phases().map(|(_, code)| form[code].nodes().len());
    assert_eq!((form.stages.len(), sizes), (1, [0, 0, 0, 0, 0, 0, 1]));
}

#[test]
fn loops_and_branches_are_not_unrolled() {
    let form = form(&program(CLIENTS, |f, w, x| {
        vec![f.repeat(1_000_000, &[w, x], |f, x| f.if_odd(x, |f, x| f.last(x[0], x[1])))]
    }));
    let Action::Loop { body, .. } = &form.main.steps[1].action else { panic!("{form:?}") };
    assert!(form.stages.len() == 1 && body.steps.iter().any(|step| matches!(step.action, Action::Branch(_))));
    assert!(form.to_string().contains("loop:\n  branch 0:\n  branch 1:\n    stage 0:"), "{form}");
}

#[test]
fn rounds_that_are_written_out_share_their_functions() {
    let form = form(&program(CLIENTS, |f, w, x| {
        let round = |w, _| {
            let scaled = f.map(Multiply, 1, w, x);
            f.sum(scaled)
        };
        vec![(0..2000).fold(w, round)]
    }));
    assert!(form.stages.len() == 2000 && form.functions.len() <= 7, "{}", form.functions.len());
}

#[test]
fn client_results_come_from_the_last_stage_which_may_be_only_a_map() {
    let form = form(&program(CLIENTS, |f, _, x| {
        let center = mean(f, x);
        vec![x, f.map(Subtract, 1, center, x)]
    }));
    let shapes: Vec<_> =
        form.stages.iter().map(|stage| (stage.aggregations.len(), stage.client_results)).collect();
    assert_eq!(shapes, [(1, 0), (0, 2)]);
}

#[test]
fn narrow_floats_are_summed_in_f32() {
    let types = vec![vector(), vector().with_element(ElementType::BF16)];
    let form = form(&Writer::function(2, types, |f, x| vec![f.sum(x[1])]));
    let element = |code| form[code].result_types().next().unwrap().element;
    let stage = &form.stages[0];
    assert_eq!(
        [stage.work, stage.merge, stage.report].map(element),
        [ElementType::BF16, ElementType::F32, ElementType::BF16]
    );
}

#[test]
fn each_effect_is_in_exactly_one_function() {
    let form = form(&program(CLIENTS, |f, w, x| {
        f.add(effect("before"), &[w]);
        let total = f.sum(x);
        f.add(effect("after"), &[total]);
        let function = on_vectors(2, |f, x| f.add(effect("client"), x).to_vec());
        f.emit(Intrinsic::Map { clients: CLIENTS, shared: 1, function }, &[total, x]);
        vec![w]
    }));
    let found =
        form.stages.iter().enumerate().flat_map(|(number, stage)| {
            stage.phases().map(|(name, code)| (number, name, effects(&form[code])))
        });
    let found: Vec<_> =
        found.filter(|(.., effects)| !effects.is_empty()).map(|found| format!("{found:?}")).collect();
    assert_eq!(
        found,
        [r#"(0, "prepare", ["before"])"#, r#"(0, "update", ["after"])"#, r#"(1, "work", ["client"])"#]
    );
}

#[test]
fn the_form_of_a_random_program_has_no_intrinsic_and_does_not_depend_on_the_cohort() {
    for seed in 0..300 {
        let at_size = |clients| {
            hlox_federated::map_reduce(&random_program(seed, clients, seed as usize % 3), &PLACEMENTS, None)
                .unwrap()
        };
        let mut form = at_size(2);
        form.generalize(&at_size(9));
        assert_eq!(form.cohort, None, "seed {seed}");
        assert!(
            form.functions
                .iter()
                .all(|function| !contains(function, &[]) && hlox_ir::verify(function).is_ok())
        );
    }
}
