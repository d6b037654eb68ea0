//! `hlox bench`: the time and memory that a program takes.

use std::fmt::Write;
use std::fs;
use std::time::{Duration, Instant};

use hlox::cuda::Buffer;
use hlox::{Error, Executable, Input, Inputs, Tensor, TensorType};
use serde_json::json;

use crate::arguments::Bench;
use crate::failure::Failure;
use crate::inputs::{Opened, fill_randomly};
use crate::{files, progress};

const MIN_SAMPLES: usize = 5;
/// Quicker calls are timed in batches, since reading the clock takes as long as the quickest.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(10);

struct Runs {
    first: Duration,
    /// The seconds of one call in each batch, ascending.
    samples: Vec<f64>,
    calls: usize,
}

pub fn bench(arguments: &Bench) -> Result<(), Failure> {
    let compiler = arguments.settings.compiler()?;
    let Opened { source, mut inputs, time: read } = arguments.program.open()?;
    let random = fill_randomly(&mut inputs)?;
    let start = Instant::now();
    let executable = source.executable(&compiler)?;
    let compile = start.elapsed();
    let Runs { first, samples, calls } =
        time_calls(&executable, &inputs, Duration::from_millis(arguments.milliseconds))?;

    let (median, least) = (samples[samples.len() / 2], samples[0]);
    let (signature, working, peak) =
        (executable.signature(), executable.scratch_bytes(), peak_resident_bytes());
    let [argument_bytes, result_bytes] = [signature.parameters(), signature.results()]
        .map(|types| types.iter().map(TensorType::bytes).sum::<usize>());
    if arguments.json {
        let figures = json!({
            "read_s": read.as_secs_f64(), "compile_s": compile.as_secs_f64(), "restored": executable.is_restored(),
            "first_call_s": first.as_secs_f64(), "run_s": median, "run_min_s": least, "calls": calls,
            "argument_bytes": argument_bytes, "result_bytes": result_bytes, "working_bytes": working,
            "peak_resident_bytes": peak, "random_inputs": random, "threads": hlox_runtime::threads(),
        });
        return files::print(format_args!("{figures:#}\n"));
    }
    let [median, least] = [median, least].map(Duration::from_secs_f64);
    let mut text = format!(
        "compile {compile:.3?}, run {median:.3?} (median of {calls}, least {least:.3?}), working memory {working} bytes\n\
         read {read:.3?}, first call {first:.3?}, arguments {argument_bytes} bytes, results {result_bytes} bytes"
    );
    _ = peak.map(|peak| write!(text, ", process peak {peak} bytes"));
    if executable.is_restored() {
        text += "\nthe machine code came from the file";
    }
    if random > 0 {
        _ = write!(text, "\n{random} of {} inputs are random", inputs.len());
    }
    files::print(format_args!("{text}\n"))
}

/// A donated result is the next call's argument, as in a training loop.
fn time_calls(executable: &Executable, inputs: &Inputs, duration: Duration) -> Result<Runs, Failure> {
    let inputs = inputs.iter().filter_map(Input::tensor);
    if let Some(device) = executable.device() {
        let buffers = inputs.map(|input| Buffer::upload(device, input.bytes())).collect::<Result<_, _>>();
        let mut buffers = buffers.map_err(Error::from)?;
        let start = Instant::now();
        call_on_gpu(executable, &mut buffers)?;
        return repeat(start.elapsed(), duration, || call_on_gpu(executable, &mut buffers));
    }
    let (inputs, start) = (inputs.collect::<Vec<_>>(), Instant::now());
    let mut results = executable.run(&inputs)?;
    let (first, inputs) = (start.elapsed(), inputs.iter().map(|input| input.bytes()).collect::<Vec<_>>());
    let mut outputs: Vec<_> = results.iter_mut().map(Tensor::bytes_mut).collect();
    repeat(first, duration, || executable.run_into(&inputs, &mut outputs))
}

/// Waits for the run, and copies nothing.
fn call_on_gpu(executable: &Executable, arguments: &mut Vec<Buffer>) -> Result<(), Error> {
    let heir = |position| executable.signature().donated_to(position);
    let keep = |(position, buffer): (usize, &Buffer)| heir(position).ok_or_else(|| buffer.clone());
    let next: Vec<_> = arguments.iter().enumerate().map(keep).collect();
    let (results, end) = executable.run_on_buffers(arguments.drain(..))?;
    arguments
        .extend(next.into_iter().map(|next| next.map_or_else(|kept| kept, |result| results[result].clone())));
    Ok(end.wait()?)
}

fn repeat(
    first: Duration,
    duration: Duration,
    mut call: impl FnMut() -> Result<(), Error>,
) -> Result<Runs, Failure> {
    let bar = progress::bar(duration.as_millis() as usize, false);
    let mut runs = Runs { first, samples: Vec::new(), calls: 0 };
    let (start, mut batch) = (Instant::now(), 1);
    while runs.samples.len() < MIN_SAMPLES || start.elapsed() < duration {
        let sample = Instant::now();
        (0..batch).try_for_each(|_| call())?;
        let time = sample.elapsed();
        if time < SHORTEST_SAMPLE {
            batch *= 2;
            continue;
        }
        runs.samples.push(time.as_secs_f64() / batch as f64);
        runs.calls += batch;
        bar.set_position(start.elapsed().as_millis() as u64);
    }
    runs.samples.sort_by(f64::total_cmp);
    Ok(runs)
}

fn peak_resident_bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: usize = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
