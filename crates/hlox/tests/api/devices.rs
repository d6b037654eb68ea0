//! Programs that every device of a grid runs, with what JAX never emits.

use hlox::{Compiler, Error, Feeds, Module, Queue, Tensor};

const TOKEN: &str = "!stablehlo.token";
const CHANNEL: &str = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>";

/// A module whose `body` computes `%y` from `%x`, both scalars, on four partitions.
fn module(body: &str) -> Result<Module, Error> {
    let source = format!(
        "func.func @main(%x: tensor<i32>) -> tensor<i32> {{
           %start = stablehlo.after_all : {TOKEN}
           {body}
           return %y : tensor<i32>
         }}"
    );
    Module::parse(source, "test.mlir")?.replicated(1, 4)
}

/// The result on each device, on which the compiled code and the interpreter agree.
fn run(body: &str, x: [i32; 4]) -> Result<Vec<i32>, Error> {
    let (module, x) = (module(body)?, Tensor::from_elements(&[4], &x)?);
    let compiled = Compiler::new().compile(&module)?.run(&[&x])?;
    assert_eq!(compiled[0].bytes(), Compiler::new().interpret(&module, &[&x])?[0].bytes());
    Ok(compiled[0].elements()?.to_vec())
}

fn all_reduce(groups: &str, combiner: &str) -> String {
    format!(
        r#"%y = "stablehlo.all_reduce"(%x) ({{
             ^bb0(%a: tensor<i32>, %b: tensor<i32>):
               {combiner}
               stablehlo.return %c : tensor<i32>
           }}) {{replica_groups = {groups}, {CHANNEL}, use_global_device_ids}} : (tensor<i32>) -> tensor<i32>"#
    )
}

const SUM: &str = "%c = stablehlo.add %a, %b : tensor<i32>";

#[test]
fn groups_may_differ_in_size() {
    let body = all_reduce("dense<[[3, 0, 1], [2, -1, -1]]> : tensor<2x3xi64>", SUM);
    assert_eq!(run(&body, [1, 2, 4, 8]).unwrap(), [11, 11, 4, 11]);
}

#[test]
fn a_combiner_need_have_no_identity() {
    let least_size = "%p = stablehlo.abs %a : tensor<i32>
        %q = stablehlo.abs %b : tensor<i32>
        %c = stablehlo.minimum %p, %q : tensor<i32>";
    let body = all_reduce("dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>", least_size);
    assert_eq!(run(&body, [-5, 2, 7, -1]).unwrap(), [5, 1, 5, 1]);
}

#[test]
fn groups_that_can_never_meet_are_refused() {
    for (groups, cause) in [("[[0, 1], [2, 4]]", "device 4"), ("[[0, 1], [2, -1]]", "device 3")] {
        let error =
            module(&all_reduce(&format!("dense<{groups}> : tensor<2x2xi64>"), SUM)).unwrap_err().to_string();
        assert!([cause, "never complete", "test.mlir:3"].iter().all(|part| error.contains(part)), "{error}");
    }
}

fn send(attributes: &str) -> String {
    format!(
        r#"%sent = "stablehlo.send"(%x, %start) {{{CHANNEL}, {attributes}}} : (tensor<i32>, {TOKEN}) -> {TOKEN}"#
    )
}

fn receive(result: &str, attributes: &str) -> String {
    format!(
        r#"{result}, %end = "stablehlo.recv"(%start) {{{CHANNEL}, {attributes}}} : ({TOKEN}) -> (tensor<i32>, {TOKEN})"#
    )
}

const PAIRS: &str = "source_target_pairs = dense<[[0, 3], [2, 1]]> : tensor<2x2xi64>";

#[test]
fn a_recv_takes_what_its_source_sent() {
    assert_eq!(run(&[send(PAIRS), receive("%y", PAIRS)].join("\n"), [1, 2, 3, 4]).unwrap(), [0, 3, 0, 1]);
    assert!(module(&receive("%y", PAIRS)).unwrap_err().to_string().contains("no send on channel 1"));
}

