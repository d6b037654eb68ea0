//! Reads shardings as Shardy spells them, by the axes of a named mesh, and as XLA does, by tiles.

use hlox_ir::{BinaryOp, Dims, MAX_RANK, row_major_strides};
use rustc_hash::FxHashMap;

use crate::error::{Result, ensure};
use crate::{Axes, Axis, Error, Hint, Sharding};

/// The rest of a spelling.
struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    /// Starts after any `#sdy.NAME`, at the first bracket.
    fn attribute(text: &'a str) -> Self {
        Self(&text[text.find(['<', '[', '{']).unwrap_or(0)..])
    }

    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn unexpected(&self, expected: &str) -> Error {
        Error(format!("expected {expected} in a sharding, found `{:.30}`", self.0))
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(token)) }
    }

    fn run(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.0.trim_start();
        let run;
        (run, self.0) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        run
    }

    /// A word, or what stands in quotes.
    fn name(&mut self) -> Result<&'a str> {
        if !self.eat("\"") {
            return Ok(self.run(|c| c.is_alphanumeric() || "_.$-".contains(c)));
        }
        let name;
        (name, self.0) = self.0.split_once('"').ok_or_else(|| self.unexpected("a closing quote"))?;
        Ok(name)
    }

    fn number(&mut self) -> Result<usize> {
        self.run(|c| c.is_ascii_digit()).parse().map_err(|_| self.unexpected("a number"))
    }

    /// Items between commas, after the opening bracket.
    fn items<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn numbers(&mut self) -> Result<Vec<usize>> {
        self.expect("[")?;
        self.items("]", Self::number)
    }
}

