//! Moves ops that stand outside any map to the clients, and hands them the server's arrays.

use hlox_ir::{Dims, Function, Node, Op, Value, Values, other_axes};

use super::rules::{Lifted, Use, lifted, renumbered, summed, without};
use super::{Bound, Origin, Placer, Role};
use crate::Kind;
use crate::decompose::types_of;
use crate::error::{Result, bail};

/// How many ops may lie between a repeated server value and its use as a client value.
const MAX_REPEAT_DEPTH: usize = 32;

impl Placer {
    /// Places an op that has a client operand.
    pub(super) fn lift(
        &mut self,
        function: &Function,
        node: &Node,
        operands: &[Bound],
    ) -> Result<Vec<Bound>> {
        let types = types_of(function, &node.operands);
        let stacked = operands.iter().enumerate().find_map(|(position, operand)| match *operand {
            Bound::Client(_, axis) => Some((position, axis)),
            Bound::Server(_) => None,
        });
        let agrees = |(usage, operand): (&Use, &Bound)| match (*usage, *operand) {
            (Use::Along(wanted), Bound::Client(_, axis)) => wanted == axis,
            (_, operand) => operand.on_server().is_some(),
        };
        let name = node.op.name();
        // The gradient of `w * x` adds over the clients where JAX repeated `w`, and the user wrote no sum.
        let rule = |(position, axis)| {
            let summed = || summed(function, node, position, axis).filter(|_| self.is_transposed);
            lifted(&node.op, &types, position, axis).or_else(summed)
        };
        let Some(Lifted { op, uses, axis }) =
            stacked.and_then(rule).filter(|lifted| lifted.uses.iter().zip(operands).all(agrees))
        else {
            bail!(
                "{name} can mix the values of different clients outside an intrinsic. Combine clients with \
                 fed.sum or fed.aggregate, and work on each one inside fed.map"
            );
        };
        let mut parts = Values::new();
        for (usage, &operand) in uses.into_iter().zip(operands) {
            match usage {
                Use::Along(axis) => parts.push(self.part(operand, axis, name)?),
                Use::Whole => parts.extend(operand.on_server()),
                Use::Dropped => {}
            }
        }
        self.graph.locate(&node.location);
        let results = self.graph.add(Role::Client, op, &parts)?;
        let origin = Origin { number: self.graph.len(), kind: Kind::Sum, noise: None };
        let bind = |part| match axis {
            Some(axis) => Ok(Bound::Client(part, axis)),
            None => self.graph.sum(part, origin).map(Bound::Server),
        };
        results.into_iter().map(bind).collect()
    }

    /// One client's part of an operand of `what`, which expects the clients along `axis`.
    pub(super) fn part(&mut self, operand: Bound, axis: usize, what: &str) -> Result<Value> {
        let array = match operand {
            Bound::Client(part, own) if own == axis => return Ok(part),
            Bound::Client(_, own) => bail!(
                "{what} expects the clients on axis {axis}, but a transpose has moved them to axis {own}. \
                 Leave that axis in place"
            ),
            Bound::Server(array) => array,
        };
        let ty = self.graph.ty(array).clone();
        let Some(&size) = ty.dims.get(axis) else {
            bail!(
                "{what} expects a client value, but is given the server value {ty}. Use fed.broadcast to \
                 give it to every client"
            );
        };
        self.check_clients(size, what)?;
        if let Some(row) = self.repeated_row(array, axis, MAX_REPEAT_DEPTH)? {
            return Ok(row);
        }
        let permutation = [axis].into_iter().chain(other_axes(ty.rank(), &[&[axis]])).collect();
        let rows = if axis == 0 {
            array
        } else {
            self.graph.add(Role::Server, Op::Transpose { permutation }, &[array])?[0]
        };
        Ok(self.graph.hold(
            Role::Row,
            &[rows],
            vec![ty.with_dims(&without::<_, Dims>(&ty.dims, axis))],
            false,
        )?[0])
    }

    /// If the server's `array` only repeats itself along `axis`, the row as a client computes it.
    fn repeated_row(&mut self, array: Value, axis: usize, depth: usize) -> Result<Option<Value>> {
        if let Some(&known) = self.rows.get(&(array, axis)) {
            return Ok(known);
        }
        let row = match self.graph.producer(array).cloned() {
            Some(node) if depth > 0 && node.results().len() == 1 => {
                self.repeat_on_client(&node, axis, depth - 1)?
            }
            _ => None,
        };
        self.rows.insert((array, axis), row);
        Ok(row)
    }

    fn repeat_on_client(&mut self, node: &Node, axis: usize, depth: usize) -> Result<Option<Value>> {
        let types = types_of(&self.graph, &node.operands);
        let dims: Dims = without(&self.graph.ty(node.result(0)).dims, axis);
        let (op, operands) = match &node.op {
            Op::Constant(literal) if literal.is_splat() => {
                (Op::Constant(literal.reshaped(&dims)), Values::new())
            }
            Op::Iota { ty, axis: along } if *along != axis => {
                (Op::Iota { ty: ty.with_dims(&dims), axis: renumbered(&[*along], axis)[0] }, Values::new())
            }
            Op::Broadcast { axes, .. } if !axes.contains(&axis) => {
                (Op::Broadcast { dims, axes: renumbered(axes, axis) }, node.operands.clone())
            }
            Op::Broadcast { axes, .. } if axes.iter().zip(&types[0].dims).any(|pair| pair == (&axis, &1)) => {
                let kept: Dims = axes
                    .iter()
                    .zip(&types[0].dims)
                    .filter(|pair| *pair.0 != axis)
                    .map(|pair| *pair.1)
                    .collect();
                let squeezed = self.graph.add(Role::Client, Op::Reshape { dims: kept }, &node.operands)?;
                (Op::Broadcast { dims, axes: renumbered(axes, axis) }, squeezed)
            }
            op => {
                let mut candidates =
                    (0..types.first().map_or(0, |ty| ty.rank())).filter_map(|own| lifted(op, &types, 0, own));
                let Some(Lifted { op, uses, .. }) = candidates.find(|lifted| lifted.axis == Some(axis))
                else {
                    return Ok(None);
                };
                let mut parts = Values::new();
                for (usage, &operand) in uses.into_iter().zip(&node.operands) {
                    match usage {
                        Use::Along(axis) => match self.repeated_row(operand, axis, depth)? {
                            Some(row) => parts.push(row),
                            None => return Ok(None),
                        },
                        Use::Whole => parts.push(operand),
                        Use::Dropped => {}
                    }
                }
                (op, parts)
            }
        };
        Ok(Some(self.graph.add(Role::Client, op, &operands)?[0]))
    }
}
