//! Addresses that are known only when a program runs.

use smallvec::SmallVec;

use crate::memory::Address;

/// An offset from one of a run's [`Operands`].
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    base: usize,
    offset: u64,
}

/// The addresses of one run: zero, its working memory, its stop word, its parameters and its results.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Operands(SmallVec<[Address; 16]>);

impl Operand {
    pub const STOP: Self = Self { base: 2, offset: 0 };

    /// A number that is the same in every run.
    pub fn fixed(value: u64) -> Self {
        Self { base: 0, offset: value }
    }

    pub fn working(offset: usize) -> Self {
        Self { base: 1, offset: offset as u64 }
    }

    /// `position` counts the parameters and then the results.
    pub fn passed(position: usize, offset: usize) -> Self {
        Self { base: 3 + position, offset: offset as u64 }
    }
}

impl Operands {
    pub fn new(working: Address, stop: Address, passed: impl Iterator<Item = Address>) -> Self {
        Self([0, working, stop].into_iter().chain(passed).collect())
    }

    #[inline]
    pub fn address(&self, operand: Operand) -> Address {
        self.0[operand.base] + operand.offset
    }

    pub fn addresses(&self, operands: &[Operand]) -> impl Iterator<Item = Address> {
        operands.iter().map(|&operand| self.address(operand))
    }

    /// Whether any of `operands` lies elsewhere than it did in the run `before`.
    pub fn has_moved(&self, operands: &[Operand], before: &Self) -> bool {
        operands.iter().any(|operand| self.0[operand.base] != before.0[operand.base])
    }
}
