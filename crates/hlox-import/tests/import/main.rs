//! The importer's tests, in one binary.

mod bad_input;
mod cases;
mod exported;
mod hlo;
mod modules;
mod samples;
mod symbolic;

use std::fs;
use std::path::{Path, PathBuf};

/// The files of a folder under `tests` that have the extension, in order.
fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

/// Modules as two versions of JAX send them, each as bytecode and as text.
fn jax_samples(extension: &str) -> Vec<PathBuf> {
    [files("samples/jax-0.10.2", extension), files("samples/jax-0.12.2", extension)].concat()
}

fn import_text(text: &str) -> Result<hlox_ir::Module, hlox_import::ImportError> {
    hlox_import::import(text.as_bytes(), "test.mlir")
}
