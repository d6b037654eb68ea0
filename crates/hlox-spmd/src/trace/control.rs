//! Loops and branches in which devices meet. All devices go through these together.
//!
//! If they may disagree on the way, each has a flag that says whether it is active. The loop goes on,
//! or the branch is taken, if any device is, and the others keep their values.

use hlox_ir::{BinaryOp, Builder, Direction, ElementType, Op, Region, TensorType, Values};
use smallvec::smallvec;

use super::arrays::zeros;
use super::{Frame, Tracer};
use crate::error::Result;
use crate::graph::{Id, Ids, Local, Work};
use crate::spread::Spread;

/// Adds the steps of a region to the current frame, given its parameters.
type Body<'a, 'm> = &'a dyn Fn(&mut Tracer<'m>, &[Id]) -> Result<Ids>;

impl<'m> Tracer<'m> {
    /// Whether the flag is set on any device.
    pub(super) fn any(&mut self, flag: Id) -> Result<Id> {
        let flags = self.stack(flag)?;
        self.fold_rows(flags, &Region::binary(BinaryOp::Or, ElementType::Bool)?, None)
    }

    /// Runs `op` on the devices whose flag is set. The others get zeros.
    pub(super) fn only_if(&mut self, flag: Id, op: Op, operands: &[Id], least: Spread) -> Result<Ids> {
        let [mut skipped, mut taken] =
            [(); 2].map(|()| Builder::new(operands.iter().map(|&id| self.ty(id).clone())));
        taken.location.clone_from(&self.location);
        let results = taken.add(op, &taken.parameters().collect::<Values>())?;
        let blanks = results.iter().map(|&result| Ok(skipped.add(zeros(taken.ty(result)), &[])?[0]));
        let blanks = blanks.collect::<Result<Values>>()?;
        let index = self.one(Op::Convert(ElementType::I32), &[flag])?;
        let case = Op::Case(vec![skipped.finish(&blanks), taken.finish(&results)]);
        self.apply(case, &[&[index], operands].concat(), None, least)
    }

    fn inline_where(&mut self, active: Option<Id>, function: &Region, arguments: &[Id]) -> Result<Ids> {
        let outer = std::mem::replace(&mut self.frame.active, active);
        let results = self.inline(function, arguments);
        self.frame.active = outer;
        results
    }

    fn locals(&self, ids: &[Id]) -> Vec<Local> {
        ids.iter().map(|&id| self.local(id).clone()).collect()
    }

    fn nested(&mut self, parameters: &[Local], body: Body<'_, 'm>) -> Result<(Frame, Ids)> {
        let mut frame = Frame::new(parameters.iter().cloned());
        let results =
            self.within(&mut frame, |tracer| body(tracer, &(0..parameters.len()).collect::<Ids>()))?;
        Ok((frame, results))
    }

    fn refine_all(&mut self, ids: &[Id], like: &[Local]) -> Result<Ids> {
        ids.iter().zip(like).map(|(&id, local)| self.refine(id, local.spread)).collect()
    }

    /// Makes each of `locals` at least as fine as its value of `frame`, and tells whether one changed.
    fn widen(&mut self, locals: &mut [Local], frame: &Frame, ids: &[Id]) -> bool {
        let mut has_changed = false;
        for (local, &id) in locals.iter_mut().zip(ids) {
            let spread = self.spreads.meet(local.spread, frame.graph.locals[id].spread);
            has_changed |= std::mem::replace(&mut local.spread, spread) != spread;
        }
        has_changed
    }

    pub(super) fn while_loop(&mut self, condition: &Region, body: &Region, operands: &[Id]) -> Result<Ids> {
        if self.frame.active.is_none()
            && let Some(results) =
                self.repeat(operands, &|tracer, state| tracer.inline(condition, state), &|tracer, state| {
                    tracer.inline(body, state)
                })?
        {
            return Ok(results);
        }
        let first = self.inline(condition, operands)?[0];
        let flagged = [&[self.masked(first, self.frame.active)?], operands].concat();
        let step = |tracer: &mut Self, flagged: &[Id]| {
            let (active, mut state) = (flagged[0], Ids::from(&flagged[1..]));
            let next = tracer.inline_where(Some(active), body, &state)?;
            for (carry, &new) in state.iter_mut().zip(&next) {
                *carry = tracer.choose(active, new, *carry)?;
            }
            let goes_on = tracer.inline_where(Some(active), condition, &state)?[0];
            state.truncate(next.len());
            state.insert(0, tracer.masked(goes_on, Some(active))?);
            Ok(state)
        };
        let results =
            self.repeat(&flagged, &|tracer, flagged| Ok(smallvec![tracer.any(flagged[0])?]), &step)?;
        Ok(results.expect("all devices agree whether any is active")[1..].into())
    }

