//! The ops of a graph so far. The IR's builder wants its parameters first, so it is used at the end.

use std::panic;
use std::sync::Arc;

use crate::ir::{Builder, Dims, Literal, Location, Op, Region, Scalar, ShapeError, result_types};
use crate::signature::Names;
use crate::{ElementType, TensorType};

/// A value's place among all the values, parameters or not.
pub type Id = usize;
pub type Step<T> = Result<T, ShapeError>;

#[derive(Default)]
pub struct Tape {
    types: Vec<TensorType>,
    parameters: Vec<(Id, String)>,
    entries: Vec<Entry>,
    donations: Vec<(usize, Id)>,
    /// Given to each op that is added.
    pub location: Location,
    file: Arc<str>,
}

struct Entry {
    op: Op,
    operands: Vec<Id>,
    first_result: Id,
    location: Location,
}

impl Tape {
    pub fn move_to(&mut self, caller: &panic::Location) {
        if *self.file != *caller.file() {
            self.file = caller.file().into();
        }
        self.location = Location::new(self.file.clone(), caller.line(), caller.column());
    }

    pub fn ty(&self, id: Id) -> TensorType {
        self.types[id].clone()
    }

    pub fn parameter(&mut self, name: &str, ty: TensorType) -> Step<Id> {
        ty.check()?;
        self.parameters.push((self.types.len(), name.into()));
        self.types.push(ty);
        Ok(self.types.len() - 1)
    }

    pub fn add(&mut self, op: Op, operands: &[Id]) -> Step<Vec<Id>> {
        let results = result_types(&op, &operands.iter().map(|&id| &self.types[id]).collect::<Vec<_>>())?;
        let first_result = self.types.len();
        self.types.extend(results);
        self.entries.push(Entry {
            op,
            operands: operands.into(),
            first_result,
            location: self.location.clone(),
        });
        Ok((first_result..self.types.len()).collect())
    }

    pub fn one(&mut self, op: Op, operands: &[Id]) -> Step<Id> {
        Ok(self.add(op, operands)?[0])
    }

    pub fn scalar(&mut self, element: ElementType, value: Scalar) -> Step<Id> {
        self.one(Op::Constant(Literal::scalar(element, value)), &[])
    }

    /// Lines the value's axes up with the last of `dims`.
    pub fn broadcast(&mut self, id: Id, dims: &[usize]) -> Step<Id> {
        let ty = self.ty(id);
        if *ty.dims == *dims {
            return Ok(id);
        }
        let first = dims.len().checked_sub(ty.rank());
        let first = first.ok_or_else(|| ShapeError(format!("{ty} has more axes than the shape {dims:?}")))?;
        self.one(Op::Broadcast { dims: dims.into(), axes: (first..dims.len()).collect() }, &[id])
    }

    /// The shape that the values broadcast to, leaving out each one's last `kept` axes.
    pub fn common_dims(&self, op: &str, ids: &[Id], kept: usize) -> Step<Dims> {
        let mut reversed = Dims::new();
        for &id in ids {
            for (axis, &size) in self.types[id].dims.iter().rev().skip(kept).enumerate() {
                match reversed.get_mut(axis) {
                    None => reversed.push(size),
                    Some(common @ 1) => *common = size,
                    Some(common) if size == 1 || size == *common => {}
                    Some(common) => {
                        return Err(self.refuse(
                            op,
                            ids,
                            &format!("sizes {common} and {size} do not broadcast"),
                        ));
                    }
                }
            }
        }
        Ok(reversed.into_iter().rev().collect())
    }

    pub fn refuse(&self, op: &str, ids: &[Id], reason: &str) -> ShapeError {
        let types: Vec<_> = ids.iter().map(|&id| self.types[id].to_string()).collect();
        ShapeError(format!("{op} of ({}): {reason}", types.join(", ")))
    }

    /// The value's type, if it has every one of `axes`.
    pub fn with_axes(&self, op: &str, id: Id, axes: &[usize]) -> Step<TensorType> {
        match axes.iter().find(|&&axis| axis >= self.types[id].rank()) {
            Some(axis) => Err(self.refuse(op, &[id], &format!("there is no axis {axis}"))),
            None => Ok(self.ty(id)),
        }
    }

    pub fn donate(&mut self, parameter: Id, heir: Id) -> Step<()> {
        let position = self.parameters.binary_search_by_key(&parameter, |(id, _)| *id);
        let position =
            position.map_err(|_| self.refuse("donate", &[parameter, heir], "the first is no parameter"))?;
        self.donations.push((position, heir));
        Ok(())
    }

    pub fn donations(&self, results: &[Id]) -> Step<Vec<(usize, usize)>> {
        let pair = |&(parameter, heir): &(usize, Id)| match results.iter().position(|&result| result == heir)
        {
            Some(result) => Ok((parameter, result)),
            None => {
                Err(ShapeError(format!("parameter {parameter} is donated to a value that is not a result")))
            }
        };
        self.donations.iter().map(pair).collect()
    }

    pub fn names(&self) -> Names {
        self.parameters.iter().map(|(_, name)| Some(name.clone()).filter(|name| !name.is_empty())).collect()
    }

    pub fn region(&self, results: &[Id]) -> Step<Region> {
        let mut builder = Builder::new(self.parameters.iter().map(|&(id, _)| self.ty(id)));
        let mut values = vec![None; self.types.len()];
        self.parameters
            .iter()
            .zip(builder.parameters())
            .for_each(|(&(id, _), value)| values[id] = Some(value));
        for Entry { op, operands, first_result, location } in &self.entries {
            builder.location = location.clone();
            let operands: Vec<_> = operands.iter().filter_map(|&id| values[id]).collect();
            for (slot, value) in values[*first_result..].iter_mut().zip(builder.add(op.clone(), &operands)?) {
                *slot = Some(value);
            }
        }
        Ok(builder.finish(&results.iter().filter_map(|&id| values[id]).collect::<Vec<_>>()))
    }
}
