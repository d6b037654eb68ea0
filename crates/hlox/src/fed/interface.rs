//! Which of a program's parameters are the clients', and what everything is called.

use std::collections::HashSet;

use hlox_federated::map_reduce;

use super::{Error, Form, Placement, Port, Result};
use crate::compiler::isolated;
use crate::inputs::names;
use crate::{Module, Parameter};

/// What a module does not say of itself.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// The name and placement of each parameter. A client parameter has the clients on axis 0.
    pub parameters: Vec<(String, Placement)>,
    /// The names of the results. Without them they are `result0`, `result1` and so on.
    pub results: Vec<String>,
    /// More stages than this are an error.
    pub max_stages: Option<usize>,
    /// Any text to keep with the plan.
    pub metadata: String,
}

impl Interface {
    /// Takes the module's own names, or else `arg0`, `arg1` and so on. Each of `client_args` is a position,
    /// or a name that covers the parameters inside it, as `data` does `data['x']`.
    pub fn of(module: &Module, client_args: &[impl AsRef<str>]) -> Result<Self> {
        let name = |Parameter { name, position, .. }| name.unwrap_or_else(|| format!("arg{position}"));
        let mut parameters: Vec<_> =
            module.signature().named_parameters().map(|it| (name(it), Placement::Server)).collect();
        for wanted in client_args.iter().map(AsRef::as_ref) {
            let covers = |&position: &usize| {
                wanted.parse() == Ok(position)
                    || names::path(&parameters[position].0).starts_with(&names::path(wanted))
            };
            let covered: Vec<_> = (0..parameters.len()).filter(covers).collect();
            if covered.is_empty() || wanted.is_empty() {
                let known = names::sample(parameters.iter().map(|(name, _)| name));
                return Err(Error::Arguments(format!(
                    "there is no parameter `{wanted}`; the program has {known}"
                )));
            }
            covered.into_iter().for_each(|position| parameters[position].1 = Placement::Clients);
        }
        Ok(Self { parameters, ..Self::default() })
    }

    /// The form of `module`. If `other` cannot be split, the program is for the one size.
    pub(super) fn split(&self, module: &Module, other: Option<&Module>) -> Result<Form> {
        let placements: Vec<_> = self.parameters.iter().map(|&(_, placement)| placement).collect();
        let split =
            |module: &Module| isolated(|| Ok(map_reduce(&module.ir().main, &placements, self.max_stages)));
        let mut form = split(module)??;
        if let Some(Ok(other)) = other.map(split).transpose()? {
            form.generalize(&other);
        }
        rename(&mut form.parameters, self.parameters.iter().map(|(name, _)| name).collect(), "parameter")?;
        rename(&mut form.results, self.results.iter().collect(), "result")?;
        Ok(form)
    }
}

fn rename(ports: &mut [Port], names: Vec<&String>, role: &str) -> Result<()> {
    if !names.is_empty() && names.len() != ports.len() {
        return Err(Error::Arguments(format!(
            "the program has {} {role}s, but {} are named",
            ports.len(),
            names.len()
        )));
    }
    let mut seen = HashSet::new();
    for (port, name) in ports.iter_mut().zip(names) {
        if !seen.insert(name) {
            return Err(Error::Arguments(format!("two {role}s are called `{name}`")));
        }
        port.name.clone_from(name);
    }
    Ok(())
}
