//! Ops that a device can run by itself: they lose their hints, and take the device's ids as operands.

use std::sync::Arc;

use hlox_ir::{Annotations, Builder, ElementType, Op, Region, TensorType, TransferKind, Value, Values};
use rustc_hash::FxHashMap;

use crate::error::{Result, ensure};
use crate::{Mark, Marks};

/// The annotations that speak of devices, which would keep the optimiser away from their ops.
const SHARDING_ANNOTATIONS: [&str; 3] = ["sdy.sharding", "sdy.sharding_rule", "mhlo.sharding"];

/// What an op holds, at any depth.
#[derive(Clone, Copy, Default)]
pub(crate) struct Contents {
    /// Anything that the devices must reach together.
    pub meets: bool,
    pub sends: bool,
    pub receives: bool,
    pub has_ids: bool,
    has_hints: bool,
}

impl Contents {
    fn union(self, other: Self) -> Self {
        Self {
            meets: self.meets | other.meets,
            sends: self.sends | other.sends,
            receives: self.receives | other.receives,
            has_ids: self.has_ids | other.has_ids,
            has_hints: self.has_hints | other.has_hints,
        }
    }
}

/// Regions are remembered by their addresses, so the module must outlive it.
pub(crate) struct Plain<'m> {
    marks: &'m Marks,
    contents: FxHashMap<usize, Contents>,
    regions: FxHashMap<(usize, bool), Region>,
}

impl<'m> Plain<'m> {
    pub fn new(marks: &'m Marks) -> Self {
        Self { marks, contents: FxHashMap::default(), regions: FxHashMap::default() }
    }

    pub fn contents(&mut self, op: &Op) -> Contents {
        let none = Contents::default();
        let own = match (op, self.marks.get(op)) {
            (_, Some(Mark::Hint(_) | Mark::Group(_))) => Contents { has_hints: true, ..none },
            (_, Some(_)) | (Op::Collective(_), _) => Contents { meets: true, ..none },
            (Op::ReplicaId | Op::PartitionId, _) => Contents { has_ids: true, ..none },
            (Op::Transfer(transfer), _) => Contents {
                meets: true,
                sends: matches!(transfer.kind, TransferKind::Send { is_host: false, .. }),
                receives: matches!(transfer.kind, TransferKind::Receive { is_host: false, .. }),
                ..none
            },
            _ => none,
        };
        op.regions().into_iter().fold(own, |all, region| all.union(self.region_contents(region)))
    }

    pub fn region_contents(&mut self, region: &Region) -> Contents {
        if let Some(&known) = self.contents.get(&region.address()) {
            return known;
        }
        let mut all = Contents::default();
        for node in region.nodes() {
            all = all.union(self.contents(&node.op));
            all.has_hints |= annotations(&node.annotations) != node.annotations;
        }
        *self.contents.entry(region.address()).or_insert(all)
    }

    /// The op with plain regions, and whether it now takes the replica and partition ids as last operands.
    pub fn op(&mut self, op: &Op) -> Result<(Op, bool)> {
        let Contents { meets, has_ids, .. } = op
            .regions()
            .into_iter()
            .fold(Contents::default(), |all, region| all.union(self.region_contents(region)));
        let is_control = matches!(op, Op::While { .. } | Op::Case(_) | Op::Call(_));
        ensure!(!meets && (is_control || !has_ids), "the region of a {} cannot depend on devices", op.name());
        let regions = op.regions().into_iter().map(|region| self.region(region, has_ids));
        let mut regions = regions.collect::<Result<Vec<_>>>()?.into_iter();
        Ok((op.map_regions(|_| regions.next().expect("each region has a replacement")), has_ids))
    }

    pub fn region(&mut self, region: &Region, takes_ids: bool) -> Result<Region> {
        if !takes_ids && !self.region_contents(region).has_hints {
            return Ok(region.clone());
        }
        if let Some(known) = self.regions.get(&(region.address(), takes_ids)) {
            return Ok(known.clone());
        }
        let id_types = vec![TensorType::scalar(ElementType::U32); if takes_ids { 2 } else { 0 }];
        let mut builder = Builder::new(region.parameter_types().iter().cloned().chain(id_types));
        let mut values: Vec<Value> = builder.parameters().collect();
        let ids = values.split_off(region.parameters().len());
        for node in region.nodes() {
            let mut operands: Values = node.operands.iter().map(|operand| values[operand.number()]).collect();
            match &node.op {
                Op::ReplicaId => values.push(ids[0]),
                Op::PartitionId => values.push(ids[1]),
                op if self.marks.get(op).is_some() => values.extend(operands),
                op => {
                    let (op, passes_ids) = self.op(op)?;
                    operands.extend(ids.iter().copied().filter(|_| passes_ids));
                    builder.location.clone_from(&node.location);
                    values.extend(builder.add_annotated(op, &operands, annotations(&node.annotations))?);
                }
            }
        }
        let results: Values = region.results().iter().map(|result| values[result.number()]).collect();
        Ok(self.regions.entry((region.address(), takes_ids)).or_insert(builder.finish(&results)).clone())
    }
}

pub(crate) fn annotations(all: &Annotations) -> Annotations {
    let mut kept = (**all.as_ref()?).clone();
    kept.retain(|name, _| !SHARDING_ANNOTATIONS.contains(&name.as_str()));
    (!kept.is_empty()).then(|| Arc::new(kept))
}
