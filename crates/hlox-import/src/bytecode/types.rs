//! Decodes the types of the `vhlo` and `builtin` dialects.

use std::rc::Rc;

use hlox_ir::ElementType::{self, *};

use super::Reader;
use super::cursor::Cursor;
use super::tables::{Dialect, Encoded};
use crate::error::{Result, bail, error};
use crate::syntax::{DYNAMIC, Quantization, Ty, Type};

/// The code of each of VHLO's element types. Code 9 is `index`.
#[rustfmt::skip]
const VHLO_ELEMENTS: &[(u64, ElementType)] = &[
    (0, Bool), (2, BF16), (3, F16), (4, F32), (5, F64), (6, F8E4M3FN), (7, F8E5M2), (9, I64),
    (10, I4), (11, I8), (12, I16), (13, I32), (14, I64), (15, U4), (16, U8), (17, U16), (18, U32), (19, U64),
    (27, F8E4M3FNUZ), (28, F8E5M2FNUZ), (29, F8E4M3B11FNUZ), (31, I2), (32, U2), (35, F8E4M3), (36, F8E3M4),
    (37, F4E2M1FN), (38, F6E2M3FN), (39, F6E3M2FN), (40, F8E8M0FNU),
];

impl<'a> Reader<'a> {
    pub(super) fn ty(&mut self, input: &mut Cursor<'a>) -> Result<Ty> {
        let index = input.index()?;
        self.type_at(input, index)
    }

    pub(super) fn type_at(&mut self, at: &Cursor<'a>, index: usize) -> Result<Ty> {
        if let Some(known) = at.entry(&self.types, index, "type")? {
            return Ok(known.clone());
        }
        let Encoded { dialect, mut bytes } = self.tables.types[index];
        self.spend(&bytes, bytes.rest().len())?;
        let ty = Rc::new(self.nested(bytes, |reader| match dialect {
            Dialect::Vhlo => reader.vhlo_type(&mut bytes),
            Dialect::Builtin => reader.builtin_type(&mut bytes),
            Dialect::Stablehlo if bytes.unsigned()? == 0 => Ok(Type::token()),
            Dialect::Spelt => Ok(spelt_type(&super::attributes::spelling(bytes))),
            _ => Ok(Type::Other("of an unknown dialect".into())),
        })?);
        if !matches!(*ty, Type::Tuple(_) | Type::Other(_)) {
            self.types[index] = Some(ty.clone());
        }
        Ok(ty)
    }

    pub(super) fn element(&mut self, entry: &mut Cursor<'a>) -> Result<ElementType> {
        let ty = self.ty(entry)?;
        ty.element().ok_or_else(|| error!("the type {ty} is not supported here"))
    }

    fn vhlo_type(&mut self, entry: &mut Cursor<'a>) -> Result<Type> {
        Ok(match entry.unsigned()? {
            1 => Type::complex(&*self.ty(entry)?),
            8 => Type::Other("function".into()),
            20 => self.tensor_type(entry)?,
            21 => entry.index().and_then(|_bounds| self.tensor_type(entry))?,
            22 => Type::token(),
            // A future, code 42, is what it will hold.
            23 | 42 => Type::Tuple(entry.list(|entry| self.ty(entry))?),
            24 => self.quantized_type(entry, false)?,
            25 => Type::Other(format!("tensor<*x{}>", self.ty(entry)?)),
            30 => self.quantized_type(entry, true)?,
            33 => Type::Other("none".into()),
            34 => Type::Other("tf32".into()),
            41 => Type::Other("memref".into()),
            code => match VHLO_ELEMENTS.iter().find(|known| known.0 == code) {
                Some(&(_, element)) => Type::Element(element, None),
                None => Type::Other(format!("!vhlo<code {code}>")),
            },
        })
    }

    fn builtin_type(&mut self, entry: &mut Cursor<'a>) -> Result<Type> {
        Ok(match entry.unsigned()? {
            0 => {
                let packed = entry.unsigned()?;
                spelt_type(&format!("{}{}", if packed & 3 == 2 { "ui" } else { "i" }, packed >> 2))
            }
            1 => Type::Element(I64, None),
            code @ 3..=6 => Type::Element([BF16, F16, F32, F64][code as usize - 3], None),
            9 => Type::complex(&*self.ty(entry)?),
            13 => self.tensor_type(entry)?,
            15 => Type::Tuple(entry.list(|entry| self.ty(entry))?),
            code => Type::Other(format!("!builtin<code {code}>")),
        })
    }

    fn tensor_type(&mut self, entry: &mut Cursor<'a>) -> Result<Type> {
        let dims = entry.list(|entry| match entry.signed()? {
            i64::MIN => Ok(DYNAMIC),
            size @ 0.. => Ok(size as usize),
            size => bail!("an axis cannot have size {size}"),
        })?;
        Type::tensor(dims, &*self.ty(entry)?)
    }

    fn quantized_type(&mut self, entry: &mut Cursor<'a>, per_axis: bool) -> Result<Type> {
        let is_signed = entry.unsigned()? & 1 == 1;
        let (storage, expressed) = (self.element(entry)?, self.element(entry)?);
        let quantization = if per_axis {
            let (axis, min, max) = (Some(entry.index()?), entry.signed()?, entry.signed()?);
            let (scales, zero_points) = (entry.list(Cursor::double)?, entry.list(Cursor::signed)?);
            Quantization { expressed, axis, scales, zero_points, min, max }
        } else {
            let (scales, zero_points) = (vec![entry.double()?], vec![entry.signed()?]);
            Quantization {
                expressed,
                axis: None,
                scales,
                zero_points,
                min: entry.signed()?,
                max: entry.signed()?,
            }
        };
        let storage = if is_signed { storage } else { storage.unsigned().unwrap_or(storage) };
        Ok(Type::Element(storage, Some(Rc::new(quantization))))
    }
}

fn spelt_type(spelling: &str) -> Type {
    match ElementType::named(spelling) {
        Some(element) => Type::Element(element, None),
        None => Type::Other(spelling.into()),
    }
}
