//! The kernels that steer conditional nodes. `conditions.ptx` says what each does.

use crate::device::Current;
use crate::error::Result;
use crate::module::{Kernel, Module};

pub(crate) struct Conditions {
    pub test_flag: Kernel,
    pub choose_branch: Kernel,
    pub count_down: Kernel,
    pub do_nothing: Kernel,
    _module: Module,
}

impl Conditions {
    /// The device's own copy, which its first loop or branch assembles.
    pub fn of(current: &Current) -> Result<&'static Self> {
        current.context.conditions.get_or_init(|| Self::assemble(current)).as_ref().map_err(Clone::clone)
    }

    fn assemble(current: &Current) -> Result<Self> {
        let module = Module::assemble(current, include_str!("conditions.ptx"))?;
        let kernel = |name| module.kernel(name, 1, 0, 4);
        Ok(Self {
            test_flag: kernel("test_flag")?,
            choose_branch: kernel("choose_branch")?,
            count_down: kernel("count_down")?,
            do_nothing: kernel("do_nothing")?,
            _module: module,
        })
    }
}
