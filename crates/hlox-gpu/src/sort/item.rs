//! Items: an element's keys and position, packed into words that order as unsigned numbers.

use hlox_ir::{ElementType, NonFinite};
use hlox_kernel::{BinaryOp, Cast, Condition, Kind, Type, UnaryOp, Value};

use super::emitter::Emitter;

/// Its words, most significant first.
pub type Item = Vec<Value>;

/// Where a key or the position lies in an item.
#[derive(Clone, Copy)]
struct Field {
    word: usize,
    shift: u32,
    bits: u32,
}

pub struct Layout {
    kind: Kind,
    pub words: usize,
    pub keys: usize,
    /// The keys, and then the position if there is one.
    fields: Vec<Field>,
    is_descending: bool,
}

impl Layout {
    /// Items that have a position in a row of `length`, if that is given.
    pub fn new(keys: &[ElementType], length: Option<usize>, is_descending: bool) -> Self {
        let position_bits = length.map(|length| length.max(2).next_power_of_two().ilog2());
        let widths: Vec<_> = keys.iter().map(|key| key.bits() as u32).chain(position_bits).collect();
        let kind = if widths.iter().sum::<u32>() <= Kind::I32.bits() { Kind::I32 } else { Kind::I64 };
        let (mut word, mut free) = (0, kind.bits());
        let place = |bits| {
            if bits > free {
                (word, free) = (word + 1, kind.bits());
            }
            free -= bits;
            Field { word, shift: free, bits }
        };
        let fields = widths.into_iter().map(place).collect();
        Self { kind, words: word + 1, keys: keys.len(), fields, is_descending }
    }

    fn word_bytes(&self) -> usize {
        self.kind.bits() as usize / 8
    }

    pub fn bytes(&self) -> usize {
        self.words * self.word_bytes()
    }

    /// If not, items can be equal.
    pub fn has_position(&self) -> bool {
        self.fields.len() > self.keys
    }
}

fn mask(bits: u32) -> i64 {
    (u64::MAX >> (64 - bits)) as i64
}

impl Emitter<'_> {
    /// The item of an element whose keys have these bits.
    pub fn pack(&mut self, keys: &[Value], position: Value) -> Item {
        let layout = &self.problem.layout;
        let mut parts: Vec<_> = keys
            .iter()
            .zip(&self.problem.inputs)
            .map(|(&key, &element)| self.ordered(key, element))
            .collect();
        parts.push(position);
        let mut item = vec![self.b.int(layout.kind, 0); layout.words];
        for (field, part) in layout.fields.iter().zip(parts) {
            let part = self.b.cast(Cast::ZeroExtend, part, layout.kind);
            let part = self.b.binary_int(BinaryOp::ShiftLeft, part, field.shift.into());
            item[field.word] = self.or(item[field.word], part);
        }
        item
    }

    /// A key's bits, changed to order as an unsigned number. Floats are in total order.
    fn ordered(&mut self, key: Value, element: ElementType) -> Value {
        let (b, bits) = (&mut self.b, element.bits() as u32);
        let (key, sign) = (b.binary_int(BinaryOp::And, key, mask(bits)), 1 << (bits - 1));
        let flipped = b.binary_int(BinaryOp::Xor, key, sign);
        let ascending = match element.float_format().filter(|format| format.is_signed()) {
            Some(format) => {
                // Where the sign alone is a NaN, that must come first.
                let is_sign_nan = format.non_finite == NonFinite::NanIsNegativeZero;
                let reversed = b.unary(if is_sign_nan { UnaryOp::Negate } else { UnaryOp::Not }, key);
                let reversed = b.binary_int(BinaryOp::And, reversed, mask(bits - 1));
                let is_negative = b.compare(Condition::LtUnsigned, flipped, key);
                b.select(is_negative, reversed, flipped)
            }
            None if element.is_signed() => flipped,
            None => key,
        };
        let reversal = if self.problem.layout.is_descending { mask(bits) } else { 0 };
        b.binary_int(BinaryOp::Xor, ascending, reversal)
    }

    fn field(&mut self, item: &Item, number: usize) -> Value {
        let Field { word, shift, bits } = self.problem.layout.fields[number];
        let low = self.b.binary_int(BinaryOp::ShiftRightUnsigned, item[word], shift.into());
        let low = if bits <= Kind::I32.bits() { self.b.cast(Cast::Signed, low, Kind::I32) } else { low };
        self.b.binary_int(BinaryOp::And, low, mask(bits))
    }

    /// The bits of an integer key of an ascending sort.
    pub fn key_of(&mut self, item: &Item, key: usize) -> Value {
        let (ordered, element) = (self.field(item, key), self.problem.inputs[key]);
        self.b.binary_int(BinaryOp::Xor, ordered, i64::from(element.is_signed()) << (element.bits() - 1))
    }

    pub fn position_of(&mut self, item: &Item) -> Value {
        self.field(item, self.problem.layout.keys)
    }

    /// What fills a tile. An item that does not come before it has the same bits.
    pub fn padding(&mut self) -> Item {
        vec![self.b.int(self.problem.layout.kind, -1); self.problem.layout.words]
    }

    pub fn precedes(&mut self, x: &[Value], y: &[Value]) -> Value {
        let mut words = x.iter().zip(y).rev();
        let (&x, &y) = words.next().expect("an item has a word");
        words.fold(self.is_below(x, y), |by_later_words, (&x, &y)| {
            let (is_less, is_equal) = (self.is_below(x, y), self.b.compare(Condition::Eq, x, y));
            let is_decided_later = self.and(is_equal, by_later_words);
            self.or(is_less, is_decided_later)
        })
    }

    pub fn choose(&mut self, condition: Value, if_true: &[Value], if_false: &[Value]) -> Item {
        if_true.iter().zip(if_false).map(|(&x, &y)| self.select(condition, x, y)).collect()
    }

    pub fn item_address(&mut self, items: Value, index: Value) -> Value {
        self.advance(items, index, self.problem.layout.bytes())
    }

    /// Item `index + ahead` of those at `items`.
    pub fn load_item(&mut self, items: Value, index: Value, ahead: usize) -> Item {
        let (address, ty) = (self.item_address(items, index), Type::scalar(self.problem.layout.kind));
        self.word_offsets(ahead).map(|offset| self.b.load(ty, address, offset)).collect()
    }

    pub fn store_item(&mut self, item: &[Value], items: Value, index: Value, ahead: usize) {
        let address = self.item_address(items, index);
        self.word_offsets(ahead).zip(item).for_each(|(offset, &word)| self.b.store(word, address, offset));
    }

    fn word_offsets(&self, item: usize) -> impl Iterator<Item = i32> + use<> {
        let layout = &self.problem.layout;
        (item * layout.bytes()..(item + 1) * layout.bytes())
            .step_by(layout.word_bytes())
            .map(|offset| offset as i32)
    }
}
