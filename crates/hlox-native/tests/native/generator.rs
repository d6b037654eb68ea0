//! Builds seeded random instructions whose results are fully defined.
//!
//! A function takes the address of one buffer: an input region for each kind, a region that random
//! stores hit, and then the outputs.

use fastrand::Rng;
use hlox_kernel::{Access, BinaryOp, Builder, Cast, Condition, Function, Kind, Op, Type, UnaryOp, Value};
use hlox_native::Isa;

pub const NUMBERS: [Kind; 4] = [Kind::I32, Kind::I64, Kind::F32, Kind::F64];
const REGION: i32 = 1024;
const SHARED: i32 = 4 * REGION;
const OUTPUTS: i32 = 5 * REGION;

/// An op, the type of its result, and the kind of its first operand.
pub type Case = (Op, Type, Kind);

pub fn types(isa: Isa) -> Vec<Type> {
    let kinds = NUMBERS.into_iter().chain([Kind::Bool]);
    let lanes: &[u8] = if isa == Isa::Neon { &[1, 2, 4] } else { &[1, 4, 8, 16] };
    kinds
        .flat_map(|kind| lanes.iter().map(move |&lanes| Type { kind, lanes }))
        .filter(|&ty| isa.holds(ty))
        .collect()
}

pub fn accesses(kind: Kind) -> &'static [Access] {
    match kind {
        Kind::Bool => &[],
        Kind::I32 => &[Access::Full, Access::I8, Access::U8, Access::I16, Access::U16],
        _ => &[Access::Full],
    }
}

fn lanewise_ops() -> Vec<Op> {
    use {BinaryOp::*, Cast::*, Condition::*, UnaryOp::*};
    let unary = [
        Negate,
        Abs,
        Not,
        Popcount,
        CountLeadingZeros,
        Sqrt,
        Floor,
        Ceil,
        Truncate,
        RoundEven,
        Exponent,
        Mantissa,
    ];
    let binary = [
        [Add, Subtract, Multiply, Divide, DivideSigned, DivideUnsigned, RemainderSigned],
        [RemainderUnsigned, MultiplyHighSigned, MultiplyHighUnsigned, And, Or, Xor, ShiftLeft],
        [ShiftRightSigned, ShiftRightUnsigned, RotateLeft, Min, Max, MinUnsigned, MaxUnsigned],
    ];
    let mut ops = vec![Op::Fma, Op::Select];
    ops.extend(unary.map(Op::Unary));
    ops.extend(binary.into_iter().flatten().map(Op::Binary));
    ops.extend([Eq, Ne, Lt, Le, LtUnsigned, LeUnsigned].map(Op::Compare));
    ops.extend([Bits, Signed, ZeroExtend, FromHalf, ToHalf].map(Op::Cast));
    ops
}

fn operand_types((op, ty, from): &Case) -> Vec<Type> {
    let source = ty.with_kind(*from);
    match op {
        Op::Fma => vec![source; 3],
        Op::Select => vec![source, *ty, *ty],
        Op::Binary(_) | Op::Compare(_) => vec![source; 2],
        _ => vec![source],
    }
}

/// Asks the verifier.
fn is_allowed(case: &Case) -> bool {
    let (mut builder, _) = Builder::new(0);
    let args: Vec<_> = operand_types(case).into_iter().map(|ty| builder.bits(ty, 1)).collect();
    builder.inst(case.0.clone(), &args, case.1);
    let zero = builder.int(Kind::I64, 0);
    builder.terminate(hlox_kernel::Terminator::Return(zero));
    hlox_kernel::verify(&builder).is_ok()
}

