//! The stack frame, and the code that builds and removes it.
//!
//! Downwards from x29, which points to the frame record: the saved registers, and then the spill slots
//! and locals, above a stack pointer that is aligned to 64. Nothing is ever kept below that.

use hlox_codegen::{Error, FRAME_ALIGNMENT, FrameSize, GENERAL, PROBE_STEP, VECTOR};
use hlox_kernel::{Kind, Type};
use regalloc2::{Output, PReg, SpillSlot};
use smallvec::SmallVec;

use crate::assembler::Assembler;
use crate::fields;
use crate::machine::Arg::{Def, Use};
use crate::machine::{Program, Reg, Sequence};
use crate::opcodes::{self, LDR_D, LDR_X, Opcode, STR_D, STR_X};
use crate::registers::{self, FRAME_POINTER, SAVED_GENERAL, SAVED_VECTORS, SCRATCH, STACK_POINTER, ZERO};

pub struct Frame {
    saved: SmallVec<[PReg; 18]>,
    size: FrameSize,
}

impl Frame {
    pub fn new(program: &Program, allocation: &Output) -> Result<Self, Error> {
        let size = FrameSize::of(program, allocation)?;
        let general = SAVED_GENERAL.map(|number| PReg::new(number, GENERAL));
        let vectors = SAVED_VECTORS.map(|number| PReg::new(number, VECTOR));
        let is_pinned =
            |reg: PReg| reg.class() == VECTOR && registers::is_pinned(reg.hw_enc(), program.pinned);
        let saved = general.chain(vectors).filter(|&reg| size.used.contains(reg) || is_pinned(reg)).collect();
        Ok(Self { saved, size })
    }

    /// A slot's distance from the stack pointer.
    pub fn slot(&self, slot: SpillSlot) -> i64 {
        self.size.offset(slot).into()
    }

    fn is_needed(&self) -> bool {
        self.size.has_calls || self.size.bytes > 0 || !self.saved.is_empty()
    }

    fn saved_bytes(&self) -> i64 {
        8 * self.saved.len().next_multiple_of(2) as i64
    }

    pub fn enter(&self, assembler: &mut Assembler) {
        if !self.is_needed() {
            return;
        }
        assembler.word(opcodes::PUSH_FRAME_RECORD.bits);
        assembler.sequence(|code| code.offset(FRAME_POINTER, STACK_POINTER, 0));
        if !self.saved.is_empty() {
            assembler.sequence(|code| code.offset(STACK_POINTER, STACK_POINTER, -self.saved_bytes()));
            self.move_saved(assembler, [STR_X, STR_D]);
        }
        if self.size.bytes > 0 {
            assembler.sequence(|code| self.reserve(code));
        }
    }

    fn reserve(&self, code: &mut Sequence) {
        let bytes = self.size.bytes;
        if bytes + 2 * FRAME_ALIGNMENT > PROBE_STEP {
            probe(code, (bytes + FRAME_ALIGNMENT).div_ceil(PROBE_STEP));
        }
        code.offset(SCRATCH, FRAME_POINTER, -self.saved_bytes() - i64::from(bytes));
        let mask =
            fields::pattern(u64::from(FRAME_ALIGNMENT).wrapping_neg(), Kind::I64).expect("it is one run");
        code.add(opcodes::AND_IMMEDIATE.at(Type::ADDRESS) | mask, &[Def(STACK_POINTER), Use(SCRATCH)]);
    }

    pub fn leave(&self, assembler: &mut Assembler) {
        if self.is_needed() {
            if !self.saved.is_empty() {
                assembler.sequence(|code| code.offset(STACK_POINTER, FRAME_POINTER, -self.saved_bytes()));
                self.move_saved(assembler, [LDR_X, LDR_D]);
            }
            assembler.sequence(|code| code.offset(STACK_POINTER, FRAME_POINTER, 0));
            assembler.word(opcodes::POP_FRAME_RECORD.bits);
        }
        assembler.word(opcodes::RET.bits);
    }

    fn move_saved(&self, assembler: &mut Assembler, [general, vector]: [Opcode; 2]) {
        for (reg, slot) in self.saved.iter().zip(0..) {
            let opcode = if reg.class() == GENERAL { general } else { vector };
            let data = Use(Reg::Physical(reg.hw_enc() as u8));
            assembler.sequence(|code| code.access(opcode, data, STACK_POINTER, 8 * slot));
        }
    }
}

/// Touches the next `pages` in turn, so that the frame cannot skip a guard page.
fn probe(code: &mut Sequence, pages: u32) {
    code.integer(SCRATCH, pages.into(), Kind::I64);
    let start = code.words.len();
    code.offset(STACK_POINTER, STACK_POINTER, -i64::from(PROBE_STEP));
    code.access(STR_X, Use(ZERO), STACK_POINTER, 0);
    code.offset(SCRATCH, SCRATCH, -1);
    let back = fields::near(start as isize - code.words.len() as isize).expect("the loop is short");
    code.add(opcodes::CBNZ.at(Type::ADDRESS) | back, &[Use(SCRATCH)]);
}
