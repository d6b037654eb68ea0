use hlox_federated::Placement::{Clients, Server};
use hlox_federated::{Form, map_reduce, place};
use hlox_ir::{BinaryOp, Literal, Op, Region};
use hlox_testing::Sample;
use hlox_testing::federated::{WIDTH, Writer, program, vector};

use crate::{CLIENTS, PLACEMENTS, evaluate, form};

#[test]
fn values_are_placed_by_their_operands_and_by_intrinsics() {
    let mut expected = Vec::new();
    let function = program(CLIENTS, |f, w, x| {
        let (square, sent) = (f.binary(BinaryOp::Multiply, w, w), f.broadcast(w));
        let lifted = f.binary(BinaryOp::Add, sent, x);
        let total = f.sum(lifted);
        expected = vec![
            (w, Server),
            (x, Clients),
            (square, Server),
            (sent, Clients),
            (lifted, Clients),
            (total, Server),
        ];
        vec![total]
    });
    let placed = place(&function, &PLACEMENTS).unwrap();
    expected.iter().for_each(|&(value, placement)| assert_eq!(placed.placement(value), placement, "{value}"));
    assert_eq!(placed.clients(), Some(CLIENTS));
}

fn sum_with(clients: usize, array: impl FnOnce(&mut Writer, hlox_ir::Value) -> hlox_ir::Value) -> Form {
    form(&program(clients, |f, w, x| {
        let array = array(f, w);
        let product = f.binary(BinaryOp::Multiply, array, x);
        vec![f.sum(product)]
    }))
}

#[test]
fn a_repeated_server_value_is_a_broadcast() {
    let repeated = |f: &mut Writer, w| {
        let row = f.add(Op::Reshape { dims: [1, WIDTH][..].into() }, &[w]);
        let rows =
            f.add(Op::Broadcast { dims: [f.clients, WIDTH][..].into(), axes: [0, 1][..].into() }, &row)[0];
        let threes = f.constant(&[f.clients, WIDTH], 3);
        f.binary(BinaryOp::Add, rows, threes)
    };
    let mut form = sum_with(CLIENTS, repeated);
    assert_eq!((form.stages[0].broadcast, form.stages[0].rows), (1, 0));
    assert_eq!(form.bytes_down(&form.stages[0]), vector().bytes());
    form.generalize(&sum_with(WIDTH, repeated));
    assert_eq!(form.cohort, None);
}

#[test]
fn any_other_server_array_is_handed_out_by_row_and_fixes_the_cohort() {
    let positions =
        |f: &mut Writer, _| f.add(Op::Iota { ty: vector().with_dims(&[f.clients, WIDTH]), axis: 0 }, &[])[0];
    let mut form = sum_with(CLIENTS, positions);
    form.generalize(&sum_with(CLIENTS + 1, positions));
    assert_eq!((form.stages[0].broadcast, form.stages[0].rows, form.cohort), (0, 1, Some(CLIENTS)));
    assert!(form.to_string().contains("tensor<5x2xi32> is handed out by row"), "{form}");
}

#[test]
fn arithmetic_with_the_size_fixes_the_cohort() {
    let size = |f: &mut Writer, _| f.constant(&[f.clients, WIDTH], f.clients as i32);
    let mut form = sum_with(CLIENTS, size);
    form.generalize(&sum_with(CLIENTS, size));
    form.generalize(&sum_with(CLIENTS + 1, size));
    assert_eq!(form.cohort, Some(CLIENTS));
}

fn row(array: &Literal, client: usize) -> Literal {
    let ty = array.ty().with_dims(&array.ty().dims[1..]);
    Literal::from_bits_fn(ty.clone(), |index| array.bits_at(client * ty.count() + index))
}

