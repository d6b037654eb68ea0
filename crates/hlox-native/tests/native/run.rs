//! Runs machine code.

#![allow(unsafe_code)]

use hlox_kernel::{Function, FunctionId, Interpreter};
use hlox_native::{Image, Isa};

/// Those that this processor can run.
pub fn isas() -> impl Iterator<Item = Isa> {
    Isa::ALL.into_iter().filter(|isa| isa.is_available())
}

pub fn image(functions: &[Function], isa: Isa) -> Image {
    let compile = |function: &Function| {
        hlox_kernel::verify(function).unwrap_or_else(|error| panic!("{error}\n{function}"));
        hlox_native::compile(function, isa).unwrap_or_else(|error| panic!("{isa:?}: {error}\n{function}"))
    };
    hlox_native::link(&functions.iter().map(compile).collect::<Vec<_>>()).unwrap()
}

/// Calls the first function, which may access only what `memory` points into.
pub fn call(image: &Image, memory: &mut [u8]) -> u64 {
    // SAFETY: the tests compile for available instruction sets, and their functions take one address.
    unsafe {
        let entry: extern "C" fn(*mut u8) -> u64 =
            std::mem::transmute(image.address(FunctionId::from_u32(0)));
        entry(memory.as_mut_ptr())
    }
}

/// Checks that the first function returns what the interpreter does, and leaves the same `memory`.
pub fn check(functions: &[Function], isa: Isa, memory: &mut [u8], label: &str) {
    let image = image(functions, isa);
    let mut interpreter = Interpreter::new(functions);
    let address = interpreter.allocate(&*memory);
    let expected = interpreter.call(FunctionId::from_u32(0), &[address]).unwrap();
    let result = call(&image, memory);
    let difference = memory.iter().zip(interpreter.buffer(address)).position(|(got, wanted)| got != wanted);
    assert!(
        (result, difference) == (expected, None),
        "{label} on {isa:?}: returned {result:#x} for {expected:#x}; first wrong byte: {difference:?}\n{}\n{}",
        functions[0],
        hlox_native::disassemble(&hlox_native::compile(&functions[0], isa).unwrap()),
    );
}

/// Gives `test` a page that lies between two inaccessible ones.
pub fn with_guarded_page(test: impl FnOnce(&mut [u8])) {
    /// A multiple of every page size in use.
    const PAGE: usize = 1 << 16;
    let mut pages = memmap2::MmapMut::map_anon(3 * PAGE).unwrap();
    let start = pages.as_mut_ptr();
    // SAFETY: all three pages belong to the mapping, and only the middle one is borrowed.
    unsafe {
        for guard in [0, 2 * PAGE] {
            assert_eq!(libc::mprotect(start.add(guard).cast(), PAGE, libc::PROT_NONE), 0);
        }
        test(std::slice::from_raw_parts_mut(start.add(PAGE), PAGE));
    }
}
