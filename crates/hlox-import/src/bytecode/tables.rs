//! Splits a file into its sections, and indexes the tables that ops refer to.

use std::borrow::Cow;

use super::cursor::Cursor;
use super::{MAGIC, versions};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Builtin,
    Vhlo,
    Shardy,
    /// Unversioned, so only its token is read, which Shardy's ops pass on.
    Stablehlo,
    /// A dialect with an encoding of its own that is not known here.
    Unknown,
    /// Not a dialect: the entry holds its spelling in text.
    Spelt,
}

/// An attribute or type that has not been decoded.
#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    pub dialect: Dialect,
    pub bytes: Cursor<'a>,
}

pub struct OpKind {
    pub name: Cow<'static, str>,
    /// The names of the op's properties, in the order stored, if they are known.
    pub properties: Option<&'static [&'static str]>,
}

#[derive(Default)]
pub struct Tables<'a> {
    pub strings: Vec<&'a [u8]>,
    pub ops: Vec<OpKind>,
    pub attributes: Vec<Encoded<'a>>,
    pub types: Vec<Encoded<'a>>,
    pub properties: Vec<Cursor<'a>>,
    pub body: Cursor<'a>,
}

impl<'a> Tables<'a> {
    pub fn read(mut file: Cursor<'a>) -> Result<Self> {
        file.split(MAGIC.len())?;
        let version = file.unsigned()?;
        if !(5..=6).contains(&version) {
            return Err(file.error(format!("bytecode version {version} is not supported; 5 and 6 are")));
        }
        // The producer's name ends with a zero.
        while file.byte()? != 0 {}

        let mut sections = [None; 9];
        while !file.rest().is_empty() {
            let (id, contents) = file.section()?;
            *sections.get_mut(usize::from(id)).ok_or_else(|| contents.error("unknown section"))? =
                Some(contents);
        }
        let section = |id: usize, what: &str| {
            sections[id]
                .ok_or_else(|| file.error(format!("the bytecode is cut off: it has no section of {what}")))
        };
        let mut tables =
            Self { strings: strings(section(0, "strings")?)?, body: section(4, "ops")?, ..Self::default() };
        let dialects = tables.read_dialects(section(1, "dialects")?)?;
        tables.read_entries(section(3, "offsets")?, section(2, "attributes")?, &dialects)?;
        tables.properties = section(8, "properties")?.list(Cursor::blob)?;
        Ok(tables)
    }

    /// Reads the names of ops, and returns those of dialects.
    fn read_dialects(&mut self, mut section: Cursor<'a>) -> Result<Vec<&'a [u8]>> {
        let dialects: Vec<_> = section.list(|section| {
            let (name, has_version) = section.flagged()?;
            if has_version {
                section.section()?;
            }
            section.entry(&self.strings, name, "string").copied()
        })?;
        self.ops.reserve(section.count()?);
        while !section.rest().is_empty() {
            let dialect = short_name(section.pick(&dialects, "dialect")?);
            for _ in 0..section.count()? {
                let (name, _registered) = section.flagged()?;
                let name = short_name(section.entry(&self.strings, name, "string")?);
                self.ops.push(versions::op_kind(&dialect, &name));
            }
        }
        Ok(dialects)
    }

    fn read_entries(
        &mut self,
        mut sizes: Cursor<'a>,
        mut data: Cursor<'a>,
        dialects: &[&[u8]],
    ) -> Result<()> {
        let (attribute_count, type_count) = (sizes.count()?, sizes.count()?);
        self.attributes.reserve(attribute_count + type_count);
        while !sizes.rest().is_empty() {
            let dialect = match *sizes.pick(dialects, "dialect")? {
                b"builtin" => Dialect::Builtin,
                b"vhlo" => Dialect::Vhlo,
                b"sdy" => Dialect::Shardy,
                b"stablehlo" => Dialect::Stablehlo,
                _ => Dialect::Unknown,
            };
            for _ in 0..sizes.count()? {
                let (size, is_binary) = sizes.flagged()?;
                let dialect = if is_binary { dialect } else { Dialect::Spelt };
                self.attributes.push(Encoded { dialect, bytes: data.split(size)? });
            }
        }
        if self.attributes.len() != attribute_count + type_count {
            return Err(sizes.error("the attributes and types are not as many as declared"));
        }
        self.types = self.attributes.split_off(attribute_count);
        Ok(())
    }
}

/// Many ops can share one string, so a name is clipped to far more than any real one needs.
fn short_name(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(100)])
}

/// The lengths come first, from the last string to the first. Each string ends with a zero.
fn strings(mut section: Cursor<'_>) -> Result<Vec<&[u8]>> {
    let lengths: Vec<_> = section.list(Cursor::index)?;
    lengths
        .iter()
        .rev()
        .map(|&length| Ok(&section.split(length)?.rest()[..length.saturating_sub(1)]))
        .collect()
}
