//! The machine code of a plan's functions, made when it is first needed.

use std::collections::HashMap;
use std::sync::OnceLock;

use hlox_federated::{Code, Form, Stage, inline};

use super::Result;
use crate::ir::{self, Builder, Region};
use crate::{Argument, Compiler, Executable, Module};

pub(super) fn bytes_of<'a>(argument: &'a Argument) -> &'a [u8] {
    match argument {
        Argument::Shared(tensor) => tensor.bytes(),
        Argument::Borrowed(view) => view.bytes(),
    }
}

/// Something to compile.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Unit {
    /// A function, but for the results that are its parameters.
    Server(usize),
    /// `(A, shared, work's parameters) -> (A, client results)`
    Step { work: usize, accumulate: usize, shared: usize },
    /// `(A, shared, another A) -> A`
    Merge { merge: usize, shared: usize },
}

impl Unit {
    fn step(stage: &Stage) -> Self {
        Self::Step { work: stage.work.0, accumulate: stage.accumulate.0, shared: stage.shared }
    }

    fn merge(stage: &Stage) -> Self {
        Self::Merge { merge: stage.merge.0, shared: stage.shared }
    }

    fn of_stage(stage: &Stage) -> [Self; 6] {
        let [prepare, zero, report, update] =
            [stage.prepare, stage.zero, stage.report, stage.update].map(|code| Self::Server(code.0));
        [prepare, zero, Self::step(stage), Self::merge(stage), report, update]
    }

    fn module(self, functions: &[Region]) -> Result<Module> {
        let (main, state) = match self {
            Self::Server(code) => (without_forwarded_results(&functions[code])?, 0),
            Self::Step { work, accumulate, shared } => {
                fold_in_place(&functions[accumulate], shared, Some(&functions[work]))?
            }
            Self::Merge { merge, shared } => fold_in_place(&functions[merge], shared, None)?,
        };
        Ok(ir::Module { name: "phase".into(), main, donations: (0..state).zip(0..).collect() }.into())
    }
}

fn without_forwarded_results(function: &Region) -> Result<Region> {
    let mut builder = Builder::new(function.parameter_types().to_vec());
    let parameters: Vec<_> = builder.parameters().collect();
    let mut results = inline(&mut builder, function, &parameters)?;
    results.retain(|result| builder.producer(*result).is_some());
    Ok(builder.finish(&results))
}

/// `fold` with `A` first, and the length of `A`. Its other values come from `source` if there is one, whose
/// remaining results follow `A`.
fn fold_in_place(fold: &Region, shared: usize, source: Option<&Region>) -> Result<(Region, usize)> {
    let state = fold.results().len();
    let (fixed, others) = fold.parameter_types().split_at(shared + state);
    let mut builder = Builder::new(
        [&fixed[shared..], &fixed[..shared], source.map_or(others, |source| source.parameter_types())]
            .concat(),
    );
    let parameters: Vec<_> = builder.parameters().collect();
    let (front, rest) = parameters.split_at(fixed.len());
    let values = source.map_or(Ok(rest.into()), |source| inline(&mut builder, source, rest))?;
    let (folded, remaining) = values.split_at(others.len());
    let results = inline(&mut builder, fold, &[&front[state..], &front[..state], folded].concat())?;
    Ok((builder.finish(&[&results, remaining].concat()), state))
}

/// Stages that share a function share its code.
pub(super) struct Library {
    compiler: Compiler,
    functions: Vec<Region>,
    executables: HashMap<Unit, OnceLock<Executable>>,
}

impl Library {
    pub fn new(compiler: &Compiler, form: &Form) -> Self {
        let units =
            form.stages.iter().flat_map(Unit::of_stage).chain((0..form.functions.len()).map(Unit::Server));
        let executables = units.map(|unit| (unit, OnceLock::new())).collect();
        Self { compiler: compiler.clone(), functions: form.functions.clone(), executables }
    }

    fn executable(&self, unit: Unit) -> Result<&Executable> {
        let cell = &self.executables[&unit];
        if let Some(executable) = cell.get() {
            return Ok(executable);
        }
        let executable = self.compiler.compile(&unit.module(&self.functions)?)?;
        Ok(cell.get_or_init(|| executable))
    }

    pub fn compile_stage(&self, stage: &Stage) -> Result<()> {
        Unit::of_stage(stage).into_iter().try_for_each(|unit| self.executable(unit).map(drop))
    }

    /// One client's `work` and `accumulate`: `(A, shared, work's parameters) -> (A, client results)`, in place.
    pub fn step(&self, stage: &Stage) -> Result<&Executable> {
        self.executable(Unit::step(stage))
    }

    /// `(A, shared, another A) -> A`, in place.
    pub fn merge(&self, stage: &Stage) -> Result<&Executable> {
        self.executable(Unit::merge(stage))
    }

    /// Runs one of the server's functions. A parameter that it returns is shared, not copied.
    pub fn call<'a>(&self, code: Code, arguments: &[Argument<'a>]) -> Result<Vec<Argument<'a>>> {
        let mut computed =
            self.executable(Unit::Server(code.0))?.run(arguments)?.into_iter().map(Argument::from);
        let result = |result: &ir::Value| arguments.get(result.number()).cloned().or_else(|| computed.next());
        Ok(self.functions[code.0].results().iter().filter_map(result).collect())
    }
}
