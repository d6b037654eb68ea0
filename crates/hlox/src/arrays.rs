//! Tensors as `ndarray`'s arrays, and the reverse, without a copy.

use ndarray::{ArrayBase, ArrayView, ArrayViewD, ArrayViewMut, Data, DataMut, Dimension};

use crate::ir::Dims;
use crate::{Element, Error, Tensor, TensorType, TensorView, TensorViewMut};

/// Fails unless the array is in row-major order. [`Tensor::from_array`] copies any other.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for TensorView<'a> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self, Error> {
        Self::new(array.shape(), array.to_slice().ok_or_else(|| strided::<T>(array.shape()))?)
    }
}

impl<'a, S: Data<Elem: Element>, D: Dimension> TryFrom<&'a ArrayBase<S, D>> for TensorView<'a> {
    type Error = Error;

    fn try_from(array: &'a ArrayBase<S, D>) -> Result<Self, Error> {
        array.view().try_into()
    }
}

/// Fails unless the array is in row-major order.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for TensorViewMut<'a> {
    type Error = Error;

    fn try_from(array: ArrayViewMut<'a, T, D>) -> Result<Self, Error> {
        let dims = Dims::from_slice(array.shape());
        Self::new(&dims, array.into_slice().ok_or_else(|| strided::<T>(&dims))?)
    }
}

impl<'a, S: DataMut<Elem: Element>, D: Dimension> TryFrom<&'a mut ArrayBase<S, D>> for TensorViewMut<'a> {
    type Error = Error;

    fn try_from(array: &'a mut ArrayBase<S, D>) -> Result<Self, Error> {
        array.view_mut().try_into()
    }
}

impl<'a> TensorView<'a> {
    /// The elements as an array, if their type is `T`.
    pub fn array<T: Element>(&self) -> Result<ArrayViewD<'a, T>, Error> {
        ArrayView::from_shape(&self.ty().dims[..], self.elements()?)
            .map_err(|_| Error::TooLarge(self.ty().clone()))
    }
}

impl Tensor {
    /// Copies an array of any layout.
    ///
    /// ```
    /// let matrix = hlox::ndarray::array![[1, 2], [3, 4]];
    /// let transposed = hlox::Tensor::from_array(&matrix.t())?;
    /// assert_eq!(transposed.elements::<i32>()?, [1, 3, 2, 4]);
    /// assert_eq!(transposed.array::<i32>()?[[0, 1]], 3);
    /// # Ok::<(), hlox::Error>(())
    /// ```
    pub fn from_array<T: Element, D: Dimension>(
        array: &ArrayBase<impl Data<Elem = T>, D>,
    ) -> Result<Self, Error> {
        let ty = TensorType::new(T::TYPE, array.shape());
        let mut tensor = Self::zeroed(ty.clone())?;
        let dense = ArrayViewMut::from_shape(array.raw_dim(), tensor.elements_mut::<T>()?);
        dense.map_err(|_| Error::TooLarge(ty))?.assign(array);
        Ok(tensor)
    }

    /// The elements as an array, if their type is `T`.
    pub fn array<T: Element>(&self) -> Result<ArrayViewD<'_, T>, Error> {
        self.view().array()
    }
}

fn strided<T: Element>(dims: &[usize]) -> Error {
    Error::NotRowMajor(TensorType::new(T::TYPE, dims))
}
