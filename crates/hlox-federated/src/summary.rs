//! Prints a form for people: what travels in each stage, and what the server learns.

use std::fmt::{self, Display, Formatter};

use hlox_ir::TensorType;
use indexmap::IndexSet;

use crate::{Action, Aggregation, Block, Form, Placement, Port, Stage};

impl Display for Form {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.cohort {
            Some(clients) => writeln!(f, "runs on exactly {clients} clients")?,
            None => writeln!(f, "runs on any number of clients")?,
        }
        for (heading, ports) in [("parameter", &self.parameters), ("result", &self.results)] {
            for Port { name, placement, ty } in ports {
                let place = if *placement == Placement::Server { "on the server" } else { "on each client" };
                writeln!(f, "{heading} {name}: {ty} {place}")?;
            }
        }
        self.write_block(f, &self.main, "")?;
        let aggregations = self.stages.iter().flat_map(|stage| &stage.aggregations);
        let exact = aggregations.filter(|aggregation| aggregation.noise.is_none());
        let personal = Self::placed(&self.results, Placement::Clients);
        let released: IndexSet<_> = exact
            .map(|Aggregation { kind, location, .. }| format!("fed.{kind} at {location}"))
            .chain(self.reads_count.then(|| "the number of clients".to_owned()))
            .chain(personal.map(|port| format!("each client's {}", port.name)))
            .collect();
        released.iter().try_for_each(|what| writeln!(f, "released without noise: {what}"))?;
        self.warnings().iter().try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}

impl Form {
    /// What is likely to undo the program's privacy. The summary ends with these.
    pub fn warnings(&self) -> Vec<String> {
        let aggregations = self.stages.iter().flat_map(|stage| &stage.aggregations);
        let warning = |Aggregation { location, .. }: &Aggregation| {
            format!(
                "fed.dp_mean at {location} adds the same noise each time, so the difference of two results \
                 has none. Take its key from the program's arguments, and split it for each round of a loop"
            )
        };
        let warnings = aggregations.filter(|aggregation| aggregation.repeats_noise).map(warning);
        warnings.collect::<IndexSet<_>>().into_iter().collect()
    }

    /// The bytes that one client receives in a stage.
    pub fn bytes_down(&self, stage: &Stage) -> usize {
        let types = self[stage.work].parameter_types();
        bytes(&types[types.len() - stage.broadcast - stage.rows..])
    }

    /// The bytes that one client sends in a stage.
    pub fn bytes_up(&self, stage: &Stage) -> usize {
        bytes(self[stage.work].result_types())
    }

    fn write_block(&self, f: &mut Formatter<'_>, block: &Block, indent: &str) -> fmt::Result {
        let inner = format!("{indent}  ");
        for step in &block.steps {
            match &step.action {
                Action::Server(_) => {}
                Action::Stage(number) => self.write_stage(f, *number, indent)?,
                Action::Loop { condition, body, .. } => {
                    writeln!(f, "{indent}loop:")?;
                    self.write_block(f, condition, &inner)?;
                    self.write_block(f, body, &inner)?;
                }
                Action::Branch(blocks) => {
                    for (index, block) in blocks.iter().enumerate() {
                        writeln!(f, "{indent}branch {index}:")?;
                        self.write_block(f, block, &inner)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn write_stage(&self, f: &mut Formatter<'_>, number: usize, indent: &str) -> fmt::Result {
        let stage = &self.stages[number];
        let (down, up) = (self.bytes_down(stage), self.bytes_up(stage));
        writeln!(f, "{indent}stage {number}: each client receives {down} bytes and sends {up}")?;
        for array in self[stage.prepare].result_types().skip(stage.broadcast).take(stage.rows) {
            writeln!(f, "{indent}  {array} is handed out by row, which costs server memory per client")?;
        }
        for Aggregation { kind, location, bytes, noise, .. } in &stage.aggregations {
            let privacy = match noise.map(|noise| noise.noise_multiplier) {
                None => String::new(),
                Some(None) => ", with noise of a multiplier given at run time".to_owned(),
                Some(Some(multiplier)) => format!(", with noise multiplier {multiplier}"),
            };
            writeln!(f, "{indent}  fed.{kind} at {location}: {bytes} bytes{privacy}")?;
        }
        Ok(())
    }
}

fn bytes<'t>(types: impl IntoIterator<Item = &'t TensorType>) -> usize {
    types.into_iter().map(TensorType::bytes).fold(0, usize::saturating_add)
}
