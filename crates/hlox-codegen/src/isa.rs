//! The instruction sets, and which one the processor runs.

use hlox_kernel::Type;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    /// With FMA, F16C, BMI1, BMI2, LZCNT and POPCNT.
    Avx2,
    /// F, VL, DQ, BW and CD.
    Avx512,
    /// Armv8.0-A, which every aarch64 processor has.
    Neon,
}

impl Isa {
    /// Of two that one processor can have, the better comes later.
    pub const ALL: [Isa; 3] = [Isa::Avx2, Isa::Avx512, Isa::Neon];

    /// The one that `HLOX_CPU` names, or else the best that the processor has. Its code can run here.
    pub fn detect() -> Result<Isa, Error> {
        let isa = Self::requested()?;
        if isa.is_available() { Ok(isa) } else { Err(Error::Unavailable(isa.name())) }
    }

    /// As `detect`, for code that is only to be printed: it may be for another processor.
    pub fn requested() -> Result<Isa, Error> {
        let request = std::env::var_os("HLOX_CPU").unwrap_or_default();
        Self::choose(&request.to_string_lossy(), Self::is_available)
    }

    fn choose(request: &str, is_available: impl Fn(Isa) -> bool) -> Result<Isa, Error> {
        let mut all = Self::ALL.into_iter();
        match request {
            "" | "native" => all.rfind(|&isa| is_available(isa)).ok_or(Error::NoAvx2),
            name => all.find(|isa| isa.name() == name).ok_or_else(|| Error::UnknownCpu(name.into())),
        }
    }

    /// Whether this processor can run the instruction set.
    pub fn is_available(self) -> bool {
        match self {
            Isa::Avx2 => x86_has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt"),
            Isa::Avx512 => {
                Isa::Avx2.is_available()
                    && x86_has!("avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd")
            }
            Isa::Neon => cfg!(target_arch = "aarch64"),
        }
    }

    /// The name that `HLOX_CPU` takes.
    pub fn name(self) -> &'static str {
        match self {
            Isa::Avx2 => "avx2",
            Isa::Avx512 => "avx512",
            Isa::Neon => "neon",
        }
    }

    /// Whether code may use `Op::PairFma`, which this processor must have beyond the set itself.
    pub fn multiplies_pairs(self) -> bool {
        self == Isa::Avx512 && x86_has!("avx512bf16")
    }

    pub fn vector_bytes(self) -> usize {
        match self {
            Isa::Neon => 16,
            Isa::Avx2 => 32,
            Isa::Avx512 => 64,
        }
    }

    /// Whether a value of that type fits a register.
    pub fn holds(self, ty: Type) -> bool {
        usize::from(ty.lanes) * ty.kind.bits().max(32) as usize <= 8 * self.vector_bytes()
    }

    pub fn vector_registers(self) -> usize {
        match self {
            Isa::Avx2 => 16,
            Isa::Avx512 | Isa::Neon => 32,
        }
    }
}

#[cfg(target_arch = "x86_64")]
macro_rules! x86_has {
    ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! x86_has {
    ($($feature:tt),*) => {
        cfg!(target_arch = "x86_64")
    };
}

use x86_has;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_overrides_the_best_available() {
        let x86 = |isa| isa != Isa::Neon;
        assert_eq!(Isa::choose("", x86), Ok(Isa::Avx512));
        assert_eq!(Isa::choose("avx2", x86), Ok(Isa::Avx2));
        assert_eq!(Isa::choose("native", |isa| isa == Isa::Neon), Ok(Isa::Neon));
        assert_eq!(Isa::choose("sse", x86), Err(Error::UnknownCpu("sse".into())));
        assert_eq!(Isa::choose("", |_| false), Err(Error::NoAvx2));
    }
}
