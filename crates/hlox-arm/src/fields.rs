//! Encodes the fields of instructions that are not registers. Each function gives bits to add to a word.

use hlox_kernel::{Kind, Type};

use crate::opcodes::{FMOV_D, FMOV_S, MOVI, MOVI_BYTES, MVNI, Opcode};

/// A condition on the flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Flag(pub u32);

impl Flag {
    pub const EQUAL: Flag = Flag(0);
    pub const NOT_EQUAL: Flag = Flag(1);
    pub const HIGHER_OR_SAME: Flag = Flag(2);
    pub const LOWER: Flag = Flag(3);
    pub const MINUS: Flag = Flag(4);
    pub const HIGHER: Flag = Flag(8);
    pub const LOWER_OR_SAME: Flag = Flag(9);
    pub const GREATER_OR_EQUAL: Flag = Flag(10);
    pub const LESS: Flag = Flag(11);
    pub const GREATER: Flag = Flag(12);
    pub const LESS_OR_EQUAL: Flag = Flag(13);

    pub fn inverse(self) -> Flag {
        Flag(self.0 ^ 1)
    }

    /// As the condition of a select.
    pub fn field(self) -> u32 {
        self.0 << 12
    }
}

/// Twelve bits, which may be shifted left by twelve.
pub fn addend(value: u64) -> Option<u32> {
    match value {
        0..0x1000 => Some((value as u32) << 10),
        _ => (value & !0xff_f000 == 0).then_some(1 << 22 | (value as u32) >> 2),
    }
}

/// The operand of a logical instruction: a rotated run of ones, repeated at a power of two.
pub fn pattern(value: u64, kind: Kind) -> Option<u32> {
    let value = if kind.bits() == 64 { value } else { value << 32 | value & 0xffff_ffff };
    let period = (1..=6).map(|log| 1 << log).find(|&period| value.rotate_right(period) == value)?;
    // Where some run of ones starts.
    let start = Some(value & !value.rotate_left(1)).filter(|&starts| starts != 0)?.trailing_zeros();
    let ones = value.rotate_right(start).trailing_ones();
    let size = !(2 * period - 1) & 0x3f | (ones - 1);
    (value.count_ones() == ones * (64 / period))
        .then_some(u32::from(period == 64) << 22 | ((period - start) % period) << 16 | size << 10)
}

/// For `LSL_IMMEDIATE`, with an amount of at least 1.
pub fn left(amount: u32, kind: Kind) -> u32 {
    (kind.bits() - amount) << 16 | (kind.bits() - 1 - amount) << 10
}

pub fn right(amount: u32, kind: Kind) -> u32 {
    amount << 16 | (kind.bits() - 1) << 10
}

pub fn lanes_left(amount: u32, kind: Kind) -> u32 {
    (kind.bits() + amount) << 16
}

/// With an amount of at least 1.
pub fn lanes_right(amount: u32, kind: Kind) -> u32 {
    (2 * kind.bits() - amount) << 16
}

pub fn lane_bytes(kind: Kind) -> u32 {
    kind.bits() / 8
}

pub fn vector_bytes(ty: Type) -> u32 {
    lane_bytes(ty.kind) * u32::from(ty.lanes)
}

/// The lane that `dup`, `ins` and `umov` name.
pub fn lane(kind: Kind, index: u8) -> u32 {
    (lane_bytes(kind) * (2 * u32::from(index) + 1)) << 16
}

/// The lane that `INS_ELEMENT` reads.
pub fn source_lane(kind: Kind, index: u8) -> u32 {
    (lane_bytes(kind) * u32::from(index)) << 11
}

/// The lane that a product by element reads.
pub fn factor(kind: Kind, index: u8) -> u32 {
    let word = lane_bytes(kind) / 4 * u32::from(index);
    (word >> 1) << 11 | (word & 1) << 21
}

/// The `bytes` from `start` on of the register that `ld1` or `st1` moves.
pub fn piece(start: u32, bytes: u32) -> u32 {
    [0, 0x4000, 0x8000, 0x8400][bytes.ilog2() as usize] | (start >> 3) << 30 | (start & 7) << 10
}

/// The logarithm of the number of bytes that a load or store moves.
pub fn access_size(word: u32) -> u32 {
    const WHOLE_VECTOR: u32 = 1 << 26 | 1 << 23;
    if word & WHOLE_VECTOR == WHOLE_VECTOR { 4 } else { word >> 30 }
}

/// The mode in which `access` adds `bytes` to its base: a multiple of its size, or else a small number.
pub fn displacement(access: Opcode, bytes: i64) -> Option<u32> {
    let size = access_size(access.bits);
    match bytes >> size {
        units @ 0..0x1000 if units << size == bytes => Some(1 << 24 | (units as u32) << 10),
        _ => (-256..256).contains(&bytes).then_some((bytes as u32 & 0x1ff) << 12),
    }
}

/// The mode that adds the register in field `m`, which may count in the size of the access.
pub fn indexed(is_scaled: bool) -> u32 {
    0x20_6800 | u32::from(is_scaled) << 12
}

/// The distance of a conditional branch or a literal, in instructions.
pub fn near(distance: isize) -> Option<u32> {
    (-(1 << 18)..1 << 18).contains(&distance).then_some((distance as u32 & 0x7_ffff) << 5)
}

pub fn far(distance: isize) -> Option<u32> {
    (-(1 << 25)..1 << 25).contains(&distance).then_some(distance as u32 & 0x3ff_ffff)
}

/// The whole word of an instruction that puts `bits` in a vector register, if there is one.
pub fn vector_constant(bits: u128) -> Option<u32> {
    let (double, single) = (bits as u64, bits as u32);
    let with = |opcode: Opcode, byte: u32| opcode.bits | (byte >> 5) << 16 | (byte & 31) << 5;
    let shifted = |opcode: Opcode, value: u32| {
        let place = (0..4).find(|place| value & !(0xff << (8 * place)) == 0)?;
        Some(with(opcode, value >> (8 * place)) | place << 13)
    };
    let bytes = double.to_le_bytes();
    if bits.rotate_left(64) != bits {
        None
    } else if bytes.iter().all(|byte| matches!(byte, 0 | 0xff)) {
        Some(with(MOVI_BYTES, bytes.iter().rev().fold(0, |mask, &byte| mask << 1 | u32::from(byte & 1))))
    } else if bits.rotate_left(32) != bits {
        small_float(f64::from_bits(double)).map(|byte| with(FMOV_D, byte))
    } else {
        let float = || small_float(f32::from_bits(single).into()).map(|byte| with(FMOV_S, byte));
        shifted(MOVI, single).or_else(|| shifted(MVNI, !single)).or_else(float)
    }
}

/// A sign, an exponent from -3 to 4, and four bits of fraction.
fn small_float(value: f64) -> Option<u32> {
    let bits = value.to_bits();
    let fits = bits << 16 == 0 && (0.125..32.0).contains(&value.abs());
    fits.then_some(((bits >> 63) << 7 | bits >> 48 & 0x7f) as u32)
}
