//! Saved files whose checksum holds, but whose contents do not agree.

use hlox::fed::Plan;
use hlox::{Compiler, Saved};
use hlox_store::{Container, Format, SharedBytes, Writer};
use serde_json::{Value, json};

use crate::{assert_refused, parse};

const SECTIONS: [&str; 8] =
    ["manifest", "module", "built-for", "code", "layout", "host-calls", "plan", "function"];

fn edited(file: &[u8], section: &str, change: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let format = Format { magic: *file.first_chunk().unwrap(), version: 1, noun: "file" };
    let (old, mut new) =
        (Container::open(format, &SharedBytes::new(file.to_vec())).unwrap(), Writer::new(format));
    for name in SECTIONS {
        old.sections(name)
            .for_each(|bytes| new.add(name, if name == section { change(bytes) } else { bytes.to_vec() }));
    }
    (0..).map_while(|number| old.constant(number).ok()).for_each(|bytes| _ = new.constant(bytes.clone()));
    new.to_bytes()
}

fn with_field(file: &[u8], section: &str, pointer: &str, value: &Value) -> Vec<u8> {
    edited(file, section, |json| {
        let mut contents: Value = serde_json::from_slice(json).unwrap();
        *contents.pointer_mut(pointer).expect(pointer) = value.clone();
        contents.to_string().into()
    })
}

/// Modules that are past a limit, each with the words of its refusal.
fn modules_past_limits() -> [(String, &'static str); 3] {
    [
        (format!("!a = tensor<{}f32>", "1x".repeat(65)), "the limit is 64"),
        ("!a = tensor<268435456x268435457xf32>".into(), "limit of 2^56"),
        ("module {".repeat(100_000), "limit of 128"),
    ]
}

#[test]
fn an_executable() {
    let (module, mut file) = (parse(include_str!("../fixtures/version1.mlir")).unwrap(), Vec::new());
    Compiler::new()
        .set("shuffle-inputs", "always")
        .unwrap()
        .compile(&module)
        .unwrap()
        .write(&mut file, &[])
        .unwrap();
    let load = |file: Vec<u8>| Compiler::new().restore(&Saved::from_bytes(file, "hostile")?);
    for (pointer, value, cause) in [
        ("/donations", json!([[0, 1]]), "cannot be donated"),
        ("/donations", json!([[0, 0], [0, 0]]), "cannot be donated"),
        ("/results/0/1", json!(vec![1; 65]), "the limit is 64"),
        ("/results/0/1", json!([1_u64 << 57]), "limit of 2^56"),
        ("/parameters/1/shuffle/feature_axis", json!(3), "cannot be rearranged"),
        ("/parameters/1/shuffle/spatial_axes/0", json!(2), "cannot be rearranged"),
        ("/parameters/1/shuffle/strides", json!([]), "cannot be rearranged"),
        ("/parameters/1/shuffle/strides/0", json!(0), "cannot be rearranged"),
        ("/parameters/1/shuffle/strides/0", json!(1_u64 << 56), "cannot be rearranged"),
        ("/parameters/1/shuffle/physical/1/0", json!(2), "cannot be rearranged"),
    ] {
        assert_refused(load(with_field(&file, "manifest", pointer, &value)), cause);
    }
    assert_refused(load(edited(&file, "code", |_| Vec::new())), "does not fit its code");
    for (text, cause) in modules_past_limits() {
        assert_refused(parse(edited(&file, "module", |_| text.clone().into())), cause);
    }
}

#[test]
fn a_plan() {
    let file = include_bytes!("../fixtures/version1.plan");
    let load = |file: Vec<u8>| Plan::from_bytes(&Compiler::new(), file, "hostile");
    for (pointer, value, cause) in [
        ("/form/stages/0/work", json!(99), "a function is missing"),
        ("/form/stages/0/merge", json!(0), "does not take what it is given"),
        ("/form/stages/0/rows", json!(u64::MAX), "counts more values"),
        ("/form/stages/0/client_results", json!(99), "counts more values"),
        ("/form/stages", json!([]), "a stage is missing"),
        ("/form/main/results/0", json!(999), "before it is made"),
        ("/form/inputs", json!([]), "do not fit their slots"),
        ("/form/results/0/shape", json!([1_u64 << 57]), "past the limits"),
    ] {
        assert_refused(load(with_field(file, "plan", pointer, &value)), cause);
    }
    assert_refused(load(edited(file, "plan", |_| "[".repeat(100_000).into())), "damaged");
    for (text, cause) in modules_past_limits() {
        assert_refused(load(edited(file, "function", |_| text.clone().into())), cause);
    }
}
