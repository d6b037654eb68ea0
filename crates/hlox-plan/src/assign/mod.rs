//! Decides which buffers share memory, and adds the copies that remain necessary.
//!
//! Buffers that follow one another in the same memory form a *chain*: an update continues the chain
//! of what it updates, and a result is computed where the caller wants it. A result tied to a
//! parameter, as a loop's carry is, can only start there once the parameter is dead.

mod rotate;

use std::collections::{BTreeMap, VecDeque};

use cranelift_entity::{EntityRef, SecondaryMap};
use hlox_ir::ElementType;
use rustc_hash::FxHashMap;

use crate::arena::Lifetime;
use crate::notes::CopyReason;
use crate::order::Accesses;
use crate::planner::Role;
use crate::task::{Buffer, Draft, Origin, Task};
use crate::{BufferId, Device, Nest, tile};

/// Threads that kept updating neighbouring rows smaller than this would contend for cache lines.
pub(crate) const MIN_UNSHARED_ROW_BYTES: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Home {
    /// A loop's spare buffers are numbered after its parameters.
    Parameter(usize),
    Result(usize),
    Constant(BufferId),
    Temporary,
}

pub(crate) struct Chain {
    pub home: Home,
    pub lifetime: Lifetime,
    pub is_scalar: bool,
    pub first: BufferId,
    last: BufferId,
}

#[derive(Default)]
pub(crate) struct Assignment {
    pub chains: Vec<Chain>,
    /// `None` for a buffer that needs no memory of its own.
    pub chain_of: SecondaryMap<BufferId, Option<u32>>,
    /// One buffer of the right type for each spare.
    pub spares: Vec<BufferId>,
    /// Rings of parameters. After an iteration, each takes over the memory of the next.
    pub rings: Vec<Vec<usize>>,
    pub copies: usize,
    /// Each copy, of a scalar too.
    pub reasons: Vec<(BufferId, CopyReason)>,
}

/// A result that is not yet where the caller wants it.
struct Move {
    source: BufferId,
    destination: Home,
    reason: CopyReason,
}

struct Assigner<'d, 'a> {
    draft: &'d mut Draft<'a>,
    device: Device<'d>,
    parameters: usize,
    is_tied: Vec<bool>,
    assignment: Assignment,
}

pub(crate) fn assign(draft: &mut Draft, parameters: usize, role: Role, device: Device) -> Assignment {
    let mut is_tied = vec![false; parameters];
    draft.ties.iter().for_each(|&(parameter, _)| is_tied[parameter] = true);
    let mut assigner = Assigner { draft, device, parameters, is_tied, assignment: Assignment::default() };
    assigner.copy_before_updates();
    assigner.form_chains();
    let mut moves = assigner.place_results(role);
    if let Role::LoopBody { min_rotated_bytes: Some(least) } = role {
        assigner.rotate(&mut moves, least);
    }
    assigner.copy_results(moves);
    assigner.reuse_dying_inputs();
    assigner.assignment
}

/// The type in which to copy a buffer's bytes, and how many of those it holds.
pub(crate) fn raw_form(buffer: &Buffer) -> (ElementType, usize) {
    let element = match buffer.element.bytes() {
        _ if buffer.count == 1 => buffer.element,
        8 | 16 => ElementType::U64,
        4 => ElementType::U32,
        2 => ElementType::U16,
        _ => ElementType::U8,
    };
    (element, buffer.bytes() / element.bytes())
}

impl Assigner<'_, '_> {
    /// Appends a task that copies `source`, and returns the copy.
    fn copy(&mut self, source: BufferId, reason: CopyReason) -> BufferId {
        let Draft { buffers, tasks, .. } = &mut *self.draft;
        let copy = buffers.push(Buffer { origin: Origin::Fresh, ..buffers[source] });
        if buffers[copy].bytes() > 0 {
            let (element, count) = raw_form(&buffers[source]);
            tile::standalone(Nest::copy(source, copy, element, count), self.device, buffers, tasks);
            self.assignment.copies += usize::from(buffers[copy].count > 1);
            self.assignment.reasons.push((copy, reason));
        }
        copy
    }

    fn may_overwrite(&self, task: &Task, old: BufferId, new: BufferId) -> bool {
        matches!(task, Task::Group(group) if group.may_overwrite(old, new, &self.draft.buffers))
    }

