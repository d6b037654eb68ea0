//! The flags that several commands share: the compiler's options, and what runs a program.

use clap::{Args, ValueEnum};
use hlox::{Compiler, Input, OPTIONS, Tensor};

use crate::inputs::Source;

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// This machine's processor
    Cpu,
    /// The first NVIDIA GPU; CUDA_VISIBLE_DEVICES chooses another
    Cuda,
}

/// The compiler's options.
#[derive(Args)]
pub struct Settings {
    /// What runs the program
    #[arg(long, default_value = "cpu")]
    target: Target,
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    #[arg(help = "Set a compiler option; --help lists them", long_help = describe_options())]
    set: Vec<(String, String)>,
    /// Do not fold constants, so that every kernel runs
    #[arg(long)]
    no_fold: bool,
}

impl Settings {
    /// A compiler whose programs' checks and probes take effect.
    pub fn compiler(&self) -> Result<Compiler, hlox::Error> {
        let (mut compiler, checks) = (Compiler::new(), hlox_interp::checks::Checks::new());
        compiler.host_functions(move |op, operands| checks.resolve(op, operands));
        compiler.target(match self.target {
            Target::Cpu => hlox::Target::Cpu,
            Target::Cuda => hlox::Target::Cuda(0),
        });
        for (name, value) in &self.set {
            compiler.set(name, value)?;
        }
        compiler.options_mut().fold &= !self.no_fold;
        Ok(compiler)
    }
}

fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

fn describe_options() -> String {
    let options = OPTIONS.iter().map(|option| {
        let values = option.values();
        let values = if values.len() > 4 { "...".to_owned() } else { values.join("|") };
        format!("\n  {}={values}\n      {}", option.name, option.description)
    });
    format!("Set a compiler option:{}", options.collect::<String>())
}

/// What runs a program.
#[derive(Args)]
pub struct Engine {
    /// Use the slow reference interpreter instead of compiling
    #[arg(long)]
    interpret: bool,
    #[command(flatten)]
    pub settings: Settings,
}

impl Engine {
    pub fn run(&self, source: &Source, inputs: &[impl Input]) -> Result<Vec<Tensor>, hlox::Error> {
        let compiler = self.settings.compiler()?;
        if self.interpret {
            compiler.interpret(&source.module()?, inputs)
        } else {
            source.executable(&compiler)?.run(inputs)
        }
    }
}
