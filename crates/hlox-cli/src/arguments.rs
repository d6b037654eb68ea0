//! The command line and its help.

use std::path::PathBuf;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

use crate::inputs::Program;
use crate::settings::{Engine, Settings};

#[derive(Parser)]
#[command(name = "hlox", bin_name = "hlox", version, about = "A tensor compiler for StableHLO programs")]
#[command(after_help = "Examples:
  hlox run model.mlir --input weights.safetensors x.npy --output out.npz
  hlox compile model.mlir --output model.hlox
  hlox bench model.hlox
  hlox check tests/

A program is StableHLO text or bytecode, a serialised jax.export, HLO text or a saved executable.
`-` stands for standard input or output.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

impl Arguments {
    pub fn completions(shell: Shell) -> String {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Self::command(), "hlox", &mut script);
        String::from_utf8_lossy(&script).into()
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program on arrays from files
    #[command(after_help = "Examples:
  hlox run model.mlir --input x.npy w.npy --output out.npz
  hlox run model.hlox --input weights.safetensors tokens=prompt.npy
  hlox run model.mlirbc --input arguments.npz --interpret")]
    Run(Run),
    /// Measure a program's compile time, run time and memory, on given or random inputs
    #[command(after_help = "Examples:
  hlox bench model.mlir
  hlox bench model.hlox --input arguments.npz --json")]
    Bench(Bench),
    /// Write a page that shows where a program spends its time and memory
    #[command(after_help = "Examples:
  hlox explain model.mlir -o report.html
  hlox explain model.mlir --input arguments.npz -o report.html")]
    Explain(crate::explain::Explain),
    /// Run self-checking StableHLO files, and name the cases that fail
    #[command(after_help = "Examples:
  hlox check add.mlir multiply.mlir
  hlox check --no-fold tests/")]
    Check(Check),
    /// Count, split and run federated programs
    #[command(subcommand)]
    Fed(crate::fed::Command),
    /// Run graph passes, and print the result as StableHLO
    #[command(after_help = "Examples:
  hlox opt model.mlir
  hlox opt model.mlir --passes cse,dedupe --stats
  hlox opt --list-passes")]
    Opt(Opt),
    /// Save a program as an executable, or print a stage of its compilation
    #[command(after_help = "Examples:
  hlox compile model.mlir --output model.hlox
  hlox compile model.exported --size batch=8 --output model.hlox
  hlox compile model.mlir --emit kernel
  hlox compile model.mlir --emit graph --set shuffle-inputs=always")]
    Compile(Compile),
    /// Print a script that completes hlox's commands in a shell
    #[command(after_help = "Examples:
  source <(hlox completions bash)
  hlox completions fish > ~/.config/fish/completions/hlox.fish")]
    Completions { shell: Shell },
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub program: Program,
    /// Write the results as out0, out1, ... to this .npz, .safetensors or .npy file, instead of printing them
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub program: Program,
    /// How long to keep running it
    #[arg(long, value_name = "N", default_value_t = 500)]
    pub milliseconds: u64,
    /// Print the figures as JSON, in seconds and bytes
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Check {
    /// Programs, or folders to search for .mlir and .mlirbc files
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// How many files to run at once [default: the number of threads]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Name each case on standard error as it starts
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub engine: Engine,
}

#[derive(Args)]
pub struct Opt {
    /// The program
    #[arg(required_unless_present = "list_passes")]
    pub file: Option<PathBuf>,
    /// Run these passes in turn and no others, instead of the default pipeline
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub passes: Option<Vec<String>>,
    /// Describe the passes
    #[arg(long, exclusive = true)]
    pub list_passes: bool,
    /// Print each pass's time and number of rewrites on standard error
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub program: Program,
    /// Save the executable in this file, or with --emit the text
    #[arg(short, long, value_name = "MODEL.hlox")]
    pub output: Option<PathBuf>,
    /// The stage to print [default without --output: asm]
    #[arg(long, value_name = "STAGE")]
    pub emit: Option<Stage>,
    /// The oldest GPU that --emit ptx is for
    #[arg(long, value_name = "sm_NN", value_parser = capability, default_value = "sm_80")]
    pub arch: u32,
    /// Print what the passes and the back end did on standard error
    #[arg(long)]
    pub stats: bool,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    /// The optimised graph, as StableHLO
    Graph,
    /// The fused loop nests and their buffers
    Plan,
    /// The optimised kernel IR
    Kernel,
    /// The machine code
    Asm,
    /// The code for NVIDIA GPUs; it needs none
    Ptx,
}

fn capability(text: &str) -> Result<u32, &'static str> {
    text.strip_prefix("sm_")
        .and_then(|number| number.parse().ok())
        .ok_or("expected a name such as sm_80 or sm_90")
}
