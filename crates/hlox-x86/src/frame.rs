//! The stack frame, and the code that builds and removes it.
//!
//! From the stack pointer, which is aligned to 64, upwards: locals, spill slots, and the stack pointer
//! to restore. Keeping that in the frame leaves `rbp` free for allocation.

use hlox_codegen::{Error, FRAME_ALIGNMENT as ALIGNMENT, FrameSize, PROBE_STEP};
use iced_x86::{Code, Instruction, MemoryOperand, Register};
use regalloc2::{Output, SpillSlot};
use smallvec::SmallVec;

use crate::assembler::Assembler;
use crate::machine::Program;
use crate::opcodes::{Flag, Size};
use crate::registers::CALLEE_SAVED;

const PAGE: i32 = PROBE_STEP as i32;

pub struct Frame {
    saved: SmallVec<[Register; 6]>,
    size: FrameSize,
    /// Where the old stack pointer is kept, unless the function needs no stack.
    link: Option<i32>,
    dirties_upper_halves: bool,
}

fn stack(offset: i32) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RSP, offset.into())
}

impl Frame {
    pub fn new(program: &Program, allocation: &Output) -> Result<Self, Error> {
        let size = FrameSize::of(program, allocation)?;
        let saved = CALLEE_SAVED.into_iter().filter(|&reg| size.used.contains(reg));
        Ok(Self {
            saved: saved.map(|reg| Register::RAX + reg.hw_enc() as u32).collect(),
            link: (size.bytes > 0 || size.has_calls).then_some(size.bytes as i32),
            size,
            dirties_upper_halves: program.widest > Size::Xmm,
        })
    }

    pub fn slot(&self, slot: SpillSlot) -> MemoryOperand {
        stack(self.size.offset(slot))
    }

    pub fn enter(&self, assembler: &mut Assembler) {
        for &register in &self.saved {
            assembler.add(Instruction::with1(Code::Push_r64, register));
        }
        let Some(link) = self.link else { return };
        let size = link + 8;
        assembler.add(Instruction::with2(Code::Mov_r64_rm64, Register::RAX, Register::RSP));
        if size + 2 * ALIGNMENT as i32 > PAGE {
            probe(assembler, size + ALIGNMENT as i32);
        }
        let bottom = MemoryOperand::with_base_displ(Register::RAX, (-size).into());
        assembler.add(Instruction::with2(Code::Lea_r64_m, Register::RSP, bottom));
        assembler.add(Instruction::with2(Code::And_rm64_imm8, Register::RSP, -(ALIGNMENT as i32)));
        assembler.add(Instruction::with2(Code::Mov_rm64_r64, stack(link), Register::RAX));
    }

    pub fn leave(&self, assembler: &mut Assembler) {
        if self.dirties_upper_halves {
            assembler.encode(&Instruction::with(Code::VEX_Vzeroupper));
        }
        if let Some(link) = self.link {
            assembler.add(Instruction::with2(Code::Mov_r64_rm64, Register::RSP, stack(link)));
        }
        for &register in self.saved.iter().rev() {
            assembler.add(Instruction::with1(Code::Pop_r64, register));
        }
        assembler.encode(&Instruction::with(Code::Retnq));
    }
}

/// Touches each page of the next `size` bytes in turn, so that the frame cannot skip a guard page.
fn probe(assembler: &mut Assembler, size: i32) {
    assembler.add(Instruction::with2(Code::Lea_r64_m, Register::R11, stack(-size)));
    let again = assembler.new_label();
    assembler.place(again);
    assembler.add(Instruction::with2(Code::Sub_rm64_imm32, Register::RSP, PAGE));
    assembler.add(Instruction::with2(Code::Test_rm32_r32, stack(0), Register::EAX));
    assembler.add(Instruction::with2(Code::Cmp_r64_rm64, Register::RSP, Register::R11));
    assembler.jump(Some(Flag::Above), again);
}
