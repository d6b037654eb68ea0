//! What a module says of its devices, in any of three spellings: Shardy's ops, the custom calls that
//! stand for them in HLO, and the custom calls of XLA's older partitioner, GSPMD.
//!
//! All become the marks of `hlox_spmd`, which then makes an ordinary program of the module.

use hlox_ir::{Dims, Module, Value, Values};
use hlox_spmd::{Axes, Axis, Boundary, Grid, Hint, Mark, Marks, Meshes, Placement, Sharding};

use super::build::Build;
use super::{Importer, Site, control};
use crate::error::{Result, bail, ensure, error};
use crate::syntax::{Attr, Block, Entry, Operation, find};

/// How the functions that each device runs are named, where they are not regions of an op.
const MANUAL_BODIES: [&[u8]; 2] = [b"shmap_body", b"xla.sdy.manual_computation_body"];

/// What is known of the devices of a module that has several.
pub struct Devices {
    grid: Grid,
    meshes: Meshes,
    has_meshes: bool,
    marks: Marks,
    /// The manual axes that the latest custom call named, for the call that follows it.
    entered: Option<Axes>,
}

fn spelling(attribute: &Attr) -> Result<&str> {
    if let Attr::Opaque(spelling) = attribute { Ok(spelling) } else { attribute.as_str() }
}

fn spelt<'a>(attributes: &'a [Entry], name: &str) -> Result<Option<&'a str>> {
    let in_hlo = || find(attributes, "mhlo.frontend_attributes")?.field(name).ok();
    find(attributes, name).or_else(in_hlo).map(spelling).transpose()
}

fn required<'a>(attributes: &'a [Entry], name: &str) -> Result<&'a str> {
    spelt(attributes, name)?.ok_or_else(|| error!("the attribute {name} is missing"))
}

fn dictionaries<'a>(function: &'a Operation, name: &str) -> Result<Vec<&'a [Entry]>> {
    find(&function.attributes, name)
        .map_or(Ok(&[][..]), Attr::as_list)?
        .iter()
        .map(Attr::as_dictionary)
        .collect()
}

impl Devices {
    /// `None` for one device, on which shardings mean nothing.
    pub fn find(importer: &Importer, entry: &Operation) -> Result<Option<Self>> {
        let header = importer.program.top.first().map_or(&[][..], |module| &module.attributes);
        let count = |name| find(header, name).map_or(Ok(1), Attr::as_size);
        let (replicas, mut partitions) = (count("mhlo.num_replicas")?, count("mhlo.num_partitions")?);
        let mut meshes = Meshes::default();
        for (name, symbol) in &importer.symbols {
            if importer.program.name_of(symbol) == "sdy.mesh" {
                meshes.declare(&String::from_utf8_lossy(name), required(&symbol.attributes, "mesh")?)?;
            }
        }
        let has_meshes = meshes.devices().is_some();
        spelt(header, "xla.sdy.meshes")?.map_or(Ok(()), |all| meshes.declare_all(all))?;
        // HLO that has not been compiled leaves the number to its shardings.
        if partitions == 1 {
            let ops = entry.regions.iter().flat_map(|body| &body.operations).map(|op| &op.attributes[..]);
            let sharding = |attributes| spelling(find(attributes, "mhlo.sharding")?).ok();
            let mut shardings = dictionaries(entry, "arg_attrs")?.into_iter().chain(ops).filter_map(sharding);
            partitions =
                meshes.devices().or_else(|| shardings.find_map(hlox_spmd::xla_device_count)).unwrap_or(1);
        }
        let grid = Grid::new(replicas, partitions)?;
        Ok((grid.devices() > 1).then(|| Self {
            grid,
            meshes,
            has_meshes,
            marks: Marks::new(partitions),
            entered: None,
        }))
    }

