//! What a program takes and returns, and the checks of a call against that.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::{Error, Input, TensorType, TensorView, ir};

/// One parameter of a program. It prints as its type, and dereferences to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its place among the parameters, from 0.
    pub position: usize,
    /// Its name, such as JAX's `params['dense']['w']`, if the module has one.
    pub name: Option<String>,
    /// What it takes.
    pub ty: TensorType,
}

impl Parameter {
    /// What messages call it: `parameter 1`, or `parameter 1 (x)`.
    pub fn label(&self) -> String {
        let name = self.name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        format!("parameter {}{name}", self.position)
    }
}

impl Deref for Parameter {
    type Target = TensorType;

    fn deref(&self) -> &TensorType {
        &self.ty
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ty.fmt(f)
    }
}

/// A name for each parameter that has one. The list may end early.
pub(crate) type Names = Arc<[Option<String>]>;

/// The types of a program's parameters and results, and which of them share memory.
/// The parameters' names do not count in equality.
#[derive(Clone, Debug)]
pub struct Signature {
    parameters: Vec<TensorType>,
    names: Names,
    results: Vec<TensorType>,
    donations: Vec<(usize, usize)>,
    /// For each parameter, the result that takes over its memory.
    heirs: Vec<Option<usize>>,
    /// For each result, the parameter whose memory it takes over.
    donors: Vec<Option<usize>>,
}

impl Signature {
    pub(crate) fn of(module: &ir::Module, names: Names) -> Self {
        let results = module.main.result_types().cloned().collect();
        Self::new(module.main.parameter_types().to_vec(), names, results, module.donations.clone())
    }

    pub(crate) fn new(
        parameters: Vec<TensorType>,
        names: Names,
        results: Vec<TensorType>,
        donations: Vec<(usize, usize)>,
    ) -> Self {
        let (mut heirs, mut donors) = (vec![None; parameters.len()], vec![None; results.len()]);
        for &(parameter, result) in &donations {
            // A module that was put together by hand is checked only when it is compiled.
            if let (Some(heir), Some(donor)) = (heirs.get_mut(parameter), donors.get_mut(result)) {
                (*heir, *donor) = (Some(result), Some(parameter));
            }
        }
        Self { parameters, names, results, donations, heirs, donors }
    }

    /// The type of each parameter.
    pub fn parameters(&self) -> &[TensorType] {
        &self.parameters
    }

    /// The parameter at `position`, with its name.
    pub fn parameter(&self, position: usize) -> Option<Parameter> {
        let ty = self.parameters.get(position)?.clone();
        Some(Parameter { position, name: self.names.get(position).cloned().flatten(), ty })
    }

    /// Every parameter, with its name.
    pub fn named_parameters(&self) -> impl Iterator<Item = Parameter> {
        (0..).map_while(|position| self.parameter(position))
    }

    /// The type of each result.
    pub fn results(&self) -> &[TensorType] {
        &self.results
    }

    /// Pairs of a parameter that the caller gives up and the result that takes over its memory.
    pub fn donations(&self) -> &[(usize, usize)] {
        &self.donations
    }

    /// The result that takes over the memory of `parameter`, if that is donated.
    #[inline]
    pub fn donated_to(&self, parameter: usize) -> Option<usize> {
        *self.heirs.get(parameter)?
    }

    /// The donated parameter, if any, whose memory `result` takes over.
    #[inline]
    pub fn donor_of(&self, result: usize) -> Option<usize> {
        *self.donors.get(result)?
    }

    /// Fails unless `given` has one entry for each parameter, of exactly its type.
    pub fn check_inputs<'a>(
        &self,
        given: impl ExactSizeIterator<Item = &'a TensorType>,
    ) -> Result<(), Error> {
        self.check_input_count(given.len())?;
        given.enumerate().try_for_each(|(position, given)| self.check_input(position, Some(given)))
    }

    #[inline]
    pub(crate) fn check_input(&self, position: usize, given: Option<&TensorType>) -> Result<(), Error> {
        if given == Some(&self.parameters[position]) {
            Ok(())
        } else {
            Err(self.wrong_input(position, given))
        }
    }

    #[cold]
    fn wrong_input(&self, position: usize, given: Option<&TensorType>) -> Error {
        let expected = Box::new(self.parameter(position).expect("the count was checked"));
        match given {
            Some(given) => Error::InputType { position, expected, given: Box::new(given.clone()) },
            None => Error::MissingInput(expected),
        }
    }

    /// Fails unless every parameter has a tensor of its type.
    pub(crate) fn check_tensors(&self, inputs: &[impl Input]) -> Result<(), Error> {
        self.check_input_count(inputs.len())?;
        let check = |(position, input): (usize, Option<TensorView>)| {
            self.check_input(position, input.as_ref().map(TensorView::ty))
        };
        inputs.iter().map(Input::tensor).enumerate().try_for_each(check)
    }

    #[inline]
    pub(crate) fn check_output(&self, position: usize, given: &TensorType) -> Result<(), Error> {
        let expected = &self.results[position];
        if expected == given {
            return Ok(());
        }
        Err(Error::OutputType { position, expected: expected.clone().into(), given: given.clone().into() })
    }

    #[inline]
    fn check_input_count(&self, given: usize) -> Result<(), Error> {
        let expected = self.parameters.len();
        if expected == given {
            return Ok(());
        }
        Err(Error::Count { role: "parameter", expected, given, missing: self.parameter(given).map(Box::new) })
    }

    #[inline]
    pub(crate) fn check_counts(&self, inputs: usize, given: usize) -> Result<(), Error> {
        self.check_input_count(inputs)?;
        let expected = self.results.len();
        if expected == given {
            Ok(())
        } else {
            Err(Error::Count { role: "result", expected, given, missing: None })
        }
    }

    pub(crate) fn check_slices(&self, inputs: &[&[u8]], outputs: &[&mut [u8]]) -> Result<(), Error> {
        for (position, (ty, input)) in self.parameters.iter().zip(inputs).enumerate() {
            if self.donated_to(position).is_none() {
                check_slice("parameter", position, ty, input)?;
            }
        }
        for (position, (ty, output)) in self.results.iter().zip(outputs).enumerate() {
            check_slice("result", position, ty, output)?;
        }
        Ok(())
    }
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        (&self.parameters, &self.results, &self.donations)
            == (&other.parameters, &other.results, &other.donations)
    }
}

impl Eq for Signature {}

fn check_slice(role: &'static str, position: usize, ty: &TensorType, slice: &[u8]) -> Result<(), Error> {
    if slice.len() != ty.bytes() {
        return Err(Error::SliceLength { role, position, ty: ty.clone(), given: slice.len() });
    }
    if !slice.is_empty() && slice.as_ptr().addr() & (ty.element.real().bytes() - 1) != 0 {
        return Err(Error::SliceAlignment { role, position, ty: ty.clone() });
    }
    Ok(())
}
