//! Reads and writes runs of consecutive elements, with the widest accesses that their alignment allows.

use hlox_ir::ElementType;
use hlox_kernel::{Access, BinaryOp, Builder, GpuOp, Kind, Op, Type, Value};
use hlox_lower::control::displaced;
use hlox_lower::elements::{components, from_components};
use hlox_math::Element;
use hlox_plan::{SCALAR_BYTES, VECTOR_BYTES};
use smallvec::SmallVec;

use crate::thread::NUMBER;

/// One for each result that a nest can have.
const MAILBOXES: usize = 256;

pub(crate) type Values = SmallVec<[Value; 8]>;

/// The address `base + offset`.
#[derive(Clone, Copy)]
pub(crate) struct Pointer {
    pub base: Value,
    pub offset: i64,
    /// A power of two that divides the address. A real number is aligned to its size in any case.
    pub alignment: usize,
}

/// The largest useful power of two that divides `bytes`.
pub(crate) fn alignment_of(bytes: i64) -> usize {
    1 << (bytes | VECTOR_BYTES as i64).trailing_zeros()
}

impl Pointer {
    pub fn aligned(base: Value) -> Self {
        Self { base, offset: 0, alignment: VECTOR_BYTES }
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self { offset: self.offset + bytes, alignment: self.alignment.min(alignment_of(bytes)), ..self }
    }

    /// The bytes of one access, among `total` that are cells of size `cell`.
    fn piece(self, cell: usize, total: usize) -> usize {
        self.alignment.min(alignment_of(total as i64)).max(cell)
    }

    fn load(self, b: &mut Builder, at: usize, access: Access, ty: Type) -> Values {
        let (address, offset) = displaced(b, self.base, self.offset + at as i64);
        let loaded = b.inst(Op::Load { access, offset }, &[address], ty);
        (0..ty.lanes).map(|lane| if ty.is_vector() { b.extract(loaded, lane) } else { loaded }).collect()
    }

    fn store(self, b: &mut Builder, at: usize, access: Access, lanes: &[Value]) {
        let (address, offset) = displaced(b, self.base, self.offset + at as i64);
        let value = pack(b, lanes);
        b.inst(Op::Store { access, offset }, &[address, value], b.ty(value));
    }

    /// `count` real numbers in their stored form.
    pub fn read_cells(self, b: &mut Builder, cell: ElementType, count: usize) -> Values {
        let ((kind, access), bytes) = (hlox_math::storage(cell), cell.bytes());
        let piece = self.piece(bytes, count * bytes);
        let mut cells = Values::new();
        if piece < 4 {
            (0..count).for_each(|at| cells.extend(self.load(b, at * bytes, access, NUMBER)));
            return cells;
        }
        let ty = Type { kind, lanes: (piece / bytes.max(4)) as u8 };
        for at in (0..count * bytes).step_by(piece) {
            for word in self.load(b, at, Access::Full, ty) {
                cells.extend((0..4usize.div_ceil(bytes)).map(|part| field(b, word, part, access)));
            }
        }
        cells
    }

    pub fn write_cells(self, b: &mut Builder, cell: ElementType, cells: &[Value]) {
        let ((_, access), bytes) = (hlox_math::storage(cell), cell.bytes());
        let piece = self.piece(bytes, cells.len() * bytes);
        if piece < 4 {
            return cells.iter().enumerate().for_each(|(at, &own)| self.store(b, at * bytes, access, &[own]));
        }
        for (at, lanes) in words(b, cell, cells).chunks(piece / bytes.max(4)).enumerate() {
            self.store(b, at * piece, Access::Full, lanes);
        }
    }

    /// `count` elements, as bundles.
    pub fn read(self, b: &mut Builder, element: ElementType, count: usize) -> Element {
        let per_element = element.bytes() / element.real().bytes();
        let cells = self.read_cells(b, element.real(), count * per_element);
        let component = |first: usize| {
            let own: Values = cells[first..].iter().step_by(per_element).copied().collect();
            let own = b.bundle(&own);
            hlox_math::decode(b, element.real(), own)
        };
        from_components(&(0..per_element).map(component).collect::<Values>())
    }

