//! Random programs for differential tests, and the shrinking of those that fail.
//!
//! A [`Sample`] is a program with inputs, built so that every correct implementation gives the same
//! results: no tolerance hides a fault, and no reordered sum raises a false alarm. [`search`] tries
//! an implementation on a range of seeds against the interpreter.

pub mod federated;
mod generate;
mod guard;
mod isolate;
mod rebuild;
mod sample;
mod search;
mod shrink;

pub use guard::GuardedBytes;
pub use isolate::isolated;
pub use sample::Sample;
pub use search::search;
pub use shrink::shrink;
