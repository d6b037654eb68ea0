//! Batches of column-major matrices, as cuBLAS and cuSOLVER take them.

use hlox_gpu::HostCall;
use hlox_ir::ElementType;
use smallvec::SmallVec;

use super::{Session, WORKSPACE_ALIGNMENT, made};
use crate::device::Current;
use crate::error::Result;
use crate::memory::Address;
use crate::module::{Kernel, Launch, Module};
use crate::operands::{Operand, Operands};

const THREADS: usize = 128;

/// The arrays of a call whose first operand is a batch of matrices, which its first result replaces.
pub(super) struct Batch {
    pub element: ElementType,
    pub count: usize,
    pub rows: i32,
    pub columns: i32,
    first_result: usize,
    /// For each operand and result, the bytes that belong to one matrix.
    strides: Vec<usize>,
}

/// `matrices.ptx` says what each does.
pub(super) struct Kernels {
    list_addresses: Kernel,
    order_rows: Kernel,
    _module: Module,
}

/// Calls whichever of four functions is for the element type. This is unsafe.
macro_rules! typed {
    ($library:expr, $element:expr, [$f32:ident $f64:ident $c64:ident $c128:ident] $arguments:tt) => {
        match $element {
            hlox_ir::ElementType::F32 => $crate::foreign::call!($library, $f32 $arguments),
            hlox_ir::ElementType::F64 => $crate::foreign::call!($library, $f64 $arguments),
            hlox_ir::ElementType::C64 => $crate::foreign::call!($library, $c64 $arguments),
            _ => $crate::foreign::call!($library, $c128 $arguments),
        }
    };
}

pub(super) use typed;

impl Batch {
    pub fn of(call: &HostCall) -> Self {
        let matrices = &call.operands[0];
        let (batch, &[columns, rows]) = matrices.dims.split_last_chunk().expect("a matrix has two axes");
        let count = batch.iter().product();
        Self {
            element: matrices.element,
            count,
            rows: rows as i32,
            columns: columns as i32,
            first_result: call.operands.len(),
            strides: call.operands.iter().chain(&call.results).map(|ty| ty.bytes() / count).collect(),
        }
    }

    /// The room for one list of the matrices' addresses.
    pub fn list_bytes(&self) -> usize {
        (self.count * size_of::<Address>()).next_multiple_of(WORKSPACE_ALIGNMENT)
    }

    /// The parts of `arrays` that belong to each matrix in turn.
    pub fn each(&self, arrays: &[Address]) -> impl Iterator<Item = SmallVec<[Address; 8]>> {
        (0..self.count).map(move |matrix| {
            arrays.iter().zip(&self.strides).map(|(array, stride)| array + (matrix * stride) as u64).collect()
        })
    }

    /// The libraries work in place, so the first result starts as a copy of the first operand.
    ///
    /// # Safety
    /// `arrays` must be the call's, here and below.
    pub unsafe fn copy_operand(&self, session: &Session, arrays: &[Address]) -> Result {
        // SAFETY: both have this size.
        unsafe { session.stream.copy(arrays[0], arrays[self.first_result], self.count * self.strides[0]) }
    }

    /// Writes at `list` the address of each matrix of the array in `position`.
    pub unsafe fn list(
        &self,
        session: &mut Session,
        arrays: &[Address],
        position: usize,
        list: Address,
    ) -> Result {
        let kernel = Kernels::of(session)?.list_addresses;
        // SAFETY: the caller has room for the list.
        unsafe {
            fill(session, kernel, list, self.count, [arrays[position], self.strides[position] as u64, 0])
        }
    }

    /// Writes at `order` the permutation of rows that each matrix's `pivots` make.
    pub unsafe fn order_rows(&self, session: &mut Session, pivots: Address, order: Address) -> Result {
        let (kernel, steps) = (Kernels::of(session)?.order_rows, self.rows.min(self.columns));
        // SAFETY: the caller has a pivot for each step, and room for each row.
        unsafe {
            fill(
                session,
                kernel,
                order,
                self.count * self.rows as usize,
                [pivots, self.rows as u64, steps as u64],
            )
        }
    }
}

unsafe fn fill(session: &Session, kernel: Kernel, array: Address, count: usize, others: [u64; 3]) -> Result {
    let arguments = [array, count as u64].into_iter().chain(others).map(Operand::fixed).collect();
    let launch = Launch { kernel, grid: [count.div_ceil(THREADS) as u32, 1], arguments };
    // SAFETY: the kernel writes `count` numbers.
    unsafe { launch.queue(&Operands::new(0, 0, std::iter::empty()), session.stream) }
}

impl Kernels {
    fn of<'a>(session: &'a mut Session) -> Result<&'a Self> {
        made(&mut session.handles.matrices, || Self::assemble(session.current))
    }

    fn assemble(current: &Current) -> Result<Self> {
        let module = Module::assemble(current, include_str!("matrices.ptx"))?;
        let kernel = |name| module.kernel(name, THREADS, 0, 5);
        Ok(Self {
            list_addresses: kernel("list_addresses")?,
            order_rows: kernel("order_rows")?,
            _module: module,
        })
    }
}
