//! Reading and writing files, where `-` is a standard stream.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::path::Path;

use hlox::Module;
use hlox_runtime::SharedBytes;

use crate::failure::{At, Failure};

pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What messages call an input.
pub fn name(path: &Path) -> Cow<'_, str> {
    if is_standard_stream(path) { "<stdin>".into() } else { path.to_string_lossy() }
}

pub fn read(path: &Path) -> io::Result<SharedBytes> {
    if !is_standard_stream(path) {
        return SharedBytes::of_file(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| SharedBytes::new(bytes))
}

pub fn read_module(path: &Path) -> Result<Module, Failure> {
    let bytes = read(path).at(name(path))?;
    Module::parse(&bytes, &name(path)).map_err(|error| Failure::in_source(error, &bytes))
}

/// Like [`write()`], for bytes that would garble a terminal.
pub fn write_binary(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    if is_standard_stream(path) && io::stdout().is_terminal() {
        return Err(Failure::Message("the output is binary, so send it to a file or a pipe".into()));
    }
    write(path, fill)
}

/// Writes to standard output.
pub fn print(text: impl Display) -> Result<(), Failure> {
    write(Path::new("-"), |output| write!(output, "{text}"))
}

/// Fills a file. If that fails, any older file of the name stays as it was.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let (result, name) = if is_standard_stream(path) {
        let mut output = BufWriter::new(io::stdout().lock());
        (fill(&mut output).and_then(|()| output.flush()), "<stdout>".into())
    } else {
        (hlox_store::write_atomically(path, fill), name(path))
    };
    match result {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Failure::ClosedPipe),
        result => result.at(format_args!("cannot write {name}")),
    }
}
