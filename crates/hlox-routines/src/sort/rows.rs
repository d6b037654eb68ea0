//! Reads keys out of a row, and writes a row in its sorted order.
#![allow(unsafe_code)]

use hlox_ir::ElementType;

use crate::interleaved::Interleaved;

/// Where the elements of one row are, in every operand.
#[derive(Clone, Copy)]
pub struct Row {
    pub first: usize,
    pub stride: usize,
}

impl Row {
    #[inline(always)]
    fn element_of(self, item: u64) -> usize {
        self.first + item as u32 as usize * self.stride
    }

    /// Copies the elements that `items` name, of `width` bytes each, to the positions from `start` on.
    ///
    /// # Safety
    /// Nothing else may be using those positions of `output`.
    pub unsafe fn fetch(
        self,
        items: &[u64],
        input: &[u8],
        output: Interleaved<u8>,
        start: usize,
        width: usize,
    ) {
        let fetch = match width {
            1 => Self::fetch_as::<1>,
            2 => Self::fetch_as::<2>,
            4 => Self::fetch_as::<4>,
            8 => Self::fetch_as::<8>,
            _ => Self::fetch_as::<16>,
        };
        // SAFETY: the caller's promise.
        unsafe { fetch(self, items, input, output, start) }
    }

    /// # Safety
    /// As for [`Self::fetch`].
    unsafe fn fetch_as<const WIDTH: usize>(
        self,
        items: &[u64],
        input: &[u8],
        output: Interleaved<u8>,
        start: usize,
    ) {
        let (input, _) = input.as_chunks::<WIDTH>();
        for (position, &item) in (start..).zip(items) {
            // SAFETY: the caller's promise.
            let target = unsafe { output.part((self.first + position * self.stride) * WIDTH, WIDTH) };
            target.copy_from_slice(&input[self.element_of(item)]);
        }
    }
}

/// Up to 32 bits of a key, which order as an unsigned number.
pub struct Word {
    operand: usize,
    width: usize,
    shift: u32,
    mask: u32,
    sign: u32,
}

impl Word {
    /// The words of a key, most significant first.
    pub fn all_of(operand: usize, element: ElementType) -> impl Iterator<Item = Self> {
        let bits = element.bits() as u32;
        let sign = u64::from(element.is_signed()) << (bits - 1);
        (0..bits).step_by(32).rev().map(move |shift| Self {
            operand,
            width: element.bytes(),
            shift,
            mask: u32::MAX >> (32 - bits.min(32)),
            sign: (sign >> shift) as u32,
        })
    }

    /// The bits of a key of one byte that count.
    pub fn byte_mask(&self) -> u8 {
        self.mask as u8
    }

    /// The bytes that a key of one byte can be, in ascending order.
    pub fn ascending_bytes(&self) -> impl Iterator<Item = u8> {
        (0..=self.mask).map(|word| (word ^ self.sign) as u8)
    }

    /// Puts into each item the word at its position.
    pub fn load(&self, inputs: &[&[u8]], row: Row, items: &mut [u64]) {
        let load = match self.width {
            1 => Self::load_as::<1>,
            2 => Self::load_as::<2>,
            4 => Self::load_as::<4>,
            _ => Self::load_as::<8>,
        };
        load(self, inputs[self.operand], row, items);
    }

    fn load_as<const WIDTH: usize>(&self, input: &[u8], row: Row, items: &mut [u64]) {
        let (input, _) = input.as_chunks::<WIDTH>();
        for item in items {
            let mut bytes = [0; 8];
            bytes[..WIDTH].copy_from_slice(&input[row.element_of(*item)]);
            let word = (u64::from_le_bytes(bytes) >> self.shift) as u32 & self.mask ^ self.sign;
            *item = u64::from(word) << 32 | u64::from(*item as u32);
        }
    }
}
