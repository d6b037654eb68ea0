//! Moves between lanes, and between lanes and scalars.

use std::sync::LazyLock;

use hlox_codegen::{GENERAL, VECTOR};
use hlox_kernel::{Access, Kind, Op, Type, Value};
use smallvec::SmallVec;

use super::{Selector, is_wide};
use crate::fields;
use crate::machine::Arg::{Absent, Def, Update, Use};
use crate::machine::Reg;
use crate::opcodes::*;

#[derive(Clone, Copy)]
enum Inputs {
    Both,
    First,
    /// The result overwrites the first.
    SecondIntoFirst,
}

/// A shuffle that is one instruction.
struct Pattern {
    word: u32,
    inputs: Inputs,
    /// For each 32 bits of the result, their position in the two inputs laid end to end.
    picks: SmallVec<[u8; 4]>,
}

/// Picks of lanes of `kind`, as picks of 32 bits.
fn by_words(kind: Kind, picks: impl Iterator<Item = u8>) -> SmallVec<[u8; 4]> {
    let words = (kind.bits() / 32) as u8;
    picks.flat_map(|pick| pick * words..(pick + 1) * words).collect()
}

fn patterns(ty: Type) -> Vec<Pattern> {
    let (kind, lanes) = (ty.kind, ty.lanes);
    let mut all = Vec::new();
    let mut add = |word, inputs, pick: &dyn Fn(u8) -> u8| {
        all.push(Pattern { word, inputs, picks: by_words(kind, (0..lanes).map(pick)) });
    };
    for (half, [zip, unzip, transpose]) in (0..).zip([[ZIP1, UZP1, TRN1], [ZIP2, UZP2, TRN2]]) {
        add(zip.at(ty), Inputs::Both, &|lane| lane / 2 + half * lanes / 2 + lane % 2 * lanes);
        add(unzip.at(ty), Inputs::Both, &|lane| 2 * lane + half);
        add(transpose.at(ty), Inputs::Both, &|lane| lane / 2 * 2 + half + lane % 2 * lanes);
    }
    if kind == Kind::I32 {
        add(REV64.at(ty), Inputs::First, &|lane| lane ^ 1);
    }
    for from in 0..lanes {
        add(DUP_ELEMENT.bits | fields::lane(kind, from), Inputs::First, &|_| from);
        add(EXT.at(ty) | fields::source_lane(kind, from), Inputs::Both, &|lane| lane + from);
    }
    for (from, into) in (0..lanes).flat_map(|from| (0..lanes).map(move |into| (from, into))) {
        let word = INS_ELEMENT.bits | fields::lane(kind, into) | fields::source_lane(kind, from);
        add(word, Inputs::SecondIntoFirst, &|lane| if lane == into { lanes + from } else { lane });
    }
    all
}

