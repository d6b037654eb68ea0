//! Words into bytes, with labels, constants and relocations.

use hlox_codegen::{Code, Constant, Isa, Reference, Relocation, Symbol};
use hlox_kernel::Type;
use regalloc2::Allocation;
use smallvec::SmallVec;

use crate::fields::{self, Flag};
use crate::machine::{Sequence, Word};
use crate::opcodes::{self, Opcode};

const WORD_BYTES: usize = 4;
const CONSTANT_WORDS: usize = 4;
/// The fields `d` and `n` with the first scratch register in them.
const SCRATCH_D: u32 = 16;
const SCRATCH_N: u32 = 16 << 5;

/// How far a function's own references go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// One megabyte, in one instruction. The constants follow the function.
    Near,
    /// Throughout the image, where the linker places the constants.
    Far,
}

enum Target {
    Jump(usize),
    Branch(usize),
    Literal(u32),
}

pub struct Assembler {
    reach: Reach,
    words: Vec<u32>,
    labels: Vec<usize>,
    /// The words that lack their distances.
    pending: Vec<(usize, Target)>,
    relocations: Vec<Relocation>,
    /// The last word, if it may still be joined with the next one.
    joinable: Option<u32>,
    /// The word that put an address in the scratch register, while it would put the same there again.
    rebased: Option<u32>,
}

impl Assembler {
    pub fn new(reach: Reach, labels: usize, capacity: usize) -> Self {
        let (words, labels) = (Vec::with_capacity(capacity), vec![0; labels]);
        Self {
            reach,
            words,
            labels,
            pending: Vec::new(),
            relocations: Vec::new(),
            joinable: None,
            rebased: None,
        }
    }

    pub fn word(&mut self, word: u32) {
        self.words.push(word);
        (self.joinable, self.rebased) = (None, None);
    }

    /// Adds the words of one sequence, whose operands are in `places`.
    pub fn fill(&mut self, words: &[Word], places: &[Allocation]) {
        let words: SmallVec<[u32; 8]> = words.iter().map(|word| word.fill(places)).collect();
        match *words {
            [word] => self.join(word),
            [rebase, access] if is_rebase(rebase) && is_vector_access(access) => {
                if self.rebased != Some(rebase) {
                    self.word(rebase);
                }
                self.join(access);
                self.rebased = Some(rebase);
            }
            _ => words.iter().for_each(|&word| self.word(word)),
        }
    }

    /// Adds a word. A load or store becomes a pair with the last one if it can.
    fn join(&mut self, word: u32) {
        self.rebased = None;
        match self.joinable.and_then(|earlier| pair(earlier, word)) {
            Some(both) => {
                self.words.pop();
                self.word(both);
            }
            None => {
                self.words.push(word);
                self.joinable = Some(word);
            }
        }
    }

    /// Adds a sequence on physical registers.
    pub fn sequence(&mut self, build: impl FnOnce(&mut Sequence)) {
        let mut sequence = Sequence::default();
        build(&mut sequence);
        self.fill(&sequence.words, &[]);
    }

    pub fn place(&mut self, label: usize) {
        self.labels[label] = self.words.len();
        (self.joinable, self.rebased) = (None, None);
    }

    pub fn align(&mut self, bytes: usize) {
        while !(self.words.len() * WORD_BYTES).is_multiple_of(bytes) {
            self.word(opcodes::NOP.bits);
        }
    }

    fn refer(&mut self, word: u32, target: Target) {
        self.pending.push((self.words.len(), target));
        self.word(word);
    }

    pub fn jump(&mut self, label: usize) {
        self.refer(opcodes::B.bits, Target::Jump(label));
    }

    pub fn branch(&mut self, flag: Flag, label: usize) {
        if self.reach == Reach::Near {
            return self.refer(opcodes::B_IF.bits | flag.0, Target::Branch(label));
        }
        self.word(opcodes::B_IF.bits | flag.inverse().0 | fields::near(2).expect("it is near"));
        self.jump(label);
    }

