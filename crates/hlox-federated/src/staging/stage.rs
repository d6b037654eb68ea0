//! Builds the seven functions of one stage.

use std::collections::BTreeSet;

use hlox_ir::Value;

use super::schedule::{Part, Schedule};
use super::{Operands, Stager, explain, on_server, rows_behind};
use crate::error::Result;
use crate::placement::Scope;
use crate::slice::Slice;
use crate::{Action, Aggregation, Fold, Stage, Step};

impl Stager<'_> {
    pub(super) fn stage(&mut self, schedule: &Schedule, scope: &Scope, level: usize) -> Result<Step> {
        let (graph, draft, number) = (self.graph, &schedule.stages[&level], self.stages.len());
        if number >= self.max_stages {
            return Err(explain::too_many_stages(schedule, draft, &self.stages, self.max_stages));
        }
        let work = schedule.work(draft);
        self.claim_effects(&work, scope)?;
        let received = work.inputs.iter().copied().filter(|input| self.data.binary_search(input).is_err());
        let (rows, broadcast): (Vec<_>, Vec<_>) =
            received.partition(|&input| rows_behind(graph, input).is_some());

        let exports =
            [Part::Prepare, Part::Update].into_iter().filter_map(|part| schedule.duties.get(&(level, part)));
        let outputs: Vec<_> = exports.flat_map(|duties| &duties.exports).copied().collect();
        let update = on_server(schedule, (level, Part::Update), outputs.clone());
        let mut positions = draft.aggregations.clone();
        let mut reported: Vec<_> =
            positions.iter().flat_map(|&position| graph.nodes()[position].results()).collect();
        // Counted in passing, the number of clients is right even if some drop out in this stage.
        if update.inputs.contains(&graph.count()) {
            self.reads_count = true;
            positions.push(graph.tally);
            reported.push(graph.count());
        }
        let parts: Vec<_> = positions.iter().map(|&position| Operands::of(graph, position)).collect();
        let fold = Fold::side_by_side(&parts.iter().map(|part| part.fold).collect::<Vec<_>>())?;
        let zero =
            Slice::new(graph, parts.iter().flat_map(|part| part.zero).copied().collect(), &[], |_| false);
        let carried = &(&update.inputs - &reported.iter().copied().collect::<BTreeSet<_>>()) | &zero.inputs;
        let carry: Vec<_> = carried.into_iter().collect();

        let arrays = rows.iter().filter_map(|&row| rows_behind(graph, row));
        let shared = parts.iter().flat_map(|part| part.shared).copied();
        let sent: Vec<_> = broadcast.iter().copied().chain(arrays).chain(shared).collect();
        let prepare = on_server(schedule, (level, Part::Prepare), [&sent[..], &carry].concat());
        let inputs: Vec<Value> = prepare.inputs.iter().copied().collect();
        let stage = Stage {
            prepare: self.code(prepare.to_function(&inputs)?),
            work: self.code(work.to_function(&[&self.data[..], &broadcast, &rows].concat())?),
            zero: self.code(zero.to_function(&carry)?),
            accumulate: self.code(fold.accumulate),
            merge: self.code(fold.merge),
            report: self.code(fold.report),
            update: self.code(update.to_function(&[carry, reported].concat())?),
            broadcast: broadcast.len(),
            rows: rows.len(),
            shared: fold.shared,
            client_results: draft.client_results.len(),
            aggregations: self.aggregations(&draft.aggregations),
            may_send_noise: sent.iter().any(|value| self.noised[value.number()]),
        };
        self.stages.push(stage);
        Ok(Step { action: Action::Stage(number), inputs: self.slots(inputs), outputs: self.slots(outputs) })
    }

    /// Clients keep nothing, so a stage repeats whatever it needs of their work. That must have no effect.
    fn claim_effects(&mut self, work: &Slice, scope: &Scope) -> Result<()> {
        let stage = self.stages.len();
        for &position in work.nodes.iter().filter(|&&position| self.graph.nodes()[position].op.has_effect()) {
            let earlier = self.effects.insert(position, stage);
            if earlier.is_some() || !self.graph.is_in(scope, position) {
                return Err(explain::repeated_effect(&self.graph.nodes()[position], earlier, stage));
            }
        }
        Ok(())
    }

    /// The intrinsics that these aggregations are parts of.
    fn aggregations(&self, positions: &[usize]) -> Vec<Aggregation> {
        let (graph, origin) = (self.graph, |position: usize| Operands::of(self.graph, position).origin);
        let describe = |parts: &[usize]| Aggregation {
            kind: origin(parts[0]).kind,
            location: graph.nodes()[parts[0]].location.to_string(),
            bytes: parts
                .iter()
                .flat_map(|&part| graph.nodes()[part].results())
                .map(|result| graph.ty(result).bytes())
                .sum(),
            noise: origin(parts[0]).noise,
            repeats_noise: self.repeating.contains(&origin(parts[0]).number),
        };
        positions.chunk_by(|&one, &next| origin(one) == origin(next)).map(describe).collect()
    }
}
