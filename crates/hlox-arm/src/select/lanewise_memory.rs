//! Gathers, scatters, and masked loads and stores. No instruction does these, so they move the pieces
//! of a vector one at a time, and branch round those that a mask turns off.

use hlox_codegen::VECTOR;
use hlox_kernel::{Access, Inst, Kind, Op, Type, Value};
use smallvec::SmallVec;

use super::memory::{VECTOR_LOADS, VECTOR_STORES};
use super::{Selector, WORD, is_wide};
use crate::fields;
use crate::machine::Arg::{self, Def, EarlyDef, Use};
use crate::machine::{Reg, Sequence};
use crate::opcodes::*;
use crate::registers::{SCRATCH, SECOND_SCRATCH};

/// Some bytes of the vector, which start at a lane.
#[derive(Clone, Copy)]
struct Piece {
    lane: u8,
    bytes: u32,
    /// Its distance from the base, unless that is in a register.
    distance: i64,
}

/// One access, with its operands in registers.
struct Transfer {
    ty: Type,
    stores: bool,
    data: Arg,
    base: Reg,
    /// Those that are not constant, each with its packed type.
    indices: Option<(Reg, Type)>,
    mask: Option<(Reg, Type)>,
}

impl Selector<'_> {
    pub(super) fn access_lanes(&mut self, to: Reg, inst: &Inst, access: Access, offset: i32) {
        let (ty, stores) = (inst.ty, inst.op.writes_memory());
        let indices = matches!(inst.op, Op::Gather { .. } | Op::Scatter { .. }).then(|| inst.args[1]);
        let [index_lanes, mask] = [indices, inst.mask()].map(|operand| self.unless_constant(operand));
        let (base, start) = match index_lanes {
            Some(_) => (self.address_in_register(inst.args[0], offset), 0),
            None => self.address(inst.args[0], offset),
        };
        let extends = !stores && matches!(access, Access::I8 | Access::I16);
        let loaded = if extends { self.temporary(VECTOR).into() } else { to };
        let mut pieces = self.pieces(inst, access, indices, start);
        let mut stored = stores.then(|| inst.args[1 + usize::from(indices.is_some())]);
        if let (Some(value), [piece], None, None) = (stored, pieces.as_mut_slice(), index_lanes, mask)
            && piece.bytes <= fields::lane_bytes(ty.kind)
            && let Some((source, lane)) = self.before_shuffle(value, piece.lane)
        {
            (stored, piece.lane) = (Some(source), lane);
        }
        let data = stored.map_or(EarlyDef(loaded), |value| Use(self.reg(value)));
        let transfer = Transfer { ty, stores, data, base, indices: index_lanes, mask };
        self.sequence(|code| match mask {
            Some(mask) if indices.is_none() && access == Access::Full => {
                transfer.whole_or_pieces(code, mask, &pieces)
            }
            _ => transfer.pieces(code, &pieces),
        });
        if extends {
            let spare = 32 - 8 * access.bytes(ty.kind) as u32;
            let shifts = [
                SHL.at(ty) | fields::lanes_left(spare, ty.kind),
                SSHR.at(ty) | fields::lanes_right(spare, ty.kind),
            ];
            self.chain(to, &shifts, loaded);
        }
    }

    /// The vector and lane that a shuffle took one lane of `value` from.
    fn before_shuffle(&self, value: Value, lane: u8) -> Option<(Value, u8)> {
        let Inst { op: Op::Shuffle(picks), args, ty } = self.sole_producer(value)? else { return None };
        let pick = picks[usize::from(lane)];
        Some((args[usize::from(pick / ty.lanes)], pick % ty.lanes))
    }

    fn unless_constant(&mut self, operand: Option<Value>) -> Option<(Reg, Type)> {
        let value = operand.filter(|&value| !self.is_constant(value))?;
        Some((self.reg(value), self.packed(value)))
    }

    /// The lanes that may be on. Two that certainly are, and fill a half both here and in memory, are one.
    fn pieces(
        &self,
        inst: &Inst,
        access: Access,
        indices: Option<Value>,
        start: i64,
    ) -> SmallVec<[Piece; 4]> {
        let bytes = access.bytes(inst.ty.kind) as u32;
        let is_known = |operand: Option<Value>| operand.is_none_or(|value| self.is_constant(value));
        let is_off = |lane: u8| {
            inst.mask().is_some_and(|mask| self.is_constant(mask) && self.lane_bits(mask, lane.into()) == 0)
        };
        let index = |lane: u8| {
            indices.map_or(lane.into(), |indices| {
                self.function.ty(indices).kind.read_signed(self.lane_bits(indices, lane.into()))
            })
        };
        let may_join = bytes == 4 && is_known(indices) && is_known(inst.mask());
        let mut pieces = SmallVec::<[Piece; 4]>::new();
        for lane in (0..inst.ty.lanes).filter(|&lane| !is_off(lane)) {
            let distance = start.wrapping_add(index(lane).wrapping_mul(bytes.into()));
            match pieces.last_mut() {
                Some(last)
                    if may_join && lane == last.lane | 1 && distance.wrapping_sub(last.distance) == 4 =>
                {
                    last.bytes = 8
                }
                _ => pieces.push(Piece { lane, bytes, distance }),
            }
        }
        pieces
    }
}

