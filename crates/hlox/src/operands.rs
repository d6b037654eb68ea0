//! What may stand among the inputs and the outputs of a call.

use std::borrow::Borrow;

use crate::{Tensor, TensorView, TensorViewMut};

/// An argument of a call: a [`Tensor`] or a [`TensorView`], or a reference to one.
///
/// In an `Option`, `None` stands for a donated argument that is in its result's memory already; see
/// [`Executable::call`](crate::Executable::call).
pub trait Input {
    /// The tensor, if there is one.
    fn tensor(&self) -> Option<TensorView<'_>>;
}

impl<T: Borrow<Tensor>> Input for T {
    #[inline]
    fn tensor(&self) -> Option<TensorView<'_>> {
        Some(self.borrow().view())
    }
}

impl Input for TensorView<'_> {
    #[inline]
    fn tensor(&self) -> Option<TensorView<'_>> {
        Some(TensorView::of(self.ty(), self.bytes()))
    }
}

impl Input for &TensorView<'_> {
    #[inline]
    fn tensor(&self) -> Option<TensorView<'_>> {
        TensorView::tensor(self)
    }
}

impl<T: Input> Input for Option<T> {
    #[inline]
    fn tensor(&self) -> Option<TensorView<'_>> {
        self.as_ref()?.tensor()
    }
}

/// Where a call puts a result: a [`Tensor`] or a [`TensorViewMut`], or a mutable reference to one.
pub trait Output: sealed::Destination {}

impl<T: sealed::Destination> Output for T {}

pub(crate) mod sealed {
    use super::*;
    use crate::{Error, TensorType};

    /// Only this crate can make one, and so get at bytes that have to be settled.
    pub struct Key(pub(crate) ());

    pub trait Destination {
        fn result_type(&self) -> &TensorType;
        fn result_bytes(&mut self, key: Key) -> &mut [u8];
        /// Follows every write.
        fn finish(&mut self) -> Result<(), Error> {
            Ok(())
        }
    }

    impl Destination for Tensor {
        #[inline]
        fn result_type(&self) -> &TensorType {
            self.ty()
        }

        #[inline]
        fn result_bytes(&mut self, _: Key) -> &mut [u8] {
            self.bytes_mut()
        }
    }

    impl Destination for TensorViewMut<'_> {
        #[inline]
        fn result_type(&self) -> &TensorType {
            self.ty()
        }

        #[inline]
        fn result_bytes(&mut self, _: Key) -> &mut [u8] {
            self.unsettled_bytes()
        }

        #[inline]
        fn finish(&mut self) -> Result<(), Error> {
            self.settle()
        }
    }

    impl<T: Destination> Destination for &mut T {
        #[inline]
        fn result_type(&self) -> &TensorType {
            T::result_type(self)
        }

        #[inline]
        fn result_bytes(&mut self, key: Key) -> &mut [u8] {
            T::result_bytes(self, key)
        }

        #[inline]
        fn finish(&mut self) -> Result<(), Error> {
            T::finish(self)
        }
    }
}
