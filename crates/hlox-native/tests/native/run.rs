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
    unsafe { enter(image.address(FunctionId::from_u32(0)), memory.as_mut_ptr()) }
}

#[cfg(not(target_arch = "aarch64"))]
unsafe fn enter(entry: *const u8, argument: *mut u8) -> u64 {
    // SAFETY: the caller vouches for the function.
    unsafe { std::mem::transmute::<*const u8, extern "C" fn(*mut u8) -> u64>(entry)(argument) }
}

/// Also checks that the function keeps the registers that a callee must, as far as Rust may name them.
#[cfg(target_arch = "aarch64")]
unsafe fn enter(entry: *const u8, argument: *mut u8) -> u64 {
    let before: [u64; 17] = std::array::from_fn(|index| 0x0101_0101_0101_0101 * (index as u64 + 1));
    let (mut kept, mut result) = (before, argument as u64);
    // SAFETY: the caller vouches for the function, and all that it may change is declared.
    unsafe {
        std::arch::asm!(
            "blr {entry}", entry = in(reg) entry, inout("x0") result,
            inout("x20") kept[0], inout("x21") kept[1], inout("x22") kept[2], inout("x23") kept[3],
            inout("x24") kept[4], inout("x25") kept[5], inout("x26") kept[6], inout("x27") kept[7],
            inout("x28") kept[8], inout("d8") kept[9], inout("d9") kept[10], inout("d10") kept[11],
            inout("d11") kept[12], inout("d12") kept[13], inout("d13") kept[14], inout("d14") kept[15],
            inout("d15") kept[16], clobber_abi("C"),
        );
    }
    assert_eq!(kept, before, "a callee-saved register changed");
    result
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
