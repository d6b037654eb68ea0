//! `hlox run`. Tokens carry no data, so they are neither read nor written, nor counted.

use std::path::Path;

use hlox::{ElementType, Error, Tensor, TensorFormat};

use crate::arguments::Run;
use crate::failure::Failure;
use crate::files;
use crate::inputs::Opened;

pub fn run(arguments: &Run) -> Result<(), Failure> {
    let Opened { source, inputs, .. } = arguments.program.open()?;
    if let Some(parameter) = inputs.missing().next() {
        return Err(Error::MissingInput(parameter.clone().into()).into());
    }
    write_results(arguments.output.as_deref(), &arguments.engine.run(&source, &inputs)?)
}

/// Writes `out0`, `out1`, … in the format that the path's extension names, or else prints them.
pub fn write_results(path: Option<&Path>, results: &[Tensor]) -> Result<(), Failure> {
    let arrays = results.iter().filter(|result| result.ty().element != ElementType::Token);
    write_named(path, arrays.enumerate().map(|(position, array)| (format!("out{position}"), array)))
}

/// Like [`write_results`], for results that have names.
pub fn write_named<'r>(
    path: Option<&Path>,
    results: impl Iterator<Item = (String, &'r Tensor)>,
) -> Result<(), Failure> {
    let arrays = results.filter(|(_, result)| result.ty().element != ElementType::Token);
    let named: Vec<_> = arrays.map(|(name, array)| (name, array.view())).collect();
    let Some(path) = path else {
        return named
            .iter()
            .try_for_each(|(name, array)| files::print(format_args!("{name} = {}\n", array.to_literal())));
    };
    let format = match path.extension().and_then(|extension| extension.to_str()) {
        Some("npy") => TensorFormat::Npy,
        Some("safetensors") => TensorFormat::Safetensors,
        _ => TensorFormat::Npz,
    };
    files::write_binary(path, |output| format.write(output, &named))
}
