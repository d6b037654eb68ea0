//! Programs, read from StableHLO and printed as StableHLO.

use std::fmt;

use crate::compiler::isolated;
use crate::signature::Names;
use crate::{Cost, Error, Signature, ir};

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
}

impl Module {
    pub(crate) fn with_names(graph: ir::Module, names: Names) -> Self {
        Self { graph, names }
    }

    /// Another program with the same parameters.
    pub(crate) fn with_graph(&self, graph: ir::Module) -> Self {
        Self::with_names(graph, self.names.clone())
    }

    /// Reads StableHLO text or MLIR bytecode, whichever `source` holds. Errors call it `file_name`.
    pub fn parse(source: impl AsRef<[u8]>, file_name: &str) -> Result<Self, Error> {
        isolated(|| Ok(Self::from(hlox_import::import(source.as_ref(), file_name)?)))
    }

    /// Reads each module of a text whose parts are separated by `// -----` lines. Each comes with
    /// the number, from 1, of its first line.
    pub fn parse_cases(text: &str, file_name: &str) -> impl Iterator<Item = (usize, Result<Self, Error>)> {
        hlox_import::split_cases(text).into_iter().map(move |(line, case)| {
            (line, isolated(|| Ok(Self::from(hlox_import::import_case(case, file_name, line)?))))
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
}

impl From<ir::Module> for Module {
    fn from(module: ir::Module) -> Self {
        Self::with_names(module, Names::default())
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph.fmt(f)
    }
}
