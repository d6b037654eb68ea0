//! The two kinds of entry function: one on global arrays, and one that every device runs.

use hlox_ir::{ElementType, Region, TensorType};

use super::{Frame, Tracer};
use crate::error::Result;
use crate::graph::{Id, Ids, Local};
use crate::sharding::size;
use crate::spread::Spread;
use crate::{Sharding, Tiling, emit};

fn with_rows(ty: &TensorType, rows: usize) -> TensorType {
    ty.with_dims(&[&[rows], &ty.dims[..]].concat())
}

impl Tracer<'_> {
    pub fn global_program(
        mut self,
        main: &Region,
        parameters: &[Sharding],
        results: &[Sharding],
    ) -> Result<Region> {
        let is_reduced = |sharding: &Sharding| sharding.unreduced.is_empty();
        let contents = self.plain.region_contents(main);
        if !contents.meets && !contents.has_ids && parameters.iter().chain(results).all(is_reduced) {
            return self.plain.region(main, false);
        }
        let types = main.parameter_types().iter().zip(parameters);
        self.begin(types.map(|(ty, own)| {
            if is_reduced(own) { ty.clone() } else { with_rows(ty, size(&own.unreduced)) }
        }))?;
        let arguments = parameters.iter().enumerate().map(|(id, sharding)| self.reduce_terms(id, sharding));
        let arguments = arguments.collect::<Result<Ids>>()?;
        let ids = self.inline(main, &arguments)?;
        let ids = ids.into_iter().zip(results).map(|(id, sharding)| self.split_terms(id, sharding));
        let ids = ids.collect::<Result<Ids>>()?;
        emit::region(&self.frame.finish(ids), &self.spreads)
    }

    pub fn replicated_program(mut self, main: &Region) -> Result<Region> {
        let devices = self.grid.devices();
        self.scope = self.spreads.by_key(0..devices);
        let scope = self.scope;
        let spread = |ty: &TensorType| if ty.element == ElementType::Token { Spread::UNIFORM } else { scope };
        main.parameter_types().iter().try_for_each(|ty| with_rows(ty, devices).check())?;
        self.begin(main.parameter_types().iter().map(|ty| Tiling::joined(ty, devices).whole()))?;
        let arguments =
            main.parameter_types().iter().enumerate().map(|(id, ty)| self.restack(id, &ty.dims, spread(ty)));
        let arguments = arguments.collect::<Result<Ids>>()?;
        let mut ids = self.inline(main, &arguments)?;
        for (id, ty) in ids.iter_mut().zip(main.result_types()) {
            let rows = self.refine(*id, spread(ty))?;
            *id = self.restack(rows, &Tiling::joined(ty, devices).whole().dims, Spread::UNIFORM)?;
        }
        emit::region(&self.frame.finish(ids), &self.spreads)
    }

    fn begin(&mut self, parameters: impl Iterator<Item = TensorType>) -> Result<()> {
        self.frame = Frame::new(parameters.map(|ty| Local::new(ty, Spread::UNIFORM)));
        Ok(self.frame.graph.locals.iter().try_for_each(|local| local.ty.check())?)
    }

    /// The value of an array that has its unreduced terms as rows.
    fn reduce_terms(&mut self, id: Id, sharding: &Sharding) -> Result<Id> {
        if sharding.unreduced.is_empty() {
            return Ok(id);
        }
        let row = self.enter(id, &sharding.of_terms())?;
        let term = self.reshape(row, &self.ty(row).dims.clone()[1..])?;
        self.leave(term, sharding)
    }

    fn split_terms(&mut self, id: Id, sharding: &Sharding) -> Result<Id> {
        if sharding.unreduced.is_empty() {
            return Ok(id);
        }
        let term = self.enter(id, sharding)?;
        let row = self.reshape(term, &with_rows(self.ty(term), 1).dims)?;
        self.leave(row, &sharding.of_terms())
    }
}
