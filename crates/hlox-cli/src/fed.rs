//! `hlox fed`: counts a federated program's intrinsics, splits it, and runs it on a folder of clients.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use clap::{Args, Subcommand};
use hlox::fed::{self, Clients, Folder, Form, Interface, Kind, Loaded, Placement, Plan, transform};
use hlox::{Compiler, Module, Tensor, TensorFormat};

use crate::failure::{At, Failure};
use crate::settings::Settings;
use crate::{files, inputs, outputs};

#[derive(Subcommand)]
pub enum Command {
    /// Count the intrinsics of a federated program or saved plan
    #[command(after_help = "Examples:
  hlox fed count round.mlir
  hlox fed count round.plan sum aggregate")]
    Count(Count),
    /// Split a federated program into MapReduce stages, and describe or save them
    #[command(after_help = "Examples:
  hlox fed split round.mlir --client-args data --output round.plan
  hlox fed split round.plan --emit work")]
    Split(Split),
    /// Run a saved plan on a folder with a file for each client
    #[command(after_help = "Examples:
  hlox fed run round.plan clients/ --input params.npz --output next.npz
  hlox fed run round.plan clients/ --input params.npz --drop bob --report report.json")]
    Run(Run),
}

#[derive(Args)]
pub struct Count {
    /// A program, or a saved plan
    file: PathBuf,
    /// Print one total for these of broadcast, map, sum, num_clients and aggregate, instead of a table
    #[arg(value_name = "KIND")]
    kinds: Vec<Kind>,
    /// Print each intrinsic and its source line, in program order
    #[arg(long)]
    list: bool,
}

#[derive(Args)]
pub struct Split {
    /// A program, or a saved plan
    file: PathBuf,
    /// The arguments that have the clients on axis 0, by name or position. A name covers all inside it
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    client_args: Vec<String>,
    /// The same program for another number of clients. If its phases agree, the plan takes any number
    #[arg(long, value_name = "FILE")]
    other_size: Option<PathBuf>,
    /// Fail if the program needs more stages
    #[arg(long, value_name = "N")]
    max_stages: Option<usize>,
    /// Save the plan in this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print this phase of each stage as StableHLO, instead of the summary
    #[arg(long, value_name = "PHASE", value_parser = PossibleValuesParser::new(transform::Stage::PHASES))]
    emit: Option<String>,
}

#[derive(Args)]
pub struct Run {
    /// A plan from `plan.save` or `hlox fed split`
    plan: PathBuf,
    /// The clients: one .npz, .safetensors or .npy file each, taken in the order of their names
    folder: Option<PathBuf>,
    /// Files of the server's arguments, as for `hlox run`
    #[arg(short, long, value_name = "[NAME=]FILE", num_args = 1..)]
    input: Vec<PathBuf>,
    /// Write the server's results to this .npz, .safetensors or .npy file, instead of printing them
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write each client's own results to a file in this folder
    #[arg(long, value_name = "FOLDER")]
    client_output: Option<PathBuf>,
    /// Clients to leave out, by file name with or without its extension
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', requires = "folder")]
    drop: Vec<OsString>,
    /// Fail if fewer clients take part
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_clients: usize,
    /// The most cores that run clients [default: all]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// How many clients are folded before a merge [default: a 64th of them, from 1 to 256]
    #[arg(long, value_name = "N")]
    block_size: Option<usize>,
    /// Write the clients used, the times and the bytes sent to this file, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

impl From<fed::Error> for Failure {
    fn from(error: fed::Error) -> Self {
        Self::Message(error.to_string())
    }
}

pub fn execute(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Count(arguments) => count(arguments),
        Command::Split(arguments) => split(arguments),
        Command::Run(arguments) => run(arguments),
    }
}

enum Source {
    Module(Module),
    Plan(Box<Plan>),
}

fn read(path: &Path, compiler: &Compiler) -> Result<Source, Failure> {
    let name = files::name(path);
    let bytes = files::read(path).at(&name)?;
    if Plan::recognises(&bytes) {
        return Ok(Source::Plan(Plan::from_bytes(compiler, bytes, &name)?.into()));
    }
    Module::parse(&bytes, &name).map(Source::Module).map_err(|error| Failure::in_source(error, &bytes))
}

fn count(Count { file, kinds, list }: &Count) -> Result<(), Failure> {
    let found = match read(file, &Compiler::new())? {
        Source::Module(module) => transform::list(&module.ir().main, kinds).at(files::name(file))?,
        Source::Plan(plan) => plan.intrinsics(kinds).cloned().collect(),
    };
    let of_kind =
        |kind: &Kind| format!("{kind:<11} {}\n", found.iter().filter(|found| found.kind == *kind).count());
    let text: String = match (list, kinds.is_empty()) {
        (true, _) => found.iter().map(|found| format!("{:<11} {}\n", found.kind, found.location)).collect(),
        (false, true) => Kind::ALL.iter().map(of_kind).collect(),
        (false, false) => format!("{}\n", found.len()),
    };
    files::print(text)
}

