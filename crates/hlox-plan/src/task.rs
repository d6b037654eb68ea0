//! One region's work while it is being planned: buffers, and the tasks that read and write them.

use cranelift_entity::{PrimaryMap, entity_impl};
use hlox_ir::{ElementType, Literal, Node, Value};
use smallvec::SmallVec;

use crate::Nest;
use crate::batch::Chunks;
use crate::tile::Group;

/// An array in memory. In a finished kernel, its position among the kernel's arguments.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(u32);
entity_impl!(BufferId, "b");

impl BufferId {
    pub fn number(self) -> usize {
        self.0 as usize
    }
}

/// Where a buffer's contents come from.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Parameter(usize),
    Constant(Literal),
    /// Its writers fill it.
    Fresh,
    /// It starts with another buffer's contents, and its one writer changes them.
    Update(BufferId),
}

#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub element: ElementType,
    pub count: usize,
    pub origin: Origin,
    /// What it holds, unless it is the planner's own.
    pub value: Option<Value>,
}

impl Buffer {
    pub fn fresh(element: ElementType, count: usize) -> Self {
        Self { element, count, origin: Origin::Fresh, value: None }
    }

    pub fn bytes(&self) -> usize {
        self.count * self.element.bytes()
    }

    pub fn updated(&self) -> Option<BufferId> {
        match self.origin {
            Origin::Update(old) => Some(old),
            _ => None,
        }
    }
}

pub(crate) type Buffers = PrimaryMap<BufferId, Buffer>;
pub(crate) type BufferList = SmallVec<[BufferId; 8]>;

/// A node that takes and gives whole arrays: control flow, or a call to the host.
pub(crate) struct Opaque<'a> {
    pub node: &'a Node,
    pub inputs: Vec<BufferId>,
    pub outputs: Vec<BufferId>,
    /// Pairs of a region's parameter and the result that is computed in its memory.
    pub ties: Vec<(usize, usize)>,
    /// What runs in place of a loop that is divided among threads.
    pub chunks: Option<Chunks>,
}

pub(crate) enum Task<'a> {
    Nest(Box<Nest>),
    Group(Group),
    Opaque(Opaque<'a>),
}

impl Task<'_> {
    pub fn nests(&self) -> SmallVec<[&Nest; 1]> {
        match self {
            Task::Nest(nest) => SmallVec::from_buf([nest]),
            Task::Group(group) => group.members.iter().map(|member| member.nest()).collect(),
            Task::Opaque(_) => SmallVec::new(),
        }
    }

    pub fn writes(&self) -> BufferList {
        match self {
            Task::Opaque(opaque) => opaque.outputs.as_slice().into(),
            _ => distinct(
                self.nests().iter().flat_map(|nest| &nest.stores).map(|store| store.buffer).collect(),
            ),
        }
    }

    /// The buffers that it loads from or updates.
    pub fn reads(&self, buffers: &Buffers) -> BufferList {
        let mut reads: BufferList = match self {
            Task::Opaque(opaque) => opaque.inputs.as_slice().into(),
            _ => self.nests().iter().flat_map(|nest| nest.loads()).map(|(buffer, _)| buffer).collect(),
        };
        reads.extend(self.writes().into_iter().filter_map(|buffer| buffers[buffer].updated()));
        distinct(reads)
    }

    pub fn has_effect(&self) -> bool {
        matches!(self, Task::Opaque(opaque) if opaque.node.op.has_effect())
    }
}

fn distinct(mut list: BufferList) -> BufferList {
    list.sort_unstable();
    list.dedup();
    list
}

/// A region as tasks, each after those that write what it reads.
pub(crate) struct Draft<'a> {
    pub buffers: Buffers,
    pub tasks: Vec<Task<'a>>,
    pub results: Vec<BufferId>,
    /// Pairs of a parameter, whose buffer has its number, and the result that replaces it in memory.
    pub ties: &'a [(usize, usize)],
}
