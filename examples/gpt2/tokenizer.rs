//! GPT-2's byte-pair encoding.

use std::collections::HashMap;

use serde_json::Value;

pub struct Tokenizer {
    tokens: HashMap<Vec<u8>, i32>,
    pieces: HashMap<i32, Vec<u8>>,
}

impl Tokenizer {
    /// Reads the contents of `tokenizer.json`.
    pub fn new(json: &[u8]) -> Option<Self> {
        // The file spells a visible byte as itself, and the others as the characters from 256 on.
        let (visible, hidden): (Vec<u8>, _) =
            (0..=255).partition(|byte| matches!(byte, 33..=126 | 161..=172 | 174..));
        let bytes: HashMap<_, _> =
            visible.iter().map(|&byte| (byte.into(), byte)).chain(('\u{100}'..).zip(hidden)).collect();
        let entry = |(spelling, token): (&String, &Value)| {
            let piece: Option<Vec<u8>> = spelling.chars().map(|letter| bytes.get(&letter).copied()).collect();
            Some((piece?, token.as_i64()? as i32))
        };
        let json: Value = serde_json::from_slice(json).ok()?;
        let tokens: HashMap<_, _> =
            json["model"]["vocab"].as_object()?.iter().map(entry).collect::<Option<_>>()?;
        Some(Self { pieces: tokens.iter().map(|(piece, &token)| (token, piece.clone())).collect(), tokens })
    }

    pub fn decode(&self, token: i32) -> &[u8] {
        &self.pieces[&token]
    }

    pub fn encode(&self, mut text: &str) -> Vec<i32> {
        let mut tokens = Vec::new();
        while !text.is_empty() {
            let word;
            (word, text) = text.split_at(word_length(text));
            tokens.extend(self.merge(word.as_bytes()));
        }
        tokens
    }

    /// Tokens are numbered in the order that they were learnt, which is the order of merging.
    fn merge(&self, word: &[u8]) -> Vec<i32> {
        let mut cuts: Vec<_> = (0..=word.len()).collect();
        let joined =
            |cuts: &[usize], cut: usize| Some((self.tokens.get(&word[cuts[cut - 1]..cuts[cut + 1]])?, cut));
        while let Some((_, cut)) = (1..cuts.len() - 1).filter_map(|cut| joined(&cuts, cut)).min() {
            cuts.remove(cut);
        }
        cuts.windows(2).map(|piece| self.tokens[&word[piece[0]..piece[1]]]).collect()
    }
}

/// A word is a contraction, or a run of letters, digits or signs with the space before it, or blanks.
fn word_length(text: &str) -> usize {
    if let Some(suffix) =
        ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"].iter().find(|&suffix| text.starts_with(suffix))
    {
        return suffix.len();
    }
    let class = |letter: char| (letter.is_alphabetic(), letter.is_numeric(), letter.is_whitespace());
    let body = text.strip_prefix(' ').unwrap_or(text);
    if let Some(first) = body.chars().next().filter(|first| !first.is_whitespace()) {
        return text.len() - body.trim_start_matches(|letter| class(letter) == class(first)).len();
    }
    // The last blank before a word is parted from the others.
    let blanks = text.len() - text.trim_start().len();
    let last = text.floor_char_boundary(blanks - 1);
    if blanks < text.len() && last > 0 { last } else { blanks }
}
