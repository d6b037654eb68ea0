//! Gathers of 8- and 16-bit elements, which no instruction does.

use hlox_kernel::BinaryOp::*;
use hlox_kernel::{Access, Cast, Inst, Kind, Op, Value};
use smallvec::{SmallVec, smallvec};

use super::Legalizer;

/// With fewer lanes, scalar loads are as quick.
const LEAST_LANES: u8 = 8;

impl Legalizer {
    /// Gathers the aligned word around each element, which lies in the same page, and shifts the
    /// element out. A load whose mask is not known is such a gather too.
    pub(super) fn read_by_words(&mut self, inst: &Inst) -> Option<Value> {
        if inst.ty.lanes < LEAST_LANES {
            return None;
        }
        let (access, offset, indices) = match inst.op {
            Op::Gather { access, offset } => (access, offset, inst.args[1]),
            Op::Load { access, offset } if self.constant_lane(inst.mask()?, 0).is_none() => {
                (access, offset, self.builder.lanes(Kind::I32, 0..inst.ty.lanes.into()))
            }
            _ => return None,
        };
        let bytes = access.bytes(Kind::I32) as i64;
        let (size_shift, word_shift) = (bytes / 2, 2 - bytes / 2);
        let start = self.builder.binary_int(Add, inst.args[0], offset.into());
        let excess = self.builder.binary_int(And, start, 4 - bytes);
        let aligned = self.builder.subtract(start, excess);
        let skipped = self.builder.binary_int(ShiftRightUnsigned, excess, size_shift);
        let skipped = self.builder.cast(Cast::Signed, skipped, self.builder.ty(indices).kind);
        let positions = self.builder.add(indices, skipped);

        let mut args: SmallVec<[_; 3]> =
            smallvec![aligned, self.binary_int(ShiftRightSigned, positions, word_shift)];
        args.extend(inst.mask());
        let words = self.builder.inst(Op::Gather { access: Access::Full, offset: 0 }, &args, inst.ty);
        let positions = self.builder.cast(Cast::Signed, positions, Kind::I32);
        let below = self.binary_int(ShiftLeft, positions, 3 + size_shift);
        let inverted = self.binary_int(Xor, below, -1);
        let above = self.binary_int(And, inverted, 32 - 8 * bytes);
        let at_top = self.binary(ShiftLeft, words, above);
        let extend =
            if matches!(access, Access::I8 | Access::I16) { ShiftRightSigned } else { ShiftRightUnsigned };
        Some(self.binary_int(extend, at_top, 32 - 8 * bytes))
    }
}
