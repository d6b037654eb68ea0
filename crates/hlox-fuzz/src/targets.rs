//! What is done with an input: all that a user could do, short of running it.

use std::collections::HashSet;
use std::fs;
use std::sync::{LazyLock, Mutex};

use hlox::fed::{Interface, Plan};
use hlox::{Compiler, Error, Module, Saved, Stage, Template, TensorFile, TensorType, ir};
use hlox_testing::federated::random_program;

use crate::{FOLDER, container};

/// An error must print, and must not be hlox's own fault.
fn allowed<T>(result: Result<T, Error>) -> Option<T> {
    // An importer's message may begin with a name from the input.
    let is_internal =
        |error: &Error| error.to_string().starts_with("internal error") && !matches!(error, Error::Import(_));
    result.map_err(|error| assert!(!is_internal(&error), "{error}")).ok()
}

pub fn program(input: &[u8]) {
    let settled = || {
        let template = Template::parse(input.to_vec(), "input")?;
        let sized = |parameter: hlox::Parameter| {
            let dims = parameter.ty.dims.iter().map(|&size| if size == 0 { 3 } else { size }).collect();
            TensorType { dims, ..parameter.ty }
        };
        let types: Vec<_> = template.inputs().missing().cloned().map(sized).collect();
        template.for_sizes(&[("b", 3)]).or_else(|_| template.for_types(&types))
    };
    match Module::parse(input, "input") {
        Ok(module) => compile(&module),
        Err(Error::Import(error)) if error.needs_sizes() => allowed(settled()).iter().for_each(compile),
        error => drop(allowed(error)),
    }
}

fn compile(module: &Module) {
    // Most mutations that parse leave the program as it was.
    static SEEN: LazyLock<Mutex<HashSet<u128>>> = LazyLock::new(Mutex::default);
    let fingerprint = module.ir().fingerprint();
    if !SEEN.lock().unwrap().insert(fingerprint) {
        return;
    }
    module.ir().verify().expect("an imported module is valid");
    _ = module.cost();
    let compiler = Compiler::new();
    let executable = allowed(compiler.compile(module));
    let share = |one_in: u128| fingerprint.is_multiple_of(one_in);
    if module.placement().is_none() && (executable.is_none() || share(11)) {
        allowed(module.replicated(2, 2).and_then(|module| compiler.compile(&module)));
    }
    if share(3) {
        allowed(compiler.emit(module, Stage::Ptx(90)));
    }
    if let Some(executable) = executable.filter(|_| share(5)) {
        executable.write(&mut std::io::sink(), &[]).expect("what compiles can be saved");
    }
}

pub fn tensors(input: &[u8]) {
    if let Some(file) = allowed(TensorFile::from_bytes(input.to_vec(), "input")) {
        file.names().iter().for_each(|name| drop(allowed(file.read(name))));
    }
}

/// The machine code is loaded but never entered.
pub fn saved(input: &[u8]) {
    static BUILT_FOR: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let sections = container::sections(&save(b"func.func @main() { return }").unwrap()).unwrap();
        sections.into_iter().find(|(name, _)| *name == "built-for").unwrap().1
    });
    // The corpus outlives the build that wrote it.
    let renewed = container::edit(input, |sections| {
        sections.iter_mut().filter(|(name, _)| *name == "built-for").for_each(|it| it.1 = BUILT_FOR.clone());
    });
    if let Some(saved) = allowed(Saved::from_bytes(renewed.unwrap_or_else(|| input.into()), "input")) {
        _ = (saved.signature(), saved.note("note"));
        allowed(Compiler::new().restore(&saved));
        allowed(saved.module()).iter().for_each(compile);
    }
}

fn save(source: &[u8]) -> Option<Vec<u8>> {
    let executable = Compiler::new().compile(&Module::parse(source, "seed").ok()?).ok()?;
    let mut bytes = Vec::new();
    executable.write(&mut bytes, &[("note", b"text")]).ok().map(|()| bytes)
}

pub fn saved_seeds() -> Vec<Vec<u8>> {
    let sources = fs::read_dir(FOLDER.join("sources")).unwrap();
    sources.filter_map(|source| save(&fs::read(source.ok()?.path()).ok()?)).collect()
}

pub fn plan(input: &[u8]) {
    match Plan::from_bytes(&Compiler::new(), input.to_vec(), "input") {
        Ok(plan) => {
            _ = plan.form().to_string();
            plan.phases().flatten().for_each(|(_, module)| compile(&module));
        }
        Err(error) => _ = error.to_string(),
    }
}

pub fn plan_seeds() -> Vec<Vec<u8>> {
    let plan = |seed| {
        let main = random_program(seed, 3, seed as usize % 3);
        let module = ir::Module { name: "seed".into(), main, donations: Vec::new() }.into();
        let interface = Interface::of(&module, &["1"]).unwrap();
        Plan::compile(&Compiler::new(), &module, None, &interface).unwrap().bytes().to_vec()
    };
    (0..30).map(plan).collect()
}
