//! Programs that have the shape of a rule's pattern, but on which the rule would be wrong.

use crate::common::{assert_equivalent, run};

fn check(text: &str, pass: &str) {
    let before = hlox_import::import(text.as_bytes(), "corner.mlir").unwrap();
    let after = run(&before, &[pass]).module;
    assert!(before.main.result_types().eq(after.main.result_types()), "{after}");
    assert_equivalent(&before, &after, 0..2);
}

/// The annotation keeps the pad from becoming a broadcast.
#[test]
fn windows_over_a_spaced_out_empty_array_keep_their_number() {
    let text = r#"func.func @main(%x: tensor<0xf32>) -> tensor<2xf32> {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %a = stablehlo.pad %x, %zero, low = [1], high = [2], interior = [1] {mhlo.frontend_attributes = {a = "b"}}
        : (tensor<0xf32>, tensor<f32>) -> tensor<3xf32>
      %b = "stablehlo.reduce_window"(%a, %zero) ({
        ^bb0(%p: tensor<f32>, %q: tensor<f32>):
          %sum = stablehlo.add %p, %q : tensor<f32>
          stablehlo.return %sum : tensor<f32>
      }) {window_dimensions = array<i64: 2>} : (tensor<3xf32>, tensor<f32>) -> tensor<2xf32>
      return %b : tensor<2xf32>
    }"#;
    check(text, "simplify");
}