fn product(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

fn check_order(order: &[usize], devices: usize) -> Result<()> {
    let mut sorted = order.to_vec();
    sorted.sort_unstable();
    ensure!(sorted.into_iter().eq(0..devices), "a sharding must list each of the {devices} devices once");
    Ok(())
}

#[derive(Clone, Default)]
struct Mesh {
    names: Vec<String>,
    sizes: Vec<usize>,
    /// The devices in row-major order. Empty if it is their own order.
    order: Vec<usize>,
}

impl Mesh {
    fn read(reader: &mut Reader) -> Result<Self> {
        let mut mesh = Self::default();
        reader.expect("<")?;
        if reader.eat("[") {
            reader.items("]", |reader| {
                mesh.names.push(reader.name()?.into());
                reader.expect("=")?;
                reader.number().map(|size| mesh.sizes.push(size))
            })?;
        }
        reader.eat(",");
        if reader.eat("device_ids") {
            reader.expect("=")?;
            mesh.order = reader.numbers()?;
        }
        reader.expect(">").map(|()| mesh)
    }

    /// Reads a reference to one of its axes, or to a part of one.
    fn axis(&self, reader: &mut Reader, devices: usize) -> Result<Option<Axis>> {
        let name = reader.name()?;
        let position = self.names.iter().position(|own| own == name);
        let position = position.ok_or_else(|| Error(format!("the mesh has no axis \"{name:.40}\"")))?;
        let (whole, mut above, mut size) = (self.sizes[position], 1, self.sizes[position]);
        if reader.eat(":") {
            reader.expect("(")?;
            above = reader.number()?;
            reader.expect(")")?;
            size = reader.number()?;
        }
        let part = above.saturating_mul(size);
        ensure!(part > 0 && whole.is_multiple_of(part), "the axis \"{name:.40}\" has no such part");
        if size == 1 {
            return Ok(None);
        }
        let count = product(&self.sizes);
        ensure!(count == devices, "a mesh has {count} devices, and the program {devices}");
        let order = if self.order.is_empty() { (0..devices).collect() } else { self.order.clone() };
        check_order(&order, devices)?;
        Ok(Some(Axis::within(&order, size, product(&self.sizes[position + 1..]) * whole / part)))
    }
}

/// The meshes of a module, by which its Shardy attributes are read.
#[derive(Default)]
pub struct Meshes(FxHashMap<String, Mesh>);

impl Meshes {
    /// Reads a mesh such as `<["x"=2, "y"=4]>`.
    pub fn declare(&mut self, name: &str, spelling: &str) -> Result<()> {
        self.0.insert(name.into(), Mesh::read(&mut Reader::attribute(spelling))?);
        Ok(())
    }

    /// Reads a dictionary of meshes by name, as XLA's HLO keeps them.
    pub fn declare_all(&mut self, spelling: &str) -> Result<()> {
        let mut reader = Reader(spelling);
        reader.expect("{")?;
        let meshes = reader.items("}", |reader| {
            let name = reader.name()?.to_owned();
            *reader = Reader::attribute(reader.0);
            Ok((name, Mesh::read(reader)?))
        })?;
        self.0.extend(meshes);
        Ok(())
    }

    /// The number of devices in the largest mesh, if there is any.
    pub fn devices(&self) -> Option<usize> {
        self.0.values().map(|mesh| product(&mesh.sizes)).max()
    }

    /// Reads one sharding, such as `<@mesh, [{"x"}, {?}]>`, or a list of them.
    pub fn shardings(&self, spelling: &str, devices: usize) -> Result<Vec<Hint>> {
        let mut reader = Reader::attribute(spelling);
        if reader.eat("<[") || reader.eat("[") {
            return reader.items("]", |reader| self.sharding(reader, devices));
        }
        Ok(vec![self.sharding(&mut reader, devices)?])
    }

    /// Reads a set such as `{"x", "y"}`, of the mesh that `shardings` use or else of any that has them.
    pub fn manual_axes(&self, spelling: &str, shardings: &str, devices: usize) -> Result<Axes> {
        let read = |mesh: &Mesh| {
            let mut reader = Reader(&spelling[spelling.find('{').unwrap_or(0)..]);
            Self::axes(mesh, &mut reader, devices).map(|(axes, _)| axes)
        };
        if let Some(start) = shardings.find('@').or(shardings.find("mesh<")) {
            return read(&self.mesh(&mut Reader(&shardings[start..]))?);
        }
        let mut meshes: Vec<_> = self.0.iter().collect();
        meshes.sort_by_key(|(name, _)| *name);
        let found = meshes.into_iter().find_map(|(_, mesh)| read(mesh).ok());
        // A mesh that no sharding uses may have been dropped, and then nothing depends on its shape.
        Ok(found.unwrap_or_else(|| [Axis::of_devices(devices)].into()))
    }

    fn mesh(&self, reader: &mut Reader) -> Result<Mesh> {
        if reader.eat("mesh") {
            return Mesh::read(reader);
        }
        reader.expect("@")?;
        let name = reader.name()?;
        self.0.get(name).cloned().ok_or_else(|| Error(format!("the mesh @{name:.40} is not defined")))
    }

    /// The axes in braces, and whether more may follow.
    fn axes(mesh: &Mesh, reader: &mut Reader, devices: usize) -> Result<(Axes, bool)> {
        let mut is_open = false;
        reader.expect("{")?;
        let axes = reader.items("}", |reader| {
            is_open = reader.eat("?");
            if is_open { Ok(None) } else { mesh.axis(reader, devices) }
        })?;
        Ok((axes.into_iter().flatten().collect(), is_open))
    }

    fn sharding(&self, reader: &mut Reader, devices: usize) -> Result<Hint> {
        reader.expect("<")?;
        let mesh = self.mesh(reader)?;
        [",", "["].into_iter().try_for_each(|token| reader.expect(token))?;
        let dims = reader.items("]", |reader| {
            let dim = Self::axes(&mesh, reader, devices)?;
            let _priority = reader.name()?;
            Ok(dim)
        })?;
        let open = (0..dims.len()).filter(|&dim| dims[dim].1).collect();
        let mut sharding = Sharding::new(dims.into_iter().map(|(axes, _)| axes).collect());
        while reader.eat(",") {
            let set = reader.name()?;
            reader.expect("=")?;
            let (reduction, (axes, _)) = (reader.name()?, Self::axes(&mesh, reader, devices)?);
            if set == "unreduced" {
                sharding.unreduced = axes;
                sharding.reduction = match reduction {
                    "" | "sum" => BinaryOp::Add,
                    "max" => BinaryOp::Maximum,
                    "min" => BinaryOp::Minimum,
                    _ => return Err(Error(format!("a sharding has the unknown reduction {reduction:.40}"))),
                };
            }
        }
        reader.expect(">").map(|()| Hint { sharding, open })
    }
}

/// Reads a sharding such as `{devices=[2,4]<=[8]}`. It comes with the axes that it says are manual.
pub fn xla_sharding(spelling: &str, devices: usize) -> Result<(Hint, Axes)> {
    let mut reader = Reader(spelling);
    let (mut hint, mut manual) =
        (Hint { sharding: Sharding::new(Vec::new()), open: Dims::new() }, Axes::new());
    reader.expect("{")?;
    match reader.name()? {
        "replicated" | "maximal" => {}
        "unknown" => hint.open = (0..MAX_RANK).collect(),
        "manual" => manual.push(Axis::of_devices(devices)),
        "devices" => {
            let mut dims = tile_axes(&mut reader, devices)?;
            let kinds = if reader.eat("last_tile_dims={") {
                reader.items("}", Reader::name)?
            } else {
                vec!["replicated"; reader.eat("last_tile_dim_replicate").into()]
            };
            for kind in kinds.into_iter().rev() {
                match (kind, dims.pop().unwrap_or_default()) {
                    ("manual", axes) => manual = axes,
                    ("unreduced", axes) => hint.sharding.unreduced = axes,
                    _ => {}
                }
            }
            hint.sharding.dims = dims;
        }
        _ => return Err(Reader(spelling).unexpected("the tiles of one array")),
    }
    Ok((hint, manual))
}

/// The number of devices, if a sharding in XLA's spelling gives it.
pub fn xla_device_count(spelling: &str) -> Option<usize> {
    let mut reader = Reader(spelling);
    reader.eat("{devices=").then(|| reader.numbers().ok())?.map(|counts| product(&counts))
}

fn tile_axes(reader: &mut Reader, devices: usize) -> Result<Vec<Axes>> {
    reader.expect("=")?;
    let counts = reader.numbers()?;
    let count = product(&counts);
    ensure!(count == devices, "a sharding has {count} devices, and the program {devices}");
    let order = device_order(reader, devices)?;
    check_order(&order, devices)?;
    let axes = |(&size, stride)| (size > 1).then(|| Axis::within(&order, size, stride)).into_iter().collect();
    Ok(counts.iter().zip(row_major_strides(&counts)).map(axes).collect())
}

/// A list of numbers, or all of them reshaped and perhaps transposed.
fn device_order(reader: &mut Reader, devices: usize) -> Result<Vec<usize>> {
    if !reader.eat("<=") {
        let mut order = vec![reader.number()?];
        while reader.eat(",") {
            order.push(reader.number()?);
        }
        return Ok(order);
    }
    let sizes = reader.numbers()?;
    let axes = if reader.eat("T(") { reader.items(")", Reader::number)? } else { (0..sizes.len()).collect() };
    let mut sorted = axes.clone();
    sorted.sort_unstable();
    ensure!(
        product(&sizes) == devices && sorted.into_iter().eq(0..sizes.len()),
        "a sharding does not arrange {devices} devices"
    );
    let strides = row_major_strides(&sizes);
    Ok(axes.into_iter().fold(vec![0], |order, axis| {
        let (size, stride) = (sizes[axis], strides[axis]);
        order.into_iter().flat_map(|first| (0..size).map(move |step| first + step * stride)).collect()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_give_the_same_axes() {
        let mut meshes = Meshes::default();
        meshes.declare("mesh", r#"<["a"=2, "b"=4, "c"=1]>"#).unwrap();
        for (shardy, xla) in [
            (r#"<@mesh, [{"b", "c"}, {"a", ?}p1]>"#, "{devices=[4,2]<=[2,4]T(1,0)}"),
            (
                r#"#sdy.sharding<@mesh, [{}, {"a"}], replicated={"b"}>"#,
                "{devices=[1,2,4]<=[8] last_tile_dim_replicate}",
            ),
            (r#"<@mesh, [{"b":(2)2}]>"#, "{devices=[2,4]0,2,4,6,1,3,5,7 last_tile_dims={replicated}}"),
            (r#"<mesh<["x"=8], device_ids=[7,6,5,4,3,2,1,0]>, [{"x"}]>"#, "{devices=[8]7,6,5,4,3,2,1,0}"),
        ] {
            assert_eq!(
                meshes.shardings(shardy, 8).unwrap()[0].sharding,
                xla_sharding(xla, 8).unwrap().0.sharding
            );
        }
    }

    #[test]
    fn a_bad_sharding_is_an_error() {
        for spelling in
            ["{devices=[2,2]<=[8]}", "{devices=[8]0,0,1,2,3,4,5,6}", "{devices=[8]<=[8]T(1)}", "{"]
        {
            assert!(xla_sharding(spelling, 8).is_err(), "{spelling}");
        }
        for spelling in
            [r#"<@other, []>"#, r#"<mesh<["x"=8]>, [{"y"}]>"#, r#"<mesh<["x"=4]>, [{"x"}]>"#, "<@"]
        {
            assert!(Meshes::default().shardings(spelling, 8).is_err(), "{spelling}");
        }
    }
}