    /// Makes every update the last use of what it updates.
    fn copy_before_updates(&mut self) {
        let accesses = Accesses::of(self.draft);
        let mut is_kept = SecondaryMap::<BufferId, bool>::new();
        self.draft.results.iter().for_each(|&result| is_kept[result] = true);
        for (position, task) in std::mem::take(&mut self.draft.tasks).into_iter().enumerate() {
            let mut times_passed = FxHashMap::<_, usize>::default();
            if let Task::Opaque(opaque) = &task {
                opaque.inputs.iter().for_each(|&input| *times_passed.entry(input).or_default() += 1);
            }
            for &new in &accesses.writes[position] {
                let Some(old) = self.draft.buffers[new].updated() else { continue };
                let is_writable = match self.draft.buffers[old].origin {
                    Origin::Parameter(parameter) => self.is_tied[parameter],
                    Origin::Constant(_) => false,
                    Origin::Fresh | Origin::Update(_) => true,
                };
                let is_dead = !is_kept[old] && accesses.readers[old].last() == Some(&position);
                let is_safe = || times_passed.get(&old) == Some(&1) || self.may_overwrite(&task, old, new);
                if is_writable && is_dead && is_safe() {
                    is_kept[old] = true;
                } else {
                    let reason = match (is_writable, is_dead) {
                        (false, _) => CopyReason::ReadOnly,
                        (_, false) if is_kept[old] => CopyReason::AlsoKept,
                        (_, false) => CopyReason::ReadLater,
                        (_, true) => CopyReason::ReadMeanwhile,
                    };
                    self.draft.buffers[new].origin = Origin::Update(self.copy(old, reason));
                }
            }
            self.draft.tasks.push(task);
        }
    }

    fn chain(&mut self, buffer: BufferId) -> &mut Chain {
        let chain = self.assignment.chain_of[buffer].expect("a buffer is written before it is read");
        &mut self.assignment.chains[chain as usize]
    }

    fn start_chain(&mut self, buffer: BufferId, home: Home, start: usize) {
        let own = &self.draft.buffers[buffer];
        let lifetime = Lifetime { start, end: start, bytes: own.bytes() };
        self.assignment.chain_of[buffer] = Some(self.assignment.chains.len() as u32);
        self.assignment.chains.push(Chain {
            home,
            lifetime,
            is_scalar: own.count == 1,
            first: buffer,
            last: buffer,
        });
    }

    /// Time 0 is the start of the region, and task `i` runs at time `i + 1`.
    fn form_chains(&mut self) {
        for buffer in self.draft.buffers.keys() {
            match self.draft.buffers[buffer].origin {
                Origin::Parameter(parameter) => self.start_chain(buffer, Home::Parameter(parameter), 0),
                Origin::Constant(_) => self.start_chain(buffer, Home::Constant(buffer), 0),
                Origin::Fresh if self.draft.buffers[buffer].bytes() == 0 => {
                    self.start_chain(buffer, Home::Temporary, 0)
                }
                Origin::Fresh | Origin::Update(_) => {}
            }
        }
        (0..self.draft.tasks.len()).for_each(|position| self.record(position));
        for position in 0..self.draft.results.len() {
            self.chain(self.draft.results[position]).lifetime.end = self.draft.tasks.len() + 1;
        }
    }

    /// Extends the chains by what one task touches.
    fn record(&mut self, position: usize) {
        let task = &self.draft.tasks[position];
        let (mut writes, mut reads) = (task.writes(), task.reads(&self.draft.buffers));
        if let Task::Group(group) = task {
            [&mut writes, &mut reads]
                .into_iter()
                .for_each(|list| list.retain(|buffer| !group.internal.contains(buffer)));
        }
        for &buffer in &writes {
            match self.draft.buffers[buffer].updated() {
                Some(old) => {
                    self.assignment.chain_of[buffer] = self.assignment.chain_of[old];
                    self.chain(buffer).last = buffer;
                }
                None if self.assignment.chain_of[buffer].is_none() => {
                    self.start_chain(buffer, Home::Temporary, position + 1)
                }
                None => {}
            }
        }
        for buffer in writes.into_iter().chain(reads) {
            let lifetime = &mut self.chain(buffer).lifetime;
            lifetime.end = lifetime.end.max(position + 1);
        }
    }

    /// Whether the chain of `new` can use the memory of the chain of `old`.
    fn can_follow(&mut self, old: BufferId, new: BufferId) -> bool {
        let (end, last) = (self.chain(old).lifetime.end, self.chain(old).last);
        let (start, first) = (self.chain(new).lifetime.start, self.chain(new).first);
        end < start
            || end == start && start > 0 && self.may_overwrite(&self.draft.tasks[start - 1], last, first)
    }

