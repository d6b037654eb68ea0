//! Runs a plan's stages, loops and branches, and starts over when a client drops out too late.

use std::collections::HashMap;
use std::time::Instant;

use hlox_federated::{Action, Block, Code, Slot, Step};

use super::block::Job;
use super::code::bytes_of;
use super::collector::{Collector, Observer};
use super::{Clients, Error, Plan, Release, Remote, Report, Result, Run, Seconds, engine};
use crate::{Argument, Tensor};

/// A cohort is cut into about this many blocks, so that any usual number of cores has work.
const BLOCKS: usize = 64;
const LARGEST_BLOCK: usize = 256;
/// The client results of a block wait in memory for their turn.
const MOST_RESULT_BYTES: usize = 4 << 20;

/// Why an attempt ends early.
enum Exit {
    Restart,
    Failed(Error),
}

impl<T: Into<Error>> From<T> for Exit {
    fn from(error: T) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Driver<'a, 'r> {
    plan: &'a Plan,
    clients: &'a dyn Clients,
    workers: usize,
    block_size: usize,
    min_clients: usize,
    remote: Option<&'r mut dyn Remote>,
    observer: Observer<'r>,
    /// The positions of the clients who have not dropped out.
    survivors: Vec<usize>,
    report: Report,
    slots: HashMap<Slot, Argument<'a>>,
    /// Whether this attempt has computed anything from the survivors, if only their number.
    has_counted: bool,
    /// Whether a client or a callback may have seen a noised value.
    has_sent_noise: bool,
}

impl<'a, 'r> Driver<'a, 'r> {
    pub fn run(
        plan: &'a Plan,
        inputs: &[Argument<'a>],
        clients: &'a dyn Clients,
        run: Run<'r>,
    ) -> Result<(Vec<Argument<'a>>, Report)> {
        let (start, count) = (Instant::now(), clients.count());
        if count > i32::MAX as usize {
            return Err(Error::Arguments(format!("{count} clients are more than the limit of {}", i32::MAX)));
        }
        if let Some(position) = run.drop.iter().find(|&&position| position >= count) {
            return Err(Error::Arguments(format!("cannot drop position {position} of {count} clients")));
        }
        let mut driver = Self {
            plan,
            clients,
            workers: run.workers,
            block_size: run.block_size,
            min_clients: run.min_clients,
            remote: run.remote,
            observer: Observer::new(run.on_client, run.poll, run.progress),
            survivors: (0..count).collect(),
            report: Report { clients: count, ..Report::default() },
            slots: HashMap::new(),
            has_counted: false,
            has_sent_noise: false,
        };
        driver.leave_out(run.drop)?;
        let results = loop {
            driver.slots = plan.form().inputs.iter().copied().zip(inputs.iter().cloned()).collect();
            match driver.block(&plan.form().main) {
                Ok(results) => break results,
                Err(Exit::Failed(error)) => return Err(error),
                Err(Exit::Restart) => driver.restart(),
            }
        };
        driver.report.seconds.total = start.elapsed().as_secs_f64();
        Ok((results, driver.report))
    }

    fn restart(&mut self) {
        self.has_counted = false;
        self.report.restarts += 1;
        self.report.noise.clear();
    }

    fn leave_out(&mut self, positions: &[usize]) -> Result<()> {
        let dropped = &mut self.report.dropped;
        dropped.extend(positions);
        dropped.sort_unstable();
        dropped.dedup();
        self.survivors.retain(|position| dropped.binary_search(position).is_err());
        let (left, given) = (self.survivors.len(), self.report.clients);
        self.report.used = left;
        match self.plan.form().cohort {
            _ if left < self.min_clients => {
                Err(Error::TooFewClients { left, given, least: self.min_clients })
            }
            Some(expected) if (left, given) != (expected, expected) => {
                Err(Error::Cohort { expected, given, dropped: given - left })
            }
            _ => Ok(()),
        }
    }

    fn read(&mut self, slots: &[Slot]) -> Result<Vec<Argument<'a>>> {
        let read = |slot: &Slot| {
            if *slot != Slot::COUNT {
                return Ok(self.slots[slot].clone());
            }
            self.has_counted = true;
            Ok(Tensor::scalar(self.survivors.len() as i32)?.into())
        };
        slots.iter().map(read).collect()
    }

    fn write(&mut self, slots: &[Slot], values: Vec<Argument<'a>>) {
        self.slots.extend(slots.iter().copied().zip(values));
    }

    /// Runs the steps, and frees each value that they make after its last use.
    fn block(&mut self, block: &Block) -> Result<Vec<Argument<'a>>, Exit> {
        let mut last_uses = HashMap::new();
        for (position, step) in block.steps.iter().enumerate() {
            step.inputs.iter().for_each(|slot| _ = last_uses.entry(slot).and_modify(|last| *last = position));
            last_uses.extend(step.outputs.iter().map(|slot| (slot, position)));
        }
        block.results.iter().for_each(|slot| _ = last_uses.remove(slot));
        for (position, step) in block.steps.iter().enumerate() {
            let values = self.step(step)?;
            self.write(&step.outputs, values);
            let unneeded =
                step.inputs.iter().chain(&step.outputs).filter(|slot| last_uses.get(slot) == Some(&position));
            unneeded.for_each(|slot| _ = self.slots.remove(slot));
        }
        self.observer.poll()?;
        Ok(self.read(&block.results)?)
    }

