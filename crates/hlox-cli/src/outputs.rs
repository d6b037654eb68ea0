//! A program's results, in a file or on standard output.

use std::path::Path;

use hlox::{ElementType, Tensor, TensorFormat};

use crate::failure::Failure;
use crate::files;

/// The format that a file's extension names.
pub fn format_of(path: &Path) -> TensorFormat {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("npy") => TensorFormat::Npy,
        Some("safetensors") => TensorFormat::Safetensors,
        _ => TensorFormat::Npz,
    }
}

/// Writes the arrays among `results` under their names, or without a path prints them.
pub fn write<'r>(
    path: Option<&Path>,
    results: impl Iterator<Item = (String, &'r Tensor)>,
) -> Result<(), Failure> {
    let mut arrays = results.filter(|(_, result)| result.ty().element != ElementType::Token);
    let Some(path) = path else {
        return arrays
            .try_for_each(|(name, array)| files::print(format_args!("{name} = {:#}\n", array.to_literal())));
    };
    let named: Vec<_> = arrays.map(|(name, array)| (name, array.view())).collect();
    files::write_binary(path, |output| format_of(path).write(output, &named))
}
