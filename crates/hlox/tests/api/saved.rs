//! Saved executables.

use std::sync::Arc;

use hlox::ElementType::F32;
use hlox::{Compiler, Executable, Graph, HostFunction, Module, Saved, Tensor};
use hlox_testing::Sample;

use crate::{assert_error, compile, counting, values};

const SOURCE: &str = include_str!("../fixtures/version1.mlir");

fn bytes(executable: &Executable) -> Vec<u8> {
    let mut bytes = Vec::new();
    executable.write(&mut bytes, &[("author", b"me")]).unwrap();
    bytes
}

fn saved(executable: &Executable) -> Saved {
    Saved::from_bytes(bytes(executable), "saved.hlox").unwrap()
}

#[track_caller]
fn assert_is_the_fixture(executable: &Executable) {
    let results = executable.run(&[counting(&[1, 5, 4]), counting(&[1, 9, 3])]).unwrap();
    assert_eq!(values::<f32>(&results[0])[..5], [30.0, 31.0, 32.0, 33.0, 130.0]);
    assert_eq!(values::<i32>(&results[1]), [299, 298, 297]);
    assert_eq!((executable.name(), executable.signature().donations()), ("version1", &[(0, 0)][..]));
    assert_eq!(executable.signature().parameter(1).unwrap().name.unwrap(), "batch['x']");
}

fn shuffling() -> Executable {
    Compiler::new()
        .set("shuffle-inputs", "always")
        .unwrap()
        .compile(&Module::parse(SOURCE, "f.mlir").unwrap())
        .unwrap()
}

#[test]
fn a_file_of_version_1_opens() {
    let executable =
        Compiler::new().load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version1.hlox")).unwrap();
    assert_is_the_fixture(&executable);
    assert!(executable.input_shuffles()[1].is_some());
}

#[test]
fn the_code_comes_back_with_its_shuffles_routines_and_statistics() {
    let original = shuffling();
    let restored = Compiler::new().restore(&saved(&original)).unwrap();
    assert!(restored.is_restored() && !original.is_restored());
    assert_is_the_fixture(&restored);
    assert!(restored.input_shuffles()[1].is_some());
    assert_eq!(restored.input_shuffles(), original.input_shuffles());
    assert_eq!(restored.backend_stats(), original.backend_stats());
    assert_eq!(restored.optimized_module().to_string(), original.optimized_module().to_string());
    assert_is_the_fixture(&Compiler::new().restore(&saved(&restored)).unwrap());
    assert_eq!(saved(&original).note("author"), Some(&b"me"[..]));
}

#[test]
fn other_options_compile_the_module_again() {
    let executable =
        Compiler::new().set("shuffle-inputs", "never").unwrap().restore(&saved(&shuffling())).unwrap();
    assert!(!executable.is_restored() && executable.input_shuffles()[1].is_none());
    assert_is_the_fixture(&executable);
}

#[test]
fn a_large_constant_is_stored_once() {
    let (graph, weights) = (Graph::new(""), counting(&[600, 500]));
    let constant = graph.constant(&[600, 500], weights.elements::<f32>().unwrap());
    let original = compile(&[graph.parameter("x", F32, &[2, 600]).matmul(constant)]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.hlox");
    original.save(&path).unwrap();
    assert!(path.metadata().unwrap().len() < 1_250_000);
    let restored = Compiler::new().load(&path).unwrap();
    // The file is mapped, and saving over it must not pull it from under the executable.
    shuffling().save(&path).unwrap();
    let x = [counting(&[2, 600])];
    assert_eq!(restored.run(&x).unwrap()[0].bytes(), original.run(&x).unwrap()[0].bytes());
    assert_eq!(restored.module().unwrap().ir().main, original.module().unwrap().ir().main);
}

#[test]
fn host_functions_are_found_again() {
    let source = "func.func @main() {
          stablehlo.custom_call @complain() {has_side_effect = true} : () -> () loc(\"train.py\":7:3)
          return
        }";
    let mut compiler = Compiler::new();
    let complain = |_: &[&[u8]], _: &mut [&mut [u8]]| Err("no".to_owned());
    compiler.host_functions(move |_, _| Some(Arc::new(complain) as Arc<dyn HostFunction>));
    let saved = saved(&compiler.compile(&Module::parse(source, "f.mlir").unwrap()).unwrap());
    assert_error(compiler.restore(&saved).unwrap().run(&[] as &[Tensor]), "train.py:7:3: no");
    assert_error(Compiler::new().restore(&saved), "train.py:7:3: the custom call target `complain`");
}

#[test]
fn damage_is_named() {
    let whole = bytes(&shuffling());
    let open = |bytes: &[u8]| Module::parse(bytes, "f.hlox");
    assert_error(open(&whole[..whole.len() / 2]), "f.hlox: this saved executable is damaged: it has");
    assert_error(open(&[&whole[..99], &[!whole[99]], &whole[100..]].concat()), "checksum");
    assert_error(open(&[&whole[..5], &whole[6..]].concat()), "copied as text");
    assert_error(
        open(&[&whole[..8], &[2], &whole[9..]].concat()),
        "format version 2, and needs a later hlox",
    );
}

#[test]
fn random_programs_give_the_same_bits_from_their_saved_code_and_module() {
    for seed in 0..60 {
        let Sample { module, inputs } = Sample::generate(seed);
        let inputs: Vec<_> = inputs.iter().map(|input| Tensor::from_literal(input).unwrap()).collect();
        let results = |executable: &Executable| {
            executable.run(&inputs).unwrap().iter().map(Tensor::to_literal).collect::<Vec<_>>()
        };
        let original = Compiler::new().compile(&module.into()).unwrap();
        let restored = Compiler::new().restore(&saved(&original)).unwrap();
        assert!(restored.is_restored(), "seed {seed}");
        assert_eq!(results(&restored), results(&original), "seed {seed}");
        assert_eq!(
            results(&Compiler::new().compile(&restored.module().unwrap()).unwrap()),
            results(&original),
            "seed {seed}"
        );
    }
}
