//! How generated functions are called. All arguments and results are 64-bit words.
//!
//! - A driver is `fn(context, table, arena) -> status`. The table holds the addresses of the
//!   parameters and then of the results. A status other than 0 comes from a host call or a stop.
//! - A kernel or task is `fn(table, begin, end, scratch)`. It covers that range of its units.
//!
//! Code holds no absolute address: whatever it needs from outside, it finds in the context, which
//! starts with the words below.

/// `fn(context, function, table, units, tile)`: calls a kernel or task on every tile, in parallel.
pub const LAUNCH: usize = 0;
/// `fn(context, number, table) -> status`: makes a host call on inputs and then outputs.
pub const HOST_CALL: usize = 1;
/// The table of the program's constants.
pub const CONSTANTS: usize = 2;
/// The calling thread's scratch memory.
pub const SCRATCH: usize = 3;

/// `fn(context, driver, table, entries, count) -> status`: calls a driver `count` times, in parallel.
/// The table has `entries` addresses, of which the last is the arena, and then as many strides. The
/// strides are from call to call, but the arena's is from thread to thread if there are fewer threads.
pub const MAP: usize = 4;

/// The address of a byte that each loop tests. Once it is not 0, the run ends.
pub const STOP: usize = 5;

/// The byte offset of a word in a table or the context.
pub const fn slot(position: usize) -> i32 {
    8 * position as i32
}
