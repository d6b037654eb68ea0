//! Finds the memory that a thread's address is in, and checks the access.

use crate::history::{Action, Clock, History, Scope};
use crate::memory::{Buffer, Contents, WINDOW_BITS, offset_within};
use crate::{LOCAL_WINDOW, Memory, SHARED_WINDOW, Space};

/// All the memory that one block can reach.
pub(crate) struct BlockMemory<'a> {
    pub global: &'a mut Memory,
    pub shared: Buffer,
    /// That of each thread in turn.
    pub local: Contents,
    pub local_bytes: usize,
    pub parameters: Contents,
}

/// One buffer, as threads address it.
pub(crate) struct Window<'a> {
    pub contents: &'a mut Contents,
    /// There is none where no two threads can race.
    history: Option<&'a mut History>,
    clock: &'a Clock,
    start: u64,
    size: usize,
    /// The distance between two threads' copies of the buffer.
    pitch: usize,
}

pub(crate) fn share_window(address: u64, other: u64) -> bool {
    (address ^ other) >> WINDOW_BITS == 0
}

/// The space that `address` is in, and the address of that space's start.
fn resolve(space: Space, address: u64) -> (Space, u64) {
    match space {
        Space::Generic if share_window(address, SHARED_WINDOW) => (Space::Shared, SHARED_WINDOW),
        Space::Generic if share_window(address, LOCAL_WINDOW) => (Space::Local, LOCAL_WINDOW),
        Space::Generic => (Space::Global, 0),
        _ => (space, 0),
    }
}

#[cold]
pub(crate) fn describe(space: Space, address: u64, reason: String) -> String {
    let (space, start) = resolve(space, address);
    format!("{space:?} address {:#x}: {reason}", address - start).to_lowercase()
}

impl BlockMemory<'_> {
    pub fn window(&mut self, space: Space, address: u64, action: Action) -> Result<Window<'_>, String> {
        let (space, start) = resolve(space, address);
        let (contents, history, start) = match space {
            Space::Local => (&mut self.local, None, start),
            Space::Parameter => (&mut self.parameters, None, start),
            Space::Shared => (&mut self.shared.contents, Some(&mut self.shared.history), start),
            Space::Global | Space::Generic => {
                let (buffer, start) = self.global.buffers.find(address, action != Action::Read)?;
                if !buffer.history.is_touched() {
                    self.global.touched.push(start);
                }
                (&mut buffer.contents, Some(&mut buffer.history), start)
            }
        };
        let (size, pitch) =
            if space == Space::Local { (self.local_bytes, self.local_bytes) } else { (contents.len(), 0) };
        Ok(Window { contents, history, clock: &self.global.clock, start, size, pitch })
    }
}

impl Window<'_> {
    /// Checks and records an access to `bytes`, a power of two. Gives their offset in the contents.
    #[inline(always)]
    pub fn access(
        &mut self,
        address: u64,
        bytes: usize,
        thread: usize,
        (scope, action): (Scope, Action),
    ) -> Result<usize, String> {
        if address & (bytes as u64 - 1) != 0 {
            return Err(format!("misaligned for {bytes} bytes"));
        }
        let offset = offset_within(address.wrapping_sub(self.start), bytes, self.size)?;
        if let Some(history) = &mut self.history {
            let stamp = self.clock.stamp(thread, scope, action);
            history.record(self.clock, stamp, offset, bytes).map_err(|race| race.to_string())?;
        }
        Ok(thread * self.pitch + offset)
    }
}
