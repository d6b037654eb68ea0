//! Expansions into one scalar op for each lane, by way of a stack slot and with no branches.

use hlox_kernel::{Access, BinaryOp, Cast, Condition, Function, Inst, Kind, Op, Type, Value};
use smallvec::SmallVec;

use super::Legalizer;

/// The slot has room for a result, three operands, and the accesses of disabled lanes.
const PART: i32 = 64;
const RESULT: i32 = 0;
const SINK: i32 = 4 * PART;

/// A vector whose lanes can be read one by one.
#[derive(Clone, Copy)]
struct Spilled {
    vector: Value,
    offset: i32,
}

fn lane_offset(kind: Kind, lane: u8) -> i32 {
    i32::from(lane) * kind.bits() as i32 / 8
}

impl Legalizer {
    fn scratch(&mut self) -> Value {
        if let Some(Inst { op, ty, .. }) = self.scratch.clone() {
            return self.builder.inst(op, &[], ty);
        }
        let address = self.builder.local((SINK + PART) as u32);
        self.scratch = Function::inst(&self.builder, address).cloned();
        address
    }

    pub(super) fn constant_lane(&self, vector: Value, lane: u8) -> Option<u64> {
        match &Function::inst(&self.builder, vector)?.op {
            Op::Constant(bits) => Some(*bits),
            Op::Lanes(bits) => Some(bits[usize::from(lane)]),
            _ => None,
        }
    }

    /// Stores `vector` as operand 0, 1 or 2. A mask becomes integers.
    fn spill(&mut self, scratch: Value, vector: Value, operand: i32) -> Spilled {
        let offset = (operand + 1) * PART;
        if self.constant_lane(vector, 0).is_none() {
            let mut stored = vector;
            if self.builder.ty(vector).kind == Kind::Bool {
                let [one, zero] = [1, 0].map(|value| self.builder.int(Kind::I32, value));
                stored = self.builder.select(vector, one, zero);
            }
            self.builder.store(stored, scratch, offset);
        }
        Spilled { vector, offset }
    }

    fn lane(&mut self, scratch: Value, Spilled { vector, offset }: Spilled, lane: u8) -> Value {
        let kind = self.builder.ty(vector).kind;
        if let Some(bits) = self.constant_lane(vector, lane) {
            return self.builder.bits(Type::scalar(kind), bits);
        }
        let stored = if kind == Kind::Bool { Kind::I32 } else { kind };
        let value = self.builder.load(Type::scalar(stored), scratch, offset + lane_offset(stored, lane));
        if kind != Kind::Bool {
            return value;
        }
        let zero = self.builder.int(Kind::I32, 0);
        self.builder.compare(Condition::Ne, value, zero)
    }

    pub(super) fn compute_each_lane(&mut self, inst: &Inst) -> Value {
        let scratch = self.scratch();
        let spilled: SmallVec<[_; 3]> =
            inst.args.iter().zip(0..).map(|(&arg, operand)| self.spill(scratch, arg, operand)).collect();
        for lane in 0..inst.ty.lanes {
            let args: SmallVec<[_; 3]> = spilled.iter().map(|&arg| self.lane(scratch, arg, lane)).collect();
            let result = self.builder.inst(inst.op.clone(), &args, Type::scalar(inst.ty.kind));
            self.builder.store(result, scratch, RESULT + lane_offset(inst.ty.kind, lane));
        }
        self.builder.load(inst.ty, scratch, RESULT)
    }

    /// Stores a table of constants that no register holds. Any other such store is left to be refused.
    pub(super) fn store_in_parts(&mut self, inst: &Inst, access: Access, offset: i32) -> Value {
        let (address, kind) = (inst.args[0], inst.ty.kind);
        let lanes: Option<Vec<_>> =
            (0..inst.ty.lanes).map(|lane| self.constant_lane(inst.args[1], lane)).collect();
        let Some(lanes) = lanes.filter(|_| access == Access::Full && inst.mask().is_none()) else {
            return self.builder.inst(inst.op.clone(), &inst.args, inst.ty);
        };
        let bytes = self.isa.vector_bytes();
        for (part, offset) in lanes.chunks(bytes / access.bytes(kind)).zip((offset..).step_by(bytes)) {
            let vector = self.builder.lanes(kind, part.iter().copied());
            self.builder.store(vector, address, offset);
        }
        // A store's value is never used, so any will do.
        address
    }

    /// Expands a load, store, gather or scatter. A disabled lane accesses the stack slot instead.
    pub(super) fn access_each_lane(&mut self, inst: &Inst, access: Access, offset: i32) -> Value {
        let scratch = self.scratch();
        let mut rest = inst.args[1..].iter().zip(0..);
        let mut next_if = |present: bool| {
            present.then(|| rest.next()).flatten().map(|(&arg, operand)| self.spill(scratch, arg, operand))
        };
        let indices = next_if(matches!(inst.op, Op::Gather { .. } | Op::Scatter { .. }));
        let data = next_if(inst.op.writes_memory());
        let mask = next_if(true);
        let scalar = Type::scalar(inst.ty.kind);
        let stride = access.bytes(scalar.kind) as i64;
        let start = self.builder.binary_int(BinaryOp::Add, inst.args[0], offset.into());
        let sink = self.builder.binary_int(BinaryOp::Add, scratch, SINK.into());
        for lane in 0..inst.ty.lanes {
            let known = mask.map_or(Some(1), |mask| self.constant_lane(mask.vector, lane));
            let result = RESULT + lane_offset(scalar.kind, lane);
            if known == Some(0) {
                continue;
            }
            let distance = match indices {
                Some(indices) => {
                    let index = self.lane(scratch, indices, lane);
                    let index = self.builder.cast(Cast::Signed, index, Kind::I64);
                    self.builder.binary_int(BinaryOp::Multiply, index, stride)
                }
                None => self.builder.int(Kind::I64, i64::from(lane) * stride),
            };
            let mut address = self.builder.add(start, distance);
            if let (Some(mask), None) = (mask, known) {
                let enabled = self.lane(scratch, mask, lane);
                address = self.builder.select(enabled, address, sink);
            }
            if let Some(data) = data {
                let value = self.lane(scratch, data, lane);
                self.builder.inst(Op::Store { access, offset: 0 }, &[address, value], scalar);
            } else {
                let value = self.builder.inst(Op::Load { access, offset: 0 }, &[address], scalar);
                self.builder.store(value, scratch, result);
            }
        }
        // A store's value is never used, so any will do.
        if data.is_some() { scratch } else { self.loaded_lanes(inst.ty, scratch, mask) }
    }

    fn loaded_lanes(&mut self, ty: Type, scratch: Value, mask: Option<Spilled>) -> Value {
        let loaded = self.builder.load(ty, scratch, RESULT);
        let Some(mask) = mask else { return loaded };
        let zero = self.builder.bits(ty, 0);
        self.builder.select(mask.vector, loaded, zero)
    }
}
