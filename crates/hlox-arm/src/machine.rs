//! Machine instructions on virtual registers.
//!
//! What the allocator sees as one instruction is a [`Sequence`] of words, each with the operands that
//! go in its register fields. Nothing comes between those words, so they can pass values in the
//! scratch registers and skip each other.

use std::ops::Range;

use hlox_codegen::{MachineInst, Role, register_number};
use hlox_kernel::{FunctionId, Kind, Type};
use regalloc2::{Allocation, Operand, VReg};
use smallvec::SmallVec;

use crate::fields::{self, Flag};
use crate::opcodes::{self, Opcode};
use crate::registers::{SCRATCH, SECOND_SCRATCH, ZERO};

/// The lowest bits of the fields `d`, `n`, `m` and `a`.
const FIELDS: [u32; 4] = [0, 5, 16, 10];

/// A type that fills a vector register.
pub const WHOLE: Type = Type { kind: Kind::I32, lanes: 4 };

pub type Program = hlox_codegen::Program<Inst>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reg {
    Virtual(VReg),
    /// One that the allocator does not have, or has given out already.
    Physical(u8),
}

impl From<VReg> for Reg {
    fn from(vreg: VReg) -> Self {
        Reg::Virtual(vreg)
    }
}

/// What goes in a register field.
#[derive(Clone, Copy)]
pub enum Arg {
    /// A result, which later words of its sequence may read back, but only once the inputs are read.
    Def(Reg),
    /// A result that shares its register with no input.
    EarlyDef(Reg),
    Use(Reg),
    /// A result, and the input that it overwrites.
    Update(Reg, VReg),
    /// The instruction has no such field.
    Absent,
}

#[derive(Clone, Copy)]
pub struct Word {
    bits: u32,
    /// For each field, the position of its operand.
    operands: [Option<u8>; 4],
}

impl Word {
    /// The word with its physical registers.
    pub fn fill(self, places: &[Allocation]) -> u32 {
        let number = |operand: Option<u8>| operand.map_or(0, |at| register_number(places[usize::from(at)]));
        self.operands
            .into_iter()
            .zip(FIELDS)
            .fold(self.bits, |bits, (operand, at)| bits | number(operand) << at)
    }
}

#[derive(Default)]
pub struct Sequence {
    pub words: SmallVec<[Word; 1]>,
    pub operands: SmallVec<[Operand; 4]>,
}

impl Sequence {
    pub fn of(bits: u32, args: &[Arg]) -> Self {
        let mut sequence = Self::default();
        sequence.add(bits, args);
        sequence
    }

    /// Adds a word, with `args` in the fields `d`, `n`, `m` and `a`.
    pub fn add(&mut self, bits: u32, args: &[Arg]) {
        let mut word = Word { bits, operands: [None; 4] };
        for (field, &arg) in args.iter().enumerate() {
            let operand = match arg {
                Arg::Absent => continue,
                Arg::Def(Reg::Virtual(vreg)) => Operand::reg_def(vreg),
                Arg::EarlyDef(Reg::Virtual(vreg)) => Operand::reg_def_at_start(vreg),
                Arg::Use(Reg::Virtual(vreg)) => Operand::reg_use(vreg),
                Arg::Update(Reg::Virtual(vreg), input) => {
                    Operand::reg_reuse_def(vreg, self.position(Operand::reg_use(input)))
                }
                Arg::Def(Reg::Physical(number))
                | Arg::EarlyDef(Reg::Physical(number))
                | Arg::Use(Reg::Physical(number))
                | Arg::Update(Reg::Physical(number), _) => {
                    word.bits |= u32::from(number) << FIELDS[field];
                    continue;
                }
            };
            word.operands[field] = Some(self.position(operand) as u8);
        }
        self.words.push(word);
    }

    fn position(&mut self, operand: Operand) -> usize {
        self.operands.iter().position(|&known| known == operand).unwrap_or_else(|| {
            self.operands.push(operand);
            self.operands.len() - 1
        })
    }

    /// Adds the words of `body`, after a compare-and-branch on `tested` that skips them.
    pub fn unless(&mut self, skip: u32, tested: Reg, body: impl FnOnce(&mut Self)) {
        let branch = self.words.len();
        self.add(skip, &[Arg::Use(tested)]);
        body(self);
        let distance = (self.words.len() - branch) as isize;
        self.words[branch].bits |= fields::near(distance).expect("a sequence is short");
    }