#[test]
fn one_branch_may_send_to_another() {
    let body = format!(
        r#"%y = "stablehlo.case"(%x) ({{
             {}
             stablehlo.return %got : tensor<i32>
           }}, {{
             {}
             stablehlo.return %x : tensor<i32>
           }}) : (tensor<i32>) -> tensor<i32>"#,
        receive("%got", PAIRS),
        send(PAIRS)
    );
    assert_eq!(run(&body, [7, 0, -9, 0]).unwrap(), [7, -9, -9, 7]);
    assert!(run(&body, [7, 0, 0, 0]).unwrap_err().to_string().contains("never complete"));
}

#[test]
fn the_host_has_a_row_for_each_device() {
    let host = "is_host_transfer = true";
    let (feeds, x) = (Feeds::default(), Tensor::from_elements(&[4], &[1, 2, 3, 4]).unwrap());
    let echo = module(&[receive("%y", host), send(host)].join("\n")).unwrap();
    let program = Compiler::new().feeds(&feeds).compile(&echo).unwrap();
    assert!(program.run(&[&x]).unwrap_err().to_string().contains("is empty"));
    feeds.push(Queue::Channel(1), vec![Tensor::from_elements(&[4], &[5, 6, 7, 8]).unwrap()]);
    assert_eq!(program.run(&[&x]).unwrap()[0].elements::<i32>().unwrap(), [5, 6, 7, 8]);
    assert_eq!(feeds.pop(Queue::Channel(1)).unwrap()[0].bytes(), x.bytes());
}

#[test]
fn the_printed_program_means_the_same() {
    let body = "%id = stablehlo.partition_id : tensor<ui32>
        %own = stablehlo.convert %id : (tensor<ui32>) -> tensor<i32>
        %y = stablehlo.multiply %x, %own : tensor<i32>";
    let printed = module(body).unwrap().to_string();
    let x = Tensor::from_elements(&[4], &[5; 4]).unwrap();
    let results = Compiler::new().compile(&Module::parse(&printed, "printed").unwrap()).unwrap().run(&[x]);
    assert_eq!(results.unwrap()[0].elements::<i32>().unwrap(), [0, 5, 10, 15]);
    assert!(Module::parse(printed.replace("count = 4", "count = 5"), "printed").is_err());
}

#[test]
fn a_grid_has_limits() {
    let plain = Module::parse("func.func @main() { return }", "empty").unwrap();
    assert!(plain.replicated(0, 1).is_err() && plain.replicated(usize::MAX, 2).is_err());
    assert!(plain.replicated(2, 2).unwrap().replicated(3, 1).is_err());
}

#[test]
fn a_graph_from_the_caller_is_verified_before_it_is_replicated() {
    let source = "func.func @main(%x: tensor<i32>) -> (tensor<i32>, tensor<i32>) {
        return %x, %x : tensor<i32>, tensor<i32> }";
    let mut graph = Module::parse(source, "twice.mlir").unwrap().ir().clone();
    graph.donations = vec![(0, 0), (0, 1)];
    let error = Module::from(graph).replicated(2, 1).unwrap_err().to_string();
    assert!(error.contains("cannot be donated"), "{error}");
}

#[test]
fn shardings_are_not_followed_through_exponentially_many_calls() {
    let calls =
        |level: usize| format!("call @level{0}() : () -> ()\n call @level{0}() : () -> ()", level + 1);
    let levels: String = (0..60)
        .map(|level| format!("func.func @level{level}() {{\n {}\n return }}\n", calls(level)))
        .collect();
    let source = format!(
        r#"module attributes {{mhlo.num_partitions = 2 : i32}} {{
           func.func @main(%x: tensor<4xi32> {{mhlo.sharding = "{{devices=[2]<=[2]}}"}}) -> tensor<4xi32> {{
             call @level0() : () -> ()
             return %x : tensor<4xi32>
           }}
           {levels}
           func.func @level60() {{ return }} }}"#
    );
    let module = Module::parse(source, "calls.mlir").unwrap();
    assert_eq!(module.placement().unwrap().results[0].counts[..], [2]);
}
