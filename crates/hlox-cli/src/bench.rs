//! `hlox bench`: the time to compile a program and to run it.

use std::time::{Duration, Instant};

use hlox::{Executable, Input, Inputs, Tensor};

use crate::arguments::Bench;
use crate::failure::Failure;
use crate::files;

const MIN_CALLS: usize = 5;

pub fn bench(arguments: &Bench) -> Result<(), Failure> {
    let (module, inputs) = arguments.program.read()?;
    let compiler = arguments.settings.compiler()?;
    let start = Instant::now();
    let executable = compiler.compile(&module)?;
    let compile = start.elapsed();
    let mut times = time_calls(&executable, &inputs, Duration::from_millis(arguments.milliseconds))?;
    times.sort_unstable();
    let (median, least, calls) = (times[times.len() / 2], times[0], times.len());
    let memory = executable.scratch_bytes();
    files::print(format_args!(
        "compile {compile:.3?}, run {median:.3?} (median of {calls}, least {least:.3?}), working memory {memory} bytes\n"
    ))
}

/// A donated result is the next call's argument, as in a training loop.
fn time_calls(
    executable: &Executable,
    inputs: &Inputs,
    duration: Duration,
) -> Result<Vec<Duration>, Failure> {
    let mut results = executable.run(inputs)?;
    let inputs: Vec<_> = inputs.iter().filter_map(Input::tensor).map(|input| input.bytes()).collect();
    let mut outputs: Vec<_> = results.iter_mut().map(Tensor::bytes_mut).collect();
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.len() < MIN_CALLS || start.elapsed() < duration {
        let call = Instant::now();
        executable.run_into(&inputs, &mut outputs)?;
        times.push(call.elapsed());
    }
    Ok(times)
}