/// Every op on every type. The generator fills in lanes, picks and offsets.
pub fn cases(isa: Isa) -> Vec<Case> {
    let types = types(isa);
    let mut cases = Vec::new();
    for &ty in &types {
        for source in types.iter().filter(|source| source.lanes == ty.lanes) {
            cases.extend(lanewise_ops().into_iter().map(|op| (op, ty, source.kind)).filter(is_allowed));
            for &access in accesses(ty.kind).iter().filter(|_| source.kind.is_integer()) {
                let offset = 0;
                let ops = [Op::Load { access, offset }, Op::Store { access, offset }];
                let indexed = [Op::Gather { access, offset }, Op::Scatter { access, offset }];
                cases.extend(ops.into_iter().chain(indexed).map(|op| (op, ty, source.kind)));
            }
        }
        let ops = match (ty.is_vector(), ty.kind) {
            (false, _) => vec![],
            (true, Kind::Bool) => vec![Op::Splat, Op::AnyLane],
            (true, _) => vec![Op::Splat, Op::Extract(0), Op::Shuffle([].into())],
        };
        cases.extend(ops.into_iter().map(|op| (op, ty, ty.kind)));
    }
    cases
}

fn edge_bits(rng: &mut Rng, kind: Kind) -> u64 {
    let floats = [0.0, 0.5, 1.0, 1.5, 2.5, 65504.0, 65520.0, 6e-8, 1e-40, 1e-310, f64::INFINITY, f64::NAN];
    let power = 1u64 << rng.u32(..kind.bits());
    let bits = match (kind.is_float(), rng.u8(..6)) {
        (_, 0) => rng.u64(..),
        (true, 1) => kind.write_float(power as f64),
        (true, 2 | 3) => kind.write_float(floats[rng.usize(..floats.len())]),
        (true, _) => kind.write_float(rng.f64() * 100.0),
        (false, 1) => power - rng.u64(..2),
        (false, 2) => kind.sign_bit() - rng.u64(..2),
        (false, 3) => rng.u64(..) >> rng.u32(..64),
        (false, _) => rng.u64(..10),
    };
    kind.truncate(match (rng.u8(..3), kind.is_float()) {
        (0, true) => bits ^ kind.sign_bit(),
        (0, false) => bits.wrapping_neg(),
        _ => bits,
    })
}

pub struct Generator {
    pub builder: Builder,
    pub rng: Rng,
    pub base: Value,
    /// Earlier values that operands may reuse.
    pub pool: Vec<Value>,
    types: Vec<Type>,
    next_output: i32,
}

impl Generator {
    pub fn new(seed: u64, isa: Isa) -> Self {
        let (builder, parameters) = Builder::new(1);
        let rng = Rng::with_seed(seed);
        Self { builder, rng, base: parameters[0], pool: Vec::new(), types: types(isa), next_output: OUTPUTS }
    }

    /// The function, and a buffer for it.
    pub fn finish(mut self) -> (Function, Vec<u8>) {
        let result = self.operand(Type::ADDRESS);
        self.builder.terminate(hlox_kernel::Terminator::Return(result));
        let mut memory = Vec::new();
        for kind in NUMBERS {
            let bytes = kind.bits() as usize / 8;
            for _ in 0..REGION as usize / bytes {
                memory.extend(&edge_bits(&mut self.rng, kind).to_le_bytes()[..bytes]);
            }
        }
        memory.resize_with(self.next_output as usize, || self.rng.u8(..));
        (self.builder.finish(), memory)
    }

    fn input(&mut self, ty: Type) -> Value {
        let region = NUMBERS.iter().position(|&kind| kind == ty.kind).unwrap() as i32;
        self.builder.load(ty, self.base, region * REGION + 8 * self.rng.i32(0..(REGION - 64) / 8))
    }

