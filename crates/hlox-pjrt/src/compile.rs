//! From a program and XLA's compile options to an executable.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hlox::{Compiler, Module, OPTIONS, Saved, Target};

use crate::abi::Table;
use crate::abi::calls::{ClientCompile, ExecutableDeserializeAndLoad, ExecutableSerialize};
use crate::assignment::Assignment;
use crate::callback;
use crate::client::Client;
use crate::error::{Code, Error, Result};
use crate::executable::Executable;
use crate::interrupt;
use crate::protobuf::Message;
use crate::serialized::{self, Notes};
use crate::sharded::Sharded;

/// The numbers of the fields of `CompileOptionsProto`, and of the messages inside it.
mod field {
    pub const BUILD_OPTIONS: u64 = 3;
    pub const OVERRIDES: u64 = 7;

    pub const NAME: u64 = 1;
    pub const VALUE: u64 = 2;

    pub const STRING: u64 = 1;
    pub const BOOL: u64 = 2;
    pub const INTEGER: u64 = 3;
    pub const DOUBLE: u64 = 4;
}

/// How the names in JAX's `compiler_options` begin. XLA's are ignored.
const OPTION_PREFIX: &str = "hlox_";
const XLA_OPTION_PREFIX: &str = "xla_";

/// A smaller program compiles too soon for Ctrl-C to matter.
const MAX_QUICK_BYTES: usize = 32 << 10;

/// What an executable is made from. It may hold large constants, so the executable does not keep it.
pub enum Origin {
    Program(Vec<u8>),
    Saved(Saved),
}

impl Origin {
    fn compile(self, mut notes: Notes, client: &Client) -> Result<Arc<Executable>> {
        let options = Message::parse(&notes.options)?;
        let assignment = Assignment::new(client, &options.message(field::BUILD_OPTIONS)?)?;
        let mut compiler = Compiler::new();
        if let Some(gpu) = assignment.devices[0].gpu() {
            if assignment.devices.len() > 1 {
                return Err(Error::new(Code::Unimplemented, "hlox_cuda runs each program on one GPU"));
            }
            compiler.target(Target::Cuda(gpu.ordinal()));
        }
        let has_callbacks = Arc::new(AtomicBool::new(false));
        let found = has_callbacks.clone();
        compiler.host_functions(move |op, types| {
            callback::resolve(op, types).inspect(|_| found.store(true, Relaxed))
        });
        for entry in options.repeated(field::OVERRIDES) {
            apply_override(&mut compiler, &Message::parse(entry)?)?;
        }
        let compiled = match self {
            Self::Saved(saved) => compiler.restore(&saved),
            Self::Program(program) => module(program, &assignment).and_then(|module| {
                notes.placement = module.placement().cloned();
                compiler.compile(&module)
            }),
        };
        let compiled = compiled.map_err(|error| Error::from(error).with_versions())?;
        let sharded = (assignment.devices.len() > 1)
            .then(|| Sharded::new(notes.placement.as_ref(), &assignment))
            .transpose()?;
        Ok(Arc::new(Executable::new(compiled, notes, assignment, sharded, has_callbacks.load(Relaxed))))
    }
}

fn module(program: Vec<u8>, assignment: &Assignment) -> std::result::Result<Module, hlox::Error> {
    let module = Module::parse(&program, "the JAX program")?;
    if assignment.devices.len() > 1 && module.placement().is_none() {
        return module.replicated(assignment.replicas, assignment.partitions);
    }
    Ok(module)
}

fn apply_override(compiler: &mut Compiler, entry: &Message) -> Result<()> {
    let name = String::from_utf8_lossy(entry.bytes(field::NAME).unwrap_or_default());
    if name.starts_with(XLA_OPTION_PREFIX) {
        return Ok(());
    }
    let jax_name = |option: &str| format!("{OPTION_PREFIX}{}", option.replace('-', "_"));
    let Some(option) = OPTIONS.iter().find(|option| jax_name(option.name) == name) else {
        let valid: Vec<_> = OPTIONS.iter().map(|option| jax_name(option.name)).collect();
        return Err(Error::invalid(format!(
            "No such compile option: '{name}'; expected one of: {}",
            valid.join(", ")
        )));
    };
    compiler.set(option.name, &option_text(&entry.message(field::VALUE)?))?;
    Ok(())
}

fn option_text(value: &Message) -> String {
    let switch = value.number(field::BOOL).map(|on| if on == 0 { "off" } else { "on" }.to_owned());
    switch
        .or_else(|| value.number(field::INTEGER).map(|bits| bits.cast_signed().to_string()))
        .or_else(|| value.number(field::DOUBLE).map(|bits| f64::from_bits(bits).to_string()))
        .unwrap_or_else(|| String::from_utf8_lossy(value.bytes(field::STRING).unwrap_or_default()).into())
}

pub fn install(table: &mut Table) {
    table.fallible(compile);
    table.fallible(deserialize);
    table.fallible(|call: &mut ExecutableSerialize| {
        call.serialized_bytes
            .write(serialized::write(&call.executable.compiled, &call.executable.notes)?.into());
        Ok(())
    });
}

fn compile(call: &mut ClientCompile) -> Result<()> {
    if *call.program.format != *b"mlir" {
        let format = String::from_utf8_lossy(&call.program.format);
        return Err(Error::unknown(format!("hlox reads the format `mlir`, not `{format}`")));
    }
    let (client, program) = (call.client, call.program.code.to_vec());
    let (notes, may_be_long) = (Notes::new(&program, &call.compile_options), program.len() > MAX_QUICK_BYTES);
    let compiled =
        interrupt::abandonable(may_be_long, move || Origin::Program(program).compile(notes, client))?;
    call.executable.write(Box::new(compiled));
    Ok(())
}

fn deserialize(call: &mut ExecutableDeserializeAndLoad) -> Result<()> {
    let (origin, mut notes) = serialized::read(&call.serialized_executable)?;
    if !call.overridden_serialized_compile_options.is_empty() {
        notes.options = call.overridden_serialized_compile_options.to_vec();
    }
    call.loaded_executable.write(Box::new(origin.compile(notes, call.client)?));
    Ok(())
}
