//! Each faulty program is blamed on the line that ends in `// here`, and is given a way out.

use std::collections::BTreeMap;
use std::sync::Arc;

use hlox_federated::{Fold, Intrinsic, map_reduce, place};
use hlox_ir::{BinaryOp, Collective, CollectiveKind, Direction, ElementType, Op, TensorType, Value};
use hlox_testing::federated::{WIDTH, Writer, on_vectors, program, vector};

use crate::{CLIENTS, PLACEMENTS, effect};

#[track_caller]
fn assert_refused(words: &[&str], body: impl FnOnce(&mut Writer, Value, Value) -> Value) {
    let error =
        map_reduce(&program(CLIENTS, |f, w, x| vec![body(f, w, x)]), &PLACEMENTS, Some(2)).unwrap_err();
    let start = std::panic::Location::caller().line() as usize;
    let marked = include_str!("errors.rs")
        .lines()
        .zip(1..)
        .skip(start - 1)
        .find(|(line, _)| line.ends_with("// here"));
    assert!(error.to_string().starts_with(&format!("{}:{}:", file!(), marked.unwrap().1)), "{error}");
    assert!(words.iter().all(|word| error.message.contains(word)), "{error}");
}

fn scalars() -> Vec<TensorType> {
    vec![TensorType::scalar(ElementType::I32); 2]
}

const LESS: Op = Op::Compare { direction: Direction::Lt, total_order: false };

#[test]
fn clients_mix_only_in_aggregations() {
    let combiner = Writer::function(0, scalars(), |f, x| vec![f.binary(BinaryOp::Add, x[0], x[1])]);
    let comparator = Writer::function(0, scalars(), |f, x| f.add(LESS, x).to_vec());
    let all_reduce = Collective {
        kind: CollectiveKind::AllReduce,
        groups: vec![vec![0]],
        channel: None,
        use_global_device_ids: false,
        combiner: Some(combiner.clone()),
    };
    for op in [
        Op::Slice { starts: [0, 0][..].into(), limits: [1, WIDTH][..].into(), strides: [1, 1][..].into() },
        Op::Reshape { dims: [CLIENTS * WIDTH][..].into() },
        Op::Reverse { axes: [0][..].into() },
        Op::Sort { axis: 0, stable: true, comparator },
        Op::Collective(all_reduce.into()),
    ] {
        assert_refused(&[op.name(), "fed.sum or fed.aggregate"], |f, _, x| {
            f.add(op.clone(), &[x])[0] // here
        });
    }
    assert_refused(&["reduce", "called from"], |f, _, x| {
        f.call(&[x], |f, x| {
            let (zero, axes) = (f.constant(&[], 0), [0][..].into());
            f.add(Op::Reduce { axes, combiner }, &[x[0], zero]).to_vec() // here
        })[0]
    });
}

#[test]
fn an_op_without_a_source_line_is_blamed_on_its_call() {
    let text = "func.func @main(%x: tensor<5x2xi32>) -> tensor<5x2xi32> {
        %reversed = stablehlo.reverse %x, dims = [0] : tensor<5x2xi32>
        return %reversed : tensor<5x2xi32>
    }";
    let library = hlox_import::import(text.as_bytes(), "module").unwrap().main;
    assert_refused(&["reverse can mix"], |f, _, x| {
        f.add(Op::Call(library), &[x])[0] // here
    });
}

#[test]
fn intrinsics_do_not_nest_and_maps_do_not_close_over_clients() {
    assert_refused(&["fed.sum at", "inside this fed.map", "as an argument"], |f, _, x| {
        let function = on_vectors(1, |f, x| vec![f.sum(x[0])]);
        f.emit(Intrinsic::Map { clients: CLIENTS, shared: 0, function }, &[x])[0] // here
    });
    assert_refused(&["closes over a client value", "as an argument"], |f, _, x| {
        let function = Writer::function(0, vec![f.builder.ty(x).clone(), vector()], |_, x| vec![x[1]]);
        f.emit(Intrinsic::Map { clients: CLIENTS, shared: 1, function }, &[x, x])[0] // here
    });
}

/// A composite whose operand its decomposition ignores, so that any operand will do.
#[track_caller]
fn composite(
    f: &mut Writer,
    name: &str,
    attributes: &str,
    operands: &[Value],
    inner: &[(&str, Op)],
) -> Value {
    let annotations = |name: &str| {
        let entries = [
            ("name", format!("\"hlox.fed.{name}\"")),
            ("version", "1 : i32".into()),
            ("attributes", attributes.into()),
        ];
        Some(Arc::new(BTreeMap::from(entries.map(|(key, value)| (format!("composite.{key}"), value)))))
    };
    let decomposition =
        Writer::function(0, operands.iter().map(|&x| f.builder.ty(x).clone()).collect(), |f, _| {
            let zero = f.constant(&[WIDTH], 0);
            inner.iter().for_each(|(name, op)| {
                _ = f.builder.add_annotated(op.clone(), &[zero, zero], annotations(name)).unwrap()
            });
            vec![zero]
        });
    f.add(Op::Barrier, operands);
    f.builder.add_annotated(Op::Call(decomposition), operands, annotations(name)).unwrap()[0]
}

