//! Kernel IR into aarch64 machine code.
