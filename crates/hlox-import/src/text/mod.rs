//! Reads StableHLO text, in its pretty and its generic syntax, into the generic form.

mod attributes;
mod dense;
mod elements;
mod locations;
mod operations;
mod pretty;
mod scanner;
mod structured;
mod types;

use std::ops::{Deref, DerefMut, Range};

pub use attributes::convolution_fields;
pub use locations::Lines;
use rustc_hash::FxHashMap;
pub use scanner::{Scanner, hex_byte};
pub use types::element_named;

use crate::error::{Result, ensure, error};
use crate::limits::{Fuel, MAX_NESTING};
use crate::syntax::{Attr, Id, Program, Ty};

struct Parser<'a> {
    scanner: Scanner<'a>,
    lines: &'a Lines<'a>,
    program: Program,
    op_names: FxHashMap<&'a str, usize>,
    /// The values in sight, and their names in order of definition.
    values: FxHashMap<&'a str, Range<Id>>,
    defined: Vec<&'a str>,
    /// Tensor types by their spelling, and types without parts by their alias.
    types: FxHashMap<&'a str, Ty>,
    /// Where the definition of each `#name` and `!name` starts.
    aliases: FxHashMap<&'a str, usize>,
    /// Locations of ops and where each is spelt. Their aliases are defined only at the end of a file.
    pending_locations: Vec<(usize, usize)>,
    /// The same for the arguments of functions, whose locations hold their names.
    pending_names: Vec<(Id, usize)>,
    depth: usize,
    /// In bytes of text that are read again.
    fuel: Fuel,
}

impl<'a> Deref for Parser<'a> {
    type Target = Scanner<'a>;

    fn deref(&self) -> &Scanner<'a> {
        &self.scanner
    }
}

impl DerefMut for Parser<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.scanner
    }
}

pub fn read(lines: &Lines) -> Result<Program> {
    let mut parser = Parser::new(lines);
    parser.file().map_err(|error| error.at(lines.location(parser.offset)))?;
    Ok(parser.program)
}

/// Reads an attribute that another format holds as a string.
pub fn attribute(text: &str) -> Result<Attr> {
    let lines = Lines::new(text, "", 1);
    let mut parser = Parser::new(&lines);
    let attribute = parser.attribute()?;
    if parser.at_end() { Ok(attribute) } else { Err(parser.unexpected("the end of the attribute")) }
}

impl<'a> Parser<'a> {
    fn new(lines: &'a Lines<'a>) -> Self {
        Self {
            scanner: Scanner { text: lines.text, offset: 0 },
            lines,
            program: Program::default(),
            op_names: FxHashMap::default(),
            values: FxHashMap::default(),
            defined: Vec::new(),
            types: FxHashMap::default(),
            aliases: FxHashMap::default(),
            pending_locations: Vec::new(),
            pending_names: Vec::new(),
            depth: 0,
            fuel: Fuel::new((1 << 21) + 16 * lines.text.len(), "aliases"),
        }
    }

    fn file(&mut self) -> Result<()> {
        // What follows `{-#` is data for MLIR's own tools.
        while !self.at_end() && !self.eat("{-#") {
            if matches!(self.peek(), b'#' | b'!') {
                self.define_alias()?;
            } else {
                let operation = self.operation()?;
                self.program.top.push(operation);
            }
        }
        self.resolve_locations()
    }

    /// A `#name` or `!name`, with its sigil.
    fn prefixed_name(&mut self) -> &'a str {
        let start = self.start();
        self.offset += 1;
        self.take_while(scanner::is_word_byte);
        &self.text[start..self.offset]
    }

    fn define_alias(&mut self) -> Result<()> {
        let name = self.prefixed_name();
        self.expect("=")?;
        let start = self.start();
        self.attribute()?;
        ensure!(self.aliases.insert(name, start).is_none(), "{name} is defined twice");
        Ok(())
    }

    /// Reads what the alias `name` stands for.
    fn expand_alias<T>(&mut self, name: &str, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let start = *self.aliases.get(name).ok_or_else(|| error!("{name} is not defined"))?;
        let resume = std::mem::replace(&mut self.offset, start);
        let value = self.nested(read)?;
        self.fuel.spend(self.scanner.offset - start)?;
        self.offset = resume;
        Ok(value)
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        ensure!(self.depth < MAX_NESTING, "nesting is deeper than the limit of {MAX_NESTING}");
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn each(&mut self, open: &str, close: &str, item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        scanner::each(self, open, close, item)
    }

    fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.each(open, close, |parser| item(parser).map(|item| items.push(item)))?;
        Ok(items)
    }
}
