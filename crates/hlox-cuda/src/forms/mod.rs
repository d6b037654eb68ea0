//! Rewrites ops into the forms that NVIDIA's libraries take.
//!
//! Each becomes a custom call that carries a [`Request`], between ordinary ops that transpose, pad, scale
//! and check. Those are then fused and generated like any others. Nothing here needs a GPU.

mod convolution;
mod fft;
mod linalg;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use hlox_ir::{Attribute, CustomCall, Module, Op, TensorType, Value, Values};
use hlox_opt::Rewriter;
use serde::{Deserialize, Serialize};

pub(crate) use convolution::{ConvolutionShape, Unknown, rewrite as rewrite_convolution};
pub(crate) use fft::FftShape;
pub(crate) use linalg::{Factorisation, SolveKind};

use crate::error::{Error, Result};

const TARGET: &str = "hlox.cuda.library";

/// All that a library must know besides the types of the call's operands and results.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Convolution(ConvolutionShape),
    Fft(FftShape),
    Solve(SolveKind),
    Factorisation(Factorisation),
}

impl Request {
    pub fn of(op: &Op) -> Option<Self> {
        match op {
            Op::CustomCall(call) if call.target == TARGET => match call.config.get("")? {
                Attribute::Bytes(bytes) => postcard::from_bytes(bytes).ok(),
                _ => None,
            },
            _ => None,
        }
    }

    fn emit(&self, g: &mut Rewriter, operands: &[Value], results: Vec<TensorType>) -> Values {
        let bytes = postcard::to_stdvec(self).expect("a request is plain data");
        let config = BTreeMap::from([(String::new(), Attribute::Bytes(bytes))]);
        let call = CustomCall { target: TARGET.into(), config, results, ..CustomCall::default() };
        g.emit(Op::CustomCall(Arc::new(call)), operands)
    }
}

/// The module with its library ops rewritten, convolutions among them if they are wanted.
pub(crate) fn lower(module: &Module, with_convolutions: bool) -> Result<Module> {
    fn others(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
        fft::rewrite(g, op, operands).or_else(|| linalg::rewrite(g, op, operands))
    }
    fn all(g: &mut Rewriter, op: &Op, operands: &[Value]) -> Option<Values> {
        let rewrite = if convolution::is_large(g, op, operands) { rewrite_convolution } else { others };
        rewrite(g, op, operands)
    }
    Ok(match has_candidates(module)? {
        true => hlox_opt::lower(module, if with_convolutions { all } else { others }),
        false => module.clone(),
    })
}

/// A program may not bring its own requests: nothing would check them against its arrays.
fn has_candidates(module: &Module) -> Result<bool> {
    let (mut regions, mut seen, mut found) = (vec![&module.main], HashSet::new(), false);
    while let Some(region) = regions.pop() {
        for node in region.nodes() {
            match &node.op {
                Op::CustomCall(call) if call.target == TARGET => {
                    let what = format!("the custom call target `{TARGET}`");
                    return Err(Error::Unsupported { what, location: node.location.clone() });
                }
                Op::CustomCall(_) | Op::Convolution(_) | Op::Fft { .. } => found = true,
                Op::Cholesky { .. } | Op::TriangularSolve(_) => found = true,
                op => regions.extend(op.regions().into_iter().filter(|inner| seen.insert(inner.address()))),
            }
        }
    }
    Ok(found)
}

/// Whether the array has elements, and few enough for a library's 32-bit counts.
fn is_countable(ty: &TensorType) -> bool {
    (1..=i32::MAX as usize).contains(&ty.count())
}
