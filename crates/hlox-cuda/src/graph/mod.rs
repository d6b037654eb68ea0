//! Stretches of steps as CUDA graphs.
//!
//! A graph is built once, node by node. A run on other addresses changes only the nodes that name
//! one which moved, and the driver leaves launches that are already queued as they were.
#![allow(unsafe_code)]

mod build;
mod conditions;

use std::sync::Arc;

use cudarc::driver::sys;

pub(crate) use conditions::Conditions;

use crate::device::{Current, Device, Stream};
use crate::driver::driver;
use crate::error::Result;
use crate::foreign::Handle;
use crate::libraries::LibraryCall;
use crate::module::Launch;
use crate::operands::Operands;
use crate::steps::Node;

type NodeHandle = Handle<sys::CUgraphNode_st>;

pub(crate) struct Graph {
    executable: Handle<sys::CUgraphExec_st>,
    /// The nodes are named by their handles in this.
    template: Template,
    sites: Vec<(NodeHandle, Site)>,
    /// What the executable's nodes now point to.
    operands: Operands,
}

/// A node that names addresses.
enum Site {
    Launch(Arc<Launch>),
    Library(Arc<LibraryCall>),
}

/// A graph as it is before instantiation.
pub(crate) struct Template {
    device: &'static Device,
    handle: Handle<sys::CUgraph_st>,
}

impl Graph {
    /// `first` is the position of `nodes` in their block.
    ///
    /// # Safety
    /// `operands` must be those of a run of the program that the nodes are part of.
    pub unsafe fn build(
        current: &Current,
        nodes: &[Node],
        first: usize,
        operands: &Operands,
    ) -> Result<Self> {
        // SAFETY: the call stores one handle.
        let handle = Handle::create(|out| unsafe { driver!(cuGraphCreate(out, 0)) })?;
        let template = Template { device: current.device, handle };
        // SAFETY: the caller promises it.
        let sites = unsafe { build::fill(current, &template, nodes, first, operands) }?;
        // SAFETY: this is the graph's only instance, as conditional nodes demand.
        let executable =
            Handle::create(|out| unsafe { driver!(cuGraphInstantiateWithFlags(out, handle.0, 0)) })?;
        Ok(Self { executable, template, sites, operands: operands.clone() })
    }

    /// Points the graph to the memory of another run. After an error it must not be launched.
    ///
    /// # Safety
    /// As for [`Self::build`].
    pub unsafe fn move_to(&mut self, current: &Current, operands: &Operands) -> Result {
        if *operands == self.operands {
            return Ok(());
        }
        let executable = self.executable.0;
        for (node, site) in &self.sites {
            match site {
                Site::Launch(launch) if operands.has_moved(&launch.arguments, &self.operands) => {
                    // SAFETY: the node is a kernel of the template, and only its arguments change.
                    launch.describe(operands, |launch| unsafe {
                        driver!(cuGraphExecKernelNodeSetParams_v2(executable, node.0, launch))
                    })?;
                }
                // SAFETY: the node is a child graph of the template. The driver refuses one of another form.
                Site::Library(call) if operands.has_moved(&call.operands, &self.operands) => unsafe {
                    let captured = call.capture(current, operands)?;
                    driver!(cuGraphExecChildGraphNodeSetParams(executable, node.0, captured.handle.0))?;
                },
                _ => {}
            }
        }
        self.operands.clone_from(operands);
        Ok(())
    }

    /// # Safety
    /// The run whose operands the graph was last given must not have ended.
    pub unsafe fn launch(&self, stream: Stream) -> Result {
        // SAFETY: the caller promises it.
        unsafe { driver!(cuGraphLaunch(self.executable.0, stream.raw())) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Ok(_current) = self.template.device.enter() {
            // SAFETY: the driver lets a launch that is under way finish.
            _ = unsafe { driver!(cuGraphExecDestroy(self.executable.0)) };
        }
    }
}

impl Template {
    /// What `queue` puts on `stream`, which nothing else may use meanwhile. None of it runs.
    pub fn capture(current: &Current, stream: Stream, queue: impl FnOnce() -> Result) -> Result<Self> {
        // A library may load code or allocate on first use, which the stricter modes forbid.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: every capture is ended, even one that fails.
        let (queued, ended) = unsafe {
            driver!(cuStreamBeginCapture_v2(stream.raw(), mode))?;
            (queue(), Handle::create(|out| driver!(cuStreamEndCapture(stream.raw(), out))))
        };
        queued.and(ended.map(|handle| Self { device: current.device, handle }))
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        if let Ok(_current) = self.device.enter() {
            // SAFETY: an instance, or a graph that took this as a child, has its own copy.
            _ = unsafe { driver!(cuGraphDestroy(self.handle.0)) };
        }
    }
}