    /// Adds the words of `nonzero` and of `zero`, of which the register `tested` chooses one.
    pub fn either(&mut self, tested: Reg, nonzero: impl FnOnce(&mut Self), zero: impl FnOnce(&mut Self)) {
        let mut jump = 0;
        self.unless(opcodes::CBZ.at(Type::ADDRESS), tested, |code| {
            nonzero(code);
            jump = code.words.len();
            code.add(opcodes::B.bits, &[]);
        });
        zero(self);
        let distance = (self.words.len() - jump) as isize;
        self.words[jump].bits |= fields::far(distance).expect("a sequence is short");
    }

    /// Puts an integer in a general register.
    pub fn integer(&mut self, to: Reg, value: u64, kind: Kind) {
        let ty = Type::scalar(if value >> 32 == 0 { Kind::I32 } else { kind });
        let halfwords =
            || (0..ty.kind.bits() / 16).map(|place| (place, (value >> (16 * place)) as u32 & 0xffff));
        let others = |filler: u32| halfwords().filter(move |&(_, halfword)| halfword != filler);
        let (first, filler) = if others(0xffff).count() < others(0).count() {
            (opcodes::MOVN, 0xffff)
        } else {
            (opcodes::MOVZ, 0)
        };
        if others(filler).count() > 1
            && let Some(pattern) = fields::pattern(value, ty.kind)
        {
            return self.add(opcodes::ORR_IMMEDIATE.at(ty) | pattern, &[Arg::Def(to), Arg::Use(ZERO)]);
        }
        let mut rest = others(filler);
        let (place, halfword) = rest.next().unwrap_or((0, filler));
        self.add(first.at(ty) | place << 21 | (halfword ^ filler) << 5, &[Arg::Def(to)]);
        for (place, halfword) in rest {
            self.add(opcodes::MOVK.at(ty) | place << 21 | halfword << 5, &[Arg::Def(to)]);
        }
    }

    /// `to = base + bytes`. Either may be the stack pointer.
    pub fn offset(&mut self, to: Reg, base: Reg, bytes: i64) {
        let opcode =
            if bytes < 0 { opcodes::SUB_IMMEDIATE } else { opcodes::ADD_IMMEDIATE }.at(Type::ADDRESS);
        let (size, result) = (bytes.unsigned_abs(), Arg::Def(to));
        if let Some(addend) = fields::addend(size) {
            self.add(opcode | addend, &[result, Arg::Use(base)]);
        } else if let [Some(high), Some(low)] = [size & !0xfff, size & 0xfff].map(fields::addend) {
            self.add(opcode | high, &[result, Arg::Use(base)]);
            self.add(opcode | low, &[result, result]);
        } else {
            self.integer(SECOND_SCRATCH, bytes as u64, Kind::I64);
            self.add(opcodes::ADD_TO_ADDRESS.bits, &[result, Arg::Use(base), Arg::Use(SECOND_SCRATCH)]);
        }
    }

    /// A load or store at any distance from `base`.
    pub fn access(&mut self, opcode: Opcode, data: Arg, base: Reg, bytes: i64) {
        if let Some(mode) = fields::displacement(opcode, bytes) {
            return self.add(opcode.bits | mode, &[data, Arg::Use(base)]);
        }
        let low = Some(bytes & 0xfff).filter(|&low| fields::displacement(opcode, low).is_some()).unwrap_or(0);
        self.offset(SCRATCH, base, bytes - low);
        self.access(opcode, data, SCRATCH, low);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Just the words.
    Plain,
    /// Loads a constant into the register of the only word, which has no opcode.
    Literal(u32),
    /// As `Literal`, for the address of a function.
    AddressOf(FunctionId),
    Call(FunctionId),
    /// The words, which make a call.
    CallIndirect,
    Jump,
    /// To the first successor if the flag holds.
    Branch(Flag),
    Return,
    Trap,
}

pub struct Inst {
    pub action: Action,
    pub words: SmallVec<[Word; 1]>,
    operands: Range<u32>,
}

impl Inst {
    /// Adds a sequence to `program`.
    pub fn push(program: &mut Program, action: Action, Sequence { words, operands }: Sequence) {
        let start = program.operands.len() as u32;
        program.operands.extend_from_slice(&operands);
        program.insts.push(Inst { action, words, operands: start..program.operands.len() as u32 });
    }
}

impl MachineInst for Inst {
    fn role(&self) -> Role {
        match self.action {
            Action::Plain | Action::Literal(_) | Action::AddressOf(_) => Role::Plain,
            Action::Call(_) | Action::CallIndirect => Role::Call,
            Action::Jump | Action::Branch(_) => Role::Branch,
            Action::Return | Action::Trap => Role::Exit,
        }
    }

    fn operands(&self) -> Range<usize> {
        self.operands.start as usize..self.operands.end as usize
    }
}
