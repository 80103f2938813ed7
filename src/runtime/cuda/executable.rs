//! A graph of launches in the CUDA driver.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use cudarc::driver::sys;

use super::context::call;
use crate::runtime::driver::{Graph, Handle, Node};
use crate::runtime::{Error, Result};

pub struct Executable {
    graph: usize,
    context: usize,
}

/// What an executable graph is made from.
struct Template(sys::CUgraph);

impl Drop for Template {
    fn drop(&mut self) {
        let _ = call!(cuGraphDestroy(self.0));
    }
}

impl Executable {
    /// For the current `context`.
    pub fn new(nodes: &[Node], context: usize) -> Result<Self> {
        let mut graph = null_mut();
        call!(cuGraphCreate(&mut graph, 0))?;
        let template = Template(graph);
        let mut made: Vec<sys::CUgraphNode> = Vec::new();
        for node in nodes {
            let after: Vec<_> = node.after.iter().map(|&before| made[before]).collect();
            made.push(template.add(node, &after)?);
        }
        let mut graph = null_mut();
        call!(cuGraphInstantiateWithFlags(&mut graph, template.0, 0))?;
        Ok(Self { graph: graph as usize, context })
    }

    fn bind(&self) -> Result<()> {
        call!(cuCtxSetCurrent(self.context as sys::CUcontext))
    }
}

impl Template {
    /// The driver copies the arguments.
    fn add(&self, node: &Node, after: &[sys::CUgraphNode]) -> Result<sys::CUgraphNode> {
        let mut parameters = [node.arguments.as_ptr() as *mut c_void];
        let launch = sys::CUDA_KERNEL_NODE_PARAMS {
            func: node.kernel.0 as sys::CUfunction,
            gridDimX: u32::try_from(node.grid.blocks).expect("a launch has under 2^32 blocks"),
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: node.grid.threads as u32,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: parameters.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        };
        let mut added = null_mut();
        let first = if after.is_empty() { null() } else { after.as_ptr() };
        call!(cuGraphAddKernelNode_v2(&mut added, self.0, first, after.len(), &launch))?;
        Ok(added)
    }
}

impl Graph for Executable {
    unsafe fn launch(&self, stream: Handle) -> Result<()> {
        self.bind()?;
        call!(cuGraphLaunch(self.graph as sys::CUgraphExec, stream.0 as sys::CUstream))
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // The driver keeps a graph that is running until it ends.
        let _ =
            self.bind().and_then(|()| call!(cuGraphExecDestroy(self.graph as sys::CUgraphExec)));
    }
}