    fn relocate(&mut self, reference: Reference, symbol: Symbol) {
        self.relocations.push(Relocation {
            field: (self.words.len() * WORD_BYTES) as u32,
            reference,
            symbol,
        });
    }

    pub fn call(&mut self, callee: Symbol) {
        self.relocate(Reference::Call, callee);
        self.word(opcodes::BL.bits);
    }

    pub fn address_of(&mut self, register: u32, symbol: Symbol) {
        self.relocate(Reference::PageAndOffset, symbol);
        self.word(opcodes::ADRP.bits | register);
        self.word(opcodes::ADD_IMMEDIATE.at(Type::ADDRESS) | register << 5 | register);
    }

    /// Loads a constant of 16 bytes.
    pub fn literal(&mut self, register: u32, index: u32) {
        if self.reach == Reach::Near {
            return self.refer(opcodes::LDR_LITERAL.bits | register, Target::Literal(index));
        }
        self.address_of(SCRATCH_D, Symbol::Constant(index));
        self.word(opcodes::LDR_Q.bits | SCALED_OFFSET | SCRATCH_N | register);
    }

    /// The code, unless something is out of reach.
    pub fn finish(mut self, constants: &[Constant]) -> Option<Code> {
        let pool = self.words.len().next_multiple_of(CONSTANT_WORDS);
        for (at, target) in self.pending {
            let distance = |to: usize| to as isize - at as isize;
            self.words[at] |= match target {
                Target::Jump(label) => fields::far(distance(self.labels[label]))?,
                Target::Branch(label) => fields::near(distance(self.labels[label]))?,
                Target::Literal(index) => fields::near(distance(pool + CONSTANT_WORDS * index as usize))?,
            };
        }
        let mut bytes: Vec<u8> = self.words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let (instruction_bytes, mut constants) = (bytes.len(), constants.to_vec());
        if self.reach == Reach::Near {
            bytes.resize(pool * WORD_BYTES, 0);
            bytes.extend(constants.drain(..).flatten());
        }
        Some(Code { isa: Isa::Neon, bytes, instruction_bytes, relocations: self.relocations, constants })
    }
}

/// The addressing mode whose offset counts in the size of the access.
const SCALED_OFFSET: u32 = 1 << 24;

/// Whether `word` adds a constant to, or takes one from, another register into the scratch register.
fn is_rebase(word: u32) -> bool {
    word & 0xbf80_001f == opcodes::ADD_IMMEDIATE.at(Type::ADDRESS) | SCRATCH_D && word & 31 << 5 != SCRATCH_N
}

/// Whether `word` loads or stores a vector register at a scaled offset, which changes no address.
fn is_vector_access(word: u32) -> bool {
    word & 0x3f00_0000 == opcodes::STR_B.bits | SCALED_OFFSET
}

/// One word that does the accesses `first` and `second`, if the second follows the first in memory.
fn pair(first: u32, second: u32) -> Option<u32> {
    use opcodes::{LDP_D, LDP_Q, LDP_X, LDR_D, LDR_Q, LDR_X, STP_D, STP_Q, STP_X, STR_D, STR_Q, STR_X};
    const PAIRS: [(Opcode, Opcode); 6] =
        [(LDR_Q, LDP_Q), (STR_Q, STP_Q), (LDR_D, LDP_D), (STR_D, STP_D), (LDR_X, LDP_X), (STR_X, STP_X)];
    let (register, base, units) = (first & 31, first >> 5 & 31, first >> 10 & 0xfff);
    let follows = second >> 5 == (first >> 5) + (1 << 5) && units < 64;
    let (single, both) =
        PAIRS.iter().find(|(single, _)| follows && first >> 22 << 22 == single.bits | SCALED_OFFSET)?;
    let overwrites_base = single.bits == LDR_X.bits && register == base;
    (register != second & 31 && !overwrites_base)
        .then_some(both.bits | units << 15 | (second & 31) << 10 | base << 5 | register)
}
