//! Graphs, their conditional nodes, and their instances.

use std::mem::discriminant;
use std::sync::Arc;

use cudarc::driver::sys::CUgraphConditionalNodeType::*;
use cudarc::driver::sys::CUresult::*;
use cudarc::driver::sys::{CUDA_KERNEL_NODE_PARAMS, CUgraphNodeParams, CUgraphNodeType};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::device::version;
use crate::driver::{CUresult, Driver, Failure, Id, Out, Outcome, in_context, new_id, require, valid};
use crate::work::Work;

const FIRST_WITH_LOOPS: usize = 12040;
const FIRST_WITH_SWITCHES: usize = 12080;

#[derive(Clone)]
pub struct Node {
    id: Id,
    /// Positions in the same graph.
    pub after: Vec<usize>,
    pub work: Work,
}

impl Node {
    pub fn new(work: Work, after: Vec<usize>) -> Self {
        Self { id: new_id(), after, work }
    }

    fn bodies(&self) -> &[Id] {
        if let Work::Conditional { bodies, .. } = &self.work { bodies } else { &[] }
    }
}

pub struct Graph {
    nodes: Vec<Node>,
    /// Handles that no conditional node has taken yet.
    unused_conditions: Vec<Id>,
    /// A conditional node's body belongs to the node.
    is_body: bool,
}

impl Graph {
    pub fn new(nodes: Vec<Node>) -> Self {
        Self { nodes, unused_conditions: Vec::new(), is_body: false }
    }

    fn has_conditionals(&self) -> bool {
        self.nodes.iter().any(|node| !node.bodies().is_empty())
    }
}

/// A copy of a graph and all its bodies. A launch keeps the one that it was given.
#[derive(Clone, Default)]
pub struct Executable {
    pub root: Id,
    pub graphs: FxHashMap<Id, Vec<Node>>,
    pub conditions: FxHashSet<Id>,
    /// The graph and position of each node.
    places: FxHashMap<Id, (Id, usize)>,
}

/// # Safety
/// `nodes` must point to `count` handles, unless there are none.
unsafe fn listed<'a>(nodes: *const Id, count: usize) -> &'a [Id] {
    // SAFETY: the caller promises it.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(nodes, count) } }
}

impl Driver {
    fn add_node(&mut self, graph: Id, dependencies: &[Id], work: Work) -> Outcome<Id> {
        let nodes = &mut self.graphs.get(graph)?.nodes;
        let position = |id| nodes.binary_search_by_key(id, |node| node.id).ok();
        let after: FxHashSet<_> = dependencies.iter().filter_map(position).collect();
        valid(after.len() == dependencies.len(), "a dependency is listed twice, or is not in the graph")?;
        nodes.push(Node::new(work, after.into_iter().collect()));
        Ok(nodes[nodes.len() - 1].id)
    }

    fn child(&mut self, graph: Id) -> Outcome<Work> {
        let graph = self.graphs.get(graph)?;
        valid(!graph.has_conditionals(), "a child graph may have no conditional node")?;
        Ok(Work::Child(graph.nodes.clone()))
    }

    /// The graph, and the bodies of its conditional nodes at any depth.
    fn family(&mut self, root: Id) -> Outcome<Vec<Id>> {
        valid(!self.graphs.get(root)?.is_body, "the graph belongs to a conditional node")?;
        let (mut family, mut next) = (vec![root], 0);
        while let Some(&graph) = family.get(next) {
            family.extend(self.graphs.get(graph)?.nodes.iter().flat_map(Node::bodies));
            next += 1;
        }
        Ok(family)
    }

    fn update(&mut self, executable: Id, node: Id, work: Work) -> Outcome {
        let executable = Arc::make_mut(self.executables.get(executable)?);
        let unknown = || Failure(CUDA_ERROR_INVALID_VALUE, "the node is not in the graph".into());
        let &(graph, position) = executable.places.get(&node).ok_or_else(unknown)?;
        // The node's handle is only valid while its graph lives.
        self.graphs.get(graph)?;
        let old = &mut executable.graphs.get_mut(&graph).expect("the graph was copied")[position].work;
        valid(is_alike(old, &work), "an update may change only a node's parameters")?;
        *old = work;
        Ok(())
    }
}