    fn place_results(&mut self, role: Role) -> Vec<Move> {
        let mut destinations: Vec<_> = (0..self.draft.results.len()).map(Home::Result).collect();
        self.draft
            .ties
            .iter()
            .for_each(|&(parameter, result)| destinations[result] = Home::Parameter(parameter));
        let mut moves = Vec::new();
        for (source, destination) in self.draft.results.clone().into_iter().zip(destinations) {
            let home = self.chain(source).home;
            if home == destination || self.draft.buffers[source].bytes() == 0 {
                continue;
            }
            let is_free = match destination {
                Home::Parameter(parameter) => self.can_follow(BufferId::new(parameter), source),
                _ => {
                    let Chain { first, last, lifetime, .. } = *self.chain(source);
                    role != Role::Row || first == last || lifetime.bytes >= MIN_UNSHARED_ROW_BYTES
                }
            };
            if home == Home::Temporary && is_free {
                self.chain(source).home = destination;
            } else {
                let reason = if home == Home::Temporary {
                    CopyReason::OldStillRead
                } else {
                    CopyReason::LiesElsewhere
                };
                moves.push(Move { source, destination, reason });
            }
        }
        moves
    }

    /// Appends the copies, each before any that overwrites its source.
    fn copy_results(&mut self, moves: Vec<Move>) {
        let slots = self.parameters + self.assignment.spares.len();
        let mut readers = vec![0; slots];
        for own in &moves {
            self.slot(own.source).into_iter().for_each(|slot| readers[slot] += 1);
        }
        let (mut free, mut blocked) = (VecDeque::new(), BTreeMap::new());
        for own in moves {
            match own.destination {
                Home::Parameter(slot) if readers[slot] > 0 => _ = blocked.insert(slot, own),
                _ => free.push_back(own),
            }
        }
        loop {
            let source = if let Some(own) = free.pop_front() {
                self.append_copy(own.source, own.destination, own.reason);
                own.source
            } else if let Some(own) = blocked.values_mut().next() {
                // Only rings are left, so one source is set aside.
                let aside = self.append_copy(own.source, Home::Temporary, CopyReason::Ring);
                std::mem::replace(&mut own.source, aside)
            } else {
                break;
            };
            if let Some(slot) = self.slot(source) {
                readers[slot] -= 1;
                free.extend((readers[slot] == 0).then(|| blocked.remove(&slot)).flatten());
            }
        }
    }

    /// The parameter or spare in whose memory the buffer lies.
    fn slot(&mut self, buffer: BufferId) -> Option<usize> {
        if let Home::Parameter(slot) = self.chain(buffer).home { Some(slot) } else { None }
    }

    fn append_copy(&mut self, source: BufferId, home: Home, reason: CopyReason) -> BufferId {
        let copy = self.copy(source, reason);
        self.record(self.draft.tasks.len() - 1);
        self.chain(copy).home = home;
        copy
    }

    /// Lets a temporary take the memory of an input that dies in its nest, which is in cache already.
    fn reuse_dying_inputs(&mut self) {
        for position in 0..self.draft.tasks.len() {
            let task = &self.draft.tasks[position];
            if !matches!(task, Task::Group(group) if group.members.len() == 1) {
                continue;
            }
            let (writes, mut reads) = (task.writes(), task.reads(&self.draft.buffers));
            for new in writes {
                let Chain { home, lifetime, is_scalar, first, last } = *self.chain(new);
                if home != Home::Temporary || first != new || lifetime.start != position + 1 || is_scalar {
                    continue;
                }
                let is_reusable = |old: &BufferId| {
                    let chain = self.chain(*old);
                    let fits = chain.home == Home::Temporary && chain.lifetime.bytes == lifetime.bytes;
                    fits && chain.last == *old
                        && chain.lifetime.end == lifetime.start
                        && self.can_follow(*old, new)
                };
                let Some(found) = reads.iter().position(is_reusable) else { continue };
                let old = reads.remove(found);
                (self.chain(old).last, self.chain(old).lifetime.end) = (last, lifetime.end);
                self.chain(new).lifetime.bytes = 0;
                for buffer in
                    std::iter::successors(Some(last), |&buffer| self.draft.buffers[buffer].updated())
                {
                    self.assignment.chain_of[buffer] = self.assignment.chain_of[old];
                }
            }
        }
    }
}