static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let types = [(Kind::I64, 2), (Kind::I32, 4), (Kind::I32, 2)];
    types.into_iter().flat_map(|(kind, lanes)| patterns(Type { kind, lanes })).collect()
});

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, to: Reg, ty: Type, [a, b]: [Value; 2], picks: &[u8]) {
        let picks = by_words(ty.kind, picks.iter().copied());
        let words = picks.len() as u8;
        let word_of = |sides: [Value; 2], pick: u8| (sides[usize::from(pick / words)], pick % words);
        let fits = |pattern: &Pattern, sides| {
            pattern
                .picks
                .iter()
                .zip(&picks)
                .all(|(&own, &wanted)| word_of(sides, own) == word_of([a, b], wanted))
        };
        let found =
            PATTERNS.iter().filter(|pattern| pattern.picks.len() == picks.len()).find_map(|pattern| {
                [[a, b], [b, a], [a, a], [b, b]]
                    .into_iter()
                    .find(|&sides| fits(pattern, sides))
                    .map(|sides| (pattern, sides))
            });
        let Some((&Pattern { word, inputs, .. }, [first, second])) = found else {
            return self.look_up(to, [a, b], &picks);
        };
        let args = match inputs {
            Inputs::Both => [Def(to), Use(self.reg(first)), Use(self.reg(second))],
            Inputs::First => [Def(to), Use(self.reg(first)), Absent],
            Inputs::SecondIntoFirst => [Update(to, self.owned(first)), Use(self.reg(second)), Absent],
        };
        self.emit(word, &args);
    }

    /// Any shuffle of four words, by a table look-up in each side that it reads.
    fn look_up(&mut self, to: Reg, sides: [Value; 2], picks: &[u8]) {
        let source = |pick: u8| sides[usize::from(pick / 4)];
        let inputs = |this: &mut Self, side: Value| {
            let bytes = |pick: u8| {
                if source(pick) == side { 0x0302_0100 + 0x0404_0404 * u32::from(pick % 4) } else { !0 }
            };
            let indices =
                picks.iter().rev().fold(0, |indices, &pick| indices << 32 | u128::from(bytes(pick)));
            [this.reg(side), this.vector_constant(indices)]
        };
        let first = inputs(self, source(picks[0]));
        let Some(&other) = picks.iter().find(|&&pick| source(pick) != source(picks[0])) else {
            return self.define(TBL.bits, to, &first);
        };
        let partial = self.compute(TBL.bits, VECTOR, &first);
        let second = inputs(self, source(other));
        self.emit_with(TBX.bits, Update(to, partial), &second);
    }

    pub(super) fn extract(&mut self, to: Reg, vector: Value, lane: u8) {
        let ty = self.function.ty(vector);
        let opcode = match ty.kind {
            Kind::I32 => UMOV_S,
            Kind::I64 => UMOV_D,
            _ => DUP_ELEMENT,
        };
        let vector = self.reg(vector);
        self.define(opcode.bits | fields::lane(ty.kind, lane), to, &[vector]);
    }

    /// One lane of a vector of integers, in a general register.
    pub(super) fn general_lane(&mut self, vector: Value, lane: u8) -> Reg {
        if self.is_constant(vector) {
            return self.integer(self.lane_bits(vector, lane.into()), self.function.ty(vector).kind).into();
        }
        let to = self.temporary(GENERAL).into();
        self.extract(to, vector, lane);
        to
    }

    /// Fills a vector with scalars, which are in general registers unless they are floats.
    pub(super) fn assemble(&mut self, to: Reg, ty: Type, mut scalar: impl FnMut(&mut Self, u8) -> Reg) {
        let (spread, insert) = if ty.kind.is_float() { (DUP_ELEMENT, INS_ELEMENT) } else { (DUP, INS) };
        let first = scalar(self, 0);
        let mut partial = self.compute(spread.bits | fields::lane(ty.kind, 0), VECTOR, &[first]);
        for lane in 1..ty.lanes {
            let (own, next) = (scalar(self, lane), self.temporary(VECTOR));
            let result = if lane + 1 == ty.lanes { to } else { next.into() };
            self.emit_with(insert.bits | fields::lane(ty.kind, lane), Update(result, partial), &[own]);
            partial = next;
        }
    }

    /// Where a scalar float is to be found: in the vector that it was just taken from, or by itself.
    pub(super) fn lane_holding(&self, scalar: Value) -> (Value, u8) {
        match self.sole_producer(scalar).map(|inst| (&inst.op, &inst.args)) {
            Some((&Op::Extract(lane), args)) => (args[0], lane),
            _ => (scalar, 0),
        }
    }

    /// `ty` is the packed type.
    pub(super) fn splat(&mut self, to: Reg, ty: Type, scalar: Value) {
        if let Some((address, Access::Full, offset)) = self.movable_load(scalar) {
            let address = self.address_in_register(address, offset);
            return self.define(if is_wide(ty) { LD1R_D } else { LD1R_S }.bits, to, &[address]);
        }
        if ty.kind.is_float() {
            let (source, lane) = self.lane_holding(scalar);
            let source = self.reg(source);
            return self.define(DUP_ELEMENT.bits | fields::lane(ty.kind, lane), to, &[source]);
        }
        let mut bits = self.reg(scalar);
        if self.function.ty(scalar).kind == Kind::Bool {
            let holds = std::mem::replace(&mut bits, self.temporary(GENERAL).into());
            self.emit(NEG.at(Type::ADDRESS), &[Def(bits), Absent, Use(holds)]);
        }
        self.define(DUP.bits | fields::lane(ty.kind, 0), to, &[bits]);
    }
}