fn split(arguments: &Split) -> Result<(), Failure> {
    let Split { file, client_args, other_size, max_stages, output, emit } = arguments;
    let plan = match read(file, &Compiler::new())? {
        Source::Plan(plan) if client_args.is_empty() && other_size.is_none() && max_stages.is_none() => *plan,
        Source::Plan(_) => {
            return Err("a plan is split already, so only --emit and --output apply").at(files::name(file));
        }
        Source::Module(module) => {
            let other = other_size.as_deref().map(files::read_module).transpose()?;
            let interface = Interface { max_stages: *max_stages, ..Interface::of(&module, client_args)? };
            Plan::compile(&Compiler::new(), &module, other.as_ref(), &interface)?
        }
    };
    if let Some(path) = output {
        files::write_binary(path, |output| output.write_all(plan.bytes()))?;
    }
    match emit {
        None if output.as_deref().is_some_and(files::is_standard_stream) => Ok(()),
        None => files::print(plan.form()),
        Some(phase) => {
            let modules = plan.phases().flatten().filter(|(name, _)| name == phase);
            let texts: Vec<_> = modules
                .enumerate()
                .map(|(stage, (_, module))| format!("// stage {stage}\n{module}"))
                .collect();
            files::print(texts.join("// -----\n"))
        }
    }
}

fn run(arguments: &Run) -> Result<(), Failure> {
    let Source::Plan(plan) = read(&arguments.plan, &arguments.settings.compiler()?)? else {
        return Err("this is a program; `hlox fed split --output` makes a plan of it")
            .at(files::name(&arguments.plan));
    };
    let inputs = inputs::read_inputs(&arguments.input, plan.server_signature())?;
    let folder = arguments.folder.as_ref().map(Folder::open).transpose()?;
    let without_data = plan.form().cohort.filter(|_| plan.client_signature().parameters().is_empty());
    let without_data = without_data.map(|count| Loaded::new(count, |_| Ok(Some(Vec::new()))));
    let clients: &dyn Clients = match (&folder, &without_data) {
        (Some(folder), _) => folder,
        (None, Some(clients)) => clients,
        (None, None) => {
            return Err(Failure::Message("name the folder of the clients' files after the plan".into()));
        }
    };
    plan.form().warnings().iter().for_each(|warning| _ = writeln!(io::stderr(), "warning: {warning}"));
    let file_names = folder.as_ref().map_or(&[][..], Folder::files);
    let destination = client_output(arguments, plan.form())?;
    let mut write_client = |position: usize, results: &[Tensor]| {
        let Some(destination) = destination else { return Ok(()) };
        let path = destination.join(output_name(file_names.get(position), position));
        outputs::write(Some(&path), named(plan.form(), Placement::Clients, results)).map_err(|failure| {
            match failure {
                Failure::Message(message) => fed::Error::Stopped(message.into()),
                _ => fed::Error::Stopped(format!("cannot write {}", path.display()).into()),
            }
        })
    };
    let run = fed::Run {
        workers: arguments.workers.unwrap_or(0),
        block_size: arguments.block_size.unwrap_or(0),
        min_clients: arguments.min_clients,
        drop: &positions(&arguments.drop, file_names)?,
        progress: true,
        on_client: Some(&mut write_client),
        ..fed::Run::default()
    };
    let (results, report) = plan.run(&inputs, clients, run)?;
    // The output comes last: it may replace the round's input, and a failed command gets run again.
    if let Some(path) = &arguments.report {
        let mut json = serde_json::json!(report);
        json["dropped"] = report.dropped.iter().map(|&position| clients.name(position)).collect();
        files::write(path, |output| writeln!(output, "{json:#}"))?;
    }
    outputs::write(arguments.output.as_deref(), named(plan.form(), Placement::Server, &results))
}

fn named<'r>(
    form: &Form,
    placement: Placement,
    results: &'r [Tensor],
) -> impl Iterator<Item = (String, &'r Tensor)> {
    Form::placed(&form.results, placement).map(|port| port.name.clone()).zip(results)
}

/// The positions of the files that `names` stand for.
fn positions(names: &[OsString], files: &[OsString]) -> Result<Vec<usize>, Failure> {
    let mut found: HashMap<&OsStr, Vec<usize>> = names.iter().map(|name| (&**name, Vec::new())).collect();
    for (position, file) in files.iter().enumerate() {
        for name in [file, Path::new(file).file_stem().unwrap_or_default()] {
            found.entry(name).and_modify(|positions| positions.push(position));
        }
    }
    let position = |name: &OsString| match found[&**name][..] {
        [position] => Ok(position),
        [] => Err("there is no such client to drop").at(name.display()),
        _ => Err("several clients have this name; add the extension").at(name.display()),
    };
    names.iter().map(position).collect()
}

/// Makes the folder for the clients' results, if they are wanted.
fn client_output<'a>(arguments: &'a Run, form: &Form) -> Result<Option<&'a Path>, Failure> {
    let Some(path) = &arguments.client_output else {
        if Form::placed(&form.results, Placement::Clients).next().is_some() {
            let note = "the plan also gives each client results, which --client-output would keep";
            _ = writeln!(io::stderr(), "note: {note}");
        }
        return Ok(None);
    };
    let real = fs::create_dir_all(path).and_then(|()| fs::canonicalize(path)).at(path.display())?;
    if arguments.folder.as_ref().and_then(|folder| fs::canonicalize(folder).ok()) == Some(real) {
        return Err("the results would replace the clients' data; choose another folder").at(path.display());
    }
    Ok(Some(path))
}

/// The client's own file name, unless that format holds only one array.
fn output_name(file: Option<&OsString>, position: usize) -> OsString {
    let mut name = file.cloned().unwrap_or_else(|| format!("{position}.npz").into());
    if outputs::format_of(Path::new(&name)) == TensorFormat::Npy {
        name.push(".npz");
    }
    name
}
