//! Reads types.

use std::rc::Rc;

use hlox_ir::{Dims, ElementType};

use super::Parser;
use crate::error::{Result, bail, error};
use crate::syntax::{DYNAMIC, Quantization, Ty, Type};

/// The longest spelling of a tensor type that is looked up before it is read.
const SHORT_TYPE: usize = 64;

pub fn element_named(name: &str) -> Option<ElementType> {
    let name = if name == "index" { "i64" } else { name.strip_prefix('s').unwrap_or(name) };
    ElementType::named(name).filter(|&element| element != ElementType::Token)
}

impl<'a> Parser<'a> {
    pub(super) fn ty(&mut self) -> Result<Ty> {
        let start = self.start();
        let length = self.rest().iter().take(SHORT_TYPE).position(|&byte| byte == b'>');
        let spelling = length.map_or("", |length| &self.text[start..=start + length]);
        if let Some(known) = self.types.get(spelling).cloned() {
            self.offset += spelling.len();
            return Ok(known);
        }
        let ty = self.nested(Self::new_type)?;
        if matches!(*ty, Type::Tensor(..)) && self.offset == start + spelling.len() {
            self.types.insert(spelling, ty.clone());
        }
        Ok(ty)
    }

    fn new_type(&mut self) -> Result<Ty> {
        let start = self.start();
        let name = match self.peek() {
            b'(' => return self.function_type().map(|_| Rc::new(Type::Other("function".into()))),
            b'!' => self.prefixed_name(),
            _ => self.word().map_err(|_| self.unexpected("a type"))?,
        };
        Ok(Rc::new(match name {
            "tensor" => self.tensor_type()?,
            "tuple" | "!stablehlo.future" => Type::Tuple(self.list("<", ">", Self::ty)?),
            "complex" => match &self.list("<", ">", Self::ty)?[..] {
                [part] => Type::complex(part),
                _ => bail!("a complex type has one type for its parts"),
            },
            "!stablehlo.token" => Type::token(),
            "!quant.uniform" => self.quantized_type()?,
            _ if self.aliases.contains_key(name) => return self.aliased_type(name),
            _ => match element_named(name) {
                Some(element) => Type::Element(element, None),
                None => self.other_type(start)?,
            },
        }))
    }

    fn aliased_type(&mut self, name: &'a str) -> Result<Ty> {
        if let Some(known) = self.types.get(name) {
            return Ok(known.clone());
        }
        let ty = self.expand_alias(name, Self::ty)?;
        if matches!(*ty, Type::Tensor(..) | Type::Element(..)) {
            self.types.insert(name, ty.clone());
        }
        Ok(ty)
    }

    fn other_type(&mut self, start: usize) -> Result<Type> {
        if self.rest().starts_with(b"<") {
            self.skip_brackets()?;
        }
        Ok(Type::Other(self.text[start..self.offset].into()))
    }

    fn tensor_type(&mut self) -> Result<Type> {
        self.expect("<")?;
        let (mut dims, is_unranked) = (Dims::new(), self.eat("*x"));
        while matches!(self.peek(), b'0'..=b'9' | b'?') {
            dims.push(if self.eat("?") { DYNAMIC } else { self.size()? });
            self.expect("x")?;
        }
        let element = self.ty()?;
        if self.eat(",") {
            self.attribute()?;
        }
        self.expect(">")?;
        if is_unranked {
            Ok(Type::Other(format!("tensor<*x{element}>")))
        } else {
            Type::tensor(dims, &element)
        }
    }

    /// `<i8<-127:127>:f32, 0.5:3>`, or with an axis `<u8:f32:0, {0.5:3, 0.25}>`.
    fn quantized_type(&mut self) -> Result<Type> {
        self.expect("<")?;
        let name = self.word()?;
        let storage = element_named(name).or_else(|| element_named(&name.replace('u', "ui")));
        let Some((storage, (min, max))) =
            storage.and_then(|storage| Some((storage, storage.integer_range()?)))
        else {
            bail!("quantised values cannot be stored as {name}");
        };
        let (mut min, mut max) = (min as i64, max.min(i64::MAX.into()) as i64);
        if self.eat("<") {
            min = self.parsed()?;
            max = self.expect(":").and_then(|()| self.parsed())?;
            self.expect(">")?;
        }
        self.expect(":")?;
        let expressed =
            element_named(self.word()?).ok_or_else(|| error!("the expressed type is not supported"))?;
        let axis = if self.eat(":") { Some(self.size()?) } else { None };
        self.expect(",")?;
        let pair = |parser: &mut Self| -> Result<(f64, i64)> {
            Ok((parser.parsed()?, if parser.eat(":") { parser.parsed()? } else { 0 }))
        };
        let pairs = if axis.is_some() { self.list("{", "}", pair)? } else { vec![pair(self)?] };
        self.expect(">")?;
        let (scales, zero_points) = pairs.into_iter().unzip();
        Ok(Type::Element(
            storage,
            Some(Rc::new(Quantization { expressed, axis, scales, zero_points, min, max })),
        ))
    }

    /// The types of the operands and those of the results.
    pub(super) fn function_type(&mut self) -> Result<(Vec<Ty>, Vec<Ty>)> {
        let operands = self.list("(", ")", Self::ty)?;
        self.expect("->")?;
        Ok((operands, self.result_types()?))
    }

    pub(super) fn result_types(&mut self) -> Result<Vec<Ty>> {
        if self.peek() == b'(' { self.list("(", ")", Self::ty) } else { Ok(vec![self.ty()?]) }
    }
}
