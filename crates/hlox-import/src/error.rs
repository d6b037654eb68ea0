//! The one error type, which gathers its place as it travels outwards.

use std::fmt;

use hlox_ir::{Location, ShapeError};

/// Why a module could not be read. It prints as `place: message`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImportError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    message: String,
    place: Option<Place>,
    needs_sizes: bool,
}

/// Where in the input an error is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub spelling: String,
    line_column: Option<(usize, usize)>,
}

impl From<String> for Place {
    fn from(spelling: String) -> Self {
        Self { spelling, line_column: None }
    }
}

/// A position in the input's own text.
impl From<Location> for Place {
    fn from(location: Location) -> Self {
        let line_column = location.position().map(|(_, line, column)| (line as usize, column as usize));
        Self { spelling: location.to_string(), line_column }
    }
}

impl ImportError {
    #[cold]
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), place: None, needs_sizes: false }))
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// A file with a line and column, or with a byte offset.
    pub fn place(&self) -> Option<&str> {
        self.0.place.as_ref().map(|place| &*place.spelling)
    }

    /// The position in the input, if that is text. Both count from 1, and the column counts bytes.
    pub fn line_column(&self) -> Option<(usize, usize)> {
        self.0.place.as_ref()?.line_column
    }

    /// Whether the module has symbolic shapes, and was given too few [`Sizes`](crate::Sizes).
    pub fn needs_sizes(&self) -> bool {
        self.0.needs_sizes
    }

    pub(crate) fn for_want_of_sizes(mut self) -> Self {
        self.0.needs_sizes = true;
        self
    }

    /// Names the op that failed, unless the error has a place and so belongs to an op inside it.
    pub(crate) fn within(mut self, op: &str) -> Self {
        if self.0.place.is_none() {
            self.0.message = format!("{op}: {}", self.0.message);
        }
        self
    }

    pub(crate) fn with_note(mut self, note: Option<String>) -> Self {
        self.0.message.extend(note.map(|note| format!(" ({note})")));
        self
    }

    /// Sets the place, unless a more exact one is known already.
    pub(crate) fn at(mut self, place: impl Into<Place>) -> Self {
        self.0.place.get_or_insert_with(|| place.into());
        self
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place() {
            Some(place) => write!(f, "{place}: {}", self.message()),
            None => f.write_str(self.message()),
        }
    }
}

impl std::error::Error for ImportError {}

impl From<ShapeError> for ImportError {
    fn from(error: ShapeError) -> Self {
        Self::new(error.0)
    }
}

impl From<hlox_spmd::Error> for ImportError {
    fn from(error: hlox_spmd::Error) -> Self {
        Self::new(error.to_string())
    }
}

pub(crate) type Result<T> = std::result::Result<T, ImportError>;

/// An [`ImportError`] with a formatted message.
macro_rules! error {
    ($($format:tt)*) => { $crate::ImportError::new(format!($($format)*)) };
}

macro_rules! bail {
    ($($format:tt)*) => { return Err($crate::error::error!($($format)*)) };
}

macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            $crate::error::bail!($($format)*);
        }
    };
}

pub(crate) use {bail, ensure, error};
