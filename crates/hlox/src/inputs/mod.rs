//! Gathers a call's arguments by name, from files and from memory.

pub(crate) mod names;

use std::collections::HashMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use crate::{ElementType, Error, Input, Parameter, Signature, Tensor, TensorFile, TensorFormat, TensorView};

/// The arguments of a call, gathered by name. It dereferences to the slice that
/// [`Executable::run`](crate::Executable::run) and [`call`](crate::Executable::call) take.
///
/// A clone shares the tensors, so a service loads its weights once, and adds each request to a clone.
///
/// ```
/// use hlox::ElementType::F32;
/// use hlox::{Compiler, Graph, Inputs, TensorFormat, TensorView};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let file = folder.path().join("weights.safetensors");
/// # TensorFormat::Safetensors.save(&file, &[("dense.scale", TensorView::scalar(&3.0f32))])?;
/// let graph = Graph::new("model");
/// let y = graph.parameter("params['dense']['scale']", F32, &[]) * graph.parameter("x", F32, &[2]);
/// let model = Compiler::new().compile(&graph.finish(&[y])?)?;
///
/// let mut weights = Inputs::new(model.signature());
/// weights.load(&file)?; // It holds `dense.scale`.
///
/// let x = [1.0f32, 2.0];
/// let mut request = weights.clone();
/// request.set("x", TensorView::new(&[2], &x)?)?;
/// assert_eq!(model.run(&request)?[0].elements::<f32>()?, [3.0, 6.0]);
/// # Ok::<(), hlox::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Inputs<'a> {
    table: Arc<Table>,
    arguments: Vec<Option<Argument<'a>>>,
}

#[derive(Debug)]
struct Table {
    parameters: Vec<Parameter>,
    /// Such a parameter takes any type for now.
    is_symbolic: Vec<bool>,
    /// By the words of the name, joined with dots.
    positions: HashMap<String, Vec<usize>>,
}

/// A tensor that [`Inputs`] shares or borrows.
#[derive(Clone, Debug)]
pub enum Argument<'a> {
    /// One that lives as long as anyone needs it.
    Shared(Arc<Tensor>),
    /// One in the caller's memory.
    Borrowed(TensorView<'a>),
}

impl Input for Argument<'_> {
    #[inline]
    fn tensor(&self) -> Option<TensorView<'_>> {
        match self {
            Self::Shared(tensor) => tensor.tensor(),
            Self::Borrowed(view) => view.tensor(),
        }
    }
}

impl From<Tensor> for Argument<'_> {
    fn from(tensor: Tensor) -> Self {
        Self::Shared(tensor.into())
    }
}

impl From<Arc<Tensor>> for Argument<'_> {
    fn from(tensor: Arc<Tensor>) -> Self {
        Self::Shared(tensor)
    }
}

impl<'a> From<&'a Tensor> for Argument<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Borrowed(tensor.view())
    }
}

impl<'a> From<TensorView<'a>> for Argument<'a> {
    fn from(view: TensorView<'a>) -> Self {
        Self::Borrowed(view)
    }
}

impl<'a> Inputs<'a> {
    /// No arguments yet, but for tokens, which carry no data.
    pub fn new(signature: &Signature) -> Self {
        Self::of(signature.named_parameters().collect(), vec![false; signature.parameters().len()])
    }

    pub(crate) fn of(parameters: Vec<Parameter>, is_symbolic: Vec<bool>) -> Self {
        let mut positions = HashMap::<_, Vec<_>>::new();
        for parameter in &parameters {
            if let Some(name) = &parameter.name {
                positions.entry(names::path(name).join(".")).or_default().push(parameter.position);
            }
        }
        let token = |parameter: &Parameter| {
            TensorView::from_bytes(parameter.ty.clone(), &[])
                .ok()
                .filter(|_| !is_array(parameter))
                .map(Argument::from)
        };
        Self {
            arguments: parameters.iter().map(token).collect(),
            table: Table { parameters, is_symbolic, positions }.into(),
        }
    }

    /// Gives the parameter called `name` its argument. `params.w` stands for JAX's `params['w']`.
    pub fn set(&mut self, name: &str, tensor: impl Into<Argument<'a>>) -> Result<&mut Self, Error> {
        self.set_at(self.position(name)?, tensor)
    }

    /// Gives the parameter at `position` its argument.
    pub fn set_at(&mut self, position: usize, tensor: impl Into<Argument<'a>>) -> Result<&mut Self, Error> {
        let parameter =
            self.table.parameters.get(position).ok_or_else(|| self.unknown(&position.to_string()))?;
        let argument = tensor.into();
        if let Some(given) =
            argument.tensor().filter(|given| *given.ty() != parameter.ty && !self.table.is_symbolic[position])
        {
            return Err(Error::InputType {
                position,
                expected: parameter.clone().into(),
                given: given.ty().clone().into(),
            });
        }
        self.arguments[position] = Some(argument);
        Ok(self)
    }

