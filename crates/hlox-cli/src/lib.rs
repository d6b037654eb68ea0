//! The `hlox` command, as a function, so that the binary and the Python package share it.

mod arguments;
mod bench;
mod check;
mod failure;
mod files;
mod inputs;
mod inspect;
mod run;

use std::ffi::OsString;
use std::io::{self, Write};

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
    match hlox::Error::catch_panic(|| execute(&command)) {
        Ok(()) | Err(Failure::ClosedPipe) => 0,
        Err(Failure::Reported) => 1,
        Err(Failure::Message(message)) => {
            _ = writeln!(io::stderr(), "error: {message}");
            1
        }
    }
}

fn execute(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Run(arguments) => run::run(arguments),
        Command::Bench(arguments) => bench::bench(arguments),
        Command::Check(arguments) => check::check(arguments),
        Command::Opt(arguments) => inspect::opt(arguments),
        Command::Compile(arguments) => inspect::compile(arguments),
    }
}