    fn step(&mut self, Step { action, inputs, .. }: &Step) -> Result<Vec<Argument<'a>>, Exit> {
        match action {
            Action::Server(code) => {
                let arguments = self.read(inputs)?;
                Ok(self.call(*code, &arguments, |seconds| &mut seconds.update)?)
            }
            Action::Stage(number) => self.stage(*number, inputs),
            Action::Loop { state, condition, body } => {
                let mut values = self.read(&inputs[..state.len()])?;
                loop {
                    self.write(state, values);
                    if bytes_of(&self.block(condition)?[0]) == [0] {
                        return Ok(state.iter().filter_map(|slot| self.slots.remove(slot)).collect());
                    }
                    values = self.block(body)?;
                }
            }
            Action::Branch(blocks) => {
                // A negative index is large as a `u32`, and so selects the last block as it should.
                let index: u32 = bytemuck::pod_read_unaligned(bytes_of(&self.read(&inputs[..1])?[0]));
                self.block(&blocks[(index as usize).min(blocks.len() - 1)])
            }
        }
    }

    /// Runs a function on the server, and adds its time to a phase's.
    fn call(
        &mut self,
        code: Code,
        arguments: &[Argument<'a>],
        phase: fn(&mut Seconds) -> &mut f64,
    ) -> Result<Vec<Argument<'a>>> {
        self.has_sent_noise |= self.plan.form()[code].has_effect() && !self.report.noise.is_empty();
        let start = Instant::now();
        let results = self.plan.library.call(code, arguments);
        *phase(&mut self.report.seconds) += start.elapsed().as_secs_f64();
        results
    }

    fn stage(&mut self, number: usize, inputs: &[Slot]) -> Result<Vec<Argument<'a>>, Exit> {
        let (plan, arguments) = (self.plan, self.read(inputs)?);
        let stage = &plan.form().stages[number];
        let mut sent = self.call(stage.prepare, &arguments, |seconds| &mut seconds.prepare)?;
        let carry = sent.split_off(stage.broadcast + stage.rows + stage.shared);
        let zero = self.call(stage.zero, &carry, |seconds| &mut seconds.prepare)?;
        let job = Job { plan, number, sent, zero };
        self.report.stages_run += 1;
        self.has_sent_noise |= stage.may_send_noise && !self.report.noise.is_empty();

        let work = &plan.form()[stage.work];
        let needs_clients = !job.zero.is_empty() || !work.results().is_empty() || work.has_effect();
        let total = if needs_clients { self.fold_cohort(&job)? } else { Vec::new() };

        let reported =
            self.call(stage.report, &[job.shared(), &total].concat(), |seconds| &mut seconds.report)?;
        for noise in stage.aggregations.iter().filter_map(|aggregation| aggregation.noise) {
            match self.report.noise.iter_mut().find(|release| release.noise == noise) {
                Some(release) => release.releases += 1,
                None => self.report.noise.push(Release { noise, releases: 1 }),
            }
        }
        Ok(self.call(stage.update, &[carry, reported].concat(), |seconds| &mut seconds.update)?)
    }

    /// Gives `A` for all the survivors. A stage always runs to its end, so that it finds every dropout at
    /// once, however many workers there are.
    fn fold_cohort(&mut self, job: &Job<'a>) -> Result<Vec<Argument<'a>>, Exit> {
        let (start, asked) = (Instant::now(), self.survivors.len());
        let blocks: Vec<_> = self.survivors.chunks(self.block_size(job)).collect();
        self.observer.begin(job.number, self.report.stages_run, asked);
        let mut collector = Collector::new(job, &mut self.observer);
        match &mut self.remote {
            Some(remote) => engine::run_remotely(*remote, job, &blocks, &mut collector)?,
            None => engine::run_locally(self.workers, job, self.clients, &blocks, &mut collector)?,
        }
        let Collector { total, dropped, merging, .. } = collector;
        self.report.seconds.merge += merging.as_secs_f64();
        self.report.seconds.work += start.elapsed().saturating_sub(merging).as_secs_f64();
        let (form, answered) = (self.plan.form(), (asked - dropped.len()) as u64);
        self.report.bytes_down += answered * form.bytes_down(job.stage()) as u64;
        self.report.bytes_up += answered * form.bytes_up(job.stage()) as u64;

        if let Some(&first) = dropped.first() {
            self.leave_out(&dropped)?;
            if self.has_sent_noise {
                return Err(Error::NoiseWasSent { name: self.clients.name(first) }.into());
            } else if self.has_counted {
                return Err(Exit::Restart);
            }
        }
        self.has_counted = true;
        Ok(total.map_or_else(|| job.zero.clone(), |total| total.into_iter().map(Argument::from).collect()))
    }

    fn block_size(&self, job: &Job) -> usize {
        if self.block_size > 0 {
            return self.block_size;
        }
        let result_bytes: usize = job.result_types().iter().map(|ty| ty.bytes()).sum();
        (self.survivors.len() / BLOCKS).min(MOST_RESULT_BYTES / result_bytes.max(1)).clamp(1, LARGEST_BLOCK)
    }
}
