//! Keeps constants in spare registers throughout an innermost loop.
//!
//! A memory operand is not free: a polynomial with one in each step is bound by loads.

use hlox_kernel::Type;
use iced_x86::{Code, Register};
use smallvec::SmallVec;

use super::{Selector, wide};
use crate::machine::Arg::{self, Def, Memory, Pinned};
use crate::machine::{Address, Reg};
use crate::opcodes::{self, Size};

/// The other three mask registers are left to the loop's own masks.
const MAX_MASKS: usize = 4;

/// The constants of a loop, to be loaded at the end of the `node` before it.
pub struct Hoisted {
    node: usize,
    masks: SmallVec<[(Address, Reg); MAX_MASKS]>,
    /// From the highest register down.
    pinned: Vec<(Address, Type)>,
}

impl Selector<'_> {
    /// Called at the end of each node, to load what the loop after it collected, or to start collecting.
    pub(super) fn update_hoisted(&mut self, position: usize) {
        if let Some(Hoisted { masks, pinned, .. }) = self.hoisted.take_if(|hoisted| hoisted.node == position)
        {
            masks.into_iter().for_each(|(address, reg)| self.load_mask(reg, address));
            self.program.pinned = self.program.pinned.max(pinned.len());
            for (index, (address, ty)) in pinned.into_iter().enumerate() {
                self.load_constant(self.pinned_register(index, ty), address, ty);
            }
        }
        if self.hoisted.is_none() {
            let start = |node| Hoisted { node, masks: SmallVec::new(), pinned: Vec::new() };
            self.hoisted = self.preheader_of_loop_ending(position).map(start);
        }
    }

    fn pinned_register(&self, index: usize, ty: Type) -> Arg {
        Pinned(Size::of(ty).first() + (self.isa.vector_registers() - 1 - index) as u32)
    }

    /// The vector register that holds a constant of the pool throughout this loop, if one can be spared.
    pub(super) fn pin(&mut self, address: Address, ty: Type) -> Option<Arg> {
        let pinned = &self.hoisted.as_ref()?.pinned;
        let index = pinned.iter().position(|&(other, its)| other == address && Size::of(its) == Size::of(ty));
        if let Some(index) = index {
            return Some(self.pinned_register(index, ty));
        }
        let index = pinned.len();
        if !self.can_pin_another(index) {
            return None;
        }
        self.hoisted.as_mut()?.pinned.push((address, ty));
        Some(self.pinned_register(index, ty))
    }

    /// A constant of the pool in a new vector register.
    pub(super) fn fetch(&mut self, address: Address, ty: Type) -> Reg {
        let to = self.temporary(Size::of(ty).first());
        self.load_constant(Def(to), address, ty);
        to
    }

    fn load_constant(&mut self, to: Arg, address: Address, ty: Type) {
        let opcode =
            if address.broadcast { &opcodes::BROADCAST[wide(ty)] } else { &opcodes::LOAD[opcodes::form(ty)] };
        self.emit_vector(opcode, Size::of(ty), &[to, Memory(Address { broadcast: false, ..address })]);
    }

    /// A constant in a mask register.
    pub(super) fn mask_of_bits(&mut self, bits: u16) -> Reg {
        let address = self.pooled([bits.into()], 2);
        let mut known = self.hoisted.iter().flat_map(|hoisted| &hoisted.masks);
        if let Some(&(_, reg)) = known.find(|(other, _)| *other == address) {
            return reg;
        }
        let (reg, cold) = (self.temporary(Register::K0), self.is_cold());
        match &mut self.hoisted {
            Some(Hoisted { masks, .. }) if masks.len() < MAX_MASKS && !cold => masks.push((address, reg)),
            _ => self.load_mask(reg, address),
        }
        reg
    }

    fn load_mask(&mut self, to: Reg, address: Address) {
        self.emit(Code::VEX_Kmovw_kr_km16, &[Def(to), Memory(address)]);
    }
}