    pub fn write(self, b: &mut Builder, element: ElementType, value: Element, count: usize) {
        let encoded = components(value).into_iter().map(|own| hlox_math::encode(b, element.real(), own));
        let encoded: Values = encoded.collect();
        let cells = (0..count).flat_map(|point| encoded.iter().map(move |&own| (own, point)));
        let cells: Values = cells.map(|(own, point)| part(b, own, point)).collect();
        self.write_cells(b, element.real(), &cells);
    }
}

/// One part of a bundle. A single value stands for all of them.
pub(crate) fn part(b: &Builder, value: Value, number: usize) -> Value {
    let parts = b.parts(value);
    parts[number.min(parts.len() - 1)]
}

pub(crate) fn element_part(b: &Builder, element: Element, number: usize) -> Element {
    from_components(&components(element).into_iter().map(|value| part(b, value, number)).collect::<Values>())
}

/// A vector of the scalars, or the only one.
pub(crate) fn pack(b: &mut Builder, lanes: &[Value]) -> Value {
    match lanes {
        [only] => *only,
        _ => b.gpu(GpuOp::Pack, lanes, Type { kind: b.ty(lanes[0]).kind, lanes: lanes.len() as u8 }),
    }
}

/// What a load with `access` would give for that part of a word.
fn field(b: &mut Builder, word: Value, part: usize, access: Access) -> Value {
    let bits = 8 * access.bytes(Kind::I32) as i64;
    let start = part as i64 * bits;
    match access {
        Access::Full => word,
        Access::U8 | Access::U16 => {
            let low = b.binary_int(BinaryOp::ShiftRightUnsigned, word, start);
            b.binary_int(BinaryOp::And, low, (1 << bits) - 1)
        }
        Access::I8 | Access::I16 => {
            let high = b.binary_int(BinaryOp::ShiftLeft, word, 32 - bits - start);
            b.binary_int(BinaryOp::ShiftRightSigned, high, 32 - bits)
        }
    }
}

/// Narrow cells packed into words. Others, and a single one, stay as they are.
pub(crate) fn words(b: &mut Builder, cell: ElementType, cells: &[Value]) -> Values {
    cells.chunks(4usize.div_ceil(cell.bytes())).map(|fields| word(b, fields)).collect()
}

/// The word that the low bits of `fields` fill in equal shares.
fn word(b: &mut Builder, fields: &[Value]) -> Value {
    let bits = 32 / fields.len() as i64;
    if let [only] = fields {
        return *only;
    }
    let zero = b.int(Kind::I32, 0);
    (0..).zip(fields).fold(zero, |word, (number, &field)| {
        let low = b.binary_int(BinaryOp::And, field, (1 << bits) - 1);
        let placed = b.binary_int(BinaryOp::ShiftLeft, low, number * bits);
        b.binary(BinaryOp::Or, word, placed)
    })
}

/// Hands out a block's shared memory.
#[derive(Default)]
pub(crate) struct SharedMemory {
    pub bytes: usize,
    /// The offset and size of the latest [`Self::passage`].
    passage: (usize, usize),
    /// Where the mailboxes start, and how often one has been handed out.
    mailboxes: (usize, usize),
}

impl SharedMemory {
    /// The offset of new memory, unless the total would then exceed `limit`.
    pub fn take(&mut self, bytes: usize, limit: usize) -> Option<usize> {
        let (start, end) = (self.bytes, self.bytes + bytes.next_multiple_of(VECTOR_BYTES));
        (end <= limit).then(|| self.bytes = end).map(|()| start)
    }

    /// Sets memory aside for [`Self::mailbox`].
    pub fn reserve_mailboxes(&mut self) {
        self.mailboxes.0 = self.bytes;
        self.bytes += MAILBOXES * SCALAR_BYTES;
    }

    /// Memory for a scalar on its way to all threads. Mailboxes are used in turn, so that one is
    /// seldom written before the barrier after its last reader.
    pub fn mailbox(&mut self) -> usize {
        let (start, uses) = &mut self.mailboxes;
        *uses += 1;
        *start + *uses % MAILBOXES * SCALAR_BYTES
    }

    /// Memory through which a stage's threads pass values. Its user ends with a barrier.
    pub fn passage(&mut self, bytes: usize) -> Option<usize> {
        if self.passage.1 < bytes {
            self.passage = (self.take(bytes, crate::MAX_SHARED_BYTES)?, bytes);
        }
        Some(self.passage.0)
    }
}
