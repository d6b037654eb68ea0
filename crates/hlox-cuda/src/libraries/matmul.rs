//! Large dots, by cuBLASLt.
//!
//! Its matrices are column-major, so it sees each of ours transposed, and is asked for the transposed
//! product: the right operand comes first.

use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtMatmulDescAttributes_t as Described,
    cublasLtMatmulPreferenceAttributes_t as Preferred, cublasLtMatrixLayoutAttribute_t as LaidOut,
    cudaDataType_t as DataType,
};
use hlox_gpu::{HostCall, allows_tf32};
use hlox_ir::{ElementType, Op, TensorType};

use super::search::{library, open};
use super::{Owned, Routine, Scales, Session, at, blas, made};
use crate::error::{Error, Result};
use crate::foreign::{Handle, Library, call, queried};
use crate::memory::Address;

/// What NVIDIA recommends for Hopper.
const LARGEST_WORKSPACE: u64 = 32 << 20;
const OPERAND_ALIGNMENT: u32 = 16;
/// Not all of cuBLASLt's kernels take a larger batch. XLA keeps to this limit too.
const LARGEST_BATCH: usize = 65535;

pub(super) static LT: Library =
    library("cuBLASLt", || open("cuBLASLt", "libcublasLt.so.13"), blas::OUT_OF_MEMORY, blas::meaning);

pub(super) type Lt = Handle<sys::cublasLtContext>;
type Layout = Owned<sys::cublasLtMatrixLayoutOpaque_t>;

pub(super) struct Matmul {
    lt: Lt,
    description: Owned<sys::cublasLtMatmulDescOpaque_t>,
    /// Of the right operand, the left and the result.
    layouts: [Layout; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
    workspace_bytes: usize,
    scales: Scales,
}

/// One operand as a batch of row-major matrices.
#[derive(Clone, Copy)]
struct Side {
    free: usize,
    depth: usize,
    contracts_last: bool,
}

/// A dot in the optimiser's canonical form.
struct Shape {
    batch: usize,
    lhs: Side,
    rhs: Side,
    operand: DataType,
    result: DataType,
    compute: Compute,
}

pub(crate) fn takes_dot(op: &Op, operands: &[TensorType]) -> bool {
    Shape::of(op, operands).is_some()
}

impl Shape {
    fn of(op: &Op, operands: &[TensorType]) -> Option<Self> {
        let (Op::Dot { dims, element, precision }, [lhs, rhs]) = (op, operands) else { return None };
        let batch = lhs.dims[..dims.lhs_batch.len()].iter().product();
        let is_narrow = matches!(lhs.element, ElementType::F16 | ElementType::BF16);
        let is_mixed = lhs.element != rhs.element
            || !(*element == lhs.element || is_narrow && *element == ElementType::F32);
        if is_mixed || !(1..=LARGEST_BATCH).contains(&batch) {
            return None;
        }
        let compute = match lhs.element.real() {
            ElementType::F64 => Compute::CUBLAS_COMPUTE_64F,
            ElementType::F32 if allows_tf32(precision) => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => Compute::CUBLAS_COMPUTE_32F,
        };
        Some(Self {
            batch,
            lhs: Side::of(lhs, &dims.lhs_batch, &dims.lhs_contracting, true)?,
            rhs: Side::of(rhs, &dims.rhs_batch, &dims.rhs_contracting, false)?,
            operand: data_type(lhs.element)?,
            result: data_type(*element)?,
            compute,
        })
    }

    /// A layout for matrices that are row-major, and so have `columns` as their leading dimension.
    fn layout(&self, ty: DataType, [rows, columns]: [usize; 2]) -> Result<Layout> {
        // SAFETY: each attribute has its documented type.
        unsafe {
            let layout = Owned::new(
                |out| {
                    call!(
                        LT,
                        cublasLtMatrixLayoutCreate(out, ty, columns as u64, rows as u64, columns as i64)
                    )
                },
                |layout| call!(LT, cublasLtMatrixLayoutDestroy(layout)),
            )?;
            let set = |attribute, value: &[u8]| {
                call!(
                    LT,
                    cublasLtMatrixLayoutSetAttribute(
                        layout.raw(),
                        attribute,
                        value.as_ptr().cast(),
                        value.len()
                    )
                )
            };
            let (batch, stride) = (self.batch as i32, (rows * columns) as i64);
            set(LaidOut::CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, bytemuck::bytes_of(&batch))?;
            set(LaidOut::CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, bytemuck::bytes_of(&stride))?;
            Ok(layout)
        }
    }

    fn description(&self) -> Result<Owned<sys::cublasLtMatmulDescOpaque_t>> {
        use cudarc::cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
        let is_narrow = matches!(self.result, DataType::CUDA_R_16F | DataType::CUDA_R_16BF);
        let scale = if is_narrow { DataType::CUDA_R_32F } else { self.result };
        // SAFETY: each attribute has its documented type.
        unsafe {
            let description = Owned::new(
                |out| call!(LT, cublasLtMatmulDescCreate(out, self.compute, scale)),
                |description| call!(LT, cublasLtMatmulDescDestroy(description)),
            )?;
            for (attribute, is_transposed) in [
                (Described::CUBLASLT_MATMUL_DESC_TRANSA, self.rhs.contracts_last),
                (Described::CUBLASLT_MATMUL_DESC_TRANSB, !self.lhs.contracts_last),
            ] {
                let operation = if is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N } as i32;
                call!(
                    LT,
                    cublasLtMatmulDescSetAttribute(
                        description.raw(),
                        attribute,
                        (&raw const operation).cast(),
                        4
                    )
                )?;
            }
            Ok(description)
        }
    }
}

