//! Graphs, control flow and memory. A transform or a factorisation keeps a loop from becoming one kernel.

use std::sync::atomic::AtomicBool;

use hlox_ir::ElementType::I32;
use hlox_runtime::with_stop_flag;

use super::*;
use crate::Error;

const TY: &str = "tensor<4xcomplex<f32>>";

/// A program on a vector `%x` and a number `%n`, in which `T` is the vector's type.
fn program(body: &str) -> Module {
    let text = format!("func.func @main(%x: T, %n: tensor<i32>) -> T {{ {body} }}");
    let text = text.replace(" T", &format!(" {TY}")).replace("(T", &format!("({TY}"));
    hlox_opt::optimize(&hlox_import::import(text.as_bytes(), "test.mlir").unwrap(), &Default::default())
        .module
}

/// Ops that make `%{to}` of `%{from}`, with a library's call between two kernels.
fn step(from: &str, to: &str) -> String {
    format!(
        "%{to}a = stablehlo.reverse %{from}, dims = [0] : T
         %{to}b = stablehlo.fft %{to}a, type = FFT, length = [4] : (T) -> T
         %{to}c = stablehlo.constant dense<(0.5, 0.0)> : T
         %{to}d = stablehlo.multiply %{to}b, %{to}c : T
         %{to} = stablehlo.add %{to}d, %x : T\n"
    )
}

/// A loop from `%x` to `%{name}#1`, whose body makes `%{name}next` of `%{name}now`.
fn counted(name: &str, limit: &str, body: &str) -> String {
    format!(
        "%{name}zero = stablehlo.constant dense<0> : tensor<i32>
         %{name}:2 = stablehlo.while(%{name}i = %{name}zero, %{name}now = %x) : tensor<i32>, T
         cond {{
           %{name}more = stablehlo.compare LT, %{name}i, {limit} : (tensor<i32>, tensor<i32>) -> tensor<i1>
           stablehlo.return %{name}more : tensor<i1>
         }} do {{
           {body}
           %{name}one = stablehlo.constant dense<1> : tensor<i32>
           %{name}j = stablehlo.add %{name}i, %{name}one : tensor<i32>
           stablehlo.return %{name}j, %{name}next : tensor<i32>, T
         }}\n"
    )
}

/// Runs the program for each number in turn. Every buffer is kept, so that no address comes twice.
fn check(module: &Module, numbers: &[i32]) -> Executable {
    let (executable, mut random) = (compile(module), fastrand::Rng::with_seed(4));
    let queue = |&number: &i32| {
        let x = whole_numbers(&mut random, module.main.parameter_types()[0].clone());
        let inputs = [x, Literal::scalar(I32, Scalar::Integer(number.into()))];
        let buffers = upload(&inputs);
        (executable.run(buffers.clone()).unwrap().0, inputs, buffers)
    };
    for (results, inputs, _) in numbers.iter().map(queue).collect::<Vec<_>>() {
        assert!(error(&download(module, &results), &interpret(module, &inputs), |x| x) < 1e-5, "{inputs:?}");
    }
    assert_eq!(statistic(&executable, "refused-graphs"), 0);
    executable
}

fn launches_and_waits(executable: &Executable) -> [usize; 2] {
    ["graph-launches", "host-waits"].map(|name| statistic(executable, name))
}

#[test]
fn straight_steps_are_a_graph_from_their_second_run() {
    let module = program(&format!("{} {} return %z : T", step("x", "y"), step("y", "z")));
    assert_eq!(launches_and_waits(&check(&module, &[0; 4])), [3, 0]);
}

#[test]
fn nested_loops_are_one_graph() {
    let inner = counted("b", "%ai", &step("bnow", "bnext"));
    let outer = counted("a", "%n", &format!("{inner} %anext = stablehlo.subtract %b#1, %anow : T"));
    let module = program(&format!("{outer} return %a#1 : T"));
    assert_eq!(launches_and_waits(&check(&module, &[3, 0, 1, 4])), [4, 0]);
}

