//! The tokens of MLIR's text, read on demand, since `0x3xf32` is a shape in one place and not in another.

use std::ops::DerefMut;

use crate::ImportError;
use crate::error::{Result, bail, error};

pub struct Scanner<'a> {
    pub text: &'a str,
    pub offset: usize,
}

pub fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

impl<'a> Scanner<'a> {
    /// What is left, with any leading space.
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.offset..]
    }

    /// Skips space and comments, and gives the next byte, or 0 at the end.
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.rest() {
                [b' ' | b'\n' | b'\r' | b'\t', ..] => self.offset += 1,
                [b'/', b'/', ..] => _ = self.take_while(|byte| byte != b'\n'),
                [b'/', b'*', rest @ ..] => {
                    self.offset +=
                        memchr::memmem::find(rest, b"*/").map_or(rest.len(), |length| length + 2) + 2;
                }
                rest => return rest.first().copied().unwrap_or(0),
            }
        }
    }

    /// Where the next token starts.
    pub fn start(&mut self) -> usize {
        self.peek();
        self.offset
    }

    pub fn at_end(&mut self) -> bool {
        self.start() == self.text.len()
    }

    /// `keep` must treat all bytes outside ASCII alike.
    pub fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a str {
        let (start, rest) = (self.offset, self.rest());
        self.offset += rest.iter().position(|&byte| !keep(byte)).unwrap_or(rest.len());
        &self.text[start..self.offset]
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let found = self.rest().starts_with(token.as_bytes());
        self.offset += if found { token.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.unexpected(&format!("`{token}`"))) }
    }

    #[cold]
    pub fn unexpected(&mut self, expected: &str) -> ImportError {
        if self.at_end() {
            return error!("expected {expected}, found the end of the text");
        }
        let found: String =
            self.text[self.offset..].chars().take_while(|c| !c.is_ascii_whitespace()).take(24).collect();
        error!("expected {expected}, found `{}`", found.escape_debug())
    }

    /// Takes `word`, unless it is only the start of a longer one.
    pub fn keyword(&mut self, word: &str) -> bool {
        self.peek();
        let after = self.rest().strip_prefix(word.as_bytes());
        after.is_some_and(|after| !after.first().copied().is_some_and(is_word_byte)) && self.eat(word)
    }

    pub fn word(&mut self) -> Result<&'a str> {
        if !is_word_byte(self.peek()) {
            return Err(self.unexpected("a name"));
        }
        Ok(self.take_while(is_word_byte))
    }

    /// The name that follows a sigil such as `%`.
    pub fn name(&mut self, sigil: &str) -> Result<&'a str> {
        self.expect(sigil)?;
        let name = self.take_while(|byte| is_word_byte(byte) || byte == b'-');
        if name.is_empty() { Err(self.unexpected("a name")) } else { Ok(name) }
    }

    pub fn size(&mut self) -> Result<usize> {
        if !self.peek().is_ascii_digit() {
            return Err(self.unexpected("a whole number"));
        }
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        digits.parse::<i64>().map(|size| size as usize).map_err(|_| error!("{digits:.30} is too large"))
    }

    /// The text of a number of any kind, or of a word that stands for one.
    pub fn number(&mut self) -> Result<&'a str> {
        self.peek();
        let number =
            self.take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+'));
        if number.is_empty() { Err(self.unexpected("a number")) } else { Ok(number) }
    }

    pub fn parsed<T: std::str::FromStr>(&mut self) -> Result<T> {
        let number = self.number()?;
        number.parse().map_err(|_| error!("{number:.30} is not a number of the right kind"))
    }

    /// `start:limit` or `start:limit:stride`.
    pub fn range(&mut self) -> Result<[usize; 3]> {
        let start = self.size()?;
        if !self.eat(":") {
            bail!("a range needs a start and a limit");
        }
        Ok([start, self.size()?, if self.eat(":") { self.size()? } else { 1 }])
    }

    pub fn each(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        each(&mut &mut *self, open, close, |scanner| item(scanner))
    }

    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.each(open, close, |scanner| item(scanner).map(|item| items.push(item)))?;
        Ok(items)
    }

    /// What stands between quotes, with escapes left as they are.
    pub fn raw_string(&mut self) -> Result<&'a str> {
        self.expect("\"")?;
        let start = self.offset;
        loop {
            self.take_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n'));
            match self.rest() {
                [b'\\', b'"' | b'\\', ..] => self.offset += 2,
                [b'\\', ..] => self.offset += 1,
                [b'"', ..] => break,
                _ => bail!("a string is not closed"),
            }
        }
        self.offset += 1;
        Ok(&self.text[start..self.offset - 1])
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        let (mut raw, mut bytes) = (self.raw_string()?.as_bytes(), Vec::new());
        loop {
            let (byte, length) = match *raw {
                [] => return Ok(bytes),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', byte @ (b'"' | b'\\'), ..] => (byte, 2),
                [b'\\', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => {
                    (hex_byte(high, low), 3)
                }
                [b'\\', ..] => bail!("a string has an unknown escape"),
                [byte, ..] => (byte, 1),
            };
            bytes.push(byte);
            raw = &raw[length..];
        }
    }

    /// Skips the bracket that comes next and all up to its partner.
    pub fn skip_brackets(&mut self) -> Result<()> {
        let mut depth = 0_usize;
        loop {
            match self.peek() {
                b'(' | b'[' | b'{' | b'<' => depth += 1,
                _ if depth == 0 => return Err(self.unexpected("an opening bracket")),
                b')' | b']' | b'}' | b'>' => depth -= 1,
                b'"' => {
                    self.raw_string()?;
                    continue;
                }
                b'-' if self.eat("->") => continue,
                _ if self.at_end() => return Err(self.unexpected("a closing bracket")),
                _ => {}
            }
            self.offset = self.text.ceil_char_boundary(self.offset + 1);
            if depth == 0 {
                return Ok(());
            }
        }
    }
}

/// Reads items with commas between them, from `open` to `close`.
pub fn each<'a, R: DerefMut<Target = Scanner<'a>>>(
    reader: &mut R,
    open: &str,
    close: &str,
    mut item: impl FnMut(&mut R) -> Result<()>,
) -> Result<()> {
    reader.expect(open)?;
    while !reader.eat(close) {
        item(reader)?;
        if !reader.eat(",") {
            return reader.expect(close);
        }
    }
    Ok(())
}

/// The byte that two hexadecimal digits spell.
pub fn hex_byte(high: u8, low: u8) -> u8 {
    let value = |digit: u8| (digit & 0xf) + 9 * (digit >> 6);
    value(high) << 4 | value(low)
}
