//! Loads, stores and atomic updates, a thread at a time.

use crate::code::lanes_of;
use crate::history::{Action, Scope};
use crate::memory::Contents;
use crate::registers::{LaneFault, Registers};
use crate::warp::{Context, Warp};
use crate::{Lanewise, Mask, Register, Transfer};

impl Warp {
    /// Visits the `bytes` at each active thread's address, with the lane and their offset.
    #[inline]
    pub fn access(
        &mut self,
        (transfer, address, bytes): (&Transfer, Register, usize),
        (scope, action): (Scope, Action),
        active: Mask,
        context: &mut Context,
        mut visit: impl FnMut(&mut Registers, usize, &mut Contents, usize),
    ) -> Result<(), LaneFault> {
        self.registers.require_defined(address, active, "address")?;
        for lane in lanes_of(active) {
            let thread = self.thread(lane);
            let address = self.registers.bits(address)[lane].wrapping_add_signed(transfer.offset);
            let stamp = context.memory.global.clock.stamp(thread, scope, action);
            let place = context.memory.access(transfer.space, address, bytes, thread, stamp);
            let (contents, offset) = place.map_err(|reason| (lane, reason))?;
            visit(&mut self.registers, lane, contents, offset);
        }
        Ok(())
    }

    pub fn load(
        &mut self,
        transfer: &Transfer,
        results: &[Register],
        address: Register,
        active: Mask,
        context: &mut Context,
    ) -> Result<(), LaneFault> {
        let bytes = transfer.element_bytes;
        let scope = if transfer.is_constant { Scope::Launch } else { Scope::Thread };
        let place = (transfer, address, bytes * results.len());
        self.access(place, (scope, Action::Read), active, context, |registers, lane, contents, offset| {
            for (position, &result) in results.iter().enumerate() {
                let (mut bits, is_undefined) = contents.element(offset + position * bytes, bytes);
                if let Some(width) = transfer.signed_bits {
                    let spare = 64 - 8 * bytes;
                    bits = ((bits << spare) as i64 >> spare) as u64 & u64::MAX >> (64 - width);
                }
                registers.set_lane(result, lane, bits, is_undefined);
            }
        })
    }

    pub fn store(
        &mut self,
        transfer: &Transfer,
        address: Register,
        elements: &[Register],
        active: Mask,
        context: &mut Context,
    ) -> Result<(), LaneFault> {
        let bytes = transfer.element_bytes;
        let place = (transfer, address, bytes * elements.len());
        self.access(
            place,
            (Scope::Thread, Action::Write),
            active,
            context,
            |registers, lane, contents, offset| {
                for (position, &element) in elements.iter().enumerate() {
                    let (bits, is_undefined) = registers.lane(element, lane);
                    contents.set_element(offset + position * bytes, bytes, bits, is_undefined);
                }
            },
        )
    }

    pub fn update(
        &mut self,
        transfer: &Transfer,
        update: &Lanewise,
        args: &[Register],
        active: Mask,
        context: &mut Context,
    ) -> Result<(), LaneFault> {
        let bytes = transfer.element_bytes;
        let place = (transfer, args[0], bytes);
        self.access(
            place,
            (Scope::Thread, Action::Atomic),
            active,
            context,
            |registers, lane, contents, offset| {
                let (old, was_undefined) = contents.element(offset, bytes);
                let (operand, is_undefined) = registers.lane(args[1], lane);
                contents.set_element(
                    offset,
                    bytes,
                    update.of_pair(old, operand),
                    was_undefined | is_undefined,
                );
            },
        )
    }
}
