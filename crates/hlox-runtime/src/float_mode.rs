//! The floating-point control state, which another library in the process may have changed.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::LazyLock;

/// While it lives, this thread rounds to nearest and traps nothing, and so do the threads that share
/// its loops. Dropping it restores the earlier state.
#[must_use]
pub struct IeeeMode {
    /// `None` if the state was right already.
    earlier: Option<register::Word>,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl IeeeMode {
    /// For running a program: keeps subnormals, or flushes them if `HLOX_FLUSH_SUBNORMALS=1`.
    pub fn enter() -> Self {
        static WANTED: LazyLock<Control> = LazyLock::new(|| {
            let flush = std::env::var_os("HLOX_FLUSH_SUBNORMALS").is_some_and(|value| value == "1");
            Control(register::IEEE | if flush { register::FLUSH } else { 0 })
        });
        WANTED.impose()
    }

    /// For compiling a program: always keeps subnormals, whose bits may be a constant's.
    pub fn exact() -> Self {
        Control(register::IEEE).impose()
    }
}

/// How a thread rounds, traps and flushes.
#[derive(Clone, Copy)]
pub(crate) struct Control(register::Word);

impl Control {
    pub(crate) fn current() -> Self {
        Self(register::read() & register::CONTROL)
    }

    pub(crate) fn impose(self) -> IeeeMode {
        let earlier = Some(register::read()).filter(|state| state & register::CONTROL != self.0);
        if let Some(state) = earlier {
            register::write(state & !register::CONTROL | self.0);
        }
        IeeeMode { earlier, stays_on_its_thread: PhantomData }
    }
}

impl Drop for IeeeMode {
    fn drop(&mut self) {
        if let Some(state) = self.earlier {
            register::write(state);
        }
    }
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("hlox generates code only for x86-64 and aarch64 processors");

/// MXCSR.
#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub type Word = u32;
    pub const CONTROL: Word = 0xffc0;
    pub const IEEE: Word = 0x1f80;
    pub const FLUSH: Word = 0x8040;

    pub fn read() -> Word {
        let mut state = 0;
        // SAFETY: stores four bytes to a local of that size.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut state, options(nostack, preserves_flags)) };
        state
    }

    pub fn write(state: Word) {
        // SAFETY: callers change only defined bits of a state that they read.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &state, options(nostack)) };
    }
}

/// FPCR.
#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub type Word = u64;
    pub const CONTROL: Word = 0x07c8_9f07;
    pub const IEEE: Word = 0;
    pub const FLUSH: Word = 1 << 24;

    pub fn read() -> Word {
        let state;
        // SAFETY: reads a register that user code may read.
        unsafe { asm!("mrs {}, fpcr", out(reg) state, options(nostack, preserves_flags)) };
        state
    }

    pub fn write(state: Word) {
        // SAFETY: callers change only defined bits of a state that they read.
        unsafe { asm!("msr fpcr, {}", in(reg) state, options(nostack)) };
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn keeps_subnormals_and_restores_a_flushing_caller() {
        let subnormal_bits = || black_box(black_box(f32::MIN_POSITIVE) * black_box(0.5)).to_bits();
        register::write(register::read() | register::FLUSH);
        assert_eq!(subnormal_bits(), 0);
        let mode = IeeeMode::enter();
        assert_eq!(subnormal_bits(), 1 << 22);
        drop(mode);
        assert_eq!(subnormal_bits(), 0);
    }
}
