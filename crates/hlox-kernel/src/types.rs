//! The types of kernel values.

/// What one lane holds. Integers have no sign of their own: each op says how it reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Bool,
    I32,
    I64,
    F32,
    F64,
}

impl Kind {
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Kind::Bool => 1,
            Kind::I32 | Kind::F32 => 32,
            Kind::I64 | Kind::F64 => 64,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Kind::F32 | Kind::F64)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Kind::I32 | Kind::I64)
    }

    /// The integer kind of the same width.
    pub fn integer(self) -> Kind {
        match self {
            Kind::F32 => Kind::I32,
            Kind::F64 => Kind::I64,
            other => other,
        }
    }

    /// `bits` with everything above this kind's width cleared.
    #[inline]
    pub fn truncate(self, bits: u64) -> u64 {
        bits & (u64::MAX >> (64 - self.bits()))
    }

    #[inline]
    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The signed integer that `bits` hold.
    #[inline]
    pub fn read_signed(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        (bits as i64) << spare >> spare
    }

    /// The float that `bits` hold.
    #[inline]
    pub fn read_float(self, bits: u64) -> f64 {
        if self == Kind::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    /// The bits of the float nearest to `value`.
    #[inline]
    pub fn write_float(self, value: f64) -> u64 {
        if self == Kind::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }
}

/// A scalar, or a vector of 2, 4, 8 or 16 lanes that fits one of the target's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub kind: Kind,
    pub lanes: u8,
}

impl Type {
    pub const ADDRESS: Type = Type::scalar(Kind::I64);

    pub const fn scalar(kind: Kind) -> Self {
        Self { kind, lanes: 1 }
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }
}
