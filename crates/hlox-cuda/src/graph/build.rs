//! Adds steps to a graph. A loop or a `case` becomes a kernel that sets a condition, and a
//! conditional node whose bodies are graphs of their own.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUgraph, CUgraphConditionalNodeType as Kind, CUgraphNode};

use super::{Conditions, NodeHandle, Site, Template};
use crate::device::Current;
use crate::driver::driver;
use crate::error::Result;
use crate::foreign::{Handle, queried};
use crate::libraries::LibraryCall;
use crate::module::{Kernel, Launch};
use crate::operands::{Operand, Operands};
use crate::steps::{Block, Node, Step, Unrolling};

/// A place in a graph: that after all these nodes.
#[derive(Clone)]
struct Cursor {
    graph: CUgraph,
    after: Vec<CUgraphNode>,
}

struct Builder<'a> {
    current: &'a Current,
    operands: &'a Operands,
    sites: Vec<(NodeHandle, Site)>,
}

/// # Safety
/// `operands` must be those of a run of the program that the nodes are part of.
pub(super) unsafe fn fill(
    current: &Current,
    template: &Template,
    nodes: &[Node],
    first: usize,
    operands: &Operands,
) -> Result<Vec<(NodeHandle, Site)>> {
    let mut builder = Builder { current, operands, sites: Vec::new() };
    builder.nodes(Cursor::start(template.handle.0), nodes, first)?;
    Ok(builder.sites)
}

impl Cursor {
    fn start(graph: CUgraph) -> Self {
        Self { graph, after: Vec::new() }
    }

    /// The place after all of `cursors`. The driver refuses a node that is listed twice.
    fn joining<'a>(graph: CUgraph, cursors: impl Iterator<Item = &'a Self>) -> Self {
        let mut after: Vec<_> = cursors.flat_map(|cursor| &cursor.after).copied().collect();
        after.sort_unstable();
        after.dedup();
        Self { graph, after }
    }

    fn behind(&self, node: NodeHandle) -> Self {
        Self { graph: self.graph, after: vec![node.0] }
    }

    fn dependencies(&self) -> *const CUgraphNode {
        if self.after.is_empty() { ptr::null() } else { self.after.as_ptr() }
    }
}