    /// `parameters` pairs positions with attributes. A module that shards nothing, but whose devices
    /// meet, is the program of each. Any other is a program on global arrays.
    pub fn place(
        self,
        module: &Module,
        entry: &Operation,
        parameters: &[(usize, &Attr)],
    ) -> Result<Option<(Module, Placement)>> {
        let has_shardings = self.has_meshes || !self.marks.is_empty();
        if !has_shardings && hlox_spmd::depends_on_devices(module) {
            return Ok(Some(hlox_spmd::replicate(module, self.grid)?));
        }
        if self.grid.devices() > self.marks.devices() {
            ensure!(!has_shardings, "a module with shardings must have one replica");
            return Ok(None);
        }
        let mut boundary =
            Boundary { parameters: vec![None; module.main.parameters().len()], results: Vec::new() };
        for &(position, attributes) in parameters {
            boundary.parameters[position] = self.hint(attributes.as_dictionary()?)?;
        }
        let mut results = dictionaries(entry, "res_attrs")?;
        // A tuple's attributes are not those of its arrays.
        if results.len() != module.main.results().len() {
            results.clear();
        }
        boundary.results = results.iter().map(|own| self.hint(own)).collect::<Result<_>>()?;
        let (module, mut placement) = hlox_spmd::globalize(module, &self.marks, &boundary)?;
        for (tiling, attributes) in placement.results.iter_mut().zip(results) {
            tiling.memory_kind = spelt(attributes, "mhlo.memory_kind")?.map(Into::into);
        }
        Ok(Some((module, placement)))
    }

    fn shardings(&self, spelling: &str) -> Result<Vec<Hint>> {
        Ok(self.meshes.shardings(spelling, self.marks.devices())?)
    }

    /// The sharding among the attributes of an op, a parameter or a result.
    fn hint(&self, attributes: &[Entry]) -> Result<Option<Hint>> {
        for name in ["sharding", "sdy.sharding", "xla.sdy.sharding"] {
            if let Some(spelling) = spelt(attributes, name)? {
                return Ok(self.shardings(spelling)?.pop());
            }
        }
        Ok(self.xla_sharding(attributes)?.map(|(hint, _)| hint))
    }

    fn xla_sharding(&self, attributes: &[Entry]) -> Result<Option<(Hint, Axes)>> {
        let Some(spelling) = spelt(attributes, "mhlo.sharding")? else { return Ok(None) };
        let (mut hint, manual) = hlox_spmd::xla_sharding(spelling, self.marks.devices())?;
        let config = find(attributes, "backend_config").and_then(|config| config.as_str().ok());
        if let Some(dims) = config.and_then(|config| config.strip_prefix("unspecified_dims=[")) {
            hint.open = dims.split([',', ']']).filter_map(|dim| dim.parse().ok()).collect::<Dims>();
        }
        Ok(Some((hint, manual)))
    }

    /// The manual axes of an op, and its shardings. `prefix` is that of its attributes' names.
    fn manual(&self, site: &Site, prefix: &str) -> Result<(Axes, [Vec<Hint>; 2])> {
        let attributes = &site.operation.attributes;
        let list = |name| spelt(attributes, &format!("{prefix}{name}")).map(|list| list.unwrap_or("[]"));
        let (ins, outs) = (list("in_shardings")?, list("out_shardings")?);
        let axes = required(attributes, &format!("{prefix}manual_axes"))?;
        let axes = self.meshes.manual_axes(axes, &[ins, outs].concat(), self.marks.devices())?;
        Ok((axes, [self.shardings(ins)?, self.shardings(outs)?]))
    }
}

impl<'p> Importer<'p> {
    fn several(&mut self) -> &mut Devices {
        self.devices.as_mut().expect("only modules for several devices have marks")
    }

    fn mark(&mut self, mark: Mark, value: Value) -> Result<Value> {
        let ty = self.scope.builder.type_of(value);
        // Nothing can be learnt of a scalar, and the importer may need to see its value.
        if ty.rank() == 0 && matches!(mark, Mark::Hint(_)) {
            return Ok(value);
        }
        let op = self.several().marks.on_array(mark, &ty)?;
        self.scope.builder.one(op, &[value])
    }

    fn mark_of(&self, value: Value) -> Option<&Mark> {
        self.devices.as_ref()?.marks.get(&self.scope.builder.producer(value)?.op)
    }

    fn enter(&mut self, values: &[Value], hints: Vec<Hint>, axes: &Axes) -> Result<Values> {
        ensure!(values.len() == hints.len(), "each operand needs one sharding");
        let enter = |(&value, hint): (&Value, Hint)| {
            let manual = Mark::Enter(hint.sharding.restricted(axes));
            let hinted = self.mark(Mark::Hint(hint), value)?;
            self.mark(manual, hinted)
        };
        values.iter().zip(hints).map(enter).collect()
    }

    fn leave(&mut self, values: &[Value], hints: Vec<Hint>, axes: &Axes) -> Result<Values> {
        ensure!(values.len() == hints.len(), "each result needs one sharding");
        let leave = |(&value, hint): (&Value, Hint)| {
            let whole = self.mark(Mark::Leave(hint.sharding.restricted(axes)), value)?;
            self.mark(Mark::Hint(hint), whole)
        };
        values.iter().zip(hints).map(leave).collect()
    }

