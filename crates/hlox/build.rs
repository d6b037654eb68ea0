//! Names this build by a hash of the compiler's sources, so that every program that is built from the
//! same ones can use the same saved machine code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The crates that are no part of the compiler. Any other counts, so that a new one is never missed.
const OUTSIDE: &[&str] = &["cli", "fake-cuda", "fake-libraries", "fuzz", "pjrt", "simulator", "testing"];

fn main() -> io::Result<()> {
    let mut folders = vec![PathBuf::from("src")];
    for entry in fs::read_dir("..")? {
        let entry = entry?;
        // A published crate's neighbours have versions in their names, and its own version tells it apart.
        let counts = |name: &str| !OUTSIDE.contains(&name) && !name.contains('.');
        if entry.file_name().to_string_lossy().strip_prefix("hlox-").is_some_and(counts) {
            folders.push(entry.path().join("src"));
        }
    }
    folders.sort();
    let mut hasher = DefaultHasher::new();
    for folder in folders.iter().filter(|folder| folder.is_dir()) {
        println!("cargo::rerun-if-changed={}", folder.display());
        hash_tree(folder, &mut hasher)?;
    }
    println!("cargo::rustc-env=HLOX_BUILD={}+{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    Ok(())
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        let mut entries =
            fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| hash_tree(entry, hasher))?;
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        (path, fs::read(path)?).hash(hasher);
    }
    Ok(())
}