#[test]
fn operands_have_the_placement_and_size_that_is_expected() {
    assert_refused(&["on the server", "on the clients"], |f, _, x| {
        f.broadcast(x) // here
    });
    assert_refused(&["expects a client value", "server value tensor<i32>", "fed.broadcast"], |f, _, _| {
        let scalar = f.constant(&[], 1);
        composite(f, "sum", "{}", &[scalar], &[]) // here
    });
    assert_refused(&["expects 5 clients", "size 2"], |f, w, _| {
        f.sum(w) // here
    });
    assert_refused(&["on axis 0", "to axis 1"], |f, _, x| {
        let moved = f.add(Op::Transpose { permutation: [1, 0][..].into() }, &[x])[0];
        f.sum(moved) // here
    });
    let unequal = Writer::function(0, vec![vector(), vector().with_dims(&[3])], |_, _| vec![]);
    let message = |placements: &[_]| place(&unequal, placements).err().unwrap().message;
    assert!(message(&[PLACEMENTS[1]; 2]).contains("has 3 clients on axis 0, but an earlier one has 2"));
    assert!(message(&PLACEMENTS[..1]).contains("2 parameters"));
}

#[test]
fn the_server_steers_federated_loops_and_branches() {
    assert_refused(&["changes a client value", "into fed.map or into Python"], |f, _, x| {
        f.repeat(3, &[x], |f, x| f.map(BinaryOp::Add, 0, x[0], x[0])) // here
    });
    assert_refused(&["changes a client value"], |f, w, _| {
        let zeros = f.constant(&[CLIENTS, WIDTH], 0);
        f.repeat(3, &[zeros, w], |f, x| f.broadcast(x[1])) // here
    });
    assert_refused(&["gives a client value"], |f, w, _| {
        let branch = Writer::function(CLIENTS, vec![vector()], |f, x| {
            let own = f.broadcast(x[0]);
            vec![f.binary(BinaryOp::Add, own, own)]
        });
        let index = f.constant(&[], 0);
        f.add(Op::Case(vec![branch]), &[index, w])[0] // here
    });
}

#[test]
fn client_work_with_an_effect_is_not_repeated() {
    assert_refused(&["custom_call @log", "stage 0 and again in stage 1"], |f, _, x| {
        let function = on_vectors(1, |f, x| {
            f.add(effect("log"), x); // here
            x.to_vec()
        });
        let logged = f.emit(Intrinsic::Map { clients: CLIENTS, shared: 0, function }, &[x])[0];
        let total = f.sum(logged);
        f.last(total, logged)
    });
    assert_refused(&["each time that a loop or branch runs stage 0"], |f, w, x| {
        let function = on_vectors(1, |f, x| {
            f.add(effect("log"), x).to_vec() // here
        });
        let logged = f.emit(Intrinsic::Map { clients: CLIENTS, shared: 0, function }, &[x])[0];
        f.repeat(2, &[w, logged], |f, x| f.sum(x[1]))
    });
}

#[test]
fn too_many_stages_are_traced_to_their_cause() {
    let at = |text: &str| {
        let line = include_str!("errors.rs").lines().position(|line| line.trim_start().starts_with(text));
        format!("at {}:{}:", file!(), line.unwrap() + 1)
    };
    let (first, second) = (at("let second"), at("let sent"));
    let chain = [format!("fed.aggregate {first}"), format!("-> broadcast {second}")];
    assert_refused(&[&chain[0], &chain[1], "-> fed.sum at", "max_stages=2"], three_stages);
}

fn three_stages(f: &mut Writer, _: Value, x: Value) -> Value {
    let first = f.sum(x);
    let second = f.last(first, x);
    let sent = f.broadcast(second);
    f.sum(sent) // here
}

#[test]
fn an_aggregate_keeps_the_type_of_its_state() {
    let widening = Op::Call(on_vectors(2, |f, x| f.add(Op::Convert(ElementType::F32), &x[..1]).to_vec()));
    let keeping = Op::Call(on_vectors(2, |_, x| vec![x[0]]));
    for (name, accumulate, merge) in [("accumulate", &widening, &keeping), ("merge", &keeping, &widening)] {
        let inner =
            [("accumulate", accumulate.clone()), ("merge", merge.clone()), ("report", keeping.clone())];
        assert_refused(&[name, "(tensor<2xf32>)", "(tensor<2xi32>)", "fed.sum"], |f, w, x| {
            composite(f, "aggregate", "{state = 1 : i64}", &[w, x], &inner) // here
        });
    }
}

#[test]
fn a_malformed_composite_is_explained() {
    assert_refused(&["has no composite hlox.fed.client"], |f, _, x| {
        composite(f, "map", "{}", &[x], &[]) // here
    });
    assert_refused(&["shared = 7"], |f, _, x| {
        composite(f, "map", "{shared = 7 : i64}", &[x], &[]) // here
    });
    assert_refused(&["must be server values"], |f, _, x| {
        let types = |count| vec![vector().with_dims(&[CLIENTS, WIDTH]); count];
        let first = |types| Writer::function(0, types, |_, x| vec![x[0]]);
        let (accumulate, merge, report) =
            (first([types(1), vec![vector()]].concat()), first(types(2)), first(types(1)));
        let fold = Fold { shared: 0, state: 1, accumulate, merge, report };
        f.emit(Intrinsic::Aggregate(fold), &[x, x])[0] // here
    });
}
