//! A program's steps, bound to a device's kernels and libraries, and cut into the stretches that
//! one graph can hold.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use hlox_gpu::{Buffer, Place, Sequence};

use crate::graph::Graph;
use crate::host::HostCall;
use crate::libraries::{LibraryCall, Routine};
use crate::memory::Address;
use crate::module::{Kernel, Launch};
use crate::operands::Operand;

/// A graph repeats a short loop's body up to about this many nodes, to spread the cost of counting.
const UNROLLED_NODES: usize = 32;
/// A library's call costs about this many launches to move to other addresses.
const LIBRARY_NODES: usize = 8;
const COUNTER_BYTES: usize = 8;

#[derive(Default)]
pub(crate) struct Block {
    pub nodes: Vec<Node>,
    /// They cover the nodes, in order.
    pub stretches: Vec<Stretch>,
}

pub(crate) struct Node {
    pub step: Step,
    /// The earlier nodes that must finish first.
    pub after: Vec<usize>,
    traits: Traits,
}

pub(crate) enum Step {
    Launch(Arc<Launch>),
    Library(Arc<LibraryCall>),
    Host { call: Arc<HostCall>, operands: Vec<Operand> },
    Repeat { count: usize, body: Block, unrolling: Unrolling },
    While { condition: Block, flag: Operand, body: Block },
    Case { index: Operand, branches: Vec<Block> },
}

/// How a graph runs a loop of known length: `rounds` times `each` iterations, and then the `rest`.
pub(crate) struct Unrolling {
    pub rounds: usize,
    pub each: usize,
    pub rest: usize,
    pub counter: Operand,
}

pub(crate) struct Stretch {
    pub nodes: Range<usize>,
    pub replay: Mutex<Replay>,
}

pub(crate) enum Replay {
    /// The steps are queued one by one.
    Never,
    /// A graph would cost more to build than it saves, unless the steps run again.
    AfterFirstRun,
    AtOnce,
    Built(Graph),
}

#[derive(Clone, Copy, Default)]
struct Traits {
    /// Roughly, the size of its graph.
    weight: usize,
    needs_host: bool,
    has_control: bool,
    uses_library: bool,
}

/// What runs an op that has no generated kernel.
#[derive(Clone)]
pub(crate) enum Callee {
    Library(Arc<dyn Routine>),
    Host(Arc<HostCall>),
}

impl Callee {
    pub fn workspace_bytes(&self) -> usize {
        match self {
            Self::Library(routine) => routine.workspace_bytes(),
            Self::Host(_) => 0,
        }
    }
}

/// Binds steps to what has been loaded for them.
pub(crate) struct Binder<'a> {
    pub kernels: &'a [Kernel],
    pub callees: &'a [Callee],
    pub constants: &'a [Address],
    pub parameters: usize,
    /// Where the libraries' workspace starts in the working memory.
    pub workspace: usize,
    /// The size of the working memory, which grows by each loop's counter.
    pub working_bytes: usize,
    pub has_conditional_nodes: bool,
}

