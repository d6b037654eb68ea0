//! A stand-in for NVIDIA's driver, for tests. It is never shipped.
//!
//! Loaded as `libcuda.so.1`, it has the calls that hlox makes, and interprets PTX on a simulated GPU.
//! It allows only what NVIDIA documents, and does no work until something waits for it, so that a
//! missing dependency shows. `cuGetErrorString` gives the reason for the thread's latest failure.
//!
//! | `HLOX_FAKE_CUDA_…` | Default |
//! |---|---|
//! | `VERSION` | 13000 |
//! | `CAPABILITY` | 90 |
//! | `DEVICES` | 1 |
//! | `MEMORY`, in bytes | 1 GiB |
#![allow(unsafe_code, non_snake_case)]

mod device;
mod driver;
mod graph;
mod module;
mod pool;
mod ptx;
mod stream;
mod work;

/// Makes the stand-in this process's driver. It is for a test that has this crate as a dependency,
/// beside which Cargo then builds the library.
pub fn install() {
    let path = std::env::current_exe().expect("the test has a path").with_file_name("libhlox_fake_cuda.so");
    // SAFETY: the library has no initialisers of its own, and is never unloaded.
    std::mem::forget(unsafe { libloading::Library::new(path) }.expect("the stand-in driver has been built"));
}
