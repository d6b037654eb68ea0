//! PTX's types, and how their values are kept in bits.

use half::{bf16, f16};
use hlox_simulator::CANONICAL_NAN;

use super::Parsed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Bits,
    Unsigned,
    Signed,
    Float,
    BrainFloat,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub class: Class,
    pub bits: u32,
}

impl Type {
    pub fn of(name: &str) -> Parsed<Self> {
        let (class, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        let (class, bits) = match (class, bits.parse()) {
            ("pred", Err(_)) => (Class::Bits, 1),
            ("b", Ok(bits @ (8 | 16 | 32 | 64))) => (Class::Bits, bits),
            ("u", Ok(bits @ (8 | 16 | 32 | 64))) => (Class::Unsigned, bits),
            ("s", Ok(bits @ (8 | 16 | 32 | 64))) => (Class::Signed, bits),
            ("f", Ok(bits @ (16 | 32 | 64))) => (Class::Float, bits),
            ("bf", Ok(16)) => (Class::BrainFloat, 16),
            _ => return Err(format!("`{name}` is no type")),
        };
        Ok(Self { class, bits })
    }

    pub fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    pub fn is_float(self) -> bool {
        matches!(self.class, Class::Float | Class::BrainFloat)
    }

    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The number in a register's low bits.
    #[inline]
    pub fn integer(self, bits: u64) -> i128 {
        let spare = 64 - self.bits;
        if self.class == Class::Signed {
            ((bits << spare) as i64 >> spare).into()
        } else {
            (bits & self.mask()).into()
        }
    }

    #[inline]
    pub fn float(self, bits: u64) -> f64 {
        match (self.bits, self.class) {
            (32, _) => f32::from_bits(bits as u32).into(),
            (64, _) => f64::from_bits(bits),
            (_, Class::Float) => f16::from_bits(bits as u16).to_f64(),
            _ => bf16::from_bits(bits as u16).to_f64(),
        }
    }

    /// The bits of the nearest float. A 16-bit one is only ever made from an `f32`.
    #[inline]
    pub fn rounded(self, value: f64) -> u64 {
        match (self.bits, self.class) {
            (64, _) => value.to_bits(),
            _ if value.is_nan() => CANONICAL_NAN & self.mask() >> 1,
            (32, _) => (value as f32).to_bits().into(),
            (_, Class::Float) => f16::from_f32(value as f32).to_bits().into(),
            _ => bf16::from_f32(value as f32).to_bits().into(),
        }
    }
}
