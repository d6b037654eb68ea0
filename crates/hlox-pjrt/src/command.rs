//! The `hlox` command, exported so that a wheel needs only one copy of the compiler.
#![allow(unsafe_code)]

use std::{panic, slice};

use crate::abi::CText;

/// The status of a Rust program that panics.
const PANICKED: u8 = 101;

/// Runs the command line, whose first word is the program's name, and gives its exit status.
///
/// # Safety
/// `words` must point to `count` C strings.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_main(count: usize, words: *const CText) -> u8 {
    // SAFETY: the caller promises the array.
    let words = unsafe { slice::from_raw_parts(words, count) };
    let arguments: Vec<_> = words.iter().map(|word| word.to_os_string()).collect();
    panic::catch_unwind(|| hlox_cli::main(arguments)).unwrap_or(PANICKED)
}
