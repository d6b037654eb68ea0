//! Tensors whose contents are known.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use crate::{ElementType, Native, Scalar, TensorType};

/// An immutable tensor, cheap to clone.
///
/// One whose elements all have the same bits keeps just one of them, so a splat equals the same
/// constant written densely. Equality is by bits: `0.0` differs from `-0.0`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    ty: TensorType,
    stored: Arc<Stored>,
}

/// Bytes with their digest, so that passes can hash a large constant again and again for free.
#[derive(Debug)]
struct Stored {
    digest: u128,
    /// The bytes follow `padding` others. Large ones start on a cache line, so that compiled code can
    /// read them where they are.
    padded: Vec<u8>,
    padding: usize,
}

impl Stored {
    fn new(mut bytes: Vec<u8>) -> Arc<Self> {
        const CACHE_LINE: usize = 64;
        const SMALLEST_ALIGNED: usize = 256 << 10;
        let (digest, mut padding) = (xxh3_128(&bytes), 0);
        if bytes.len() >= SMALLEST_ALIGNED {
            bytes.reserve_exact(CACHE_LINE);
            padding = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
            bytes.splice(..0, std::iter::repeat_n(0, padding));
        }
        Arc::new(Self { digest, padded: bytes, padding })
    }

    fn bytes(&self) -> &[u8] {
        &self.padded[self.padding..]
    }
}

impl PartialEq for Stored {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.bytes() == other.bytes()
    }
}

impl Eq for Stored {}

impl Hash for Stored {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(self.digest);
    }
}

impl Literal {
    /// Takes the little-endian bytes of every element in row-major order, or of a splat's one.
    ///
    /// # Panics
    /// If `bytes` has neither length.
    pub fn new(ty: TensorType, mut bytes: Vec<u8>) -> Self {
        let width = ty.element.bytes();
        assert!(bytes.len() == ty.bytes() || bytes.len() == width, "{} bytes do not fill {ty}", bytes.len());
        if ty.bytes() == 0 {
            bytes = Vec::new();
        } else if bytes.len() > width && bytes[width..] == bytes[..bytes.len() - width] {
            bytes = bytes[..width].to_vec();
        }
        Self { ty, stored: Stored::new(bytes) }
    }

    /// A tensor whose every element has the low bits of `bits`.
    pub fn splat_bits(ty: TensorType, bits: u128) -> Self {
        let bytes = (bits & ty.element.mask()).to_le_bytes()[..ty.element.bytes()].to_vec();
        Self::new(ty, bytes)
    }

    /// A tensor whose every element is `value`, converted to the element type.
    pub fn splat(ty: TensorType, value: Scalar) -> Self {
        let bits = value.to_bits(ty.element);
        Self::splat_bits(ty, bits)
    }

    /// A rank-0 tensor.
    pub fn scalar(element: ElementType, value: Scalar) -> Self {
        Self::splat(TensorType::scalar(element), value)
    }

    pub fn token() -> Self {
        Self::new(TensorType::scalar(ElementType::Token), Vec::new())
    }

    /// Takes the low bits of `bits(index)` for each row-major position in turn.
    pub fn from_bits_fn(ty: TensorType, mut bits: impl FnMut(usize) -> u128) -> Self {
        let (width, mask) = (ty.element.bytes(), ty.element.mask());
        let mut bytes = Vec::with_capacity(ty.bytes());
        for index in 0..ty.count() {
            bytes.extend_from_slice(&(bits(index) & mask).to_le_bytes()[..width]);
        }
        Self::new(ty, bytes)
    }

    /// Takes `value(index)`, converted to the element type, for each row-major position in turn.
    pub fn from_fn(ty: TensorType, mut value: impl FnMut(usize) -> Scalar) -> Self {
        let element = ty.element;
        Self::from_bits_fn(ty, |index| value(index).to_bits(element))
    }

    /// # Panics
    /// If there is neither one value nor one for each element.
    pub fn from_slice<T: Native>(dims: &[usize], values: &[T]) -> Self {
        Self::new(TensorType::new(T::ELEMENT, dims), bytemuck::cast_slice(values).to_vec())
    }

    /// Every element in row-major order, if `T` is the element type.
    pub fn to_vec<T: Native>(&self) -> Option<Vec<T>> {
        let read = || self.bytes().chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect();
        (self.ty.element == T::ELEMENT).then(read)
    }

    /// The element at row-major position `index`.
    pub fn get(&self, index: usize) -> Scalar {
        Scalar::from_bits(self.ty.element, self.bits_at(index))
    }

    /// Every element in row-major order.
    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> {
        (0..self.ty.count()).map(|index| self.get(index))
    }

    /// The one value of a splat.
    pub fn splat_value(&self) -> Option<Scalar> {
        self.is_splat().then(|| self.get(0))
    }

    /// The bytes that are kept: those of one element for a splat, or else of all.
    pub fn stored_bytes(&self) -> &[u8] {
        self.stored.bytes()
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// Whether there is at least one element, and all have the same bits.
    pub fn is_splat(&self) -> bool {
        !self.stored_bytes().is_empty() && self.stored_bytes().len() == self.ty.element.bytes()
    }

    /// The bytes of every element; a splat is written out.
    pub fn bytes(&self) -> Cow<'_, [u8]> {
        if self.stored_bytes().len() == self.ty.bytes() {
            Cow::Borrowed(self.stored_bytes())
        } else {
            Cow::Owned(self.stored_bytes().repeat(self.ty.count()))
        }
    }

    /// The bits of the element at row-major position `index`. A real part is the low half.
    pub fn bits_at(&self, index: usize) -> u128 {
        let width = self.ty.element.bytes();
        let start = if self.is_splat() { 0 } else { index * width };
        let mut bytes = [0; 16];
        bytes[..width].copy_from_slice(&self.stored_bytes()[start..start + width]);
        u128::from_le_bytes(bytes) & self.ty.element.mask()
    }

    /// The same elements in another shape. A splat can take any shape.
    pub fn reshaped(&self, dims: &[usize]) -> Self {
        let ty = self.ty.with_dims(dims);
        assert!(self.is_splat() || ty.count() == self.ty.count(), "{} does not fill {ty}", self.ty);
        let stored = if ty.count() == 0 { Stored::new(Vec::new()) } else { self.stored.clone() };
        Self { ty, stored }
    }
}
