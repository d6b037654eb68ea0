//! Programs, read from StableHLO and printed as StableHLO.

use std::fmt;
use std::path::Path;

use hlox_import::Sizes;
use hlox_runtime::SharedBytes;

use crate::compiler::isolated;
use crate::fed::Plan;
use crate::signature::Names;
use crate::{Cost, Error, Saved, Signature, ir};

/// A valid program. Cloning it is cheap, and it prints as StableHLO text.
///
/// ```
/// let source = "func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> { return %x : tensor<2xi32> }";
/// let module = hlox::Module::parse(source, "identity.mlir")?;
/// assert_eq!(module.signature().parameters()[0].to_string(), "tensor<2xi32>");
/// assert!(module.to_string().contains("func.func"));
/// # Ok::<(), hlox::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Module {
    graph: ir::Module,
    names: Names,
    /// False for a graph from the caller, which may break the IR's rules.
    is_valid: bool,
    pub(crate) placement: Option<std::sync::Arc<crate::Placement>>,
}

impl Module {
    pub(crate) fn with_names(graph: ir::Module, names: Names) -> Self {
        Self { graph, names, is_valid: true, placement: None }
    }

    /// Another program with the same parameters.
    pub(crate) fn with_graph(&self, graph: ir::Module) -> Self {
        Self::with_names(graph, self.names.clone())
    }

    /// Reads whichever format `source` holds: StableHLO text or bytecode, `jax.export`'s serialised form,
    /// HLO text, or a [`Saved`] executable. Errors call it `file_name`. For symbolic shapes there is
    /// [`Template`](crate::Template).
    pub fn parse(source: impl AsRef<[u8]>, file_name: &str) -> Result<Self, Error> {
        if Saved::recognises(source.as_ref()) {
            return Saved::from_bytes(SharedBytes::copy_of(source.as_ref())?, file_name)?.module();
        }
        Self::import(source.as_ref(), file_name, Sizes::Declared)
    }

    /// Reads a file, as [`Self::parse`] does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        Self::parse(SharedBytes::of_file(path.as_ref()).map_err(Error::io(&name))?, &name)
    }

    pub(crate) fn import(source: &[u8], file_name: &str, sizes: Sizes) -> Result<Self, Error> {
        if Plan::recognises(source) {
            return Err(Error::FederatedPlan(file_name.into()));
        }
        let imported = isolated(|| Ok(hlox_import::import_with(source, file_name, sizes)?))?;
        Ok(Self::with_names(imported.module, imported.parameter_names.into()).placed(imported.placement))
    }

    /// Reads each module of a text whose parts are separated by `// -----` lines. Each comes with
    /// the number, from 1, of its first line.
    pub fn parse_cases(text: &str, file_name: &str) -> impl Iterator<Item = (usize, Result<Self, Error>)> {
        hlox_import::split_cases(text).into_iter().map(move |(line, case)| {
            (
                line,
                isolated(|| {
                    Ok(Self::with_names(hlox_import::import_case(case, file_name, line)?, Names::default()))
                }),
            )
        })
    }

    /// The name that the source gives the module.
    pub fn name(&self) -> &str {
        &self.graph.name
    }

    /// What the entry point takes and returns.
    pub fn signature(&self) -> Signature {
        Signature::of(&self.graph, self.names.clone())
    }

    /// An estimate of the arithmetic in one run.
    pub fn cost(&self) -> Cost {
        Cost::of(&self.graph.main)
    }

    /// The program's graph.
    pub fn ir(&self) -> &ir::Module {
        &self.graph
    }

    pub(crate) fn checked_ir(&self) -> Result<&ir::Module, Error> {
        if !self.is_valid {
            self.graph
                .verify()
                .map_err(|error| Error::Shape { location: ir::Location::default(), message: error.0 })?;
        }
        Ok(&self.graph)
    }
}

impl From<ir::Module> for Module {
    fn from(module: ir::Module) -> Self {
        Self { graph: module, names: Names::default(), is_valid: false, placement: None }
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph.fmt(f)
    }
}
