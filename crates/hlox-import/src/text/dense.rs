//! Reads MLIR's dense tensors and arrays.

use hlox_ir::{ElementType, Literal, TensorType};

use super::Parser;
use super::scanner::hex_byte;
use crate::error::{Result, bail, ensure};
use crate::syntax::literal_from_raw;

impl Parser<'_> {
    /// `<elements> : type`. The type is read first, so that the elements need one pass.
    pub(super) fn dense(&mut self) -> Result<Literal> {
        self.expect("<")?;
        let start = self.offset;
        self.skip_elements()?;
        self.expect(":")?;
        let ty = self.ty()?;
        let ty = ty.as_static()?;
        ensure!(ty.element != ElementType::Token, "a token cannot be a constant");
        let end = std::mem::replace(&mut self.offset, start);

        let literal = match self.peek() {
            b'"' => literal_from_raw(ty, self.hexadecimal()?)?,
            b'>' if ty.count() == 0 => Literal::new(ty.clone(), Vec::new()),
            b'>' => bail!("{ty} needs elements"),
            _ => self.nested_elements(ty, ["[", "]"])?,
        };
        self.expect(">")?;
        self.offset = end;
        Ok(literal)
    }

    /// Skips past the first `>` that is not in a comment.
    fn skip_elements(&mut self) -> Result<()> {
        while !self.eat(">") {
            let rest = &self.text[self.offset..];
            let Some(length) = memchr::memchr(b'>', rest.as_bytes()) else {
                bail!("a constant is not closed")
            };
            let last_line = memchr::memrchr(b'\n', &rest.as_bytes()[..length]).unwrap_or(0);
            let comment =
                memchr::memchr(b'/', &rest.as_bytes()[last_line..length]).map(|slash| last_line + slash);
            self.offset += comment.unwrap_or(length);
            if comment.is_some() && self.peek() == b'/' {
                return Err(self.unexpected("an element"));
            }
        }
        Ok(())
    }

    /// `<type: elements>`.
    pub(super) fn array(&mut self) -> Result<Literal> {
        self.expect("<")?;
        let Some(element) = self.ty()?.element() else { bail!("an array must hold numbers") };
        let mut bytes = Vec::new();
        self.eat(":");
        self.each("", ">", |parser| parser.element(element, &mut bytes))?;
        Ok(Literal::new(TensorType::new(element, &[bytes.len() / element.bytes()]), bytes))
    }

    fn hexadecimal(&mut self) -> Result<Vec<u8>> {
        self.expect("\"0x")?;
        let rest = &self.text[self.offset..];
        let mut digits = &rest[..memchr::memchr(b'"', rest.as_bytes()).unwrap_or(0)];
        // With no early exit, the usual case is vectorised.
        if digits.bytes().fold(true, |all, byte| all & byte.is_ascii_hexdigit()) {
            self.offset += digits.len();
        } else {
            digits = self.take_while(|byte| byte.is_ascii_hexdigit());
        }
        let (pairs, []) = digits.as_bytes().as_chunks() else { bail!("a byte needs two hexadecimal digits") };
        self.expect("\"")?;
        Ok(pairs.iter().map(|&[high, low]| hex_byte(high, low)).collect())
    }
}
