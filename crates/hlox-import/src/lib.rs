//! Reads StableHLO text and bytecode, `jax.export`'s serialised form and HLO text into the graph IR.
//!
//! Each reader produces the generic form of `syntax`, and `convert` turns that into the IR. Sugar is
//! expanded on the way, but nothing is optimised. Bad input gives an [`ImportError`], as does input
//! that is past the `limits`.

mod bytecode;
mod cases;
mod convert;
mod error;
mod exported;
mod hlo;
mod limits;
mod special;
mod symbolic;
mod syntax;
mod text;

pub use bytecode::STABLEHLO_VERSION;
pub use cases::split_cases;
use convert::Position;
pub use error::ImportError;
use hlox_ir::Module;
pub use symbolic::{Argument, Parameter, Sizes};
use syntax::Program;
use text::Lines;

/// A module, with what its source says beyond the graph.
#[derive(Clone, Debug)]
pub struct Imported {
    pub module: Module,
    /// If the source is for several devices, which part of each array of `module` is on each.
    pub placement: Option<hlox_spmd::Placement>,
    /// For each parameter, as JAX spells it: `x` or `params['dense']['w']`.
    pub parameter_names: Vec<Option<String>>,
}

/// Reads a module in whichever format `bytes` holds. Messages call the input `name`.
pub fn import(bytes: &[u8], name: &str) -> Result<Module, ImportError> {
    import_with(bytes, name, Sizes::Declared).map(|imported| imported.module)
}

/// Reads a module whose shapes may be symbolic, as `jax.export` writes them.
pub fn import_with(bytes: &[u8], name: &str, sizes: Sizes) -> Result<Imported, ImportError> {
    read(bytes, name, 1, |program, position| convert::convert(program, position, sizes))
}

/// Reads text that begins on line `first_line` of the file `name`, as [`split_cases`] gives it.
pub fn import_case(text: &str, name: &str, first_line: usize) -> Result<Module, ImportError> {
    let convert =
        |program: &Program, position: Position| convert::convert(program, position, Sizes::Declared);
    read(text.as_bytes(), name, first_line, convert).map(|imported| imported.module)
}

/// The parameters of a module's entry function, whose shapes may be symbolic.
pub fn parameters(bytes: &[u8], name: &str) -> Result<Vec<Parameter>, ImportError> {
    read(bytes, name, 1, convert::parameters)
}

/// Gives `then` the generic form, and a way to spell a byte offset of the input in a message.
fn read<T>(
    bytes: &[u8],
    name: &str,
    first_line: usize,
    then: impl FnOnce(&Program, Position) -> Result<T, ImportError>,
) -> Result<T, ImportError> {
    let byte = |offset| bytecode::position(name, offset).into();
    let note_version = |error: ImportError| error.with_note(bytecode::version_note(bytes));
    if bytes.starts_with(bytecode::MAGIC) {
        return bytecode::read(bytes, name).and_then(|program| then(&program, &byte)).map_err(note_version);
    }
    if exported::is_exported(bytes) {
        let program = exported::read(bytes, name);
        return program.and_then(|program| then(&program, &|_| name.to_owned().into())).map_err(note_version);
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let message = match bytes {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "this is text in UTF-16: save it as UTF-8",
            _ => "this is not MLIR bytecode, a serialised jax.export or text in UTF-8",
        };
        ImportError::new(message).at(byte(error.valid_up_to()))
    })?;
    let lines = Lines::new(text, name, first_line);
    let program = if hlo::is_hlo(lines.text) { hlo::read(&lines) } else { text::read(&lines) };
    then(&program?, &|offset| lines.location(offset).into())
}
