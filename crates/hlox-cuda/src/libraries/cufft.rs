//! Fourier transforms, by cuFFT. It scales neither direction.

use std::ptr::null_mut;

use cudarc::cufft::sys::{self, cufftResult as Status, cufftType as Kind};
use hlox_gpu::HostCall;
use hlox_ir::ElementType::{C64, C128, F32, F64};

use super::search::{library, open, status_name};
use super::{Routine, Session, WORKSPACE_ALIGNMENT, at};
use crate::device::Device;
use crate::error::Result;
use crate::foreign::{Library, call, queried};
use crate::forms::FftShape;
use crate::memory::Address;

/// The sign of the exponent: `CUFFT_FORWARD` and `CUFFT_INVERSE`.
const FORWARD: i32 = -1;
const INVERSE: i32 = 1;

static CUFFT: Library =
    library("cuFFT", || open("cuFFT", "libcufft.so.12"), &[Status::CUFFT_ALLOC_FAILED as i32], meaning);

/// Its owner must wait for the device before dropping it.
pub(super) struct Fft {
    device: &'static Device,
    plan: sys::cufftHandle,
    kind: Kind,
    direction: i32,
    /// A transform to real numbers overwrites its input, so it gets a copy, ahead of cuFFT's own workspace.
    copied_bytes: usize,
    own_bytes: usize,
}

fn meaning(status: i32) -> String {
    status_name!(status, Status: CUFFT_INVALID_PLAN CUFFT_INVALID_VALUE CUFFT_INTERNAL_ERROR CUFFT_EXEC_FAILED
        CUFFT_SETUP_FAILED CUFFT_INVALID_SIZE CUFFT_NOT_SUPPORTED CUFFT_MISSING_DEPENDENCY CUFFT_NVRTC_FAILURE
        CUFFT_NVJITLINK_FAILURE)
}

impl Fft {
    pub fn new(session: &mut Session, shape: &FftShape, op: &HostCall) -> Result<Self> {
        let (operand, result) = (&op.operands[0], &op.results[0]);
        let kind = match (operand.element, result.element) {
            (F32, _) => Kind::CUFFT_R2C,
            (F64, _) => Kind::CUFFT_D2Z,
            (_, F32) => Kind::CUFFT_C2R,
            (_, F64) => Kind::CUFFT_Z2D,
            (C64, _) => Kind::CUFFT_C2C,
            (C128, _) => Kind::CUFFT_Z2Z,
            _ => unreachable!("a transform's shape rule allows no other type"),
        };
        let mut fft = Self {
            device: session.current.device,
            // SAFETY: the call stores one handle.
            plan: queried(|out| unsafe { call!(CUFFT, cufftCreate(out)) })?,
            kind,
            direction: if shape.is_inverse { INVERSE } else { FORWARD },
            copied_bytes: if result.element.is_complex() { 0 } else { operand.bytes() },
            own_bytes: 0,
        };
        let mut lengths: Vec<_> = shape.lengths.iter().map(|&length| length as i64).collect();
        let batch = operand.dims[..operand.rank() - lengths.len()].iter().product::<usize>() as i64;
        let (plan, rank, lengths) = (fft.plan, lengths.len() as i32, lengths.as_mut_ptr());
        // SAFETY: there is a length for each axis. Null embeddings mean dense arrays, whatever the strides.
        fft.own_bytes = queried(|bytes| unsafe {
            call!(CUFFT, cufftSetAutoAllocation(plan, 0))?;
            call!(
                CUFFT,
                cufftMakePlanMany64(
                    plan,
                    rank,
                    lengths,
                    null_mut(),
                    1,
                    0,
                    null_mut(),
                    1,
                    0,
                    kind,
                    batch,
                    bytes
                )
            )
        })?;
        Ok(fft)
    }

    fn own_offset(&self) -> usize {
        self.copied_bytes.next_multiple_of(WORKSPACE_ALIGNMENT)
    }
}

impl Routine for Fft {
    /// cuFFT gets a real address even if it wants no bytes.
    fn workspace_bytes(&self) -> usize {
        self.own_offset() + self.own_bytes.max(1)
    }

    fn can_be_captured(&self) -> bool {
        true
    }

    unsafe fn queue(&self, session: &mut Session, arrays: &[Address], workspace: Address) -> Result {
        let (plan, input, output) = (self.plan, arrays[0], arrays[1]);
        // SAFETY: the plan describes these arrays, and the session keeps other threads from it.
        unsafe {
            session.stream.copy(input, workspace, self.copied_bytes)?;
            call!(CUFFT, cufftSetStream(plan, session.stream.raw().cast()))?;
            call!(CUFFT, cufftSetWorkArea(plan, at(workspace + self.own_offset() as u64)))?;
            match self.kind {
                Kind::CUFFT_C2C => call!(CUFFT, cufftExecC2C(plan, at(input), at(output), self.direction)),
                Kind::CUFFT_Z2Z => call!(CUFFT, cufftExecZ2Z(plan, at(input), at(output), self.direction)),
                Kind::CUFFT_R2C => call!(CUFFT, cufftExecR2C(plan, at(input), at(output))),
                Kind::CUFFT_D2Z => call!(CUFFT, cufftExecD2Z(plan, at(input), at(output))),
                Kind::CUFFT_C2R => call!(CUFFT, cufftExecC2R(plan, at(workspace), at(output))),
                Kind::CUFFT_Z2D => call!(CUFFT, cufftExecZ2D(plan, at(workspace), at(output))),
            }
        }
    }
}

impl Drop for Fft {
    fn drop(&mut self) {
        if let Ok(_current) = self.device.enter() {
            // SAFETY: none of the plan's work is still queued.
            _ = unsafe { call!(CUFFT, cufftDestroy(self.plan)) };
        }
    }
}
