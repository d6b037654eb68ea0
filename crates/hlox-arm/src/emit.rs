//! Turns an allocated program into code: fills in registers, and encodes moves and jumps.

use hlox_codegen::{Arrangement, Code, Error, GENERAL, Layout, Site, Step, Symbol, register_number};
use hlox_kernel::Type;
use regalloc2::{Allocation, Output, RegClass};

use crate::assembler::{Assembler, Reach};
use crate::frame::Frame;
use crate::machine::Arg::{Absent, Def, Use};
use crate::machine::{Action, Inst, Program, Reg, WHOLE};
use crate::opcodes::{self, LDR_Q, LDR_X, STR_Q, STR_X};
use crate::registers::STACK_POINTER;

const LOOP_ALIGNMENT: usize = 16;

pub fn emit(program: &Program, layout: &Layout, allocation: &Output) -> Result<Code, Error> {
    let (arrangement, frame) =
        (Arrangement::new(program, layout, allocation), Frame::new(program, allocation)?);
    let attempt = |reach| {
        let assembler = Assembler::new(reach, layout.nodes.len(), 2 * program.insts.len() + 32);
        let mut emitter = Emitter { arrangement: &arrangement, frame: &frame, assembler };
        frame.enter(&mut emitter.assembler);
        arrangement.for_each(|step| emitter.step(step));
        emitter.assembler.finish(&program.constants)
    };
    attempt(Reach::Near).or_else(|| attempt(Reach::Far)).ok_or(Error::TooLarge("function"))
}

struct Emitter<'a> {
    arrangement: &'a Arrangement<'a, Inst>,
    frame: &'a Frame,
    assembler: Assembler,
}

impl Emitter<'_> {
    fn step(&mut self, step: Step<Inst>) {
        match step {
            Step::Label { node, starts_hot_loop } => {
                if starts_hot_loop {
                    self.assembler.align(LOOP_ALIGNMENT);
                }
                self.assembler.place(node);
            }
            Step::Move { class, from, to } => self.copy(class, from, to),
            Step::Inst(inst, places, site) => self.inst(inst, places, site),
        }
    }

    fn inst(&mut self, inst: &Inst, places: &[Allocation], site: Site) {
        let assembler = &mut self.assembler;
        match inst.action {
            Action::Plain | Action::CallIndirect => assembler.fill(&inst.words, places),
            Action::Literal(index) => assembler.literal(inst.words[0].fill(places), index),
            Action::AddressOf(id) => assembler.address_of(inst.words[0].fill(places), Symbol::Function(id)),
            Action::Call(callee) => assembler.call(Symbol::Function(callee)),
            Action::Jump => self.arrangement.jump(site).into_iter().for_each(|label| assembler.jump(label)),
            Action::Branch(flag) => {
                let (inverts, taken, other) = self.arrangement.branch(site);
                assembler.branch(if inverts { flag.inverse() } else { flag }, taken);
                other.into_iter().for_each(|label| assembler.jump(label));
            }
            Action::Return => self.frame.leave(assembler),
            Action::Trap => assembler.word(opcodes::BRK.bits),
        }
    }

    fn copy(&mut self, class: RegClass, from: Allocation, to: Allocation) {
        let reg = |place| Reg::Physical(register_number(place) as u8);
        let (load, store) = if class == GENERAL { (LDR_X, STR_X) } else { (LDR_Q, STR_Q) };
        self.assembler.sequence(|code| match (from.as_stack(), to.as_stack()) {
            (Some(slot), _) => code.access(load, Def(reg(to)), STACK_POINTER, self.frame.slot(slot)),
            (_, Some(slot)) => code.access(store, Use(reg(from)), STACK_POINTER, self.frame.slot(slot)),
            _ if class == GENERAL => {
                code.add(opcodes::MOV.at(Type::ADDRESS), &[Def(reg(to)), Absent, Use(reg(from))])
            }
            _ => code.add(opcodes::VMOV.at(WHOLE), &[Def(reg(to)), Use(reg(from)), Use(reg(from))]),
        });
    }
}
