//! Times `Executable::call` as a service would make it, for `benchmarks/deployment.py`.
//!
//! `time_calls PROGRAM [TENSORS…]` prints JSON.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hlox::{Compiler, Error, Inputs};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn main() -> Result<(), Error> {
    let mut paths = std::env::args().skip(1);
    let executable = Compiler::new().load(paths.next().unwrap_or_default())?;
    let (signature, mut given) = (executable.signature(), Inputs::new(executable.signature()));
    paths.try_for_each(|path| given.load(path).map(drop))?;
    let mut outputs = executable.run(&given)?;
    let in_place = |(position, input): (usize, &Option<_>)| {
        input.clone().filter(|_| signature.donated_to(position).is_none())
    };
    let inputs: Vec<_> = given.iter().enumerate().map(in_place).collect();

    let mut time = |calls: u32| {
        let (start, before) = (Instant::now(), ALLOCATIONS.load(Relaxed));
        (0..calls).try_for_each(|_| executable.call(&inputs, &mut outputs))?;
        Ok::<_, Error>((start.elapsed() / calls, (ALLOCATIONS.load(Relaxed) - before) / calls as usize))
    };
    let batch = (20_000 / time(2)?.0.as_nanos().max(1)).max(1) as u32;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < 5 || start.elapsed() < Duration::from_millis(500) {
        samples.push(time(batch)?);
    }
    samples.sort();
    let (median, allocations) = samples[samples.len() / 2];
    println!("{}", serde_json::json!({"run_s": median.as_secs_f64(), "allocations": allocations}));
    Ok(())
}
