//! The report behind Python's `hlox.explain`.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::slice;

use hlox::{Compiler, ElementType, Error, Module, Report, TensorView};

use crate::abi::CText;
use crate::{callback, interrupt};

/// Sets `text` to that of a source file, which lives until [`hlox_explain`] returns.
type ReadSource = extern "C" fn(file: *const c_char, text: &mut Option<CText>);
type TakeText = extern "C" fn(text: *const u8, length: usize);

fn report(program: &[u8], arrays: &[&[u8]]) -> Result<Report, Error> {
    let (module, mut arrays) = (Module::parse(program, "the JAX program")?, arrays.iter().copied());
    let signature = module.signature();
    let view = |ty: &hlox::TensorType| {
        let bytes = if ty.element == ElementType::Token { None } else { arrays.next() };
        TensorView::from_bytes(ty.clone(), bytes.unwrap_or_default())
    };
    let inputs = signature.parameters().iter().map(view).collect::<Result<Vec<_>, _>>()?;
    Compiler::new().host_functions(callback::resolve).explain(&module, &inputs)
}

/// The buffers are a program and then its arguments but for tokens. Gives `take` the page and then the
/// summary and returns true, or else gives it an error's message. After Ctrl-C it only returns false.
///
/// # Safety
/// `addresses` and `lengths` must describe `count` buffers, which are at least one and not null.
#[unsafe(no_mangle)]
unsafe extern "C" fn hlox_explain(
    count: usize,
    addresses: *const *const u8,
    lengths: *const usize,
    read_source: ReadSource,
    take: TakeText,
) -> bool {
    // SAFETY: the caller promises both lists and the buffers.
    let buffer =
        |position| unsafe { slice::from_raw_parts(*addresses.add(position), *lengths.add(position)) };
    let buffers: Vec<_> = (0..count).map(buffer).collect();
    let explain = || -> crate::error::Result<()> {
        let mut report = report(buffers[0], &buffers[1..])?;
        interrupt::check()?;
        report.add_sources(|file| {
            let (file, mut text) = (CString::new(file).ok()?, None);
            read_source(file.as_ptr(), &mut text);
            text.map(|text| text.to_string_lossy().into_owned())
        });
        for text in [report.to_html(), report.to_string()] {
            interrupt::check()?;
            take(text.as_ptr(), text.len());
        }
        interrupt::check()
    };
    match interrupt::stoppable(true, || Error::catch_panic(explain)) {
        Some(Ok(())) => true,
        Some(Err(error)) => {
            take(error.message().as_ptr(), error.message().len());
            false
        }
        None => false,
    }
}
