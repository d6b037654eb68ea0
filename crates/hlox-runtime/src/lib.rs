//! Threads and memory for running programs. This crate knows nothing of tensors.

mod code_memory;
mod float_mode;
mod machine;
mod memory;
mod pool;
mod shared_bytes;
mod transient;

pub use code_memory::{CodeMemory, refetch_instructions};
pub use float_mode::IeeeMode;
pub use machine::{Caches, caches, threads};
pub use memory::{Memory, OutOfMemory};
pub use pool::{parallel_each, parallel_for, parallel_teams, renumber};
pub use shared_bytes::SharedBytes;
pub use transient::{Transient, with_list};
