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

#[test]
fn a_type_with_no_zero_has_no_identities_that_need_one() {
    let text = r#"func.func @main() -> (tensor<2xf8E8M0FNU>, tensor<5xf8E8M0FNU>) {
      %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf8E8M0FNU>
      %once = stablehlo.negate %x : tensor<2xf8E8M0FNU>
      %twice = stablehlo.negate %once : tensor<2xf8E8M0FNU>
      %least = stablehlo.constant dense<0x00> : tensor<f8E8M0FNU>
      %a = stablehlo.pad %x, %least, low = [1], high = [2], interior = [1]
        : (tensor<2xf8E8M0FNU>, tensor<f8E8M0FNU>) -> tensor<6xf8E8M0FNU>
      %b = "stablehlo.reduce_window"(%a, %least) ({
        ^bb0(%p: tensor<f8E8M0FNU>, %q: tensor<f8E8M0FNU>):
          %sum = stablehlo.add %p, %q : tensor<f8E8M0FNU>
          stablehlo.return %sum : tensor<f8E8M0FNU>
      }) {window_dimensions = array<i64: 2>} : (tensor<6xf8E8M0FNU>, tensor<f8E8M0FNU>) -> tensor<5xf8E8M0FNU>
      return %twice, %b : tensor<2xf8E8M0FNU>, tensor<5xf8E8M0FNU>
    }"#;
    check(text, "simplify");
}

#[test]
fn a_dilated_input_with_no_zero_is_not_padded_with_nan() {
    let text = r#"func.func @main() -> tensor<1x33x32xf32> {
      %x = stablehlo.constant dense<1.0> : tensor<1x16x16xf8E8M0FNU>
      %w = stablehlo.constant dense<2.0> : tensor<3x16x32xf8E8M0FNU>
      %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
        window = {pad = [[2, 2]], lhs_dilate = [2]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x16x16xf8E8M0FNU>, tensor<3x16x32xf8E8M0FNU>) -> tensor<1x33x32xf32>
      return %y : tensor<1x33x32xf32>
    }"#;
    check(text, "split-phases");
}
