//! Which array of a file belongs to which parameter.
//!
//! Every library spells the path to a weight in its own way, so names are compared as lists of
//! words: `params['h'][0].bias`, `params.h.0.bias` and `params/h/0/bias` are the same.

use std::collections::HashMap;

use crate::{Error, Parameter, TensorFile};

pub fn path(name: &str) -> Vec<&str> {
    // HLO text without metadata has `params__h___0___bias__`.
    if name.ends_with("__") && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return name.split("__").map(|word| word.trim_matches('_')).filter(|word| !word.is_empty()).collect();
    }
    name.split(['[', ']', '\'', '"', '.', '/']).filter(|word| !word.is_empty()).collect()
}

/// What a file may call a parameter, best first. A file of one argument leaves out that argument's
/// name, or the `scope` that it is loaded into; Flax adds `params` before a path, or `value` after it.
fn spellings<'a>(path: &'a [&'a str], scope: usize) -> impl Iterator<Item = &'a [&'a str]> {
    let argument = if matches!(path, ["args" | "kwargs", ..]) { 2 } else { 1 };
    let inside = path.get(argument..).unwrap_or_default();
    let scoped = path.get(scope..).filter(|_| scope > 0);
    let paths = scoped.into_iter().chain([path, inside]).chain(inside.strip_prefix(&["params"]));
    paths
        .flat_map(|path| [Some(path), path.strip_suffix(&["value"])])
        .flatten()
        .filter(|path| !path.is_empty())
}

/// For each parameter, the number of its array if the file has one. `scope` counts the words that
/// all the parameters begin with.
pub fn assign(
    parameters: &[&Parameter],
    scope: usize,
    file: &TensorFile,
) -> Result<Vec<Option<usize>>, Error> {
    let count = parameters.len();
    if let Some(extra) =
        [format!("in{count}"), format!("arr_{count}")].iter().find(|name| file.number_of(name).is_some())
        && (extra.starts_with("in") || file.number_of("in0").is_none())
    {
        return Err(file.error(format!("there is an array {extra}, but the program takes only {count}")));
    }
    let mut by_path = HashMap::<_, Vec<_>>::new();
    file.names()
        .iter()
        .enumerate()
        .for_each(|(number, name)| by_path.entry(path(name)).or_default().push(number));
    let by_name = |name: &str| {
        let path = path(name);
        match spellings(&path, scope).find_map(|spelling| by_path.get(spelling)).map(Vec::as_slice) {
            Some(&[first, second, ..]) => file.number_of(name).map(Some).ok_or_else(|| {
                let [first, second] = [first, second].map(|number| &file.names()[number]);
                file.error(format!("both `{first}` and `{second}` could be the parameter `{name}`"))
            }),
            found => Ok(found.map(|numbers| numbers[0])),
        }
    };
    let mut owners = vec![None; file.names().len()];
    let assign_one = |(place, &parameter): (usize, &&Parameter)| {
        let number = match (file.number_of(&format!("in{place}")), &parameter.name) {
            (None, Some(name)) => by_name(name)?,
            (numbered, _) => numbered,
        };
        let Some(number) = number.or_else(|| file.number_of(&format!("arr_{place}"))) else {
            return Ok(None);
        };
        match owners[number].replace(parameter.label()) {
            None => Ok(Some(number)),
            Some(other) => Err(file.error(format!(
                "`{}` could be {other} or {}; say which argument the file is for",
                file.names()[number],
                parameter.label()
            ))),
        }
    };
    parameters.iter().enumerate().map(assign_one).collect()
}

/// The first few of `items`.
pub fn sample(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<_> = items.by_ref().take(6).map(|item| format!("`{:.100}`", item.as_ref())).collect();
    shown.extend(items.next().map(|_| "...".into()));
    shown.join(", ")
}
