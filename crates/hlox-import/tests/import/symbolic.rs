//! Modules whose shapes are settled by their arguments.

use std::fs;
use std::path::Path;

use hlox_import::{Argument, Parameter, Sizes, import_with, parameters};
use hlox_ir::{ElementType, Literal, TensorType};

const COUNT_UP: &str = r#"
func.func private @iota(%n: tensor<i32>) -> tensor<?xi32> {
  %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %0 = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}
func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %ok = stablehlo.compare GE, %n, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%ok, %n) {error_message = "n is {0}"} : (tensor<i1>, tensor<i32>) -> ()
  %iota = call @iota(%n) : (tensor<i32>) -> tensor<?xi32>
  %sum = stablehlo.add %x, %iota : tensor<?xi32>
  return %sum : tensor<?xi32>
}"#;

#[test]
fn sizes_follow_from_the_arguments() {
    let with_size = |size| {
        let arguments = [Argument::Array(TensorType::new(ElementType::I32, &[size]))];
        import_with(COUNT_UP.as_bytes(), "f", Sizes::Arguments(&arguments)).map(|imported| imported.module)
    };
    let results =
        hlox_interp::run(&with_size(3).unwrap().main, &[Literal::from_slice(&[3], &[5, 5, 5])], &|_, _| None);
    assert_eq!(results.unwrap(), [Literal::from_slice(&[3], &[5, 6, 7])]);
    assert_eq!(with_size(1).unwrap_err().message(), "stablehlo.custom_call: n is 1");
}

#[test]
fn a_dynamic_convolution_may_repeat_its_stride() {
    let with_strides = |strides| {
        crate::import_text(&format!(
            r#"func.func @main(%x: tensor<1x6x1xf32>, %k: tensor<2x1x1xf32>) -> tensor<1x3x1xf32> {{
              %padding = stablehlo.constant dense<0> : tensor<1x2xi32>
              %y = "stablehlo.dynamic_conv"(%x, %k, %padding) {{
                batch_group_count = 1 : i64, feature_group_count = 1 : i64, window_strides = array<i64: {strides}>,
                dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>
              }} : (tensor<1x6x1xf32>, tensor<2x1x1xf32>, tensor<1x2xi32>) -> tensor<1x3x1xf32>
              return %y : tensor<1x3x1xf32>
            }}"#
        ))
    };
    assert_eq!(with_strides("2, 2").unwrap().to_string(), with_strides("2").unwrap().to_string());
    assert!(with_strides("2, 3").unwrap_err().message().contains("has 2 numbers, and must have 1"));
}

/// The corpus passes the symbolic sizes as leading scalars.
#[test]
fn the_dynamic_corpus_verifies() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus");
    let unpacked = Path::new(env!("CARGO_TARGET_TMPDIR"));
    if !folder.exists() {
        return eprintln!("skipped: there is no corpus at {}", folder.display());
    }
    let mut tar = std::process::Command::new("tar");
    let archive = folder.join("stablehlo.tar.xz");
    assert!(
        tar.arg("-xf")
            .arg(archive)
            .arg("-C")
            .arg(unpacked)
            .arg("stablehlo/dynamic")
            .status()
            .unwrap()
            .success()
    );

    let (paths, mut refused) =
        (crate::files(&unpacked.join("stablehlo/dynamic").to_string_lossy(), "mlir"), Vec::new());
    for path in &paths {
        let (bytes, name) = (fs::read(path).unwrap(), path.file_name().unwrap().to_string_lossy());
        let parameters = parameters(&bytes, &name).unwrap();
        let is_size =
            |parameter: &&Parameter| parameter.element == ElementType::I64 && parameter.sizes.is_empty();
        let sizes = parameters.iter().take_while(is_size).count();
        let mut arguments = vec![Argument::Known(Literal::from_slice(&[], &[5_i64])); sizes];
        arguments.extend(parameters[sizes..].iter().map(|Parameter { element, sizes, .. }| {
            Argument::Array(TensorType {
                element: *element,
                dims: sizes.iter().map(|size| size.unwrap_or(5)).collect(),
            })
        }));
        refused.extend(
            import_with(&bytes, &name, Sizes::Arguments(&arguments)).err().map(|error| error.to_string()),
        );
    }
    assert_eq!((paths.len(), refused), (297, vec![]));
}

/// A module is saved as text, which has no way to spell a constant token.
#[test]
fn a_captured_token_does_not_become_a_constant() {
    let text = r#"func.func @main(%index: tensor<i32>) -> !stablehlo.token {
      %token = stablehlo.create_token : !stablehlo.token
      %chosen = "stablehlo.case"(%index) ({ stablehlo.return %token : !stablehlo.token })
        : (tensor<i32>) -> !stablehlo.token
      return %chosen : !stablehlo.token
    }"#;
    let arguments = [Argument::Array(TensorType::scalar(ElementType::I32))];
    let module = import_with(text.as_bytes(), "f", Sizes::Arguments(&arguments)).unwrap().module;
    assert!(crate::import_text(&module.to_string()).unwrap().main == module.main);
}
