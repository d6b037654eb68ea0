//! One libFuzzer binary for all readers. `HLOX_FUZZ` names the target's folder, which `fuzz.py` fills.
//!
//! libFuzzer's panic hook aborts, so a panic is a finding even where `hlox` would catch it.

#![no_main]

mod container;
mod mutate;
mod targets;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use libfuzzer_sys::{fuzz_mutator, fuzz_target};

struct Target {
    name: &'static str,
    read: fn(&[u8]),
    mutate: fn(&mut Vec<u8>, &mut fastrand::Rng),
    /// Seeds that only hlox itself can write.
    seeds: fn() -> Vec<Vec<u8>>,
}

static TARGETS: [Target; 6] = [
    Target { name: "text", read: targets::program, mutate: mutate::text, seeds: Vec::new },
    Target { name: "bytecode", read: targets::program, mutate: mutate::bytes, seeds: Vec::new },
    Target { name: "hlo", read: targets::program, mutate: mutate::text, seeds: Vec::new },
    Target { name: "npy", read: targets::tensors, mutate: mutate::npy, seeds: Vec::new },
    Target { name: "saved", read: targets::saved, mutate: container::mutate, seeds: targets::saved_seeds },
    Target { name: "plan", read: targets::plan, mutate: container::mutate, seeds: targets::plan_seeds },
];

static FOLDER: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("HLOX_FUZZ").expect("HLOX_FUZZ is set").into());

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    TARGETS.iter().find(|target| FOLDER.ends_with(target.name)).expect("the folder is named for a target")
});

fn write_seeds() {
    let path = |number| FOLDER.join(format!("corpus/own-{number}"));
    if !path(0).exists() {
        (TARGET.seeds)().iter().zip(0..).for_each(|(seed, number)| fs::write(path(number), seed).unwrap());
    }
}

/// Lets libFuzzer's handler save an input that overflows the stack. It keeps the flags that it finds.
#[allow(unsafe_code)]
fn handle_faults_on_another_stack() {
    let memory = vec![0_u8; 1 << 20].leak();
    let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
    // SAFETY: the stack is never freed, and zeros are the default action.
    unsafe {
        libc::sigaltstack(&stack, std::ptr::null_mut());
        let action = libc::sigaction { sa_flags: libc::SA_ONSTACK, ..std::mem::zeroed() };
        libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut());
    }
}

fuzz_target!(
    init: {
        handle_faults_on_another_stack();
        write_seeds();
    },
    |input: &[u8]| (TARGET.read)(input)
);

fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut input = buffer[..size].to_vec();
    (TARGET.mutate)(&mut input, &mut fastrand::Rng::with_seed(seed.into()));
    input.truncate(max_size);
    buffer[..input.len()].copy_from_slice(&input);
    input.len()
});
