//! Where in the user's program an op came from.

use std::fmt;
use std::sync::Arc;

/// How much of a name is searched. Many locations can share one.
const LONGEST_STACK: usize = 4096;

type Position = (Arc<str>, u32, u32);

/// A position in a source file, or nowhere. Never part of an op's identity.
#[derive(Clone, Debug, Default)]
pub struct Location {
    position: Option<Position>,
    /// If the position is in an installed package, the user's own line that led there.
    caller: Option<Arc<Position>>,
    is_transposed: bool,
}

fn borrowed((file, line, column): &Position) -> (&str, u32, u32) {
    (file, *line, *column)
}

impl Location {
    pub fn new(file: Arc<str>, line: u32, column: u32) -> Self {
        Self { position: Some((file, line, column)), ..Self::default() }
    }

    /// The location under one of JAX's name stacks, such as `jit(f)/transpose(jvp(g))/mul`.
    pub fn named(mut self, stack: &[u8]) -> Self {
        const MARK: &[u8] = b"transpose(";
        self.is_transposed |= stack.windows(MARK.len()).take(LONGEST_STACK).any(|window| window == MARK);
        self
    }

    /// Whether reverse-mode differentiation made the op from the one that the user wrote here.
    pub fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// The file, line and column.
    pub fn position(&self) -> Option<(&str, u32, u32)> {
        self.position.as_ref().map(borrowed)
    }

    /// The user's own line that led to the position, if that is in an installed package.
    pub fn caller(&self) -> Option<(&str, u32, u32)> {
        self.caller.as_deref().map(borrowed)
    }

    /// Whether the frames further out in a traceback have nothing to add.
    pub fn is_complete(&self) -> bool {
        self.caller.is_some() || self.position().is_some_and(|(file, ..)| !file.contains("-packages/"))
    }

    /// This location, with what it lacks taken from the next frame out.
    pub fn within(self, outer: Self) -> Self {
        match self.position {
            None => outer,
            Some(_) if self.is_complete() || !outer.is_complete() => self,
            Some(_) => Self { caller: outer.caller.or_else(|| outer.position.map(Arc::new)), ..self },
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position() {
            Some((file, line, column)) => write!(f, "{file}:{line}:{column}"),
            None => f.write_str("unknown location"),
        }
    }
}
