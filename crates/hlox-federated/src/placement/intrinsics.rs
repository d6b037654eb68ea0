//! Places the intrinsics, and checks where their operands live.

use hlox_ir::{ElementType, Function, Node, Op, Region, TensorType, Value};

use super::{Bound, Origin, Placer, Role};
use crate::decompose::types_of;
use crate::error::{Error, Result, bail, ensure};
use crate::intrinsic::type_list;
use crate::{Fold, Intrinsic, Kind, list};

impl Placer {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        function: &Function,
        node: &Node,
        operands: &[Bound],
    ) -> Result<Vec<Bound>> {
        let kind = intrinsic.kind();
        if self.census.is_within(node) {
            return Err(nesting(kind, node));
        }
        let origin = |noise| Origin { number: self.graph.len(), kind, noise };
        let results = match intrinsic {
            Intrinsic::Broadcast { clients } => self.broadcast(node, clients, operands)?,
            Intrinsic::Map { clients, shared, function } => {
                self.map(clients, operands.split_at(shared), &function)?
            }
            Intrinsic::Sum { noise } => self.sum(origin(noise), operands)?,
            Intrinsic::Aggregate(fold) => {
                self.aggregate(origin(None), fold, operands, node.op.has_effect())?
            }
            Intrinsic::NumClients { .. } => {
                let count = self.graph.count();
                let convert = |result| {
                    Ok(self.graph.add(Role::Server, Op::Convert(function.ty(result).element), &[count])?[0])
                };
                node.results().map(convert).map(|count| count.map(Bound::Server)).collect::<Result<_>>()?
            }
        };
        let (actual, declared) =
            (self.stacked_types(&results), types_of(function, &node.results().collect::<Vec<_>>()));
        ensure!(
            actual == declared,
            "fed.{kind} gives {}, but is declared to give {}",
            type_list(&actual),
            type_list(&declared)
        );
        Ok(results)
    }

    fn stacked_types(&self, bounds: &[Bound]) -> Vec<TensorType> {
        let stacked = |bound: &Bound| match *bound {
            Bound::Server(value) => self.graph.ty(value).clone(),
            Bound::Client(value, axis) => {
                let mut ty = self.graph.ty(value).clone();
                ty.dims.insert(axis, self.clients.unwrap_or(0));
                ty
            }
        };
        bounds.iter().map(stacked).collect()
    }

    fn on_clients(&mut self, kind: Kind, operands: &[Bound]) -> Result<Vec<Value>> {
        let what = format!("fed.{kind}");
        operands.iter().map(|&operand| self.part(operand, 0, &what)).collect()
    }

    fn broadcast(&mut self, node: &Node, clients: usize, operands: &[Bound]) -> Result<Vec<Bound>> {
        self.check_clients(clients, "fed.broadcast")?;
        let values = on_server(
            operands,
            "fed.broadcast expects a value on the server, but this one is on the clients. Use it as it is, \
             or fed.sum it first",
        )?;
        for &value in &values {
            self.graph.broadcasts.entry(value).or_insert_with(|| node.location.clone());
        }
        Ok(values.into_iter().map(|value| Bound::Client(value, 0)).collect())
    }

    fn map(
        &mut self,
        clients: usize,
        (shared, own): (&[Bound], &[Bound]),
        function: &Region,
    ) -> Result<Vec<Bound>> {
        self.check_clients(clients, "fed.map")?;
        let shared = on_server(
            shared,
            "the function of fed.map closes over a client value, and so would see every client. Pass it as \
             an argument of fed.map",
        )?;
        let arguments = [shared, self.on_clients(Kind::Map, own)?].concat();
        // Apart, the ops can run in just the stages that need them. An effect belongs with the rest.
        let results = if function.has_effect() {
            self.graph.add(Role::Client, Op::Call(function.clone()), &arguments)?
        } else {
            self.graph.inline_on_client(function, &arguments)?
        };
        Ok(results.into_iter().map(|value| Bound::Client(value, 0)).collect())
    }

    fn sum(&mut self, origin: Origin, operands: &[Bound]) -> Result<Vec<Bound>> {
        let values = self.on_clients(Kind::Sum, operands)?;
        let sum = |value| {
            ensure!(
                self.graph.ty(value).element != ElementType::Bool,
                "fed.sum cannot add booleans. Convert them to integers"
            );
            self.graph.sum(value, origin).map(Bound::Server)
        };
        values.into_iter().map(sum).collect()
    }

    fn aggregate(
        &mut self,
        origin: Origin,
        fold: Fold,
        operands: &[Bound],
        has_effect: bool,
    ) -> Result<Vec<Bound>> {
        let (fixed, own) = operands.split_at(fold.shared + fold.state);
        let fixed = on_server(
            fixed,
            "the zero of fed.aggregate, and what its functions close over, must be server values, but one \
             is a client value. Pass it among the values to aggregate",
        )?;
        let operands = [&fixed[..], &self.on_clients(Kind::Aggregate, own)?].concat();
        let twice = [&fixed[..], &fixed[fold.shared..]].concat();
        for (name, function, arguments) in [
            ("accumulate", &fold.accumulate, &operands),
            ("merge", &fold.merge, &twice),
            ("report", &fold.report, &fixed),
        ] {
            let (expected, given) = (function.parameter_types(), types_of(&self.graph, arguments));
            ensure!(
                expected == given,
                "fed.aggregate's {name} takes {}, but is given {}",
                type_list(expected),
                type_list(&given)
            );
        }
        let types = fold.report.result_types().cloned().collect();
        let results = self.graph.hold(Role::Aggregate(fold, origin), &operands, types, has_effect)?;
        Ok(results.into_iter().map(Bound::Server).collect())
    }
}

/// The operands, or the `complaint` if one is not on the server.
pub(super) fn on_server(operands: &[Bound], complaint: &str) -> Result<Vec<Value>> {
    let Some(values) = operands.iter().map(|operand| operand.on_server()).collect() else {
        bail!("{complaint}")
    };
    Ok(values)
}

fn nesting(outer: Kind, node: &Node) -> Error {
    let inner = node.op.regions().iter().find_map(|region| list(region, &[]).ok()?.into_iter().next());
    let inner =
        inner.map_or("an intrinsic".to_owned(), |inner| format!("fed.{} at {}", inner.kind, inner.location));
    Error::new(format!(
        "{inner} is inside this fed.{outer}, but intrinsics do not nest. Call it outside, and pass its \
         result as an argument"
    ))
}
