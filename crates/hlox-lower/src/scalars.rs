//! The stack slots of a driver's scalars.
//!
//! A slot that one scalar has to itself can become a register, whatever happens to the others. But a frame
//! must not grow with the program, so after the first few thousand, procedures that follow each other share.

use hlox_kernel::{Builder, Local, Op, Type, Value};

const MAX_PRIVATE: usize = 4096;

#[derive(Default)]
pub(crate) struct Scalars {
    private: usize,
    shared: Vec<Local>,
    /// How many of the shared slots are in use. Setting it back frees those that were taken since.
    pub taken: usize,
}

impl Scalars {
    /// The address of a slot.
    pub fn take(&mut self, b: &mut Builder) -> Value {
        const BYTES: u32 = hlox_plan::SCALAR_BYTES as u32;
        if self.private < MAX_PRIVATE {
            self.private += 1;
            return b.local(BYTES);
        }
        self.taken += 1;
        if let Some(&local) = self.shared.get(self.taken - 1) {
            return b.inst(Op::LocalAddress(local), &[], Type::ADDRESS);
        }
        self.shared.push(b.locals.next_key());
        b.local(BYTES)
    }
}