    /// A value of `ty` in one of the forms that selection tells apart.
    pub fn operand(&mut self, ty: Type) -> Value {
        let recent = self.pool.iter().rev().filter(|&&value| self.builder.ty(value) == ty);
        let reach = if self.rng.bool() { 1 } else { 40 };
        let reused = self.rng.choice(recent.take(reach).copied().collect::<Vec<_>>());
        match (self.rng.u8(..12), reused) {
            (0, _) => {
                let bits = if self.rng.u8(..3) == 0 { 0 } else { edge_bits(&mut self.rng, ty.kind) };
                self.builder.bits(ty, bits)
            }
            (1, _) => self.builder.lanes(ty.kind, (0..ty.lanes).map(|_| edge_bits(&mut self.rng, ty.kind))),
            (2, _) if ty.is_vector() => {
                let scalar = self.operand(Type::scalar(ty.kind));
                self.builder.splat(scalar, ty.lanes)
            }
            (3, _) => {
                let inner = self.operand(ty);
                self.builder.unary(if ty.kind.is_float() { UnaryOp::Negate } else { UnaryOp::Not }, inner)
            }
            (6.., Some(value)) => value,
            _ if ty.kind == Kind::Bool => self.comparison(ty.lanes),
            _ => self.input(ty),
        }
    }

    fn comparison(&mut self, lanes: u8) -> Value {
        let numbers = self.types.iter().filter(|ty| ty.lanes == lanes && ty.kind != Kind::Bool);
        let ty = *self.rng.choice(numbers.collect::<Vec<_>>()).unwrap();
        let (mut a, mut b) = (self.operand(ty), self.operand(ty));
        if ty.kind.is_integer() && self.rng.u8(..4) == 0 {
            (a, b) = (self.builder.binary(BinaryOp::And, a, b), self.builder.bits(ty, 0));
        }
        let condition =
            self.rng.choice([Condition::Lt, Condition::Le, Condition::Eq, Condition::Ne]).unwrap();
        self.builder.compare(condition, a, b)
    }

    /// `value` with one particular NaN in place of any, since payloads are unspecified.
    fn settled(&mut self, value: Value) -> Value {
        let ty = self.builder.ty(value);
        let is_load = Function::inst(&self.builder, value).is_some_and(|inst| inst.op.reads_memory());
        if !ty.kind.is_float() || is_load {
            return value;
        }
        let is_number = self.builder.compare(Condition::Eq, value, value);
        let nan = self.builder.float(ty.kind, f64::NAN);
        self.builder.select(is_number, value, nan)
    }

    /// Stores `value` where nothing else goes.
    pub fn observe(&mut self, mut value: Value) {
        if self.builder.ty(value).kind == Kind::Bool {
            let [yes, no] = [7, 9].map(|bits| self.builder.int(Kind::I32, bits));
            value = self.builder.select(value, yes, no);
        }
        let value = self.settled(value);
        self.builder.store(value, self.base, self.next_output);
        self.next_output += 64;
    }

