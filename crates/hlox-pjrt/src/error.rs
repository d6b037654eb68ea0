//! Errors, as PJRT's callers hold them.

use crate::abi::calls::{ErrorDestroy, ErrorForEachPayload, ErrorGetCode, ErrorMessage};
use crate::abi::{Table, View};
use crate::versions;

pub type Result<T> = std::result::Result<T, Error>;

/// The status codes that the plugin uses.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Code {
    Cancelled = 1,
    InvalidArgument = 3,
    ResourceExhausted = 8,
    Unimplemented = 12,
    Internal = 13,
}

#[derive(Clone, Debug)]
#[repr(C)]
pub struct Error {
    /// Where C looks for an optional table of methods. Without one it makes the calls below.
    methods: usize,
    code: Code,
    message: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { methods: 0, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    /// For a part of PJRT that hlox lacks.
    pub fn unknown(message: impl Into<String>) -> Self {
        Self::new(Code::Unimplemented, message).with_versions()
    }

    /// For an error that a JAX newer than hlox may have caused.
    pub fn with_versions(self) -> Self {
        match versions::note().filter(|_| !matches!(self.code, Code::ResourceExhausted)) {
            Some(note) => Self::new(self.code, format!("{}\n{note}", self.message)),
            None => self,
        }
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

impl From<hlox::Error> for Error {
    fn from(error: hlox::Error) -> Self {
        let code = match error {
            hlox::Error::OutOfMemory(_) | hlox::Error::TooLarge(_) => Code::ResourceExhausted,
            hlox::Error::Backend(ref error) if error.is_out_of_memory() => Code::ResourceExhausted,
            hlox::Error::Cuda(ref error) if error.is_out_of_memory() => Code::ResourceExhausted,
            hlox::Error::Cuda(_) | hlox::Error::Backend(_) | hlox::Error::Internal(_) => Code::Internal,
            _ => Code::InvalidArgument,
        };
        Self::new(code, error.to_string())
    }
}

impl From<hlox::OutOfMemory> for Error {
    fn from(error: hlox::OutOfMemory) -> Self {
        hlox::Error::from(error).into()
    }
}

impl From<hlox::cuda::CudaError> for Error {
    fn from(error: hlox::cuda::CudaError) -> Self {
        hlox::Error::from(error).into()
    }
}

pub fn install(table: &mut Table) {
    table.infallible(|call: &mut ErrorDestroy| call.error.take());
    table.infallible(|call: &mut ErrorMessage| _ = call.message.write(View::text(call.error.message())));
    table.infallible(|call: &mut ErrorGetCode| _ = call.code.write(call.error.code));
    table.infallible(|_: &mut ErrorForEachPayload| ());
}
