//! Programs whose shapes are symbolic.

use hlox_import::{Argument, Sizes};
use hlox_runtime::SharedBytes;

use crate::compiler::isolated;
use crate::{Error, Input, Inputs, Module, Parameter, TensorType};

/// A program whose shapes may be symbolic, as `jax.export` makes them from `symbolic_shape`. hlox
/// compiles only static shapes, so this gives a [`Module`] for each choice of sizes.
///
/// ```
/// use hlox::{ElementType, Template, TensorType};
///
/// let source = "
///     func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
///       %y = stablehlo.negate %x : tensor<?xf32>
///       return %y : tensor<?xf32>
///     }";
/// let five = TensorType::new(ElementType::F32, &[5]);
/// let module = Template::parse(source, "negate.mlir")?.for_types(&[five.clone()])?;
/// assert_eq!(module.signature().results(), [five]);
/// # Ok::<(), hlox::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Template {
    source: SharedBytes,
    file_name: String,
    parameters: Vec<hlox_import::Parameter>,
}

impl Template {
    /// Takes a program in any format that [`Module::parse`] reads but a saved executable.
    pub fn parse(source: impl AsRef<[u8]> + Send + Sync + 'static, file_name: &str) -> Result<Self, Error> {
        let parameters = isolated(|| Ok(hlox_import::parameters(source.as_ref(), file_name)?))?;
        Ok(Self { source: SharedBytes::new(source), file_name: file_name.into(), parameters })
    }

    /// The module for these values of the shapes' variables, such as `("batch", 8)`. Only
    /// `jax.export`'s serialised form has their names.
    pub fn for_sizes(&self, variables: &[(impl AsRef<str>, usize)]) -> Result<Module, Error> {
        let variables: Vec<_> = variables.iter().map(|(name, size)| (name.as_ref().into(), *size)).collect();
        Module::import(&self.source, &self.file_name, Sizes::Variables(&variables))
    }

    /// The module for arguments of these types.
    pub fn for_types(&self, types: &[TensorType]) -> Result<Module, Error> {
        for (position, declared) in self.parameters.iter().enumerate() {
            let fits = |given: &&TensorType| {
                (given.element, given.rank()) == (declared.element, declared.sizes.len())
                    && declared
                        .sizes
                        .iter()
                        .zip(&given.dims)
                        .all(|(own, size)| own.is_none_or(|own| own == *size))
            };
            types
                .get(position)
                .filter(fits)
                .ok_or_else(|| misfit(position, declared, types.get(position)))?;
        }
        let arguments: Vec<_> = types.iter().cloned().map(Argument::Array).collect();
        Module::import(&self.source, &self.file_name, Sizes::Arguments(&arguments))
    }

    /// Somewhere to gather arguments by name, for [`Self::for_inputs`]. It takes any tensor for a
    /// symbolic parameter.
    pub fn inputs(&self) -> Inputs<'static> {
        let parameter = |(position, declared): (usize, &hlox_import::Parameter)| {
            let dims = declared.sizes.iter().map(|size| size.unwrap_or(0)).collect();
            Parameter {
                position,
                name: declared.name.clone(),
                ty: TensorType { element: declared.element, dims },
            }
        };
        let symbolic = self.parameters.iter().map(|declared| declared.sizes.contains(&None)).collect();
        Inputs::of(self.parameters.iter().enumerate().map(parameter).collect(), symbolic)
    }

    /// The module for these arguments. Those of parameters that are not symbolic may be missing.
    pub fn for_inputs(&self, inputs: &[impl Input]) -> Result<Module, Error> {
        let ty = |(position, declared): (usize, &hlox_import::Parameter)| {
            let fixed = || {
                Some(TensorType {
                    element: declared.element,
                    dims: declared.sizes.iter().copied().collect::<Option<_>>()?,
                })
            };
            let given = inputs.get(position).and_then(Input::tensor).map(|tensor| tensor.ty().clone());
            given.or_else(fixed).ok_or_else(|| misfit(position, declared, None))
        };
        self.for_types(&self.parameters.iter().enumerate().map(ty).collect::<Result<Vec<_>, _>>()?)
    }
}

fn misfit(position: usize, declared: &hlox_import::Parameter, given: Option<&TensorType>) -> Error {
    Error::Symbolic { position, declared: declared.to_string(), given: given.cloned().map(Box::new) }
}
