//! Stand-ins for NVIDIA's libraries, for tests on the stand-in driver. They are never shipped.
//!
//! One library has the calls that hlox makes of all five. Each does naively what NVIDIA documents,
//! refuses what it forbids, and spoils whatever it says may be overwritten. The declarations are
//! written from the headers, and not taken from cudarc, so that the two check each other.
#![allow(unsafe_code, non_snake_case)]
#![allow(clippy::too_many_arguments, reason = "the signatures are NVIDIA's")]

mod convolution;
mod device;
mod fft;
mod linalg;
mod matmul;

use std::path::PathBuf;
use std::{fs, io};

/// Gives a folder that is laid out as NVIDIA's wheels do their package `nvidia`. It is for a test that
/// has this crate as a dependency, beside which Cargo then builds the library.
pub fn install() -> io::Result<PathBuf> {
    let test = std::env::current_exe()?;
    let (library, package) =
        (test.with_file_name("libhlox_fake_libraries.so"), test.with_file_name("nvidia"));
    for file in include_str!("files.txt").lines().map(|file| package.join(file)) {
        fs::create_dir_all(file.parent().unwrap_or(&package))?;
        std::os::unix::fs::symlink(&library, &file)
            .or_else(|error| if file.exists() { Ok(()) } else { Err(error) })?;
    }
    Ok(package)
}
