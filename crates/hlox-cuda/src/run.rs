//! Queues one run's steps: as graphs where it can, and otherwise one by one, with the host deciding
//! each loop and branch.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::device::{Current, lock};
use crate::error::Result;
use crate::graph::Graph;
use crate::operands::{Operand, Operands};
use crate::steps::{Block, Replay, Step, Stretch};
use crate::stop::Stop;

/// How an executable's steps have reached the device, over all its runs.
#[derive(Default)]
pub(crate) struct Counters {
    pub graph_launches: AtomicUsize,
    pub refused_graphs: AtomicUsize,
    pub host_waits: AtomicUsize,
}

pub(crate) struct Run<'a> {
    current: &'a Current,
    operands: Operands,
    counters: &'a Counters,
    stop: &'a Stop<'a>,
}

impl<'a> Run<'a> {
    /// # Safety
    /// `operands` must have the sizes that the blocks which it is given were compiled for, and may be
    /// freed only in the order of the compute stream.
    pub unsafe fn new(
        current: &'a Current,
        operands: Operands,
        counters: &'a Counters,
        stop: &'a Stop,
    ) -> Self {
        Self { current, operands, counters, stop }
    }

    pub fn block(&self, block: &Block) -> Result {
        for stretch in &block.stretches {
            if !self.replay(block, stretch)? {
                block.nodes[stretch.nodes.clone()].iter().try_for_each(|node| self.step(&node.step))?;
            }
        }
        Ok(())
    }

    /// Launches the stretch's graph, if it should have one. The lock keeps another thread from
    /// pointing the graph elsewhere before it is queued.
    fn replay(&self, block: &Block, stretch: &Stretch) -> Result<bool> {
        let (current, operands, range) = (self.current, &self.operands, stretch.nodes.clone());
        let mut replay = lock(&stretch.replay);
        let graph = match std::mem::replace(&mut *replay, Replay::Never) {
            Replay::Never => return Ok(false),
            Replay::AfterFirstRun => {
                *replay = Replay::AtOnce;
                return Ok(false);
            }
            // SAFETY: the operands suit the block.
            Replay::AtOnce => unsafe {
                Graph::build(current, &block.nodes[range.clone()], range.start, operands)
            },
            // SAFETY: as above.
            Replay::Built(mut graph) => unsafe { graph.move_to(current, operands) }.map(|()| graph),
        };
        // A library may queue what a graph cannot hold, or cannot change. Nothing has run yet, and a
        // real fault shows again in the single steps.
        let Ok(graph) = graph else {
            self.counters.refused_graphs.fetch_add(1, Relaxed);
            return Ok(false);
        };
        // SAFETY: the graph points to this run's operands.
        unsafe { graph.launch(current.compute) }?;
        self.counters.graph_launches.fetch_add(1, Relaxed);
        *replay = Replay::Built(graph);
        Ok(true)
    }

    fn step(&self, step: &Step) -> Result {
        match step {
            // SAFETY: the operands suit the block.
            Step::Launch(launch) => unsafe { launch.queue(&self.operands, self.current.compute) },
            // SAFETY: as above.
            Step::Library(call) => unsafe { call.queue(self.current, &self.operands) },
            Step::Host { call, operands } => {
                self.counters.host_waits.fetch_add(1, Relaxed);
                // A callback must not see what a stopped loop has left.
                self.current.compute.synchronize()?;
                self.stop.check()?;
                let addresses: Vec<_> = self.operands.addresses(operands).collect();
                // SAFETY: as above.
                unsafe { call.run(self.current.compute, &addresses) }
            }
            Step::Repeat { count, body, .. } => (0..*count).try_for_each(|_| self.trip(body)),
            Step::While { condition, flag, body } => loop {
                self.block(condition)?;
                if self.read(*flag)? == [0] {
                    return Ok(());
                }
                self.trip(body)?;
            },
            Step::Case { index, branches } => {
                let index = u32::from_le_bytes(self.read(*index)?) as usize;
                self.block(&branches[index.min(branches.len() - 1)])
            }
        }
    }

    fn trip(&self, body: &Block) -> Result {
        self.stop.check().and_then(|()| self.block(body))
    }

    fn read<const N: usize>(&self, scalar: Operand) -> Result<[u8; N]> {
        self.counters.host_waits.fetch_add(1, Relaxed);
        let mut bytes = [0; N];
        // SAFETY: the step names a scalar of this size.
        unsafe { self.current.compute.read([(self.operands.address(scalar), &mut bytes[..])]) }
            .map(|()| bytes)
    }
}
