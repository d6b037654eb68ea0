//! Ops that NVIDIA's libraries run. Each is planned when its program is compiled, by rules that do not
//! depend on timing, and only with algorithms that give the same bits on every run.
#![allow(unsafe_code)]

mod blas;
mod cudnn;
mod cufft;
mod matmul;
mod matrices;
mod search;
mod solver;

use std::sync::Arc;

use hlox_gpu::HostCall;
use hlox_ir::Op;
use smallvec::SmallVec;

pub(crate) use matmul::takes_dot;
pub use search::search_wheels_in;

use crate::device::{Current, Stream, lock};
use crate::error::Result;
use crate::forms::Request;
use crate::graph::Template;
use crate::memory::Address;
use crate::operands::{Operand, Operands};

/// What the libraries want of a workspace, and of each part of one.
pub(crate) const WORKSPACE_ALIGNMENT: usize = 256;

/// One op on operands of known types.
pub(crate) trait Routine: Send + Sync {
    fn workspace_bytes(&self) -> usize;

    /// Whether it only queues work, and so can be part of a graph.
    fn can_be_captured(&self) -> bool;

    /// # Safety
    /// `arrays` must be the op's operands and then its results, and the workspace must be large enough.
    unsafe fn queue(&self, session: &mut Session, arrays: &[Address], workspace: Address) -> Result;
}

/// A device's objects for each library, which are made on first use and never destroyed.
#[derive(Default)]
pub(crate) struct Handles {
    capture: Option<Stream>,
    blas: Option<blas::Blas>,
    cudnn: Option<cudnn::Cudnn>,
    lt: Option<matmul::Lt>,
    solver: Option<solver::Solver>,
    matrices: Option<matrices::Kernels>,
}

/// The sole use of a device's libraries, and the stream that they are to queue work on.
pub(crate) struct Session<'a> {
    current: &'a Current,
    handles: &'a mut Handles,
    stream: Stream,
}

/// A routine in its place in a program. The last operand is the workspace.
pub(crate) struct LibraryCall {
    pub routine: Arc<dyn Routine>,
    pub operands: Vec<Operand>,
}

/// The routine for `call`, if it is a library's.
pub(crate) fn prepare(current: &Current, call: &HostCall) -> Result<Option<Arc<dyn Routine>>> {
    let request = Request::of(&call.op);
    if request.is_none() && !matches!(call.op, Op::Dot { .. }) {
        return Ok(None);
    }
    let prepare = || {
        let session =
            &mut Session { current, handles: &mut lock(&current.libraries), stream: current.compute };
        Ok::<Arc<dyn Routine>, _>(match &request {
            None => Arc::new(matmul::Matmul::new(session, call)?),
            Some(Request::Convolution(shape)) => Arc::new(cudnn::Convolution::new(session, shape, call)?),
            Some(Request::Fft(shape)) => Arc::new(cufft::Fft::new(session, shape, call)?),
            Some(Request::Solve(kind)) => Arc::new(blas::Solve::new(session, *kind, call)?),
            Some(Request::Factorisation(kind)) => Arc::new(solver::Factorise::new(session, *kind, call)?),
        })
    };
    current.making_room(prepare).map(Some)
}

impl LibraryCall {
    /// # Safety
    /// `operands` must be those of a run of the program that the call is part of.
    pub unsafe fn queue(&self, current: &Current, operands: &Operands) -> Result {
        let session =
            &mut Session { current, handles: &mut lock(&current.libraries), stream: current.compute };
        // SAFETY: the caller promises it.
        unsafe { self.queue_in(session, operands) }
    }

    /// # Safety
    /// As for [`Self::queue`].
    pub unsafe fn capture(&self, current: &Current, operands: &Operands) -> Result<Template> {
        let handles = &mut *lock(&current.libraries);
        let stream = *made(&mut handles.capture, Stream::new)?;
        // SAFETY: the caller promises it.
        Template::capture(current, stream, || unsafe {
            self.queue_in(&mut Session { current, handles, stream }, operands)
        })
    }

    unsafe fn queue_in(&self, session: &mut Session, operands: &Operands) -> Result {
        let addresses: SmallVec<[_; 8]> = operands.addresses(&self.operands).collect();
        let (&workspace, arrays) = addresses.split_last().expect("every call has a workspace");
        // SAFETY: the program has laid out all of them.
        unsafe { self.routine.queue(session, arrays, workspace) }
    }
}

/// What is in `slot`, once `make` has filled it.
fn made<T>(slot: &mut Option<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match slot {
        Some(value) => Ok(value),
        None => Ok(slot.insert(make()?)),
    }
}

/// Libraries take device addresses as pointers, which the host never follows.
fn at<T>(address: Address) -> *mut T {
    std::ptr::without_provenance_mut(address as usize)
}

/// The scalars 1 and 0 in host memory, as a real or a complex number of one precision.
#[derive(Clone, Copy)]
struct Scales {
    is_double: bool,
}

impl Scales {
    /// Complex numbers are aligned to their whole size.
    fn one<T>(self) -> *const T {
        #[repr(align(16))]
        struct Aligned<T>(T);
        static SINGLE: Aligned<[f32; 2]> = Aligned([1.0, 0.0]);
        static DOUBLE: Aligned<[f64; 2]> = Aligned([1.0, 0.0]);
        if self.is_double { DOUBLE.0.as_ptr().cast() } else { SINGLE.0.as_ptr().cast() }
    }

    fn zero<T>(self) -> *const T {
        static ZERO: u128 = 0;
        (&raw const ZERO).cast()
    }
}

/// An object of a library's, with the way to destroy it.
struct Owned<T> {
    handle: crate::foreign::Handle<T>,
    destroy: fn(*mut T) -> Result,
}

impl<T> Owned<T> {
    fn new(create: impl FnOnce(*mut *mut T) -> Result, destroy: fn(*mut T) -> Result) -> Result<Self> {
        crate::foreign::Handle::create(create).map(|handle| Self { handle, destroy })
    }

    fn raw(&self) -> *mut T {
        self.handle.0
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        _ = (self.destroy)(self.raw());
    }
}
