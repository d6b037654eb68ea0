//! A value that any thread may borrow or delete at any time, without a lock or an allocation.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const DELETED: usize = 1;
/// Set for a moment, while the only loan replaces the value.
const CHANGING: usize = 2;
const ONE_LOAN: usize = 4;

/// After [`Self::delete`] no new loan is made, and the value is dropped with the last one.
pub struct Lendable<T> {
    /// [`DELETED`], plus [`ONE_LOAN`] for each loan. Whoever makes it exactly `DELETED` owns the value.
    state: AtomicUsize,
    /// How many of the loans are pins.
    pins: AtomicUsize,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: threads share the value through loans, and any one of them may come to own it.
unsafe impl<T: Send + Sync> Sync for Lendable<T> {}

pub struct Loan<'a, T>(&'a Lendable<T>);

impl<T> Lendable<T> {
    pub fn new(value: T) -> Self {
        Self { state: AtomicUsize::new(0), pins: AtomicUsize::new(0), value: UnsafeCell::new(Some(value)) }
    }

    pub fn is_deleted(&self) -> bool {
        self.state.load(Acquire) & DELETED != 0
    }

    /// Borrows the value, unless it has been deleted.
    #[inline]
    pub fn lend(&self) -> Option<Loan<'_, T>> {
        let lend = |state| (state & (DELETED | CHANGING) == 0).then_some(state + ONE_LOAN);
        loop {
            match self.state.fetch_update(Acquire, Acquire, lend) {
                Ok(_) => return Some(Loan(self)),
                Err(state) if state & DELETED != 0 => return None,
                Err(_) => std::hint::spin_loop(),
            }
        }
    }

    pub fn delete(&self) {
        if let Some(loan) = self.lend() {
            loan.delete();
        }
    }

    /// Ends a loan that [`Loan::pin`] kept open. False if there is none.
    pub fn unpin(&self) -> bool {
        let unpinned = self.pins.fetch_update(AcqRel, Acquire, |pins| pins.checked_sub(1));
        unpinned.map(|_| drop(Loan(self))).is_ok()
    }

    /// # Safety
    /// The caller must be the one who made the state exactly `DELETED`.
    unsafe fn take(&self) -> Option<T> {
        // SAFETY: no loan is left, and none can be made.
        unsafe { (*self.value.get()).take() }
    }
}

impl<T> Loan<'_, T> {
    /// Keeps the loan open until [`Lendable::unpin`].
    pub fn pin(self) {
        self.0.pins.fetch_add(1, AcqRel);
        mem::forget(self);
    }

    pub fn delete(self) {
        self.0.state.fetch_or(DELETED, AcqRel);
    }

    /// Gives all later loans another value, if this is the only one now.
    pub fn replace(&mut self, new: T) {
        if self.0.state.compare_exchange(ONE_LOAN, ONE_LOAN | CHANGING, AcqRel, Acquire).is_ok() {
            // SAFETY: this loan is borrowed exclusively, there is no other, and none can be made.
            let _old = unsafe { (*self.0.value.get()).replace(new) };
            self.0.state.swap(ONE_LOAN, AcqRel);
        }
    }

    /// Deletes the value and takes it, if this is its only loan.
    pub fn into_value(self) -> Result<T, Self> {
        if self.0.state.compare_exchange(ONE_LOAN, DELETED, AcqRel, Acquire).is_err() {
            return Err(self);
        }
        // SAFETY: the exchange ended this loan and made the state `DELETED`.
        Ok(unsafe { ManuallyDrop::new(self).0.take() }.expect("a loan keeps the value"))
    }
}

impl<T> Deref for Loan<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: only the sole loan writes the value, and not while it is borrowed.
        unsafe { &*self.0.value.get() }.as_ref().expect("a loan keeps the value")
    }
}

impl<T> Drop for Loan<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.0.state.fetch_sub(ONE_LOAN, AcqRel) == ONE_LOAN | DELETED {
            // SAFETY: this was the last loan of a deleted value.
            drop(unsafe { self.0.take() });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_deleted_value_lives_until_its_last_loan_ends() {
        let witness = Arc::new(7);
        let lendable = Lendable::new(witness.clone());
        let loan = lendable.lend().unwrap();
        lendable.lend().unwrap().pin();
        lendable.delete();
        assert!(lendable.is_deleted() && lendable.lend().is_none());
        assert_eq!(**loan, 7);
        drop(loan);
        assert_eq!(Arc::strong_count(&witness), 2);
        assert!(lendable.unpin());
        assert_eq!(Arc::strong_count(&witness), 1);
        assert!(!lendable.unpin());
    }

    #[test]
    fn only_a_sole_loan_replaces_the_value() {
        let lendable = Lendable::new(7);
        let (mut first, second) = (lendable.lend().unwrap(), lendable.lend().unwrap());
        first.replace(8);
        assert_eq!(*second, 7);
        drop(second);
        first.replace(9);
        assert_eq!(*lendable.lend().unwrap(), 9);
    }

    #[test]
    fn only_a_sole_loan_takes_the_value() {
        let lendable = Lendable::new(7);
        let (first, second) = (lendable.lend().unwrap(), lendable.lend().unwrap());
        assert!(first.into_value().is_err());
        assert_eq!(second.into_value().ok(), Some(7));
        assert!(lendable.is_deleted());
    }
}