/// Each op of a random program is given clients on axis 0 of an operand. If it is lifted, every client's
/// `work` must give that client's row of the op's results.
#[test]
fn a_lifted_op_gives_each_client_its_row() {
    let mut lifted = std::collections::BTreeSet::new();
    for sample in (0..700).map(Sample::generate) {
        let main = &sample.module.main;
        for node in main.nodes().iter().filter(|node| !node.op.is_elementwise() && !node.operands.is_empty())
        {
            let types: Vec<_> = node.operands.iter().map(|&operand| main.ty(operand).clone()).collect();
            let values = node.operands.iter().copied().chain(node.results());
            if values.map(|value| main.ty(value)).any(|ty| !(1..300).contains(&ty.count()))
                || matches!(node.op, Op::While { .. } | Op::Call(_))
            {
                continue;
            }
            let function = Writer::function(0, types, |f, x| f.add(node.op.clone(), x).to_vec());
            lifted.extend(
                (0..node.operands.len().min(3))
                    .filter(|&position| check_rows(&function, position))
                    .map(|_| node.op.name()),
            );
        }
    }
    let expected = [
        "broadcast_in_dim",
        "reshape",
        "transpose",
        "reverse",
        "slice",
        "pad",
        "concatenate",
        "dynamic_slice",
        "dynamic_update_slice",
        "reduce",
        "scan",
        "sort",
        "top_k",
        "dot_general",
        "reduce_window",
        "gather",
        "scatter",
    ];
    assert!(expected.iter().all(|name| lifted.contains(name)), "{lifted:?}");
}

/// Whether the function runs on the clients when only the parameter at `position` is theirs.
fn check_rows(function: &Region, position: usize) -> bool {
    let placements: Vec<_> = function
        .parameters()
        .map(|value| if value.number() == position { Clients } else { Server })
        .collect();
    let Ok(form) = map_reduce(function, &placements, None) else { return false };
    let fill = |(offset, ty): (usize, &hlox_ir::TensorType)| {
        Literal::from_fn(ty.clone(), |index| hlox_ir::Scalar::Integer(((index * 5 + offset) % 7) as i128))
    };
    let mut arguments: Vec<_> = function.parameter_types().iter().enumerate().map(fill).collect();
    let expected = evaluate(function, &arguments);
    let (data, stage) = (arguments.remove(position), &form.stages[0]);
    let inputs = form.main.steps[0]
        .inputs
        .iter()
        .map(|slot| arguments[form.inputs.iter().position(|own| own == slot).unwrap()].clone());
    let sent = evaluate(&form[stage.prepare], &inputs.collect::<Vec<_>>());
    for client in 0..data.ty().dims[0] {
        let rows: Vec<_> =
            sent[stage.broadcast..][..stage.rows].iter().map(|array| row(array, client)).collect();
        let results =
            evaluate(&form[stage.work], &[&[row(&data, client)], &sent[..stage.broadcast], &rows].concat());
        let own = expected.iter().zip(&form.results).filter(|(_, port)| port.placement == Clients);
        assert_eq!(results, own.map(|(array, _)| row(array, client)).collect::<Vec<_>>(), "{function}");
    }
    true
}

#[test]
fn a_sum_over_the_clients_that_differentiation_wrote_is_a_federated_sum() {
    let text = r#"
        func.func @main(%w: tensor<f32>, %x: tensor<3x4xf32>) -> (tensor<f32>, tensor<4x4xf32>) {
          %zero = stablehlo.constant dense<0.0> : tensor<f32>
          %total = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0, 1]
            : (tensor<3x4xf32>, tensor<f32>) -> tensor<f32> loc("jit(f)/transpose(jvp())/reduce_sum"("f.py":2:1))
          %gram = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0]
            : (tensor<3x4xf32>, tensor<3x4xf32>) -> tensor<4x4xf32> loc("transpose(jvp())/dot"("f.py":3:1))
          return %total, %gram : tensor<f32>, tensor<4x4xf32>
        }"#;
    let split = |text: &str| {
        map_reduce(&hlox_import::import(text.as_bytes(), "f.mlir").unwrap().main, &PLACEMENTS, None)
    };
    let form = split(text).unwrap();
    let terms = evaluate(&form[form.stages[0].work], &[Literal::from_slice(&[4], &[1f32, 2.0, 0.0, -1.0])]);
    assert_eq!(terms[0].to_vec::<f32>().unwrap(), [2.0]);
    assert_eq!(terms[1].to_vec::<f32>().unwrap()[4..8], [2.0, 4.0, 0.0, -2.0]);
    assert!(
        split(&text.replace("transpose(", "jit("))
            .unwrap_err()
            .to_string()
            .starts_with("f.py:2:1: reduce can mix")
    );
}
