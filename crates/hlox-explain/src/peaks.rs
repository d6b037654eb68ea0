//! Measures the most arithmetic and the most bytes that this machine gets through, with programs that do
//! nothing else. They are compiled as any other, so they use the same instructions and threads.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use hlox_cpu::Error;
use hlox_ir::{BinaryOp, Builder, ElementType, Literal, Module, Op, Region, Scalar, TensorType, Value};
use hlox_runtime::Memory;

use crate::Peaks;
use crate::timing::{least, samples};

/// Independent multiply-adds, enough to hide the latency of one, and how many follow each other.
const CHAINS: usize = 12;
const CHAIN_LENGTH: usize = 8;
/// From what the nearest caches hold to what none does.
const SIZES: [usize; 6] = [128 << 10, 512 << 10, 2 << 20, 8 << 20, 32 << 20, 128 << 20];

impl Peaks {
    /// The bandwidth that a kernel which touches this many bytes could have, if they were all in cache that fit.
    pub(crate) fn bandwidth(&self, bytes: f64) -> f64 {
        let fitting = self.bandwidths.iter().rfind(|&&(size, _)| size as f64 <= bytes);
        fitting.unwrap_or(&self.bandwidths[0]).1
    }
}

/// They are measured once in a process.
pub fn measured() -> Result<Peaks, Error> {
    static PEAKS: OnceLock<Peaks> = OnceLock::new();
    if let Some(peaks) = PEAKS.get() {
        return Ok(peaks.clone());
    }
    let count = hlox_runtime::threads() << 16;
    let flops = (2 * CHAINS * CHAIN_LENGTH + CHAINS - 1) * count;
    let flops_per_second = flops as f64 / least_seconds(multiply_adds(count), Duration::from_millis(30))?;

    // Overheads hide the speed of small arrays, which is at least that of larger ones.
    let (mut bandwidths, mut best) = (Vec::new(), 0.0_f64);
    for size in SIZES.into_iter().rev() {
        best = best.max(2.0 * size as f64 / least_seconds(doubling(size / 4), Duration::from_millis(10))?);
        bandwidths.insert(0, (size, best));
    }
    Ok(PEAKS.get_or_init(|| Peaks { flops_per_second, bandwidths }).clone())
}

fn add(builder: &mut Builder, op: Op, operands: &[Value]) -> Value {
    builder.add(op, operands).expect("all values have one type")[0]
}

fn multiply_adds(count: usize) -> Region {
    let ty = TensorType::new(ElementType::F32, &[count]);
    let mut builder = Builder::new([ty.clone()]);
    let x = builder.parameter(0);
    let start = |chain: usize| Op::Constant(Literal::splat(ty.clone(), Scalar::Float(1.0 + chain as f64)));
    let mut chains: Vec<_> = (0..CHAINS).map(|chain| add(&mut builder, start(chain), &[])).collect();
    for _ in 0..CHAIN_LENGTH {
        chains.iter_mut().for_each(|chain| *chain = add(&mut builder, Op::Fma, &[*chain, x, x]));
    }
    let sum = chains.into_iter().reduce(|a, b| add(&mut builder, Op::Binary(BinaryOp::Add), &[a, b]));
    builder.finish(sum.as_slice())
}

fn doubling(count: usize) -> Region {
    let mut builder = Builder::new([TensorType::new(ElementType::F32, &[count])]);
    let x = builder.parameter(0);
    let twice = add(&mut builder, Op::Binary(BinaryOp::Add), &[x, x]);
    builder.finish(&[twice])
}

/// The best time of a function that changes an array of zeros in place.
fn least_seconds(main: Region, budget: Duration) -> Result<f64, Error> {
    let mut array = Memory::new(main.parameter_types()[0].bytes())?;
    array.fill(0);
    let executable =
        hlox_cpu::compile(&Module { name: "peak".into(), main, donations: vec![(0, 0)] }, &|_, _| None)?;
    let times = samples(budget, || {
        let start = Instant::now();
        executable.run(&[&[]], &mut [&mut array]).map(|()| start.elapsed().as_secs_f64())
    })?;
    Ok(least(times.into_iter()))
}
