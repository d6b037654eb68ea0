//! Attribute values, their conversions, and their spelling in text.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use hlox_ir::{Dims, ElementType, Literal, MAX_RANK, Scalar};
use smallvec::SmallVec;

use super::Ty;
use crate::error::{Result, bail, ensure, error};
use crate::limits::check_list;

pub type Entry = (Cow<'static, str>, Attr);

pub fn find<'a>(entries: &'a [Entry], name: &str) -> Option<&'a Attr> {
    entries.iter().find(|entry| entry.0 == name).map(|entry| &entry.1)
}

/// The value of an attribute, cheap to clone.
#[derive(Clone, Debug)]
pub enum Attr {
    /// A default that the input spells out. Readers leave it off the op.
    Absent,
    Unit,
    Bool(bool),
    Integer(i64, ElementType),
    Float(f64, ElementType),
    String(Rc<[u8]>),
    Symbol(Rc<[u8]>),
    /// A member of an enumeration.
    Word(Cow<'static, str>),
    Tensor(Rc<Literal>),
    List(Rc<[Attr]>),
    Dictionary(Rc<[Entry]>),
    Type(Ty),
    /// The spelling of a value that is only passed on.
    Opaque(Rc<str>),
}

impl Attr {
    pub fn integer(value: i64) -> Self {
        Self::Integer(value, ElementType::I64)
    }

    pub fn number(value: Scalar, element: ElementType) -> Self {
        match value {
            Scalar::Bool(value) => Self::Bool(value),
            Scalar::Integer(value) => Self::Integer(value as i64, element),
            value => Self::Float(value.to_f64(), element),
        }
    }

    pub fn integer_list(values: impl IntoIterator<Item = i64>) -> Self {
        Self::List(values.into_iter().map(Self::integer).collect())
    }

