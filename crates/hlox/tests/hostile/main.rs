//! Input that is damaged, past a limit, or small but of vast meaning. The process has little memory and time.

mod findings;
mod limits;
mod saved;

use hlox::{Compiler, Error, Module, Stage};

/// Unlike a cap on address space, this one leaves out what each thread's allocator only reserves.
#[allow(unsafe_code)]
fn cap_resources() {
    for (resource, most) in [(libc::RLIMIT_DATA, 1 << 30), (libc::RLIMIT_CPU, 600)] {
        // SAFETY: the call only reads the limit.
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) };
    }
}

fn parse(source: impl AsRef<[u8]>) -> Result<Module, Error> {
    cap_resources();
    Module::parse(source, "hostile")
}

/// For both kinds of processor.
fn compile(module: &Module) -> Result<(), Error> {
    Compiler::new().compile(module)?.write(&mut std::io::sink(), &[]).unwrap();
    Compiler::new().emit(module, Stage::Ptx(90)).map(drop)
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, impl ToString>, cause: &str) {
    let message = outcome.err().expect("it was accepted").to_string();
    assert!(message.contains(cause) && !message.contains("internal error"), "{message:.300}");
}
