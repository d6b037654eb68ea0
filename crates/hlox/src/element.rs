//! The Rust types of tensors' elements.

use bytemuck::{CheckedBitPattern, NoUninit, Zeroable};
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::{ElementType, Error, TensorType};

/// A Rust type whose values are tensor elements, bit for bit.
///
/// Elements that have no Rust type, such as the 8-bit floats, are read and written as bytes.
pub trait Element: NoUninit + CheckedBitPattern + Zeroable {
    /// The element type that it stands for.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($rust:ty => $variant:ident),*) => {
        $(impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        })*
    };
}

elements!(
    bool => Bool, i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64,
    f16 => F16, bf16 => BF16, f32 => F32, f64 => F64, Complex32 => C64, Complex64 => C128
);

pub(crate) fn cast<'a, T: Element>(ty: &TensorType, bytes: &'a [u8]) -> Result<&'a [T], Error> {
    // No bytes need no alignment.
    let elements = if bytes.is_empty() { Ok(&[][..]) } else { bytemuck::checked::try_cast_slice(bytes) };
    elements.ok().filter(|_| ty.element == T::TYPE).ok_or_else(|| mismatch::<T>(ty))
}

pub(crate) fn cast_mut<'a, T: Element>(ty: &TensorType, bytes: &'a mut [u8]) -> Result<&'a mut [T], Error> {
    if cast::<T>(ty, bytes)?.is_empty() {
        return Ok(&mut []);
    }
    bytemuck::checked::try_cast_slice_mut(bytes).map_err(|_| mismatch::<T>(ty))
}

fn mismatch<T: Element>(ty: &TensorType) -> Error {
    if ty.element == T::TYPE {
        Error::InvalidElements(ty.clone())
    } else {
        Error::ElementType { ty: ty.clone(), requested: T::TYPE }
    }
}

/// The size of a tensor, which a type from outside may not have.
pub(crate) fn checked_bytes(ty: &TensorType) -> Result<usize, Error> {
    // An empty axis must not hide an overflow of the others.
    let bound =
        ty.dims.iter().try_fold(ty.element.bytes().max(1), |bytes, &size| bytes.checked_mul(size.max(1)));
    match bound {
        Some(bound) if isize::try_from(bound).is_ok() => Ok(ty.bytes()),
        _ => Err(Error::TooLarge(ty.clone())),
    }
}

pub(crate) fn check_length(ty: &TensorType, given: usize) -> Result<(), Error> {
    if checked_bytes(ty)? == given { Ok(()) } else { Err(Error::DataLength { ty: ty.clone(), given }) }
}
