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

    /// Takes decimal numbers that are followed by a comma and a space, as nearly all of a large constant
    /// are, in a loop for just their type. Returns how many. What it leaves is for [`Self::element`].
    fn plain_elements(&mut self, element: ElementType, bytes: &mut Vec<u8>) -> usize {
        let float = |number: &str| number.parse::<f64>().ok();
        let (min, max) = element.integer_range().unwrap_or((0, 1));
        let integer = |number: &str| {
            let value = i128::from(number.parse::<i64>().ok()?);
            (min..=max).contains(&value).then_some(value as u64 & element.mask() as u64)
        };
        match (element, element.float_format()) {
            (ElementType::F32, _) => {
                self.while_plain(4, bytes, |number| Some((float(number)? as f32).to_bits().into()))
            }
            (_, Some(format)) => {
                self.while_plain(element.bytes(), bytes, |number| Some(format.encode(float(number)?)))
            }
            _ if element.is_complex() => 0,
            _ => self.while_plain(element.bytes(), bytes, integer),
        }
    }

    fn while_plain(
        &mut self,
        width: usize,
        bytes: &mut Vec<u8>,
        bits: impl Fn(&str) -> Option<u64>,
    ) -> usize {
        const LONGEST: usize = 32;
        let mut count = 0;
        while let Some(ahead) = self.rest().first_chunk::<{ LONGEST + 1 }>()
            && let Some(length) = ahead[..LONGEST].iter().position(|&byte| byte == b',')
            && ahead[length + 1] == b' '
            && let Some(bits) = bits(&self.text[self.offset..self.offset + length])
        {
            match width {
                1 => bytes.push(bits as u8),
                2 => bytes.extend((bits as u16).to_le_bytes()),
                4 => bytes.extend((bits as u32).to_le_bytes()),
                _ => bytes.extend(bits.to_le_bytes()),
            }
            self.offset += length + 2;
            count += 1;
        }
        count
    }
}
