//! Arrays in memory that the caller owns.

use std::borrow::Cow;
use std::fmt;

use crate::element::{cast, check_length};
use crate::ir::Literal;
use crate::{Element, ElementType, Error, Tensor, TensorType};

/// A dense row-major array that borrows its elements, from a slice, an `ndarray` or a [`Tensor`].
///
/// ```
/// use hlox::TensorView;
///
/// let pixels = vec![0u8; 6];
/// let image = TensorView::new(&[2, 3], &pixels)?;
/// assert_eq!(image.bytes().as_ptr(), pixels.as_ptr());
///
/// let array = hlox::ndarray::array![[1.0f32, 2.0], [3.0, 4.0]];
/// assert_eq!(TensorView::try_from(&array)?.ty().to_string(), "tensor<2x2xf32>");
/// # Ok::<(), hlox::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorView<'a> {
    ty: Cow<'a, TensorType>,
    bytes: &'a [u8],
}

impl<'a> TensorView<'a> {
    #[inline]
    pub(crate) fn of(ty: &'a TensorType, bytes: &'a [u8]) -> Self {
        Self { ty: Cow::Borrowed(ty), bytes }
    }

    /// Sees `elements` as a tensor of shape `dims`.
    pub fn new<T: Element>(dims: &[usize], elements: &'a [T]) -> Result<Self, Error> {
        let (ty, bytes) = (TensorType::new(T::TYPE, dims), bytemuck::cast_slice(elements));
        check_length(&ty, bytes.len())?;
        Ok(Self { ty: Cow::Owned(ty), bytes })
    }

    /// Sees one element as a tensor with no axes.
    pub fn scalar<T: Element>(element: &'a T) -> Self {
        Self { ty: Cow::Owned(TensorType::scalar(T::TYPE)), bytes: bytemuck::bytes_of(element) }
    }

    /// Sees little-endian `bytes` as a tensor. A call needs them to be aligned to their elements.
    pub fn from_bytes(ty: TensorType, bytes: &'a [u8]) -> Result<Self, Error> {
        check_length(&ty, bytes.len())?;
        if ty.element == ElementType::Bool {
            cast::<bool>(&ty, bytes)?;
        }
        Ok(Self { ty: Cow::Owned(ty), bytes })
    }

    /// The shape and element type.
    #[inline]
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The bytes of every element.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The elements, if their type is `T`.
    pub fn elements<T: Element>(&self) -> Result<&'a [T], Error> {
        cast(&self.ty, self.bytes)
    }

    /// Copies the elements into memory of their own.
    pub fn to_tensor(&self) -> Result<Tensor, Error> {
        Tensor::from_bytes(self.ty().clone(), self.bytes)
    }

    /// Copies the elements into a constant of the IR.
    pub fn to_literal(&self) -> Literal {
        Literal::new(self.ty().clone(), self.bytes.to_vec())
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view()
    }
}

/// The caller's memory, for [`Executable::call`](crate::Executable::call) to write a result to.
pub struct TensorViewMut<'a> {
    ty: Cow<'a, TensorType>,
    /// Not every value of these bytes need be an element, so only a call may write them.
    bytes: &'a mut [u8],
    are_elements: fn(&[u8]) -> bool,
}

impl<'a> TensorViewMut<'a> {
    #[inline]
    pub(crate) fn of(ty: &'a TensorType, bytes: &'a mut [u8]) -> Self {
        Self { ty: Cow::Borrowed(ty), bytes, are_elements: |_| true }
    }

    /// Sees `elements` as a tensor of shape `dims`.
    #[allow(unsafe_code)]
    pub fn new<T: Element>(dims: &[usize], elements: &'a mut [T]) -> Result<Self, Error> {
        let (ty, length) = (TensorType::new(T::TYPE, dims), size_of_val(elements));
        check_length(&ty, length)?;
        // SAFETY: a `T` has no padding, and every write is followed by `settle`, which leaves valid ones.
        let bytes = unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), length) };
        let are_elements = |bytes: &[u8]| bytemuck::checked::try_cast_slice::<u8, T>(bytes).is_ok();
        Ok(Self { ty: Cow::Owned(ty), bytes, are_elements })
    }

    /// Sees `bytes` as a tensor. A call needs them to be aligned to their elements.
    pub fn from_bytes(ty: TensorType, bytes: &'a mut [u8]) -> Result<Self, Error> {
        check_length(&ty, bytes.len())?;
        Ok(Self { ty: Cow::Owned(ty), bytes, are_elements: |_| true })
    }

    /// The shape and element type.
    #[inline]
    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// The contents, for reading.
    pub fn view(&self) -> TensorView<'_> {
        TensorView::of(&self.ty, self.bytes)
    }

    /// Whoever writes to these must then call [`Self::settle`], even after an error.
    #[inline]
    pub(crate) fn unsettled_bytes(&mut self) -> &mut [u8] {
        self.bytes
    }

    /// Clears the bytes unless they are elements, as when a host function writes a `bool` of 2.
    #[inline]
    pub(crate) fn settle(&mut self) -> Result<(), Error> {
        if (self.are_elements)(self.bytes) {
            return Ok(());
        }
        self.bytes.fill(0);
        Err(Error::InvalidElements(self.ty().clone()))
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorView({})", self.ty)
    }
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorViewMut({})", self.ty)
    }
}
