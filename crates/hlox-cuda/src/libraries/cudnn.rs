//! Large convolutions and their two gradients, by cuDNN. Every array has its channels last.
//!
//! Only the algorithms that are plain sums of products are used. Those with atomic additions differ
//! between runs, and Fourier and Winograd transforms would spread a NaN beyond its windows.

use std::sync::OnceLock;

use cudarc::cudnn::sys::{
    self, cudnnConvolutionBwdDataAlgo_t::CUDNN_CONVOLUTION_BWD_DATA_ALGO_1 as INPUT_ALGORITHM,
    cudnnConvolutionBwdFilterAlgo_t::CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 as FILTER_ALGORITHM,
    cudnnConvolutionFwdAlgo_t::CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM as FORWARD_ALGORITHM,
    cudnnDataType_t as DataType, cudnnMathType_t as Math, cudnnStatus_t as Status,
};
use hlox_gpu::HostCall;
use hlox_ir::{ElementType, TensorType, row_major_strides};

use super::search::{library, open, status_name};
use super::{Owned, Routine, Scales, Session, at, made, matmul};
use crate::error::{Error, Result};
use crate::foreign::{Handle, Library, call, queried};
use crate::forms::{ConvolutionShape, Unknown};
use crate::memory::Address;

/// cuDNN's numbers for what it finds wrong with a request, or does not support.
const REFUSALS: std::ops::Range<i32> = 2000..4000;
const SCALES: Scales = Scales { is_double: false };

static CUDNN: Library = library(
    "cuDNN",
    open_cudnn,
    &[Status::CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED as i32],
    meaning,
);

pub(super) type Cudnn = Handle<sys::cudnnContext>;

pub(super) struct Convolution {
    cudnn: Cudnn,
    unknown: Unknown,
    input: Owned<sys::cudnnTensorStruct>,
    filter: Owned<sys::cudnnFilterStruct>,
    output: Owned<sys::cudnnTensorStruct>,
    description: Owned<sys::cudnnConvolutionStruct>,
    workspace_bytes: usize,
}

/// cuDNN opens two other libraries by name, which its older wheels look for in the wrong folders.
/// It does without NVRTC, at the cost of some kernels.
fn open_cudnn() -> Result<libloading::Library> {
    static COMPILER: OnceLock<Result<libloading::Library>> = OnceLock::new();
    let cudnn = open("cuDNN", "libcudnn.so.9")?;
    COMPILER.get_or_init(|| open("NVRTC", "libnvrtc.so.13"));
    matmul::LT.load().map(|_| cudnn)
}

/// The thousands give the kind of a status.
fn meaning(status: i32) -> String {
    let kind = if status < 2000 { status } else { status / 1000 * 1000 };
    status_name!(kind, Status: CUDNN_STATUS_NOT_INITIALIZED CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH
        CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED CUDNN_STATUS_BAD_PARAM CUDNN_STATUS_NOT_SUPPORTED
        CUDNN_STATUS_INTERNAL_ERROR CUDNN_STATUS_EXECUTION_FAILED)
}

fn integers(sizes: impl IntoIterator<Item = usize>) -> Vec<i32> {
    sizes.into_iter().map(|size| size as i32).collect()
}

/// Whatever the order in memory, cuDNN lists the channels second.
fn channels_second(values: &[usize]) -> Vec<i32> {
    let mut values = integers(values.iter().copied());
    values[1..].rotate_right(1);
    values
}

fn data_type(ty: &TensorType) -> DataType {
    match ty.element {
        ElementType::BF16 => DataType::CUDNN_DATA_BFLOAT16,
        ElementType::F16 => DataType::CUDNN_DATA_HALF,
        _ => DataType::CUDNN_DATA_FLOAT,
    }
}

fn tensor(ty: &TensorType) -> Result<Owned<sys::cudnnTensorStruct>> {
    let (dims, strides) = (channels_second(&ty.dims), channels_second(&row_major_strides(&ty.dims)));
    // SAFETY: both lists have an entry for each axis.
    unsafe {
        let tensor = Owned::new(
            |out| call!(CUDNN, cudnnCreateTensorDescriptor(out)),
            |tensor| call!(CUDNN, cudnnDestroyTensorDescriptor(tensor)),
        )?;
        call!(
            CUDNN,
            cudnnSetTensorNdDescriptor(
                tensor.raw(),
                data_type(ty),
                ty.rank() as i32,
                dims.as_ptr(),
                strides.as_ptr()
            )
        )?;
        Ok(tensor)
    }
}

fn filter(ty: &TensorType) -> Result<Owned<sys::cudnnFilterStruct>> {
    let (dims, format) = (channels_second(&ty.dims), sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC);
    // SAFETY: the list has an entry for each axis.
    unsafe {
        let filter = Owned::new(
            |out| call!(CUDNN, cudnnCreateFilterDescriptor(out)),
            |filter| call!(CUDNN, cudnnDestroyFilterDescriptor(filter)),
        )?;
        call!(
            CUDNN,
            cudnnSetFilterNdDescriptor(filter.raw(), data_type(ty), format, ty.rank() as i32, dims.as_ptr())
        )?;
        Ok(filter)
    }
}

