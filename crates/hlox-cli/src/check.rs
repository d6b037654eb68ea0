//! `hlox check`. Files run in parallel, and are reported in the order that they were given.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::{fs, thread};

use hlox::Module;
use indicatif::ProgressBar;

use crate::arguments::Check;
use crate::failure::{At, Failure};
use crate::inputs::Source;
use crate::{files, progress};

const STACK_BYTES: usize = 64 << 20;

/// For each case of a file, why it failed if it did.
type Outcomes = Vec<Result<(), String>>;

pub fn check(arguments: &Check) -> Result<(), Failure> {
    arguments.engine.settings.compiler()?;
    let mut paths = Vec::new();
    for path in &arguments.files {
        add_programs(path, &mut paths)?;
    }
    let jobs = arguments.jobs.map_or_else(hlox_runtime::threads, usize::from).min(paths.len());
    let next = AtomicUsize::new(0);
    // Threads of their own leave the pool to the programs, so that their parallel code is checked too.
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for _ in 0..jobs {
            let (sender, paths, next) = (sender.clone(), &paths, &next);
            let work = move || -> Option<()> {
                loop {
                    let position = next.fetch_add(1, Ordering::Relaxed);
                    sender.send((position, check_file(paths.get(position)?, arguments))).ok()?;
                }
            };
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, work)
                .at("cannot start a thread")?;
        }
        drop(sender);
        report(receiver, &progress::bar(paths.len(), arguments.verbose))
    })
}

/// Adds a file, or the programs in a folder, of which there must be one.
fn add_programs(path: &Path, programs: &mut Vec<PathBuf>) -> Result<(), Failure> {
    if !path.is_dir() {
        programs.push(path.into());
        return Ok(());
    }
    let before = programs.len();
    search(path, programs).at(path.display())?;
    if programs.len() == before {
        return Err("holds no .mlir or .mlirbc file").at(path.display());
    }
    programs[before..].sort();
    Ok(())
}

/// Does not follow links to folders, which may form a cycle.
fn search(folder: &Path, programs: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            search(&path, programs)?;
        } else if path.extension().is_some_and(|extension| extension == "mlir" || extension == "mlirbc") {
            programs.push(path);
        }
    }
    Ok(())
}

fn check_file(path: &Path, arguments: &Check) -> Outcomes {
    let name = files::name(path);
    let bytes = match files::read(path) {
        Ok(bytes) => bytes,
        Err(error) => return vec![Err(format!("{name}: {error}"))],
    };
    let check_case = |place: &str, module: Result<Module, hlox::Error>| {
        if arguments.verbose {
            _ = writeln!(io::stderr(), "running {place}");
        }
        let run = || arguments.engine.run(&Source::Module(module?), &[] as &[hlox::Tensor]);
        hlox::Error::catch_panic(run).map(drop).map_err(|error| format!("{place}: {error}"))
    };
    let outcomes: Outcomes = match str::from_utf8(&bytes) {
        Ok(text) => {
            let cases = Module::parse_cases(text, &name);
            cases.map(|(line, module)| check_case(&format!("{name}:{line}"), module)).collect()
        }
        // Bytecode is never valid UTF-8.
        Err(_) => vec![check_case(&name, Module::parse(&bytes, &name))],
    };
    if outcomes.is_empty() { vec![Err(format!("{name}: holds no program"))] } else { outcomes }
}

fn report(finished: Receiver<(usize, Outcomes)>, bar: &ProgressBar) -> Result<(), Failure> {
    let (mut early, mut next, mut passed, mut total) = (BTreeMap::new(), 0, 0, 0);
    for (position, outcomes) in finished {
        early.insert(position, outcomes);
        bar.inc(1);
        while let Some(outcomes) = early.remove(&next) {
            next += 1;
            total += outcomes.len();
            for outcome in outcomes {
                match outcome {
                    Ok(()) => passed += 1,
                    Err(reason) => {
                        let reason = reason.trim_end().replace('\n', "\n    ");
                        bar.suspend(|| print_failure(&format!("{} {reason}\n", progress::red("FAIL"))))?
                    }
                }
            }
        }
    }
    bar.finish_and_clear();
    let summary = format!("passed {passed} of {total}\n");
    if passed == total { files::print(summary) } else { print_failure(&summary).and(Err(Failure::Reported)) }
}

/// A failure stays one even if nobody reads about it.
fn print_failure(text: &str) -> Result<(), Failure> {
    files::print(text)
        .map_err(|failure| if matches!(failure, Failure::ClosedPipe) { Failure::Reported } else { failure })
}
