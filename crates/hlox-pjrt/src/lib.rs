//! The PJRT plugin through which JAX uses hlox.
//!
//! [`abi`] declares the C interface in types that are safe to use, and each other module answers
//! the calls about one kind of object. On the CPU all work is done inside the call that asks for it,
//! so buffers are ready from birth and errors are returned at once. [`cuda`] only queues a GPU's.
//!
//! A Python function that is called from here answers through a pointer. A signal handler can raise as
//! the function is entered, before any `try`, and ctypes then returns whatever was on the stack.

mod abi;
mod analysis;
mod assignment;
mod buffer;
mod callback;
mod client;
mod command;
mod compile;
mod cuda;
mod device;
mod element;
mod error;
mod event;
mod executable;
mod execute;
mod explain;
mod federated;
mod interrupt;
mod layout;
mod lendable;
mod protobuf;
mod serialized;
mod shard;
mod sharded;
mod strided;
mod transfer;
mod versions;

use abi::Table;

fn table() -> Table {
    let mut table = Table::new();
    error::install(&mut table);
    event::install(&mut table);
    versions::install(&mut table);
    client::install(&mut table);
    device::install(&mut table);
    buffer::install(&mut table);
    transfer::install(&mut table);
    compile::install(&mut table);
    executable::install(&mut table);
    analysis::install(&mut table);
    execute::install(&mut table);
    layout::install(&mut table);
    sharded::install(&mut table);
    cuda::install(&mut table);
    table
}
