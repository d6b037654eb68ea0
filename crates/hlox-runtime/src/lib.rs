//! Threads and memory for running programs. This crate knows nothing of tensors.

mod code_memory;
mod each;
mod float_mode;
mod machine;
mod memory;
mod pool;
mod shared_bytes;
mod stop;
mod transient;

pub use code_memory::{CodeMemory, refetch_instructions};
pub use each::{parallel_each, try_each};
pub use float_mode::IeeeMode;
pub use machine::{Caches, caches, threads};
pub use memory::{Memory, OutOfMemory};
pub use pool::{parallel_for, parallel_teams, renumber};
pub use shared_bytes::SharedBytes;
pub use stop::{
    Interruption, abandonable, check_stop, has_stop_flag, with_current_stop_flag, with_stop_flag,
};
pub use transient::{Scratch, Transient, with_list};