fn is_alike(old: &Work, new: &Work) -> bool {
    match (old, new) {
        (Work::Child(old), Work::Child(new)) => {
            old.len() == new.len()
                && old
                    .iter()
                    .zip(new)
                    .all(|(old, new)| old.after == new.after && is_alike(&old.work, &new.work))
        }
        _ => discriminant(old) == discriminant(new),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphCreate(out: Out<Id>, flags: u32) -> CUresult {
    in_context(|driver, _| {
        valid(flags == 0, "the flags must be 0")?;
        out.set(driver.graphs.add(Graph::new(Vec::new())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: Id) -> CUresult {
    in_context(|driver, _| {
        driver.family(graph)?.into_iter().try_for_each(|graph| driver.graphs.remove(graph).map(drop))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphAddKernelNode_v2(
    out: Out<Id>,
    graph: Id,
    after: *const Id,
    count: usize,
    launch: &CUDA_KERNEL_NODE_PARAMS,
) -> CUresult {
    in_context(|driver, context| {
        // SAFETY: the caller passes the nodes and the kernel's parameters.
        let (after, work) = unsafe { (listed(after, count), driver.kernel(context, launch)?) };
        out.set(driver.add_node(graph, after, work)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphAddChildGraphNode(
    out: Out<Id>,
    graph: Id,
    after: *const Id,
    count: usize,
    child: Id,
) -> CUresult {
    in_context(|driver, _| {
        let work = driver.child(child)?;
        // SAFETY: the caller passes the nodes.
        out.set(driver.add_node(graph, unsafe { listed(after, count) }, work)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphConditionalHandleCreate(
    out: Out<Id>,
    graph: Id,
    owner: Id,
    _default: u32,
    flags: u32,
) -> CUresult {
    in_context(|driver, context| {
        require(
            version() >= FIRST_WITH_LOOPS,
            CUDA_ERROR_NOT_SUPPORTED,
            "the driver has no conditional nodes",
        )?;
        valid(
            owner == context && flags == 0,
            "only conditions of this context, without a default, are simulated",
        )?;
        let handle = new_id();
        driver.graphs.get(graph)?.unused_conditions.push(handle);
        out.set(handle)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphAddNode_v2(
    out: Out<Id>,
    graph: Id,
    after: *const Id,
    _edges: *const (),
    count: usize,
    node: &mut CUgraphNodeParams,
) -> CUresult {
    in_context(|driver, context| {
        valid(
            node.type_ == CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL,
            "only conditional nodes are simulated",
        )?;
        // SAFETY: the type says which member the union holds, and the caller passes the nodes.
        let (node, after) = unsafe { (&mut node.__bindgen_anon_1.conditional, listed(after, count)) };
        let is_loop = node.type_ == CU_GRAPH_COND_TYPE_WHILE;
        let is_switch = node.type_ == CU_GRAPH_COND_TYPE_SWITCH && version() >= FIRST_WITH_SWITCHES;
        valid(
            (is_loop && node.size == 1) || (is_switch && node.size > 0),
            "there is no such conditional node",
        )?;
        valid(node.ctx.addr() == context, "the node's context is not its handle's")?;
        let (handle, unused) = (node.handle as Id, &mut driver.graphs.get(graph)?.unused_conditions);
        valid(unused.contains(&handle), "the handle is another graph's, or another node's")?;
        unused.retain(|&other| other != handle);
        let new_body = |_| driver.graphs.add(Graph { is_body: true, ..Graph::new(Vec::new()) });
        let bodies: Arc<[Id]> = (0..node.size).map(new_body).collect();
        node.phGraph_out = bodies.as_ptr().cast_mut().cast();
        out.set(driver.add_node(graph, after, Work::Conditional { handle, is_loop, bodies })?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(out: Out<Id>, root: Id, flags: u64) -> CUresult {
    in_context(|driver, _| {
        valid(flags == 0, "no flag is simulated")?;
        let is_second =
            driver.executables.0.values().any(|other| other.root == root && !other.conditions.is_empty());
        require(
            !is_second,
            CUDA_ERROR_NOT_SUPPORTED,
            "a graph with conditional nodes has one instance at a time",
        )?;
        let mut executable = Executable { root, ..Executable::default() };
        for id in driver.family(root)? {
            let graph = driver.graphs.get(id)?;
            valid(graph.unused_conditions.is_empty(), "a condition has no node")?;
            for (position, node) in graph.nodes.iter().enumerate() {
                executable.places.insert(node.id, (id, position));
                if let Work::Conditional { handle, .. } = node.work {
                    executable.conditions.insert(handle);
                }
            }
            executable.graphs.insert(id, graph.nodes.clone());
        }
        out.set(driver.executables.add(Arc::new(executable)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphExecKernelNodeSetParams_v2(
    executable: Id,
    node: Id,
    launch: &CUDA_KERNEL_NODE_PARAMS,
) -> CUresult {
    in_context(|driver, context| {
        // SAFETY: the caller passes the kernel's parameters.
        unsafe { driver.kernel(context, launch) }.and_then(|work| driver.update(executable, node, work))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecChildGraphNodeSetParams(executable: Id, node: Id, child: Id) -> CUresult {
    in_context(|driver, _| driver.child(child).and_then(|work| driver.update(executable, node, work)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: Id, stream: Id) -> CUresult {
    in_context(|driver, context| {
        let work = Work::Graph(driver.executables.get(executable)?.clone());
        driver.running_stream(context, stream)?;
        driver.submit(context, stream, work)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: Id) -> CUresult {
    in_context(|driver, _| driver.executables.remove(executable).map(drop))
}
