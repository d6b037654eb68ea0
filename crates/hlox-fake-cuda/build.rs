//! Gives the library the driver's name, so that once it is loaded, a search for the driver finds it.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcuda.so.1");
    println!("cargo::rerun-if-changed=build.rs");
}
