//! Compiles a plan with a clock read round chosen steps, and round each kernel inside a task.
//!
//! The kernels themselves are the ordinary ones. Unlike all other code, the functions that time a task's
//! kernels hold absolute addresses, so such an executable must never be saved.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use hlox_ir::{HostFunction, Module, Resolver};
use hlox_kernel::{Builder, Function, FunctionId, Kind, Op, Terminator, Type};
use hlox_lower::Unit;
use hlox_plan::{HostCall, Launch, Program, Step};

use crate::compile::{generate, hosts};
use crate::executable::Host;
use crate::{Error, Executable};

/// Steps of one procedure that are timed together. There may be none, to time the clock itself.
pub struct Span {
    pub procedure: usize,
    pub steps: Range<usize>,
}

/// What a span has taken since it was last read, summed over the threads.
pub struct Reading {
    pub calls: u64,
    pub seconds: f64,
    /// For a launch of several kernels, the seconds in each.
    pub parts: Vec<f64>,
}

#[derive(Default)]
struct Counter {
    calls: AtomicU64,
    nanoseconds: AtomicU64,
}

#[derive(Default)]
struct Probe {
    whole: Counter,
    parts: Vec<Counter>,
}

/// The counters of an executable, one for each span.
pub struct Probes(Arc<[Probe]>);

thread_local! {
    /// When each span that this thread is in began.
    static STARTS: RefCell<Vec<Instant>> = const { RefCell::new(Vec::new()) };
}

extern "C" fn begin() {
    STARTS.with_borrow_mut(|starts| starts.push(Instant::now()));
}

extern "C" fn end(counter: &Counter) {
    let now = Instant::now();
    let start = STARTS.with_borrow_mut(Vec::pop).unwrap_or(now);
    counter.calls.fetch_add(1, Relaxed);
    counter.nanoseconds.fetch_add((now - start).as_nanos() as u64, Relaxed);
}

impl Probes {
    /// Reads each span's counters, and sets them back to zero.
    pub fn take(&self) -> Vec<Reading> {
        let seconds = |counter: &Counter| counter.nanoseconds.swap(0, Relaxed) as f64 * 1e-9;
        let read = |Probe { whole, parts }: &Probe| Reading {
            calls: whole.calls.swap(0, Relaxed),
            seconds: seconds(whole),
            parts: parts.iter().map(seconds).collect(),
        };
        self.0.iter().map(read).collect()
    }
}

/// `program` is the plan of `module`. The `spans` of each procedure are in order, and cover its steps.
pub fn compile_with_probes(
    module: &Module,
    mut program: Program,
    spans: &[Span],
    resolver: Resolver,
) -> Result<(Executable, Probes), Error> {
    let probe = |span: &Span| match &program.procedures[span.procedure].steps[span.steps.clone()] {
        [Step::Launch(Launch { calls, .. })] if calls.len() > 1 => {
            Probe { parts: calls.iter().map(|_| Counter::default()).collect(), ..Probe::default() }
        }
        _ => Probe::default(),
    };
    let probes: Arc<[Probe]> = spans.iter().map(probe).collect();
    let mut hosts = hosts(&mut program, resolver)?;
    let first_steps = surround_spans(&mut program, spans, &probes, &mut hosts);

    let launch = |(span, first): (&Span, usize)| match &program.procedures[span.procedure].steps[first] {
        Step::Launch(launch) => Some(&raw const *launch),
        _ => None,
    };
    let launches = spans.iter().zip(first_steps).map(launch).zip(probes.iter());
    let launches: rustc_hash::FxHashMap<_, _> = launches.collect();
    let executable = generate(module, &program, hosts, |units| {
        let (count, mut wrappers) = (units.len(), Vec::new());
        for unit in units.iter_mut() {
            let Unit::Task(launch, functions) = unit else { continue };
            let Some(probe) = launches.get(&Some(std::ptr::from_ref::<Launch>(launch))) else { continue };
            for (function, counter) in functions.iter_mut().zip(&probe.parts) {
                wrappers.push(Unit::Driver(timed_call(*function, counter)));
                *function = FunctionId::from_u32((count + wrappers.len() - 1) as u32);
            }
        }
        units.append(&mut wrappers);
    })?;
    Ok((executable, Probes(probes)))
}

/// Puts a host call before and after each span, and returns where each span now starts. The calls keep
/// the counters alive for as long as the code is.
fn surround_spans(
    program: &mut Program,
    spans: &[Span],
    probes: &Arc<[Probe]>,
    hosts: &mut Vec<Host>,
) -> Vec<usize> {
    let mut add = |function: Arc<dyn HostFunction>| {
        let call = HostCall {
            op: hlox_ir::Op::AfterAll,
            operands: vec![],
            results: vec![],
            location: Default::default(),
        };
        hosts.push(Host { function, input_bytes: Vec::new(), output_bytes: Vec::new(), call });
        hosts.len() - 1
    };
    let step = |call| Step::Host { call, inputs: Vec::new(), outputs: Vec::new() };
    let opening = add(without_arrays(|| begin()));
    let take_steps = |procedure: &mut hlox_plan::Procedure| std::mem::take(&mut procedure.steps).into_iter();
    let mut old: Vec<_> = program.procedures.iter_mut().map(take_steps).collect();
    let surround = |(number, span): (usize, &Span)| {
        let (steps, probes) = (&mut program.procedures[span.procedure].steps, probes.clone());
        steps.push(step(opening));
        let first = steps.len();
        steps.extend(old[span.procedure].by_ref().take(span.steps.len()));
        steps.push(step(add(without_arrays(move || end(&probes[number].whole)))));
        first
    };
    spans.iter().enumerate().map(surround).collect()
}

fn without_arrays(act: impl Fn() + Send + Sync + 'static) -> Arc<dyn HostFunction> {
    Arc::new(move |_: &[&[u8]], _: &mut [&mut [u8]]| {
        act();
        Ok(())
    })
}

/// A function that stands in for `kernel`, and adds its time to `counter`.
fn timed_call(kernel: FunctionId, counter: &Counter) -> Function {
    let (mut b, arguments) = Builder::new(4);
    let addresses = [begin as *const (), end as *const (), (&raw const *counter).cast()];
    let [begin, end, counter] = addresses.map(|address| b.int(Kind::I64, address.expose_provenance() as i64));
    b.inst(Op::CallIndirect, &[begin], Type::ADDRESS);
    b.inst(Op::Call(kernel), &arguments, Type::ADDRESS);
    b.inst(Op::CallIndirect, &[end, counter], Type::ADDRESS);
    let success = b.int(Kind::I64, 0);
    b.terminate(Terminator::Return(success));
    b.finish()
}
