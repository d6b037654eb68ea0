//! cuFFT: unscaled transforms of dense batches.

use std::f64::consts::TAU;
use std::sync::{Mutex, MutexGuard};

use hlox_ir::ElementType::{self, C64, C128, F32, F64};
use hlox_ir::row_major_strides;
use num_complex::Complex64;

use crate::device::{Address, Done, Stream, queue, read, require, spoil, write};

const INVALID_VALUE: i32 = 4;
const WORKSPACE_BYTES: usize = 3000;

#[derive(Clone, Default)]
struct Plan {
    lengths: Vec<usize>,
    kind: i32,
    batch: usize,
    stream: Stream,
    workspace: Address,
}

fn plans() -> MutexGuard<'static, Vec<Plan>> {
    static PLANS: Mutex<Vec<Plan>> = Mutex::new(Vec::new());
    PLANS.lock().expect("a panic here ends the process")
}

fn change(plan: i32, change: impl FnOnce(&mut Plan)) -> i32 {
    plans().get_mut(plan as usize).map(change).map_or(1, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn cufftCreate(out: &mut i32) -> i32 {
    let mut plans = plans();
    *out = plans.len() as i32;
    plans.push(Plan::default());
    0
}

#[unsafe(no_mangle)]
extern "C" fn cufftDestroy(plan: i32) -> i32 {
    change(plan, |plan| *plan = Plan::default())
}

#[unsafe(no_mangle)]
extern "C" fn cufftSetAutoAllocation(_: i32, is_automatic: i32) -> i32 {
    if is_automatic == 0 { 0 } else { INVALID_VALUE }
}

#[unsafe(no_mangle)]
extern "C" fn cufftSetStream(plan: i32, stream: Stream) -> i32 {
    change(plan, |plan| plan.stream = stream)
}

#[unsafe(no_mangle)]
extern "C" fn cufftSetWorkArea(plan: i32, workspace: Address) -> i32 {
    change(plan, |plan| plan.workspace = workspace)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cufftMakePlanMany64(
    plan: i32,
    rank: i32,
    lengths: *const usize,
    input_embedding: usize,
    _: i64,
    _: i64,
    output_embedding: usize,
    _: i64,
    _: i64,
    kind: i32,
    batch: usize,
    bytes: &mut usize,
) -> i32 {
    if !(1..=3).contains(&rank) || input_embedding | output_embedding != 0 || batch == 0 {
        return INVALID_VALUE;
    }
    // SAFETY: the caller gives the rank.
    let lengths = unsafe { std::slice::from_raw_parts(lengths, rank as usize) }.to_vec();
    *bytes = WORKSPACE_BYTES;
    change(plan, |plan| *plan = Plan { lengths, kind, batch, ..*plan })
}

impl Plan {
    fn count(&self) -> usize {
        self.lengths.iter().product()
    }

    fn last(&self) -> usize {
        self.lengths[self.lengths.len() - 1]
    }

    /// The position of the opposite frequency.
    fn mirrored(&self, position: usize) -> usize {
        let axes = self.lengths.iter().zip(row_major_strides(&self.lengths));
        axes.map(|(length, stride)| (length - position / stride % length) % length * stride).sum()
    }

    /// The whole spectrum, of which `half` has the first part of each row. It must be a real signal's.
    fn completed(&self, half: &[Complex64]) -> Done<Vec<Complex64>> {
        let kept = self.last() / 2 + 1;
        let stored =
            |i: usize| (i % self.last() < kept).then(|| half[i / self.last() * kept + i % self.last()]);
        let entry = |i: usize| match (stored(i), stored(self.mirrored(i)).map(|value| value.conj())) {
            (Some(own), Some(other)) => {
                require(own == other || own.is_nan(), "a spectrum must be Hermitian").map(|()| own)
            }
            (own, other) => own.or(other),
        };
        (0..self.count()).map(entry).collect()
    }

    fn transformed(&self, values: Vec<Complex64>, sign: f64) -> Vec<Complex64> {
        self.lengths.iter().zip(row_major_strides(&self.lengths)).fold(values, |values, (&length, stride)| {
            let entry = |i: usize| {
                let k = i / stride % length;
                let root = |j: usize| Complex64::cis(sign * TAU * (j * k % length) as f64 / length as f64);
                (0..length).map(|j| values[i - k * stride + j * stride] * root(j)).sum()
            };
            (0..values.len()).map(entry).collect()
        })
    }

    fn run(&self, [from, to]: [ElementType; 2], [input, output]: [Address; 2], sign: f64) -> Done {
        let (kept, alignment) = (self.last() / 2 + 1, from.bytes().max(to.bytes()) as u64);
        require((input | output) % alignment == 0, "even real arrays must be aligned as complex ones")?;
        let each = if to.is_complex() { self.count() } else { self.count() / self.last() * kept };
        let (values, mut results) = (read(from, input, self.batch * each)?, Vec::new());
        for signal in values.chunks(each) {
            let whole = if to.is_complex() { signal.to_vec() } else { self.completed(signal)? };
            let is_stored = |&(i, _): &(usize, _)| from.is_complex() || i % self.last() < kept;
            results.extend(
                self.transformed(whole, sign)
                    .into_iter()
                    .enumerate()
                    .filter(is_stored)
                    .map(|(_, value)| value),
            );
        }
        spoil(input, if to.is_complex() { 0 } else { values.len() * from.bytes() })?;
        spoil(self.workspace, WORKSPACE_BYTES)?;
        write(to, output, &results)
    }
}

fn execute(plan: i32, kind: i32, types: [ElementType; 2], arrays: [Address; 2], sign: i32) -> i32 {
    let plan = plans()[plan as usize].clone();
    let queued = require(plan.kind == kind, "a plan must be run by the call for its type")
        .and_then(|()| queue(plan.stream, move || plan.run(types, arrays, sign.into())));
    queued.map_or(INVALID_VALUE, |()| 0)
}

macro_rules! transforms {
    ($($name:ident($($direction:ident)?) $kind:literal $types:expr, $sign:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(plan: i32, input: Address, output: Address $(, $direction: i32)?) -> i32 {
            execute(plan, $kind, $types, [input, output], $sign)
        }
    )*};
}

transforms! {
    cufftExecC2C(sign) 0x29 [C64, C64], sign;
    cufftExecR2C() 0x2a [F32, C64], -1;
    cufftExecC2R() 0x2c [C64, F32], 1;
    cufftExecZ2Z(sign) 0x69 [C128, C128], sign;
    cufftExecD2Z() 0x6a [F64, C128], -1;
    cufftExecZ2D() 0x6c [C128, F64], 1;
}