    /// The body is told the values of known scalars, since they may be symbolic sizes.
    fn call_manually(&mut self, axes: Axes, body: &'p Block, operands: &[Value]) -> Result<Values> {
        let mut size = |&operand: &Value| {
            let source = self.scope.builder.producer(operand)?.operands.first().copied()?;
            (self.specializing && self.scope.builder.ty(source).rank() == 0).then(|| self.known(source))?
        };
        let sizes: Vec<_> = operands.iter().map(&mut size).collect();
        let body = self.specialized(body, &Vec::from_iter(self.types_of(operands).into_iter().zip(sizes)))?;
        let op = self.several().marks.manual(axes, body);
        Ok(self.scope.builder.add(op, operands)?)
    }
}

pub fn constraint<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let hint =
        importer.devices.as_ref().map(|devices| devices.hint(&site.operation.attributes)).transpose()?;
    match (hint.flatten(), &site.operands[..]) {
        (Some(hint), &[operand]) => Ok([importer.mark(Mark::Hint(hint), operand)?].into_iter().collect()),
        _ => Ok(site.operands.clone()),
    }
}

pub fn group<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    if importer.devices.is_some() {
        let [operand] = site.exactly()?;
        importer.mark(Mark::Group(site.get("group_id", Attr::as_integer)?), operand)?;
    }
    Ok(Values::new())
}

pub fn manual_computation<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    // On one device, the part of an array that the body sees is the whole.
    let Some(devices) = &importer.devices else { return control::in_place(importer, site) };
    let ((axes, [ins, outs]), [body]) = (devices.manual(site, "")?, site.regions()?);
    let parts = importer.enter(&site.operands, ins, &axes)?;
    let parts = importer.call_manually(axes.clone(), body, &parts)?;
    importer.leave(&parts, outs, &axes)
}

/// The results of a call, if each device makes it.
pub fn manual_call<'p>(
    importer: &mut Importer<'p>,
    callee: &[u8],
    operands: &[Value],
) -> Result<Option<Values>> {
    let is_entered =
        operands.iter().any(|&operand| matches!(importer.mark_of(operand), Some(Mark::Enter(_))));
    let Some(devices) = &mut importer.devices else { return Ok(None) };
    if !is_entered && !MANUAL_BODIES.iter().any(|name| callee.starts_with(name)) {
        return Ok(None);
    }
    let axes = devices.entered.take().unwrap_or_else(|| [Axis::of_devices(devices.marks.devices())].into());
    importer.call_manually(axes, importer.function_body(importer.symbol(callee)?)?, operands).map(Some)
}

/// A custom call that only says where or how its operands are stored.
pub fn marker<'p>(importer: &mut Importer<'p>, site: &Site<'p>, target: &str) -> Result<Values> {
    let Some(devices) = &mut importer.devices else { return Ok(site.operands.clone()) };
    let mark = match target {
        "Sharding" | "xla.sdy.FuncResultSharding" => return constraint(importer, site),
        "xla.sdy.GlobalToLocalShape" => {
            let (axes, [ins, _]) = devices.manual(site, "xla.sdy.")?;
            devices.entered = Some(axes.clone());
            return importer.enter(&site.operands, ins, &axes);
        }
        "xla.sdy.LocalToGlobalShape" => {
            let (axes, [_, outs]) = devices.manual(site, "xla.sdy.")?;
            return importer.leave(&site.operands, outs, &axes);
        }
        "SPMDFullToShardShape" => {
            devices.entered = devices.xla_sharding(&site.operation.attributes)?.map(|(_, manual)| manual);
            match importer.mark_of(site.exactly::<1>()?[0]) {
                Some(Mark::Hint(hint)) => Mark::Enter(hint.sharding.clone()),
                _ => Mark::Enter(Sharding::new(Vec::new())),
            }
        }
        "SPMDShardToFullShape" => match devices.xla_sharding(&site.operation.attributes)? {
            Some((hint, _)) => Mark::Leave(hint.sharding),
            None => bail!("the sharding is missing"),
        },
        _ => return Ok(site.operands.clone()),
    };
    let is_leaving = matches!(mark, Mark::Leave(_));
    let result = importer.mark(mark, site.exactly::<1>()?[0])?;
    let mut results = site.clone();
    results.operands[0] = result;
    if is_leaving { constraint(importer, &results) } else { Ok(results.operands) }
}
