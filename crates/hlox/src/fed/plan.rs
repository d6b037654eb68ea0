//! A federated program in MapReduce form, and its file.

use std::path::Path;
use std::sync::Arc;

use hlox_federated::list;
use hlox_store::{Container, Format, SharedBytes, Writer};
use serde::{Deserialize, Serialize};

use super::block::Job;
use super::code::Library;
use super::driver::Driver;
use super::{Clients, Error, Form, Interface, Kind, Occurrence, Placement, Report, Result, Run, engine};
use crate::compiler::isolated;
use crate::ir::{self, Builder};
use crate::{Argument, Compiler, Input, Module, Signature, Tensor};

/// The sections are `plan`, which is [`Contents`] as JSON, and a `function` for each of the form's.
const FORMAT: Format = Format { magic: *b"\x89HLOXFED", version: 1, noun: "federated plan" };

#[derive(Serialize, Deserialize)]
struct Contents {
    form: Form,
    intrinsics: Vec<Occurrence>,
    metadata: String,
}

/// A federated program, split into stages. Any number of threads may run it at once.
pub struct Plan {
    contents: Contents,
    /// The saved form. Every plan is read from one, so that a worker compiles just what the driver would.
    bytes: SharedBytes,
    fingerprint: u128,
    server: Signature,
    client: Signature,
    pub(super) library: Library,
    /// For each stage.
    pub(super) paces: Vec<engine::Pace>,
}

impl Plan {
    /// Splits and compiles `module`. The plan takes any number of clients if `other`, the same program for
    /// a cohort of another size, gives the same phases. Otherwise it takes only the module's number.
    pub fn compile(
        compiler: &Compiler,
        module: &Module,
        other: Option<&Module>,
        interface: &Interface,
    ) -> Result<Self> {
        let form = interface.split(module, other)?;
        let contents = Contents {
            form,
            intrinsics: list(&module.ir().main, &[])?,
            metadata: interface.metadata.clone(),
        };
        let bytes = write(&contents).map_err(|source| Error::Plan { place: module.name().into(), source })?;
        let plan = Self::read(compiler, SharedBytes::new(bytes), module.name())?;
        plan.form().stages.iter().try_for_each(|stage| plan.library.compile_stage(stage))?;
        Ok(plan)
    }

    /// Whether `bytes` begin as a saved plan does.
    pub fn recognises(bytes: &[u8]) -> bool {
        FORMAT.recognises(bytes)
    }

    /// Reads a plan that any earlier hlox saved. Each phase is compiled when it first runs.
    pub fn load(compiler: &Compiler, path: impl AsRef<Path>) -> Result<Self> {
        let place = path.as_ref().display().to_string();
        Self::read(compiler, SharedBytes::of_file(path.as_ref()).map_err(crate::Error::io(&place))?, &place)
    }

    /// Like [`Self::load`], for the contents of a file, which errors call `name`.
    pub fn from_bytes(
        compiler: &Compiler,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        name: &str,
    ) -> Result<Self> {
        Self::read(compiler, SharedBytes::new(bytes), name)
    }

    fn read(compiler: &Compiler, bytes: SharedBytes, place: &str) -> Result<Self> {
        let contents =
            isolated(|| Ok(read(&bytes)))?.map_err(|source| Error::Plan { place: place.into(), source })?;
        let form = &contents.form;
        Ok(Self {
            fingerprint: xxhash_rust::xxh3::xxh3_128(&bytes),
            server: signature(form, Placement::Server),
            client: signature(form, Placement::Clients),
            library: Library::new(compiler, form),
            paces: form.stages.iter().map(|_| engine::Pace::default()).collect(),
            contents,
            bytes,
        })
    }

