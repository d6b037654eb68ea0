//! `hlox opt`, which prints a program after its graph passes.

use std::io::{self, Write};

use hlox::{PASSES, PassStats};

use crate::arguments::Opt;
use crate::failure::Failure;
use crate::files::{print, read_module};

pub fn opt(arguments: &Opt) -> Result<(), Failure> {
    let Some(file) = &arguments.file else { return print(pass_list()) };
    let compiler = arguments.settings.compiler()?;
    let module = read_module(file)?;
    let optimized = match &arguments.passes {
        Some(names) => {
            let names: Vec<_> =
                names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).collect();
            compiler.run_passes(&module, &names)?
        }
        None => compiler.optimize(&module)?,
    };
    if arguments.stats {
        report(&optimized.passes, &[]);
    }
    print(optimized)
}

fn name_width() -> usize {
    PASSES.iter().map(|pass| pass.name.len()).max().unwrap_or(0)
}

fn pass_list() -> String {
    let width = name_width();
    PASSES.iter().map(|pass| format!("{:width$}  {}\n", pass.name, pass.description)).collect()
}

/// Statistics go to standard error, so that the output stays a program.
pub fn report(passes: &[PassStats], counts: &[(&str, usize)]) {
    let width = counts.iter().map(|(name, _)| name.len()).fold(name_width(), usize::max);
    let mut table = format!("{:width$}  {:>8}  {:>9}\n", "pass", "rewrites", "time (ms)");
    table.extend(passes.iter().map(|PassStats { name, rewrites, time }| {
        format!("{name:width$}  {rewrites:>8}  {:>9.3}\n", time.as_secs_f64() * 1e3)
    }));
    table.extend(counts.iter().map(|(name, count)| format!("{name:width$}  {count:>8}\n")));
    _ = io::stderr().write_all(table.as_bytes());
}
