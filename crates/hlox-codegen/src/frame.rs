//! What a stack frame holds: from the stack pointer upwards, the locals and then the spill slots.

use cranelift_entity::PrimaryMap;
use hlox_kernel::{Function, Local};
use regalloc2::{Edit, Output, PRegSet, SpillSlot};

use crate::{Error, MachineInst, Program, Role};

/// Of the stack pointer, in a function that has a frame.
pub const FRAME_ALIGNMENT: u32 = 64;
/// A frame touches the stack at least this often as it grows, so that it cannot skip a guard page.
pub const PROBE_STEP: u32 = 4096;
/// The unit of spill slots.
pub(crate) const SLOT_BYTES: usize = 8;
/// Far above what programs need, and half of a usual thread's stack, so that more is an error and no crash.
const MAX_BYTES: u32 = 4 << 20;

/// Each local's distance from the stack pointer, and the size of all.
pub(crate) fn place_locals(function: &Function) -> Result<(PrimaryMap<Local, i32>, u32), Error> {
    let mut offsets = PrimaryMap::with_capacity(function.locals.len());
    let mut end = 0u32;
    for &bytes in function.locals.values() {
        let start = end.next_multiple_of(if bytes >= FRAME_ALIGNMENT { FRAME_ALIGNMENT } else { 8 });
        end = start.saturating_add(bytes);
        if end > MAX_BYTES {
            return Err(Error::TooLarge("stack frame"));
        }
        offsets.push(start as i32);
    }
    Ok((offsets, end))
}

/// What an allocated program needs of its frame.
pub struct FrameSize {
    /// Of the locals and spill slots.
    pub bytes: u32,
    pub has_calls: bool,
    /// The registers that the allocator gave out.
    pub used: PRegSet,
    spills: usize,
}

impl FrameSize {
    pub fn of(program: &Program<impl MachineInst>, allocation: &Output) -> Result<Self, Error> {
        let moved = allocation.edits.iter().map(|(_, Edit::Move { to, .. })| to);
        let used = allocation.allocs.iter().chain(moved).filter_map(|place| place.as_reg()).collect();
        let spills = program.local_bytes.next_multiple_of(FRAME_ALIGNMENT) as usize;
        let bytes = spills + allocation.num_spillslots * SLOT_BYTES;
        if bytes > MAX_BYTES as usize {
            return Err(Error::TooLarge("stack frame"));
        }
        let has_calls = program.insts.iter().any(|inst| inst.role() == Role::Call);
        Ok(Self { bytes: bytes as u32, has_calls, used, spills })
    }

    /// A slot's distance from the stack pointer.
    pub fn offset(&self, slot: SpillSlot) -> i32 {
        (self.spills + slot.index() * SLOT_BYTES) as i32
    }
}
