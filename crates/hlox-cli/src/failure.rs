//! The ways in which a command ends early.

use std::fmt::Display;
use std::io::Write;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// How much of a line is shown on either side of the caret. One constant can be megabytes long.
const CONTEXT_BYTES: usize = 60;

#[derive(Debug)]
pub enum Failure {
    Message(String),
    /// A message about a place in a text.
    InText(String, Excerpt),
    /// The command has already said what went wrong.
    Reported,
    /// Whoever read the output has lost interest.
    ClosedPipe,
}

#[derive(Debug)]
pub struct Excerpt {
    line: usize,
    text: String,
    caret: usize,
}

impl Excerpt {
    /// The line and column count from 1.
    fn new(source: &[u8], (line, column): (usize, usize)) -> Option<Self> {
        let source = str::from_utf8(source).ok()?.trim_start_matches('\u{feff}');
        let text = source.split('\n').nth(line.checked_sub(1)?)?.trim_end();
        let (before, after) = text.split_at(text.floor_char_boundary(column.saturating_sub(1)));
        let start = before.floor_char_boundary(before.len().saturating_sub(CONTEXT_BYTES));
        let end = after.floor_char_boundary(CONTEXT_BYTES);
        let dots = |is_cut| if is_cut { "..." } else { "" };
        let before = [dots(start > 0), &before[start..]].concat();
        Some(Self {
            line,
            caret: before.len(),
            text: [&before, &after[..end], dots(end < after.len())].concat(),
        })
    }
}

impl Failure {
    /// An error from reading `source`.
    pub fn in_source(error: hlox::Error, source: &[u8]) -> Self {
        let hlox::Error::Import(import) = &error else { return error.into() };
        let hint = if import.needs_sizes() {
            "; `hlox compile` and `hlox run` settle it with `--size NAME=N` or `--input`"
        } else {
            ""
        };
        let message = format!("{error}{hint}");
        match import.line_column().and_then(|place| Excerpt::new(source, place)) {
            Some(excerpt) => Self::InText(message, excerpt),
            None => Self::Message(message),
        }
    }

    /// Says what went wrong, in colour on a terminal, and gives the exit status.
    pub fn report(&self) -> u8 {
        let (message, excerpt) = match self {
            Self::ClosedPipe => return 0,
            Self::Reported => return 1,
            Self::Message(message) => (message, None),
            Self::InText(message, excerpt) => (message, Some(excerpt)),
        };
        let snippet = excerpt.map(|Excerpt { line, text, caret }| {
            Snippet::source(text).line_start(*line).annotation(AnnotationKind::Primary.span(*caret..*caret))
        });
        let report = [Level::ERROR.primary_title(message).elements(snippet)];
        _ = writeln!(anstream::stderr(), "{}", Renderer::styled().render(&report));
        1
    }
}

impl From<hlox::Error> for Failure {
    fn from(error: hlox::Error) -> Self {
        Self::Message(error.to_string())
    }
}

/// Puts the place of an error before its message.
pub trait At<T> {
    fn at(self, place: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::Message(format!("{place}: {error}")))
    }
}
