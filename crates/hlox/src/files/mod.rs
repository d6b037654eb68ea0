//! Files of tensors: NumPy's `.npy` and `.npz`, and safetensors.

mod npy;
mod npz;
mod safetensors;
mod source;

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::io::{self, Read, Write};
use std::path::Path;

use source::Source;

use crate::{Error, Parameter, Tensor, TensorType, TensorView};

/// A way to keep tensors in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TensorFormat {
    /// NumPy's format for one array.
    Npy,
    /// A zip archive of named `.npy` files.
    Npz,
    /// Hugging Face's format for named weights.
    Safetensors,
}

impl TensorFormat {
    /// Writes the tensors under their names. [`Self::Npy`] takes one tensor, and drops its name.
    pub fn write(self, output: &mut dyn Write, tensors: &[(impl AsRef<str>, TensorView)]) -> io::Result<()> {
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor)).collect();
        match (self, &tensors[..]) {
            (Self::Npy, [(_, tensor)]) => npy::write(output, tensor),
            (Self::Npy, _) => {
                Err(io::Error::other(format!("a .npy file holds 1 array, not {}", tensors.len())))
            }
            (Self::Npz, _) => npz::write(output, &tensors),
            (Self::Safetensors, _) => safetensors::write(output, tensors),
        }
    }

    /// Writes them to a file. If that fails, an older file of the name stays as it was.
    pub fn save(
        self,
        path: impl AsRef<Path>,
        tensors: &[(impl AsRef<str>, TensorView)],
    ) -> Result<(), Error> {
        let path = path.as_ref();
        hlox_store::write_atomically(path, |output| self.write(output, tensors))
            .map_err(Error::io(path.display()))
    }
}

/// An open file of tensors in any [`TensorFormat`], which is recognised by content. A tensor is read
/// only when it is asked for, and straight into its own memory.
///
/// Large tensors of a safetensors file are mapped, unless they are misaligned. While they live the
/// file may be replaced or removed, but must not be changed in place.
///
/// ```
/// use hlox::{TensorFile, TensorFormat, TensorView};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("weights.safetensors");
/// TensorFormat::Safetensors.save(&path, &[("dense.bias", TensorView::new(&[2], &[0.5f32, 1.5])?)])?;
///
/// let file = TensorFile::open(&path)?;
/// assert_eq!(file.names(), ["dense.bias"]);
/// assert_eq!(file.read("dense.bias")?.elements::<f32>()?, [0.5, 1.5]);
/// # Ok::<(), hlox::Error>(())
/// ```
pub struct TensorFile {
    name: String,
    names: Vec<String>,
    numbers: HashMap<String, usize>,
    contents: Contents,
}

enum Contents {
    Npy(Source),
    Npz(npz::Archive),
    Safetensors(safetensors::Table),
}

/// Why an array was not read.
enum Fault {
    Malformed(String),
    /// Says what the array is instead.
    WrongType(String),
    Other(Error),
}

impl<T: Into<Error>> From<T> for Fault {
    fn from(error: T) -> Self {
        Self::Other(error.into())
    }
}

fn malformed(cause: impl Display) -> Fault {
    Fault::Malformed(cause.to_string())
}

impl TensorFile {
    /// Opens a file, and reads its list of contents.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        Self::new(Source::open(path.as_ref()).map_err(Error::io(&name))?, name)
    }

    /// Takes the contents of a file, which errors call `name`.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static, name: &str) -> Result<Self, Error> {
        Self::new(Source::of_bytes(bytes), name.into())
    }

    fn new(source: Source, name: String) -> Result<Self, Error> {
        let mut start = Vec::new();
        source.clone().take(32).read_to_end(&mut start).map_err(Error::io(&name))?;
        // Safetensors has no magic, and its first bytes may look like a zip's.
        let opened = match &start[..] {
            _ if start.starts_with(npy::MAGIC) => Ok((vec![String::new()], Contents::Npy(source))),
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => {
                safetensors::Table::open(source).map(|(names, table)| (names, Contents::Safetensors(table)))
            }
            [b'P', b'K', ..] => {
                npz::Archive::open(source).map(|(names, archive)| (names, Contents::Npz(archive)))
            }
            [] => Err("the file is empty".into()),
            _ if start.starts_with(b"version https://git-lfs") => {
                Err("this is a Git LFS pointer; `git lfs pull` fetches the file itself".into())
            }
            _ => Err("not a .npy, .npz or .safetensors file".into()),
        };
        match opened {
            Ok((names, contents)) => {
                Ok(Self { numbers: names.iter().cloned().zip(0..).collect(), name, names, contents })
            }
            Err(message) => Err(Error::TensorFile { place: name, message }),
        }
    }

    /// The format that the file is in.
    pub fn format(&self) -> TensorFormat {
        match self.contents {
            Contents::Npy(_) => TensorFormat::Npy,
            Contents::Npz(_) => TensorFormat::Npz,
            Contents::Safetensors(_) => TensorFormat::Safetensors,
        }
    }

    /// The names of the tensors, in the file's order. That of a `.npy` file's one array is empty.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Reads a tensor. NumPy does not record the types of `ml_dtypes`, so a raw element of two bytes
    /// is taken for bf16; [`Inputs`](crate::Inputs) takes it for what the parameter needs.
    pub fn read(&self, name: &str) -> Result<Tensor, Error> {
        let number = self.number_of(name).ok_or_else(|| self.error(format!("there is no array `{name}`")))?;
        self.read_for(number, None)
    }

    pub(crate) fn number_of(&self, name: &str) -> Option<usize> {
        self.numbers.get(name).copied()
    }

    pub(crate) fn error(&self, message: String) -> Error {
        Error::TensorFile { place: self.name.clone(), message }
    }

    /// Checks the type before it reads any element.
    pub(crate) fn read_for(&self, number: usize, parameter: Option<&Parameter>) -> Result<Tensor, Error> {
        let expected = parameter.map(|parameter| &parameter.ty);
        let read = Error::catch_panic(|| match &self.contents {
            Contents::Npy(source) => npy::read(source.clone(), source.len(), expected),
            Contents::Npz(archive) => archive.read(number, expected),
            Contents::Safetensors(table) => table.read(number, expected),
        });
        read.map_err(|fault| {
            let place = match self.names[number].as_str() {
                "" => self.name.clone(),
                array => format!("{}: {array}", self.name),
            };
            match (fault, parameter) {
                (Fault::WrongType(given), Some(parameter)) => {
                    Error::ArrayType { place, expected: parameter.clone().into(), given }
                }
                (Fault::WrongType(given), None) => {
                    Error::TensorFile { place, message: format!("cannot read an array {given}") }
                }
                (Fault::Malformed(message), _) => Error::TensorFile { place, message },
                (Fault::Other(error), _) => error,
            }
        })
    }
}

fn check_type(given: &TensorType, expected: Option<&TensorType>) -> Result<(), Fault> {
    match expected {
        Some(expected) if expected != given => Err(Fault::WrongType(given.to_string())),
        _ => given.check().map_err(malformed),
    }
}

impl fmt::Debug for TensorFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorFile({}, {} tensors)", self.name, self.names.len())
    }
}

impl Tensor {
    /// Reads a file that holds one tensor, as a `.npy` file does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = TensorFile::open(path)?;
        match file.names.len() {
            1 => file.read_for(0, None),
            count => Err(file.error(format!("expected one array, but the file has {count}"))),
        }
    }

    /// Writes a `.npy` file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        TensorFormat::Npy.save(path, &[("", self.view())])
    }
}
