//! cuDNN: `y[n, k, p] = sum x[n, c, p * stride + r * dilation - padding] w[k, c, r]`, and its gradients.
//!
//! Like the real one, it has gaps: it declines any dilation above [`LARGEST_DILATION`].

use std::ffi::c_void;

use hlox_ir::ElementType::{self, BF16, F16, F32};
use hlox_ir::row_major_strides;
use num_complex::Complex64;

use crate::device::{
    Address, Done, Handle, host_scalar, objects, queue, read, require, spoil, to_tf32, write,
};

const BAD_PARAM: i32 = 2000;
const NOT_SUPPORTED: i32 = 3000;
const FMA_MATH: i32 = 3;
const LARGEST_DILATION: usize = 4;
const WORKSPACE_BYTES: usize = 2000;

/// Axes are listed as `n, c, …` or `k, c, …`.
#[derive(Clone, Default)]
pub struct Array {
    data_type: i32,
    dims: Vec<usize>,
    strides: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Convolution {
    padding: Vec<usize>,
    strides: Vec<usize>,
    dilations: Vec<usize>,
    groups: Option<usize>,
    math: i32,
}

/// The arrays are `x`, `w` and `y`, and `unknown` is the position of the one to compute.
#[derive(Clone)]
struct Problem {
    arrays: [Array; 3],
    convolution: Convolution,
    unknown: usize,
}

objects! {
    Array: cudnnCreateTensorDescriptor cudnnDestroyTensorDescriptor,
    Array: cudnnCreateFilterDescriptor cudnnDestroyFilterDescriptor,
    Convolution: cudnnCreateConvolutionDescriptor cudnnDestroyConvolutionDescriptor,
}

/// # Safety
/// There must be `count` numbers.
unsafe fn sizes(first: *const i32, count: i32) -> Vec<usize> {
    // SAFETY: the caller promises it.
    unsafe { std::slice::from_raw_parts(first, count as usize) }.iter().map(|&size| size as usize).collect()
}

fn status(done: Done) -> i32 {
    done.map_or(BAD_PARAM, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetTensorNdDescriptor(
    to: &mut Array,
    data_type: i32,
    rank: i32,
    dims: *const i32,
    strides: *const i32,
) -> i32 {
    // SAFETY: the caller gives the rank.
    *to = unsafe { Array { data_type, dims: sizes(dims, rank), strides: sizes(strides, rank) } };
    status(require((4..=5).contains(&rank), "a convolution's tensors must have 4 or 5 axes"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetFilterNdDescriptor(
    to: &mut Array,
    data_type: i32,
    format: i32,
    rank: i32,
    dims: *const i32,
) -> i32 {
    // SAFETY: the caller gives the rank.
    let dims = unsafe { sizes(dims, rank) };
    let mut strides = row_major_strides(&[&dims[..1], &dims[2..], &dims[1..2]].concat()).to_vec();
    strides[1..].rotate_right(1);
    *to = Array { data_type, dims, strides };
    status(require(format == 1, "only filters with their channels last are simulated"))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnSetConvolutionNdDescriptor(
    to: &mut Convolution,
    axes: i32,
    padding: *const i32,
    strides: *const i32,
    dilations: *const i32,
    mode: i32,
    compute: i32,
) -> i32 {
    // SAFETY: the caller gives the number of axes.
    [to.padding, to.strides, to.dilations] =
        [padding, strides, dilations].map(|list| unsafe { sizes(list, axes) });
    status(require((mode, compute) == (1, 0), "only cross-correlation that is summed in f32 is simulated"))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetConvolutionGroupCount(to: &mut Convolution, groups: i32) -> i32 {
    to.groups = Some(groups as usize);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetConvolutionMathType(to: &mut Convolution, math: i32) -> i32 {
    to.math = math;
    0
}

impl Array {
    fn element(&self) -> ElementType {
        match self.data_type {
            2 => F16,
            9 => BF16,
            _ => F32,
        }
    }

    fn extent(&self) -> usize {
        1 + self.dims.iter().zip(&self.strides).map(|(size, stride)| (size - 1) * stride).sum::<usize>()
    }
}

impl Problem {
    fn new(
        arrays: [&Array; 3],
        convolution: &Convolution,
        unknown: usize,
        algorithm: i32,
    ) -> Result<Self, i32> {
        let ([x, w, y], Convolution { padding, strides, dilations, groups, .. }) = (arrays, convolution);
        let groups = groups.unwrap_or(1);
        let output = |axis: usize| {
            let span = (w.dims[axis + 2] - 1) * dilations[axis] + 1;
            (x.dims[axis + 2] + 2 * padding[axis])
                .checked_sub(span)
                .map_or(0, |room| 1 + room / strides[axis])
        };
        let expected: Vec<_> =
            [x.dims[0], w.dims[0]].into_iter().chain((0..padding.len()).map(output)).collect();
        let agree = y.dims == expected && x.dims[1] == w.dims[1] * groups && w.dims[0] % groups == 0;
        require(agree && [x.data_type, w.data_type] == [y.data_type; 2], "the descriptors must agree")
            .ok_or(BAD_PARAM)?;
        require(algorithm == 1, "only the deterministic sums of products are simulated").ok_or(BAD_PARAM)?;
        if dilations.iter().any(|&dilation| dilation > LARGEST_DILATION) {
            return Err(NOT_SUPPORTED);
        }
        Ok(Self { arrays: arrays.map(Array::clone), convolution: convolution.clone(), unknown })
    }

    /// For each pair of a window and a place in it that is not padding, its offsets in `x`, `w` and `y`.
    fn taps(&self) -> Vec<[usize; 3]> {
        let ([x, w, y], Convolution { padding, strides, dilations, .. }) = (&self.arrays, &self.convolution);
        (0..padding.len()).fold(vec![[0; 3]], |outer, axis| {
            let pairs = (0..y.dims[axis + 2]).flat_map(|p| (0..w.dims[axis + 2]).map(move |r| (p, r)));
            let own = pairs.filter_map(|(p, r)| {
                let place = (p * strides[axis] + r * dilations[axis]).checked_sub(padding[axis])?;
                (place < x.dims[axis + 2])
                    .then(|| [(place, x), (r, w), (p, y)].map(|(i, array)| i * array.strides[axis + 2]))
            });
            own.flat_map(|own| outer.iter().map(move |tap| [0, 1, 2].map(|i| tap[i] + own[i]))).collect()
        })
    }

    fn solve(&self, addresses: [Address; 3]) -> Done {
        let ([x, w, y], element) = (&self.arrays, self.arrays[0].element());
        let is_rounded = element == F32 && self.convolution.math != FMA_MATH;
        let known = |which: usize| {
            let values = read(element, addresses[which], self.arrays[which].extent())?;
            Some(
                values
                    .into_iter()
                    .map(|value| if is_rounded { to_tf32(value).re } else { value.re })
                    .collect::<Vec<_>>(),
            )
        };
        let [first, second] = [1, 2].map(|step| (self.unknown + step) % 3);
        let (left, right, mut sums) =
            (known(first)?, known(second)?, vec![0.0; self.arrays[self.unknown].extent()]);
        let (taps, outputs) = (self.taps(), w.dims[0] / self.convolution.groups.unwrap_or(1));
        for (n, k, c) in (0..x.dims[0])
            .flat_map(|n| (0..w.dims[0]).flat_map(move |k| (0..w.dims[1]).map(move |c| (n, k, c))))
        {
            let channel = k / outputs * w.dims[1] + c;
            let base = [(n, channel, x), (k, c, w), (n, k, y)]
                .map(|(i, j, array)| i * array.strides[0] + j * array.strides[1]);
            for tap in &taps {
                let at = |which: usize| base[which] + tap[which];
                sums[at(self.unknown)] += left[at(first)] * right[at(second)];
            }
        }
        write(element, addresses[self.unknown], &sums.into_iter().map(Complex64::from).collect::<Vec<_>>())
    }
}

/// Each call lists its two operands, the convolution, and its result. `$order` says which is `x`, `w` and `y`.
macro_rules! directions {
    ($($size:ident $run:ident $order:expr,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $size(_: &Handle, a: &Array, b: &Array, convolution: &Convolution, c: &Array, algorithm: i32, bytes: &mut usize) -> i32 {
            *bytes = WORKSPACE_BYTES;
            Problem::new($order.map(|i: usize| [a, b, c][i]), convolution, 0, algorithm).err().unwrap_or(0)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $run(
            handle: &Handle, alpha: *const c_void, a: &Array, a_address: Address, b: &Array, b_address: Address,
            convolution: &Convolution, algorithm: i32, workspace: Address, bytes: usize, beta: *const c_void,
            c: &Array, c_address: Address,
        ) -> i32 {
            // SAFETY: the scalars of every type but `f64` are `f32`.
            let scales = [alpha, beta].map(|scalar| unsafe { host_scalar(F32, scalar) }.re);
            let (addresses, unknown) = ($order.map(|i: usize| [a_address, b_address, c_address][i]), $order.iter().position(|&i: &usize| i == 2));
            let Ok(problem) = Problem::new($order.map(|i: usize| [a, b, c][i]), convolution, unknown.unwrap_or(2), algorithm) else {
                return BAD_PARAM;
            };
            let is_plain = scales == [1.0, 0.0] && bytes >= WORKSPACE_BYTES;
            status(require(is_plain, "a plain result, with its workspace").and_then(|()| {
                queue(handle.stream, move || spoil(workspace, bytes).and_then(|()| problem.solve(addresses)))
            }))
        }
    )*};
}

directions! {
    cudnnGetConvolutionForwardWorkspaceSize cudnnConvolutionForward [0, 1, 2],
    cudnnGetConvolutionBackwardDataWorkspaceSize cudnnConvolutionBackwardData [2, 0, 1],
    cudnnGetConvolutionBackwardFilterWorkspaceSize cudnnConvolutionBackwardFilter [0, 2, 1],
}
