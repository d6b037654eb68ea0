//! Takes a compiled program apart into plain data, and puts one together again.

use hlox_ir::{Resolver, TensorType};
use hlox_kernel::FunctionId;
use hlox_native::{Image, Isa};
use hlox_plan::HostCall;
use hlox_runtime::SharedBytes;

use crate::compile::{resolve, target};
use crate::executable::Signature;
use crate::machine::Machine;
use crate::{Error, Executable, profiler};

/// All of an [`Executable`] but its signature and its host functions. It holds no address.
pub struct Parts {
    pub code: SharedBytes,
    /// Where each function begins in the code.
    pub starts: Vec<usize>,
    pub entry: u32,
    /// Each is aligned to 64 bytes.
    pub constants: Vec<SharedBytes>,
    pub host_calls: Vec<HostCall>,
    pub arena_bytes: usize,
    pub scratch_bytes: usize,
    pub stats: Vec<(&'static str, usize)>,
}

/// Spells out all that code depends on in this machine and process. `None` if code must be made anew.
pub fn machine_key() -> Option<String> {
    // The names that a profiler is given come only from compiling.
    let isa = Isa::detect().ok().filter(|_| !profiler::is_wanted())?;
    Some(format!("{} {:?}", isa.name(), target(isa)))
}

impl Executable {
    pub fn parts(&self) -> Parts {
        let Machine { image, entry, constants, hosts, arena_bytes, scratch_stride, .. } = &self.machine;
        Parts {
            code: SharedBytes::new(image.bytes().to_vec()),
            starts: image.starts().to_vec(),
            entry: entry.as_u32(),
            constants: constants.clone(),
            host_calls: hosts.iter().map(|host| host.call.clone()).collect(),
            arena_bytes: *arena_bytes,
            scratch_bytes: *scratch_stride,
            stats: self.stats.clone(),
        }
    }

    /// # Safety
    /// `parts` must be those of a program with these parameters, results and donations, which this
    /// build compiled under the same [`machine_key`].
    #[allow(unsafe_code)]
    pub unsafe fn from_parts(
        parts: Parts,
        (parameters, results): (&[TensorType], &[TensorType]),
        donations: &[(usize, usize)],
        resolver: Resolver,
    ) -> Result<Self, Error> {
        let Parts { code, starts, entry, constants, host_calls, arena_bytes, scratch_bytes, stats } = parts;
        let hosts = resolve(host_calls, resolver)?;
        let (image, entry) = (Image::new(&code, starts)?, FunctionId::from_u32(entry));
        let machine = Machine::new(image, entry, constants, hosts, arena_bytes, scratch_bytes);
        Ok(Self { signature: Signature::new(parameters, results.iter(), donations), machine, stats })
    }
}
