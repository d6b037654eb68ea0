//! Arrays that own their memory.

use std::fmt;

use memmap2::MmapMut;

use crate::element::{cast, cast_mut, check_length, checked_bytes};
use crate::ir::Literal;
use crate::{Element, ElementType, Error, Memory, TensorType, TensorView, TensorViewMut};

/// A dense row-major array that owns its memory. [`TensorView`] borrows one instead.
///
/// ```
/// let matrix = hlox::Tensor::from_elements(&[2, 2], &[1i32, 2, 3, 4])?;
/// assert_eq!(matrix.ty().to_string(), "tensor<2x2xi32>");
/// assert_eq!(matrix.elements::<i32>()?[2], 3);
/// assert!(matrix.elements::<f32>().is_err());
/// # Ok::<(), hlox::Error>(())
/// ```
pub struct Tensor {
    ty: TensorType,
    storage: Storage,
}

enum Storage {
    Memory(Memory),
    /// A part of a file. Writing to it changes a private copy of the page.
    Mapped(MmapMut),
}

impl Tensor {
    /// A tensor whose contents are unspecified until they are written.
    pub(crate) fn unfilled(ty: TensorType) -> Result<Self, Error> {
        let storage = Storage::Memory(Memory::new(checked_bytes(&ty)?)?);
        Ok(Self { ty, storage })
    }

    pub(crate) fn mapped(ty: TensorType, mapping: MmapMut) -> Self {
        Self { ty, storage: Storage::Mapped(mapping) }
    }

    /// A tensor with every bit clear.
    pub fn zeroed(ty: TensorType) -> Result<Self, Error> {
        let mut tensor = Self::unfilled(ty)?;
        tensor.bytes_mut().fill(0);
        Ok(tensor)
    }

    /// Copies the little-endian `bytes` of every element. A narrower element than a byte fills one.
    pub fn from_bytes(ty: TensorType, bytes: &[u8]) -> Result<Self, Error> {
        check_length(&ty, bytes.len())?;
        let mut tensor = Self::unfilled(ty)?;
        tensor.bytes_mut().copy_from_slice(bytes);
        tensor.normalize_booleans();
        Ok(tensor)
    }

    /// Copies `elements` into a tensor of shape `dims`.
    pub fn from_elements<T: Element>(dims: &[usize], elements: &[T]) -> Result<Self, Error> {
        TensorView::new(dims, elements)?.to_tensor()
    }

    /// A tensor with no axes and one element.
    pub fn scalar<T: Element>(element: T) -> Result<Self, Error> {
        Self::from_elements(&[], &[element])
    }

    /// Copies a constant of the IR.
    pub fn from_literal(literal: &Literal) -> Result<Self, Error> {
        let (mut tensor, stored) = (Self::unfilled(literal.ty().clone())?, literal.stored_bytes());
        tensor
            .bytes_mut()
            .chunks_exact_mut(stored.len().max(1))
            .for_each(|part| part.copy_from_slice(stored));
        Ok(tensor)
    }

    /// Copies the tensor into a constant of the IR.
    pub fn to_literal(&self) -> Literal {
        self.view().to_literal()
    }

    /// The shape and element type.
    #[inline]
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The bytes of every element.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Memory(memory) => memory,
            Storage::Mapped(mapping) => mapping,
        }
    }

    /// The bytes of every element, for writing.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.parts_mut().1
    }

    #[inline]
    pub(crate) fn parts_mut(&mut self) -> (&TensorType, &mut [u8]) {
        match &mut self.storage {
            Storage::Memory(memory) => (&self.ty, memory),
            Storage::Mapped(mapping) => (&self.ty, mapping),
        }
    }

    /// The elements, if their type is `T`.
    pub fn elements<T: Element>(&self) -> Result<&[T], Error> {
        cast(&self.ty, self.bytes())
    }

    /// The elements for writing, if their type is `T`.
    pub fn elements_mut<T: Element>(&mut self) -> Result<&mut [T], Error> {
        let (ty, bytes) = self.parts_mut();
        cast_mut(ty, bytes)
    }

    /// Lends the tensor, to stand beside other views in a call's inputs.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView::of(&self.ty, self.bytes())
    }

    /// Lends the tensor, to stand beside other views in a call's outputs.
    #[inline]
    pub fn view_mut(&mut self) -> TensorViewMut<'_> {
        let (ty, bytes) = self.parts_mut();
        TensorViewMut::of(ty, bytes)
    }

    /// Other programs take any byte but 0 as true, and generated code takes only 1.
    pub(crate) fn normalize_booleans(&mut self) {
        if self.ty.element == ElementType::Bool {
            self.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.ty)
    }
}
