//! Names generated code for Linux's `perf`, if `HLOX_PERF_MAP=1`.

use std::fs::OpenOptions;
use std::io::{self, Write};

use hlox_kernel::FunctionId;
use hlox_native::Image;

pub(crate) fn is_wanted() -> bool {
    std::env::var_os("HLOX_PERF_MAP").is_some_and(|value| value == "1")
}

/// Appends each function's address, size and name to the file where `perf report` looks.
pub(crate) fn announce(image: &Image, names: &[String]) -> io::Result<()> {
    let mut map =
        OpenOptions::new().create(true).append(true).open(format!("/tmp/perf-{}.map", std::process::id()))?;
    let starts: Vec<_> =
        (0..names.len() as u32).map(|number| image.address(FunctionId::from_u32(number)).addr()).collect();
    let ends = starts.iter().skip(1).copied().chain([starts[0] + image.size()]);
    starts
        .iter()
        .zip(ends)
        .zip(names)
        .try_for_each(|((start, end), name)| writeln!(map, "{start:x} {:x} {name}", end - start))
}