    /// The position of the parameter called `name`.
    pub fn position(&self, name: &str) -> Result<usize, Error> {
        match self.table.positions.get(&names::path(name).join(".")).map(Vec::as_slice) {
            Some(&[position]) => Ok(position),
            Some(several) => {
                let is_exact =
                    |&&position: &&usize| self.table.parameters[position].name.as_deref() == Some(name);
                let mut exact = several.iter().filter(is_exact);
                exact.next().filter(|_| exact.next().is_none()).copied().ok_or_else(|| self.ambiguous(name))
            }
            None => Err(self.unknown(name)),
        }
    }

    /// Opens a [`TensorFile`], and does [`Self::read`].
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<&mut Self, Error> {
        self.read(&TensorFile::open(path)?)
    }

    /// Reads the arrays that are some parameter's, of which there must be one. After an error
    /// nothing has changed.
    ///
    /// A `.npy` file goes to the first parameter that has no argument. In the other formats, the array
    /// for `params['h'][0]['w']` may be called that, or `params.h.0.w`, `h.0.w` or `h/0/w`. Arrays
    /// called `in0`, `in1`, …, or NumPy's `arr_0`, `arr_1`, …, go by position, not counting tokens.
    pub fn read(&mut self, file: &TensorFile) -> Result<&mut Self, Error> {
        let table = self.table.clone();
        let parameters: Vec<_> = match file.format() {
            TensorFormat::Npy => {
                table.parameters.iter().filter(|it| self.arguments[it.position].is_none()).take(1).collect()
            }
            _ => table.parameters.iter().filter(|parameter| is_array(parameter)).collect(),
        };
        self.read_into(&parameters, 0, file)
    }

    /// Like [`Self::read`], for only the parameter called `name` or those inside it. Use it where two
    /// arguments, such as weights and their moving averages, have arrays of the same names.
    pub fn read_as(&mut self, name: &str, file: &TensorFile) -> Result<&mut Self, Error> {
        let (table, scope) = (self.table.clone(), names::path(name));
        let is_inside = |parameter: &&Parameter| {
            parameter.name.as_ref().is_some_and(|name| names::path(name).starts_with(&scope))
        };
        let parameters: Vec<_> = table.parameters.iter().filter(is_inside).collect();
        match parameters.len() {
            0 => Err(self.unknown(name)),
            2.. if file.format() == TensorFormat::Npy => Err(self.ambiguous(name)),
            _ => self.read_into(&parameters, scope.len(), file),
        }
    }

    fn read_into(
        &mut self,
        parameters: &[&Parameter],
        scope: usize,
        file: &TensorFile,
    ) -> Result<&mut Self, Error> {
        let is_lone = file.format() == TensorFormat::Npy
            || (scope > 0 && parameters.len() == 1 && file.names().len() == 1);
        if is_lone && parameters.is_empty() {
            let count = self.table.parameters.iter().filter(|parameter| is_array(parameter)).count();
            return Err(file.error(format!("no parameter is left for this array: the program takes {count}")));
        }
        let numbers = if is_lone { vec![Some(0)] } else { names::assign(parameters, scope, file)? };
        if !parameters.is_empty() && numbers.iter().all(Option::is_none) {
            let (arrays, known) = (names::sample(file.names()), self.known());
            return Err(file.error(format!("none of its arrays ({arrays}) is named as a parameter; {known}")));
        }
        let matches =
            parameters.iter().zip(numbers).filter_map(|(parameter, number)| Some((*parameter, number?)));
        let tensors = matches.map(|(parameter, number)| {
            Ok((
                parameter.position,
                file.read_for(number, Some(parameter).filter(|it| !self.table.is_symbolic[it.position]))?,
            ))
        });
        for (position, tensor) in tensors.collect::<Result<Vec<_>, Error>>()? {
            self.arguments[position] = Some(tensor.into());
        }
        Ok(self)
    }

    /// The parameters that have no argument yet.
    pub fn missing(&self) -> impl Iterator<Item = &Parameter> {
        self.table.parameters.iter().filter(|parameter| self.arguments[parameter.position].is_none())
    }

    fn known(&self) -> String {
        match names::sample(self.table.parameters.iter().filter_map(|parameter| parameter.name.as_ref())) {
            names if names.is_empty() => "the module does not name its parameters (`jax.export` and \
                `as_text(debug_info=True)` do), so arrays go by position, as `in0`, `in1`, ..."
                .into(),
            names => format!("the parameters are {names}"),
        }
    }

    fn unknown(&self, name: &str) -> Error {
        Error::ParameterName { name: name.into(), problem: "there is no parameter", known: self.known() }
    }

    fn ambiguous(&self, name: &str) -> Error {
        Error::ParameterName { name: name.into(), problem: "several parameters match", known: self.known() }
    }
}

impl<'a> Deref for Inputs<'a> {
    type Target = [Option<Argument<'a>>];

    fn deref(&self) -> &Self::Target {
        &self.arguments
    }
}

fn is_array(parameter: &Parameter) -> bool {
    parameter.element != ElementType::Token
}
