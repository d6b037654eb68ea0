//! Makes, describes and stores plans.

use hlox::fed::{Error, Interface, Placement, Plan, Port};
use hlox::{Compiler, Module};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Bytes, Status, answer, items, stoppable};
use crate::abi::CText;

#[derive(Deserialize)]
struct Options {
    parameters: Vec<Parameter>,
    #[serde(default)]
    results: Vec<String>,
    max_stages: Option<usize>,
    #[serde(default)]
    metadata: String,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    client: bool,
}

impl From<Options> for Interface {
    fn from(Options { parameters, results, max_stages, metadata }: Options) -> Self {
        let placed =
            |Parameter { name, client }| (name, if client { Placement::Clients } else { Placement::Server });
        Self { parameters: parameters.into_iter().map(placed).collect(), results, max_stages, metadata }
    }
}

/// Answers with the plan that `make` gives. The caller owns it.
fn hand_over(
    plan: &mut *mut Plan,
    out: &mut Bytes,
    make: impl FnOnce(&Compiler) -> Result<Plan, Error>,
) -> Status {
    answer(out, || {
        *plan = Box::into_raw(Box::new(make(Compiler::new().host_functions(crate::callback::resolve))?));
        Ok(Vec::new())
    })
}

/// Splits a module. `other` is the same program for another size of cohort, or is empty. `options` is
/// [`Options`] as JSON.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_fed_compile(
    module: *const u8,
    length: usize,
    other: *const u8,
    other_length: usize,
    options: CText,
    plan: &mut *mut Plan,
    out: &mut Bytes,
) -> Status {
    // SAFETY: the caller promises both arrays.
    let (module, other) = unsafe { (items(module, length), items(other, other_length)) };
    hand_over(plan, out, |compiler| {
        let options: Options = serde_json::from_slice(options.as_encoded_bytes())
            .map_err(|error| Error::Arguments(error.to_string()))?;
        let other = (!other.is_empty()).then(|| Module::parse(other, "program")).transpose()?;
        let (module, interface) = (Module::parse(module, "program")?, Interface::from(options));
        stoppable(|| Plan::compile(compiler, &module, other.as_ref(), &interface))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hlox_fed_load(path: CText, plan: &mut *mut Plan, out: &mut Bytes) -> Status {
    hand_over(plan, out, |compiler| Plan::load(compiler, &*path))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_fed_from_bytes(
    bytes: *const u8,
    length: usize,
    plan: &mut *mut Plan,
    out: &mut Bytes,
) -> Status {
    // SAFETY: the caller promises the array.
    let bytes = unsafe { items(bytes, length) };
    hand_over(plan, out, |compiler| Plan::from_bytes(compiler, bytes.to_vec(), "plan"))
}

#[unsafe(no_mangle)]
extern "C" fn hlox_fed_free(plan: Option<Box<Plan>>) {
    drop(plan);
}

#[unsafe(no_mangle)]
extern "C" fn hlox_fed_save(plan: &Plan, path: CText, out: &mut Bytes) -> Status {
    answer(out, || plan.save(&*path).map(|()| Vec::new()))
}

#[unsafe(no_mangle)]
extern "C" fn hlox_fed_to_bytes(plan: &Plan, out: &mut Bytes) -> Status {
    answer(out, || Ok(plan.bytes().to_vec()))
}

/// Answers with JSON.
#[unsafe(no_mangle)]
extern "C" fn hlox_fed_describe(plan: &Plan, out: &mut Bytes) -> Status {
    let port = |Port { name, placement, ty }: &Port| {
        let client = *placement == Placement::Clients;
        json!({"name": name, "client": client, "element": ty.element.name(), "shape": ty.dims[..]})
    };
    answer(out, || {
        let form = plan.form();
        let description = json!({
            "fingerprint": format!("{:032x}", plan.fingerprint()),
            "cohort": form.cohort,
            "metadata": plan.metadata(),
            "summary": form.to_string(),
            "warnings": form.warnings(),
            "stages": form.stages.len(),
            "parameters": form.parameters.iter().map(port).collect::<Value>(),
            "results": form.results.iter().map(port).collect::<Value>(),
            "intrinsics": plan.intrinsics(&[]).collect::<Vec<_>>(),
        });
        Ok(description.to_string().into_bytes())
    })
}

/// Answers with one function of a stage, as StableHLO text.
#[unsafe(no_mangle)]
extern "C" fn hlox_fed_phase(plan: &Plan, stage: usize, name: CText, out: &mut Bytes) -> Status {
    let name = &*name;
    answer(out, || match plan.phases().nth(stage).into_iter().flatten().find(|(own, _)| name == *own) {
        Some((_, module)) => Ok(module.to_string().into_bytes()),
        None => Err(Error::Arguments(format!("the plan has no phase {name:?} in stage {stage}"))),
    })
}
