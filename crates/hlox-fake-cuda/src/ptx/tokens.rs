//! Splits PTX into words and punctuation.

use super::Parsed;

pub struct Tokens<'a> {
    text: &'a str,
    /// Where the token that was last taken starts.
    pub previous: usize,
    start: usize,
    end: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { text, previous: 0, start: 0, end: 0 };
        tokens.advance();
        tokens
    }

    fn advance(&mut self) {
        let mut rest = self.text[self.end..].trim_start();
        while rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, rest)| rest.trim_start());
        }
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || "._%$\"".contains(c);
        let length = match rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()) {
            0 => rest.chars().next().map_or(0, char::len_utf8),
            length => length,
        };
        (self.previous, self.start) = (self.start, self.text.len() - rest.len());
        self.end = self.start + length;
    }

    /// Empty at the end.
    pub fn peek(&self) -> &'a str {
        &self.text[self.start..self.end]
    }

    pub fn next(&mut self) -> Parsed<&'a str> {
        let token = self.peek();
        self.advance();
        if token.is_empty() { Err("the text ends early".to_owned()) } else { Ok(token) }
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.next().is_ok()
    }

    pub fn expect(&mut self, token: &str) -> Parsed {
        if self.next()? == token { Ok(()) } else { Err(format!("expected `{token}`")) }
    }
}

/// An integer, or the bits of a float.
pub fn number(token: &str) -> Parsed<u64> {
    let bits = match token.split_at_checked(2) {
        Some(("0x" | "0f" | "0d", digits)) => u64::from_str_radix(digits, 16),
        Some((start, _)) if start.starts_with('0') => u64::from_str_radix(token, 8),
        _ => token.parse(),
    };
    bits.map_err(|_| format!("`{token}` is no number"))
}

pub fn statement_at(text: &str, position: usize) -> &str {
    text[position..].split([';', '\n']).next().unwrap_or_default()
}
