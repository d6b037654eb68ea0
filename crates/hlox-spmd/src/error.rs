//! Why a program cannot run on its devices.

use hlox_ir::ShapeError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl From<ShapeError> for Error {
    fn from(error: ShapeError) -> Self {
        Self(error.0)
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Leaves the function with an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::Error(format!($($format)*)));
        }
    };
}

pub(crate) use ensure;