#[test]
fn a_loop_in_a_condition_leaves_the_outer_test_alone() {
    let module = program(&format!(
        "%zero = stablehlo.constant dense<0> : tensor<i32>
         %one = stablehlo.constant dense<1> : tensor<i32>
         %outer:2 = stablehlo.while(%i = %zero, %sum = %x) : tensor<i32>, T cond {{
           %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
           %inner:3 = stablehlo.while(%j = %zero, %y = %x, %go = %more) : tensor<i32>, T, tensor<i1> cond {{
             %again = stablehlo.compare LT, %j, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
             stablehlo.return %again : tensor<i1>
           }} do {{
             {}
             %k = stablehlo.add %j, %one : tensor<i32>
             %head = stablehlo.slice %z [0:1] : (T) -> tensor<1xcomplex<f32>>
             %first = stablehlo.reshape %head : (tensor<1xcomplex<f32>>) -> tensor<complex<f32>>
             %same = stablehlo.compare EQ, %first, %first
               : (tensor<complex<f32>>, tensor<complex<f32>>) -> tensor<i1>
             %still = stablehlo.and %go, %same : tensor<i1>
             stablehlo.return %k, %z, %still : tensor<i32>, T, tensor<i1>
           }}
           stablehlo.return %inner#2 : tensor<i1>
         }} do {{
           %next = stablehlo.add %i, %one : tensor<i32>
           %larger = stablehlo.add %sum, %x : T
           stablehlo.return %next, %larger : tensor<i32>, T
         }}
         return %outer#1 : T",
        step("y", "z")
    ));
    check(&module, &[3, 0]);
}

#[test]
fn a_loop_of_known_length_runs_that_often_however_it_is_unrolled() {
    for count in [2, 5, 6, 7, 20] {
        let limit = format!("%limit = stablehlo.constant dense<{count}> : tensor<i32>");
        let module =
            program(&format!("{limit} {} return %a#1 : T", counted("a", "%limit", &step("anow", "anext"))));
        let [launches, waits] = launches_and_waits(&check(&module, &[0; 3]));
        assert!((2..=3).contains(&launches) && waits == 0, "{count}: {launches} launches and {waits} waits");
    }
}

#[test]
fn an_index_out_of_range_takes_the_last_branch() {
    let branches = format!(
        "{{ {} stablehlo.return %y : T }}, {{ stablehlo.return %x : T }}, {{ {} {} stablehlo.return %w : T }}",
        step("x", "y"),
        step("x", "z"),
        step("z", "w")
    );
    let module =
        program(&format!("%r = \"stablehlo.case\"(%n) ({branches}) : (tensor<i32>) -> T return %r : T"));
    assert_eq!(launches_and_waits(&check(&module, &[0, 1, 2, 3, -1, i32::MIN])), [6, 0]);
}

const ON_HOST: &str = "%square = stablehlo.reshape %anow : (T) -> tensor<2x2xcomplex<f32>>
        %form = stablehlo.custom_call @hlox_schur(%square) {mhlo.backend_config = {compute_schur_vectors = false}}
          : (tensor<2x2xcomplex<f32>>) -> tensor<2x2xcomplex<f32>>
        %flat = stablehlo.reshape %form : (tensor<2x2xcomplex<f32>>) -> T
        %anext = stablehlo.add %flat, %x : T";

#[test]
fn the_host_drives_a_loop_that_needs_it() {
    let module = program(&format!("{} return %a#1 : T", counted("a", "%n", ON_HOST)));
    assert_eq!(statistic(&check(&module, &[2]), "host-waits"), 3 + 2);
}

/// Ops that make `%{name}next` of `%{name}now`, and that one block can do.
fn in_block(name: &str) -> String {
    format!(
        "%{name}turned = stablehlo.reverse %{name}now, dims = [0] : T
         %{name}next = stablehlo.add %{name}turned, %x : T\n"
    )
}

