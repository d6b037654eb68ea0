//! The stateless `rng` op, whose numbers differ from run to run.

use std::f64::consts::TAU;

use hlox_ir::{ElementType, RngDistribution, Scalar};
use hlox_runtime::{Interruption, check_stop};

use crate::Routine;

pub struct Rng {
    pub distribution: RngDistribution,
    pub element: ElementType,
}

impl Routine for Rng {
    fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Interruption> {
        let [a, b] = [inputs[0], inputs[1]].map(|bytes| {
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
            Scalar::from_bits(self.element, bits & self.element.mask())
        });
        // Forked children inherit the thread's generator.
        let mut source = fastrand::Rng::with_seed(fastrand::u64(..) ^ u64::from(std::process::id()));
        for element in outputs[0].chunks_exact_mut(self.element.bytes()) {
            check_stop()?;
            let bits = self.draw(&mut source, a, b).to_bits(self.element);
            element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
        }
        Ok(())
    }
}

impl Rng {
    /// Uniform numbers lie in `[a, b)`; an empty interval gives `a`.
    fn draw(&self, source: &mut fastrand::Rng, a: Scalar, b: Scalar) -> Scalar {
        match (self.distribution, a, b) {
            (RngDistribution::Normal, ..) => {
                let radius = (-2.0 * (1.0 - source.f64()).ln()).sqrt();
                Scalar::Float(a.to_f64() + b.to_f64() * radius * (TAU * source.f64()).cos())
            }
            (_, Scalar::Float(low), Scalar::Float(high)) => {
                let fraction = source.f64();
                let rounded = Scalar::Float(low * (1.0 - fraction) + high * fraction).convert(self.element);
                // What rounds up to the open end wraps around, and so makes up the closed end's share.
                if (low..high).contains(&rounded.to_f64()) { rounded } else { a }
            }
            _ if a.to_i128() < b.to_i128() => Scalar::Integer(source.i128(a.to_i128()..b.to_i128())),
            _ => a,
        }
    }
}
