//! Values as operands: in registers, in memory, or as immediates.
//!
//! Some functions take the type at which an instruction *works*, which is not always the value's:
//! see [`Selector::packed`].

use hlox_codegen::{Constant, GENERAL, MASK, Symbol, VECTOR};
use hlox_kernel::{Access, Kind, Op, Type, Value};
use iced_x86::{Code, OpKind, Register};
use regalloc2::VReg;
use smallvec::SmallVec;

use super::{Selector, wide};
use crate::machine::Arg::{self, Def, Immediate, Memory, Use};
use crate::machine::{Address, Base, Reg};
use crate::opcodes::{self, Size};

fn byte_count(ty: Type) -> usize {
    usize::from(ty.lanes) * ty.kind.bits() as usize / 8
}

impl Selector<'_> {
    /// Ranks the operands that an instruction could overwrite. Best is an accumulator, which then stays
    /// in one register all round its loop.
    pub(super) fn overwrite_cost(&self, value: Value, ty: Type) -> u8 {
        match (self.in_memory(value, ty), self.dies(value)) {
            (false, true) => u8::from(!self.facts[value].carried),
            (true, _) => 2,
            (false, false) => 3,
        }
    }

    /// The vector type at which bitwise instructions work on `value`: a scalar float fills an `xmm`
    /// register, and a mask on AVX2 is a vector of integers.
    pub(super) fn packed(&self, value: Value) -> Type {
        let ty = self.function.ty(value);
        match (ty.kind, ty.is_vector()) {
            (Kind::F32 | Kind::F64, false) => Type { lanes: (128 / ty.kind.bits()) as u8, ..ty },
            (Kind::Bool, true) if !self.has_avx512() => {
                ty.with_kind(if self.facts[value].wide_mask { Kind::I64 } else { Kind::I32 })
            }
            _ => ty,
        }
    }

    fn first_register(ty: Type) -> Register {
        match (ty.kind, ty.is_vector()) {
            (Kind::Bool | Kind::I32, false) => Register::EAX,
            (Kind::I64, false) => Register::RAX,
            (Kind::Bool, true) => Register::K0,
            _ => Size::of(ty).first(),
        }
    }

    fn numbered(&mut self, number: usize, first: Register) -> Reg {
        let (class, size) = match first {
            Register::EAX | Register::RAX => (GENERAL, Size::Xmm),
            Register::K0 => (MASK, Size::Xmm),
            Register::YMM0 => (VECTOR, Size::Ymm),
            Register::ZMM0 => (VECTOR, Size::Zmm),
            _ => (VECTOR, Size::Xmm),
        };
        self.program.widest = self.program.widest.max(size);
        Reg { vreg: VReg::new(number, class), first }
    }

    pub(super) fn temporary(&mut self, first: Register) -> Reg {
        self.program.vreg_count += 1;
        self.numbered(self.program.vreg_count - 1, first)
    }

    /// The register that the producer of `value` defines.
    pub(super) fn home(&mut self, value: Value) -> Reg {
        self.numbered(self.vreg_number(value), Self::first_register(self.packed(value)))
    }

    /// `value` in a register.
    pub(super) fn reg(&mut self, value: Value) -> Reg {
        let Some(address) = self.rematerialized(value) else { return self.kept(value) };
        let to = self.temporary(Register::RAX);
        self.emit(opcodes::LEA[1], &[Def(to), Memory(address)]);
        to
    }

    /// As `reg`, where it is known that the value is not an address to compute afresh.
    pub(super) fn kept(&mut self, value: Value) -> Reg {
        if self.is_constant(value) {
            let ty = self.function.ty(value);
            return self.constant(value, if ty.kind == Kind::Bool { self.packed(value) } else { ty });
        }
        self.demand(value);
        self.home(value)
    }

    /// `value` in a register, for an instruction that works at `ty`.
    pub(super) fn reg_as(&mut self, value: Value, ty: Type) -> Reg {
        if self.is_constant(value) {
            return self.constant(value, ty);
        }
        let reg = self.reg(value);
        let own = self.function.ty(value);
        let resized = own.kind == Kind::Bool && own.is_vector() && wide(self.packed(value)) != wide(ty);
        if resized && !self.has_avx512() { self.resize_mask(reg, ty) } else { reg }
    }

    /// `value` as a vector operand that must be a register, and is only read.
    pub(super) fn input(&mut self, value: Value, ty: Type) -> Arg {
        if self.is_constant(value) && self.uniform(value) != Some(0) {
            let address = self.lanes_address(&self.constant_lanes(value, ty), ty);
            return self.pooled_input(address, ty);
        }
        Use(self.reg_as(value, ty))
    }

    pub(super) fn pooled_input(&mut self, address: Address, ty: Type) -> Arg {
        self.pin(address, ty).unwrap_or_else(|| Use(self.fetch(address, ty)))
    }

    /// Whether `source` would give a memory operand.
    pub(super) fn in_memory(&self, value: Value, ty: Type) -> bool {
        self.is_constant(value)
            || self.foldable_load(value, ty).is_some()
            || self.foldable_splat(value, ty).is_some()
    }

    /// `value` as the operand that may be memory, with a broadcast where AVX-512 allows one.
    pub(super) fn source(&mut self, value: Value, ty: Type) -> Arg {
        let address = if self.is_constant(value) {
            return self.lanes_source(&self.constant_lanes(value, ty), ty);
        } else if let Some((address, offset)) = self.foldable_load(value, ty) {
            self.address(address, offset)
        } else if let Some((address, offset)) = self.foldable_splat(value, ty) {
            Address { broadcast: true, ..self.address(address, offset) }
        } else {
            return Use(self.reg_as(value, ty));
        };
        Memory(address)
    }

    /// As `source`, for an instruction that cannot broadcast.
    pub(super) fn whole_source(&mut self, value: Value, ty: Type) -> Arg {
        if self.foldable_load(value, ty).is_some() { self.source(value, ty) } else { Use(self.reg(value)) }
    }

    /// The address and offset of a plain load of `ty`'s size that can be done here instead.
    pub(super) fn foldable_load(&self, value: Value, ty: Type) -> Option<(Value, i32)> {
        let (address, access, offset) = self.movable_load(value)?;
        (access == Access::Full && byte_count(self.function.ty(value)) == byte_count(ty))
            .then_some((address, offset))
    }

    fn foldable_splat(&self, value: Value, ty: Type) -> Option<(Value, i32)> {
        let splat = self.sole_producer(value).filter(|inst| inst.op == Op::Splat && self.has_avx512())?;
        self.foldable_load(splat.args[0], Type::scalar(ty.kind))
    }

    /// Orders the operands of a commutative op so that the second is in memory, if either is.
    pub(super) fn memory_last(&self, a: Value, b: Value, ty: Type) -> (Value, Value) {
        if self.in_memory(a, ty) && !self.in_memory(b, ty) { (b, a) } else { (a, b) }
    }

    /// A constant of the pool with the given lanes, each `bytes` long.
    pub(super) fn pooled(&mut self, lanes: impl IntoIterator<Item = u64>, bytes: usize) -> Address {
        let mut constant = Constant::new();
        lanes.into_iter().for_each(|lane| constant.extend_from_slice(&lane.to_le_bytes()[..bytes]));
        let index = self.program.intern(constant);
        Address::new(Base::Symbol(Symbol::Constant(index)), 0)
    }

    /// `bits` in every lane of `ty`, as the operand that may be memory.
    pub(super) fn repeated(&mut self, bits: u64, ty: Type) -> Arg {
        self.lanes_source(&[bits], ty)
    }

    /// One entry for each lane of `ty`, or a single one for all.
    fn constant_lanes(&self, value: Value, ty: Type) -> SmallVec<[u64; 16]> {
        let own = self.function.ty(value);
        let count = if self.uniform(value).is_some() { 1 } else { ty.lanes.into() };
        let lanes = (0..count).map(|lane| self.lane_bits(value, lane));
        lanes
            .map(|bits| if own.kind == Kind::Bool && own.is_vector() { bits.wrapping_neg() } else { bits })
            .collect()
    }

    fn lanes_address(&mut self, lanes: &[u64], ty: Type) -> Address {
        let broadcast = lanes.len() < ty.lanes.into();
        Address { broadcast, ..self.pooled(lanes.iter().copied(), 4 << wide(ty)) }
    }

    fn lanes_source(&mut self, lanes: &[u64], ty: Type) -> Arg {
        let address = self.lanes_address(lanes, ty);
        if let Some(pinned) = (ty.is_vector() || ty.kind.is_float()).then(|| self.pin(address, ty)).flatten()
        {
            return pinned;
        }
        if !address.broadcast || self.has_avx512() {
            return Memory(address);
        }
        Memory(self.pooled(std::iter::repeat_n(lanes[0], ty.lanes.into()), 4 << wide(ty)))
    }

    /// Materialises a constant. This may change the flags.
    fn constant(&mut self, value: Value, ty: Type) -> Reg {
        let bits = self.uniform(value);
        match Self::first_register(ty) {
            Register::EAX | Register::RAX => self.integer(bits.unwrap_or(0), ty),
            Register::K0 => self.constant_mask(value),
            _ if bits == Some(0) => self.zeros(Size::of(ty)),
            _ => {
                let address = self.lanes_address(&self.constant_lanes(value, ty), ty);
                self.fetch(address, ty)
            }
        }
    }

    pub(super) fn zeros(&mut self, size: Size) -> Reg {
        let to = self.temporary(size.first());
        self.emit_vector(&opcodes::CLEAR, Size::Xmm, &[Arg::Cleared(to.sized(Size::Xmm), 3)]);
        to
    }

    pub(super) fn integer(&mut self, bits: u64, ty: Type) -> Reg {
        let to = self.temporary(Self::first_register(ty));
        let (low, value) = (to.view(Register::EAX), bits as i64);
        if bits == 0 {
            self.emit(opcodes::XOR.register[0], &[Arg::Cleared(low, 2)]);
        } else if u32::try_from(bits).is_ok() {
            self.emit(Code::Mov_r32_imm32, &[Def(low), Immediate(OpKind::Immediate32, value)]);
        } else if i32::try_from(value).is_ok() {
            self.emit(Code::Mov_rm64_imm32, &[Def(to), Immediate(OpKind::Immediate32to64, value)]);
        } else {
            self.emit(Code::Mov_r64_imm64, &[Def(to), Immediate(OpKind::Immediate64, value)]);
        }
        to
    }
}
