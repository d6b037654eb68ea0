//! Finds NVIDIA's libraries: first in its wheels, and then wherever the system's loader looks.
#![allow(unsafe_code)]

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use crate::device::lock;
use crate::driver;
use crate::error::{Error, Result};
use crate::foreign::{Library, cause};

/// The libraries are those of CUDA 13.
const OLDEST_DRIVER: i32 = 13000;
/// Where the wheels put them, inside the package `nvidia`.
const WHEEL_FOLDERS: [&str; 2] = ["cu13/lib", "cudnn/lib"];

static PACKAGES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Has NVIDIA's libraries looked for in `package`, a folder of the Python package `nvidia` that its
/// wheels install, before the system's paths.
pub fn search_wheels_in(package: impl Into<PathBuf>) {
    lock(&PACKAGES).push(package.into());
}

pub(super) fn open(name: &'static str, file: &str) -> Result<libloading::Library> {
    let found = driver::start()?.version;
    if found < OLDEST_DRIVER {
        return Err(Error::OldDriver { found, needed: OLDEST_DRIVER, user: name });
    }
    let in_wheel = lock(&PACKAGES)
        .iter()
        .flat_map(|package| WHEEL_FOLDERS.map(|folder| package.join(folder).join(file)))
        .find(|path| path.exists());
    // SAFETY: the libraries' initialisers ask nothing of the process.
    let opened = unsafe { libloading::Library::new(in_wheel.unwrap_or_else(|| file.into())) };
    opened.map_err(|error| Error::NoLibrary { name, cause: cause(&error) })
}

pub(super) const fn library(
    name: &'static str,
    open: fn() -> Result<libloading::Library>,
    out_of_memory: &'static [i32],
    meaning: fn(i32) -> String,
) -> Library {
    let remedy = "run `pip install --upgrade 'hlox[cuda]'`";
    Library { name, open, remedy, out_of_memory, meaning, opened: OnceLock::new() }
}

/// The name of whichever of the listed statuses `$status` is.
macro_rules! status_name {
    ($status:expr, $enum:ty: $($name:ident)*) => {
        [$(<$enum>::$name),*]
            .iter()
            .find(|&&known| known as i32 == $status)
            .map_or_else(|| "an error that hlox does not know".to_owned(), |known| format!("{known:?}"))
    };
}

pub(super) use status_name;
