//! Where in the user's program an op came from.

use std::fmt;
use std::sync::Arc;

/// How much of a name is searched. Many locations can share one.
const LONGEST_STACK: usize = 4096;

/// A position in a source file, or nowhere. Never part of an op's identity.
#[derive(Clone, Debug, Default)]
pub struct Location {
    position: Option<(Arc<str>, u32, u32)>,
    is_transposed: bool,
}

impl Location {
    pub fn new(file: Arc<str>, line: u32, column: u32) -> Self {
        Self { position: Some((file, line, column)), is_transposed: false }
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
        self.position.as_ref().map(|(file, line, column)| (&**file, *line, *column))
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
