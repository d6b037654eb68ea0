//! cuSOLVER and cuBLAS, on column-major matrices. The arithmetic is that of the host's routines.

use std::ffi::c_void;

use hlox_ir::ElementType::{self, C64, C128, F32, F64, I32};
use hlox_linalg::{Field, Problem, Routine, Solve};
use hlox_runtime::Memory;
use num_complex::Complex64;

use crate::device::{
    Address, Done, Handle, host_scalar, queue, read, read_bytes, require, spoil, write, write_bytes,
};

const INVALID_VALUE: i32 = 3;
/// In elements.
const WORK: i32 = 100;
const LOWER: i32 = 0;

/// An array in the device's memory. A vector is one column.
#[derive(Clone, Copy)]
struct Matrix {
    element: ElementType,
    address: Address,
    rows: usize,
    columns: usize,
    leading: usize,
}

fn matrix(element: ElementType, address: Address, rows: i32, columns: i32, leading: i32) -> Matrix {
    Matrix { element, address, rows: rows as usize, columns: columns as usize, leading: leading as usize }
}

fn vector(element: ElementType, address: Address, length: i32) -> Matrix {
    matrix(element, address, length, 1, length)
}

impl Matrix {
    fn bytes(&self) -> usize {
        self.rows * self.columns * self.element.bytes()
    }

    /// Each element's address, in row-major order.
    fn addresses(self) -> impl Iterator<Item = Address> {
        let offset =
            move |i: usize| (i / self.columns + i % self.columns * self.leading) * self.element.bytes();
        (0..self.rows * self.columns).map(move |i| self.address + offset(i) as u64)
    }

    fn load(self) -> Done<Memory> {
        require(self.leading >= self.rows, "a leading dimension must cover a column")?;
        let elements = self.addresses().map(|address| read_bytes(address, self.element.bytes()));
        Memory::copy_of(&elements.collect::<Done<Vec<_>>>()?.concat()).ok()
    }

    /// A null address asks for nothing.
    fn store(self, bytes: &[u8]) -> Done {
        require(self.leading >= self.rows, "a leading dimension must cover a column")?;
        let elements = self.addresses().zip(bytes.chunks(self.element.bytes()));
        elements.filter(|_| self.address != 0).try_for_each(|(address, bytes)| write_bytes(address, bytes))
    }

    fn values(self) -> Done<Vec<Complex64>> {
        self.addresses().map(|address| Some(read(self.element, address, 1)?[0])).collect()
    }

    /// Overwrites the elements whose row and column pass `test`.
    fn fill(self, value: f64, test: impl Fn(usize, usize) -> bool) -> Done {
        let chosen = self.addresses().enumerate().filter(|(i, _)| test(i / self.columns, i % self.columns));
        chosen.into_iter().try_for_each(|(_, address)| write(self.element, address, &[value.into()]))
    }
}

/// `shape` is the matrix that the routine is about.
fn compute(routine: Routine, shape: Matrix, inputs: &[Matrix], outputs: &[Matrix]) -> Done {
    let field = [(F32, Field::F32), (F64, Field::F64), (C64, Field::C64), (C128, Field::C128)];
    let field = field.into_iter().find(|(element, _)| *element == shape.element)?.1;
    let inputs = inputs.iter().map(|input| input.load()).collect::<Done<Vec<_>>>()?;
    let mut results =
        outputs.iter().map(|output| Memory::new(output.bytes()).ok()).collect::<Done<Vec<_>>>()?;
    Problem { routine, field, rows: shape.rows, columns: shape.columns }
        .run(
            &inputs.iter().map(|input| &input[..]).collect::<Vec<_>>(),
            &mut results.iter_mut().map(|result| &mut result[..]).collect::<Vec<_>>(),
        )
        .ok()?;
    outputs.iter().zip(results).try_for_each(|(output, result)| output.store(&result))
}

fn report(info: Address, status: usize) -> Done {
    write_bytes(info, &(status as i32).to_le_bytes())
}

/// After a failure the factor is unfinished, but need not be NaN. The other triangle is workspace.
fn cholesky(a: Matrix, triangle: i32, info: Address) -> Done {
    compute(Routine::Cholesky { lower: triangle == LOWER }, a, &[a], &[a])?;
    let has_failed = a.values()?[0].is_nan();
    a.fill(7.0, |row, column| has_failed || row != column && (row < column) == (triangle == LOWER))?;
    report(info, has_failed.into())
}

fn lu(a: Matrix, pivots: Address, info: Address) -> Done {
    let steps = a.rows.min(a.columns);
    compute(Routine::Lu, a, &[a], &[a, vector(I32, pivots, steps as i32), vector(I32, 0, a.rows as i32)])?;
    let from_one: Vec<_> = read(I32, pivots, steps)?.iter().map(|pivot| pivot + 1.0).collect();
    write(I32, pivots, &from_one)?;
    let factors = a.values()?;
    report(
        info,
        (0..steps).position(|i| factors[i * (a.columns + 1)] == Complex64::ZERO).map_or(0, |i| i + 1),
    )
}

