//! Factorisations, by cuSOLVER. [`Factorisation`] lists each one's arrays.

use cudarc::cusolver::sys::{
    self, cublasFillMode_t as Triangle, cusolverEigMode_t::CUSOLVER_EIG_MODE_VECTOR as WITH_VECTORS,
    cusolverStatus_t as Status,
};
use hlox_gpu::HostCall;

use super::matrices::{Batch, typed};
use super::search::{library, open, status_name};
use super::{Routine, Session, WORKSPACE_ALIGNMENT, at, blas, made};
use crate::error::Result;
use crate::foreign::{Handle, Library, call, queried};
use crate::forms::Factorisation;
use crate::memory::Address;

/// cuBLAS gives each matrix of a batch only a block of threads, which pays if there is one matrix for
/// every so many rows.
const ROWS_PER_BATCHED_MATRIX: usize = 128;

static SOLVER: Library = library(
    "cuSOLVER",
    || open("cuSOLVER", "libcusolver.so.12"),
    &[Status::CUSOLVER_STATUS_ALLOC_FAILED as i32],
    meaning,
);

pub(super) type Solver = Handle<sys::cusolverDnContext>;

pub(super) struct Factorise {
    solver: Solver,
    kind: Factorisation,
    batch: Batch,
    /// How many reflectors a product of them takes.
    reflectors: i32,
    /// The size of cuSOLVER's workspace, in elements.
    work: i32,
}

fn meaning(status: i32) -> String {
    status_name!(status, Status: CUSOLVER_STATUS_NOT_INITIALIZED CUSOLVER_STATUS_INVALID_VALUE
        CUSOLVER_STATUS_ARCH_MISMATCH CUSOLVER_STATUS_EXECUTION_FAILED CUSOLVER_STATUS_INTERNAL_ERROR
        CUSOLVER_STATUS_NOT_SUPPORTED)
}

fn triangle(lower: bool) -> Triangle {
    if lower { Triangle::CUBLAS_FILL_MODE_LOWER } else { Triangle::CUBLAS_FILL_MODE_UPPER }
}

impl Factorise {
    pub fn new(session: &mut Session, kind: Factorisation, op: &HostCall) -> Result<Self> {
        // SAFETY: the call stores one handle, for the current context.
        let create = || Handle::create(|out| unsafe { call!(SOLVER, cusolverDnCreate(out)) });
        let solver = *made(&mut session.handles.solver, create)?;
        let reflectors =
            op.operands.get(1).and_then(|scales| scales.dims.last()).map_or(0, |&count| count as i32);
        let mut factorise = Self { solver, kind, batch: Batch::of(op), reflectors, work: 0 };
        factorise.work = queried(|size| factorise.ask_work(size))?;
        Ok(factorise)
    }

    fn ask_work(&self, size: *mut i32) -> Result {
        let (h, Batch { element, rows: m, columns: n, .. }) = (self.solver.0, &self.batch);
        let (m, n, k) = (*m, *n, self.reflectors);
        // SAFETY: each call stores one number, and looks at no array.
        unsafe {
            match self.kind {
                Factorisation::Cholesky { lower } => typed!(SOLVER, element,
                    [cusolverDnSpotrf_bufferSize cusolverDnDpotrf_bufferSize
                     cusolverDnCpotrf_bufferSize cusolverDnZpotrf_bufferSize]
                    (h, triangle(lower), n, at(0), n, size)),
                Factorisation::Lu => typed!(SOLVER, element,
                    [cusolverDnSgetrf_bufferSize cusolverDnDgetrf_bufferSize
                     cusolverDnCgetrf_bufferSize cusolverDnZgetrf_bufferSize]
                    (h, m, n, at(0), m, size)),
                Factorisation::Qr => typed!(SOLVER, element,
                    [cusolverDnSgeqrf_bufferSize cusolverDnDgeqrf_bufferSize
                     cusolverDnCgeqrf_bufferSize cusolverDnZgeqrf_bufferSize]
                    (h, m, n, at(0), m, size)),
                Factorisation::Reflectors => typed!(SOLVER, element,
                    [cusolverDnSorgqr_bufferSize cusolverDnDorgqr_bufferSize
                     cusolverDnCungqr_bufferSize cusolverDnZungqr_bufferSize]
                    (h, m, n, k, at(0), m, at(0), size)),
                Factorisation::Eigh { lower } => typed!(SOLVER, element,
                    [cusolverDnSsyevd_bufferSize cusolverDnDsyevd_bufferSize
                     cusolverDnCheevd_bufferSize cusolverDnZheevd_bufferSize]
                    (h, WITH_VECTORS, triangle(lower), n, at(0), n, at(0), size)),
                Factorisation::Svd { .. } => typed!(SOLVER, element,
                    [cusolverDnSgesvd_bufferSize cusolverDnDgesvd_bufferSize
                     cusolverDnCgesvd_bufferSize cusolverDnZgesvd_bufferSize]
                    (h, m, n, size)),
                Factorisation::Tridiagonal { lower } => typed!(SOLVER, element,
                    [cusolverDnSsytrd_bufferSize cusolverDnDsytrd_bufferSize
                     cusolverDnChetrd_bufferSize cusolverDnZhetrd_bufferSize]
                    (h, triangle(lower), n, at(0), n, at(0), at(0), at(0), size)),
            }
        }
    }

