//! `hlox explain`: a page that shows where a program spends its time and memory.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::failure::Failure;
use crate::files;
use crate::inputs::Program;
use crate::settings::Settings;

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    program: Program,
    /// The page to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

pub fn explain(arguments: &Explain) -> Result<(), Failure> {
    let (module, inputs) = arguments.program.read()?;
    let mut report = arguments.settings.compiler()?.explain(&module, &inputs)?;
    report.add_sources(|file| source(Path::new(file), &arguments.program.file));
    files::write(&arguments.output, |output| output.write_all(report.to_html().as_bytes()))?;
    if files::is_standard_stream(&arguments.output) { Ok(()) } else { files::print(report) }
}

/// A program can name any file, and reports get passed on, so only it and Python files are quoted.
fn source(file: &Path, program: &Path) -> Option<String> {
    let is_source = file == program || file.extension().is_some_and(|extension| extension == "py");
    (is_source && file.is_file()).then(|| fs::read_to_string(file).ok())?
}
