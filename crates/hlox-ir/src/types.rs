//! Element and tensor types.

use std::fmt;

use smallvec::SmallVec;

/// Sizes of axes, or a list of axis numbers.
pub type Dims = SmallVec<[usize; 4]>;

macro_rules! element_types {
    ($($variant:ident $name:literal $bits:literal,)*) => {
        /// The type of a tensor's elements.
        ///
        /// In memory an element fills whole bytes. A narrower one sits in the low bits of its byte:
        /// writers clear the other bits and readers ignore them. A `Bool` is 0 or 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum ElementType {
            $($variant,)*
        }

        impl ElementType {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name that StableHLO gives the type.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The type that has this [`name`](Self::name).
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub fn bits(self) -> usize {
                match self {
                    $(Self::$variant => $bits,)*
                }
            }
        }
    };
}

// The classes below are ranges of this list.
element_types! {
    Bool "i1" 1,
    I2 "i2" 2, I4 "i4" 4, I8 "i8" 8, I16 "i16" 16, I32 "i32" 32, I64 "i64" 64,
    U2 "ui2" 2, U4 "ui4" 4, U8 "ui8" 8, U16 "ui16" 16, U32 "ui32" 32, U64 "ui64" 64,
    F4E2M1FN "f4E2M1FN" 4, F6E2M3FN "f6E2M3FN" 6, F6E3M2FN "f6E3M2FN" 6,
    F8E3M4 "f8E3M4" 8, F8E4M3 "f8E4M3" 8, F8E4M3FN "f8E4M3FN" 8, F8E4M3FNUZ "f8E4M3FNUZ" 8,
    F8E4M3B11FNUZ "f8E4M3B11FNUZ" 8, F8E5M2 "f8E5M2" 8, F8E5M2FNUZ "f8E5M2FNUZ" 8,
    F8E8M0FNU "f8E8M0FNU" 8,
    BF16 "bf16" 16, F16 "f16" 16, F32 "f32" 32, F64 "f64" 64,
    C64 "complex<f32>" 64, C128 "complex<f64>" 128,
    Token "token" 0,
}

impl ElementType {
    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// Ones in the low [`Self::bits`] bits.
    pub fn mask(self) -> u128 {
        u128::MAX.checked_shr(128 - self.bits() as u32).unwrap_or(0)
    }

    /// The least and greatest values of an integer type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        self.is_integer().then(|| {
            let mask = self.mask() as i128;
            if self.is_signed() { (!(mask >> 1), mask >> 1) } else { (0, mask) }
        })
    }

    pub fn is_signed(self) -> bool {
        (Self::I2..=Self::I64).contains(&self)
    }

    pub fn is_unsigned(self) -> bool {
        (Self::U2..=Self::U64).contains(&self)
    }

    /// Signed or unsigned, but not `Bool`.
    pub fn is_integer(self) -> bool {
        self.is_signed() || self.is_unsigned()
    }

    pub fn is_float(self) -> bool {
        (Self::F4E2M1FN..=Self::F64).contains(&self)
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// The type of a complex number's parts; any other type is its own.
    pub fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            other => other,
        }
    }

    /// The complex type whose parts have this type.
    pub fn complex(self) -> Option<Self> {
        match self {
            Self::F32 => Some(Self::C64),
            Self::F64 => Some(Self::C128),
            _ => None,
        }
    }

    /// The unsigned integer type of the same width.
    pub fn unsigned(self) -> Option<Self> {
        Self::ALL.iter().copied().find(|other| other.is_unsigned() && other.bits() == self.bits())
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A dense row-major array of static shape. A token is a rank-0 tensor that takes no memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub element: ElementType,
    pub dims: Dims,
}

impl TensorType {
    pub fn new(element: ElementType, dims: &[usize]) -> Self {
        Self { element, dims: Dims::from_slice(dims) }
    }

    pub fn scalar(element: ElementType) -> Self {
        Self::new(element, &[])
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.dims.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.count() * self.element.bytes()
    }

    pub fn with_element(&self, element: ElementType) -> Self {
        Self::new(element, &self.dims)
    }

    pub fn with_dims(&self, dims: &[usize]) -> Self {
        Self::new(self.element, dims)
    }
}

/// Prints StableHLO's spelling, such as `tensor<2x3xf32>`.
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.element == ElementType::Token {
            return f.write_str("!stablehlo.token");
        }
        f.write_str("tensor<")?;
        self.dims.iter().try_for_each(|size| write!(f, "{size}x"))?;
        write!(f, "{}>", self.element)
    }
}

/// How many elements apart the neighbours along each axis are.
pub fn row_major_strides(dims: &[usize]) -> Dims {
    let mut strides = Dims::from_elem(1, dims.len());
    for axis in (1..dims.len()).rev() {
        strides[axis - 1] = strides[axis] * dims[axis];
    }
    strides
}