impl Binder<'_> {
    pub fn block(&mut self, sequence: &Sequence) -> Block {
        let mut nodes = Vec::with_capacity(sequence.len());
        let mut last_library = None;
        for (position, node) in sequence.iter().enumerate() {
            let (step, mut after) = (self.step(&node.step), node.after.clone());
            let traits = self.traits(&step);
            // Libraries share one workspace, so their calls take turns.
            if traits.uses_library {
                after.extend(last_library.replace(position));
            }
            nodes.push(Node { step, after, traits });
        }
        Block { stretches: stretches(&nodes), nodes }
    }

    fn step(&mut self, step: &hlox_gpu::Step) -> Step {
        match step {
            hlox_gpu::Step::Launch(launch) => Step::Launch(Arc::new(Launch {
                kernel: self.kernels[launch.kernel],
                grid: [launch.blocks, launch.instances].map(|size| size.try_into().unwrap_or(u32::MAX)),
                arguments: launch.arguments.iter().map(|&place| self.operand(place)).collect(),
            })),
            hlox_gpu::Step::Call { call, inputs, outputs } => self.call(*call, inputs.iter().chain(outputs)),
            hlox_gpu::Step::Repeat { count, body } => self.repeat(*count, body),
            hlox_gpu::Step::While { condition, flag, body } => Step::While {
                condition: self.block(condition),
                flag: self.operand(*flag),
                body: self.block(body),
            },
            hlox_gpu::Step::Case { index, branches } => Step::Case {
                index: self.operand(*index),
                branches: branches.iter().map(|branch| self.block(branch)).collect(),
            },
        }
    }

    fn call<'p>(&self, call: usize, places: impl Iterator<Item = &'p Place>) -> Step {
        let mut operands: Vec<_> = places.map(|&place| self.operand(place)).collect();
        match self.callees[call].clone() {
            Callee::Host(call) => Step::Host { call, operands },
            Callee::Library(routine) => {
                operands.push(Operand::working(self.workspace));
                Step::Library(Arc::new(LibraryCall { routine, operands }))
            }
        }
    }

    fn repeat(&mut self, count: usize, body: &Sequence) -> Step {
        let body = self.block(body);
        let each = (UNROLLED_NODES / combined(&body.nodes).weight.max(1)).max(1);
        let rounds = if count < 2 * each { 0 } else { count / each };
        let counter = Operand::working(self.working_bytes);
        self.working_bytes += COUNTER_BYTES;
        Step::Repeat {
            count,
            body,
            unrolling: Unrolling { rounds, each, rest: count - rounds * each, counter },
        }
    }

    fn operand(&self, Place { buffer, offset }: Place) -> Operand {
        match buffer {
            Buffer::Parameter(position) => Operand::passed(position, offset),
            Buffer::Result(position) => Operand::passed(self.parameters + position, offset),
            Buffer::Constant(position) => Operand::fixed(self.constants[position] + offset as u64),
            Buffer::Arena => Operand::working(offset),
            Buffer::Stop => Operand::STOP,
        }
    }

    fn traits(&self, step: &Step) -> Traits {
        let plain = Traits { weight: 1, ..Traits::default() };
        let control = |inner: Traits| Traits {
            weight: inner.weight + 3,
            needs_host: inner.needs_host || !self.has_conditional_nodes,
            has_control: true,
            ..inner
        };
        match step {
            Step::Launch(_) => plain,
            Step::Host { .. } => Traits { needs_host: true, ..plain },
            Step::Library(call) => {
                let needs_host = !call.routine.can_be_captured();
                Traits { weight: LIBRARY_NODES, needs_host, uses_library: true, ..plain }
            }
            Step::Repeat { body, unrolling: Unrolling { rounds, each, rest, .. }, .. } => {
                let body = combined(&body.nodes);
                let copies = |copies| Traits { weight: body.weight * copies, has_control: true, ..body };
                if *rounds == 0 { copies(*rest) } else { control(copies(each + rest)) }
            }
            Step::While { condition, body, .. } => {
                control(combined([condition, body, condition].into_iter().flat_map(|block| &block.nodes)))
            }
            Step::Case { branches, .. } => control(combined(branches.iter().flat_map(|block| &block.nodes))),
        }
    }
}

fn combined<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Traits {
    nodes.into_iter().fold(Traits::default(), |sum, Node { traits, .. }| Traits {
        weight: sum.weight + traits.weight,
        needs_host: sum.needs_host || traits.needs_host,
        has_control: sum.has_control || traits.has_control,
        uses_library: sum.uses_library || traits.uses_library,
    })
}

fn stretches(nodes: &[Node]) -> Vec<Stretch> {
    let mut start = 0;
    let alike = nodes.chunk_by(|first, second| first.traits.needs_host == second.traits.needs_host);
    let stretch = |nodes: &[Node]| {
        start += nodes.len();
        Stretch { nodes: start - nodes.len()..start, replay: Mutex::new(first_replay(nodes)) }
    };
    alike.map(stretch).collect()
}

fn first_replay(nodes: &[Node]) -> Replay {
    match combined(nodes) {
        Traits { needs_host: true, .. } => Replay::Never,
        Traits { has_control: true, .. } => Replay::AtOnce,
        _ if nodes.len() <= 2 => Replay::Never,
        _ => Replay::AfterFirstRun,
    }
}