impl Side {
    fn of(ty: &TensorType, batch: &[usize], contracting: &[usize], is_left: bool) -> Option<Self> {
        let &[contracting] = contracting else { return None };
        let side = match ty.dims[batch.len()..] {
            [depth] => Self { free: 1, depth, contracts_last: is_left },
            [depth, free] if contracting == batch.len() => Self { free, depth, contracts_last: false },
            [free, depth] => Self { free, depth, contracts_last: true },
            _ => return None,
        };
        (batch.iter().copied().eq(0..batch.len()) && fits(side.free) && fits(side.depth)).then_some(side)
    }

    fn matrix(self) -> [usize; 2] {
        if self.contracts_last { [self.free, self.depth] } else { [self.depth, self.free] }
    }
}

fn fits(size: usize) -> bool {
    (1..=i32::MAX as usize).contains(&size)
}

fn data_type(element: ElementType) -> Option<DataType> {
    Some(match element {
        ElementType::BF16 => DataType::CUDA_R_16BF,
        ElementType::F16 => DataType::CUDA_R_16F,
        ElementType::F32 => DataType::CUDA_R_32F,
        ElementType::F64 => DataType::CUDA_R_64F,
        ElementType::C64 => DataType::CUDA_C_32F,
        ElementType::C128 => DataType::CUDA_C_64F,
        _ => return None,
    })
}

/// A sum that is split along its depth is finished in the type that it is computed in, by a second
/// kernel. The other schemes round each part to the result's type.
fn preference() -> Result<Owned<sys::cublasLtMatmulPreferenceOpaque_t>> {
    let schemes = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
    let alignment = bytemuck::bytes_of(&OPERAND_ALIGNMENT);
    // SAFETY: each attribute has its documented type.
    unsafe {
        let preference = Owned::new(
            |out| call!(LT, cublasLtMatmulPreferenceCreate(out)),
            |preference| call!(LT, cublasLtMatmulPreferenceDestroy(preference)),
        )?;
        for (attribute, value) in [
            (Preferred::CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, bytemuck::bytes_of(&LARGEST_WORKSPACE)),
            (Preferred::CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, bytemuck::bytes_of(&schemes)),
            (Preferred::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment),
            (Preferred::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment),
            (Preferred::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment),
            (Preferred::CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment),
        ] {
            call!(
                LT,
                cublasLtMatmulPreferenceSetAttribute(
                    preference.raw(),
                    attribute,
                    value.as_ptr().cast(),
                    value.len()
                )
            )?;
        }
        Ok(preference)
    }
}

impl Matmul {
    pub fn new(session: &mut Session, dot: &HostCall) -> Result<Self> {
        let shape = Shape::of(&dot.op, &dot.operands).expect("a dot is left only to a library that takes it");
        // SAFETY: the call stores one handle, for the current context.
        let create = || Handle::create(|out| unsafe { call!(LT, cublasLtCreate(out)) });
        let lt = *made(&mut session.handles.lt, create)?;
        let (description, preference) = (shape.description()?, preference()?);
        let layouts = [
            shape.layout(shape.operand, shape.rhs.matrix())?,
            shape.layout(shape.operand, shape.lhs.matrix())?,
            shape.layout(shape.result, [shape.lhs.free, shape.rhs.free])?,
        ];
        let [a, b, c] = layouts.each_ref().map(Owned::raw);
        // SAFETY: zero is valid in every field, and there is room for the one result that is asked for.
        let (best, found) = unsafe {
            let mut best: sys::cublasLtMatmulHeuristicResult_t = std::mem::zeroed();
            let (description, preference) = (description.raw(), preference.raw());
            let found = queried(|found| {
                call!(
                    LT,
                    cublasLtMatmulAlgoGetHeuristic(
                        lt.0,
                        description,
                        a,
                        b,
                        c,
                        c,
                        preference,
                        1,
                        &raw mut best,
                        found
                    )
                )
            });
            (best, found)
        };
        match found {
            Ok(0) | Err(Error::Call { .. }) => return Err(Error::DotDeclined),
            other => other?,
        };
        let scales = Scales { is_double: shape.compute == Compute::CUBLAS_COMPUTE_64F };
        Ok(Self {
            lt,
            description,
            layouts,
            algorithm: best.algo,
            workspace_bytes: best.workspaceSize,
            scales,
        })
    }
}

impl Routine for Matmul {
    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    fn can_be_captured(&self) -> bool {
        true
    }

    unsafe fn queue(&self, session: &mut Session, arrays: &[Address], workspace: Address) -> Result {
        let ([a, b, c], [lhs, rhs, result]) =
            (self.layouts.each_ref().map(Owned::raw), [0, 1, 2].map(|i| at(arrays[i])));
        // SAFETY: the layouts describe these arrays. With a scale of zero, the result is not read.
        unsafe {
            call!(
                LT,
                cublasLtMatmul(
                    self.lt.0,
                    self.description.raw(),
                    self.scales.one(),
                    rhs,
                    a,
                    lhs,
                    b,
                    self.scales.zero(),
                    result,
                    c,
                    result,
                    c,
                    &raw const self.algorithm,
                    at(workspace),
                    self.workspace_bytes,
                    session.stream.raw().cast(),
                )
            )
        }
    }
}
