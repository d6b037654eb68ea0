//! The terms in which a caller settles the symbolic shapes of a module.

use std::fmt;
use std::rc::Rc;

use hlox_ir::{ElementType, Literal, TensorType};

use crate::ImportError;
use crate::error::{Result, bail, ensure, error};
use crate::limits::MAX_NESTING;
use crate::text::Scanner;

/// A parameter of the entry function as it is declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// As JAX spells it, such as `params['dense']['w']`.
    pub name: Option<String>,
    pub element: ElementType,
    /// A symbolic size is `None`.
    pub sizes: Vec<Option<usize>>,
    /// Each size in terms of variables, such as `2*b`. Only `jax.export`'s serialised form has them.
    pub formulas: Vec<String>,
}

/// What is known of an argument at compile time.
#[derive(Clone, Debug)]
pub enum Argument {
    Array(TensorType),
    /// A value that shapes depend on. The imported function does not take it as a parameter.
    Known(Literal),
}

/// Where the sizes of the parameters come from.
#[derive(Clone, Copy, Debug)]
pub enum Sizes<'a> {
    /// The module gives them all.
    Declared,
    /// One argument for each parameter.
    Arguments(&'a [Argument]),
    /// The value of each variable in the parameters' formulas.
    Variables(&'a [(String, usize)]),
}

impl Parameter {
    pub(crate) fn new(ty: &TensorType, name: Option<Rc<str>>, formulas: Option<&Rc<[String]>>) -> Self {
        Self {
            name: name.as_deref().map(Into::into),
            element: ty.element,
            sizes: ty.dims.iter().map(|&size| (size != crate::syntax::DYNAMIC).then_some(size)).collect(),
            formulas: formulas.map_or_else(Vec::new, |formulas| formulas.to_vec()),
        }
    }
}

/// Prints as `x: f32[2*b, 4]`.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |(axis, size): (usize, &Option<usize>)| match size {
            Some(size) => size.to_string(),
            None => self.formulas.get(axis).map_or("?", |formula| formula).into(),
        };
        let sizes: Vec<_> = self.sizes.iter().enumerate().map(size).collect();
        self.name.iter().try_for_each(|name| write!(f, "{name}: "))?;
        write!(f, "{}[{}]", self.element, sizes.join(", "))
    }
}

/// The arguments that `parameters` take when their variables have these values.
pub(crate) fn settle(parameters: &[Parameter], variables: &[(String, usize)]) -> Result<Vec<Argument>> {
    let mut is_used = vec![false; variables.len()];
    let mut arguments = Vec::new();
    for (position, parameter) in parameters.iter().enumerate() {
        let size = |(axis, size): (usize, &Option<usize>)| match (size, parameter.formulas.get(axis)) {
            (Some(size), _) => Ok(*size),
            (None, Some(text)) => {
                Formula { scanner: Scanner { text, offset: 0 }, variables, is_used: &mut is_used }.size()
            }
            (None, None) => {
                Err(error!("a size has no name, so it must come from an input").for_want_of_sizes())
            }
        };
        let dims = parameter.sizes.iter().enumerate().map(size).collect::<Result<_>>();
        let dims =
            dims.map_err(|error| error.within(&format!("parameter {position} ({parameter}) is symbolic")))?;
        arguments.push(Argument::Array(TensorType { element: parameter.element, dims }));
    }
    match is_used.iter().position(|is_used| !is_used) {
        Some(unused) => bail!("no shape has a variable called {}", variables[unused].0),
        None => Ok(arguments),
    }
}

/// Evaluates a size as JAX prints it, such as `2*b^2 + floordiv(n, 3) - 1`.
struct Formula<'a> {
    scanner: Scanner<'a>,
    variables: &'a [(String, usize)],
    is_used: &'a mut [bool],
}

fn undefined() -> ImportError {
    error!("with these sizes, one is negative, too large or divided by zero")
}

impl Formula<'_> {
    fn size(&mut self) -> Result<usize> {
        let size = self.sum(0)?;
        if !self.scanner.at_end() {
            return Err(self.scanner.unexpected("an operator"));
        }
        usize::try_from(size).map_err(|_| undefined())
    }

    fn sum(&mut self, depth: usize) -> Result<i64> {
        ensure!(depth < MAX_NESTING, "a size nests deeper than the limit of {MAX_NESTING}");
        let mut sum = if self.scanner.peek() == b'-' { 0 } else { self.product(depth)? };
        while let sign @ (b'+' | b'-') = self.scanner.peek() {
            self.scanner.offset += 1;
            let term = self.product(depth)?;
            sum = if sign == b'+' { sum.checked_add(term) } else { sum.checked_sub(term) }
                .ok_or_else(undefined)?;
        }
        Ok(sum)
    }

    fn product(&mut self, depth: usize) -> Result<i64> {
        let mut product = 1_i64;
        loop {
            let base = self.factor(depth)?;
            let exponent = if self.scanner.eat("^") { self.scanner.size()?.min(64) as u32 } else { 1 };
            product = base
                .checked_pow(exponent)
                .and_then(|power| product.checked_mul(power))
                .ok_or_else(undefined)?;
            if !self.scanner.eat("*") {
                return Ok(product);
            }
        }
    }

    fn factor(&mut self, depth: usize) -> Result<i64> {
        if self.scanner.peek().is_ascii_digit() {
            return Ok(self.scanner.size()? as i64);
        }
        let name = self.scanner.word()?;
        if !self.scanner.eat("(") {
            let position = self.variables.iter().rposition(|(variable, _)| variable == name);
            let position =
                position.ok_or_else(|| error!("the size {name} is not given").for_want_of_sizes())?;
            self.variables
                .iter()
                .zip(&mut *self.is_used)
                .for_each(|((other, _), is_used)| *is_used |= other == name);
            return i64::try_from(self.variables[position].1).map_err(|_| undefined());
        }
        let a = self.sum(depth + 1)?;
        self.scanner.expect(",")?;
        let b = self.sum(depth + 1)?;
        self.scanner.expect(")")?;
        let quotient =
            || a.checked_div(b).map(|quotient| quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)));
        match name {
            "floordiv" => quotient(),
            "mod" => quotient().map(|quotient| a.wrapping_sub(quotient.wrapping_mul(b))),
            "max" => Some(a.max(b)),
            "min" => Some(a.min(b)),
            _ => bail!("the function {name} is not supported in a size"),
        }
        .ok_or_else(undefined)
    }
}
