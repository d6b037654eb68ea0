//! Saved executables, in the container of `hlox_store`.
//!
//! | Section | Contents | Read by |
//! |---|---|---|
//! | `manifest` | JSON: the signature, names, options and shuffle records | Every later hlox |
//! | `module` | The program before any pass | Every later hlox |
//! | `note` | One for each note that the manifest names | Every later hlox |
//! | `built-for` | The build and the machine that the sections below are for | |
//! | `code`, `layout`, `host-calls` | The machine code, and what it needs to run | That build alone |

mod code;
mod manifest;

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use hlox_store::{Container, Format, SharedBytes, Writer};
use manifest::Manifest;

use crate::compiler::isolated;
use crate::fed::Plan;
use crate::{Compiler, Error, Executable, Module, Options, Signature};

/// As in PNG, the magic shows up a transfer that strips bits or rewrites the ends of lines.
const FORMAT: Format = Format { magic: *b"\x89HLOX\r\n\x1a", version: 1, noun: "saved executable" };

/// The contents of a `.hlox` file, whose checksum holds. Cloning it is cheap.
///
/// The file has the program, and the machine code for the build and the machine that saved it.
/// Anywhere else the program is compiled again, so the file always opens.
///
/// Loading a file runs its machine code, so trust it as you would a shared library. If you do not,
/// compile its [`module`](Self::module) instead.
///
/// ```
/// use hlox::{Compiler, ElementType, Graph, Tensor};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("square.hlox");
/// let graph = Graph::new("square");
/// let x = graph.parameter("x", ElementType::I32, &[]);
/// Compiler::new().compile(&graph.finish(&[x * x])?)?.save(&path)?;
///
/// let square = Compiler::new().load(&path)?;
/// assert_eq!(square.run(&[Tensor::scalar(7)?])?[0].elements::<i32>()?, [49]);
/// # Ok::<(), hlox::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Saved {
    name: Arc<str>,
    container: Container,
    manifest: Arc<Manifest>,
}

impl Saved {
    /// Whether `bytes` begin as a saved executable does.
    pub fn recognises(bytes: &[u8]) -> bool {
        // The rest of the magic may have been damaged, which deserves its own message.
        bytes.starts_with(&FORMAT.magic[..5]) && !Plan::recognises(bytes)
    }

    /// Opens a file. A large one is mapped, so until all that comes from it is dropped, it may be
    /// replaced or removed, but must not be changed in place.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        Self::from_bytes(SharedBytes::of_file(path.as_ref()).map_err(Error::io(&name))?, &name)
    }

    /// Takes the contents of a file, which errors call `name`. They are copied unless they are aligned
    /// to 64 bytes.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static, name: &str) -> Result<Self, Error> {
        let bytes = SharedBytes::new(bytes);
        let bytes =
            if bytes.as_ptr().addr().is_multiple_of(64) { bytes } else { SharedBytes::copy_of(&bytes)? };
        let open = || {
            if Self::recognises(&bytes) && !FORMAT.recognises(&bytes) {
                let cause = "it is cut off, or was copied as text".into();
                return Err(hlox_store::Error::Damaged { noun: FORMAT.noun, cause });
            }
            let container = Container::open(FORMAT, &bytes)?;
            let manifest =
                Manifest::read(container.section("manifest")?).map_err(|cause| container.damaged(cause))?;
            Ok(Self { name: name.into(), container, manifest: manifest.into() })
        };
        open().map_err(|source| Error::Saved { place: name.into(), source })
    }

    /// The program, as it was given to the compiler.
    pub fn module(&self) -> Result<Module, Error> {
        isolated(|| {
            let graph = self.container.module("module").map_err(|source| self.error(source))?;
            Ok(Module::with_names(graph, self.manifest.names()))
        })
    }

    /// What the program takes and returns.
    pub fn signature(&self) -> Signature {
        self.manifest.signature()
    }

    /// What [`Executable::write`] was given under `name`.
    pub fn note(&self, name: &str) -> Option<&[u8]> {
        let position = self.manifest.notes.iter().position(|note| note == name)?;
        self.container.sections("note").nth(position).map(|bytes| &**bytes)
    }

    pub(crate) fn module_name(&self) -> &str {
        &self.manifest.name
    }

    fn error(&self, source: hlox_store::Error) -> Error {
        Error::Saved { place: self.name.to_string(), source }
    }
}

impl Executable {
    /// Writes a `.hlox` file for [`Compiler::load`]. If that fails, an older file stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (path, writer) = (path.as_ref(), self.writer(&[])?);
        hlox_store::write_atomically(path, |output| writer.write_to(output))
            .map_err(Error::io(path.display()))
    }

    /// Writes the contents of a `.hlox` file, with `notes` of the caller's own for [`Saved::note`].
    pub fn write(&self, output: &mut dyn Write, notes: &[(&str, &[u8])]) -> io::Result<()> {
        self.writer(notes).map_err(io::Error::other)?.write_to(output)
    }

    fn writer(&self, notes: &[(&str, &[u8])]) -> Result<Writer, Error> {
        isolated(|| {
            let mut writer = Writer::new(FORMAT);
            writer.add(
                "manifest",
                Manifest::of(self, notes.iter().map(|&(name, _)| name.into()).collect()).to_json(),
            );
            notes.iter().for_each(|(_, bytes)| writer.add("note", bytes.to_vec()));
            let unsaved = |source| Error::Saved { place: self.name().into(), source };
            writer.module("module", self.module()?.ir()).map_err(unsaved)?;
            code::write(self, &mut writer);
            Ok(writer)
        })
    }
}

impl Compiler {
    /// Opens a file, and gives the executable: a saved one is [restored](Self::restore), and a program
    /// in any other format is compiled.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Executable, Error> {
        let name = path.as_ref().display().to_string();
        let bytes = SharedBytes::of_file(path.as_ref()).map_err(Error::io(&name))?;
        if Saved::recognises(&bytes) {
            return self.restore(&Saved::from_bytes(bytes, &name)?);
        }
        self.compile(&Module::parse(bytes, &name)?)
    }

    /// Gives the saved machine code if it is for this build and machine, or else compiles the saved
    /// module. The saved options apply, except where this compiler's differ from the defaults.
    pub fn restore(&self, saved: &Saved) -> Result<Executable, Error> {
        let mut compiler = self.clone();
        let (own, defaults) = (self.options().settings(), Options::default().settings());
        for (name, value) in &saved.manifest.options {
            if own.iter().zip(&defaults).any(|(own, default)| own.0 == name && own == default) {
                // A later hlox may have dropped a value. No option changes what a program means.
                _ = compiler.set(name, value);
            }
        }
        match isolated(|| code::read(saved, &compiler))? {
            Some(executable) => Ok(executable),
            None => compiler.compile(&saved.module()?),
        }
    }
}
