//! Decodes the attributes of the `vhlo` and `builtin` dialects.

use std::rc::Rc;

use hlox_ir::{Scalar, TensorType};

use super::Reader;
use super::cursor::Cursor;
use super::tables::{Dialect, Encoded};
use crate::error::{Result, bail};
use crate::syntax::{Attr, Type, literal_from_raw};

impl<'a> Reader<'a> {
    pub(super) fn attribute(&mut self, input: &mut Cursor<'a>) -> Result<Attr> {
        let index = input.index()?;
        self.attribute_at(input, index)
    }

    pub(super) fn optional_attribute(&mut self, input: &mut Cursor<'a>) -> Result<Attr> {
        let (index, present) = input.flagged()?;
        if present { self.attribute_at(input, index) } else { Ok(Attr::Absent) }
    }

    /// Whoever gets a long attribute may copy it, so each use is paid for.
    pub(super) fn attribute_at(&mut self, at: &Cursor<'a>, index: usize) -> Result<Attr> {
        let attribute = self.shared_attribute(at, index)?;
        let length = match &attribute {
            Attr::String(bytes) | Attr::Symbol(bytes) => bytes.len(),
            Attr::Opaque(spelling) => spelling.len(),
            Attr::Tensor(literal) => literal.stored_bytes().len(),
            _ => 0,
        };
        self.spend(at, length / 16).map(|()| attribute)
    }

    /// An attribute that will not be copied.
    pub(super) fn shared_attribute(&mut self, at: &Cursor<'a>, index: usize) -> Result<Attr> {
        if let Some(known) = at.entry(&self.attributes, index, "attribute")? {
            return Ok(known.clone());
        }
        let Encoded { dialect, mut bytes } = self.tables.attributes[index];
        self.spend(&bytes, bytes.rest().len())?;
        let attribute = self.nested(bytes, |reader| match dialect {
            Dialect::Vhlo => reader.vhlo_attribute(&mut bytes),
            Dialect::Builtin => reader.builtin_attribute(&mut bytes),
            Dialect::Shardy => reader.shardy_attribute(&mut bytes),
            Dialect::Spelt => Ok(Attr::Opaque(spelling(bytes).into())),
            _ => bail!("an attribute of this dialect is not supported: serialise the module as VHLO"),
        })?;
        if !matches!(attribute, Attr::List(_) | Attr::Dictionary(_)) {
            self.attributes[index] = Some(attribute.clone());
        }
        Ok(attribute)
    }

    fn vhlo_attribute(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        Ok(match entry.unsigned()? {
            1 => self.list(entry)?,
            2 => Attr::Bool(entry.unsigned()? != 0),
            3 => word(entry, &["EQ", "NE", "GE", "GT", "LE", "LT"])?,
            4 => word(entry, &["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"])?,
            5 => Attr::integer(entry.unsigned()? as i64),
            6 => self.dictionary(entry)?,
            7 => word(entry, &["FFT", "IFFT", "RFFT", "IRFFT"])?,
            8 | 9 => self.number(entry)?,
            10 => Attr::dictionary([
                ("output_tuple_indices", integers(entry)?),
                ("operand_index", Attr::integer(entry.signed()?)),
                ("operand_tuple_indices", integers(entry)?),
            ]),
            11 => word(entry, &["DEFAULT", "HIGH", "HIGHEST"])?,
            12 => word(entry, &["DEFAULT", "THREE_FRY", "PHILOX"])?,
            13 => word(entry, &["INVALID", "UNIFORM", "NORMAL"])?,
            14 => Attr::String(self.string(entry)?.into()),
            15 => self.tensor(entry)?,
            16 => word(entry, &["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"])?,
            17 => self.type_attribute(entry)?,
            19 => word(entry, &["DEFAULT", "HIGHEST", "TOLERANCE"])?,
            20 => Attr::accuracy(
                entry.double()?,
                entry.double()?,
                entry.signed()?,
                self.attribute(entry)?.as_str()?,
            )?,
            code => self.vhlo_mesh_attribute(code, entry)?,
        })
    }

    /// The attributes that describe groups of devices by the axes of a mesh.
    fn vhlo_mesh_attribute(&mut self, code: u64, entry: &mut Cursor<'a>) -> Result<Attr> {
        let integer = |entry: &mut Cursor| entry.signed().map(Attr::integer);
        Ok(Attr::dictionary(match code {
            21 => [("pre_size", integer(entry)?), ("size", integer(entry)?)],
            22 => [
                ("name", self.attribute(entry)?),
                ("sub_axis_info", if entry.unsigned()? == 0 { Attr::Absent } else { self.attribute(entry)? }),
            ],
            23 => [("mesh", self.attribute(entry)?), ("axes", self.attribute(entry)?)],
            24 => [("name", self.attribute(entry)?), ("size", integer(entry)?)],
            25 => [("axes", self.attribute(entry)?), ("device_ids", self.optional_attribute(entry)?)],
            _ => bail!("the VHLO attribute with code {code} is not supported"),
        }))
    }

    fn builtin_attribute(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        Ok(match entry.unsigned()? {
            0 => self.list(entry)?,
            1 => self.dictionary(entry)?,
            2 | 3 => Attr::String(self.string(entry)?.into()),
            4 => match self.attribute(entry)? {
                Attr::String(name) => Attr::Symbol(name),
                _ => bail!("a symbol's name is not a string"),
            },
            6 => self.type_attribute(entry)?,
            7 => Attr::Unit,
            8 | 9 => self.number(entry)?,
            17 => {
                let (element, count) = (self.element(entry)?, entry.count()?);
                raw_tensor(&TensorType::new(element, &[count]), entry)?
            }
            18 => self.tensor(entry)?,
            code => bail!("the builtin attribute with code {code} is not supported"),
        })
    }

    pub(super) fn string(&mut self, entry: &mut Cursor<'a>) -> Result<&'a [u8]> {
        let string = *entry.pick(&self.tables.strings, "string")?;
        self.spend(entry, string.len())?;
        Ok(string)
    }

    fn list(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        entry.list(|entry| self.attribute(entry)).map(Attr::List)
    }

    fn dictionary(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        let entries = entry.list(|entry| {
            let name = self.attribute(entry)?.as_str()?.to_owned();
            Ok((name.into(), self.attribute(entry)?))
        });
        entries.map(Attr::Dictionary)
    }

    fn number(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        let element = self.element(entry)?;
        Ok(Attr::number(Scalar::from_bits(element, entry.bits(element.bits())?.into()), element))
    }

    fn tensor(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        raw_tensor(self.ty(entry)?.as_static()?, entry)
    }

    /// VHLO has no optional attributes, and writes the type `none` in place of one.
    fn type_attribute(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        let ty = self.ty(entry)?;
        Ok(if matches!(&*ty, Type::Other(name) if name == "none") { Attr::Absent } else { Attr::Type(ty) })
    }
}

fn raw_tensor(ty: &TensorType, entry: &mut Cursor) -> Result<Attr> {
    Ok(Attr::Tensor(Rc::new(literal_from_raw(ty, entry.blob()?.rest().to_vec())?)))
}

fn word(entry: &mut Cursor, words: &[&'static str]) -> Result<Attr> {
    Ok(Attr::Word((*entry.pick(words, "member of the enumeration")?).into()))
}

fn integers(entry: &mut Cursor) -> Result<Attr> {
    entry.list::<_, Vec<_>>(Cursor::signed).map(Attr::integer_list)
}

/// The text of an entry that has no binary encoding.
pub(super) fn spelling(entry: Cursor) -> String {
    String::from_utf8_lossy(entry.rest()).trim_end_matches('\0').to_owned()
}