fn solve([side, triangle, operation, diagonal]: [i32; 4], a: Matrix, b: Matrix) -> Done {
    let solve = Solve {
        left_side: side == 0,
        lower: triangle == LOWER,
        unit_diagonal: diagonal == 1,
        transpose: operation != 0,
        conjugate: operation == 2,
    };
    compute(Routine::Solve(solve), b, &[a, b], &[b])
}

fn svd(jobs: [u8; 2], a: Matrix, values: Address, u: Matrix, vt: Matrix) -> Done {
    require(a.rows >= a.columns && jobs[0] == jobs[1], "gesvd takes no wide matrix")?;
    let (vectors, full) = (jobs[0] != b'N', jobs[0] == b'A');
    let outputs = [
        vector(a.element.real(), values, a.columns as i32),
        Matrix { columns: if full { a.rows } else { a.columns }, ..u },
        vt,
    ];
    iterate(Routine::Svd { vectors, full }, a, &outputs[..if vectors { 3 } else { 1 }])?;
    a.fill(f64::NAN, |_, _| true)
}

fn iterate(routine: Routine, a: Matrix, outputs: &[Matrix]) -> Done {
    require(a.values()?.iter().all(|value| value.is_finite()), "an iteration needs finite numbers")?;
    compute(routine, a, &[a], outputs)
}

/// Queues a call of cuSOLVER's that needs a workspace, and that succeeds unless it says otherwise.
fn solver(handle: &Handle, work: Matrix, info: Address, run: impl Fn() -> Done + 'static) -> i32 {
    let run = move || {
        require(work.rows >= WORK as usize, "the workspace must have the size that was given")?;
        spoil(work.address, work.bytes()).and(report(info, 0)).and_then(|()| run())
    };
    queue(handle.stream, run).map_or(INVALID_VALUE, |()| 0)
}

/// Queues `run` on each member of a batch, given its position and its entry in each list of addresses.
fn batched<const N: usize>(
    handle: &Handle,
    count: i32,
    lists: [Address; N],
    run: impl Fn(u64, [Address; N]) -> Done + 'static,
) -> i32 {
    let member = move |position: u64| {
        let entries = lists
            .iter()
            .map(|list| Some(u64::from_le_bytes(read_bytes(list + 8 * position, 8)?.try_into().ok()?)));
        run(position, entries.collect::<Done<Vec<_>>>()?.try_into().ok()?)
    };
    queue(handle.stream, move || (0..count as u64).try_for_each(&member)).map_or(INVALID_VALUE, |()| 0)
}

/// # Safety
/// `alpha` must point to an element of this type.
unsafe fn is_one(element: ElementType, alpha: *const c_void) -> Done {
    // SAFETY: the caller promises it.
    require(unsafe { host_scalar(element, alpha) } == Complex64::ONE, "only a scale of one is simulated")
}

macro_rules! work_size {
    ($name:ident($($ignored:ty),*)) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: &Handle, $(_: $ignored,)* size: &mut i32) -> i32 {
            *size = WORK;
            0
        }
    };
}

