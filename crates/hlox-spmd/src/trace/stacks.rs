//! Moves data between devices, by taking rows of a value's stack or tiles of a whole array.

use hlox_ir::{BinaryOp, Dims, ElementType, Gather, Literal, Op, Region, Scalar, TensorType};

use super::Tracer;
use crate::Sharding;
use crate::error::{Result, ensure};
use crate::graph::{Id, Ids, Local, Work};
use crate::sharding::{positions, size};
use crate::spread::Spread;

/// Lists of devices, and the list that each device reads.
pub(super) struct Sources {
    pub lists: Vec<Vec<usize>>,
    pub list_of: Vec<usize>,
}

impl Tracer<'_> {
    /// The value whose stack holds the same elements as that of `id`.
    pub(super) fn restack(&mut self, id: Id, dims: &[usize], spread: Spread) -> Result<Id> {
        if spread == self.spread(id) {
            return self.reshape(id, dims);
        }
        let result = Local::new(self.ty(id).with_dims(dims), spread);
        result.stack().check()?;
        Ok(self.push(Work::Restack, &[id], Spread::UNIFORM, [result])[0])
    }

    /// The value's stack, for every device to read.
    pub(super) fn stack(&mut self, id: Id) -> Result<Id> {
        self.restack(id, &[&[self.spread(id).classes], &self.ty(id).dims[..]].concat(), Spread::UNIFORM)
    }

    /// The same value, with a row for each class of the finer `spread`.
    pub(super) fn refine(&mut self, id: Id, spread: Spread) -> Result<Id> {
        if self.spread(id) == spread { Ok(id) } else { Ok(self.apply(Op::Barrier, &[id], None, spread)?[0]) }
    }

    /// A constant of shape `dims`, which has the elements `rows[class]` in each class of `spread`.
    pub(super) fn constant_rows(&mut self, ty: &TensorType, rows: &[usize], spread: Spread) -> Result<Id> {
        let stack = Local::new(ty.clone(), spread).stack();
        let stack =
            self.one(Op::Constant(Literal::from_fn(stack, |at| Scalar::Integer(rows[at] as i128))), &[])?;
        self.restack(stack, &ty.dims, spread)
    }

    /// A scalar that is `values[device]`.
    pub(super) fn table(&mut self, element: ElementType, values: Vec<usize>) -> Result<Id> {
        let key = (element, values);
        if let Some(&known) = self.frame.tables.get(&key) {
            return Ok(known);
        }
        let spread = self.spreads.by_key(&key.1);
        let rows: Vec<_> = self.spreads.first_devices(spread).iter().map(|&device| key.1[device]).collect();
        let table = self.constant_rows(&TensorType::scalar(element), &rows, spread)?;
        Ok(*self.frame.tables.entry(key).or_insert(table))
    }

    /// The value on the devices that `kept` marks, and zeros on the others.
    pub(super) fn keep(&mut self, id: Id, kept: impl Iterator<Item = bool>) -> Result<Id> {
        let kept: Vec<_> = kept.map(usize::from).collect();
        if !kept.contains(&0) {
            return Ok(id);
        }
        let (kept, zeros) = (self.table(ElementType::Bool, kept)?, self.zeros_like(id)?);
        self.choose(kept, id, zeros)
    }

    /// Cuts each device's array into `tiles` along each axis, and takes the one at its row-major position.
    pub(super) fn tile(&mut self, id: Id, tiles: &[usize], positions: &[usize]) -> Result<Id> {
        let sizes: Dims = self.ty(id).dims.iter().zip(tiles).map(|(size, count)| size / count).collect();
        let Some(last) = tiles.iter().rposition(|&count| count > 1) else { return Ok(id) };
        let spread = self.spreads.by_key(positions);
        let are_rows = !self.spread(id).varies()
            && sizes[..last].iter().all(|&size| size == 1)
            && spread.classes == tiles.iter().product()
            && *self.spreads.class_of(spread) == *positions;
        if are_rows {
            return self.restack(id, &sizes, spread);
        }
        let mut operands = Ids::from(&[id][..]);
        for ((&count, &size), stride) in tiles.iter().zip(&sizes).zip(hlox_ir::row_major_strides(tiles)) {
            let starts = positions.iter().map(|position| position / stride % count * size);
            operands.push(self.table(ElementType::I64, starts.collect())?);
        }
        self.one(Op::DynamicSlice { sizes }, &operands)
    }

    /// Each device gets the value of its source, or zeros if it has none.
    pub(super) fn route(&mut self, id: Id, sources: &[Option<usize>]) -> Result<Id> {
        let (spread, dims) = (self.spread(id), self.ty(id).dims.clone());
        let class_of = self.spreads.class_of(spread);
        let rows: Vec<_> = sources.iter().map(|source| source.map_or(0, |source| class_of[source])).collect();
        let mut moved = id;
        if rows != *class_of {
            let tiles: Dims = [spread.classes].into_iter().chain(dims.iter().map(|_| 1)).collect();
            let stack = self.stack(id)?;
            let row = self.tile(stack, &tiles, &rows)?;
            moved = self.reshape(row, &dims)?;
        }
        self.keep(moved, sources.iter().map(Option::is_some))
    }

    /// Each device gets the values of its sources, as rows. All lists must be of one length.
    pub(super) fn collect(&mut self, id: Id, sources: &Sources) -> Result<Id> {
        let (own, length) = (self.spread(id), sources.lists[0].len());
        let dims: Dims = [length].into_iter().chain(self.ty(id).dims.iter().copied()).collect();
        if !own.varies() {
            return self.one(Op::Broadcast { axes: (1..dims.len()).collect(), dims }, &[id]);
        }
        let class_of = self.spreads.class_of(own);
        let lists = sources.lists.iter().map(|list| list.iter().map(|&device| class_of[device]).collect());
        let lists: Vec<Vec<usize>> = lists.collect();
        let mut first_alike = rustc_hash::FxHashMap::default();
        let alike: Vec<_> =
            lists.iter().zip(0..).map(|(list, at)| *first_alike.entry(list).or_insert(at)).collect();
        let spread = self.spreads.by_key(sources.list_of.iter().map(|&list| alike[list]));
        let firsts = self.spreads.first_devices(spread).iter();
        let rows: Vec<_> = firsts.flat_map(|&device| &lists[sources.list_of[device]]).copied().collect();
        if rows.iter().copied().eq(0..own.classes) {
            return self.restack(id, &dims, spread);
        }
        let indices = self.constant_rows(&TensorType::new(ElementType::I32, &[length]), &rows, spread)?;
        let stack = self.stack(id)?;
        self.one(Op::Gather(Box::new(row_gather(&dims[1..]))), &[stack, indices])
    }

    /// Gives each device its part of an array that the devices of the scope's class agree on.
    pub(super) fn enter(&mut self, id: Id, sharding: &Sharding) -> Result<Id> {
        if let Some((terms, _)) = self.frame.terms.get(&id).filter(|(_, own)| own == sharding) {
            return Ok(*terms);
        }
        let (devices, tiles) = (self.grid.devices(), sharding.tiles(self.ty(id).rank()));
        let part = self.tile(id, &tiles, &positions(sharding.dims.iter().flatten(), devices))?;
        let is_sum = sharding.reduction == BinaryOp::Add;
        self.keep(part, positions(&sharding.unreduced, devices).into_iter().map(|term| term == 0 || !is_sum))
    }

    /// Joins the parts within each class of the scope. Of devices that have the same part, the first counts.
    pub(super) fn leave(&mut self, id: Id, sharding: &Sharding) -> Result<Id> {
        let ty = self.ty(id).clone();
        if ty.element == ElementType::Token {
            return Ok(id);
        }
        let (tiles, terms) = (sharding.tiles(ty.rank()), size(&sharding.unreduced));
        let (list_of, count) = (self.spreads.class_of(self.scope).to_vec(), tiles.iter().product::<usize>());
        let mut lists = vec![vec![usize::MAX; terms * count]; self.scope.classes];
        for (device, position) in
            positions(sharding.of_terms().axes(), list_of.len()).into_iter().enumerate().rev()
        {
            lists[list_of[device]][position] = device;
        }
        ensure!(
            !lists.iter().flatten().any(|&device| device == usize::MAX),
            "it uses an axis that is manual already"
        );
        let mut rows = self.collect(id, &Sources { lists, list_of })?;
        if terms > 1 {
            rows = self.reshape(rows, &[&[terms, count], &ty.dims[..]].concat())?;
            rows = self.fold_rows(rows, &Region::binary(sharding.reduction, ty.element)?, None)?;
        }
        let whole = self.join_rows(rows, &tiles)?;
        if terms > 1 {
            self.frame.terms.insert(whole, (id, sharding.clone()));
        }
        Ok(whole)
    }
}

/// Takes the rows, of shape `row`, that a vector names.
fn row_gather(row: &[usize]) -> Gather {
    Gather {
        offset_dims: (1..=row.len()).collect(),
        collapsed_slice_dims: Dims::from(&[0][..]),
        operand_batching_dims: Dims::new(),
        start_indices_batching_dims: Dims::new(),
        start_index_map: Dims::from(&[0][..]),
        index_vector_dim: 1,
        slice_sizes: [1].iter().chain(row).copied().collect(),
        indices_are_sorted: false,
    }
}
