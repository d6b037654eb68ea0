//! Ops that run as library routines: sorts, FFTs, random numbers and factorisations.
//!
//! [`resolve`] does no real work, so it costs a compilation nothing. A routine spreads itself over
//! the thread pool when it is large, and its results do not depend on the number of threads. A long
//! one fails soon after the stop flag is set.

mod fft;
mod interleaved;
mod linalg;
mod rng;
mod sort;
mod tasks;
mod top_k;

use std::sync::Arc;

use hlox_ir::{Attribute, CustomCall, HostFunction, Op, TensorType};
pub use hlox_linalg::Routine as LinearAlgebra;
pub use linalg::custom_calls::routine as linear_algebra;

/// The routine that runs `op` on operands of these types, if there is one.
///
/// A sort must be in the form of [`hlox_ir::canonical_key_count`], and a matrix of `F32`, `F64` or a
/// complex type.
pub fn resolve(op: &Op, operands: &[TensorType]) -> Option<Arc<dyn HostFunction>> {
    match op {
        Op::Sort { axis, comparator, .. } => sort::Sort::new(*axis, comparator, operands).map(shared),
        Op::TopK { k } => top_k::TopK::new(*k, &operands[0]).map(shared),
        Op::Fft { kind, lengths } => Some(fft::resolve(*kind, lengths, &operands[0])),
        Op::Rng { distribution, .. } => {
            Some(shared(rng::Rng { distribution: *distribution, element: operands[0].element }))
        }
        Op::CustomCall(call) if call.target == CustomCall::FAIL => failure(call),
        _ => linalg::Batched::new(op, operands).map(shared),
    }
}

fn failure(call: &CustomCall) -> Option<Arc<dyn HostFunction>> {
    let Attribute::Bytes(message) = call.config.get("message")? else { return None };
    let message = String::from_utf8_lossy(message).into_owned();
    Some(Arc::new(move |_: &[&[u8]], _: &mut [&mut [u8]]| Err(message.clone())))
}

fn shared<R: Routine>(routine: R) -> Arc<dyn HostFunction> {
    Arc::new(Guarded(routine))
}

/// Like a [`HostFunction`], but called only when there is something to compute.
trait Routine: Send + Sync + 'static {
    fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), hlox_runtime::Interruption>;
}

struct Guarded<R>(R);

impl<R: Routine> HostFunction for Guarded<R> {
    fn call(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), String> {
        if outputs.iter().all(|output| output.is_empty()) {
            return Ok(());
        }
        self.0.run(inputs, outputs).map_err(|error| error.to_string())
    }
}
