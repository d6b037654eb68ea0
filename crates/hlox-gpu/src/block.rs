//! The code of one block: stages one after another, with a barrier wherever one needs another's work.

use hlox_ir::{ElementType, TensorType};
use hlox_kernel::{BinaryOp, Builder, Condition, Function, GpuOp, Kind, Type, Value};
use hlox_lower::control::{self, Emits, State};
use hlox_plan::{self as plan, SCALAR_BYTES, VECTOR_BYTES};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use crate::access::{self, Access};
use crate::frame::{self, Address};
use crate::memory::{Pointer, SharedMemory, alignment_of};
use crate::stage::Stage;
use crate::thread::{NUMBER, Thread};
use crate::{Buffer, Place};

/// Bounds the search for conflicts.
const MAX_PENDING: usize = 256;

/// An access since the last barrier, and whether only the first thread made it.
pub(crate) type Pending = Vec<(Access, bool)>;

pub(crate) struct Block {
    pub b: Builder,
    pub shared: SharedMemory,
    pub threads: usize,
    pub pending: Pending,
    arguments: IndexSet<Place, FxBuildHasher>,
    /// If a launch has several instances: how many arguments each has.
    instance_stride: Option<usize>,
    /// Scalars are found from one argument, so that the optimiser can tell them apart.
    scalar_anchor: Option<Place>,
    /// While only the first thread is at work: where the others wait.
    waiting_at: Option<hlox_kernel::Block>,
}

/// A finished kernel, and the arguments that it was built for.
pub(crate) struct Built {
    pub function: Function,
    pub threads: usize,
    pub shared_bytes: usize,
    pub arguments: Vec<Place>,
}

impl Emits for Block {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }
}

impl Block {
    pub fn new(threads: usize) -> Self {
        let (shared, pending, arguments) = Default::default();
        let b = Builder::for_gpu();
        Self {
            b,
            shared,
            threads,
            pending,
            arguments,
            instance_stride: None,
            scalar_anchor: None,
            waiting_at: None,
        }
    }

    /// A block whose arguments are these, in this order, and again for each further instance.
    pub fn with_arguments(threads: usize, places: &[Place], has_instances: bool) -> Self {
        let arguments = places.iter().copied().collect();
        Self { arguments, instance_stride: has_instances.then_some(places.len()), ..Self::new(threads) }
    }

    pub fn finish(mut self) -> Built {
        self.rejoin();
        control::succeed(&mut self.b);
        let (function, arguments) = (self.b.finish(), self.arguments.into_iter().collect());
        Built { function, threads: self.threads, shared_bytes: self.shared.bytes, arguments }
    }

    pub fn private(&mut self) -> Address {
        self.rejoin();
        Address::Private(self.b.local(SCALAR_BYTES as u32))
    }

    pub fn pointer(&mut self, address: Address, bytes: usize) -> Pointer {
        let (mut anchor, mut offset, stride) = match address {
            Address::Private(base) => return Pointer { base, offset: 0, alignment: 1 },
            Address::Shared(offset) => return Pointer::aligned(self.b.shared(0)).plus(offset as i64),
            Address::Global { anchor, offset, stride } => (anchor, offset, stride),
        };
        if frame::is_tiny(bytes) && anchor.buffer == Buffer::Arena && !self.arguments.contains(&anchor) {
            let common = *self.scalar_anchor.get_or_insert(anchor);
            (anchor, offset) = (common, offset + anchor.offset as i64 - common.offset as i64);
        }
        let position = self.arguments.insert_full(anchor).0;
        let mut base = match self.instance_stride {
            Some(count) => {
                let (instance, own) =
                    (self.b.gpu(GpuOp::InstanceNumber, &[], NUMBER), self.b.int(Kind::I32, position as i64));
                let position = self.b.scaled(instance, count, own);
                self.b.gpu(GpuOp::Argument, &[position], Type::ADDRESS)
            }
            None => self.b.argument(position),
        };
        if stride > 0 {
            let number = self.b.block_number();
            base = self.b.advanced(base, number, stride);
        }
        Pointer { base, offset: 0, alignment: alignment_of(stride as i64) }.plus(offset)
    }

    /// Makes what follows the work of the first thread alone.
    fn leave_to_first(&mut self) {
        if self.waiting_at.is_none() {
            let thread = self.b.thread_number();
            let is_first = self.b.test(Condition::Eq, thread, 0);
            let [(alone, _), (waiting, _)] = [self.b.block(&[]), self.b.block(&[])];
            self.b.branch(is_first, (alone, &[]), (waiting, &[]));
            self.b.switch_to(alone);
            self.waiting_at = Some(waiting);
        }
    }

    /// Makes what follows the work of all threads.
    pub fn rejoin(&mut self) {
        if let Some(waiting) = self.waiting_at.take() {
            self.b.jump(waiting, &[]);
            self.b.switch_to(waiting);
        }
    }

    /// Lets every thread see what all have done.
    pub fn settle(&mut self) {
        self.rejoin();
        if !std::mem::take(&mut self.pending).is_empty() {
            self.b.barrier();
        }
    }

