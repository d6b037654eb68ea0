//! Positions in the text itself, and the `loc(...)` that say where an op came from.

use std::sync::Arc;

use hlox_ir::Location;
use rustc_hash::FxHashMap;

use super::Parser;
use crate::error::Result;
use crate::limits::MAX_NESTING;

/// A text, and where its lines start.
pub struct Lines<'a> {
    pub text: &'a str,
    name: Arc<str>,
    first_line: usize,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str, name: &str, first_line: usize) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let starts = [0]
            .into_iter()
            .chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|offset| offset + 1))
            .collect();
        Self { text, name: name.into(), first_line, starts }
    }

    /// Columns count bytes, from 1.
    pub fn location(&self, offset: usize) -> Location {
        let line = self.starts.partition_point(|&start| start <= offset) - 1;
        Location::new(
            self.name.clone(),
            (self.first_line + line) as u32,
            (offset - self.starts[line] + 1) as u32,
        )
    }
}

/// What is known so far, by the name of an alias.
type Resolved<'a> = FxHashMap<&'a str, Option<Location>>;

impl<'a> Parser<'a> {
    /// Skips a `loc(...)` if one is next, and returns where its bracket is.
    pub(super) fn skip_location(&mut self) -> Result<Option<usize>> {
        if !self.keyword("loc") {
            return Ok(None);
        }
        let start = self.start();
        self.skip_brackets()?;
        Ok(Some(start))
    }

    /// An op that names no source line keeps its position in the text, unless others do. It is then
    /// inside one of JAX's own functions, and the line of the call says more.
    pub(super) fn resolve_locations(&mut self) -> Result<()> {
        let (mut resolved, mut locations) = (Resolved::default(), Vec::new());
        for (slot, offset) in std::mem::take(&mut self.pending_locations) {
            self.offset = offset;
            locations.push((slot, self.bracketed_location(&mut resolved)?));
        }
        if locations.iter().any(|(_, location)| location.is_some()) {
            for (slot, location) in locations {
                self.program.locations[slot] = location.unwrap_or_default();
            }
        }
        for (id, offset) in std::mem::take(&mut self.pending_names) {
            self.offset = offset;
            let name = self.bracketed_name()?;
            self.program.names.extend(name.map(|name| (id, String::from_utf8_lossy(&name).into())));
        }
        Ok(())
    }

    /// The name in a location that holds nothing else.
    fn bracketed_name(&mut self) -> Result<Option<Vec<u8>>> {
        self.expect("(")?;
        match self.peek() {
            b'"' => Ok(Some(self.string()?).filter(|_| self.eat(")"))),
            b'#' => match self.prefixed_name() {
                alias if self.aliases.contains_key(alias) => self.expand_alias(alias, |parser| {
                    parser.expect("loc").and_then(|()| parser.bracketed_name())
                }),
                _ => Ok(None),
            },
            _ => Ok(None),
        }
    }

    fn bracketed_location(&mut self, resolved: &mut Resolved<'a>) -> Result<Option<Location>> {
        // A traceback may be longer than the limit, and a location is not worth an error.
        if self.depth + 2 >= MAX_NESTING {
            return self.skip_brackets().map(|()| None);
        }
        self.expect("(")?;
        let location = self.nested(|parser| parser.innermost_frame(resolved))?;
        self.expect(")")?;
        Ok(location)
    }

    fn innermost_frame(&mut self, resolved: &mut Resolved<'a>) -> Result<Option<Location>> {
        if self.peek() == b'#' {
            let name = self.prefixed_name();
            if !resolved.contains_key(name) {
                // This ends a cycle.
                resolved.insert(name, None);
                let location = self.expand_alias(name, |parser| {
                    parser.expect("loc")?;
                    parser.bracketed_location(resolved)
                })?;
                resolved.insert(name, location);
            }
            Ok(resolved[name].clone())
        } else if self.keyword("unknown") {
            Ok(None)
        } else if self.keyword("callsite") {
            self.first_frame(["(", "at", ")"], resolved)
        } else if self.keyword("fused") {
            if self.peek() == b'<' {
                self.skip_brackets()?;
            }
            self.first_frame(["[", ",", "]"], resolved)
        } else {
            let name = self.string()?;
            match self.peek() {
                b'(' => Ok(self.bracketed_location(resolved)?.map(|location| location.named(&name))),
                b':' => self.file_position(&name).map(Some),
                _ => Ok(None),
            }
        }
    }

    /// The first frame that any member of a list has.
    fn first_frame(
        &mut self,
        [open, between, close]: [&str; 3],
        resolved: &mut Resolved<'a>,
    ) -> Result<Option<Location>> {
        let start = self.start();
        if self.depth + 2 < MAX_NESTING {
            self.expect(open)?;
            let mut location = Location::default();
            while !location.is_complete() && !self.eat(close) {
                let outer = self.nested(|parser| parser.innermost_frame(resolved))?;
                location = location.within(outer.unwrap_or_default());
                self.eat(between);
            }
            self.offset = start;
            return self.skip_brackets().map(|()| location.position().is_some().then_some(location));
        }
        self.skip_brackets().map(|()| None)
    }

    /// `:line:column`, which may go on with `to line:column` or `to :column`.
    fn file_position(&mut self, file: &[u8]) -> Result<Location> {
        self.expect(":")?;
        let line = self.size()?;
        let column = if self.eat(":") { self.size()? } else { 0 };
        if self.keyword("to") {
            self.peek();
            self.take_while(|byte| byte.is_ascii_digit() || byte == b':');
        }
        Ok(Location::new(String::from_utf8_lossy(file).into(), line as u32, column as u32))
    }
}
