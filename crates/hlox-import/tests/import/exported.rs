//! `jax.export`'s serialised form, as `tools/export_samples.py` wrote it with each version of JAX.

use std::fs;

use hlox_import::{Argument, Sizes, import, import_with, parameters};
use hlox_ir::{ElementType, Literal, Module, TensorType};

use crate::jax_samples;

fn samples(name: &str) -> Vec<Vec<u8>> {
    let paths = jax_samples("jaxexport").into_iter().filter(|path| path.file_stem().unwrap() == name);
    let samples: Vec<_> = paths.map(|path| fs::read(path).unwrap()).collect();
    assert_eq!(samples.len(), 2);
    samples
}

fn vector(values: &[f32]) -> Literal {
    Literal::from_slice(&[values.len()], values)
}

fn run(module: &Module, arguments: &[Literal]) -> Vec<Literal> {
    hlox_interp::run(&module.main, arguments, &|_, _| None).unwrap()
}

#[test]
fn dropped_arguments_are_taken_and_named() {
    for bytes in samples("dropped") {
        let imported = import_with(&bytes, "f", Sizes::Declared).unwrap();
        let names: Vec<_> = imported.parameter_names.iter().flatten().collect();
        assert_eq!(names, ["args[0]", "params['layers'][0]", "params['layers'][1]", "x", "scale"]);
        assert_eq!(imported.module.donations, [(3, 0)]);
        let (key, scale) = (Literal::from_slice(&[2], &[0_u32; 2]), Literal::from_slice(&[], &[10_f32]));
        let arguments = [key, vector(&[0.0; 3]), vector(&[1.0, 2.0]), vector(&[3.0, 4.0]), scale];
        assert_eq!(run(&imported.module, &arguments), [vector(&[30.0, 80.0])]);
    }
}

#[test]
fn of_several_platforms_the_cpu_is_taken() {
    for bytes in [samples("platforms"), samples("platforms_x64")].concat() {
        assert_eq!(run(&import(&bytes, "f").unwrap(), &[vector(&[1.0, 2.0])]), [vector(&[3.0, 4.0])]);
    }
}

#[test]
fn symbolic_sizes_come_from_variables_or_arguments() {
    for bytes in samples("symbolic") {
        let error = import(&bytes, "f").unwrap_err();
        assert!(error.needs_sizes());
        assert_eq!(error.to_string(), "f: parameter 0 (x: f32[b]) is symbolic: the size b is not given");
        assert_eq!(parameters(&bytes, "f").unwrap()[1].to_string(), "y: f32[2*b + 1]");

        let with =
            |name: &str| import_with(&bytes, "f", Sizes::Variables(&[("b".into(), 1), (name.into(), 2)]));
        let sums = run(&with("b").unwrap().module, &[vector(&[1.0, 2.0]), vector(&[10.0; 5])]);
        assert_eq!(sums, [vector(&[11.0, 12.0, 11.0, 12.0, 10.0])]);
        assert_eq!(with("c").unwrap_err().message(), "no shape has a variable called c");

        let with = |sizes: [usize; 2]| {
            let arguments = sizes.map(|size| Argument::Array(TensorType::new(ElementType::F32, &[size])));
            import_with(&bytes, "f", Sizes::Arguments(&arguments))
        };
        assert_eq!(with([3, 7]).unwrap().module.main.result_types().next().unwrap().dims[..], [7]);
        assert!(with([3, 5]).unwrap_err().message().contains("do not match the polymorphic shapes"));
    }
}

#[test]
fn text_and_bytecode_name_their_parameters() {
    for path in [jax_samples("mlir"), jax_samples("mlirbc")].concat() {
        if path.file_stem().unwrap() == "add" {
            let imported = import_with(&fs::read(path).unwrap(), "f", Sizes::Declared).unwrap();
            assert_eq!(imported.parameter_names, [Some("a[0]".into()), Some("a[1]".into())]);
        }
    }
}