    /// Factorises one matrix, whose operands and results are `x`.
    unsafe fn one(&self, x: &[Address], work: Address) -> Result {
        let (h, Batch { element, rows: m, columns: n, .. }) = (self.solver.0, &self.batch);
        let (m, n, k, size, info) = (*m, *n, self.reflectors, self.work, at(x[x.len() - 1]));
        // SAFETY: the matrices are dense, and the workspace has the size that was asked for.
        unsafe {
            match self.kind {
                Factorisation::Cholesky { lower } => typed!(SOLVER, element,
                    [cusolverDnSpotrf cusolverDnDpotrf cusolverDnCpotrf cusolverDnZpotrf]
                    (h, triangle(lower), n, at(x[1]), n, at(work), size, info)),
                Factorisation::Lu => typed!(SOLVER, element,
                    [cusolverDnSgetrf cusolverDnDgetrf cusolverDnCgetrf cusolverDnZgetrf]
                    (h, m, n, at(x[1]), m, at(work), at(x[2]), info)),
                Factorisation::Qr => typed!(SOLVER, element,
                    [cusolverDnSgeqrf cusolverDnDgeqrf cusolverDnCgeqrf cusolverDnZgeqrf]
                    (h, m, n, at(x[1]), m, at(x[2]), at(work), size, info)),
                Factorisation::Reflectors => typed!(SOLVER, element,
                    [cusolverDnSorgqr cusolverDnDorgqr cusolverDnCungqr cusolverDnZungqr]
                    (h, m, n, k, at(x[2]), m, at(x[1]), at(work), size, info)),
                Factorisation::Eigh { lower } => typed!(SOLVER, element,
                    [cusolverDnSsyevd cusolverDnDsyevd cusolverDnCheevd cusolverDnZheevd]
                    (h, WITH_VECTORS, triangle(lower), n, at(x[1]), n, at(x[2]), at(work), size, info)),
                Factorisation::Svd { vectors, full } => {
                    let job = (if !vectors {
                        b'N'
                    } else if full {
                        b'A'
                    } else {
                        b'S'
                    })
                    .cast_signed();
                    let (u, vt) = if vectors { (x[3], x[4]) } else { (0, 0) };
                    typed!(SOLVER, element, [cusolverDnSgesvd cusolverDnDgesvd cusolverDnCgesvd cusolverDnZgesvd]
                        (h, job, job, m, n, at(x[1]), m, at(x[2]), at(u), m, at(vt), n, at(work), size, at(0), info))
                }
                Factorisation::Tridiagonal { lower } => typed!(SOLVER, element,
                    [cusolverDnSsytrd cusolverDnDsytrd cusolverDnChetrd cusolverDnZhetrd]
                    (h, triangle(lower), n, at(x[1]), n, at(x[2]), at(x[3]), at(x[4]), at(work), size, info)),
            }
        }
    }

    /// Factorises the whole batch: in one call where there is one, and otherwise matrix by matrix.
    unsafe fn all(&self, session: &mut Session, arrays: &[Address], workspace: Address) -> Result {
        let (batch, statuses) = (&self.batch, arrays[arrays.len() - 1]);
        let (n, count) = (batch.rows, batch.count);
        // SAFETY: the workspace can hold a list, and there is a status for each matrix.
        unsafe {
            match self.kind {
                Factorisation::Cholesky { lower } if count > 1 => {
                    batch.list(session, arrays, 1, workspace)?;
                    typed!(SOLVER, batch.element,
                        [cusolverDnSpotrfBatched cusolverDnDpotrfBatched cusolverDnCpotrfBatched cusolverDnZpotrfBatched]
                        (self.solver.0, triangle(lower), n, at(workspace), n, at(statuses), count as i32))
                }
                Factorisation::Lu
                    if count > 1 && n == batch.columns && n as usize <= count * ROWS_PER_BATCHED_MATRIX =>
                {
                    batch.list(session, arrays, 1, workspace)?;
                    blas::factorise_each(session, batch, [workspace, arrays[2], statuses])
                }
                _ => batch.each(arrays).try_for_each(|matrix| self.one(&matrix, workspace)),
            }
        }
    }
}

impl Routine for Factorise {
    fn workspace_bytes(&self) -> usize {
        let own = (self.work as usize * self.batch.element.bytes()).next_multiple_of(WORKSPACE_ALIGNMENT);
        own.max(self.batch.list_bytes())
    }

    /// cuSOLVER does part of its work on the host.
    fn can_be_captured(&self) -> bool {
        false
    }

    unsafe fn queue(&self, session: &mut Session, arrays: &[Address], workspace: Address) -> Result {
        // SAFETY: the caller gives the op's arrays, and the session keeps other threads from the handle.
        unsafe {
            call!(SOLVER, cusolverDnSetStream(self.solver.0, session.stream.raw().cast()))?;
            self.batch.copy_operand(session, arrays)?;
            self.all(session, arrays, workspace)?;
            if self.kind == Factorisation::Lu {
                self.batch.order_rows(session, arrays[2], arrays[3])
            } else {
                Ok(())
            }
        }
    }
}
