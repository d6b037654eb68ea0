//! Turns an allocated program into code: fills in registers, and encodes moves and jumps.

use hlox_codegen::{
    Arrangement, Code, Error, GENERAL, Isa, Layout, MASK, MachineInst, Site, Step, Symbol, VECTOR,
    register_number as number,
};
use iced_x86::{Code as Encoding, Instruction, OpKind, Register};
use regalloc2::{Allocation, Output, RegClass};

use crate::assembler::Assembler;
use crate::frame::Frame;
use crate::machine::{Action, Field, Inst, Program};
use crate::opcodes::{self, Size};

const LOOP_ALIGNMENT: usize = 32;

pub fn emit(program: &Program, layout: &Layout, allocation: &Output, isa: Isa) -> Result<Code, Error> {
    let arrangement = Arrangement::new(program, layout, allocation);
    let mut emitter = Emitter {
        program,
        arrangement: &arrangement,
        isa,
        frame: Frame::new(program, allocation)?,
        assembler: Assembler::new(layout.nodes.len(), 8 * program.insts.len() + 64),
    };
    emitter.frame.enter(&mut emitter.assembler);
    arrangement.for_each(|step| match step {
        Step::Label { node, starts_hot_loop } => {
            if starts_hot_loop {
                emitter.assembler.align(LOOP_ALIGNMENT);
            }
            emitter.assembler.place(node);
        }
        Step::Move { class, from, to } => emitter.copy(class, from, to),
        Step::Inst(inst, places, site) => emitter.inst(inst, places, site),
    });
    emitter.assembler.finish(isa, program.constants.clone())
}

struct Emitter<'a> {
    program: &'a Program,
    arrangement: &'a Arrangement<'a, Inst>,
    isa: Isa,
    frame: Frame,
    assembler: Assembler,
}

impl Emitter<'_> {
    fn inst(&mut self, inst: &Inst, places: &[Allocation], site: Site) {
        match inst.action {
            Action::Enter => {}
            Action::Plain => match (self.fill(inst, places), inst.symbol) {
                (instruction, Some(symbol)) => self.assembler.encode_with_symbol(&instruction, symbol),
                (instruction, None) => self.assembler.encode(&instruction),
            },
            Action::Indexed => self.indexed(inst, places),
            Action::Call(callee) => self.assembler.call(Symbol::Function(callee)),
            Action::CallIndirect => {
                self.assembler.encode(&Instruction::with(Encoding::VEX_Vzeroupper));
                self.assembler.encode(&self.fill(inst, places));
            }
            Action::Jump => self.jump(self.arrangement.jump(site)),
            Action::Branch(flag) => {
                let (inverts, taken, other) = self.arrangement.branch(site);
                self.assembler.jump(Some(if inverts { flag.inverse() } else { flag }), taken);
                self.jump(other);
            }
            Action::Return => self.frame.leave(&mut self.assembler),
            Action::Trap => self.assembler.encode(&Instruction::with(Encoding::Ud2)),
        }
    }

    fn jump(&mut self, target: Option<usize>) {
        if let Some(target) = target {
            self.assembler.jump(None, target);
        }
    }

    /// The template with its physical registers.
    fn fill(&self, inst: &Inst, places: &[Allocation]) -> Instruction {
        let mut filled = inst.template;
        let mut highest = 0;
        for (field, place) in self.program.fields[inst.operands()].iter().zip(places) {
            let number = number(*place);
            highest = highest.max(number);
            match *field {
                Field::Operand(index) => {
                    let first = filled.op_register(index.into());
                    // AH to BH stand between BL and SPL.
                    let skipped = if first == Register::AL && number >= 4 { 4 } else { 0 };
                    filled.set_op_register(index.into(), first + number + skipped);
                }
                Field::Operands(count) => {
                    let register = filled.op0_register() + number;
                    (0..count).for_each(|index| filled.set_op_register(index.into(), register));
                }
                Field::Base => filled.set_memory_base(Register::RAX + number),
                Field::Index => filled.set_memory_index(filled.memory_index() + number),
                Field::Mask => filled.set_op_mask(Register::K0 + number),
                Field::Implicit => {}
            }
        }
        if highest < 16 && inst.short != Encoding::INVALID {
            filled.set_code(inst.short);
        }
        filled
    }

    fn indexed(&mut self, inst: &Inst, places: &[Allocation]) {
        let instruction = self.fill(inst, places);
        let implicit =
            self.program.fields[inst.operands()].iter().position(|&field| field == Field::Implicit);
        let enabled = implicit.map(|index| number(places[index]));
        if instruction.op0_kind() == OpKind::Register {
            let result = Register::XMM0 + number(places[0]);
            let clear = opcodes::CLEAR.encoding(Size::Xmm, self.isa);
            self.assembler.add(Instruction::with3(clear, result, result, result));
        }
        let (k, ymm) = (instruction.op_mask(), || Register::YMM0 + number(places[places.len() - 1]));
        self.assembler.add(match (self.isa, enabled) {
            (Isa::Avx512, Some(from)) => {
                Instruction::with2(Encoding::VEX_Kmovw_kr_km16, k, Register::K0 + from)
            }
            (Isa::Avx512, None) => {
                Instruction::with3(Encoding::VEX_Kxnorw_kr_kr_kr, k, Register::K0, Register::K0)
            }
            (_, Some(from)) => {
                Instruction::with2(Encoding::VEX_Vmovaps_ymm_ymmm256, ymm(), Register::YMM0 + from)
            }
            (_, None) => Instruction::with3(Encoding::VEX_Vpcmpeqd_ymm_ymm_ymmm256, ymm(), ymm(), ymm()),
        });
        self.assembler.encode(&instruction);
    }

    fn copy(&mut self, class: RegClass, from: Allocation, to: Allocation) {
        let size = self.program.widest;
        let high = [from, to].iter().any(|place| place.is_reg() && number(*place) >= 16);
        let isa = if high || size == Size::Zmm { Isa::Avx512 } else { Isa::Avx2 };
        let (first, load, store) = match class {
            GENERAL => (Register::RAX, Encoding::Mov_r64_rm64, Encoding::Mov_rm64_r64),
            MASK => (Register::K0, Encoding::VEX_Kmovw_kr_km16, Encoding::VEX_Kmovw_m16_kr),
            VECTOR => {
                (size.first(), opcodes::MOVE.encoding(size, isa), opcodes::STORE[0].encoding(size, isa))
            }
        };
        self.assembler.add(match (from.as_stack(), to.as_stack()) {
            (Some(slot), _) => Instruction::with2(load, first + number(to), self.frame.slot(slot)),
            (_, Some(slot)) => Instruction::with2(store, self.frame.slot(slot), first + number(from)),
            _ => Instruction::with2(load, first + number(to), first + number(from)),
        });
    }
}
