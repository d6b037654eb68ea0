//! How large and how deep an input may be. Each limit is far above what real programs need.

use crate::error::{Result, ensure, error};

/// How deep regions and calls may nest together, and likewise attributes or types.
pub const MAX_NESTING: usize = 128;

/// The most numbers in an attribute that is read as a list.
pub const MAX_LIST: usize = 1 << 20;

/// The most ops that may be imported, counting those of a function each time that it is inlined.
pub const MAX_OPS: usize = 1 << 24;

pub(crate) fn check_list(length: usize) -> Result<()> {
    ensure!(length <= MAX_LIST, "a list has more than the limit of {MAX_LIST} numbers");
    Ok(())
}

pub(crate) fn check_ops(count: usize) -> Result<()> {
    ensure!(count <= MAX_OPS, "the program has more than the limit of {MAX_OPS} ops");
    Ok(())
}

/// What may still be spent on the parts of an input that are named more than once. By sharing them, a
/// short file can spell a vast tree.
pub(crate) struct Fuel {
    left: usize,
    parts: &'static str,
}

impl Fuel {
    pub fn new(amount: usize, parts: &'static str) -> Self {
        Self { left: amount, parts }
    }

    pub fn spend(&mut self, amount: usize) -> Result<()> {
        let left = self.left.checked_sub(amount);
        self.left = left.ok_or_else(|| error!("the {} expand far beyond the file's size", self.parts))?;
        Ok(())
    }
}
