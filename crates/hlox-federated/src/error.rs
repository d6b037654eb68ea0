//! Why a program cannot be split.

use hlox_ir::{Location, ShapeError};

/// A fault in a federated program. The message says what is wrong, and then what to do instead.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{message}", location.position().map(|_| format!("{location}: ")).unwrap_or_default())]
pub struct Error {
    pub location: Location,
    pub message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { location: Location::default(), message: message.into() }
    }

    /// Blames `location`, unless a place is blamed already.
    pub(crate) fn at(mut self, location: &Location) -> Self {
        if self.location.position().is_none() {
            self.location = location.clone();
        }
        self
    }
}

impl From<ShapeError> for Error {
    fn from(error: ShapeError) -> Self {
        Self::new(error.0)
    }
}

macro_rules! bail {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format!($($message)*)))
    };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            $crate::error::bail!($($message)*);
        }
    };
}

pub(crate) use {bail, ensure};
