//! Why code could not be made.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "hlox cannot run on this processor: on x86-64 it needs AVX2, FMA, F16C, BMI1, BMI2, LZCNT and POPCNT"
    )]
    NoAvx2,
    #[error("HLOX_CPU is {0}, but this processor lacks that instruction set")]
    Unavailable(&'static str),
    #[error("HLOX_CPU is {0:?}; it must be avx2, avx512, neon or native")]
    UnknownCpu(String),
    #[error("the {0} is too large for machine code")]
    TooLarge(&'static str),
    #[error("cannot map memory for machine code: {0}")]
    Map(String),
    /// The function breaks a rule of the kernel IR, or a generator has a fault.
    #[error("internal error in code generation: {0}")]
    Internal(String),
}
