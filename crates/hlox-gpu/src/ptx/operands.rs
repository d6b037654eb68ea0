//! The registers that values have, and the memory that each address points into.

use std::fmt::{self, Display, Formatter};

use hlox_kernel::{Function, Kind, Op, Value};
use smallvec::SmallVec;

use super::{Printer, emit};

/// Registers are untyped, so floats and integers of one width share a class.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Predicate,
    Half,
    Word,
    Double,
}

impl Class {
    const ALL: [Class; 4] = [Class::Predicate, Class::Half, Class::Word, Class::Double];

    pub fn of(kind: Kind) -> Self {
        match kind.bits() {
            1 => Class::Predicate,
            32 => Class::Word,
            _ => Class::Double,
        }
    }

    pub fn name(self) -> &'static str {
        ["pred", "b16", "b32", "b64"][self as usize]
    }

    fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%d"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Register(Class, u32),
    Constant(Kind, u64),
}

impl Operand {
    fn class(self) -> Class {
        match self {
            Operand::Register(class, _) => class,
            Operand::Constant(kind, _) => Class::of(kind),
        }
    }

    /// The same bits, spelt as an instruction on `kind` wants a constant.
    pub fn as_kind(self, kind: Kind) -> Self {
        if let Operand::Constant(_, bits) = self { Operand::Constant(kind, bits) } else { self }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Operand::Register(class, number) => write!(f, "{}{number}", class.prefix()),
            Operand::Constant(Kind::F32, bits) => write!(f, "0f{bits:08X}"),
            Operand::Constant(Kind::F64, bits) => write!(f, "0d{bits:016X}"),
            Operand::Constant(kind, bits) if kind.read_signed(bits).unsigned_abs() < 1 << 20 => {
                write!(f, "{}", kind.read_signed(bits))
            }
            Operand::Constant(_, bits) => write!(f, "{bits:#x}"),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Space {
    Global,
    Shared,
    Local,
}

impl Display for Space {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(["global", "shared", "local"][*self as usize])
    }
}

pub(super) type Lanes = SmallVec<[Operand; 4]>;

pub(super) struct Operands {
    lanes: Vec<Lanes>,
    spaces: Vec<Option<Space>>,
    counts: [u32; 4],
}

impl Operands {
    pub fn new(function: &Function) -> Self {
        let count = function.value_count();
        Self { lanes: vec![Lanes::new(); count], spaces: vec![None; count], counts: [0; 4] }
    }

    pub fn fresh(&mut self, class: Class) -> Operand {
        self.counts[class as usize] += 1;
        Operand::Register(class, self.counts[class as usize] - 1)
    }

    /// Gives `value` new registers.
    pub fn define(&mut self, function: &Function, value: Value) -> Lanes {
        let ty = function.ty(value);
        let lanes: Lanes = (0..ty.lanes).map(|_| self.fresh(Class::of(ty.kind))).collect();
        self.alias(value, lanes.clone());
        lanes
    }

    pub fn alias(&mut self, value: Value, lanes: Lanes) {
        self.lanes[value.as_u32() as usize] = lanes;
    }

    pub fn set_space(&mut self, value: Value, space: Space) {
        self.spaces[value.as_u32() as usize] = Some(space);
    }

    /// What is computed from an address points into the same memory.
    pub fn inherit_space(&mut self, value: Value, sources: &[Value]) {
        if let Some(space) = sources.iter().find_map(|source| self.spaces[source.as_u32() as usize]) {
            self.set_space(value, space);
        }
    }

    /// An address that does not derive from a slot or from shared memory is the device's.
    pub fn space(&self, address: Value) -> Space {
        self.spaces[address.as_u32() as usize].unwrap_or(Space::Global)
    }

    pub fn declarations(&self) -> String {
        let used = Class::ALL.into_iter().zip(self.counts).filter(|&(_, count)| count > 0);
        used.map(|(class, count)| format!("\t.reg .{} {}<{count}>;\n", class.name(), class.prefix()))
            .collect()
    }
}

impl Printer<'_> {
    pub(super) fn lanes(&self, value: Value) -> Lanes {
        let ty = self.function.ty(value);
        match self.function.inst(value).map(|inst| &inst.op) {
            Some(&Op::Constant(bits)) => (0..ty.lanes).map(|_| Operand::Constant(ty.kind, bits)).collect(),
            Some(Op::Lanes(lanes)) => lanes.iter().map(|&bits| Operand::Constant(ty.kind, bits)).collect(),
            _ => self.operands.lanes[value.as_u32() as usize]
                .iter()
                .map(|lane| lane.as_kind(ty.kind))
                .collect(),
        }
    }

    /// A scalar. A `Bool` is always in a register.
    pub(super) fn operand(&mut self, value: Value) -> Operand {
        if self.function.ty(value).kind == Kind::Bool { self.register(value) } else { self.lanes(value)[0] }
    }

    /// The lanes of a value, for instructions that take no constants.
    pub(super) fn registers(&mut self, value: Value) -> Lanes {
        let lanes = self.lanes(value).into_iter();
        lanes.map(|lane| if let Operand::Constant(..) = lane { self.copy_of(lane) } else { lane }).collect()
    }

    pub(super) fn register(&mut self, value: Value) -> Operand {
        self.registers(value)[0]
    }

    pub(super) fn copy_of(&mut self, source: Operand) -> Operand {
        let copy = self.operands.fresh(source.class());
        self.assign(copy, source);
        copy
    }

    pub(super) fn assign(&mut self, to: Operand, from: Operand) {
        match from {
            Operand::Constant(Kind::Bool, bits) => emit!(self, "setp.ne.u32 {to}, {bits}, 0"),
            Operand::Constant(kind, _) => {
                emit!(self, "mov.{} {to}, {}", to.class().name(), from.as_kind(kind.integer()))
            }
            Operand::Register(class, _) => emit!(self, "mov.{} {to}, {from}", class.name()),
        }
    }
}
