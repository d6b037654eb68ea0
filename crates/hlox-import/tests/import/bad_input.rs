//! Bad input gives an error with its place, and never a panic.

use std::fs;

use expect_test::expect;
use fastrand::Rng;
use hlox_import::{import, split_cases};

use crate::{files, import_text, jax_samples};

/// How many times each sample is damaged, unless `HLOX_CORRUPTIONS` asks for another number.
fn rounds() -> usize {
    std::env::var("HLOX_CORRUPTIONS").map_or(300, |rounds| rounds.parse().unwrap())
}

fn assert_handled(bytes: &[u8]) {
    match std::panic::catch_unwind(|| import(bytes, "damaged")) {
        Ok(Ok(_)) => {}
        Ok(Err(error)) => assert!(error.place().is_some_and(|place| place.contains("damaged")), "{error}"),
        Err(_) => panic!("a panic on\n{}", String::from_utf8_lossy(bytes)),
    }
}

fn texts() -> Vec<String> {
    let paths =
        [jax_samples("mlir"), files("cases", "mlir"), files("cases", "hlo"), files("samples/hlo", "hlo")]
            .concat();
    let cases = |text: String| split_cases(&text).iter().map(|case| case.1.to_owned()).collect::<Vec<_>>();
    paths.iter().flat_map(|path| cases(fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn cut_off_bytecode_is_refused_with_an_offset() {
    for path in jax_samples("mlirbc") {
        let bytes = fs::read(path).unwrap();
        for length in 4..bytes.len() {
            assert!(import(&bytes[..length], "cut").unwrap_err().place().unwrap().starts_with("cut, byte "));
        }
    }
}

#[test]
fn damaged_bytecode_is_handled() {
    let mut rng = Rng::with_seed(1);
    for path in [jax_samples("mlirbc"), jax_samples("jaxexport")].concat() {
        let original = fs::read(path).unwrap();
        for _ in 0..rounds() {
            let mut bytes = original.clone();
            for _ in 0..rng.usize(1..4) {
                let byte = &mut bytes[rng.usize(..original.len())];
                *byte = if rng.bool() { rng.u8(..) } else { byte.wrapping_add_signed(2 * rng.i8(-2..3)) };
            }
            assert_handled(&bytes);
        }
    }
}

#[test]
fn cut_off_and_damaged_text_is_handled() {
    const SPLICES: &[&str] =
        &["", "0", "1", "7", "-1", "99999999999", "9223372036854775807", "?", "é", "\"", "<", "[]", "i1"];
    let mut rng = Rng::with_seed(2);
    for text in texts() {
        let is_break = |c: char| !c.is_alphanumeric() || c == 'x';
        let tokens: Vec<_> =
            text.split_inclusive(is_break).map(|token| token.trim_end_matches(is_break)).collect();
        for _ in 0..rounds() {
            assert_handled(&text.as_bytes()[..rng.usize(..text.len())]);
            let token = tokens[rng.usize(..tokens.len())];
            let start = token.as_ptr().addr() - text.as_ptr().addr();
            let splice = *rng.choice(if rng.clone().bool() { SPLICES } else { &tokens }).unwrap();
            assert_handled([&text[..start], splice, &text[start + token.len()..]].concat().as_bytes());
            // The same change everywhere keeps the declared types consistent, and so gets further.
            if token.len() > 1 || token.parse::<u8>().is_ok() {
                assert_handled(text.replace(token, splice).as_bytes());
            }
        }
    }
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let bodies = [
        "%0 = stablehlo.add %x, %y : tensor<2xf32>",
        "%0 = stablehlo.add %x, %x : tensor<3xf32>",
        "%0 = stablehlo.abs %x : (tensor<3xf32>) -> tensor<2xf32>",
        "%0 = stablehlo.transpose %x, dims = [1] : (tensor<2xf32>) -> tensor<2xf32>",
        "%0 = stablehlo.novel %x : tensor<2xf32> loc(\"f\"(\"model.py\":7:3))",
        "%0 = stablehlo.convert %x : (tensor<2xf32>) -> tensor<2xf128>",
        "%0 = stablehlo.iota dim = 0 : tensor<?xf32>",
        "%0 = stablehlo.constant dense<[1, 256]> : tensor<2xui8>",
        "%0 = stablehlo.constant dense<[1, 2]> : tensor<99999999999xi8>",
        "%0 = stablehlo.constant dense<1> : tensor<99999999999x99999999999xi8>",
        "%x = stablehlo.abs %x : tensor<2xf32>",
        "call @main(%x) : (tensor<2xf32>) -> ()",
        "call @absent() : () -> ()",
    ];
    let error = |body| {
        import_text(&format!("func.func @main(%x: tensor<2xf32>) {{\n  {body}\n  return\n}}")).unwrap_err()
    };
    expect![[r#"
        test.mlir:2:26: stablehlo.add: %y is not defined
        test.mlir:2:3: stablehlo.add: the result has type tensor<2xf32>, but is declared as tensor<3xf32>
        test.mlir:2:27: stablehlo.abs: operand 0 has type tensor<2xf32>, but is declared as tensor<3xf32>
        test.mlir:2:3: stablehlo.transpose: transpose of (tensor<2xf32>): [1] does not permute the axes (C2)
        model.py:7:3 (test.mlir:2:3): stablehlo.novel: this op is not supported
        test.mlir:2:3: stablehlo.convert: the type tensor<2xf128> is not supported here
        test.mlir:2:3: stablehlo.iota: the type tensor<?xf32> is not supported: every size must be known
        test.mlir:2:37: stablehlo.constant: 256 is not a value of type ui8
        test.mlir:2:39: stablehlo.constant: a list has 2 members, and its type says 99999999999
        test.mlir:2:72: stablehlo.constant: a tensor has more than the limit of 2^56 elements
        test.mlir:2:3: %x is defined twice
        test.mlir:2:3: func.call: @main calls itself, which is not supported
        test.mlir:2:3: func.call: @absent is not defined
    "#]]
    .assert_eq(&bodies.map(|body| format!("{}\n", error(body))).concat());
}
