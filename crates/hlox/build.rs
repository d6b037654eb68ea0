//! Names this build by a hash of the sources that decide what machine code is generated and how it is
//! entered. Every program that is built from the same sources can then use the same saved code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

const CRATES: &[&str] = &[
    "arm", "cpu", "import", "interp", "ir", "kernel", "lower", "math", "native", "opt", "plan", "runtime",
    "x86",
];

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    let sources = CRATES.iter().map(|name| format!("../hlox-{name}/src")).chain(["src/saved".into()]);
    // A published crate has no neighbours, and is told from others by its version.
    for folder in sources.filter(|folder| Path::new(folder).is_dir()) {
        println!("cargo::rerun-if-changed={folder}");
        hash_tree(Path::new(&folder), &mut hasher)?;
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
