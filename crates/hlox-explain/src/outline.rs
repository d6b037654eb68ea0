//! Turns a plan into the blocks and items of a report, and chooses the spans of steps that are timed.

use std::ops::Range;

use hlox_cpu::{Analysis, Span};
use hlox_ir::{Node, Op};
use hlox_plan::{Accesses, BufferId, CopyReason, Launch, Mode, ProcedureNotes, Program, Schedule, Step};
use indexmap::{IndexMap, IndexSet};

use crate::origins::{Origins, spell, weight};
use crate::{Array, Block, Copy, Item, Kind, Line, Listing, Report, Work, copies, work};

/// The most names of ops in a title.
const TITLE_OPS: usize = 3;

#[derive(Default)]
pub struct Outline {
    pub report: Report,
    /// Each with the items that it times. Every block's last is empty, and times the clock there.
    pub spans: Vec<(Span, Range<usize>)>,
    lines: IndexSet<(String, u32)>,
}

/// One procedure, while its steps become items.
struct Walk<'a> {
    outline: &'a mut Outline,
    program: &'a Program,
    notes: &'a ProcedureNotes,
    origins: Origins<'a>,
    block: usize,
    /// For each buffer, the items that write it, and the last that reads it.
    writers: Vec<Vec<usize>>,
    last_readers: Vec<Option<usize>>,
}

impl Outline {
    pub fn of(analysis: &Analysis) -> Self {
        let (program, mut outline) = (&analysis.program, Self::default());
        for (block, notes) in analysis.notes.procedures.iter().enumerate() {
            let (writers, last_readers) =
                (vec![Vec::new(); notes.buffers.len()], vec![None; notes.buffers.len()]);
            Walk {
                outline: &mut outline,
                program,
                notes,
                origins: Origins::new(notes),
                block,
                writers,
                last_readers,
            }
            .run();
        }
        let listing = |(number, (kernel, assembly)): (usize, (&hlox_plan::Kernel, &Option<String>))| {
            Listing { name: format!("kernel{number}"), nest: kernel.to_string(), assembly: assembly.clone() }
        };
        let driver =
            Listing { name: "driver".into(), nest: String::new(), assembly: Some(analysis.drivers.clone()) };
        let report = &mut outline.report;
        report.listings =
            program.kernels.iter().zip(&analysis.kernels).enumerate().map(listing).chain([driver]).collect();
        report.lines =
            outline.lines.drain(..).map(|(file, number)| Line { file, number, text: None }).collect();
        // An item without a line, such as the copy of a carry, has that of the control flow round it.
        for number in (0..report.items.len()).rev() {
            let item = &report.items[number];
            if let Some(owner) = report.blocks[item.block].owner.filter(|_| item.lines.is_empty()) {
                report.items[number].lines = report.items[owner].lines.clone();
            }
        }
        report.threads = hlox_runtime::threads();
        report.memory.constants = program.constants.iter().map(|constant| constant.ty().bytes()).sum();
        outline
    }
}

fn kind_of(kernel: &hlox_plan::Kernel, is_preparation: bool) -> Kind {
    match kernel.nest.mode {
        Mode::Product => Kind::Product,
        Mode::Scan => Kind::Scan,
        Mode::Reduce if kernel.nest.serial != 0 => Kind::Reduction,
        Mode::Reduce if is_preparation => Kind::Layout,
        Mode::Reduce => Kind::Elementwise,
        _ => Kind::Scatter,
    }
}

fn title(kind: Kind, ops: &[&Node]) -> String {
    let least = ops.first().map_or(0, |chief| weight(&chief.op).min(3));
    let names: IndexSet<_> =
        ops.iter().filter(|node| weight(&node.op) >= least).map(|node| node.op.name()).collect();
    let more = if names.len() > TITLE_OPS { ", …" } else { "" };
    match (kind, ops.first().map(|chief| &chief.op)) {
        (Kind::Copy, _) => "copy".into(),
        (Kind::Scalars, _) => "scalars".into(),
        (Kind::Layout, Some(chief)) => format!("layout for {}", chief.name()),
        (Kind::Chunks, _) => "in parallel".into(),
        (_, Some(Op::CustomCall(call))) => call.target.clone(),
        (_, None) => "fill".into(),
        _ => names.into_iter().take(TITLE_OPS).collect::<Vec<_>>().join(", ") + more,
    }
}

impl<'a> Walk<'a> {
    fn run(mut self) {
        let procedure = &self.program.procedures[self.block];
        let (first_item, first_copy) = (self.outline.report.items.len(), self.outline.report.copies.len());
        let is_scalar = |step: &Step| matches!(step, Step::Launch(launch) if launch.calls.iter().all(|call| self.program.kernels[call.kernel].nest.points() == 1));
        let mut start = 0;
        for steps in procedure.steps.chunk_by(|a, b| is_scalar(a) && is_scalar(b)) {
            let (positions, first) = (start..start + steps.len(), self.outline.report.items.len());
            match &steps[0] {
                step if is_scalar(step) => self.scalars(positions.clone()),
                Step::Launch(launch) => self.launch(launch, start),
                step => self.other(step, start),
            }
            start = positions.end;
            let items = first..self.outline.report.items.len();
            self.outline.spans.push((Span { procedure: self.block, steps: positions }, items));
        }

        let end = self.outline.report.items.len();
        self.outline.spans.push((Span { procedure: self.block, steps: start..start }, end..end));

        // Until now, `reader` has held the number of the buffer that is read.
        for copy in &mut self.outline.report.copies[first_copy..] {
            copy.reader = copy.reader.and_then(|buffer| self.last_readers[buffer]);
        }
        let array = |temporary: &hlox_plan::Temporary| {
            let (ty, item) = (
                &self.notes.buffers[temporary.buffer.number()].ty,
                self.writers[temporary.buffer.number()].first(),
            );
            Array { shape: spell(ty), bytes: ty.bytes(), steps: temporary.steps, item: item.copied() }
        };
        let block = Block {
            items: (first_item..self.outline.report.items.len()).collect(),
            owner: None,
            arrays: self.notes.temporaries.iter().map(array).collect(),
            spare_bytes: procedure.spare_bytes.iter().sum(),
        };
        self.outline.report.blocks.push(block);
    }