    pub fn dictionary(entries: impl IntoIterator<Item = (&'static str, Attr)>) -> Self {
        Self::Dictionary(entries.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    /// A `result_accuracy`, in one spelling for both readers.
    pub fn accuracy(atol: f64, rtol: f64, ulps: i64, mode: &str) -> Result<Self> {
        ensure!(atol.is_finite() && rtol.is_finite(), "the tolerances of an accuracy must be finite");
        ensure!(["DEFAULT", "HIGHEST", "TOLERANCE"].contains(&mode), "{mode:.60?} is no mode of accuracy");
        if (atol, rtol, ulps, mode) == (0.0, 0.0, 0, "DEFAULT") {
            return Ok(Self::Absent);
        }
        let (atol, rtol) = (decimal(atol), decimal(rtol));
        let mode = format!("#stablehlo.result_accuracy_mode<{mode}>");
        let fields = format!("atol = {atol}, rtol = {rtol}, ulps = {ulps}, mode = {mode}");
        Ok(Self::Opaque(format!("#stablehlo.result_accuracy<{fields}>").into()))
    }

    fn mismatch<T>(&self, expected: &str) -> Result<T> {
        bail!("expected {expected}, found {:.60}", self.to_string())
    }

    pub fn as_integer(&self) -> Result<i64> {
        match *self {
            Self::Integer(value, _) => Ok(value),
            Self::Bool(value) => Ok(value.into()),
            _ => self.mismatch("an integer"),
        }
    }

    pub fn as_size(&self) -> Result<usize> {
        size(self.as_integer()?)
    }

    pub fn as_float(&self) -> Result<f64> {
        match *self {
            Self::Float(value, _) => Ok(value),
            Self::Integer(value, _) => Ok(value as f64),
            _ => self.mismatch("a number"),
        }
    }

    pub fn as_bool(&self) -> Result<bool> {
        match *self {
            Self::Unit => Ok(true),
            Self::Bool(value) => Ok(value),
            _ => self.mismatch("true or false"),
        }
    }

    pub fn as_bytes(&self) -> Result<&[u8]> {
        match self {
            Self::String(bytes) | Self::Symbol(bytes) => Ok(bytes),
            Self::Word(word) => Ok(word.as_bytes()),
            _ => self.mismatch("a string"),
        }
    }

    pub fn as_str(&self) -> Result<&str> {
        str::from_utf8(self.as_bytes()?).or_else(|_| self.mismatch("a string in UTF-8"))
    }

    pub fn as_literal(&self) -> Result<&Literal> {
        match self {
            Self::Tensor(literal) => Ok(literal),
            _ => self.mismatch("a dense tensor"),
        }
    }

    pub fn as_list(&self) -> Result<&[Attr]> {
        match self {
            Self::List(items) => Ok(items),
            _ => self.mismatch("a list"),
        }
    }

    pub fn as_dictionary(&self) -> Result<&[Entry]> {
        match self {
            Self::Dictionary(entries) => Ok(entries),
            _ => self.mismatch("a dictionary"),
        }
    }

    pub fn field(&self, name: &str) -> Result<&Attr> {
        find(self.as_dictionary()?, name).ok_or_else(|| error!("the field {name} is missing"))
    }

    /// The numbers of a tensor or of nested lists, in row-major order.
    pub fn as_integers(&self) -> Result<SmallVec<[i64; 8]>> {
        match self {
            Self::Tensor(literal) => {
                let ty = literal.ty();
                ensure!(!ty.element.is_float() && !ty.element.is_complex(), "expected integers, found {ty}");
                check_list(ty.count())?;
                // Only the padding of every axis can be so long and all alike.
                ensure!(
                    !literal.is_splat() || ty.count() <= 2 * MAX_RANK,
                    "{ty} repeats one number too often"
                );
                Ok(literal.scalars().map(|value| value.to_i128() as i64).collect())
            }
            Self::List(items) => items.iter().try_fold(SmallVec::new(), |mut all, item| {
                match item {
                    Self::List(_) => all.extend(item.as_integers()?),
                    _ => all.push(item.as_integer()?),
                }
                check_list(all.len()).map(|()| all)
            }),
            _ => self.mismatch("a list of integers"),
        }
    }

    pub fn as_dims(&self) -> Result<Dims> {
        self.as_integers()?.into_iter().map(size).collect()
    }
}

fn size(value: i64) -> Result<usize> {
    usize::try_from(value).map_err(|_| error!("{value} cannot be negative"))
}

/// The shortest decimal that reads back, with the point that MLIR requires.
fn decimal(value: f64) -> String {
    let text = format!("{value:e}");
    if text.contains('.') { text } else { text.replace('e', ".0e") }
}

fn quote(bytes: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str("\"")?;
    bytes.iter().try_for_each(|&byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => write!(f, "{}", char::from(byte)),
        _ => write!(f, "\\{byte:02X}"),
    })?;
    f.write_str("\"")
}

fn separated<T>(
    items: &[T],
    f: &mut fmt::Formatter<'_>,
    write: impl Fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    items.iter().enumerate().try_for_each(|(position, item)| {
        f.write_str(if position == 0 { "" } else { ", " })?;
        write(item, f)
    })
}

impl fmt::Display for Attr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent | Self::Unit => f.write_str("unit"),
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value, ElementType::U64) => write!(f, "{} : ui64", *value as u64),
            Self::Integer(value, element) => write!(f, "{value} : {element}"),
            Self::Float(value, element) if value.is_finite() => write!(f, "{} : {element}", decimal(*value)),
            Self::Float(value, element) => {
                write!(f, "{:#X} : {element}", Scalar::Float(*value).to_bits(*element))
            }
            Self::String(bytes) => quote(bytes, f),
            Self::Symbol(name) => f.write_str("@").and_then(|()| quote(name, f)),
            Self::Word(word) => quote(word.as_bytes(), f),
            Self::Tensor(literal) => literal.fmt(f),
            Self::List(items) => {
                f.write_str("[")?;
                separated(items, f, fmt::Display::fmt)?;
                f.write_str("]")
            }
            Self::Dictionary(entries) => {
                f.write_str("{")?;
                separated(entries, f, |(name, value), f| {
                    quote(name.as_bytes(), f)?;
                    write!(f, " = {value}")
                })?;
                f.write_str("}")
            }
            Self::Type(ty) => ty.fmt(f),
            Self::Opaque(spelling) => f.write_str(spelling),
        }
    }
}