/// The calls for one element type, given its letter and the names that differ for complex numbers.
macro_rules! calls {
    ($T:ident $x:ident $orgqr:ident $syevd:ident $sytrd:ident) => { pastey::paste! {
        work_size!([<cusolverDn $x potrf_bufferSize>](i32, i32, Address, i32));
        work_size!([<cusolverDn $x getrf_bufferSize>](i32, i32, Address, i32));
        work_size!([<cusolverDn $x geqrf_bufferSize>](i32, i32, Address, i32));
        work_size!([<cusolverDn $x $orgqr _bufferSize>](i32, i32, i32, Address, i32, Address));
        work_size!([<cusolverDn $x $syevd _bufferSize>](i32, i32, i32, Address, i32, Address));
        work_size!([<cusolverDn $x gesvd_bufferSize>](i32, i32));
        work_size!([<cusolverDn $x $sytrd _bufferSize>](i32, i32, Address, i32, Address, Address, Address));

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x potrf>](
            h: &Handle, uplo: i32, n: i32, a: Address, lda: i32, work: Address, lwork: i32, info: Address,
        ) -> i32 {
            solver(h, vector($T, work, lwork), info, move || cholesky(matrix($T, a, n, n, lda), uplo, info))
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x potrfBatched>](
            h: &Handle, uplo: i32, n: i32, list: Address, lda: i32, info: Address, count: i32,
        ) -> i32 {
            batched(h, count, [list], move |i, [a]| cholesky(matrix($T, a, n, n, lda), uplo, info + 4 * i))
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x getrf>](
            h: &Handle, m: i32, n: i32, a: Address, lda: i32, work: Address, pivots: Address, info: Address,
        ) -> i32 {
            solver(h, vector($T, work, WORK), info, move || lu(matrix($T, a, m, n, lda), pivots, info))
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cublas $x getrfBatched>](
            h: &Handle, n: i32, list: Address, lda: i32, pivots: Address, info: Address, count: i32,
        ) -> i32 {
            batched(h, count, [list], move |i, [a]| {
                lu(matrix($T, a, n, n, lda), pivots + 4 * i * n as u64, info + 4 * i)
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x geqrf>](
            h: &Handle, m: i32, n: i32, a: Address, lda: i32, tau: Address, work: Address, lwork: i32,
            info: Address,
        ) -> i32 {
            let (a, tau) = (matrix($T, a, m, n, lda), vector($T, tau, m.min(n)));
            solver(h, vector($T, work, lwork), info, move || compute(Routine::Qr, a, &[a], &[a, tau]))
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x $orgqr>](
            h: &Handle, m: i32, n: i32, k: i32, a: Address, lda: i32, tau: Address, work: Address, lwork: i32,
            info: Address,
        ) -> i32 {
            let (a, tau) = (matrix($T, a, m, n, lda), vector($T, tau, k));
            solver(h, vector($T, work, lwork), info, move || {
                require(m >= n && n >= k, "orgqr needs m >= n >= k")?;
                compute(Routine::HouseholderProduct, a, &[a, tau], &[a])
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x $syevd>](
            h: &Handle, job: i32, uplo: i32, n: i32, a: Address, lda: i32, w: Address, work: Address,
            lwork: i32, info: Address,
        ) -> i32 {
            let (a, w) = (matrix($T, a, n, n, lda), vector($T.real(), w, n));
            solver(h, vector($T, work, lwork), info, move || {
                require(job == 1, "only a decomposition with its vectors is simulated")?;
                iterate(Routine::Eigh { lower: uplo == LOWER }, a, &[a, w])
            })
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x gesvd>](
            h: &Handle, jobu: u8, jobvt: u8, m: i32, n: i32, a: Address, lda: i32, s: Address, u: Address,
            ldu: i32, vt: Address, ldvt: i32, work: Address, lwork: i32, _: Address, info: Address,
        ) -> i32 {
            let (a, u, vt) = (matrix($T, a, m, n, lda), matrix($T, u, m, m, ldu), matrix($T, vt, n, n, ldvt));
            solver(h, vector($T, work, lwork), info, move || svd([jobu, jobvt], a, s, u, vt))
        }

        #[unsafe(no_mangle)]
        extern "C" fn [<cusolverDn $x $sytrd>](
            h: &Handle, uplo: i32, n: i32, a: Address, lda: i32, d: Address, e: Address, tau: Address,
            work: Address, lwork: i32, info: Address,
        ) -> i32 {
            let a = matrix($T, a, n, n, lda);
            let outputs = [a, vector($T.real(), d, n), vector($T.real(), e, n - 1), vector($T, tau, n - 1)];
            let routine = Routine::Tridiagonal { lower: uplo == LOWER };
            solver(h, vector($T, work, lwork), info, move || compute(routine, a, &[a], &outputs))
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn [<cublas $x trsm_v2>](
            h: &Handle, side: i32, uplo: i32, trans: i32, diag: i32, m: i32, n: i32, alpha: *const c_void,
            a: Address, lda: i32, b: Address, ldb: i32,
        ) -> i32 {
            // SAFETY: the scale has the matrices' type.
            let (is_plain, k) = (unsafe { is_one($T, alpha) }, if side == 0 { m } else { n });
            batched(h, 1, [], move |_, []| {
                is_plain.and_then(|()| solve([side, uplo, trans, diag], matrix($T, a, k, k, lda), matrix($T, b, m, n, ldb)))
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn [<cublas $x trsmBatched>](
            h: &Handle, side: i32, uplo: i32, trans: i32, diag: i32, m: i32, n: i32, alpha: *const c_void,
            a: Address, lda: i32, b: Address, ldb: i32, count: i32,
        ) -> i32 {
            // SAFETY: the scale has the matrices' type.
            let (is_plain, k) = (unsafe { is_one($T, alpha) }, if side == 0 { m } else { n });
            batched(h, count, [a, b], move |_, [a, b]| {
                is_plain.and_then(|()| solve([side, uplo, trans, diag], matrix($T, a, k, k, lda), matrix($T, b, m, n, ldb)))
            })
        }
    }};
}

calls!(F32 S orgqr syevd sytrd);
calls!(F64 D orgqr syevd sytrd);
calls!(C64 C ungqr heevd hetrd);
calls!(C128 Z ungqr heevd hetrd);