    fn scalars(&mut self, steps: Range<usize>) {
        let all = || self.notes.steps[steps.clone()].iter().flat_map(|step| &step.accesses);
        let accesses = Accesses {
            reads: all().flat_map(|accesses| accesses.reads.clone()).collect(),
            writes: all().flat_map(|accesses| accesses.writes.clone()).collect(),
        };
        // A copy of a scalar has the value of a loop or a routine, whose op is not done here.
        let is_computed = |buffer: &&BufferId| self.notes.buffers[buffer.number()].copy.is_none();
        let computed: Vec<_> = accesses.writes.iter().filter(is_computed).copied().collect();
        let item = Item {
            kind: Kind::Scalars,
            listing: Some(self.program.kernels.len()),
            threads: 1,
            ..Item::default()
        };
        self.add(Item { step: steps.start, ..item }, &accesses, &self.origins.ops(&computed));
    }

    fn launch(&mut self, launch: &Launch, step: usize) {
        let threads = if launch.is_parallel { launch.tasks().min(hlox_runtime::threads()) } else { 1 };
        for (call, accesses) in launch.calls.iter().zip(&self.notes.steps[step].accesses) {
            let kernel = &self.program.kernels[call.kernel];
            let copied = self.notes.buffers[accesses.writes[0].number()].copy;
            let (kind, ops) = match copied {
                Some(reason) => (Kind::Copy, self.copy(reason, accesses)),
                None => (
                    kind_of(kernel, self.origins.is_preparation(accesses)),
                    self.origins.ops(&accesses.writes),
                ),
            };
            let (listing, work) = (Some(call.kernel), work::of_kernel(kernel, call));
            let is_vectorised = kernel.schedule != Schedule::Scalar;
            self.add(
                Item { kind, step, listing, threads, is_vectorised, work, ..Item::default() },
                accesses,
                &ops,
            );
        }
    }

    /// Records the next item as a copy. Returns the op that changes the array, or else the one that made it.
    fn copy(&mut self, reason: CopyReason, accesses: &Accesses) -> Vec<&'a Node> {
        let (source, copy, report) = (accesses.reads[0], accesses.writes[0], &mut self.outline.report);
        let is_carry = [source, copy].iter().any(|buffer| self.notes.buffers[buffer.number()].is_carry);
        let reader = (reason == CopyReason::ReadLater).then_some(source.number());
        report.copies.push(Copy {
            item: report.items.len(),
            is_carry,
            reason: copies::explain(reason, is_carry),
            reader,
        });
        self.origins.producer(copy).into_iter().collect()
    }

    fn other(&mut self, step: &Step, position: usize) {
        let (kind, callees, threads) = match step {
            Step::While { condition, body, .. } => (Kind::Loop, vec![condition, body], 1),
            Step::Case { branches, .. } => (Kind::Branch, branches.iter().collect(), 1),
            Step::Call(callee) => (Kind::Call, vec![callee], 1),
            Step::Map { callee, count, .. } => {
                (Kind::Chunks, vec![callee], hlox_runtime::threads().min(*count))
            }
            _ => (Kind::Routine, Vec::new(), 1),
        };
        let report = &mut self.outline.report;
        let blocks: Vec<_> = callees.iter().map(|callee| callee.procedure).collect();
        blocks.iter().for_each(|&block| _ = report.blocks[block].owner.get_or_insert(report.items.len()));

        let notes = &self.notes.steps[position];
        let Accesses { reads, writes } = &notes.accesses[0];
        let bytes =
            reads.iter().chain(writes).map(|buffer| self.notes.buffers[buffer.number()].ty.bytes() as f64);
        let work = Work { bytes: if kind == Kind::Routine { bytes.sum() } else { 0.0 }, ..Work::default() };
        let item = Item { kind, step: position, blocks, threads, work, ..Item::default() };
        self.add(item, &notes.accesses[0], &Vec::from_iter(&notes.node));
    }

    fn add(&mut self, mut item: Item, accesses: &Accesses, ops: &[&Node]) {
        let number = self.outline.report.items.len();
        let inputs = accesses.reads.iter().flat_map(|buffer| &self.writers[buffer.number()]);
        item.inputs = inputs.copied().collect::<IndexSet<_>>().into_iter().collect();
        accesses.reads.iter().for_each(|buffer| self.last_readers[buffer.number()] = Some(number));
        accesses.writes.iter().for_each(|buffer| self.writers[buffer.number()].push(number));

        let (mut counts, mut lines) = (IndexMap::<_, usize>::new(), IndexSet::new());
        for node in ops {
            *counts.entry(node.op.name()).or_default() += 1;
            let position = node.location.caller().into_iter().chain(node.location.position());
            lines.extend(
                position.map(|(file, line, _)| self.outline.lines.insert_full((file.into(), line)).0),
            );
        }
        item.ops = counts.into_iter().filter(|_| item.kind != Kind::Copy).collect();
        (item.title, item.shape) = (title(item.kind, ops), self.origins.shape(&accesses.writes));
        self.outline.report.items.push(Item {
            block: self.block,
            lines: lines.into_iter().collect(),
            ..item
        });
    }
}
