use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hlox::fed::{Error, Loaded, Run, Stacked};
use hlox::ir::{BinaryOp, Op, UnaryOp};
use hlox::{Compiler, ElementType, Tensor, TensorView};
use hlox_testing::federated::{WIDTH, arguments, program, random_program, vector};

use crate::{Retrying, clients, cohort, compile, data, module, run, unsplit};

#[test]
fn a_random_plan_gives_the_unsplit_result_for_any_number_of_clients() {
    for seed in 0..100 {
        let program = |clients| random_program(seed, clients, seed as usize % 3);
        let plan = compile(program);
        for size in [1, 7, 100].into_iter().take(if seed < 20 { 3 } else { 2 }) {
            let (results, _) =
                run(&plan, &cohort(size), Run { block_size: seed as usize % 4, ..Run::default() }).unwrap();
            assert_eq!(results, unsplit(program, &Vec::from_iter(0..size)), "seed {seed}, {size} clients");
        }
    }
}

#[test]
fn an_unsplit_program_runs_through_the_ordinary_compiler() {
    for seed in 0..30 {
        let program = |clients| random_program(seed, clients, 1);
        let inputs = arguments(6).map(|literal| Tensor::from_literal(&literal).unwrap());
        let results = Compiler::new().compile(&module(program(6))).unwrap().run(&inputs).unwrap();
        let results: Vec<_> = results.iter().map(|result| result.elements::<i32>().unwrap()).collect();
        assert_eq!(results, unsplit(program, &Vec::from_iter(0..6)), "seed {seed}");
    }
}

#[test]
fn sums_round_alike_for_any_workers_and_either_engine() {
    let plan = compile(|clients| {
        program(clients, |f, _, x| {
            let real = f.add(Op::Convert(ElementType::F32), &[x]);
            let term = f.add(Op::Unary(UnaryOp::Exp), &real)[0];
            let total = f.sum(term);
            f.add(Op::Bitcast(ElementType::I32), &[total]).to_vec()
        })
    });
    let bits = |settings| run(&plan, &cohort(700), settings).unwrap().0;
    let expected = bits(Run::default());
    for workers in [1, 2, 3, 64] {
        assert_eq!(bits(Run { workers, ..Run::default() }), expected);
    }
    let mut remote = Retrying::new(&plan, |positions| clients(positions, |_| false));
    assert_eq!(bits(Run { remote: Some(&mut remote), ..Run::default() }), expected);
    assert_ne!(bits(Run { block_size: 700, ..Run::default() }), expected);
}

#[test]
fn rows_follow_positions_in_the_cohort_on_a_remote_worker_too() {
    let numbered = |clients| {
        program(clients, |f, _, x| {
            let numbers = f.add(Op::Iota { ty: vector().with_dims(&[clients, WIDTH]), axis: 0 }, &[])[0];
            let product = f.binary(BinaryOp::Multiply, numbers, x);
            vec![f.sum(product), product]
        })
    };
    let plan = compile(numbered);
    let mut remote = Retrying::new(&plan, |positions| clients(positions, |_| false));
    for settings in [Run::default(), Run { remote: Some(&mut remote), ..Run::default() }] {
        assert_eq!(run(&plan, &cohort(3), settings).unwrap().0, unsplit(numbered, &[0, 1, 2]));
    }
    let refusal =
        |size, drop| run(&plan, &cohort(size), Run { drop, ..Run::default() }).unwrap_err().to_string();
    assert!(refusal(4, &[]).contains("exactly 3 clients, but was given 4"));
    assert!(refusal(3, &[1]).contains("of whom 1 dropped out"));
}

fn summing(clients: usize) -> hlox::ir::Region {
    program(clients, |f, w, x| {
        let scaled = f.map(BinaryOp::Multiply, 1, w, x);
        vec![f.sum(scaled), scaled]
    })
}

#[test]
fn stacked_clients_may_be_a_selection_of_rows() {
    let (plan, rows) = (compile(summing), Tensor::from_literal(&arguments(9)[1]).unwrap());
    let stacked = Stacked::new(vec![rows.view()]).unwrap();
    let (results, report) = run(&plan, &stacked.clone().select(&[8, 2, 2]).unwrap(), Run::default()).unwrap();
    assert_eq!(results, unsplit(summing, &[8, 2, 2]));
    assert_eq!((report.used, report.stages_run, report.bytes_down, report.bytes_up), (3, 1, 24, 48));
    assert!(stacked.select(&[9]).is_err());
    assert!(Stacked::new(vec![rows.view(), TensorView::new(&[1], &[0]).unwrap()]).is_err());
    let scalars = Stacked::new(vec![TensorView::new(&[2], &[0, 1]).unwrap()]).unwrap();
    assert!(run(&plan, &scalars, Run::default()).unwrap_err().to_string().contains("tensor<2xi32>"));
}

#[test]
fn only_a_few_blocks_are_ahead_of_the_caller() {
    let (plan, loaded) = (compile(summing), AtomicUsize::new(0));
    let clients = clients((0..500).collect(), |_| loaded.fetch_add(1, SeqCst) > usize::MAX / 2);
    let (caller, mut seen) = (std::thread::current().id(), Vec::new());
    let mut watch = |position, _: &[Tensor]| {
        assert!(loaded.load(SeqCst) <= position + 5 * (2 * 2 + 1) && std::thread::current().id() == caller);
        seen.push(position);
        Ok(())
    };
    let settings = Run { workers: 2, block_size: 5, on_client: Some(&mut watch), ..Run::default() };
    plan.run(&[Tensor::zeroed(vector()).unwrap()], &clients, settings).unwrap();
    assert_eq!(seen, Vec::from_iter(0..500));
}

#[test]
fn the_first_client_that_fails_is_named() {
    let plan = compile(summing);
    let failure = |fault: fn() -> Result<Tensor, String>| {
        let load = |position| {
            Ok(Some(vec![if position < 41 { Tensor::from_elements(&[WIDTH], &data(0))? } else { fault()? }]))
        };
        run(&plan, &Loaded::new(300, load), Run::default()).unwrap_err().to_string()
    };
    assert_eq!(failure(|| Err("no such user".into())), "client at position 41: no such user");
    for message in [
        failure(|| Ok(Tensor::from_elements(&[3], &[0; 3]).unwrap())),
        failure(|| Ok(Tensor::from_elements(&[2], &[0f32; 2]).unwrap())),
    ] {
        assert!(
            message.starts_with("client at position 41:") && message.contains("takes tensor<2xi32>"),
            "{message}"
        );
    }
    assert!(failure(|| panic!("a broken loader")).contains("a broken loader"));
}

#[test]
fn the_caller_can_stop_a_loop_that_would_not_end() {
    let plan =
        compile(|clients| program(clients, |f, w, x| vec![f.repeat(i32::MAX, &[w, x], |f, x| f.sum(x[1]))]));
    let mut stop = || Err(Error::Stopped("enough".into()));
    let settings = Run { poll: Some(&mut stop), ..Run::default() };
    let error = plan.run(&[Tensor::zeroed(vector()).unwrap()], &cohort(50), settings).unwrap_err();
    assert_eq!(error.to_string(), "enough");
}

#[test]
fn a_job_for_another_plan_is_refused() {
    let (plan, other) = (compile(summing), compile(|clients| random_program(0, clients, 0)));
    let mut remote = Retrying::new(&other, |positions| clients(positions, |_| false));
    let error = run(&plan, &cohort(3), Run { remote: Some(&mut remote), ..Run::default() }).unwrap_err();
    assert!(error.to_string().contains("for another plan"), "{error}");
}
