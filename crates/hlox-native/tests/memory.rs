//! A thread does not keep the memory that it needed for a large function.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use hlox_kernel::{Builder, Terminator};
use hlox_native::Isa;

struct Counted;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counted {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counted = Counted;

#[test]
fn a_large_function_leaves_no_buffers_behind() {
    let (mut b, parameters) = Builder::new(1);
    let result = (0..20_000).fold(parameters[0], |x, _| b.multiply(x, x));
    b.terminate(Terminator::Return(result));
    let function = b.finish();
    for isa in Isa::ALL {
        let before = HELD.get();
        hlox_native::compile(&function, isa).unwrap();
        let kept = HELD.get() - before;
        assert!(kept < 1 << 20, "{} keeps {kept} bytes", isa.name());
    }
}
