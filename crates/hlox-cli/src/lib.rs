//! The `hlox` command, as a function, so that the binary and the Python package share it.

mod arguments;
mod bench;
mod check;
mod compile;
mod explain;
mod failure;
mod fed;
mod files;
mod inputs;
mod opt;
mod outputs;
mod progress;
mod run;
mod settings;

use std::ffi::OsString;

use clap::Parser;

use arguments::{Arguments, Command};
use failure::Failure;

/// Runs a command line, whose first word is the program's name, and gives the exit status.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Arguments::try_parse_from(args) {
        Ok(arguments) => arguments.command,
        Err(message) => {
            _ = message.print();
            return message.use_stderr().into();
        }
    };
    hlox::Error::catch_panic(|| execute(&command)).map_or_else(|failure| failure.report(), |()| 0)
}

fn execute(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Bench(arguments) => bench::bench(arguments),
        Command::Explain(arguments) => explain::explain(arguments),
        Command::Fed(command) => fed::execute(command),
        Command::Check(arguments) => check::check(arguments),
        Command::Opt(arguments) => opt::opt(arguments),
        Command::Compile(arguments) => compile::compile(arguments),
        Command::Completions { shell } => files::print(Arguments::completions(*shell)),
    }
}