fn description(shape: &ConvolutionShape, element: ElementType) -> Result<Owned<sys::cudnnConvolutionStruct>> {
    let padding = integers(shape.axes.iter().map(|axis| axis.padding));
    let strides = integers(shape.axes.iter().map(|axis| axis.stride));
    let dilations = integers(shape.axes.iter().map(|axis| axis.dilation));
    // On `f32`, the default is to use tensor cores with TF32.
    let math = match element {
        ElementType::F32 if shape.allows_tf32 => Math::CUDNN_DEFAULT_MATH,
        ElementType::F32 => Math::CUDNN_FMA_MATH,
        _ => Math::CUDNN_TENSOR_OP_MATH,
    };
    // SAFETY: each list has an entry for each spatial axis.
    unsafe {
        let description = Owned::new(
            |out| call!(CUDNN, cudnnCreateConvolutionDescriptor(out)),
            |description| call!(CUDNN, cudnnDestroyConvolutionDescriptor(description)),
        )?;
        call!(
            CUDNN,
            cudnnSetConvolutionNdDescriptor(
                description.raw(),
                shape.axes.len() as i32,
                padding.as_ptr(),
                strides.as_ptr(),
                dilations.as_ptr(),
                sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
                DataType::CUDNN_DATA_FLOAT,
            )
        )?;
        call!(CUDNN, cudnnSetConvolutionGroupCount(description.raw(), shape.groups as i32))?;
        call!(CUDNN, cudnnSetConvolutionMathType(description.raw(), math))?;
        Ok(description)
    }
}

/// The input, the filter and the output, given the call's two operands and its result.
fn by_role<T>(unknown: Unknown, [first, second, result]: [T; 3]) -> [T; 3] {
    match unknown {
        Unknown::Output => [first, second, result],
        Unknown::Input => [result, second, first],
        Unknown::Filter => [first, result, second],
    }
}

impl Convolution {
    pub fn new(session: &mut Session, shape: &ConvolutionShape, op: &HostCall) -> Result<Self> {
        // SAFETY: the call stores one handle, for the current context.
        let create = || Handle::create(|out| unsafe { call!(CUDNN, cudnnCreate(out)) });
        let cudnn = *made(&mut session.handles.cudnn, create)?;
        Self::plan(cudnn, shape, op).map_err(|error| match error {
            Error::Call { status, .. } if REFUSALS.contains(&status) => Error::ConvolutionDeclined,
            other => other,
        })
    }

    fn plan(cudnn: Cudnn, shape: &ConvolutionShape, op: &HostCall) -> Result<Self> {
        let [x, w, y] = by_role(shape.unknown, [&op.operands[0], &op.operands[1], &op.results[0]]);
        let (input, output, description) = (tensor(x)?, tensor(y)?, description(shape, x.element)?);
        let filter = filter(w)?;
        let (h, x, w, y, d) = (cudnn.0, input.raw(), filter.raw(), output.raw(), description.raw());
        // SAFETY: each call stores one size.
        let workspace_bytes = queried(|bytes| unsafe {
            match shape.unknown {
                Unknown::Output => {
                    call!(
                        CUDNN,
                        cudnnGetConvolutionForwardWorkspaceSize(h, x, w, d, y, FORWARD_ALGORITHM, bytes)
                    )
                }
                Unknown::Input => {
                    call!(
                        CUDNN,
                        cudnnGetConvolutionBackwardDataWorkspaceSize(h, w, y, d, x, INPUT_ALGORITHM, bytes)
                    )
                }
                Unknown::Filter => {
                    call!(
                        CUDNN,
                        cudnnGetConvolutionBackwardFilterWorkspaceSize(
                            h,
                            x,
                            y,
                            d,
                            w,
                            FILTER_ALGORITHM,
                            bytes
                        )
                    )
                }
            }
        })?;
        Ok(Self { cudnn, unknown: shape.unknown, input, filter, output, description, workspace_bytes })
    }
}

impl Routine for Convolution {
    fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    fn can_be_captured(&self) -> bool {
        true
    }

    unsafe fn queue(&self, session: &mut Session, arrays: &[Address], workspace: Address) -> Result {
        let [input, filter, output] = by_role(self.unknown, [0, 1, 2].map(|position| at(arrays[position])));
        let (h, x, w, y) = (self.cudnn.0, self.input.raw(), self.filter.raw(), self.output.raw());
        let (d, space, bytes) = (self.description.raw(), at(workspace), self.workspace_bytes);
        let (one, zero) = (SCALES.one(), SCALES.zero());
        // SAFETY: the descriptors describe these arrays. With a scale of zero, the result is not read.
        unsafe {
            call!(CUDNN, cudnnSetStream(h, session.stream.raw().cast()))?;
            match self.unknown {
                Unknown::Output => call!(
                    CUDNN,
                    cudnnConvolutionForward(
                        h,
                        one,
                        x,
                        input,
                        w,
                        filter,
                        d,
                        FORWARD_ALGORITHM,
                        space,
                        bytes,
                        zero,
                        y,
                        output
                    )
                ),
                Unknown::Input => call!(
                    CUDNN,
                    cudnnConvolutionBackwardData(
                        h,
                        one,
                        w,
                        filter,
                        y,
                        output,
                        d,
                        INPUT_ALGORITHM,
                        space,
                        bytes,
                        zero,
                        x,
                        input
                    )
                ),
                Unknown::Filter => call!(
                    CUDNN,
                    cudnnConvolutionBackwardFilter(
                        h,
                        one,
                        x,
                        input,
                        y,
                        output,
                        d,
                        FILTER_ALGORITHM,
                        space,
                        bytes,
                        zero,
                        w,
                        filter
                    )
                ),
            }
        }
    }
}
