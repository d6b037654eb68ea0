//! A program and its arguments, as the command line names them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use hlox::ir::Scalar;
use hlox::{
    Compiler, Error, Executable, Inputs, Module, Saved, Signature, Template, Tensor, TensorFile,
    TensorFormat, TensorType,
};

use crate::failure::{At, Failure};
use crate::files;

#[derive(Args)]
pub struct Program {
    /// The program, or a saved executable
    pub file: PathBuf,
    /// Files of arguments: .npz and .safetensors match by name, and .npy files fill the rest in order.
    /// NAME=FILE says which argument a file is for
    #[arg(short, long, value_name = "[NAME=]FILE", num_args = 1..)]
    pub input: Vec<PathBuf>,
    /// The value of a variable in symbolic shapes; without it, the inputs settle them
    #[arg(long, value_name = "NAME=N", value_parser = name_and_size)]
    pub size: Vec<(String, usize)>,
    /// Run the program on this many replicas. Each argument and result joins those of all devices along
    /// its first axis
    #[arg(long, value_name = "N")]
    pub replicas: Option<usize>,
    /// Likewise, on this many partitions of each replica
    #[arg(long, value_name = "N")]
    pub partitions: Option<usize>,
}

fn name_and_size(text: &str) -> Result<(String, usize), &'static str> {
    text.split_once('=')
        .and_then(|(name, size)| Some((name.into(), size.parse().ok()?)))
        .ok_or("expected NAME=N")
}

/// What a program's file holds.
pub enum Source {
    Module(Module),
    Saved(Saved),
}

impl Source {
    pub fn module(&self) -> Result<Module, Error> {
        match self {
            Self::Module(module) => Ok(module.clone()),
            Self::Saved(saved) => saved.module(),
        }
    }

    pub fn executable(&self, compiler: &Compiler) -> Result<Executable, Error> {
        match self {
            Self::Module(module) => compiler.compile(module),
            Self::Saved(saved) => compiler.restore(saved),
        }
    }

    fn signature(&self) -> Signature {
        match self {
            Self::Module(module) => module.signature(),
            Self::Saved(saved) => saved.signature(),
        }
    }
}

/// A program, and the arguments that the command line gives it, which may be too few.
pub struct Opened {
    pub source: Source,
    pub inputs: Inputs<'static>,
    /// What reading the program took.
    pub time: Duration,
}

impl Program {
    pub fn open(&self) -> Result<Opened, Failure> {
        let (start, name) = (Instant::now(), files::name(&self.file));
        let bytes = files::read(&self.file).at(&name)?;
        let in_source = |error| Failure::in_source(error, &bytes);
        let template = || Template::parse(bytes.clone(), &name);
        let source = match &self.size[..] {
            [] if Saved::recognises(&bytes) => Saved::from_bytes(bytes.clone(), &name).map(Source::Saved),
            [] => Module::parse(&bytes, &name).map(Source::Module),
            _ if Saved::recognises(&bytes) => return Err("a saved executable's sizes are settled").at(name),
            sizes => template().and_then(|template| template.for_sizes(sizes)).map(Source::Module),
        };
        if matches!(&source, Err(Error::Import(error)) if error.needs_sizes() && self.size.is_empty() && !self.input.is_empty())
        {
            let template = template().map_err(in_source)?;
            let inputs = add_files(template.inputs(), &self.input)?;
            let start = Instant::now();
            let source = template
                .for_inputs(&inputs)
                .and_then(|module| self.on_devices(Source::Module(module)))
                .map_err(in_source)?;
            return Ok(Opened { source, inputs, time: start.elapsed() });
        }
        let (source, time) =
            (source.and_then(|source| self.on_devices(source)).map_err(in_source)?, start.elapsed());
        Ok(Opened { inputs: read_inputs(&self.input, &source.signature())?, source, time })
    }

    fn on_devices(&self, source: Source) -> Result<Source, Error> {
        if self.replicas.or(self.partitions).is_none() {
            return Ok(source);
        }
        source
            .module()?
            .replicated(self.replicas.unwrap_or(1), self.partitions.unwrap_or(1))
            .map(Source::Module)
    }

    /// The module, and its arguments: random ones for the parameters that the files leave out.
    pub fn read(&self) -> Result<(Module, Inputs<'static>), Failure> {
        let Opened { source, mut inputs, .. } = self.open()?;
        fill_randomly(&mut inputs)?;
        Ok((source.module()?, inputs))
    }
}

/// The arguments that `words` name, which may leave some parameters out.
pub fn read_inputs(words: &[PathBuf], signature: &Signature) -> Result<Inputs<'static>, Failure> {
    add_files(Inputs::new(signature), words)
}

fn add_files(mut inputs: Inputs<'static>, words: &[PathBuf]) -> Result<Inputs<'static>, Failure> {
    let mut in_order = Vec::new();
    for word in words {
        let (name, path) = split_name(word);
        let file = open(path)?;
        match name {
            Some(name) => _ = inputs.read_as(name, &file)?,
            None if file.format() == TensorFormat::Npy => in_order.push(path_or_contents(path, file)),
            None => _ = inputs.read(&file)?,
        }
    }
    for file in in_order {
        inputs.read(&file.or_else(open)?)?;
    }
    Ok(inputs)
}

/// There may be more files than a process can keep open, so one that can be opened again is closed.
fn path_or_contents(path: &Path, file: TensorFile) -> Result<TensorFile, &Path> {
    if !files::is_standard_stream(path) && path.is_file() { Err(path) } else { Ok(file) }
}

/// Parts `NAME=FILE`, unless all of it names a file.
fn split_name(word: &Path) -> (Option<&str>, &Path) {
    let bytes = word.as_os_str().as_bytes();
    let split = bytes.iter().position(|&byte| byte == b'=').filter(|_| !word.exists());
    match split.and_then(|at| Some((str::from_utf8(&bytes[..at]).ok()?, &bytes[at + 1..]))) {
        Some((name, path)) => (Some(name), Path::new(OsStr::from_bytes(path))),
        None => (None, word),
    }
}

fn open(path: &Path) -> Result<TensorFile, Failure> {
    if files::is_standard_stream(path) {
        return Ok(TensorFile::from_bytes(files::read(path).at(files::name(path))?, &files::name(path))?);
    }
    Ok(TensorFile::open(path)?)
}

/// Gives each parameter without an argument a random one, the same in every run, and counts them.
pub fn fill_randomly(inputs: &mut Inputs) -> Result<usize, Error> {
    let missing: Vec<_> = inputs.missing().cloned().collect();
    for parameter in &missing {
        inputs.set_at(parameter.position, random(&parameter.ty, parameter.position as u64)?)?;
    }
    Ok(missing.len())
}

/// Floats are between -1 and 1. Integers are below 16, since they tend to be indices or counts.
fn random(ty: &TensorType, seed: u64) -> Result<Tensor, Error> {
    let (mut tensor, mut generator) = (Tensor::zeroed(ty.clone())?, fastrand::Rng::with_seed(seed));
    let part = ty.element.real();
    for bytes in tensor.bytes_mut().chunks_exact_mut(part.bytes().max(1)) {
        let bits = if part.is_float() {
            Scalar::Float(generator.f64() * 2.0 - 1.0).to_bits(part)
        } else {
            u128::from(generator.u8(..16)) & part.mask()
        };
        bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
    }
    Ok(tensor)
}
