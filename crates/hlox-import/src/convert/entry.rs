//! Finds a module's entry function, and which of its arguments the caller gives up.

use std::collections::hash_map::Entry;

use hlox_ir::{Builder, Function, Module, Op, Region, Values};
use hlox_spmd::Placement;
use rustc_hash::FxHashMap;

use super::build::Build;
use super::calls::Callees;
use super::devices::Devices;
use super::{Binding, Importer, Scope, rules};
use crate::error::{Place, Result, bail, ensure, error};
use crate::limits::Fuel;
use crate::symbolic::settle;
use crate::syntax::{Attr, Block, Operation, Program, find};
use crate::{Argument, Imported, Parameter, Sizes};

/// Spells a byte offset of the input for a message.
pub type Position<'a> = &'a dyn Fn(usize) -> Place;

pub fn convert(program: &Program, position: Position, sizes: Sizes) -> Result<Imported> {
    let mut importer = Importer::new(program, position);
    let (name, entry) = importer.find_entry().map_err(|error| error.at(position(0)))?;
    let parameters = importer.parameters(entry).map_err(|error| importer.blame(entry, error))?;
    let is_open =
        parameters.iter().any(|parameter| parameter.sizes.contains(&None)) || program.is_polymorphic();
    let settle = |variables| settle(&parameters, variables).map_err(|error| error.at(position(entry.offset)));
    let arguments = match sizes {
        Sizes::Arguments(arguments) => Some(arguments.to_vec()),
        Sizes::Variables(variables) => Some(settle(variables)?).filter(|_| is_open),
        Sizes::Declared => is_open.then(|| settle(&[])).transpose()?,
    };
    let arguments = arguments.as_deref();
    let (module, placement) =
        importer.module(name, entry, arguments).map_err(|error| importer.blame(entry, error))?;
    let is_taken =
        |position: usize| !arguments.is_some_and(|all| matches!(all[position], Argument::Known(_)));
    let taken = parameters.into_iter().enumerate().filter(|&(position, _)| is_taken(position));
    Ok(Imported { module, placement, parameter_names: taken.map(|(_, parameter)| parameter.name).collect() })
}

pub fn parameters(program: &Program, position: Position) -> Result<Vec<Parameter>> {
    let mut importer = Importer::new(program, position);
    let (_, entry) = importer.find_entry().map_err(|error| error.at(position(0)))?;
    importer.parameters(entry).map_err(|error| importer.blame(entry, error))
}

fn symbol_name(operation: &Operation) -> Option<&[u8]> {
    find(&operation.attributes, "sym_name")?.as_bytes().ok()
}

impl<'p> Importer<'p> {
    fn new(program: &'p Program, position: Position<'p>) -> Self {
        Self {
            program,
            position,
            rules: program.op_names.iter().map(|name| rules::rule(name)).collect(),
            symbols: FxHashMap::default(),
            callees: Callees::default(),
            bindings: vec![Binding::default(); program.types.len()],
            scope: Scope { number: 0, builder: Builder::new([]), known: FxHashMap::default() },
            scope_count: 0,
            op_count: 0,
            fuel: Fuel::new((1 << 17) + 1024 * program.locations.len(), "inlined calls"),
            depth: 0,
            deepest: 0,
            specializing: false,
            devices: None,
            is_quantized: program.types.iter().any(|ty| ty.quantization().is_some()),
        }
    }

    /// The module's name, and `@main` or else the only function.
    fn find_entry(&mut self) -> Result<(String, &'p Operation)> {
        let program = self.program;
        let (name, members) = match &program.top[..] {
            [module] if program.name_of(module) == "builtin.module" && module.regions.len() == 1 => {
                (symbol_name(module), &module.regions[0].operations)
            }
            _ => (None, &program.top),
        };
        for member in members {
            self.declare(member).map_err(|error| self.blame(member, error))?;
        }
        let mut functions = members.iter().filter(|member| program.name_of(member) == "func.func");
        let entry = match (self.symbols.get(&b"main"[..]), functions.next(), functions.next()) {
            (Some(&entry), ..) | (None, Some(entry), None) => entry,
            (None, None, _) => bail!("the module has no function"),
            _ => bail!("the module has several functions, and none is called @main"),
        };
        Ok((String::from_utf8_lossy(name.or(symbol_name(entry)).unwrap_or_default()).into_owned(), entry))
    }

