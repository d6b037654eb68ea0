//! Reads XLA's HLO text, from before or after its optimiser, into the generic form.
//!
//! Each computation becomes a function, and each instruction the StableHLO op that means the same. Tuples
//! are flattened here, so that taking a member of a large one costs nothing. Layouts matter only to a
//! `bitcast`: every other op, and every parameter and result, is in logical order.

mod attributes;
mod calls;
mod computations;
mod groups;
mod ops;
mod shapes;
mod sources;
mod tokens;

use std::borrow::Cow;

use computations::{Callee, Scope};
use rustc_hash::FxHashMap;
use sources::Frames;

use crate::error::{Result, bail, ensure};
use crate::limits::Fuel;
use crate::syntax::{Attr, Block, Entry, Id, Operation, Program, Ty};
use crate::text::{Lines, Scanner};

struct Reader<'a> {
    input: Scanner<'a>,
    lines: &'a Lines<'a>,
    program: Program,
    op_names: FxHashMap<Cow<'static, str>, usize>,
    frames: Frames,
    replicas: usize,
    partitions: usize,
    callees: FxHashMap<&'a str, Callee>,
    scope: Scope<'a>,
    /// Where the instruction at hand starts, and its position in [`Program::locations`].
    offset: usize,
    location: usize,
    /// In arrays that are passed around. A short name can stand for a large tuple.
    fuel: Fuel,
}

/// What the first line says of the module.
#[derive(Default)]
struct Header {
    attributes: Vec<Entry>,
    aliases: Vec<attributes::Alias>,
}

/// The header is optional, so the text may start with a computation.
pub fn is_hlo(text: &str) -> bool {
    let mut input = Scanner { text, offset: 0 };
    match input.identifier() {
        Ok("HloModule" | "ENTRY") => true,
        Ok(name) => !matches!(name, "module" | "builtin.module") && matches!(input.peek(), b'{' | b'('),
        Err(_) => false,
    }
}

pub fn read(lines: &Lines) -> Result<Program> {
    let mut reader = Reader {
        input: Scanner { text: lines.text, offset: 0 },
        lines,
        program: Program::default(),
        op_names: FxHashMap::default(),
        frames: Frames::default(),
        replicas: 1,
        partitions: 1,
        callees: FxHashMap::default(),
        scope: Scope::default(),
        offset: 0,
        location: 0,
        fuel: Fuel::new((1 << 21) + 16 * lines.text.len(), "tuples"),
    };
    reader.module().map_err(|error| error.at(lines.location(reader.input.offset)))?;
    Ok(reader.program)
}

impl<'a> Reader<'a> {
    fn module(&mut self) -> Result<()> {
        let header = self.header()?;
        self.frames = Frames::read(&mut self.input)?;
        let (mut functions, mut entry) = (Vec::new(), None);
        while !self.input.at_end() {
            let is_entry = self.input.keyword("ENTRY");
            ensure!(!is_entry || entry.is_none(), "the module has a second ENTRY");
            let function = self.computation()?;
            if is_entry || (entry.is_none() && self.input.at_end()) {
                entry = Some(self.entry(function, &header.aliases)?);
            } else {
                functions.push(function);
            }
        }
        let Some(entry) = entry else { bail!("the module has no computation") };
        functions.push(entry);
        self.move_to(0);
        let mut module = self.op("builtin.module".into(), &[], header.attributes, []);
        module.regions.push(Block { arguments: 0..0, operations: functions });
        self.program.top.push(module);
        Ok(())
    }

    fn header(&mut self) -> Result<Header> {
        let (mut header, input) = (Header::default(), &mut self.input);
        if !input.keyword("HloModule") {
            return Ok(header);
        }
        header.attributes.push(("sym_name".into(), Attr::String(input.identifier()?.as_bytes().into())));
        input.eat(":");
        while input.eat(",") {
            match input.key()? {
                "replica_count" => self.replicas = input.size()?,
                "num_partitions" => self.partitions = input.size()?,
                "frontend_attributes" => {
                    header.attributes.push(("mhlo.frontend_attributes".into(), input.frontend_attributes()?))
                }
                "input_output_alias" | "buffer_donor" => header.aliases.extend(input.aliases()?),
                _ => input.skip_value()?,
            }
        }
        let counts = [("mhlo.num_replicas", self.replicas), ("mhlo.num_partitions", self.partitions)];
        header.attributes.extend(counts.map(|(name, count)| (name.into(), Attr::integer(count as i64))));
        Ok(header)
    }

    /// Gives the ops that are made from now on this place in the text.
    fn move_to(&mut self, offset: usize) {
        (self.offset, self.location) = (offset, self.program.locations.len());
        self.program.locations.push(self.lines.location(offset));
    }

    fn op(
        &mut self,
        name: Cow<'static, str>,
        operands: &[Id],
        attributes: Vec<Entry>,
        results: impl IntoIterator<Item = Ty>,
    ) -> Operation {
        let names = &mut self.program.op_names;
        let name = *self.op_names.entry(name).or_insert_with_key(|name| {
            names.push(name.clone());
            names.len() - 1
        });
        let (results, location, offset) = (self.program.define(results), self.location, self.offset);
        Operation {
            name,
            operands: operands.into(),
            results,
            attributes,
            regions: Vec::new(),
            location,
            offset,
        }
    }
}
