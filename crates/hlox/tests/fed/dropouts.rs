use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hlox::fed::transform::Intrinsic;
use hlox::fed::{Error, Noise, Run};
use hlox::ir::BinaryOp::{Divide, Multiply, Subtract};
use hlox::ir::Region;
use hlox_testing::federated::{program, random_program};

use crate::{Retrying, clients, cohort, compile, run, unsplit};

/// Holds for client 4 from its visit number `first` on.
fn from_visit(first: usize) -> impl Fn(usize) -> bool + Sync {
    let visits = AtomicUsize::new(0);
    move |position| position == 4 && visits.fetch_add(1, SeqCst) >= first
}

const SURVIVORS: [usize; 6] = [0, 1, 2, 3, 5, 6];

fn spread(noise: Option<Noise>) -> impl Fn(usize) -> Region {
    move |clients| {
        program(clients, |f, _, x| {
            let (total, count) = (f.emit(Intrinsic::Sum { noise }, &[x])[0], f.count());
            let mean = f.binary(Divide, total, count);
            let offset = f.map(Subtract, 1, mean, x);
            let square = f.binary(Multiply, offset, offset);
            vec![f.sum(square), count]
        })
    }
}

#[test]
fn only_a_client_who_has_counted_causes_a_restart() {
    let plan = compile(spread(None));
    for (stage, restarts) in [(0, 0), (1, 1)] {
        let (results, report) =
            run(&plan, &clients((0..7).collect(), from_visit(stage)), Run::default()).unwrap();
        assert_eq!(results, unsplit(spread(None), &SURVIVORS));
        assert_eq!((report.restarts, report.used, report.dropped), (restarts, 6, vec![4]));
    }
    let counted = |clients| {
        program(clients, |f, _, x| {
            let count = f.count();
            vec![f.last(count, x)]
        })
    };
    let (results, report) =
        run(&compile(counted), &clients((0..7).collect(), from_visit(0)), Run::default()).unwrap();
    assert_eq!((results, report.restarts), (unsplit(counted, &SURVIVORS), 1));
}

#[test]
fn a_random_plan_gives_the_result_on_the_survivors() {
    let mut restarts = 0;
    for seed in 100..160 {
        let program = |clients| random_program(seed, clients, 1);
        let (plan, drops) = (compile(program), from_visit(seed as usize % 2));
        let mut remote = Retrying::new(&plan, |positions| clients(positions, |position| position == 4));
        for remote in [None, Some(&mut remote as _)] {
            let (results, report) = run(
                &plan,
                &clients((0..8).collect(), &drops),
                Run { drop: &[7, 7], remote, ..Run::default() },
            )
            .unwrap();
            let survivors: Vec<_> = (0..8).filter(|position| !report.dropped.contains(position)).collect();
            assert_eq!(results, unsplit(program, &survivors), "seed {seed}");
            restarts += report.restarts;
        }
    }
    assert!(restarts > 10, "{restarts}");
}

#[test]
fn a_run_that_has_broadcast_noise_does_not_restart() {
    let noise = Noise { noise_multiplier: Some(1.5), expected_clients: Some(7.0) };
    let plan = compile(spread(Some(noise)));
    let (_, report) = run(&plan, &clients((0..7).collect(), from_visit(0)), Run::default()).unwrap();
    assert_eq!((report.noise[0].noise, report.noise[0].releases), (noise, 1));
    let error = run(&plan, &clients((0..7).collect(), from_visit(1)), Run::default()).unwrap_err();
    assert!(matches!(&error, Error::NoiseWasSent { name } if name == "at position 4"), "{error}");

    let rounds = compile(|clients| {
        program(clients, |f, w, x| {
            vec![f.repeat(3, &[w, x], |f, x| {
                let term = f.map(Multiply, 1, x[0], x[1]);
                f.emit(Intrinsic::Sum { noise: Some(noise) }, &[term])[0]
            })]
        })
    });
    let attempt = |round| run(&rounds, &clients((0..7).collect(), from_visit(round)), Run::default());
    assert_eq!(attempt(0).unwrap().1.noise[0].releases, 3);
    assert!(matches!(attempt(1), Err(Error::NoiseWasSent { .. })));
}

#[test]
fn too_few_survivors_are_an_error_unless_none_are_needed() {
    let plan = compile(spread(None));
    let error =
        run(&plan, &clients((0..7).collect(), from_visit(0)), Run { min_clients: 7, ..Run::default() })
            .unwrap_err();
    assert_eq!(error.to_string(), "only 6 of 7 clients took part, but min_clients is 7");
    assert!(run(&plan, &cohort(0), Run::default()).is_err());
    assert!(run(&plan, &cohort(2), Run { drop: &[2], ..Run::default() }).is_err());
    for size in [0, 3] {
        let (results, _) =
            run(&plan, &clients((0..size).collect(), |_| true), Run { min_clients: 0, ..Run::default() })
                .unwrap();
        assert_eq!(results, [[0, 0], [0, 0]]);
    }
}
