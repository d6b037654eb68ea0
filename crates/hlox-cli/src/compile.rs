//! `hlox compile`, which saves an executable or prints a stage on the way to one.

use std::path::Path;

use crate::arguments::{Compile, Stage};
use crate::failure::Failure;
use crate::{files, opt};

pub fn compile(arguments: &Compile) -> Result<(), Failure> {
    let compiler = arguments.settings.compiler()?;
    let source = arguments.program.open()?.source;
    let compile = || {
        let executable = source.executable(&compiler)?;
        if arguments.stats {
            opt::report(executable.pass_stats(), executable.backend_stats());
        }
        Ok::<_, Failure>(executable)
    };
    let stage = match (arguments.emit, &arguments.output) {
        (None, Some(path)) => {
            let executable = compile()?;
            return files::write_binary(path, |output| executable.write(output, &[]));
        }
        (Some(Stage::Graph), _) => hlox::Stage::Graph,
        (Some(Stage::Plan), _) => hlox::Stage::Plan,
        (Some(Stage::Kernel), _) => hlox::Stage::Kernel,
        (Some(Stage::Ptx), _) => hlox::Stage::Ptx(arguments.arch),
        (Some(Stage::Asm) | None, _) => hlox::Stage::Assembly,
    };
    if arguments.stats {
        compile()?;
    }
    let text = compiler.emit(&source.module()?, stage)?;
    files::write(arguments.output.as_deref().unwrap_or(Path::new("-")), |output| {
        output.write_all(text.as_bytes())
    })
}
