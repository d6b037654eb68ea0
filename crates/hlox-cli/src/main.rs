//! The `hlox` command.

use std::process::ExitCode;

// With the unwinder linked in, the binary needs no library but the C one.
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
#[allow(unsafe_code)]
#[link(name = "gcc_eh", kind = "static", modifiers = "+whole-archive")]
unsafe extern "C" {}

fn main() -> ExitCode {
    hlox_cli::main(std::env::args_os()).into()
}
