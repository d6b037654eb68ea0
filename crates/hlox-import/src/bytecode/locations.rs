//! Finds the user's source line in a location: the innermost frame that names a file.

use std::rc::Rc;
use std::sync::Arc;

use hlox_ir::Location;

use super::Reader;
use super::cursor::Cursor;
use super::tables::{Dialect, Encoded};
use crate::error::Result;
use crate::limits::MAX_NESTING;

// Codes of the builtin dialect's attributes.
const CALL_SITE: u64 = 10;
const FILE_POSITION: u64 = 11;
const FUSED: u64 = 12;
const FUSED_WITH_METADATA: u64 = 13;
const NAMED: u64 = 14;
const FILE_RANGE: u64 = 22;

/// How deep the body of a function lies: in a region of an op in the region of the module.
const FUNCTION_DEPTH: usize = 2;

impl<'a> Reader<'a> {
    pub(super) fn location(&mut self, input: &mut Cursor<'a>) -> Result<Location> {
        let index = input.index()?;
        let Encoded { dialect, bytes } = *input.entry(&self.tables.attributes, index, "location")?;
        if let Some(known) = &self.locations[index] {
            return Ok(known.clone());
        }
        // A traceback may be longer than the limit, and a location is not worth an error.
        if dialect != Dialect::Builtin || self.depth + 2 >= MAX_NESTING {
            return Ok(Location::default());
        }
        // This ends a cycle.
        self.locations[index] = Some(Location::default());
        let location = self.nested(bytes, |reader| reader.decode_location(bytes))?;
        self.locations[index] = Some(location.clone());
        Ok(location)
    }

    /// The name in the location of a function's argument, if that holds nothing else.
    pub(super) fn argument_name(&mut self, input: &mut Cursor<'a>) -> Result<Option<Rc<str>>> {
        let Encoded { dialect, mut bytes } = *input.pick(&self.tables.attributes, "location")?;
        if self.depth != FUNCTION_DEPTH || dialect != Dialect::Builtin || bytes.unsigned()? != NAMED {
            return Ok(None);
        }
        let name = self.attribute(&mut bytes)?;
        let (name, has_frame) = (name.as_bytes()?, self.location(&mut bytes)?.position().is_some());
        self.spend(input, name.len())?;
        Ok((!has_frame).then(|| String::from_utf8_lossy(name).into()))
    }

    fn decode_location(&mut self, mut entry: Cursor<'a>) -> Result<Location> {
        let entry = &mut entry;
        match entry.unsigned()? {
            CALL_SITE => self.first_known(entry, 2),
            FUSED | FUSED_WITH_METADATA => entry.count().and_then(|count| self.first_known(entry, count)),
            NAMED => {
                let name = self.attribute(entry)?;
                Ok(self.location(entry)?.named(name.as_bytes()?))
            }
            code @ (FILE_POSITION | FILE_RANGE) => {
                let file = self.file(entry)?;
                let count = if code == FILE_RANGE { entry.index()? } else { 2 };
                let line = if count > 0 { entry.unsigned()? } else { 0 };
                let column = if count > 1 { entry.unsigned()? } else { 0 };
                Ok(Location::new(file, line as u32, column as u32))
            }
            _ => Ok(Location::default()),
        }
    }

    fn first_known(&mut self, entry: &mut Cursor<'a>, count: usize) -> Result<Location> {
        let mut location = Location::default();
        for _ in 0..count {
            location = location.within(self.location(entry)?);
            if location.is_complete() {
                break;
            }
        }
        Ok(location)
    }

    fn file(&mut self, entry: &mut Cursor<'a>) -> Result<Arc<str>> {
        let index = entry.index()?;
        let name = self.attribute_at(entry, index)?;
        let name = name.as_bytes()?;
        Ok(self.files[index].get_or_insert_with(|| String::from_utf8_lossy(name).into()).clone())
    }
}
