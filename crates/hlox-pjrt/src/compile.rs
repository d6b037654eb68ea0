//! From a program and XLA's compile options to an executable.

use std::sync::Arc;

use hlox::{Compiler, Module, OPTIONS, Placement, Saved, Target};

use crate::abi::Table;
use crate::abi::calls::{ClientCompile, ExecutableDeserializeAndLoad, ExecutableSerialize};
use crate::assignment::Assignment;
use crate::callback;
use crate::client::Client;
use crate::error::{Code, Error, Result};
use crate::executable::Executable;
use crate::interrupt;
use crate::protobuf::Message;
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

/// All that an executable is made from.
pub struct Recipe {
    /// Empty if there is a saved executable instead.
    pub program: Vec<u8>,
    pub options: Vec<u8>,
    pub saved: Option<Saved>,
    /// Where the arrays lie, once it is compiled for several devices.
    pub placement: Option<Placement>,
}

impl Recipe {
    fn compile(mut self, client: &Client) -> Result<Arc<Executable>> {
        let options = Message::parse(&self.options)?;
        let assignment = Assignment::new(client, &options.message(field::BUILD_OPTIONS)?)?;
        let mut compiler = Compiler::new();
        if let Some(gpu) = assignment.devices[0].gpu() {
            if assignment.devices.len() > 1 {
                return Err(Error::new(Code::Unimplemented, "hlox_cuda runs each program on one GPU"));
            }
            compiler.target(Target::Cuda(gpu.ordinal()));
        }
        compiler.host_functions(callback::resolve);
        for entry in options.repeated(field::OVERRIDES) {
            apply_override(&mut compiler, &Message::parse(entry)?)?;
        }
        let compiled = match &self.saved {
            Some(saved) => compiler.restore(saved)?,
            None => compiler.compile(&self.module(&assignment)?)?,
        };
        let sharded = (assignment.devices.len() > 1)
            .then(|| Sharded::new(self.placement.as_ref(), &assignment))
            .transpose()?;
        Ok(Arc::new(Executable::new(compiled, self, assignment, sharded)))
    }

    fn module(&mut self, assignment: &Assignment) -> Result<Module> {
        let mut module = Module::parse(&self.program, "the JAX program")?;
        if assignment.devices.len() > 1 && module.placement().is_none() {
            module = module.replicated(assignment.replicas, assignment.partitions)?;
        }
        self.placement = module.placement().cloned();
        Ok(module)
    }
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
        call.serialized_bytes.write(call.executable.recipe.serialize(&call.executable.compiled)?.into());
        Ok(())
    });
}

fn compile(call: &mut ClientCompile) -> Result<()> {
    if *call.program.format != *b"mlir" {
        let format = String::from_utf8_lossy(&call.program.format);
        return Err(Error::new(Code::Unimplemented, format!("hlox reads the format `mlir`, not `{format}`")));
    }
    let recipe = Recipe {
        program: call.program.code.to_vec(),
        options: call.compile_options.to_vec(),
        saved: None,
        placement: None,
    };
    let client = call.client;
    let compiled =
        interrupt::abandonable(recipe.program.len() > MAX_QUICK_BYTES, move || recipe.compile(client))?;
    call.executable.write(Box::new(compiled));
    Ok(())
}

fn deserialize(call: &mut ExecutableDeserializeAndLoad) -> Result<()> {
    let mut recipe = Recipe::deserialize(&call.serialized_executable)?;
    if !call.overridden_serialized_compile_options.is_empty() {
        recipe.options = call.overridden_serialized_compile_options.to_vec();
    }
    call.loaded_executable.write(Box::new(recipe.compile(call.client)?));
    Ok(())
}
