//! An estimate of the arithmetic that a program does, counted as XLA counts it.

use std::collections::HashMap;
use std::ops::{Add, Mul};

use crate::ir::{BinaryOp, ForEach, Function, Node, Op, Region, UnaryOp};

/// Operations in one run. A loop's body counts once, and of several branches the dearest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Simple operations on elements of any type. A multiply-add is two.
    pub flops: f64,
    /// Evaluations of `exp`, `log`, `sin`, roots and the like.
    pub transcendentals: f64,
}

impl Cost {
    const FLOP: Self = Self { flops: 1.0, transcendentals: 0.0 };
    const TRANSCENDENTAL: Self = Self { flops: 0.0, transcendentals: 1.0 };

    pub(crate) fn of(region: &Region) -> Self {
        Estimator::default().region(region)
    }

    fn max(self, other: Self) -> Self {
        Self {
            flops: self.flops.max(other.flops),
            transcendentals: self.transcendentals.max(other.transcendentals),
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            flops: self.flops + other.flops,
            transcendentals: self.transcendentals + other.transcendentals,
        }
    }
}

impl Mul<usize> for Cost {
    type Output = Self;

    fn mul(self, times: usize) -> Self {
        Self { flops: self.flops * times as f64, transcendentals: self.transcendentals * times as f64 }
    }
}

/// Remembers each region's cost by its address, since regions are shared.
#[derive(Default)]
struct Estimator(HashMap<usize, Cost>);

impl Estimator {
    fn region(&mut self, region: &Region) -> Cost {
        if let Some(&known) = self.0.get(&region.address()) {
            return known;
        }
        let cost = region.nodes().iter().map(|node| self.node(region, node)).fold(Cost::default(), Cost::add);
        self.0.insert(region.address(), cost);
        cost
    }

    fn node(&mut self, function: &Function, node: &Node) -> Cost {
        let operand = |position: usize| function.ty(node.operands[position]);
        let results = node.results().next().map_or(0, |result| function.ty(result).count());
        let inner = node.op.regions().into_iter().map(|region| self.region(region));
        let inner =
            inner.fold(Cost::default(), if matches!(node.op, Op::Case(_)) { Cost::max } else { Cost::add });
        let log_of = |length: usize| length.next_power_of_two().ilog2() as usize;
        match &node.op {
            op if is_transcendental(op) => Cost::TRANSCENDENTAL * results,
            Op::Fma => Cost::FLOP * 2 * results,
            op if op.is_elementwise() => Cost::FLOP * results,
            Op::Dot { dims, .. } => {
                let depth = dims.lhs_contracting.iter().map(|&axis| operand(0).dims[axis]).product();
                Cost::FLOP * 2 * results * depth
            }
            Op::Convolution(convolution) => {
                let kernel = operand(1);
                Cost::FLOP * 2 * results * (kernel.count() / kernel.dims[convolution.kernel.batch].max(1))
            }
            Op::Reduce { .. } => inner * operand(0).count().saturating_sub(results),
            Op::ReduceWindow { window, .. } => {
                window.iter().fold(inner * results, |cost, axis| cost * axis.size)
            }
            Op::Scan { .. } => inner * results,
            Op::Scatter { .. } => inner * operand(node.operands.len() - 1).count(),
            Op::Sort { axis, .. } => inner * results * log_of(operand(0).dims[*axis]),
            Op::Fft { lengths, .. } => Cost::FLOP * 5 * results * log_of(lengths.iter().product()),
            op => inner * ForEach::of(op).map_or(1, |each| each.count),
        }
    }
}

fn is_transcendental(op: &Op) -> bool {
    use UnaryOp::*;
    matches!(
        op,
        Op::Binary(BinaryOp::Atan2 | BinaryOp::Power)
            | Op::Unary(
                Cbrt | Cos
                    | Erf
                    | Exp
                    | Exp2
                    | Expm1
                    | Log
                    | Log1p
                    | Log2
                    | Logistic
                    | Rsqrt
                    | Sin
                    | Sqrt
                    | Tan
                    | Tanh
            )
    )
}
