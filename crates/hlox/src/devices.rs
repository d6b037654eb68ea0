//! Programs for several devices, and their transfers with the host.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hlox_spmd::Grid;

use crate::compiler::isolated;
use crate::ir::{Op, TransferKind};
use crate::{Compiler, Error, Module, Placement, Tensor, TensorType};

impl Module {
    /// If the program is for several devices, which part of each parameter and result is on each.
    ///
    /// Such a program is compiled and run as any other is, on whole arrays.
    pub fn placement(&self) -> Option<&Placement> {
        self.placement.as_deref()
    }

    /// The program that runs this one on every device of a grid, with its collectives between them.
    ///
    /// Each parameter and result joins those of all devices along its first axis, which a scalar gains.
    /// Devices are in order of replica, and within that of partition. A module whose source gives the
    /// grid is read in this form already.
    ///
    /// ```
    /// use hlox::{Compiler, Module, Tensor};
    ///
    /// let source = r#"
    ///     func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
    ///       %y = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1], [1, 2], [2, 0]]> : tensor<3x2xi64>}
    ///         : (tensor<2xi32>) -> tensor<2xi32>
    ///       return %y : tensor<2xi32>
    ///     }"#;
    /// let ring = Module::parse(source, "ring.mlir")?.replicated(3, 1)?;
    /// let x = Tensor::from_elements(&[6], &[1, 2, 3, 4, 5, 6])?;
    /// let results = Compiler::new().compile(&ring)?.run(&[&x])?;
    /// assert_eq!(results[0].elements::<i32>()?, [5, 6, 1, 2, 3, 4]);
    /// # Ok::<(), hlox::Error>(())
    /// ```
    pub fn replicated(&self, replicas: usize, partitions: usize) -> Result<Self, Error> {
        let grid = Grid::new(replicas, partitions)?;
        match self.placement() {
            Some(placement) if placement.grid == grid => Ok(self.clone()),
            Some(placement) => Err(Error::Placed(placement.grid)),
            None => isolated(|| {
                let (graph, placement) = hlox_spmd::replicate(self.checked_ir()?, grid)?;
                Ok(self.with_graph(graph).placed(Some(placement)))
            }),
        }
    }

    pub(crate) fn placed(mut self, placement: Option<Placement>) -> Self {
        self.placement = placement.map(Arc::new);
        self
    }
}

/// One of the queues between programs and the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    /// What `infeed` reads.
    Infeed,
    /// What `outfeed` writes.
    Outfeed,
    /// What a `send` to the host writes, or a `recv` from it reads, on the channel of this handle.
    Channel(i64),
}

/// The host's end of `infeed`, `outfeed`, `send` and `recv`. Clones share the queues.
///
/// An entry has a tensor for each array of one transfer. Several devices make a transfer together, and
/// each tensor then has a further first axis, with a row for each. Reading an empty queue is an error.
///
/// ```
/// use hlox::{Compiler, Feeds, Module, Queue, Tensor};
///
/// let source = r#"
///     func.func @main() {
///       %start = stablehlo.after_all : !stablehlo.token
///       %x, %token = "stablehlo.infeed"(%start) : (!stablehlo.token) -> (tensor<i32>, !stablehlo.token)
///       %square = stablehlo.multiply %x, %x : tensor<i32>
///       %end = "stablehlo.outfeed"(%square, %token) : (tensor<i32>, !stablehlo.token) -> !stablehlo.token
///       return
///     }"#;
/// let feeds = Feeds::default();
/// let program = Compiler::new().feeds(&feeds).compile(&Module::parse(source, "square.mlir")?.replicated(2, 1)?)?;
/// feeds.push(Queue::Infeed, vec![Tensor::from_elements(&[2], &[3, 4])?]);
/// program.run(&[] as &[Tensor])?;
/// assert_eq!(feeds.pop(Queue::Outfeed).unwrap()[0].elements::<i32>()?, [9, 16]);
/// # Ok::<(), hlox::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Feeds(Arc<Mutex<Queues>>);

type Queues = HashMap<Queue, VecDeque<Vec<Tensor>>>;

impl Feeds {
    /// Adds an entry at the end of a queue.
    pub fn push(&self, queue: Queue, tensors: Vec<Tensor>) {
        self.queues().entry(queue).or_default().push_back(tensors);
    }

    /// Takes the oldest entry of a queue.
    pub fn pop(&self, queue: Queue) -> Option<Vec<Tensor>> {
        self.queues().get_mut(&queue)?.pop_front()
    }

    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn give(&self, queue: Queue, types: &[TensorType], outputs: &mut [&mut [u8]]) -> Result<(), String> {
        let mut queues = self.queues();
        let entries = queues.entry(queue).or_default();
        let first =
            entries.front().ok_or_else(|| format!("the transfer can never complete: {queue:?} is empty"))?;
        if first.iter().map(Tensor::ty).ne(types) {
            let expected: Vec<_> = types.iter().map(ToString::to_string).collect();
            return Err(format!("the next entry of {queue:?} is {first:?}, and must be {expected:?}"));
        }
        outputs.iter_mut().zip(first).for_each(|(output, tensor)| output.copy_from_slice(tensor.bytes()));
        entries.pop_front();
        Ok(())
    }

    fn take(&self, queue: Queue, types: &[TensorType], inputs: &[&[u8]]) -> Result<(), String> {
        let tensors = types.iter().zip(inputs).map(|(ty, bytes)| Tensor::from_bytes(ty.clone(), bytes));
        self.push(queue, tensors.collect::<Result<_, _>>().map_err(|error| error.to_string())?);
        Ok(())
    }
}

impl Compiler {
    /// Connects the programs that it compiles to `feeds`. Earlier host functions serve all other ops.
    pub fn feeds(&mut self, feeds: &Feeds) -> &mut Self {
        let (feeds, earlier) = (feeds.clone(), self.clone());
        self.host_functions(move |op, operands| {
            let Op::Transfer(transfer) = op else { return earlier.resolve(op, operands) };
            let (feeds, sent, received) =
                (feeds.clone(), operands.split_last()?.1.to_vec(), transfer.received.clone());
            let (queue, is_incoming) = match transfer.kind {
                TransferKind::Infeed { .. } => (Queue::Infeed, true),
                TransferKind::Outfeed { .. } => (Queue::Outfeed, false),
                TransferKind::Receive { channel, .. } => (Queue::Channel(channel.handle), true),
                TransferKind::Send { channel, .. } => (Queue::Channel(channel.handle), false),
            };
            Some(Arc::new(move |inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
                if is_incoming {
                    feeds.give(queue, &received, outputs)
                } else {
                    feeds.take(queue, &sent, inputs)
                }
            }))
        })
    }
}
