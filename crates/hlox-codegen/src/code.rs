//! One function's machine code, before linking.

use hlox_kernel::FunctionId;
use smallvec::SmallVec;

use crate::Isa;

/// The bytes of a constant in memory. Its length is a power of two, and is also its alignment.
pub type Constant = SmallVec<[u8; 16]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// An index into the function's constants.
    Constant(u32),
    Function(FunctionId),
}

/// How code holds its distance from a symbol.
#[derive(Clone, Copy, Debug)]
pub enum Reference {
    /// x86: four bytes that count from `origin`, the instruction's end.
    Relative { origin: u32 },
    /// Arm: a `bl`.
    Call,
    /// Arm: an `adrp` and the `add` after it.
    PageAndOffset,
}

/// The place at `field` that is to refer to a symbol.
#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub field: u32,
    pub reference: Reference,
    pub symbol: Symbol,
}

/// One function's machine code.
#[derive(Clone, Debug)]
pub struct Code {
    pub isa: Isa,
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions. The rest are constants that must stay within their reach.
    pub instruction_bytes: usize,
    /// In order of position.
    pub relocations: Vec<Relocation>,
    /// Those that the linker places, and shares between functions.
    pub constants: Vec<Constant>,
}

impl Code {
    /// A symbol as a listing shows it.
    pub fn describe(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Function(id) => id.to_string(),
            Symbol::Constant(index) => describe_constant(&self.constants[index as usize]),
        }
    }
}

/// A constant as 32-bit words.
pub fn describe_constant(bytes: &[u8]) -> String {
    let word = |bytes: &[u8]| bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect::<String>();
    bytes.chunks(4).map(word).collect::<Vec<_>>().join(" ")
}

impl Relocation {
    /// Fills the field of the function at `start` of an image that begins on a page.
    pub(crate) fn apply(&self, image: &mut [u8], start: usize, target: usize) {
        let field = start + self.field as usize;
        let mut merge = |at: usize, bits: usize| {
            image[at..at + 4].iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, more)| *byte |= more);
        };
        match self.reference {
            Reference::Relative { origin } => patch_relative(image, field, start + origin as usize, target),
            Reference::Call => merge(field, target.wrapping_sub(field) >> 2 & 0x3ff_ffff),
            Reference::PageAndOffset => {
                let pages = (target >> 12).wrapping_sub(field >> 12);
                merge(field, (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5);
                merge(field + 4, (target & 0xfff) << 10);
            }
        }
    }
}

/// Writes the distance from `origin` to `target` into the four bytes at `field`.
pub fn patch_relative(bytes: &mut [u8], field: usize, origin: usize, target: usize) {
    bytes[field..field + 4].copy_from_slice(&(target.wrapping_sub(origin) as u32).to_le_bytes());
}