    /// Traces the loop until the spreads of its carries settle. `None` if devices may disagree on its end.
    fn repeat(
        &mut self,
        operands: &[Id],
        condition: Body<'_, 'm>,
        body: Body<'_, 'm>,
    ) -> Result<Option<Ids>> {
        let mut state = self.locals(operands);
        loop {
            let (test, flag) = self.nested(&state, condition)?;
            if test.graph.locals[flag[0]].spread.varies() {
                return Ok(None);
            }
            let (mut frame, next) = self.nested(&state, body)?;
            if self.widen(&mut state, &frame, &next) {
                continue;
            }
            let next = self.within(&mut frame, |tracer| tracer.refine_all(&next, &state))?;
            let operands = self.refine_all(operands, &state)?;
            state.truncate(next.len());
            let work =
                Work::While { condition: Box::new(test.finish(flag)), body: Box::new(frame.finish(next)) };
            return Ok(Some(self.push(work, &operands, Spread::UNIFORM, state)));
        }
    }

    pub(super) fn case(&mut self, branches: &[Region], index: Id, operands: &[Id]) -> Result<Ids> {
        if self.frame.active.is_none() && !self.spread(index).varies() {
            let bodies: Vec<_> = branches
                .iter()
                .map(|branch| |tracer: &mut Self, ids: &[Id]| tracer.inline(branch, ids))
                .collect();
            return self.switch(index, operands, &bodies.iter().map(|body| body as Body).collect::<Vec<_>>());
        }
        let mut order: Vec<_> = (0..branches.len()).collect();
        order.sort_by_key(|&position| self.plain.region_contents(&branches[position]).receives);
        let mut results = Ids::new();
        for position in order {
            let is_taken = self.takes(index, position, branches.len())?;
            let own = self.branch(&branches[position], is_taken, operands)?;
            results.extend(own.iter().copied().skip(results.len()));
            for (result, own) in results.iter_mut().zip(own) {
                *result = self.choose(is_taken, own, *result)?;
            }
        }
        Ok(results)
    }

    /// Whether a device is active and takes the branch at `position`. An index out of range takes the last.
    fn takes(&mut self, index: Id, position: usize, count: usize) -> Result<Id> {
        let index = self.one(Op::Bitcast(ElementType::U32), &[index])?;
        let number = self.integer(ElementType::U32, position)?;
        let flag =
            self.compare(if position + 1 == count { Direction::Ge } else { Direction::Eq }, index, number)?;
        self.masked(flag, self.frame.active)
    }

    fn branch(&mut self, branch: &Region, is_taken: Id, operands: &[Id]) -> Result<Ids> {
        let contents = self.plain.region_contents(branch);
        if !contents.meets {
            let outer = self.frame.active.replace(is_taken);
            let results = self.alone(&Op::Call(branch.clone()), operands, None);
            self.frame.active = outer;
            return results;
        }
        // What one branch sends, another may receive, so they stay in one graph.
        if contents.sends || contents.receives {
            return self.inline_where(Some(is_taken), branch, operands);
        }
        let is_needed = self.any(is_taken)?;
        let index = self.one(Op::Convert(ElementType::I32), &[is_needed])?;
        let blank = |tracer: &mut Self, ty: &TensorType| tracer.one(zeros(ty), &[]);
        let skip = |tracer: &mut Self, _: &[Id]| branch.result_types().map(|ty| blank(tracer, ty)).collect();
        let take = |tracer: &mut Self, ids: &[Id]| tracer.inline_where(Some(ids[0]), branch, &ids[1..]);
        self.switch(index, &[&[is_taken], operands].concat(), &[&skip, &take])
    }

    /// Adds a branch on an index that all devices agree on.
    fn switch(&mut self, index: Id, operands: &[Id], bodies: &[Body<'_, 'm>]) -> Result<Ids> {
        let parameters = self.locals(operands);
        let traced = bodies.iter().map(|&body| self.nested(&parameters, body)).collect::<Result<Vec<_>>>()?;
        let (first, ids) = &traced[0];
        let mut results: Vec<_> = ids.iter().map(|&id| first.graph.locals[id].clone()).collect();
        traced.iter().for_each(|(frame, ids)| _ = self.widen(&mut results, frame, ids));
        let mut branches = Vec::new();
        for (mut frame, ids) in traced {
            let ids = self.within(&mut frame, |tracer| tracer.refine_all(&ids, &results))?;
            branches.push(frame.finish(ids));
        }
        Ok(self.push(Work::Case(branches), &[&[index], operands].concat(), Spread::UNIFORM, results))
    }
}