    /// Writes the plan to a file. If that fails, an older file of the name stays as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let saved = hlox_store::write_atomically(path.as_ref(), |output| output.write_all(&self.bytes));
        Ok(saved.map_err(crate::Error::io(path.as_ref().display()))?)
    }

    /// What [`Self::save`] writes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A digest of [`Self::bytes`].
    pub fn fingerprint(&self) -> u128 {
        self.fingerprint
    }

    /// The stages and their functions. It prints as a summary.
    pub fn form(&self) -> &Form {
        &self.contents.form
    }

    /// The seven functions of each stage, by name.
    pub fn phases(&self) -> impl Iterator<Item = [(&'static str, Module); 7]> {
        let module = |(name, code): (&'static str, _)| {
            (
                name,
                ir::Module { name: name.into(), main: self.form()[code].clone(), donations: Vec::new() }
                    .into(),
            )
        };
        self.form().stages.iter().map(move |stage| stage.phases().map(module))
    }

    /// The intrinsics of `kinds` in the program as it was written; no kinds means all.
    pub fn intrinsics(&self, kinds: &[Kind]) -> impl Iterator<Item = &Occurrence> {
        self.contents.intrinsics.iter().filter(|intrinsic| intrinsic.kind.is_among(kinds))
    }

    /// The [`Interface`]'s.
    pub fn metadata(&self) -> &str {
        &self.contents.metadata
    }

    /// The server's parameters, for [`Inputs`](crate::Inputs).
    pub fn server_signature(&self) -> &Signature {
        &self.server
    }

    /// One client's parameters.
    pub fn client_signature(&self) -> &Signature {
        &self.client
    }

    /// Runs the program on the server's `inputs` and on `clients`, and gives the server's results.
    pub fn run(
        &self,
        inputs: &[impl Input],
        clients: &dyn Clients,
        run: Run,
    ) -> Result<(Vec<Tensor>, Report)> {
        self.server.check_tensors(inputs)?;
        let inputs: Vec<_> = inputs.iter().filter_map(Input::tensor).map(Argument::from).collect();
        let (results, report) = crate::Error::catch_panic(|| Driver::run(self, &inputs, clients, run))?;
        let owned = |result| match result {
            Argument::Shared(tensor) => Arc::try_unwrap(tensor).or_else(|tensor| tensor.view().to_tensor()),
            Argument::Borrowed(view) => view.to_tensor(),
        };
        Ok((results.into_iter().map(owned).collect::<Result<_, _>>()?, report))
    }

    /// Does a [`Remote`](super::Remote) worker's part, on one core. `clients` are just those at `positions`
    /// of the cohort.
    pub fn run_block(&self, job: &[u8], positions: &[usize], clients: &dyn Clients) -> Result<Vec<u8>> {
        if clients.count() != positions.len() {
            return Err(Error::Arguments(format!(
                "the block has {} clients, but was given {}",
                positions.len(),
                clients.count()
            )));
        }
        crate::Error::catch_panic(|| {
            Ok(engine::run_block(&Job::from_bytes(self, job)?, clients, positions)?.to_bytes())
        })
    }
}

fn signature(form: &Form, placement: Placement) -> Signature {
    let ports = Form::placed(&form.parameters, placement);
    let main = Builder::new(ports.clone().map(|port| port.ty.clone())).finish(&[]);
    let names = ports.map(|port| Some(port.name.as_str().into())).collect();
    Signature::of(&ir::Module { name: String::new(), main, donations: Vec::new() }, names)
}

fn write(contents: &Contents) -> Result<Vec<u8>, hlox_store::Error> {
    let mut writer = Writer::new(FORMAT);
    writer.add("plan", serde_json::to_vec(contents).expect("every key is a string"));
    for main in contents.form.functions.iter().cloned() {
        writer.module("function", &ir::Module { name: String::new(), main, donations: Vec::new() })?;
    }
    Ok(writer.to_bytes())
}

fn read(bytes: &SharedBytes) -> Result<Contents, hlox_store::Error> {
    let file = Container::open(FORMAT, bytes)?;
    let mut contents: Contents =
        serde_json::from_slice(file.section("plan")?).map_err(|error| file.damaged(error))?;
    let functions = file.sections("function").map(|section| Ok(file.read_module(section)?.main));
    contents.form.functions = functions.collect::<Result<_, _>>()?;
    contents.form.verify().map_err(|cause| file.damaged(cause))?;
    Ok(contents)
}
