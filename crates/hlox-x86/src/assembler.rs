//! Instructions on physical registers into bytes, with labels and relocations.

use hlox_codegen::{Code, Constant, Error, Isa, Reference, Relocation, Symbol, patch_relative};
use iced_x86::{Encoder, IcedError, Instruction};

use crate::opcodes::Flag;

/// The recommended no-operation instruction of each length.
const NOPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

pub struct Assembler {
    encoder: Encoder,
    length: usize,
    labels: Vec<Option<usize>>,
    /// The end of each 32-bit jump, and its label.
    jumps: Vec<(usize, usize)>,
    relocations: Vec<Relocation>,
    /// The first failure, which `finish` reports.
    error: Option<Error>,
}

impl Assembler {
    /// Labels `0..labels` exist from the start.
    pub fn new(labels: usize, capacity: usize) -> Self {
        let mut encoder = Encoder::new(64);
        encoder.set_buffer(Vec::with_capacity(capacity));
        let labels = vec![None; labels];
        Self { encoder, length: 0, labels, jumps: Vec::new(), relocations: Vec::new(), error: None }
    }

    pub fn encode(&mut self, instruction: &Instruction) {
        match self.encoder.encode(instruction, 0) {
            Ok(length) => self.length += length,
            Err(error) => self.fail(format!("{:?}: {error}", instruction.code())),
        }
    }

    /// Encodes what one of iced-x86's constructors gave.
    pub fn add(&mut self, instruction: Result<Instruction, IcedError>) {
        match instruction {
            Ok(instruction) => self.encode(&instruction),
            Err(error) => self.fail(error.to_string()),
        }
    }

    fn fail(&mut self, message: String) {
        self.error.get_or_insert(Error::Internal(message));
    }

    /// Encodes an instruction whose RIP-relative operand points to `symbol`.
    pub fn encode_with_symbol(&mut self, instruction: &Instruction, symbol: Symbol) {
        let start = self.length;
        self.encode(instruction);
        self.relocate(start + self.encoder.get_constant_offsets().displacement_offset(), symbol);
    }

    fn relocate(&mut self, field: usize, symbol: Symbol) {
        let reference = Reference::Relative { origin: self.length as u32 };
        self.relocations.push(Relocation { field: field as u32, reference, symbol });
    }

    fn bytes(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.encoder.write_u8(byte));
        self.length += bytes.len();
    }

    pub fn call(&mut self, callee: Symbol) {
        self.bytes(&[0xe8, 0, 0, 0, 0]);
        self.relocate(self.length - 4, callee);
    }

    pub fn new_label(&mut self) -> usize {
        self.labels.push(None);
        self.labels.len() - 1
    }

    pub fn place(&mut self, label: usize) {
        self.labels[label] = Some(self.length);
    }

    /// Jumps if the flag holds, or always. Only backward jumps can be short, so one pass is enough.
    pub fn jump(&mut self, flag: Option<Flag>, label: usize) {
        let distance = self.labels[label].map(|target| target as isize - (self.length + 2) as isize);
        if let Some(Ok(short)) = distance.map(i8::try_from) {
            return self.bytes(&[flag.map_or(0xeb, |flag| 0x70 | flag as u8), short as u8]);
        }
        match flag {
            Some(flag) => self.bytes(&[0x0f, 0x80 | flag as u8, 0, 0, 0, 0]),
            None => self.bytes(&[0xe9, 0, 0, 0, 0]),
        }
        self.jumps.push((self.length, label));
    }

    pub fn align(&mut self, alignment: usize) {
        let end = self.length.next_multiple_of(alignment);
        while self.length < end {
            self.bytes(NOPS[(end - self.length).min(NOPS.len()) - 1]);
        }
    }

    pub fn finish(mut self, isa: Isa, constants: Vec<Constant>) -> Result<Code, Error> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let mut bytes = self.encoder.take_buffer();
        for (end, label) in self.jumps {
            let target = self.labels[label].ok_or_else(|| Error::Internal("a jump has no target".into()))?;
            patch_relative(&mut bytes, end - 4, end, target);
        }
        for relocation in &self.relocations {
            bytes[relocation.field as usize..][..4].fill(0);
        }
        Ok(Code { isa, instruction_bytes: bytes.len(), bytes, relocations: self.relocations, constants })
    }
}
