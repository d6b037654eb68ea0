//! Reads MLIR bytecode of the `vhlo`, `builtin` and `sdy` dialects into the generic form.
//!
//! Ops refer by number to tables of attributes and types. An entry is decoded when an op first
//! needs it, so most frames of JAX's tracebacks are never looked at.

mod attributes;
mod cursor;
mod locations;
mod operations;
mod shardings;
mod tables;
mod types;
mod versions;

use std::sync::Arc;

use cursor::Cursor;
pub use cursor::position;
use hlox_ir::Location;
use tables::Tables;
pub use versions::{STABLEHLO_VERSION, version_note};

use crate::error::Result;
use crate::limits::{Fuel, MAX_NESTING};
use crate::syntax::{Attr, Program, Ty};

pub const MAGIC: &[u8] = b"ML\xefR";

struct Reader<'a> {
    tables: &'a Tables<'a>,
    program: Program,
    /// Decoded entries. Those with parts are not kept, so that `depth` and `fuel` see their full size.
    attributes: Vec<Option<Attr>>,
    types: Vec<Option<Ty>>,
    locations: Vec<Option<Location>>,
    files: Vec<Option<Arc<str>>>,
    depth: usize,
    /// In bytes that are decoded.
    fuel: Fuel,
}

pub fn read(bytes: &[u8], name: &str) -> Result<Program> {
    let tables = Tables::read(Cursor::new(name, bytes))?;
    let op_names = tables.ops.iter().map(|op| op.name.clone()).collect();
    let mut reader = Reader {
        tables: &tables,
        program: Program { op_names, ..Program::default() },
        attributes: vec![None; tables.attributes.len()],
        types: vec![None; tables.types.len()],
        locations: vec![None; tables.attributes.len()],
        files: vec![None; tables.attributes.len()],
        depth: 0,
        fuel: Fuel::new((1 << 21) + 64 * bytes.len(), "attributes and types"),
    };
    reader.program.top = reader.top_level()?;
    Ok(reader.program)
}

impl Reader<'_> {
    fn spend(&mut self, at: &Cursor, amount: usize) -> Result<()> {
        self.fuel.spend(amount).map_err(|error| at.place(error))
    }

    fn nested<T>(&mut self, at: Cursor, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_NESTING {
            return Err(at.error(format!("nesting is deeper than the limit of {MAX_NESTING}")));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result.map_err(|error| at.place(error))
    }
}