    fn parameters(&self, entry: &'p Operation) -> Result<Vec<Parameter>> {
        let (program, body) = (self.program, self.function_body(entry)?);
        let names = program.parameter_names(self.symbols.values().copied(), body);
        let mut parameters = Vec::new();
        for (id, name) in body.arguments.clone().zip(names) {
            let ty = &program.types[id as usize];
            let name = name.filter(|_| ty.leaf_count() == 1);
            ty.for_each_leaf(&mut |leaf| {
                parameters.push(Parameter::new(
                    leaf.as_tensor()?,
                    name.clone(),
                    program.size_formulas.get(&id),
                ));
                Ok(())
            })?;
        }
        Ok(parameters)
    }

    fn declare(&mut self, member: &'p Operation) -> Result<()> {
        let Some(name) = symbol_name(member) else { bail!("this op cannot stand outside a function") };
        match self.symbols.entry(name) {
            Entry::Occupied(_) => bail!("@{} is defined twice", name.escape_ascii()),
            Entry::Vacant(vacant) => vacant.insert(member),
        };
        Ok(())
    }

    fn module(
        &mut self,
        name: String,
        entry: &'p Operation,
        arguments: Option<&[Argument]>,
    ) -> Result<(Module, Option<Placement>)> {
        let body = self.function_body(entry)?;
        self.devices = Devices::find(self, entry)?;
        let main = match arguments {
            Some(arguments) => self.specialize(body, arguments)?,
            None => self.region(body, self.declared_parameters(body)?, &[])?,
        };
        let attributes = find(&entry.attributes, "arg_attrs").map_or(Ok(&[][..]), Attr::as_list)?;
        let (mut leaf, mut parameter, mut arrays) = (0, 0, Vec::new());
        for (ty, attributes) in self.program.types_of(&body.arguments).iter().zip(attributes) {
            let is_taken =
                |&leaf: &usize| !arguments.is_some_and(|all| matches!(all[leaf], Argument::Known(_)));
            let taken = (leaf..leaf + ty.leaf_count()).filter(is_taken).count();
            if taken == 1 {
                arrays.push((parameter, attributes));
            }
            (leaf, parameter) = (leaf + ty.leaf_count(), parameter + taken);
        }
        let module = Module { name, donations: donations(&main, &arrays)?, main };
        let placed = self.devices.take().map(|devices| devices.place(&module, entry, &arrays)).transpose()?;
        Ok(placed.flatten().map_or((module, None), |(module, placement)| (module, Some(placement))))
    }

    fn specialize(&mut self, body: &'p Block, arguments: &[Argument]) -> Result<Region> {
        self.specializing = true;
        let array = |argument: &Argument| match argument {
            Argument::Array(ty) => Some(ty.check().map(|()| ty.clone())),
            Argument::Known(_) => None,
        };
        let parameters = arguments.iter().filter_map(array).collect::<std::result::Result<_, _>>()?;
        self.region_with(parameters, &[], |importer, parameters| {
            let (mut values, mut parameters) = (Values::new(), parameters.iter().copied());
            for argument in arguments {
                match argument {
                    Argument::Array(_) => values.extend(parameters.next()),
                    Argument::Known(value) => {
                        values.push(importer.scope.builder.one(Op::Constant(value.clone()), &[])?)
                    }
                }
            }
            importer.inline(body, &values)
        })
    }
}

/// Pairs each argument with the result that it names, then each donor with a free result of its size.
fn donations(main: &Function, attributes: &[(usize, &Attr)]) -> Result<Vec<(usize, usize)>> {
    let (parameters, results) = (main.parameter_types(), main.result_types().collect::<Vec<_>>());
    let mut taken = vec![false; results.len()];
    let (mut pairs, mut donors) = (Vec::new(), Vec::new());
    for &(parameter, attributes) in attributes {
        let attributes = attributes.as_dictionary()?;
        if let Some(result) = find(attributes, "tf.aliasing_output") {
            let result = result.as_size()?;
            let taken =
                taken.get_mut(result).ok_or_else(|| error!("there is no result {result} to alias"))?;
            ensure!(
                !std::mem::replace(taken, true) && results[result].bytes() == parameters[parameter].bytes(),
                "result {result} cannot take over the memory of argument {parameter}"
            );
            pairs.push((parameter, result));
        } else if find(attributes, "jax.buffer_donor").map_or(Ok(false), Attr::as_bool)? {
            donors.push(parameter);
        }
    }
    let mut free = FxHashMap::<usize, Vec<usize>>::default();
    for result in (0..results.len()).rev().filter(|&result| !taken[result]) {
        free.entry(results[result].bytes()).or_default().push(result);
    }
    pairs.extend(
        donors
            .into_iter()
            .filter_map(|donor| Some((donor, free.get_mut(&parameters[donor].bytes())?.pop()?))),
    );
    Ok(pairs)
}
