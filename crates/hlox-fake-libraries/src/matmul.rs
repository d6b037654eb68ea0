//! cuBLASLt: `D = alpha op(A) op(B) + beta C`, on batches of column-major matrices.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use hlox_ir::ElementType::{self, BF16, C64, C128, F16, F32, F64};
use num_complex::Complex64;

use crate::device::{
    Address, Done, Stream, host_scalar, objects, queue, read, require, spoil, to_tf32, write,
};

const INVALID_VALUE: i32 = 7;
const NOT_SUPPORTED: i32 = 15;
const COMPUTE_32F: i32 = 68;
const COMPUTE_64F: i32 = 70;
const COMPUTE_32F_FAST_TF32: i32 = 77;
const REDUCTION_IN_COMPUTE_TYPE: u64 = 2;
const WORKSPACE_BYTES: usize = 1000;

#[derive(Clone, Copy)]
pub struct Description {
    compute: i32,
    scale: ElementType,
    transposes: [bool; 2],
}

#[derive(Clone, Copy)]
pub struct Layout {
    element: ElementType,
    rows: usize,
    columns: usize,
    leading: usize,
    batch: usize,
    stride: usize,
}

/// By the attributes' numbers.
#[derive(Default)]
pub struct Preference([Option<u64>; 9]);

#[repr(C)]
pub struct Heuristic {
    /// The first word is the alignment that the algorithm needs.
    algorithm: [u64; 8],
    workspace_bytes: usize,
    state: i32,
}

fn element(data_type: i32) -> ElementType {
    [F32, F64, F16, ElementType::I8, C64, C128].get(data_type as usize).copied().unwrap_or(BF16)
}

/// # Safety
/// `value` must have `size` bytes.
unsafe fn number(value: *const u8, size: usize, documented: usize) -> Done<u64> {
    require(size == documented, "an attribute must have its documented size")?;
    // SAFETY: the caller promises it.
    Some(
        unsafe { std::slice::from_raw_parts(value, size) }
            .iter()
            .rev()
            .fold(0, |high, &low| high << 8 | u64::from(low)),
    )
}

fn status(done: Done) -> i32 {
    done.map_or(INVALID_VALUE, |()| 0)
}

