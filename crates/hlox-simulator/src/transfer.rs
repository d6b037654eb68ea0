//! Loads, stores and atomic updates, a thread at a time.

use crate::code::lanes_of;
use crate::history::{Action, Scope};
use crate::memory::Contents;
use crate::registers::{LaneFault, Registers};
use crate::warp::{Context, Warp};
use crate::window::{describe, share_window};
use crate::{Lanewise, Mask, Register, Transfer};

impl Warp {
    /// Visits the `bytes` at each active thread's address, with the lane and their offset.
    #[inline(always)]
    pub fn access(
        &mut self,
        (transfer, address, bytes): (&Transfer, Register, usize),
        manner: (Scope, Action),
        active: Mask,
        context: &mut Context,
        mut visit: impl FnMut(&mut Registers, usize, &mut Contents, usize),
    ) -> Result<(), LaneFault> {
        self.registers.require_defined(address, active, "address")?;
        let addresses = self.registers.bits(address).map(|base| base.wrapping_add_signed(transfer.offset));
        let fault = |lane: usize, reason| (lane, describe(transfer.space, addresses[lane], reason));
        let mut lanes = lanes_of(active).peekable();
        while let Some(&first) = lanes.peek() {
            let window = context.memory.window(transfer.space, addresses[first], manner.1);
            let mut window = window.map_err(|reason| fault(first, reason))?;
            while let Some(lane) = lanes.next_if(|&lane| share_window(addresses[lane], addresses[first])) {
                let offset = window.access(addresses[lane], bytes, self.thread(lane), manner);
                visit(
                    &mut self.registers,
                    lane,
                    window.contents,
                    offset.map_err(|reason| fault(lane, reason))?,
                );
            }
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
        let place = (transfer, address, bytes * results.len());
        self.access(
            place,
            (Scope::Thread, Action::Read),
            active,
            context,
            |registers, lane, contents, offset| {
                for (position, &result) in results.iter().enumerate() {
                    let (mut bits, is_undefined) = contents.element(offset + position * bytes, bytes);
                    if let Some(width) = transfer.signed_bits {
                        let spare = 64 - 8 * bytes;
                        bits = ((bits << spare) as i64 >> spare) as u64 & u64::MAX >> (64 - width);
                    }
                    registers.set_lane(result, lane, bits, is_undefined);
                }
            },
        )
    }

    pub fn poll(
        &mut self,
        result: Register,
        address: Register,
        active: Mask,
        context: &Context,
    ) -> Result<(), LaneFault> {
        self.registers.require_defined(address, active, "address")?;
        for lane in lanes_of(active) {
            let word = context.memory.global.host_word(self.registers.bits(address)[lane]);
            self.registers.set_lane(result, lane, word.map_err(|reason| (lane, reason))?.into(), false);
        }
        Ok(())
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
