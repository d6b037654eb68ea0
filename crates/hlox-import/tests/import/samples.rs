//! What JAX sends means the same as bytecode and as text.

use std::fs;

use hlox_import::{Sizes, import, import_with};

use crate::{import_text, jax_samples};

#[test]
fn bytecode_equals_its_text() {
    for path in jax_samples("mlirbc") {
        let [bytecode, text] =
            [&path, &path.with_extension("mlir")].map(|path| import(&fs::read(path).unwrap(), "sample"));
        let (bytecode, text) = (bytecode.unwrap(), text.unwrap());
        assert!(bytecode.main == text.main, "{path:?}:\n{bytecode}\n{text}");
        assert_eq!((&bytecode.name, &bytecode.donations), (&text.name, &text.donations));
        assert_eq!(bytecode.donations.is_empty(), !path.ends_with("dense.mlirbc"));
    }
}

#[test]
fn text_keeps_the_shardings_of_results() {
    for path in jax_samples("mlirbc").into_iter().filter(|path| path.ends_with("sharded.mlirbc")) {
        let [bytecode, text] = [&path, &path.with_extension("mlir")].map(|path| {
            import_with(&fs::read(path).unwrap(), "sample", Sizes::Declared).unwrap().placement.unwrap()
        });
        assert_eq!(text.results[1].counts[..], [1, 2]);
        assert_eq!(text, bytecode);
    }
}

#[test]
fn a_newer_stablehlo_is_read_until_it_uses_something_new() {
    let find = |bytes: &[u8], word: &[u8]| bytes.windows(word.len()).position(|own| own == word).unwrap();
    for path in jax_samples("mlirbc").into_iter().filter(|path| path.ends_with("add.mlirbc")) {
        let mut bytes = fs::read(path).unwrap();
        let (major, op) = (find(&bytes, b"StableHLO_v1.") + "StableHLO_v".len(), find(&bytes, b"add_v1"));
        bytes[major] = b'2';
        import(&bytes, "sample").unwrap();
        bytes[op..][..3].copy_from_slice(b"new");
        let message = import(&bytes, "sample").unwrap_err().to_string();
        for part in ["stablehlo.new", "the program is StableHLO 2.", "this hlox knows up to 1."] {
            assert!(message.contains(part), "{message}");
        }
        bytes[major] = b'1';
        assert!(!import(&bytes, "sample").unwrap_err().to_string().contains("knows up to"));
    }
}

#[test]
fn a_node_has_the_innermost_frame() {
    for path in [jax_samples("mlirbc"), jax_samples("mlir")].concat() {
        if path.file_stem().is_some_and(|stem| stem == "add") {
            let module = import(&fs::read(path).unwrap(), "sample").unwrap();
            assert_eq!(module.main.nodes()[0].location.to_string(), "model.py:24:22");
        }
    }
}

#[test]
fn line_endings_comments_and_a_byte_order_mark_change_nothing() {
    for path in jax_samples("mlir") {
        let text = fs::read_to_string(path).unwrap();
        let commented = text.replace('\n', " // \"> } ü\r\n").replace("dense<[", "dense<[ // >\r\n");
        assert!(
            import_text(&text).unwrap().main == import_text(&format!("\u{feff}{commented}")).unwrap().main
        );
    }
}

#[test]
fn a_line_in_an_installed_package_comes_with_its_caller() {
    let stablehlo = r#"func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = stablehlo.abs %x : tensor<f32>
        loc(callsite("/site-packages/a.py":1:1 at callsite("/site-packages/b.py":2:2 at callsite("own.py":3:3 at "main.py":4:4))))
      return %0 : tensor<f32>
    }"#;
    let hlo = r#"HloModule m
      FileNames 1 "own.py" 2 "/site-packages/a.py"
      FileLocations 1 {file_name_id=1 line=3 column=3} 2 {file_name_id=2 line=1 column=1}
      StackFrames 1 {file_location_id=1 parent_frame_id=1} 2 {file_location_id=2 parent_frame_id=2}
      ENTRY e { x = f32[] parameter(0) y = f32[] abs(x), metadata={stack_frame_id=2} }"#;
    for text in [stablehlo, hlo] {
        let location = import_text(text).unwrap().main.nodes()[0].location.clone();
        assert_eq!(location.position(), Some(("/site-packages/a.py", 1, 1)));
        assert_eq!(location.caller(), Some(("own.py", 3, 3)));
    }
}
