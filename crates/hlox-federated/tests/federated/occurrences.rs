use hlox_federated::Kind::{self, *};
use hlox_federated::{Intrinsic, Noise, contains, count, list, place};
use hlox_ir::{BinaryOp, Op};
use hlox_testing::federated::{arguments, program, random_program};

use crate::{CLIENTS, PLACEMENTS, evaluate, form, kinds};

#[test]
fn intrinsics_are_found_in_order_through_calls_loops_and_branches() {
    let function = program(CLIENTS, |f, w, x| {
        let sent = f.broadcast(w);
        let looped = f.repeat(100, &[w, x], |f, x| f.call(x, |f, x| vec![f.sum(x[1])])[0]);
        let product = f.map(BinaryOp::Multiply, 0, sent, x);
        vec![f.if_odd(&[looped, product], |f, x| f.last(x[0], x[1])), f.sum(x)]
    });
    assert_eq!(kinds(&function), [Broadcast, Sum, Map, Aggregate, Sum]);
    let counts = [&[][..], &[Sum], &[Sum, Map], &[NumClients]].map(|kinds| count(&function, kinds));
    assert_eq!(counts, [5, 2, 3, 0]);
    assert!(contains(&function, &[Aggregate, NumClients]) && !contains(&function, &[NumClients]));
    let [first] = &list(&function, &[Broadcast]).unwrap()[..] else { panic!() };
    assert!(first.location.starts_with(file!()), "{first:?}");
}

#[test]
fn shared_callees_are_counted_without_being_expanded() {
    let mut function = program(CLIENTS, |f, _, x| vec![f.sum(x)]);
    for _ in 0..40 {
        function = program(CLIENTS, |f, w, x| {
            let once = f.add(Op::Call(function.clone()), &[w, x])[0];
            f.add(Op::Call(function.clone()), &[once, x]).to_vec()
        });
    }
    assert_eq!(count(&function, &[]), 1 << 40);
    assert!(list(&function, &[]).unwrap_err().message.contains("limit"));
    assert!(place(&function, &PLACEMENTS).err().unwrap().message.contains("limit"));
}

#[test]
fn the_importer_keeps_composites_and_their_attributes() {
    let text = r#"
        func.func @main(%w: tensor<f32>, %x: tensor<3xf32>) -> tensor<f32> {
          %total = stablehlo.composite "hlox.fed.sum" %x {
            composite_attributes = {expected_clients = "nan", noise_multiplier = "1.5"},
            decomposition = @sum, version = 1 : i32} : (tensor<3xf32>) -> tensor<f32> loc("round.py":7:3)
          return %total : tensor<f32>
        }
        func.func private @sum(%x: tensor<3xf32>) -> tensor<f32> {
          %zero = stablehlo.constant dense<0.0> : tensor<f32>
          return %zero : tensor<f32>
        }"#;
    let import = |text: &str| hlox_import::import(text.as_bytes(), "round.mlir").unwrap().main;
    let aggregation = form(&import(text)).stages[0].aggregations[0].clone();
    assert_eq!(aggregation.noise, Some(Noise { noise_multiplier: Some(1.5), expected_clients: None }));
    assert_eq!(aggregation.location, "round.py:7:3");
    assert_eq!(form(&import(&text.replace("1.5", "0.0"))).stages[0].aggregations[0].noise, None);

    let later = import(&text.replace("version = 1", "version = 2"));
    let error = Intrinsic::of(&later, &later.nodes()[0]).unwrap_err();
    assert!(error.to_string().starts_with("round.py:7:3: fed.sum has version 2"), "{error}");
}

#[test]
fn a_printed_program_keeps_its_intrinsics() {
    for seed in 0..30 {
        let function = random_program(seed, CLIENTS, 1);
        let again = hlox_import::import(function.to_string().as_bytes(), "again.mlir").unwrap().main;
        assert_eq!(kinds(&again), kinds(&function));
        assert_eq!(form(&again).stages.len(), form(&function).stages.len());
        assert_eq!(evaluate(&again, &arguments(CLIENTS)), evaluate(&function, &arguments(CLIENTS)));
    }
}

#[test]
fn an_unknown_kind_is_met_with_the_known_ones() {
    assert_eq!("num_clients".parse::<Kind>().unwrap(), NumClients);
    assert!("mean".parse::<Kind>().unwrap_err().to_string().contains("broadcast, map, sum"));
}
