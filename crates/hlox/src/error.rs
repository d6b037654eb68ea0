//! Everything that can go wrong, from reading a program to running it.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::ir::Location;
use crate::{ElementType, Parameter, TensorType};

/// Why a program could not be read, compiled or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message says what its fields are")]
pub enum Error {
    /// The text or bytecode is not a valid program.
    #[error(transparent)]
    Import(#[from] hlox_import::ImportError),
    /// The file of this name holds a [`fed::Plan`](crate::fed::Plan) where a program is needed.
    #[error("{0}: this is a federated plan, which `hlox fed run` and `fed::Plan::load` take")]
    FederatedPlan(String),
    /// An op of a [`Graph`](crate::Graph) cannot take its operands. `location` is the Rust code that added it.
    #[error("{location}: {message}")]
    Shape { location: Location, message: String },
    /// An option's name or value is unknown.
    #[error(transparent)]
    Option(#[from] hlox_opt::OptionError),
    /// The back end cannot compile the program, or the compiled program failed.
    #[error(transparent)]
    Backend(#[from] hlox_cpu::Error),
    /// A GPU cannot be used, the program cannot be compiled for it, or its run failed.
    #[error(transparent)]
    Cuda(#[from] hlox_cuda::Error),
    /// Tensors on a GPU were given to a program for the CPU.
    #[error("the program was compiled for the CPU, so it cannot run on a GPU's tensors")]
    NotForGpu,
    /// Something that only the CPU can do was asked of a compiler for a GPU.
    #[error("`{0}` works only with the CPU as the target")]
    OnlyOnCpu(&'static str),
    /// The interpreter cannot run the program, or the program failed.
    #[error(transparent)]
    Interpreter(#[from] hlox_interp::InterpError),
    /// A tensor does not fit in memory.
    #[error(transparent)]
    OutOfMemory(#[from] hlox_runtime::OutOfMemory),
    /// A call has too few or too many inputs or outputs. `missing` is the first parameter left out.
    #[error(
        "the program's number of {role}s is {expected}, but the call has {given}{}",
        first_missing(missing)
    )]
    Count { role: &'static str, expected: usize, given: usize, missing: Option<Box<Parameter>> },
    /// An input has the wrong shape or element type.
    #[error("{} takes {expected}, but was given {given}", expected.label())]
    InputType { position: usize, expected: Box<Parameter>, given: Box<TensorType> },
    /// A parameter has no argument.
    #[error("{} takes {}, but was given nothing", .0.label(), .0)]
    MissingInput(Box<Parameter>),
    /// An output has the wrong shape or element type.
    #[error("result {position} is {expected}, but its output is {given}")]
    OutputType { position: usize, expected: Box<TensorType>, given: Box<TensorType> },
    /// A name is that of no parameter, or of several where one is needed.
    #[error("{problem} `{name}`; {known}")]
    ParameterName { name: String, problem: &'static str, known: String },
    /// An array in a file has the wrong shape or element type for its parameter.
    #[error("{place}: {} takes {expected}, but the array is {given}", expected.label())]
    ArrayType { place: String, expected: Box<Parameter>, given: String },
    /// A file of tensors is malformed, or its arrays cannot be matched to the parameters.
    #[error("{place}: {message}")]
    TensorFile { place: String, message: String },
    /// A saved executable is damaged or too new, or a module cannot be saved.
    #[error("{place}: {source}")]
    Saved { place: String, source: hlox_store::Error },
    /// An argument of a [`Template`](crate::Template) is missing, or fits no choice of its sizes.
    #[error("parameter {position} takes {declared}, but was given {}", given.as_ref().map_or("nothing".into(), ToString::to_string))]
    Symbolic { position: usize, declared: String, given: Option<Box<TensorType>> },
    /// A file cannot be read or written.
    #[error("{place}: {source}")]
    Io { place: String, source: io::Error },
    /// A slice for a parameter or result has the wrong length.
    #[error("{role} {position} is {ty}, which takes {} bytes, but was given {given}", ty.bytes())]
    SliceLength { role: &'static str, position: usize, ty: TensorType, given: usize },
    /// A slice for a parameter or result is not aligned to its elements.
    #[error("{role} {position} is {ty}, but was given bytes that are not aligned to its elements")]
    SliceAlignment { role: &'static str, position: usize, ty: TensorType },
    /// A tensor's data has the wrong length.
    #[error("{ty} takes {} bytes, but was given {given}", ty.bytes())]
    DataLength { ty: TensorType, given: usize },
    /// A tensor's size overflows an address.
    #[error("{0} is too large to address")]
    TooLarge(TensorType),
    /// A tensor's elements were asked for as another type.
    #[error("cannot read {ty} as elements of type {requested}")]
    ElementType { ty: TensorType, requested: ElementType },
    /// A tensor's bytes are not aligned to its elements, or a `bool` among them is neither 0 nor 1.
    #[error("the bytes of {0} are misaligned, or are not all values of its element type")]
    InvalidElements(TensorType),
    /// An `ndarray` cannot be borrowed.
    #[error("the array for {0} is not contiguous in row-major order; `Tensor::from_array` copies such a one")]
    NotRowMajor(TensorType),
    /// The program cannot run on that many devices.
    #[error(transparent)]
    Devices(#[from] hlox_spmd::Error),
    /// The program's source names other devices than were asked for.
    #[error("the program is for {0} already")]
    Placed(crate::Grid),
    /// hlox broke one of its own rules.
    #[error("internal error, which is a bug in hlox: {0}")]
    Internal(String),
}

impl Error {
    pub(crate) fn io(place: impl ToString) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { place: place.to_string(), source }
    }

    /// Runs `work`, and turns a panic inside it into [`Error::Internal`].
    pub fn catch_panic<T, E: From<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|payload| Err(Error::Internal(panic_message(&*payload).into()).into()))
    }
}

fn first_missing(parameter: &Option<Box<Parameter>>) -> String {
    parameter
        .as_ref()
        .map_or(String::new(), |parameter| format!(": {}", Error::MissingInput(parameter.clone())))
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic without a message")
}
