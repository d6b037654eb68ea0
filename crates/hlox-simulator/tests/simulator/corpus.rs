//! A sample of StableHLO's own test files, which check their results themselves.
//!
//! `HLOX_CORPUS=TEXT` runs every file whose path contains the text instead, so `.mlir` runs them all.

use std::fs;
use std::path::Path;

use hlox_interp::checks::Checks;
use hlox_testing::isolated;

use crate::engine::{self, Engine};

const FOLDERS: [&str; 4] = ["testdata", "interpret", "interpret/chlo", "quantized"];
const ONE_IN: usize = 8;

#[test]
fn kernels_pass_the_corpus() {
    check(engine::kernel_ir, 0);
}

#[test]
fn ptx_passes_the_corpus() {
    check(engine::ptx, ONE_IN / 2);
}

/// Runs the files that `first` starts the sample of.
fn check(engine: Engine, first: usize) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let corpus = root.join("build/corpus/stablehlo");
    if !corpus.exists() {
        return eprintln!("skipped: no corpus. `make test` looks for it in ../shared/corpus");
    }
    let excuses = fs::read_to_string(root.join("tests/expected_failures.txt")).unwrap();
    let (mut total, mut failed, mut surprises) = (0, 0, String::new());
    for file in chosen_files(&corpus, first) {
        let text = fs::read_to_string(corpus.join(&file)).unwrap();
        for (line, case) in hlox_import::split_cases(&text) {
            total += 1;
            let Err(reason) = isolated(|| run(engine, case, &file, line)) else { continue };
            failed += 1;
            // What is wrong with a listed file can spoil its check, but excuses no fault in a kernel.
            let name = format!("{file}:{line}");
            let is_listed = excuses.split_whitespace().any(|word| word == name) && !reason.contains("kernel");
            if !is_listed && !reason.contains("the program is for several devices") {
                surprises += &format!("{name}: {reason}\n");
            }
        }
    }
    println!("passed {} of {total}", total - failed);
    assert!(total > 0 && surprises.is_empty(), "{surprises}");
}

fn chosen_files(corpus: &Path, first: usize) -> Vec<String> {
    let files_in = |folder: &'static str| {
        let entries = fs::read_dir(corpus.join(folder)).unwrap();
        entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    };
    let mut files: Vec<_> =
        FOLDERS.into_iter().flat_map(files_in).filter(|file| file.ends_with(".mlir")).collect();
    files.sort();
    match std::env::var("HLOX_CORPUS") {
        Ok(text) => files.into_iter().filter(|file| file.contains(&text)).collect(),
        Err(_) => files.into_iter().skip(first).step_by(ONE_IN).collect(),
    }
}

fn run(engine: Engine, case: &str, file: &str, line: usize) -> Result<(), String> {
    let module = hlox_import::import_case(case, file, line).map_err(|error| error.to_string())?;
    if module.main.parameters().len() > 0 {
        return Err("the program takes arguments".to_owned());
    }
    let checks = Checks::new();
    engine(&module, &[], &|op, operands| checks.resolve(op, operands)).map(drop)
}
