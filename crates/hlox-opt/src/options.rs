//! The compiler's options. Each is defined once, in [`OPTIONS`].

use crate::PASSES;
use crate::passes::find_pass;

/// When strided convolutions get their input rearranged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ShuffleInputs {
    #[default]
    Auto,
    Always,
    Never,
}

/// The kind of processor that will run the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Processor {
    #[default]
    Cpu,
    Gpu,
}

/// The settings of one compilation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Follows from the target, so it is not among [`OPTIONS`].
    pub processor: Processor,
    pub fold: bool,
    pub shuffle_inputs: ShuffleInputs,
    /// The names of passes that the default pipeline leaves out.
    pub disabled_passes: Vec<&'static str>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            processor: Processor::Cpu,
            fold: true,
            shuffle_inputs: ShuffleInputs::Auto,
            disabled_passes: Vec::new(),
        }
    }
}

/// A name or value that is not among the valid ones.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown {what} `{given}`; expected one of: {}", valid.join(", "))]
pub struct OptionError {
    what: String,
    given: String,
    valid: Vec<&'static str>,
}

impl OptionError {
    pub(crate) fn new(what: &str, given: &str, valid: impl IntoIterator<Item = &'static str>) -> Self {
        Self { what: what.into(), given: given.into(), valid: valid.into_iter().collect() }
    }
}

/// The definition of one option.
pub struct OptionSpec {
    pub name: &'static str,
    pub description: &'static str,
    domain: Domain,
}

type Setter = fn(&mut Options);

enum Domain {
    /// The default comes first.
    OneOf(&'static [(&'static str, Setter)]),
    OptionalPasses,
}

pub static OPTIONS: &[OptionSpec] = &[
    OptionSpec {
        name: "fold",
        description: "Evaluate small ops on constants while compiling",
        domain: Domain::OneOf(&[
            ("on", |options| options.fold = true),
            ("off", |options| options.fold = false),
        ]),
    },
    OptionSpec {
        name: "shuffle-inputs",
        description: "Rearrange the inputs of strided convolutions over few channels",
        domain: Domain::OneOf(&[
            ("auto", |options| options.shuffle_inputs = ShuffleInputs::Auto),
            ("always", |options| options.shuffle_inputs = ShuffleInputs::Always),
            ("never", |options| options.shuffle_inputs = ShuffleInputs::Never),
        ]),
    },
    OptionSpec {
        name: "disable-passes",
        description: "Passes to leave out of the default pipeline, separated by commas",
        domain: Domain::OptionalPasses,
    },
];

impl OptionSpec {
    /// The valid values, or the valid items of a list.
    pub fn values(&self) -> Vec<&'static str> {
        match self.domain {
            Domain::OneOf(choices) => choices.iter().map(|&(value, _)| value).collect(),
            Domain::OptionalPasses => {
                PASSES.iter().filter(|pass| !pass.required).map(|pass| pass.name).collect()
            }
        }
    }

    fn value(&self, options: &Options) -> String {
        let is_current = |set: Setter| {
            let mut changed = options.clone();
            set(&mut changed);
            changed == *options
        };
        match self.domain {
            Domain::OneOf(choices) => {
                choices.iter().find(|(_, set)| is_current(*set)).map_or("", |choice| choice.0).into()
            }
            Domain::OptionalPasses => options.disabled_passes.join(","),
        }
    }

    fn apply(&self, options: &mut Options, value: &str) -> Result<(), OptionError> {
        let unknown = |given| OptionError::new(&format!("value of {}", self.name), given, self.values());
        match self.domain {
            Domain::OneOf(choices) => {
                let (_, set) =
                    choices.iter().find(|(name, _)| *name == value).ok_or_else(|| unknown(value))?;
                set(options);
            }
            Domain::OptionalPasses => {
                let optional = |name| find_pass(name).ok().filter(|pass| !pass.required);
                let names = value.split(',').map(str::trim).filter(|name| !name.is_empty());
                options.disabled_passes = names
                    .map(|name| optional(name).map(|pass| pass.name).ok_or_else(|| unknown(name)))
                    .collect::<Result<_, _>>()?;
            }
        }
        Ok(())
    }
}

impl Options {
    /// Each option's name and value, as [`Self::set`] takes them.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        OPTIONS.iter().map(|spec| (spec.name, spec.value(self))).collect()
    }

    /// Sets the option called `name` from its value as text.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), OptionError> {
        let spec = OPTIONS.iter().find(|spec| spec.name == name);
        let unknown = || OptionError::new("option", name, OPTIONS.iter().map(|spec| spec.name));
        spec.ok_or_else(unknown)?.apply(self, value)
    }
}
