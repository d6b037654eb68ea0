//! Reads numbers, and the nested lists of them that are the elements of a constant.

use hlox_ir::{ElementType, Literal, Scalar, TensorType};

use super::Scanner;
use crate::error::{Result, ensure, error};

/// The bits of the real `element` that `number` spells. In hexadecimal, a float is given by its bits.
pub fn number_bits(number: &str, element: ElementType) -> Result<u128> {
    let invalid = || error!("{number:.30} is not a value of type {element}");
    let (is_negative, digits) = number.strip_prefix('-').map_or((false, number), |digits| (true, digits));
    let magnitude = match (digits, digits.strip_prefix("0x")) {
        (_, Some(hex)) => u64::from_str_radix(hex, 16).map_err(|_| invalid())?,
        _ if element.is_float() => {
            return Ok(Scalar::Float(number.parse().map_err(|_| invalid())?).to_bits(element));
        }
        ("true" | "false", _) if element == ElementType::Bool => u64::from(digits == "true"),
        _ => digits.parse().map_err(|_| invalid())?,
    };
    // A signless integer may be spelt as signed or as unsigned.
    let magnitude = u128::from(magnitude);
    let lowest = if element.is_unsigned() || element.is_float() { 0 } else { element.mask() / 2 + 1 };
    if magnitude > if is_negative { lowest } else { element.mask() } {
        return Err(invalid());
    }
    Ok(if is_negative { magnitude.wrapping_neg() & element.mask() } else { magnitude })
}

impl Scanner<'_> {
    /// A list in `brackets` for each axis, or one element that stands for all.
    pub fn nested_elements(&mut self, ty: &TensorType, brackets: [&str; 2]) -> Result<Literal> {
        ensure!(ty.element != ElementType::Token, "a token cannot be a constant");
        let is_splat = [self.peek()] != brackets[0].as_bytes();
        // Each element takes at least two bytes of text, so a type alone cannot claim much memory.
        let count = if is_splat { 1 } else { ty.count().min(self.rest().len() / 2) };
        let mut bytes = Vec::with_capacity(count * ty.element.bytes());
        self.elements(ty.element, if is_splat { &[] } else { &ty.dims }, brackets, &mut bytes)?;
        Ok(Literal::new(ty.clone(), bytes))
    }

    fn elements(
        &mut self,
        element: ElementType,
        dims: &[usize],
        brackets: [&str; 2],
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let Some((&size, inner)) = dims.split_first() else { return self.element(element, bytes) };
        let mut count = 0;
        self.each(brackets[0], brackets[1], |scanner| {
            count += 1 + if inner.is_empty() { scanner.plain_elements(element, bytes) } else { 0 };
            scanner.elements(element, inner, brackets, bytes)
        })?;
        ensure!(count == size, "a list has {count} members, and its type says {size}");
        Ok(())
    }

    pub(super) fn element(&mut self, element: ElementType, bytes: &mut Vec<u8>) -> Result<()> {
        if element.is_complex() {
            for before in ["(", ","] {
                self.expect(before)?;
                self.element(element.real(), bytes)?;
            }
            return self.expect(")");
        }
        let (start, number) = (self.start(), self.number()?);
        let mut bits = number_bits(number, element).inspect_err(|_| self.offset = start)?;
        // HLO spells the payload of a NaN that is not the usual one.
        if let Some(format) = element.float_format().filter(|_| number.ends_with("nan") && self.eat("(")) {
            let (payload, mask) =
                (number_bits(self.number()?, ElementType::U64)?, format.mantissa_mask().into());
            ensure!((1..=mask).contains(&payload), "a NaN of type {element} cannot have this payload");
            bits = bits & !mask | payload;
            self.expect(")")?;
        }
        bytes.extend_from_slice(&bits.to_le_bytes()[..element.bytes()]);
        Ok(())
    }

    /// Takes decimal elements that are followed by a comma and a space, as nearly all of a large constant
    /// are, in a loop for just their type. Returns how many. What it leaves is for [`Self::element`].
    fn plain_elements(&mut self, element: ElementType, bytes: &mut Vec<u8>) -> usize {
        let single = |text: &str| Some(u64::from((text.parse::<f64>().ok()? as f32).to_bits()));
        let double = |text: &str| text.parse().ok().map(f64::to_bits);
        let truth = |text: &str| match text {
            "0" | "false" => Some(0),
            "1" | "true" => Some(1),
            _ => None,
        };
        match (element, element.float_format(), element.integer_range()) {
            (ElementType::Bool, ..) => self.while_plain(1, false, bytes, truth),
            (ElementType::F32 | ElementType::C64, ..) => {
                self.while_plain(4, element.is_complex(), bytes, single)
            }
            (ElementType::F64 | ElementType::C128, ..) => {
                self.while_plain(8, element.is_complex(), bytes, double)
            }
            (_, Some(format), _) => self
                .while_plain(element.bytes(), false, bytes, |text| Some(format.encode(text.parse().ok()?))),
            (.., Some((min, max))) => {
                let (range, mask) = (min as i64..=max.min(i64::MAX.into()) as i64, element.mask() as u64);
                let integer = |text: &str| text.parse().ok().filter(|value| range.contains(value));
                self.while_plain(element.bytes(), false, bytes, |text| Some(integer(text)? as u64 & mask))
            }
            _ => 0,
        }
    }

    /// Each element is a number of `width` bytes, or a pair of them in round brackets.
    fn while_plain(
        &mut self,
        width: usize,
        is_pair: bool,
        bytes: &mut Vec<u8>,
        bits: impl Fn(&str) -> Option<u64>,
    ) -> usize {
        let push = |bytes: &mut Vec<u8>, bits: u64| match width {
            1 => bytes.push(bits as u8),
            2 => bytes.extend((bits as u16).to_le_bytes()),
            4 => bytes.extend((bits as u32).to_le_bytes()),
            _ => bytes.extend(bits.to_le_bytes()),
        };
        let pair = |text| {
            let (real, rest) = until(str::strip_prefix(text, '(')?, b',')?;
            let (imaginary, rest) = until(rest.trim_ascii_start(), b')')?;
            Some(([bits(real)?, bits(imaginary)?], rest.strip_prefix(',')?))
        };
        let single = |text| until(text, b',').and_then(|(number, rest)| Some(([bits(number)?, 0], rest)));
        let (mut text, mut count) = (&self.text[self.offset..], 0);
        while let Some((parts, rest)) = if is_pair { pair(text) } else { single(text) }
            && let Some(rest) = rest.strip_prefix(' ')
        {
            push(bytes, parts[0]);
            if is_pair {
                push(bytes, parts[1]);
            }
            (text, count) = (rest, count + 1);
        }
        self.offset = self.text.len() - text.len();
        count
    }
}

/// What stands before and after the first `mark`, if that is no further off than a number is long.
#[inline]
fn until(text: &str, mark: u8) -> Option<(&str, &str)> {
    const LOW_BITS: u64 = u64::MAX / 0xff;
    let (words, _) = text.as_bytes().first_chunk::<32>()?.as_chunks();
    // The lowest byte that borrows is the first that equals the mark.
    let first_mark = |(position, &word): (usize, &[u8; 8])| {
        let word = u64::from_le_bytes(word) ^ (LOW_BITS * u64::from(mark));
        let found = word.wrapping_sub(LOW_BITS) & !word & (LOW_BITS << 7);
        (found != 0).then(|| 8 * position + found.trailing_zeros() as usize / 8)
    };
    let length = words.iter().enumerate().find_map(first_mark)?;
    Some((text.get(..length)?, text.get(length + 1..)?))
}
