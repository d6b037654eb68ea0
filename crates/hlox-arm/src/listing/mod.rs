//! Machine code as text that GNU's assembler reads, from the table that it was made with.

mod operands;
#[cfg(test)]
mod tests;

use std::fmt::Write;

use hlox_codegen::{Code, describe_constant};

use crate::opcodes::{self, Opcode};
use operands::Reader;

/// One instruction a line, after its offset. A comment gives any symbol or constant.
pub fn disassemble(code: &Code) -> String {
    let mut relocations = code.relocations.iter().peekable();
    let mut text = String::new();
    for (&bytes, offset) in code.bytes[..code.instruction_bytes].as_chunks().0.iter().zip((0..).step_by(4)) {
        let word = u32::from_le_bytes(bytes);
        let instruction = opcodes::ALL.iter().find_map(|opcode| spell(opcode, word, offset));
        let _ = write!(text, "{offset:5x}: {}", instruction.unwrap_or_else(|| format!(".inst {word:#x}")));
        if let Some(next) = relocations.next_if(|next| next.field == offset) {
            let _ = write!(text, "  ; {}", code.describe(next.symbol));
        } else if word >> 24 == opcodes::LDR_LITERAL.bits >> 24 {
            let start = Reader::new(word, offset).near() as usize;
            let _ = write!(text, "  ; {}", describe_constant(&code.bytes[start..start + 16]));
        }
        text.push('\n');
    }
    text
}

/// The text of `word`, if it is that instruction: its operands must account for all its other bits.
fn spell(opcode: &Opcode, word: u32, offset: u32) -> Option<String> {
    let mut reader = Some(Reader::new(word, offset)).filter(|_| word & opcode.bits == opcode.bits)?;
    let text = reader.spell(opcode)?;
    (word & !reader.read == opcode.bits).then_some(text)
}
