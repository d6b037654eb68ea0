//! Spells the placeholders of the table of opcodes.
//!
//! A register's is its file and its field. The files are `W` and `X`; `R`, which is either by the
//! top bit; `P` and `B`, which are `R` and `X` with the stack pointer; `V`; `Y`, `H`, `S`, `D` and `Q`
//! for 1 to 16 bytes; `F` and `G`, which are `S` or `D`; and `L`, which is as wide as the lane named.

use crate::fields;
use crate::opcodes::Opcode;

const CONDITIONS: [&str; 14] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
const SIZES: [char; 4] = ['b', 'h', 's', 'd'];

pub struct Reader {
    word: u32,
    offset: u32,
    /// The bits that have been looked at.
    pub read: u32,
}

impl Reader {
    pub fn new(word: u32, offset: u32) -> Self {
        Self { word, offset, read: 0 }
    }

    /// The instruction's text, unless some operand is one that it cannot have.
    pub fn spell(&mut self, opcode: &Opcode) -> Option<String> {
        let syntax = format!("{} {}", opcode.name, opcode.operands);
        let mut text = String::new();
        for (index, part) in syntax.trim_end().split(['<', '>']).enumerate() {
            text += &if index % 2 == 0 { part.to_owned() } else { self.operand(part)? };
        }
        Some(text)
    }

    fn bits(&mut self, lowest: u32, count: u32) -> u32 {
        self.read |= ((1 << count) - 1) << lowest;
        self.word >> lowest & ((1 << count) - 1)
    }

    fn signed(&mut self, lowest: u32, count: u32) -> i64 {
        i64::from(self.bits(lowest, count)) << (64 - count) >> (64 - count)
    }

    /// The size of general registers in bits.
    fn width(&mut self) -> u32 {
        32 << self.bits(31, 1)
    }

    /// As `width`, where the `N` bit must repeat it.
    fn repeated_width(&mut self) -> Option<u32> {
        (self.bits(22, 1) == self.bits(31, 1)).then(|| self.width())
    }

    pub fn near(&mut self) -> i64 {
        i64::from(self.offset) + 4 * self.signed(5, 19)
    }

    fn operand(&mut self, name: &str) -> Option<String> {
        match *name.as_bytes() {
            [file @ b'A'..=b'Z', field] => self.register(file.into(), field.into()),
            _ => self.scalar_operand(name).or_else(|| self.vector_operand(name)),
        }
    }

    fn register(&mut self, file: char, field: char) -> Option<String> {
        let number = self.bits([0, 5, 16, 10]["dnma".find(field)?], 5);
        let letter = match file {
            'R' | 'P' => ['w', 'x'][self.bits(31, 1) as usize],
            'L' => ['w', 'x'][usize::from(self.lane()?.0 == 3)],
            'F' => SIZES[2 + self.bits(22, 1) as usize],
            'G' => SIZES[self.repeated_width()?.ilog2() as usize - 3],
            'B' => 'x',
            'Y' => 'b',
            _ => file.to_ascii_lowercase(),
        };
        Some(match (number, file, letter) {
            (31, 'P' | 'B', 'x') => "sp".into(),
            (31, 'P', _) => "wsp".into(),
            (31, _, 'w' | 'x') => format!("{letter}zr"),
            _ => format!("{letter}{number}"),
        })
    }

    fn scalar_operand(&mut self, name: &str) -> Option<String> {
        let shifted = |amount: u32| if amount == 0 { String::new() } else { format!(", lsl #{amount}") };
        let condition = |code: u32| CONDITIONS.get(code as usize).map(|&name| name.to_owned());
        Some(match name {
            "condition" => condition(self.bits(12, 4))?,
            "opposite" => condition(self.bits(12, 4) ^ 1)?,
            "test" => condition(self.bits(0, 4))?,
            "near" => format!("{:#x}", u32::try_from(self.near()).ok()?),
            "far" => format!("{:#x}", u32::try_from(i64::from(self.offset) + 4 * self.signed(0, 26)).ok()?),
            "shift" => shifted(Some(self.bits(10, 6)).filter(|&amount| amount < self.width())?),
            "addend" => format!("#{}{}", self.bits(10, 12), shifted(12 * self.bits(22, 1))),
            "halfword" => {
                let place = Some(16 * self.bits(21, 2)).filter(|&place| place < self.width())?;
                format!("#{:#x}{}", self.bits(5, 16), shifted(place))
            }
            "pattern" => format!("#{:#x}", self.pattern()?),
            "left" | "right" => {
                let (rotation, last, width) = (self.bits(16, 6), self.bits(10, 6), self.repeated_width()?);
                let (fits, amount) = match name {
                    "left" => (last + 1 == rotation, width.wrapping_sub(rotation)),
                    _ => (last + 1 == width, rotation),
                };
                (fits && rotation < width).then(|| format!("#{amount}"))?
            }
            "lowest" => {
                format!("#{}", Some(self.bits(10, 6)).filter(|&bit| Some(bit) < self.repeated_width())?)
            }
            "address" => self.address()?,
            "pair8" => self.displaced(8, 15, 7)?,
            "pair16" => self.displaced(16, 15, 7)?,
            _ => return None,
        })
    }

