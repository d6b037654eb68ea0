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

/// The constants of the loop being selected.
#[derive(Default)]
pub struct Hoisted {
    masks: SmallVec<[(Address, Reg); MAX_MASKS]>,
    /// From the highest register down.
    pinned: Vec<Pin>,
}

struct Pin(Address, Type);

/// Types of one size see the same bits.
impl PartialEq for Pin {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && Size::of(self.1) == Size::of(other.1)
    }
}

impl Selector<'_> {
    pub(super) fn load_hoisted(&mut self) {
        let Hoisted { masks, pinned } = std::mem::take(&mut self.hoisted);
        masks.into_iter().for_each(|(address, reg)| self.load_mask(reg, address));
        self.program.pinned = self.program.pinned.max(pinned.len());
        for (index, Pin(address, ty)) in pinned.into_iter().enumerate() {
            self.load_constant(self.pinned_register(index, ty), address, ty);
        }
    }

    fn pinned_register(&self, index: usize, ty: Type) -> Arg {
        Pinned(Size::of(ty).first() + (self.isa.vector_registers() - 1 - index) as u32)
    }

    /// The vector register that holds a constant of the pool throughout this loop, if one can be spared.
    pub(super) fn pin(&mut self, address: Address, ty: Type) -> Option<Arg> {
        let index = self.selection.pin(&mut self.hoisted.pinned, Pin(address, ty))?;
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
        if let Some(&(_, reg)) = self.hoisted.masks.iter().find(|(other, _)| *other == address) {
            return reg;
        }
        let reg = self.temporary(Register::K0);
        if self.may_hoist() && self.hoisted.masks.len() < MAX_MASKS {
            self.hoisted.masks.push((address, reg));
        } else {
            self.load_mask(reg, address);
        }
        reg
    }

    fn load_mask(&mut self, to: Reg, address: Address) {
        self.emit(Code::VEX_Kmovw_kr_km16, &[Def(to), Memory(address)]);
    }
}
