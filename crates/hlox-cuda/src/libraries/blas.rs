//! Triangular solves, and LU factors of many small matrices, by cuBLAS.

use cudarc::cublas::sys::{
    self, cublasDiagType_t as Diagonal, cublasFillMode_t as Triangle, cublasOperation_t as Operation,
    cublasSideMode_t as Side, cublasStatus_t as Status,
};
use hlox_gpu::HostCall;
use hlox_ir::ElementType;

use super::matrices::{Batch, typed};
use super::search::{library, open, status_name};
use super::{Routine, Scales, Session, at, made};
use crate::error::Result;
use crate::foreign::{Handle, Library, call};
use crate::forms::SolveKind;
use crate::memory::Address;

pub(super) const OUT_OF_MEMORY: &[i32] = &[Status::CUBLAS_STATUS_ALLOC_FAILED as i32];

static BLAS: Library = library("cuBLAS", || open("cuBLAS", "libcublas.so.13"), OUT_OF_MEMORY, meaning);

pub(super) type Blas = Handle<sys::cublasContext>;

/// Its operands are the right-hand sides and then the triangular matrices.
pub(super) struct Solve {
    kind: SolveKind,
    batch: Batch,
}

pub(super) fn meaning(status: i32) -> String {
    status_name!(status, Status: CUBLAS_STATUS_NOT_INITIALIZED CUBLAS_STATUS_INVALID_VALUE
        CUBLAS_STATUS_ARCH_MISMATCH CUBLAS_STATUS_EXECUTION_FAILED CUBLAS_STATUS_INTERNAL_ERROR
        CUBLAS_STATUS_NOT_SUPPORTED)
}

/// The device's handle, set to the session's stream.
pub(super) fn handle(session: &mut Session) -> Result<sys::cublasHandle_t> {
    // SAFETY: the handle is for the current context, and the session keeps other threads from it.
    unsafe {
        let blas =
            made(&mut session.handles.blas, || Handle::create(|out| call!(BLAS, cublasCreate_v2(out))))?.0;
        call!(BLAS, cublasSetStream_v2(blas, session.stream.raw().cast())).map(|()| blas)
    }
}

/// # Safety
/// The matrices at `list` must be square, and there must be room for their pivots and statuses.
pub(super) unsafe fn factorise_each(
    session: &mut Session,
    batch: &Batch,
    [list, pivots, statuses]: [Address; 3],
) -> Result {
    let (blas, n) = (handle(session)?, batch.rows);
    // SAFETY: the caller promises it.
    unsafe {
        typed!(BLAS, batch.element, [cublasSgetrfBatched cublasDgetrfBatched cublasCgetrfBatched cublasZgetrfBatched]
            (blas, n, at(list), n, at(pivots), at(statuses), batch.count as i32))
    }
}

impl Solve {
    pub fn new(session: &mut Session, kind: SolveKind, op: &HostCall) -> Result<Self> {
        handle(session).map(|_| Self { kind, batch: Batch::of(op) })
    }

    fn modes(&self) -> (Side, Triangle, Operation, Diagonal) {
        let SolveKind { left_side, lower, unit_diagonal, transpose, conjugate } = self.kind;
        let operation = match (transpose, conjugate) {
            (false, _) => Operation::CUBLAS_OP_N,
            (true, false) => Operation::CUBLAS_OP_T,
            (true, true) => Operation::CUBLAS_OP_C,
        };
        (
            if left_side { Side::CUBLAS_SIDE_LEFT } else { Side::CUBLAS_SIDE_RIGHT },
            if lower { Triangle::CUBLAS_FILL_MODE_LOWER } else { Triangle::CUBLAS_FILL_MODE_UPPER },
            operation,
            if unit_diagonal { Diagonal::CUBLAS_DIAG_UNIT } else { Diagonal::CUBLAS_DIAG_NON_UNIT },
        )
    }
}

impl Routine for Solve {
    fn workspace_bytes(&self) -> usize {
        2 * self.batch.list_bytes()
    }

    /// cuBLAS may allocate memory of its own.
    fn can_be_captured(&self) -> bool {
        false
    }

    unsafe fn queue(&self, session: &mut Session, arrays: &[Address], workspace: Address) -> Result {
        let (blas, batch, (side, triangle, operation, diagonal)) =
            (handle(session)?, &self.batch, self.modes());
        let (m, n, scales) =
            (batch.rows, batch.columns, Scales { is_double: batch.element.real() == ElementType::F64 });
        let size = if self.kind.left_side { m } else { n };
        // SAFETY: the matrices are dense, and the workspace holds two lists.
        unsafe {
            batch.copy_operand(session, arrays)?;
            if batch.count == 1 {
                return typed!(BLAS, batch.element, [cublasStrsm_v2 cublasDtrsm_v2 cublasCtrsm_v2 cublasZtrsm_v2]
                    (blas, side, triangle, operation, diagonal, m, n, scales.one(), at(arrays[1]), size, at(arrays[2]), m));
            }
            let (a, x, count) = (workspace, workspace + batch.list_bytes() as u64, batch.count as i32);
            batch.list(session, arrays, 1, a)?;
            batch.list(session, arrays, 2, x)?;
            typed!(BLAS, batch.element, [cublasStrsmBatched cublasDtrsmBatched cublasCtrsmBatched cublasZtrsmBatched]
                (blas, side, triangle, operation, diagonal, m, n, scales.one(), at(a), size, at(x), m, count))
        }
    }
}
