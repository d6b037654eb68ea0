//! Machine code as text.

use std::fmt::Write;

use hlox_codegen::Code;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

/// One instruction a line, after its offset, in Intel syntax. A comment names any symbol.
pub fn disassemble(code: &Code) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_rip_relative_addresses(true);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_uppercase_hex(false);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    let mut relocations = code.relocations.iter().peekable();
    let mut text = String::new();
    for instruction in Decoder::new(64, &code.bytes, DecoderOptions::NONE) {
        let _ = write!(text, "{:5x}: ", instruction.ip());
        formatter.format(&instruction, &mut text);
        if let Some(next) = relocations.next_if(|next| u64::from(next.field) < instruction.next_ip()) {
            let _ = write!(text, "  ; {}", code.describe(next.symbol));
        }
        text.push('\n');
    }
    text
}
