//! The registers of a warp, and the instructions that need nothing else.
//!
//! A value that comes from memory which nothing has written is undefined, and so is all that is
//! computed from it. That is a fault only once it decides a branch, an address or a result.

use crate::code::lanes_of;
use crate::{Code, Lanes, Lanewise, Mask, Register, WARP};

pub(crate) struct Registers {
    bits: Vec<Lanes>,
    undefined: Vec<Mask>,
    undefined_at_start: Vec<Mask>,
}

impl Registers {
    pub fn new(code: &Code) -> Self {
        let count = code.registers as usize;
        let (mut bits, mut undefined) = (vec![[0; WARP]; count], vec![Mask::MAX; count]);
        for &(register, constant) in &code.constants {
            (bits[register as usize], undefined[register as usize]) = ([constant; WARP], 0);
        }
        Self { bits, undefined_at_start: undefined.clone(), undefined }
    }

    pub fn bits(&self, register: Register) -> &Lanes {
        &self.bits[register as usize]
    }

    pub fn undefined(&self, register: Register) -> Mask {
        self.undefined[register as usize]
    }

    pub fn get(&self, register: Register) -> (Lanes, Mask) {
        (*self.bits(register), self.undefined(register))
    }

    #[inline]
    pub fn set(&mut self, register: Register, active: Mask, bits: &Lanes, undefined: Mask) {
        let (old, old_undefined) =
            (&mut self.bits[register as usize], &mut self.undefined[register as usize]);
        *old_undefined = *old_undefined & !active | undefined & active;
        if active == Mask::MAX {
            *old = *bits
        } else {
            lanes_of(active).for_each(|lane| old[lane] = bits[lane])
        }
    }

    pub fn lanes_where(&self, register: Register, holds: impl Fn(u64) -> bool) -> Mask {
        self.bits(register)
            .iter()
            .enumerate()
            .fold(0, |mask, (lane, &bits)| mask | Mask::from(holds(bits)) << lane)
    }

    pub fn require_defined(&self, register: Register, active: Mask, role: &str) -> Result<(), LaneFault> {
        match lanes_of(self.undefined(register) & active).next() {
            Some(lane) => {
                Err((lane, format!("the {role} depends on uninitialised memory or an undefined value")))
            }
            None => Ok(()),
        }
    }

    #[inline]
    pub fn lane(&self, register: Register, lane: usize) -> (u64, bool) {
        (self.bits(register)[lane], self.undefined(register) >> lane & 1 == 1)
    }

    #[inline]
    pub fn set_lane(&mut self, register: Register, lane: usize, bits: u64, is_undefined: bool) {
        self.bits[register as usize][lane] = bits;
        let undefined = &mut self.undefined[register as usize];
        *undefined = *undefined & !(1 << lane) | Mask::from(is_undefined) << lane;
    }

    /// Makes all but the constants undefined.
    pub fn forget(&mut self) {
        self.undefined.copy_from_slice(&self.undefined_at_start);
    }

    pub fn set_all(&mut self, results: &[Register], active: Mask, values: &[(Lanes, Mask)]) {
        for (&result, (bits, undefined)) in results.iter().zip(values) {
            self.set(result, active, bits, *undefined);
        }
    }

    pub fn compute(&mut self, function: &Lanewise, result: Register, args: &[Register], active: Mask) {
        let mut undefined = args.iter().fold(0, |mask, &arg| mask | self.undefined(arg));
        if let (1.., Some(absorbing)) = (undefined & active, function.absorbing) {
            for &arg in args {
                undefined &= self.undefined(arg) | self.lanes_where(arg, |bits| bits != absorbing);
            }
        }
        let mut bits = [0; WARP];
        let values = [0, 1, 2].map(|position| self.bits(args[position.min(args.len() - 1)]));
        undefined |= (function.apply)(values, active, &mut bits);
        self.set(result, active, &bits, undefined);
    }

    pub fn select(&mut self, result: Register, args: &[Register], active: Mask) {
        let [condition, if_true, if_false] = [0, 1, 2].map(|position| self.bits(args[position]));
        let bits =
            std::array::from_fn(|lane| if condition[lane] != 0 { if_true[lane] } else { if_false[lane] });
        let [mut undefined, when_true, when_false] = [0, 1, 2].map(|position| self.undefined(args[position]));
        if (when_true | when_false) & active != 0 {
            let holds = self.lanes_where(args[0], |bits| bits != 0);
            undefined |= holds & when_true | !holds & when_false;
        }
        self.set(result, active, &bits, undefined);
    }
}

/// A lane, and what it did wrong.
pub(crate) type LaneFault = (usize, String);
