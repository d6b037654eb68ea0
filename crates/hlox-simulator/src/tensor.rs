//! The tensor cores' `mma` instructions, with the fragment layouts of NVIDIA's PTX ISA manual.
//!
//! A warp is eight groups of four threads. In each register of `A`, a group holds part of one row,
//! and in each of `B`, part of one column. Neighbours along the depth are packed into one register.

use half::{bf16, f16};

use crate::{Lanes, Mask, WARP};

const GROUPS: usize = 8;
const GROUP: usize = WARP / GROUPS;
const MAX_DEPTH: usize = 16;

/// The type of `A` and `B`, which decides the shape. The sums are `f32`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fragments {
    /// `m16n8k16`.
    F16,
    /// `m16n8k16`.
    Bf16,
    /// `m16n8k8`.
    Tf32,
}

impl Fragments {
    /// How many registers hold `A`, `B` and `C`.
    pub const REGISTERS: [usize; 3] = [4, 2, 4];

    fn elements_per_register(self) -> usize {
        if matches!(self, Self::F16 | Self::Bf16) { 2 } else { 1 }
    }

    fn element(self, register: u64, position: usize) -> f64 {
        let half = (register >> (16 * position)) as u16;
        match self {
            Self::F16 => f16::from_bits(half).to_f32().into(),
            Self::Bf16 => bf16::from_bits(half).to_f32().into(),
            Self::Tf32 => f32::from_bits(register as u32 & !0x1fff).into(),
        }
    }

    /// Reads a register of `A` or `B` as eight rows or columns, into step `step` of their depth.
    fn unpack(self, (bits, undefined): &(Lanes, Mask), step: usize, lines: &mut [Line]) {
        let packed = self.elements_per_register();
        for (lane, &bits) in bits.iter().enumerate() {
            let line = &mut lines[lane / GROUP];
            line.is_undefined |= undefined >> lane & 1 == 1;
            for position in 0..packed {
                line.elements[(step * GROUP + lane % GROUP) * packed + position] =
                    self.element(bits, position);
            }
        }
    }

    /// Adds `A * B` to `C`. Each register comes with the mask of its undefined lanes.
    pub(crate) fn multiply(self, a: &[(Lanes, Mask)], b: &[(Lanes, Mask)], c: &mut [(Lanes, Mask)]) {
        let (mut rows, mut columns) = ([Line::default(); 2 * GROUPS], [Line::default(); GROUPS]);
        for (number, register) in a.iter().enumerate() {
            self.unpack(register, number / 2, &mut rows[number % 2 * GROUPS..]);
        }
        for (number, register) in b.iter().enumerate() {
            self.unpack(register, number, &mut columns);
        }
        let depth = b.len() * GROUP * self.elements_per_register();
        for (number, (sums, undefined)) in c.iter_mut().enumerate() {
            for (lane, sum) in sums.iter_mut().enumerate() {
                let row = &rows[number / 2 * GROUPS + lane / GROUP];
                let column = &columns[lane % GROUP * 2 + number % 2];
                *undefined |= Mask::from(row.is_undefined || column.is_undefined) << lane;
                let factors = row.elements[..depth].iter().zip(&column.elements);
                let start = f64::from(f32::from_bits(*sum as u32));
                *sum = (factors.fold(start, |sum, (x, y)| x * y + sum) as f32).to_bits().into();
            }
        }
    }
}

/// A row of `A` or a column of `B`.
#[derive(Clone, Copy, Default)]
struct Line {
    elements: [f64; MAX_DEPTH],
    is_undefined: bool,
}