    /// Gets ready for accesses that all threads make, or the first `alone`.
    pub fn prepare(&mut self, accesses: impl IntoIterator<Item = Access>, alone: bool) {
        let accesses: Vec<_> = accesses.into_iter().collect();
        let conflicts = |(earlier, was_alone): &(Access, bool)| {
            !(alone && *was_alone) && accesses.iter().any(|own| own.conflicts(earlier))
        };
        if self.pending.len() > MAX_PENDING || self.pending.iter().any(conflicts) {
            self.settle();
        }
        self.pending.extend(accesses.into_iter().map(|access| (access, alone)));
        if alone { self.leave_to_first() } else { self.rejoin() }
    }

    pub fn stage<'a>(&'a mut self, kernel: &'a plan::Kernel, pointers: Vec<Pointer>) -> Stage<'a> {
        Stage::new(&mut self.b, &mut self.shared, self.threads, kernel, pointers)
    }

    pub fn pointers(&mut self, kernel: &plan::Kernel, addresses: &[Address]) -> Vec<Pointer> {
        addresses.iter().zip(&kernel.bytes).map(|(&address, &bytes)| self.pointer(address, bytes)).collect()
    }

    /// Runs all of a nest. Each thread computes the scalars that it has a copy of, if that is all
    /// there is to compute. Otherwise they go by way of shared memory.
    pub fn run(&mut self, kernel: &plan::Kernel, mut addresses: Vec<Address>) {
        let nest = &kernel.nest;
        let is_private =
            |store: &&plan::Store| matches!(addresses[store.buffer.number()], Address::Private(_));
        let private: Vec<_> = nest.stores.iter().filter(is_private).collect();
        let (is_scalar, mut returned) = (nest.extents.is_empty(), Vec::new());
        let is_everyones = is_scalar && private.len() == nest.stores.len() && !nest.mode.scatters();
        for store in private.into_iter().filter(|_| !is_everyones) {
            let (own, ty) =
                (addresses[store.buffer.number()], TensorType::scalar(nest.exprs[store.value].element));
            let mailbox = Address::Shared(self.shared.mailbox());
            if nest.mode.scatters() {
                self.copy(&ty, own, mailbox);
            }
            addresses[store.buffer.number()] = mailbox;
            returned.push((ty, mailbox, own));
        }
        self.prepare(access::of_kernel(kernel, &addresses), is_scalar && !is_everyones);
        let pointers = self.pointers(kernel, &addresses);
        if is_scalar {
            self.stage(kernel, pointers).point()
        } else {
            self.stage(kernel, pointers).whole()
        }
        returned.into_iter().for_each(|(ty, mailbox, own)| self.copy(&ty, mailbox, own));
    }

    /// The scalar at `address`, as it is stored, in every thread.
    pub fn read(&mut self, address: Address, element: ElementType) -> Value {
        self.prepare(address.access(0..element.bytes(), false), false);
        self.pointer(address, element.bytes()).read_cells(&mut self.b, element, 1)[0]
    }

    /// Whether the host has asked the run to stop. Only the first thread looks, so that all agree.
    pub fn is_stopped(&mut self) -> Value {
        let (mailbox, bytes) = (Address::Shared(self.shared.mailbox()), ElementType::I32.bytes());
        self.prepare(mailbox.access(0..bytes, true), true);
        let request = self.pointer(Place { buffer: Buffer::Stop, offset: 0 }.into(), bytes).base;
        let request = self.b.gpu(GpuOp::Poll, &[request], NUMBER);
        self.pointer(mailbox, bytes).write_cells(&mut self.b, ElementType::I32, &[request]);
        let request = self.read(mailbox, ElementType::I32);
        self.settle();
        self.b.test(Condition::Ne, request, 0)
    }

    pub fn copy(&mut self, ty: &TensorType, from: Address, to: Address) {
        let (bytes, is_scalar) = (ty.bytes(), ty.count() == 1);
        let accesses = from.access(0..bytes, false).into_iter().chain(to.access(0..bytes, true));
        self.prepare(accesses, is_scalar && !matches!(to, Address::Private(_)));
        let [from, to] = [from, to].map(|address| self.pointer(address, bytes));
        let cell = ty.element.real();
        if is_scalar {
            let cells = from.read_cells(&mut self.b, cell, bytes / cell.bytes());
            return to.write_cells(&mut self.b, cell, &cells);
        }
        let piece = from
            .alignment
            .min(to.alignment)
            .min(alignment_of(bytes as i64))
            .clamp(cell.bytes(), VECTOR_BYTES);
        let (cell, thread) = (if piece >= 4 { ElementType::U32 } else { cell }, self.b.thread_number());
        let range = [
            self.b.binary_int(BinaryOp::Multiply, thread, piece as i64),
            self.b.int(Kind::I32, bytes as i64),
        ];
        let has_any = self.b.compare(Condition::Lt, range[0], range[1]);
        let each_piece = |block: &mut Self, position: Value, none: State| {
            let [from, to] = [from, to].map(|own| Pointer {
                base: block.b.advanced(own.base, position, 1),
                alignment: piece,
                ..own
            });
            let cells = from.read_cells(&mut block.b, cell, piece / cell.bytes());
            to.write_cells(&mut block.b, cell, &cells);
            none
        };
        control::either(self, has_any, State::new(), |block, holds, none| match holds {
            true => control::repeat(block, range, piece * block.threads, none, each_piece),
            false => none,
        });
    }
}
