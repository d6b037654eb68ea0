//! Reads attributes.

use std::borrow::Cow;
use std::rc::Rc;

use hlox_ir::{ElementType, Scalar};

use super::Parser;
use super::elements::number_bits;
use super::types::element_named;
use crate::error::{Result, bail, ensure, error};
use crate::syntax::{Attr, Entry, find};

/// Attributes whose fields the generic form holds as attributes of the op itself.
const FLATTENED: &[&str] = &[
    "algorithm",
    "channel_handle",
    "dimension_numbers",
    "dot_dimension_numbers",
    "ragged_dot_dimension_numbers",
    "scatter_dimension_numbers",
];

/// For each array of a convolution, the letters of its two other axes, and the names of its fields.
const CONVOLUTION_ROLES: [([&str; 2], [&str; 3]); 3] = [
    (["b", "f"], ["input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions"]),
    (
        ["o", "i"],
        ["kernel_output_feature_dimension", "kernel_input_feature_dimension", "kernel_spatial_dimensions"],
    ),
    (["b", "f"], ["output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions"]),
];

pub fn add_attribute(attributes: &mut Vec<Entry>, name: Cow<'static, str>, value: Attr) {
    match value {
        Attr::Absent => {}
        Attr::Dictionary(fields) if FLATTENED.contains(&&*name) => {
            attributes.extend(fields.iter().map(|(field, value)| match &**field {
                "handle" => ("channel_id".into(), value.clone()),
                "type" => ("channel_type".into(), value.clone()),
                _ => (field.clone(), value.clone()),
            }));
        }
        value => attributes.push((name, value)),
    }
}