    fn pattern(&mut self) -> Option<u64> {
        let (rotation, size, width) = (self.bits(16, 6), self.bits(10, 6), self.width());
        let period = 1 << (self.bits(22, 1) << 6 | !size & 63).checked_ilog2()?;
        let ones = size % period + 1;
        (ones < period && period <= width).then_some(())?;
        let repeated = (0..64).step_by(period as usize).fold(0u64, |bits, at| bits | ((1 << ones) - 1) << at);
        Some(repeated.rotate_right(rotation) >> (64 - width))
    }

    fn based(&mut self, displacement: i64) -> Option<String> {
        let base = self.register('B', 'n')?;
        Some(if displacement == 0 { format!("[{base}]") } else { format!("[{base}, #{displacement}]") })
    }

    fn displaced(&mut self, unit: i64, lowest: u32, count: u32) -> Option<String> {
        let units = self.signed(lowest, count);
        self.based(unit * units)
    }

    fn address(&mut self) -> Option<String> {
        let size = fields::access_size(self.word);
        if self.bits(24, 1) == 1 {
            let units = self.bits(10, 12);
            return self.based(i64::from(units) << size);
        }
        if self.bits(21, 1) == 0 {
            // The assembler takes this mode only for what the other cannot hold.
            let bytes = self.signed(12, 9);
            return self.based(bytes).filter(|_| bytes < 0 || bytes % (1 << size) != 0);
        }
        let is_plain = [self.bits(13, 3), self.bits(10, 2)] == [3, 2];
        let scale = if self.bits(12, 1) == 1 { format!(", lsl #{size}") } else { String::new() };
        let (base, index) = (self.register('B', 'n')?, self.register('X', 'm')?);
        is_plain.then(|| format!("[{base}, {index}{scale}]"))
    }

    /// Lanes of `1 << size` bytes in a register of the length that the word gives.
    fn arrangement(&mut self, size: u32) -> Option<String> {
        let lanes = 8 << self.bits(30, 1) >> size;
        (lanes > 1).then(|| format!("{lanes}{}", SIZES[size as usize]))
    }

    /// The logarithm of a lane's size, and its number.
    fn lane(&mut self) -> Option<(u32, u32)> {
        let field = self.bits(16, 5);
        Some(field.trailing_zeros()).filter(|&size| size < 4).map(|size| (size, field >> (size + 1)))
    }

    fn byte(&mut self) -> u32 {
        self.bits(16, 3) << 5 | self.bits(5, 5)
    }

    fn vector_operand(&mut self, name: &str) -> Option<String> {
        let lane = |(size, index): (u32, u32)| format!("{}[{index}]", SIZES[size as usize]);
        Some(match name {
            "b" => self.arrangement(0)?,
            "s" => self.arrangement(2)?,
            "f" => self.bits(22, 1).checked_add(2).and_then(|size| self.arrangement(size))?,
            "i" => Some(self.bits(22, 2)).and_then(|size| self.arrangement(size))?,
            "twice" => (self.bits(5, 5) == self.bits(16, 5)).then(|| self.register('V', 'n'))??,
            "shifted" => self.bits(19, 4).checked_ilog2().and_then(|size| self.arrangement(size))?,
            "lanes_left" => format!("#{}", self.bits(16, 7) - (1 << self.bits(16, 7).checked_ilog2()?)),
            "lanes_right" => format!("#{}", (2 << self.bits(16, 7).checked_ilog2()?) - self.bits(16, 7)),
            "first_byte" => {
                format!("#{}", Some(self.bits(11, 4)).filter(|&byte| byte < 8 << self.bits(30, 1))?)
            }
            "filled" => self.lane().map(|(size, _)| format!("{}{}", 16 >> size, SIZES[size as usize]))?,
            "lane" => lane(self.lane()?),
            "s_lane" => lane((2, self.bits(19, 2))),
            "d_lane" => lane((3, self.bits(20, 1))),
            "source_lane" => lane(self.lane().map(|(size, _)| (size, self.bits(11, 4) >> size))?),
            "factor" if self.bits(22, 1) == 1 => lane((3, self.bits(11, 1))),
            "factor" => lane((2, self.bits(11, 1) << 1 | self.bits(21, 1))),
            "piece" => self.piece()?,
            "byte_mask" => {
                let mask = self.byte();
                format!("#{:#x}", u64::from_le_bytes(std::array::from_fn(|at| 0xff * (mask >> at & 1) as u8)))
            }
            "shifted_byte" => format!("#{:#x}, lsl #{}", self.byte(), 8 * self.bits(13, 2)),
            "float" => {
                let byte = self.byte();
                let size = f64::from(16 + byte % 16) * f64::from(1 << ((byte >> 4 & 7) ^ 4)) / 128.0;
                format!("#{:?}", if byte < 128 { size } else { -size })
            }
            _ => return None,
        })
    }

    fn piece(&mut self) -> Option<String> {
        let start = self.bits(30, 1) << 3 | self.bits(10, 3);
        let size = match (self.bits(14, 2), start % 8) {
            (2, 1) => 3,
            (size @ 0..=2, low) if low % (1 << size) == 0 => size,
            _ => return None,
        };
        Some(format!("{{{}.{}}}[{}]", self.register('V', 'd')?, SIZES[size as usize], start >> size))
    }
}
