//! Reads ops, their regions and their values.

use std::ops::Range;

use smallvec::SmallVec;

use super::Reader;
use super::cursor::Cursor;
use super::tables::OpKind;
use crate::error::Result;
use crate::limits::check_ops;
use crate::syntax::{Attr, Block, Entry, Id, Operation, Ty, UNKNOWN_VERSION};

// The parts that an op has, as bits of its mask.
const ATTRIBUTES: u8 = 0x01;
const RESULTS: u8 = 0x02;
const OPERANDS: u8 = 0x04;
const SUCCESSORS: u8 = 0x08;
const REGIONS: u8 = 0x10;
const USE_ORDERS: u8 = 0x20;
const PROPERTIES: u8 = 0x40;

/// The values in sight, by the numbers that operands use. Each open region has reserved a run.
#[derive(Default)]
struct Numbering {
    values: Vec<Option<Id>>,
    next: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn top_level(&mut self) -> Result<Vec<Operation>> {
        let mut body = self.tables.body;
        Ok(self.block(&mut body, &mut Numbering::default())?.operations)
    }

    fn region(&mut self, input: &mut Cursor<'a>, numbering: &mut Numbering) -> Result<Block> {
        match input.index()? {
            0 => return Ok(Block::default()),
            1 => {}
            _ => return Err(input.error("a region with several blocks is not supported")),
        }
        let (outer_next, first) = (numbering.next, numbering.values.len());
        let count = input.count()?;
        self.spend(input, count)?;
        numbering.values.resize(first + count, None);
        numbering.next = first;
        let block = self.nested(*input, |reader| reader.block(input, numbering))?;
        numbering.values.truncate(first);
        numbering.next = outer_next;
        Ok(block)
    }

    fn block(&mut self, input: &mut Cursor<'a>, numbering: &mut Numbering) -> Result<Block> {
        let (count, has_arguments) = input.flagged()?;
        check_ops(self.program.locations.len() + count).map_err(|error| input.place(error))?;
        let mut block = Block::default();
        if has_arguments {
            let mut id = self.program.types.len() as Id;
            let types: Vec<_> = input.list(|input| {
                let (ty, has_location) = input.flagged()?;
                if has_location {
                    let name = self.argument_name(input)?;
                    self.program.names.extend(name.map(|name| (id, name)));
                }
                id += 1;
                self.type_at(input, ty)
            })?;
            block.arguments = self.define(input, numbering, types)?;
            if input.byte()? != 0 {
                skip_use_orders(input, block.arguments.len())?;
            }
        }
        block.operations.reserve(input.bounded(count)?.min(1 << 12));
        for _ in 0..count {
            block.operations.push(self.operation(input, numbering)?);
        }
        Ok(block)
    }

    fn define(
        &mut self,
        input: &Cursor,
        numbering: &mut Numbering,
        types: impl IntoIterator<Item = Ty>,
    ) -> Result<Range<Id>> {
        let ids = self.program.define(types);
        for id in ids.clone() {
            let slot = numbering.values.get_mut(numbering.next);
            *slot.ok_or_else(|| input.error("a region has more values than it declares"))? = Some(id);
            numbering.next += 1;
        }
        Ok(ids)
    }

    fn operation(&mut self, input: &mut Cursor<'a>, numbering: &mut Numbering) -> Result<Operation> {
        let offset = input.offset;
        let name = input.index()?;
        let kind = input.entry(&self.tables.ops, name, "op name")?;
        let mask = input.byte()?;
        let has = |part| mask & part != 0;
        let location = self.program.locations.len();
        let source = self.location(input)?;
        self.program.locations.push(source);

        let mut attributes = Vec::new();
        if has(ATTRIBUTES) {
            let dictionary = self.attribute(input)?;
            attributes.extend_from_slice(dictionary.as_dictionary().map_err(|error| input.place(error))?);
        }
        if has(PROPERTIES) {
            let stored = *input.pick(&self.tables.properties, "set of properties")?;
            self.properties(stored, kind, &mut attributes)?;
        }
        attributes.retain(|(_, value)| !matches!(value, Attr::Absent));

        let types: SmallVec<[Ty; 2]> =
            if has(RESULTS) { input.list(|input| self.ty(input))? } else { SmallVec::new() };
        let operand = |input: &mut Cursor| {
            let id = *input.pick(&numbering.values, "value")?;
            id.ok_or_else(|| input.error("a value is used before it is defined"))
        };
        let operands = if has(OPERANDS) { input.list(operand)? } else { SmallVec::new() };
        if has(SUCCESSORS) {
            return Err(input.error(format!("{} branches to a block, which is not supported", kind.name)));
        }
        if has(USE_ORDERS) {
            skip_use_orders(input, types.len())?;
        }
        let results = self.define(input, numbering, types)?;
        let regions = if has(REGIONS) { self.regions(input, numbering)? } else { Vec::new() };
        Ok(Operation { name, operands, results, attributes, regions, location, offset })
    }

    /// Regions that use no value from outside have a section and a numbering of their own.
    fn regions(&mut self, input: &mut Cursor<'a>, numbering: &mut Numbering) -> Result<Vec<Block>> {
        let (count, isolated) = input.flagged()?;
        let (input, numbering) =
            if isolated { (&mut input.section()?.1, &mut Numbering::default()) } else { (input, numbering) };
        (0..input.bounded(count)?).map(|_| self.region(input, numbering)).collect()
    }

    fn properties(
        &mut self,
        mut stored: Cursor<'a>,
        kind: &OpKind,
        attributes: &mut Vec<Entry>,
    ) -> Result<()> {
        let Some(names) = kind.properties else {
            // The importer refuses the op if it is reached, and can then name the user's line.
            attributes.push((UNKNOWN_VERSION.into(), Attr::Unit));
            return Ok(());
        };
        attributes.reserve_exact(names.len());
        for &name in names {
            let value = match (&*kind.name, name) {
                ("builtin.module", _) => self.optional_attribute(&mut stored)?,
                (_, "value") => stored.index().and_then(|index| self.shared_attribute(&stored, index))?,
                _ => self.attribute(&mut stored)?,
            };
            attributes.push((name.into(), value));
        }
        Ok(())
    }
}

/// Skips the order of the uses of `values` values, which means nothing here.
fn skip_use_orders(input: &mut Cursor, values: usize) -> Result<()> {
    for _ in 0..if values > 1 { input.count()? } else { 1 } {
        if values > 1 {
            input.index()?;
        }
        for _ in 0..input.flagged()?.0 {
            input.index()?;
        }
    }
    Ok(())
}