impl Parser<'_> {
    /// Adds the entries of a dictionary to an op's, if one is next.
    pub(super) fn optional_attributes(&mut self, attributes: &mut Vec<Entry>) -> Result<()> {
        if self.peek() == b'{' {
            self.entries("{", "}")?
                .into_iter()
                .for_each(|(name, value)| add_attribute(attributes, name, value));
        }
        Ok(())
    }

    pub(super) fn entries(&mut self, open: &str, close: &str) -> Result<Vec<Entry>> {
        self.list(open, close, |parser| {
            let name = match parser.peek() {
                b'"' => String::from_utf8_lossy(&parser.string()?).into_owned(),
                _ => parser.word()?.to_owned(),
            };
            Ok((name.into(), if parser.eat("=") { parser.attribute()? } else { Attr::Unit }))
        })
    }

    pub(super) fn attribute(&mut self) -> Result<Attr> {
        self.nested(|parser| parser.value(true))
    }

    /// Without `typed`, a colon after a number is left for the op.
    pub(super) fn value(&mut self, typed: bool) -> Result<Attr> {
        Ok(match self.peek() {
            b'[' => Attr::List(self.list("[", "]", Self::attribute)?.into()),
            b'{' => Attr::Dictionary(self.entries("{", "}")?.into()),
            b'<' => Attr::Dictionary(self.entries("<", ">")?.into()),
            b'"' => Attr::String(self.string()?.into()),
            b'@' => self.symbol()?,
            b'#' => self.dialect_attribute()?,
            b'(' | b'!' => Attr::Type(self.ty()?),
            b'-' | b'+' | b'0'..=b'9' => self.scalar(typed)?,
            _ => self.named_value()?,
        })
    }

    pub(super) fn symbol(&mut self) -> Result<Attr> {
        self.expect("@")?;
        let name = if self.peek() == b'"' { self.string()?.into() } else { self.name("")?.as_bytes().into() };
        Ok(Attr::Symbol(name))
    }

    fn scalar(&mut self, typed: bool) -> Result<Attr> {
        let number = self.number()?;
        let element = if typed && self.eat(":") {
            let ty = self.ty()?;
            ty.element().ok_or_else(|| error!("a number cannot have type {ty}"))?
        } else if number.contains('.') {
            ElementType::F64
        } else {
            ElementType::I64
        };
        Ok(Attr::number(Scalar::from_bits(element, number_bits(number, element)?), element))
    }

    fn named_value(&mut self) -> Result<Attr> {
        let start = self.start();
        Ok(match self.word().map_err(|_| self.unexpected("an attribute"))? {
            "true" => Attr::Bool(true),
            "false" => Attr::Bool(false),
            "unit" => Attr::Unit,
            "dense" => Attr::Tensor(Rc::new(self.dense()?)),
            "array" => Attr::Tensor(Rc::new(self.array()?)),
            word @ ("dense_resource" | "sparse") => bail!("a {word} constant is not supported"),
            word if matches!(word, "tensor" | "tuple" | "complex") || element_named(word).is_some() => {
                self.offset = start;
                Attr::Type(self.ty()?)
            }
            word if word == "loc" || self.rest().starts_with(b"<") => self.opaque(start)?,
            word => Attr::Word(word.to_owned().into()),
        })
    }

    /// The text from `start` to the end of the brackets that come next, on one line.
    fn opaque(&mut self, start: usize) -> Result<Attr> {
        self.skip_brackets()?;
        let spelling = &self.text[start..self.offset];
        if !spelling.contains('\n') {
            return Ok(Attr::Opaque(spelling.into()));
        }
        let lines = spelling.lines().map(|line| line.split_once(" //").map_or(line, |(code, _)| code).trim());
        Ok(Attr::Opaque(lines.collect::<Vec<_>>().join(" ").into()))
    }

    fn dialect_attribute(&mut self) -> Result<Attr> {
        let (start, name) = (self.start(), self.prefixed_name());
        if self.peek() != b'<' {
            return if name.contains('.') {
                Ok(Attr::Opaque(name.into()))
            } else {
                self.expand_alias(name, Self::attribute)
            };
        }
        match name.strip_prefix("#stablehlo").or_else(|| name.strip_prefix("#chlo")) {
            Some("" | ".result_accuracy_mode") => self.enumeration(),
            Some(".conv") => self.convolution_attribute(),
            Some(".result_accuracy") => accuracy(&self.entries("<", ">")?),
            Some(
                ".axis_ref"
                | ".channel_handle"
                | ".dot"
                | ".dot_algorithm"
                | ".gather"
                | ".mesh"
                | ".mesh_axis"
                | ".output_operand_alias"
                | ".ragged_dot"
                | ".replica_group_mesh_axes"
                | ".scatter",
            ) => self.value(true),
            _ => self.opaque(start),
        }
    }

    /// `<kind MEMBER>` or `<MEMBER>`.
    fn enumeration(&mut self) -> Result<Attr> {
        self.expect("<")?;
        let mut word = self.word()?;
        if self.peek() != b'>' {
            word = self.word()?;
        }
        self.expect(">")?;
        Ok(Attr::Word(word.to_owned().into()))
    }

    fn convolution_attribute(&mut self) -> Result<Attr> {
        self.expect("<")?;
        if self.keyword("raw") {
            return Ok(Attr::Dictionary(self.entries("", ">")?.into()));
        }
        let axes = self.convolution_axes()?;
        self.expect(">")?;
        Ok(axes)
    }

    /// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.
    pub(super) fn convolution_axes(&mut self) -> Result<Attr> {
        let mut labels = [const { Vec::new() }; 3];
        for (labels, before) in labels.iter_mut().zip(["", "x", "->"]) {
            self.expect(before)?;
            *labels = self.list("[", "]", |parser| parser.word())?;
        }
        Ok(Attr::Dictionary(convolution_fields(&labels)?.into()))
    }
}

/// The roles of a convolution's axes, from the label of each axis of its input, kernel and output.
pub fn convolution_fields(labels: &[Vec<&str>; 3]) -> Result<Vec<Entry>> {
    let mut fields = Vec::new();
    for (labels, (letters, names)) in labels.iter().zip(CONVOLUTION_ROLES) {
        ensure!(labels.len() <= hlox_ir::MAX_RANK, "a convolution has too many axes");
        let axis = |label: &str| {
            let position = labels.iter().position(|&other| other == label);
            position.map(|axis| axis as i64).ok_or_else(|| error!("no axis is labelled {label}"))
        };
        let spatial = (0..labels.len().saturating_sub(2)).map(|number| axis(&number.to_string()));
        let spatial = Attr::integer_list(spatial.collect::<Result<Vec<_>>>()?);
        let values = [Attr::integer(axis(letters[0])?), Attr::integer(axis(letters[1])?), spatial];
        fields.extend(names.into_iter().map(Into::into).zip(values));
    }
    Ok(fields)
}

fn accuracy(fields: &[Entry]) -> Result<Attr> {
    let tolerance = |name| find(fields, name).map_or(Ok(0.0), Attr::as_float);
    let ulps = find(fields, "ulps").map_or(Ok(0), Attr::as_integer)?;
    let mode = find(fields, "mode").map_or(Ok("DEFAULT"), Attr::as_str)?;
    Attr::accuracy(tolerance("atol")?, tolerance("rtol")?, ulps, mode)
}