    /// Adds an instance of `case`, and gives its value if it has one.
    pub fn instance(&mut self, case: &Case) -> Option<Value> {
        let (op, ty, from) = case.clone();
        let scalar = Type::scalar(ty.kind);
        let (op, types, ty) = match op {
            Op::Splat => (op, vec![scalar], ty),
            Op::AnyLane => (op, vec![ty], scalar),
            Op::Extract(_) => (Op::Extract(self.rng.u8(..ty.lanes)), vec![ty], scalar),
            Op::Shuffle(_) => (Op::Shuffle(self.picks(ty.lanes).into()), vec![ty, ty], ty),
            _ if op.is_lanewise() => (op, operand_types(case), ty),
            _ => return self.memory_access(op, ty, from),
        };
        let mut args: Vec<_> = types.into_iter().map(|ty| self.operand(ty)).collect();
        match op {
            Op::Binary(op) if op.is_integer_division() => args[1] = self.divisor(args[1]),
            Op::Binary(
                BinaryOp::ShiftLeft
                | BinaryOp::ShiftRightSigned
                | BinaryOp::ShiftRightUnsigned
                | BinaryOp::RotateLeft,
            ) => {
                args[1] = self.masked(args[1], u64::from(from.bits()) - 1);
            }
            Op::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Xor)
            | Op::Cast(Cast::Bits | Cast::ToHalf) => {
                args.iter_mut().for_each(|arg| *arg = self.settled(*arg));
            }
            _ => {}
        }
        Some(self.builder.inst(op, &args, ty))
    }

    fn masked(&mut self, value: Value, mask: u64) -> Value {
        match self.builder.constant(value) {
            Some(bits) => self.builder.bits(self.builder.ty(value), bits & mask),
            None => self.builder.binary_int(BinaryOp::And, value, mask as i64),
        }
    }

    /// Neither 0 nor -1.
    fn divisor(&mut self, value: Value) -> Value {
        let even = self.masked(value, !1);
        self.builder.binary_int(BinaryOp::Or, even, 2)
    }

    /// Mostly regular patterns: bit permutations of the lane number, rotations, blends and repeats.
    fn picks(&mut self, lanes: u8) -> Vec<u8> {
        let rng = &mut self.rng;
        let mut bits: Vec<_> = (0..=lanes.ilog2()).collect();
        let (i, j) = (rng.usize(..bits.len()), rng.usize(..bits.len()));
        bits.swap(i, j);
        let (shift, table) = (rng.u8(..2 * lanes), [(); 4].map(|()| rng.u8(..2 * lanes)));
        let (style, period, run) = (rng.u8(..8), lanes << rng.u8(..2), 2 << rng.u8(..2));
        let pick = |lane: u8| match style {
            0 => rng.u8(..2 * lanes),
            1 => (lane + shift) % (2 * lanes),
            2 => lane + lanes * rng.u8(..2),
            3 => lane / run * run + (table[usize::from(lane % run)] & (lanes + run - 1)),
            4 => table[usize::from(lane / run % 4)] / run * run + lane % run,
            5 => lane / 4 * 4 + lane % 4 / 2 + (shift & 2) + lane % 2 * lanes,
            _ => bits.iter().zip(0..).map(|(from, to)| (lane >> from & 1) << to).sum::<u8>() ^ shift,
        };
        (0..lanes).map(pick).map(|pick| pick % period).collect()
    }

    /// An address in the middle of the shared region, in one of the shapes that addressing modes take.
    fn address(&mut self) -> Value {
        let mut address = self.base;
        let mut rest = i64::from(SHARED + REGION / 2);
        for _ in 0..self.rng.u8(..3) {
            let index = self.operand(Type::ADDRESS);
            let index = self.masked(index, 3);
            let index = self.builder.binary_int(BinaryOp::Add, index, self.rng.i64(-2..2));
            let (op, factor) =
                if self.rng.bool() { (BinaryOp::ShiftLeft, 5) } else { (BinaryOp::Multiply, 10) };
            let term = self.builder.binary_int(op, index, self.rng.i64(0..factor));
            let part = self.rng.i64(-500..500);
            rest += part;
            address = self.builder.binary_int(BinaryOp::Subtract, address, part);
            address = if self.rng.bool() {
                self.builder.add(address, term)
            } else {
                self.builder.add(term, address)
            };
        }
        self.builder.binary_int(BinaryOp::Add, address, rest)
    }

    fn memory_access(&mut self, mut op: Op, ty: Type, index: Kind) -> Option<Value> {
        if let Op::Load { offset, .. }
        | Op::Store { offset, .. }
        | Op::Gather { offset, .. }
        | Op::Scatter { offset, .. } = &mut op
        {
            *offset = self.rng.i32(-64..64);
        }
        let mut args = vec![self.address()];
        if matches!(op, Op::Gather { .. } | Op::Scatter { .. }) {
            let indices = self.operand(ty.with_kind(index));
            let indices = self.masked(indices, 15);
            args.push(self.builder.binary_int(BinaryOp::Subtract, indices, 8));
        }
        if op.writes_memory() {
            let value = self.operand(ty);
            args.push(self.settled(value));
        }
        if ty.is_vector() && self.rng.bool() {
            args.push(self.operand(ty.with_kind(Kind::Bool)));
        }
        let has_value = op.has_value();
        Some(self.builder.inst(op, &args, ty)).filter(|_| has_value)
    }
}
