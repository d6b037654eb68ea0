//! Whether a convolution should be shuffled when nobody has asked for it.
//!
//! A CPU's prices are fitted to the table that `benchmarks/shuffle_inputs.py` prints. A GPU's follow
//! from an H100's published figures.

use hlox_ir::{Convolution, Function, Node, TensorType};

use super::layout::window_blocks;
use crate::Processor;

/// What moving one element costs, in multiply-adds of the plain convolution.
const MOVE_PRICE: f64 = 25.0;
/// What a multiply-add costs once the convolution is a matrix product, whose rows are evenly spaced.
const MATRIX_PRODUCT_PRICE: f64 = 0.95;

/// On a GPU, in multiply-adds of its tensor cores: moving one element, and one more launch.
const GPU_MOVE_PRICE: f64 = 500.0;
const GPU_LAUNCH_PRICE: f64 = 4e8;
/// Tensor cores and vector loads take features in pieces of this size.
const GPU_FEATURE_BYTES: usize = 16;

pub(super) fn is_worthwhile(
    processor: Processor,
    function: &Function,
    node: &Node,
    convolution: &Convolution,
) -> bool {
    let [input, kernel, result] =
        [node.operands[0], node.operands[1], node.result(0)].map(|x| function.ty(x));
    let products = result.count() as f64 * (kernel.count() / kernel.dims[convolution.kernel.batch]) as f64;
    let price = match processor {
        Processor::Cpu => cpu_price,
        Processor::Gpu => gpu_price,
    };
    !adds_taps(convolution) && price(convolution, [input, kernel], products) < products
}

/// An added tap multiplies by zero a pixel that the window did not read, which spreads a NaN. On a
/// finite input that is harmless, but the extra work has never been measured to pay.
fn adds_taps(convolution: &Convolution) -> bool {
    convolution.window.iter().any(|axis| window_blocks(axis) * axis.stride != axis.size)
}

/// What the shuffled convolution costs, where the plain one costs `products`.
fn cpu_price(convolution: &Convolution, [input, kernel]: [&TensorType; 2], products: f64) -> f64 {
    let Convolution { window, kernel: axes, element, .. } = convolution;
    let is_matrix_product =
        window.iter().all(|axis| axis.size == axis.stride && (axis.low, axis.high) == (0, 0));
    let is_kernel_in_order = is_matrix_product && axes.spatial.iter().chain([&axes.feature]).is_sorted();
    let moved = input.count() + if is_kernel_in_order { 0 } else { kernel.count() };
    let price = if is_matrix_product && element.is_float() { MATRIX_PRODUCT_PRICE } else { 1.0 };
    products * price + moved as f64 * MOVE_PRICE
}

/// The gain is in the padding that too few features need.
fn gpu_price(convolution: &Convolution, [input, kernel]: [&TensorType; 2], products: f64) -> f64 {
    let bytes = input.dims[convolution.input.feature] * input.element.bytes();
    let gathered: usize = convolution.window.iter().map(|axis| axis.stride).product();
    let [plain, shuffled] =
        [bytes, bytes * gathered].map(|own| own.next_multiple_of(GPU_FEATURE_BYTES) as f64 / own as f64);
    (products * shuffled + (input.count() + kernel.count()) as f64 * GPU_MOVE_PRICE + GPU_LAUNCH_PRICE)
        / plain
}
