//! Shuffles and lane extraction.
//!
//! Every shuffle is matched as one of 32-bit *words*, four of which make a 128-bit *group*.

use hlox_kernel::{Kind, Type, Value};
use smallvec::SmallVec;

use super::{Selector, wide};
use crate::Isa;
use crate::machine::Arg::{self, Def, Mask, Update, Use};
use crate::machine::{Address, Reg};
use crate::opcodes::{self, Opcode, Size};

type Picks = SmallVec<[u8; 16]>;

/// An instruction that needs no index vector, and its immediate.
type Form = (&'static Opcode, Option<u8>);

/// Packs fields of `bits` each, lowest first.
fn fields(values: &[u8], bits: usize) -> u8 {
    values.iter().rev().fold(0, |packed, value| (packed << bits) | (value % (1 << bits)))
}

/// The picks of whole runs of `width` words, if the shuffle moves nothing smaller.
fn runs(picks: &[u8], width: u8) -> Option<Picks> {
    let whole = |run: &[u8]| {
        run[0].is_multiple_of(width) && run.iter().zip(run[0]..).all(|(&pick, next)| pick == next)
    };
    picks.chunks(width.into()).map(|run| whole(run).then(|| run[0] / width)).collect()
}

/// The pattern that every group follows within itself, with 4 to 7 for the second source.
fn in_groups(picks: &[u8]) -> Option<[u8; 4]> {
    let count = picks.len() as u8;
    let first: [u8; 4] = std::array::from_fn(|word| picks[word]);
    let repeats =
        (0..count).zip(picks).all(|(word, &pick)| pick == first[usize::from(word % 4)] + word / 4 * 4);
    (repeats && first.iter().all(|pick| pick % count < 4))
        .then(|| first.map(|pick| pick % 4 + pick / count * 4))
}

/// Whether the lower half comes from the first source, of `count` parts, and the upper from the second.
fn takes_halves(picks: &[u8], count: u8) -> bool {
    let (low, high) = picks.split_at(picks.len() / 2);
    low.iter().all(|&pick| pick < count) && high.iter().all(|&pick| pick >= count)
}

fn one_source_form(picks: &[u8]) -> Option<Form> {
    if let Some(pattern) = in_groups(picks) {
        return Some((&opcodes::PERMUTE_IN_GROUPS, Some(fields(&pattern, 2))));
    }
    let pairs = runs(picks, 2).filter(|pairs| pairs.len() == 4)?;
    Some((&opcodes::PERMUTE_PAIRS, Some(fields(&pairs, 2))))
}

fn two_source_form(picks: &[u8], isa: Isa) -> Option<Form> {
    match in_groups(picks) {
        Some([0, 4, 1, 5]) => return Some((&opcodes::UNPACK[0], None)),
        Some([2, 6, 3, 7]) => return Some((&opcodes::UNPACK[1], None)),
        Some(pattern) if takes_halves(&pattern, 4) => {
            return Some((&opcodes::SHUFFLE_IN_GROUPS, Some(fields(&pattern, 2))));
        }
        _ => {}
    }
    let groups =
        runs(picks, 4).filter(|groups| groups.len() > 1 && takes_halves(groups, groups.len() as u8))?;
    Some(match isa {
        Isa::Avx512 => (&opcodes::SHUFFLE_GROUPS, Some(fields(&groups, groups.len() / 2))),
        _ => (&opcodes::AVX2_SHUFFLE_GROUPS, Some(fields(&groups, 4))),
    })
}

/// One bit for each word, set where it comes from the second source.
fn second_source_bits(picks: &[u8]) -> u16 {
    picks.iter().rev().fold(0, |bits, &pick| bits << 1 | u16::from(usize::from(pick) >= picks.len()))
}

fn stays_in_place(picks: &[u8]) -> bool {
    picks.iter().enumerate().all(|(word, &pick)| usize::from(pick) % picks.len() == word)
}

impl Selector<'_> {
    /// One group of a register of `size`, in an `xmm` register.
    pub(super) fn group(&mut self, x: Reg, size: Size, index: u8) -> Reg {
        if index == 0 {
            return x.sized(Size::Xmm);
        }
        let to = self.temporary(Size::Xmm.first());
        self.emit_vector(&opcodes::EXTRACT_GROUP, size, &[Def(to), Use(x), Arg::byte(index)]);
        to
    }

    pub(super) fn extract(&mut self, to: Reg, ty: Type, vector: Value, lane: u8) {
        let (whole, word) = (self.reg(vector), lane << wide(ty));
        let group = self.group(whole, Size::of(self.function.ty(vector)), word / 4);
        let (opcode, immediate) = match (word % 4, ty.kind.is_float()) {
            (0, true) => return self.copy(to, group),
            (0, false) => (&opcodes::TO_GENERAL[wide(ty)], None),
            (word, true) => (&opcodes::PERMUTE_IN_GROUPS, Some(fields(&[word, word + 1, word, word + 1], 2))),
            (word, false) => (&opcodes::LANE_TO_GENERAL[wide(ty)], Some(word >> wide(ty))),
        };
        self.emit_form(to, Size::Xmm, (opcode, immediate), &[group]);
    }

    pub(super) fn shuffle(&mut self, to: Reg, ty: Type, a: Value, b: Value, lanes: &[u8]) {
        let width = 1 << wide(ty);
        let mut picks: Picks = lanes.iter().flat_map(|lane| lane * width..(lane + 1) * width).collect();
        let count = picks.len() as u8;
        let from_second = picks.iter().filter(|&&pick| pick >= count).count();
        if a != b && (1..picks.len()).contains(&from_second) {
            let sources = [a, b].map(|source| self.reg(source));
            return self.merge(to, Size::of(ty), sources, &picks);
        }
        picks.iter_mut().for_each(|pick| *pick %= count);
        let source = self.reg(if from_second == 0 { a } else { b });
        self.permute(to, Size::of(ty), source, &picks);
    }

    fn emit_form(&mut self, to: Reg, size: Size, (opcode, immediate): Form, sources: &[Reg]) {
        let sources = sources.iter().map(|&source| Use(source));
        let args: SmallVec<[Arg; 4]> =
            [Def(to)].into_iter().chain(sources).chain(immediate.map(Arg::byte)).collect();
        self.emit_vector(opcode, size, &args);
    }

    fn index_vector(&mut self, picks: &[u8]) -> (Address, Type) {
        (
            self.pooled(picks.iter().map(|&pick| pick.into()), 4),
            Type { kind: Kind::I32, lanes: picks.len() as u8 },
        )
    }

    fn permute(&mut self, to: Reg, size: Size, x: Reg, picks: &[u8]) {
        if stays_in_place(picks) {
            return self.copy(to, x);
        }
        if let Some(form) = one_source_form(picks) {
            return self.emit_form(to, size, form, &[x]);
        }
        if let Some(groups) = runs(picks, 4) {
            return self.emit_form(to, size, (&opcodes::SHUFFLE_GROUPS, Some(fields(&groups, 2))), &[x, x]);
        }
        if self.align(to, size, [x, x], picks, picks.len()).is_none() {
            let (address, ty) = self.index_vector(picks);
            let indices = self.pooled_input(address, ty);
            self.emit_vector(&opcodes::PERMUTE, size, &[Def(to), indices, Use(x)]);
        }
    }

    /// Consecutive words of the sources laid end to end, counted modulo `period`.
    fn align(&mut self, to: Reg, size: Size, [a, b]: [Reg; 2], picks: &[u8], period: usize) -> Option<()> {
        let start = usize::from(picks[0]);
        let consecutive = picks.iter().zip(start..).all(|(&pick, next)| usize::from(pick) == next % period);
        let sources = if start < picks.len() { [b, a] } else { [a, b] };
        let form: Form = (&opcodes::ALIGN, Some((start % picks.len()) as u8));
        (consecutive && self.has_avx512()).then(|| self.emit_form(to, size, form, &sources))
    }

    fn merge(&mut self, to: Reg, size: Size, [a, b]: [Reg; 2], picks: &[u8]) {
        let in_place = stays_in_place(picks);
        let swapped: Picks = picks.iter().map(|pick| pick ^ picks.len() as u8).collect();
        // On AVX2 a blend is cheaper than any shuffle. On AVX-512 it needs a mask.
        if self.has_avx512() || !in_place {
            for (picks, sources) in [(picks, [a, b]), (&swapped, [b, a])] {
                if let Some(form) = two_source_form(picks, self.isa) {
                    return self.emit_form(to, size, form, &sources);
                }
            }
        }
        let second = second_source_bits(picks);
        if !self.has_avx512() {
            let sources =
                [(a, picks), (b, &swapped)].map(|(source, picks)| self.moved_into_place(size, source, picks));
            self.emit_form(to, size, (&opcodes::AVX2_BLEND_IMMEDIATE, Some(second as u8)), &sources);
        } else if in_place {
            let mask = self.mask_of_bits(second);
            self.emit_vector(&opcodes::BLEND[0], size, &[Def(to), Mask(mask), Use(a), Use(b)]);
        } else if self.align(to, size, [a, b], picks, 2 * picks.len()).is_none() {
            let (address, ty) = self.index_vector(picks);
            let indices = self.fetch(address, ty);
            self.emit_vector(&opcodes::PERMUTE_TWO, size, &[Update(to, indices), Use(a), Use(b)]);
        }
    }

    /// A register that has the picked words of the first source where they belong.
    fn moved_into_place(&mut self, size: Size, x: Reg, picks: &[u8]) -> Reg {
        let count = picks.len() as u8;
        let own: Picks =
            (0..count).zip(picks).map(|(word, &pick)| if pick < count { pick } else { word }).collect();
        if stays_in_place(&own) {
            return x;
        }
        let to = self.temporary(size.first());
        self.permute(to, size, x, &own);
        to
    }
}
