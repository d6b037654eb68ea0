//! The machine code in a saved executable. Only the build that wrote these sections reads them.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use hlox_cpu::{HostCall, Parts};
use hlox_opt::Processor;
use hlox_store::Writer;
use serde::{Deserialize, Serialize};

use super::{Saved, manifest};
use crate::ir::{self, Builder, Node, Op};
use crate::{BUILD, Compiler, Error, Executable, Module, Options};

#[derive(Serialize, Deserialize)]
struct Layout {
    starts: Vec<usize>,
    entry: u32,
    /// The container's number for each of the code's constants.
    constants: Vec<usize>,
    arena_bytes: usize,
    scratch_bytes: usize,
    stats: Vec<(String, usize)>,
}

fn built_for(options: &Options) -> Option<String> {
    let machine = hlox_cpu::machine_key().filter(|_| options.processor == Processor::Cpu)?;
    Some(format!("{BUILD} {machine}"))
}

/// Adds nothing if the code cannot be saved, and then loading compiles the module.
pub fn write(executable: &Executable, writer: &mut Writer) -> Option<()> {
    let built_for = built_for(executable.options())?;
    let Parts { code, starts, entry, constants, host_calls, arena_bytes, scratch_bytes, stats } =
        executable.parts()?;
    if !host_calls.is_empty() {
        writer.add("host-calls", calls_to_text(&host_calls)?);
    }
    let constants = constants.into_iter().map(|constant| writer.constant(constant)).collect();
    let stats = stats.into_iter().map(|(name, count)| (name.into(), count)).collect();
    let layout = Layout { starts, entry, constants, arena_bytes, scratch_bytes, stats };
    writer.add("layout", postcard::to_stdvec(&layout).expect("a vector takes any bytes"));
    writer.add("code", code);
    writer.add("built-for", built_for);
    Some(())
}

/// The executable, if the file has the code that `compiler` would generate here.
#[allow(unsafe_code)]
pub fn read(saved: &Saved, compiler: &Compiler) -> Result<Option<Executable>, Error> {
    let Saved { container, manifest, .. } = saved;
    let key =
        built_for(compiler.options()).filter(|_| manifest::settings(compiler.options()) == manifest.options);
    if !key.is_some_and(|key| container.sections("built-for").any(|own| **own == *key.as_bytes())) {
        return Ok(None);
    }
    let parts = read_parts(saved).map_err(|source| saved.error(source))?;
    let (signature, shuffles) = (manifest.signature(), manifest.shuffles());
    let physical = signature.parameters().iter().zip(&shuffles);
    let physical: Vec<_> =
        physical.map(|(ty, shuffle)| shuffle.as_ref().map_or(ty, |it| &it.physical).clone()).collect();
    let (types, resolver) =
        ((&physical[..], signature.results()), |op: &Op, types: &[_]| compiler.resolve(op, types));
    // SAFETY: the file is whole, and says that this build wrote these parts for this signature on a
    // machine like this one. The caller trusts it not to lie.
    let code = unsafe { hlox_cpu::Executable::from_parts(parts, types, signature.donations(), &resolver) }?;
    Executable::restored(saved.clone(), signature, shuffles, compiler.options(), code).map(Some)
}

fn read_parts(Saved { container, .. }: &Saved) -> Result<Parts, hlox_store::Error> {
    let Layout { starts, entry, constants, arena_bytes, scratch_bytes, stats } =
        postcard::from_bytes(container.section("layout")?).map_err(|error| container.damaged(error))?;
    let code = container.section("code")?.clone();
    let is_inside = starts.len() > entry as usize && starts.iter().all(|&start| start < code.len());
    if !is_inside || isize::try_from(arena_bytes.max(scratch_bytes)).is_err() {
        return Err(container.damaged("its layout does not fit its code"));
    }
    let host_calls = container.sections("host-calls").next().map(|text| calls_from_text(text)).transpose();
    Ok(Parts {
        code,
        starts,
        entry,
        constants: constants
            .into_iter()
            .map(|number| container.constant(number).cloned())
            .collect::<Result<_, _>>()?,
        host_calls: host_calls.map_err(|error| container.damaged(error))?.unwrap_or_default(),
        arena_bytes,
        scratch_bytes,
        stats: stats.into_iter().map(|(name, count)| (interned(name), count)).collect(),
    })
}

/// A function with a node for each call, whose operands are all parameters. `None` if the importer
/// would read other ops from it.
fn calls_to_text(calls: &[HostCall]) -> Option<String> {
    let mut builder = Builder::new(calls.iter().flat_map(|call| call.operands.iter().cloned()));
    let (mut parameters, mut results) = (builder.parameters(), Vec::new());
    for call in calls {
        builder.location = call.location.clone();
        let operands: Vec<_> = parameters.by_ref().take(call.operands.len()).collect();
        results.extend(builder.add(call.op.clone(), &operands).ok()?);
    }
    let text = format!(
        "{:#}",
        ir::Module { name: String::new(), main: builder.finish(&results), donations: Vec::new() }
    );
    let read = calls_from_text(text.as_bytes()).ok()?;
    fn meaning(call: &HostCall) -> impl PartialEq {
        (&call.op, &call.operands, &call.results)
    }
    read.iter().map(meaning).eq(calls.iter().map(meaning)).then_some(text)
}

fn calls_from_text(text: &[u8]) -> Result<Vec<HostCall>, Error> {
    let module = Module::parse(text, "a host call")?;
    let main = &module.ir().main;
    let call = |node: &Node| HostCall {
        op: node.op.clone(),
        operands: node.operands.iter().map(|&operand| main.ty(operand).clone()).collect(),
        results: node.results().map(|result| main.ty(result).clone()).collect(),
        location: node.location.clone(),
    };
    // StableHLO spells the shape of a random array as a constant.
    Ok(main.nodes().iter().filter(|node| !matches!(node.op, Op::Constant(_))).map(call).collect())
}

/// The name of one of this build's few statistics.
fn interned(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let name = names.get(name.as_str()).copied().unwrap_or_else(|| name.leak());
    names.insert(name);
    name
}