/// Each method adds at a cursor, and gives the place after what it added.
impl Builder<'_> {
    fn nodes(&mut self, start: Cursor, nodes: &[Node], first: usize) -> Result<Cursor> {
        let mut ends: Vec<Cursor> = Vec::with_capacity(nodes.len());
        let mut is_last = vec![true; nodes.len()];
        for node in nodes {
            // Nodes before the stretch were queued before its graph.
            let earlier: Vec<_> =
                node.after.iter().filter_map(|position| position.checked_sub(first)).collect();
            earlier.iter().for_each(|&position| is_last[position] = false);
            let after = earlier.iter().map(|&position| &ends[position]);
            let at = if earlier.is_empty() { start.clone() } else { Cursor::joining(start.graph, after) };
            ends.push(self.step(at, &node.step)?);
        }
        let last = ends.iter().zip(is_last).filter_map(|(end, is_last)| is_last.then_some(end));
        Ok(if nodes.is_empty() { start } else { Cursor::joining(start.graph, last) })
    }

    fn blocks<'b>(&mut self, at: Cursor, blocks: impl IntoIterator<Item = &'b Block>) -> Result<Cursor> {
        blocks.into_iter().try_fold(at, |at, block| self.nodes(at, &block.nodes, 0))
    }

    fn step(&mut self, at: Cursor, step: &Step) -> Result<Cursor> {
        match step {
            Step::Launch(launch) => self.launch(at, launch.clone()),
            Step::Library(call) => self.library(at, call.clone()),
            Step::Repeat { body, unrolling, .. } => self.repeat(at, body, unrolling),
            Step::While { condition, flag, body } => self.while_loop(at, condition, *flag, body),
            Step::Case { index, branches } => self.case(at, *index, branches),
            Step::Host { .. } => unreachable!("a stretch with a graph does not need the host"),
        }
    }

    fn launch(&mut self, at: Cursor, launch: Arc<Launch>) -> Result<Cursor> {
        let node = launch.describe(self.operands, |launch| {
            // SAFETY: the dependencies are distinct nodes of this graph, and the driver copies the arguments.
            Handle::create(|out| unsafe {
                driver!(cuGraphAddKernelNode_v2(out, at.graph, at.dependencies(), at.after.len(), launch))
            })
        })?;
        self.sites.push((node, Site::Launch(launch)));
        Ok(at.behind(node))
    }

    fn library(&mut self, at: Cursor, call: Arc<LibraryCall>) -> Result<Cursor> {
        // SAFETY: the operands are a run's, and the driver clones the child.
        let node = unsafe {
            let child = call.capture(self.current, self.operands)?;
            Handle::create(|out| {
                driver!(cuGraphAddChildGraphNode(
                    out,
                    at.graph,
                    at.dependencies(),
                    at.after.len(),
                    child.handle.0
                ))
            })
        }?;
        self.sites.push((node, Site::Library(call)));
        Ok(at.behind(node))
    }

    fn repeat(&mut self, mut at: Cursor, body: &Block, unrolling: &Unrolling) -> Result<Cursor> {
        let &Unrolling { rounds, each, rest, counter } = unrolling;
        if rounds > 0 {
            let (count_down, handle) = (Conditions::of(self.current)?.count_down, self.new_condition(&at)?);
            at = self.steer(at, count_down, handle, counter, rounds)?;
            let (end, bodies) = self.conditional(at, handle, Kind::CU_GRAPH_COND_TYPE_WHILE, 1)?;
            let inside = self.blocks(Cursor::start(bodies[0]), std::iter::repeat_n(body, each))?;
            self.steer(inside, count_down, handle, counter, 0)?;
            at = end;
        }
        self.blocks(at, std::iter::repeat_n(body, rest))
    }

    fn while_loop(&mut self, at: Cursor, condition: &Block, flag: Operand, body: &Block) -> Result<Cursor> {
        let (test_flag, handle) = (Conditions::of(self.current)?.test_flag, self.new_condition(&at)?);
        let at = self.blocks(at, [condition])?;
        let at = self.steer(at, test_flag, handle, flag, 0)?;
        let (end, bodies) = self.conditional(at, handle, Kind::CU_GRAPH_COND_TYPE_WHILE, 1)?;
        let inside = self.blocks(Cursor::start(bodies[0]), [body, condition])?;
        self.steer(inside, test_flag, handle, flag, 0)?;
        Ok(end)
    }

    fn case(&mut self, at: Cursor, index: Operand, branches: &[Block]) -> Result<Cursor> {
        let (conditions, handle) = (Conditions::of(self.current)?, self.new_condition(&at)?);
        let at = self.steer(at, conditions.choose_branch, handle, index, branches.len() - 1)?;
        let (end, bodies) = self.conditional(at, handle, Kind::CU_GRAPH_COND_TYPE_SWITCH, branches.len())?;
        for (graph, branch) in bodies.into_iter().zip(branches) {
            let inside = self.blocks(Cursor::start(graph), [branch])?;
            if inside.after.is_empty() {
                self.steer(inside, conditions.do_nothing, 0, Operand::fixed(0), 0)?;
            }
        }
        Ok(end)
    }

    /// A condition without a default value: a kernel sets it before its node is ever reached.
    fn new_condition(&self, at: &Cursor) -> Result<sys::CUgraphConditionalHandle> {
        // SAFETY: the call stores one handle.
        queried(|out| unsafe {
            driver!(cuGraphConditionalHandleCreate(out, at.graph, self.current.handle.0, 0, 0))
        })
    }

    fn steer(
        &mut self,
        at: Cursor,
        kernel: Kernel,
        handle: u64,
        address: Operand,
        number: usize,
    ) -> Result<Cursor> {
        let arguments = vec![Operand::fixed(handle), address, Operand::fixed(number as u64), Operand::STOP];
        self.launch(at, Arc::new(Launch { kernel, grid: [1, 1], arguments }))
    }

    /// Also gives the node's `count` bodies, which are empty and belong to it.
    fn conditional(
        &self,
        at: Cursor,
        handle: u64,
        kind: Kind,
        count: usize,
    ) -> Result<(Cursor, Vec<CUgraph>)> {
        // SAFETY: every byte that the union's member leaves must be zero, which is valid in every field.
        // The driver stores the address of `count` graphs.
        unsafe {
            let mut parameters: sys::CUgraphNodeParams = std::mem::zeroed();
            parameters.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            let conditional = &mut parameters.__bindgen_anon_1.conditional;
            (conditional.handle, conditional.type_) = (handle, kind);
            (conditional.size, conditional.ctx) = (count as u32, self.current.handle.0);
            let (graph, after, edges) = (at.graph, at.dependencies(), ptr::null());
            let node = Handle::create(|out| {
                driver!(cuGraphAddNode_v2(out, graph, after, edges, at.after.len(), &raw mut parameters))
            })?;
            let bodies =
                std::slice::from_raw_parts(parameters.__bindgen_anon_1.conditional.phGraph_out, count);
            Ok((at.behind(node), bodies.to_vec()))
        }
    }
}
