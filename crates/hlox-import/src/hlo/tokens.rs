//! The tokens of HLO's text that MLIR's lacks.

use hlox_ir::Dims;

use crate::error::{Result, bail, error};
use crate::limits::check_list;
use crate::syntax::Attr;
use crate::text::{Scanner, hex_byte};

impl<'a> Scanner<'a> {
    /// A name, without the `%` that it may have.
    pub(super) fn identifier(&mut self) -> Result<&'a str> {
        self.eat("%");
        self.name("")
    }

    /// `name=`.
    pub(super) fn key(&mut self) -> Result<&'a str> {
        let name = self.name("")?;
        self.expect("=").map(|()| name)
    }

    pub(super) fn flag(&mut self) -> Result<bool> {
        let is_true = self.keyword("true");
        if is_true || self.keyword("false") { Ok(is_true) } else { Err(self.unexpected("true or false")) }
    }

    /// Whole numbers with commas between them.
    pub(super) fn sizes(&mut self, open: &str, close: &str) -> Result<Dims> {
        let sizes = self.list(open, close, Self::size)?;
        check_list(sizes.len()).map(|()| sizes.into())
    }

    /// `0_1x-2_3`: some numbers for each axis.
    pub(super) fn by_axis(&mut self) -> Result<Vec<Vec<i64>>> {
        if !matches!(self.peek(), b'0'..=b'9' | b'-') {
            return Ok(Vec::new());
        }
        let start = self.offset;
        let text = self.take_while(|byte| byte.is_ascii_digit() || matches!(byte, b'x' | b'_' | b'-'));
        let axes: Option<_> =
            text.split('x').map(|axis| axis.split('_').map(|number| number.parse().ok()).collect()).collect();
        axes.ok_or_else(|| {
            self.offset = start;
            self.unexpected("numbers such as 1x2 or 0_1x0_1")
        })
    }

    /// A string with the escapes of C.
    pub(super) fn escaped_string(&mut self) -> Result<Vec<u8>> {
        let (mut raw, mut bytes) = (self.raw_string()?.as_bytes(), Vec::new());
        loop {
            let (byte, length) = match *raw {
                [] => return Ok(bytes),
                [b'\\', b'x', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                    (hex_byte(high, low), 4)
                }
                [b'\\', b'0'..=b'7', ..] => {
                    let digits = raw[1..].iter().take(3).take_while(|digit| matches!(digit, b'0'..=b'7'));
                    digits.fold((0, 1), |(byte, length), digit| (byte << 3 | (digit - b'0'), length + 1))
                }
                [b'\\', letter, ..] => {
                    let position = b"abfnrtv\\\"'?".iter().position(|&known| known == letter);
                    let position = position.ok_or_else(|| error!("a string has an unknown escape"))?;
                    (b"\x07\x08\x0c\n\r\t\x0b\\\"'?"[position], 2)
                }
                [byte, ..] => (byte, 1),
            };
            bytes.push(byte);
            raw = &raw[length..];
        }
    }

    /// A string, or text in braces that stands for itself.
    pub(super) fn string_or_braces(&mut self) -> Result<Attr> {
        let bytes = if self.peek() == b'{' { self.bracketed()?.into() } else { self.escaped_string()? };
        Ok(Attr::String(bytes.into()))
    }

    /// The bracket that comes next and all up to its partner. Here `<` and `>` are not brackets.
    pub(super) fn bracketed(&mut self) -> Result<&'a str> {
        let (start, mut depth) = (self.start(), 0_usize);
        loop {
            match self.peek() {
                b'(' | b'[' | b'{' => depth += 1,
                _ if depth == 0 => return Err(self.unexpected("an opening bracket")),
                b')' | b']' | b'}' => depth -= 1,
                b'"' => {
                    self.raw_string()?;
                    continue;
                }
                _ if self.at_end() => {
                    self.offset = start;
                    bail!("this bracket is not closed");
                }
                _ => {}
            }
            self.offset = self.text.ceil_char_boundary(self.offset + 1);
            if depth == 0 {
                return Ok(&self.text[start..self.offset]);
            }
        }
    }

    pub(super) fn skip_value(&mut self) -> Result<()> {
        match self.peek() {
            b'{' | b'(' | b'[' => self.bracketed().map(drop),
            b'"' => self.raw_string().map(drop),
            _ => self.identifier().map(drop),
        }
    }
}