objects! { Preference: cublasLtMatmulPreferenceCreate cublasLtMatmulPreferenceDestroy, }

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulDescCreate(
    out: &mut MaybeUninit<Box<Description>>,
    compute: i32,
    scale: i32,
) -> i32 {
    out.write(Box::new(Description { compute, scale: element(scale), transposes: [false; 2] }));
    0
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulDescDestroy(_: Box<Description>) -> i32 {
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmulDescSetAttribute(
    to: &mut Description,
    which: u32,
    value: *const u8,
    size: usize,
) -> i32 {
    // SAFETY: the caller gives the size.
    status(
        unsafe { number(value, size, 4) }.map(|operation| to.transposes[which as usize - 3] = operation == 1),
    )
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatrixLayoutCreate(
    out: &mut MaybeUninit<Box<Layout>>,
    ty: i32,
    rows: usize,
    columns: usize,
    leading: usize,
) -> i32 {
    out.write(Box::new(Layout { element: element(ty), rows, columns, leading, batch: 1, stride: 0 }));
    status(require(leading >= rows, "a leading dimension must cover a column"))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatrixLayoutDestroy(_: Box<Layout>) -> i32 {
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatrixLayoutSetAttribute(
    to: &mut Layout,
    which: u32,
    value: *const u8,
    size: usize,
) -> i32 {
    let (field, documented) = match which {
        5 => (&mut to.batch, 4),
        6 => (&mut to.stride, 8),
        _ => return INVALID_VALUE,
    };
    // SAFETY: the caller gives the size.
    status(unsafe { number(value, size, documented) }.map(|value| *field = value as usize))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmulPreferenceSetAttribute(
    to: &mut Preference,
    which: u32,
    value: *const u8,
    size: usize,
) -> i32 {
    // SAFETY: the caller gives the size.
    let value = unsafe { number(value, size, if which == 1 { 8 } else { 4 }) };
    status(value.map(|value| to.0[which as usize] = Some(value)))
}

impl Description {
    /// The product's rows, depth and columns, if NVIDIA's tables allow it.
    fn sizes(&self, [a, b, d]: [&Layout; 3]) -> Done<[usize; 3]> {
        let is_listed = match (self.compute, self.scale, a.element) {
            (COMPUTE_32F, F32, F16 | BF16) => [a.element, F32].contains(&d.element),
            (COMPUTE_32F | COMPUTE_32F_FAST_TF32, F32 | C64, _) | (COMPUTE_64F, F64 | C128, _) => {
                [a.element, d.element] == [self.scale; 2]
            }
            _ => false,
        };
        require(is_listed && a.element == b.element, "the types must be a listed combination")?;
        let [[m, k], [depth, n]] = [0, 1].map(|side| {
            let Layout { rows, columns, .. } = *[a, b][side];
            if self.transposes[side] { [columns, rows] } else { [rows, columns] }
        });
        let agree = [depth, d.rows, d.columns, a.batch, b.batch] == [k, m, n, d.batch, d.batch];
        require(agree, "the sizes must agree").map(|()| [m, k, n])
    }

    /// One operand of the batch, as lines along the depth.
    fn lines(
        &self,
        side: usize,
        layout: &Layout,
        start: Address,
        member: usize,
    ) -> Done<Vec<Vec<Complex64>>> {
        let start = start + (member * layout.stride * layout.element.bytes()) as u64;
        let values = read(layout.element, start, (layout.columns - 1) * layout.leading + layout.rows)?;
        let at = |row: usize, column: usize| match values[row + column * layout.leading] {
            value if self.compute == COMPUTE_32F_FAST_TF32 => to_tf32(value),
            value => value,
        };
        Some(if self.transposes[side] == (side == 0) {
            (0..layout.columns).map(|column| (0..layout.rows).map(|row| at(row, column)).collect()).collect()
        } else {
            (0..layout.rows).map(|row| (0..layout.columns).map(|column| at(row, column)).collect()).collect()
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulAlgoGetHeuristic(
    _: usize,
    description: &Description,
    a: &Layout,
    b: &Layout,
    _: &Layout,
    d: &Layout,
    Preference(preferred): &Preference,
    _: i32,
    best: &mut Heuristic,
    found: &mut i32,
) -> i32 {
    let is_exact = preferred[3] == Some(REDUCTION_IN_COMPUTE_TYPE);
    if require(is_exact, "split sums must not be rounded early").and(description.sizes([a, b, d])).is_none() {
        return NOT_SUPPORTED;
    }
    let alignment = preferred[5..].iter().map(|alignment| alignment.unwrap_or(256)).max().unwrap_or(1);
    let workspace_bytes = WORKSPACE_BYTES.min(preferred[1].unwrap_or(0) as usize);
    (*best, *found) = (Heuristic { algorithm: [alignment; 8], workspace_bytes, state: 0 }, 1);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmul(
    _: usize,
    &description: &Description,
    alpha: *const c_void,
    a: Address,
    &a_layout: &Layout,
    b: Address,
    &b_layout: &Layout,
    beta: *const c_void,
    _: Address,
    _: &Layout,
    d: Address,
    &d_layout: &Layout,
    &[alignment, ..]: &[u64; 8],
    workspace: Address,
    workspace_bytes: usize,
    stream: Stream,
) -> i32 {
    // SAFETY: the scalars have the description's scale type.
    let [alpha, beta] = [alpha, beta].map(|scalar| unsafe { host_scalar(description.scale, scalar) });
    status(queue(stream, move || {
        description.sizes([&a_layout, &b_layout, &d_layout])?;
        require(beta == Complex64::ZERO, "only a product without an addend is simulated")?;
        require(
            (a | b | d).is_multiple_of(alignment) && workspace.is_multiple_of(256),
            "the addresses must be aligned as promised",
        )?;
        spoil(workspace, workspace_bytes)?;
        (0..d_layout.batch).try_for_each(|member| {
            let (rows, columns) =
                (description.lines(0, &a_layout, a, member)?, description.lines(1, &b_layout, b, member)?);
            columns.iter().enumerate().try_for_each(|(number, column)| {
                let dot = |row: &Vec<Complex64>| {
                    alpha * row.iter().zip(column).map(|(x, y)| x * y).sum::<Complex64>()
                };
                let offset =
                    (member * d_layout.stride + number * d_layout.leading) * d_layout.element.bytes();
                write(d_layout.element, d + offset as u64, &rows.iter().map(dot).collect::<Vec<_>>())
            })
        })
    }))
}