impl Transfer {
    /// A mask that guards the edges of a buffer mostly has every lane on.
    fn whole_or_pieces(&self, code: &mut Sequence, (mask, ty): (Reg, Type), pieces: &[Piece]) {
        code.add(UMOV_D.bits | fields::lane(Kind::I64, 0), &[Def(SECOND_SCRATCH), Use(mask)]);
        if fields::vector_bytes(ty) == 16 {
            code.add(UMOV_D.bits | fields::lane(Kind::I64, 1), &[Def(SCRATCH), Use(mask)]);
            code.add(AND.at(Type::ADDRESS), &[Def(SECOND_SCRATCH), Use(SECOND_SCRATCH), Use(SCRATCH)]);
        }
        code.offset(SECOND_SCRATCH, SECOND_SCRATCH, 1);
        code.either(
            SECOND_SCRATCH,
            |code| self.pieces(code, pieces),
            |code| {
                self.move_low(code, fields::vector_bytes(self.ty), pieces[0].distance);
            },
        );
    }

    fn pieces(&self, code: &mut Sequence, pieces: &[Piece]) {
        // A load into the low bytes clears the others.
        let starts_low = self.mask.is_none() && pieces.first().is_some_and(|piece| piece.lane == 0);
        if !self.stores && !starts_low {
            code.add(MOVI_BYTES.bits, &[self.data]);
        }
        for &piece in pieces {
            let Some((mask, ty)) = self.mask else {
                self.piece(code, piece);
                continue;
            };
            let word = piece.lane << u8::from(is_wide(ty));
            code.add(UMOV_S.bits | fields::lane(Kind::I32, word), &[Def(SCRATCH), Use(mask)]);
            code.unless(CBZ.at(WORD), SCRATCH, |code| self.piece(code, piece));
        }
    }

    fn piece(&self, code: &mut Sequence, Piece { lane, bytes, distance }: Piece) {
        let mut address = SCRATCH;
        match self.indices {
            Some((indices, ty)) => {
                let widen = if is_wide(ty) { UMOV_D } else { SMOV_S };
                code.add(widen.bits | fields::lane(ty.kind, lane), &[Def(SCRATCH), Use(indices)]);
                if lane == 0 {
                    return code.add(
                        self.low(bytes).bits | fields::indexed(true),
                        &[self.data, Use(self.base), Use(SCRATCH)],
                    );
                }
                code.add(
                    ADD.at(Type::ADDRESS) | bytes.ilog2() << 10,
                    &[Def(SCRATCH), Use(self.base), Use(SCRATCH)],
                );
            }
            None if lane == 0 => return self.move_low(code, bytes, distance),
            None if distance == 0 => address = self.base,
            None => code.offset(SCRATCH, self.base, distance),
        }
        let piece = fields::piece(u32::from(lane) * fields::lane_bytes(self.ty.kind), bytes);
        code.add(if self.stores { ST1 } else { LD1 }.bits | piece, &[self.data, Use(address)]);
    }

    /// The instruction that moves the lowest `bytes` of the vector.
    fn low(&self, bytes: u32) -> Opcode {
        (if self.stores { VECTOR_STORES } else { VECTOR_LOADS })[bytes.ilog2() as usize]
    }

    fn move_low(&self, code: &mut Sequence, bytes: u32, distance: i64) {
        code.access(self.low(bytes), self.data, self.base, distance);
    }
}