#[test]
fn a_stop_flag_ends_every_kind_of_loop() {
    let nested =
        format!("{} %anext = stablehlo.subtract %b#1, %anow : T", counted("b", "%n", &in_block("b")));
    let after_block = format!("{nested} \n {}", step("anext", "alast"))
        .replace("%anext", "%amid")
        .replace("%alast", "%anext");
    for body in [in_block("a"), nested, step("anow", "anext"), after_block, ON_HOST.into()] {
        for limit in ["%n", "%most"] {
            let most = format!("%most = stablehlo.constant dense<{}> : tensor<i32>", i32::MAX);
            let module = program(&format!("{most} {} return %a#1 : T", counted("a", limit, &body)));
            let x = whole_numbers(&mut fastrand::Rng::with_seed(6), module.main.parameter_types()[0].clone());
            let inputs = upload(&[x, Literal::scalar(I32, Scalar::Integer(i32::MAX.into()))]);
            let executable = compile(&module);
            let outcome = with_stop_flag(&AtomicBool::new(true), || executable.run(inputs));
            assert!(matches!(outcome, Err(Error::Stopped)), "{module}");
        }
    }
}

#[test]
fn a_loop_that_polls_goes_on_where_it_was() {
    for (body, trips) in [(in_block("a"), 12_000), (step("anow", "anext"), 3)] {
        let module = program(&format!("{} return %a#1 : T", counted("a", "%n", &body)));
        with_stop_flag(&AtomicBool::new(false), || check(&module, &[trips, 1]));
        check(&module, &[trips]);
    }
}

#[test]
fn threads_keep_their_runs_apart() {
    let module = program(&format!("{} return %a#1 : T", counted("a", "%n", &step("anow", "anext"))));
    let executable = compile(&module);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let x = whole_numbers(
                &mut fastrand::Rng::with_seed(thread),
                module.main.parameter_types()[0].clone(),
            );
            let (inputs, module, executable) =
                ([x, Literal::scalar(I32, Scalar::Integer(2))], &module, &executable);
            scope.spawn(move || {
                (0..10).for_each(|_| {
                    assert_eq!(
                        error(&run(executable, module, &inputs), &interpret(module, &inputs), |x| x),
                        0.0
                    )
                })
            });
        }
    });
}

#[test]
fn a_donated_buffer_is_reused_only_if_nothing_shares_it() {
    let module = Module { donations: vec![(0, 0)], ..program("%y = stablehlo.add %x, %x : T return %y : T") };
    let inputs = [
        whole_numbers(&mut fastrand::Rng::with_seed(5), module.main.parameter_types()[0].clone()),
        Literal::scalar(I32, Scalar::Integer(0)),
    ];
    let (executable, buffers) = (compile(&module), upload(&inputs));
    assert_eq!(run(&executable, &module, &inputs), interpret(&module, &inputs));
    let address = buffers[0].address();
    assert_eq!(executable.run(buffers).unwrap().0[0].address(), address);
}

#[test]
fn wrong_buffers_and_a_lack_of_memory_are_errors() {
    let executable = compile(&program("return %x : T"));
    assert!(matches!(executable.run([Buffer::zeroed(device(), 32).unwrap()]), Err(Error::WrongBuffers)));
    assert!(Buffer::zeroed(device(), usize::MAX).err().unwrap().is_out_of_memory());
    let _held = Buffer::zeroed(device(), 1).unwrap();
    assert!(Buffer::zeroed(device(), device().total_bytes()).err().unwrap().is_out_of_memory());
    let mut bytes = [1; 8];
    Buffer::zeroed(device(), 8).unwrap().download(&mut bytes).unwrap();
    assert_eq!(bytes, [0; 8]);
}

#[test]
fn the_end_of_work_is_announced() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let buffer = Buffer::zeroed(device(), 8).unwrap();
    buffer.written().on_end(move |outcome| sender.send(outcome).unwrap());
    receiver.recv().unwrap().unwrap();
    buffer.written().poll().unwrap().unwrap();
}
