//! What the importer makes of calls, donations and attributes that it does not act on.

use expect_test::expect;
use hlox_ir::{Attribute, Op};

use crate::import_text;

#[test]
fn a_function_is_shared_by_its_calls() {
    let module = import_text(
        "func.func private @f() { return }
         func.func @main() { call @f() : () -> ()  call @f() : () -> ()  return }",
    );
    let callees: Vec<_> =
        module.unwrap().main.nodes().iter().map(|node| node.op.regions()[0].address()).collect();
    assert!(matches!(callees[..], [first, second] if first == second));
}

#[test]
fn a_donor_takes_a_free_result_of_its_size() {
    let module = import_text(
        "func.func @main(%a: tensor<2xf32> {jax.buffer_donor = true}, %b: tensor<2xf32> {tf.aliasing_output = 0 : i32},
                         %c: tensor<f32> {jax.buffer_donor = true}) -> (tensor<2xf32>, tensor<2xf32>) {
           return %a, %b : tensor<2xf32>, tensor<2xf32>
         }",
    );
    assert_eq!(module.unwrap().donations, [(1, 0), (0, 1)]);
}

#[test]
fn attributes_that_are_not_defaults_become_annotations() {
    let module = import_text(
        r#"func.func private @f(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }
        func.func @main(%x: tensor<f32>) {
          %0 = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<ulps = 0, mode = #stablehlo.result_accuracy_mode<DEFAULT>>} : tensor<f32>
          %1 = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<atol = 1.0e-5, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : tensor<f32>
          %2 = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{replicated}"} : (tensor<f32>) -> tensor<f32>
          %3 = stablehlo.negate %2 {mhlo.frontend_attributes = {a = "b\22"}, mine = [1 : i8, 2.5, unit]} : tensor<f32>
          %4 = stablehlo.composite "my.op" %x {decomposition = @f, version = 2 : i32} : (tensor<f32>) -> tensor<f32>
          return
        }"#,
    );
    let module = module.unwrap();
    let annotations = module.main.nodes().iter().enumerate().flat_map(|(position, node)| {
        node.annotations
            .iter()
            .flat_map(|all| all.iter())
            .map(move |(name, value)| format!("{position} {name} = {value}\n"))
    });
    expect![[r#"
        1 result_accuracy = #stablehlo.result_accuracy<atol = 1.0e-5, rtol = 0.0e0, ulps = 0, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>
        2 mhlo.frontend_attributes = {"a" = "b\22"}
        2 mine = [1 : i8, 2.5e0 : f64, unit]
        3 composite.attributes = {}
        3 composite.name = "my.op"
        3 composite.version = 2 : i32
    "#]].assert_eq(&annotations.collect::<String>());
    assert!(import_text(&module.to_string()).unwrap().main == module.main);
}

#[test]
fn a_custom_call_keeps_its_config_and_flattens_its_aliases() {
    let module = import_text(
        r#"func.func @main(%x: tensor<f32>, %y: tensor<i32>) {
          %0 = stablehlo.custom_call @mine(%x, %y) {mhlo.backend_config = {n = 3 : i32}, output_operand_aliases = [
            #stablehlo.output_operand_alias<output_tuple_indices = [1, 0], operand_index = 1, operand_tuple_indices = []>
          ]} : (tensor<f32>, tensor<i32>) -> tuple<tuple<tensor<f32>, tensor<f32>>, tuple<tensor<i32>>>
          return
        }"#,
    );
    let module = module.unwrap();
    let Op::CustomCall(call) = &module.main.nodes()[0].op else { panic!("{module}") };
    assert_eq!(
        (&call.config["n"], &call.aliases[..], call.results.len()),
        (&Attribute::Integer(3), &[(2, 1)][..], 3)
    );
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let ops: String =
        (0..100_000).map(|i| format!("%{} = stablehlo.negate %{i} : tensor<1xi32>\n", i + 1)).collect();
    let module = import_text(&format!(
        "func.func @main() {{ %0 = stablehlo.constant dense<3> : tensor<1xi32>  {ops}
         %iota = stablehlo.dynamic_iota %100000, dim = 0 : (tensor<1xi32>) -> tensor<3xf32>  return }}"
    ));
    assert_eq!(module.unwrap().main.nodes().len(), 100_002);
}

/// Numbers with a comma and a space after them take a faster way than any others.
#[test]
fn the_spacing_of_a_constant_changes_nothing() {
    let floats = [
        "-0.0",
        "1.5e-3",
        "3",
        "0x7",
        "65519.9",
        "1e-320",
        "-2.5E+38",
        "1.000000000000000000000000000000001",
    ];
    let cases: [(&[&str], &[&str]); 5] = [
        (&["f64", "f32", "bf16", "f16", "f8E4M3FN"], &floats),
        (&["i4", "i8", "i16", "i32", "i64"], &["-8", "7", "15", "0x3", "0"]),
        (&["ui64"], &["18446744073709551615", "9223372036854775807", "1"]),
        (&["i1"], &["true", "0", "1", "false"]),
        (&["complex<f32>", "complex<f64>"], &["(1.5,-0.0)", "(2, 3e7)", "(0x1, 4)"]),
    ];
    for (elements, numbers) in cases {
        for element in elements {
            let ty = format!("tensor<{}x{element}>", 4 * numbers.len());
            let [fast, slow] = [", ", " ,"].map(|between| {
                let constant =
                    format!("stablehlo.constant dense<[{}]> : {ty}", numbers.repeat(4).join(between));
                import_text(&format!("func.func @main() -> {ty} {{ %c = {constant} return %c : {ty} }}"))
                    .unwrap()
            });
            assert!(fast.main == slow.main, "{fast}{slow}");
        }
    }
}
