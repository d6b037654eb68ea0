//! Just enough of the protobuf wire format to pick a few fields out of a message, and to write a few.

use crate::error::{Error, Result};

/// A field's value. Numbers of a fixed width are kept as their bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// The fields of one message, by number, in the order written.
pub struct Message<'a>(Vec<(u64, Value<'a>)>);

impl<'a> Message<'a> {
    pub fn parse(mut bytes: &'a [u8]) -> Result<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            fields.push(field(&mut bytes).ok_or_else(corrupt)?);
        }
        Ok(Self(fields))
    }

    pub fn number(&self, number: u64) -> Option<u64> {
        self.0.iter().rev().find_map(|field| match *field {
            (found, Value::Number(value)) if found == number => Some(value),
            _ => None,
        })
    }

    /// Each value of a repeated field of strings or messages.
    pub fn repeated(&self, number: u64) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter_map(move |field| match *field {
            (found, Value::Bytes(bytes)) if found == number => Some(bytes),
            _ => None,
        })
    }

    pub fn bytes(&self, number: u64) -> Option<&'a [u8]> {
        self.repeated(number).last()
    }

    /// The values of a repeated field of integers.
    pub fn packed(&self, number: u64) -> Result<Vec<u64>> {
        let (mut bytes, mut values) = (self.bytes(number).unwrap_or_default(), Vec::new());
        while !bytes.is_empty() {
            values.push(varint(&mut bytes).ok_or_else(corrupt)?);
        }
        Ok(values)
    }

    /// An absent message is an empty one.
    pub fn message(&self, number: u64) -> Result<Self> {
        Self::parse(self.bytes(number).unwrap_or_default())
    }
}

/// A message under construction.
#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn number(&mut self, number: u64, value: usize) {
        self.varint(number << 3);
        self.varint(value as u64);
    }

    pub fn packed(&mut self, number: u64, values: impl IntoIterator<Item = usize>) {
        let mut list = Self::default();
        values.into_iter().for_each(|value| list.varint(value as u64));
        self.bytes(number, &list.0);
    }

    pub fn bytes(&mut self, number: u64, bytes: &[u8]) {
        self.varint(number << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}

fn corrupt() -> Error {
    Error::invalid("the compile options are corrupt").with_versions()
}

fn field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Value<'a>)> {
    let tag = varint(bytes)?;
    let value = match tag & 7 {
        0 => Value::Number(varint(bytes)?),
        1 => Value::Number(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
        2 => {
            let len = varint(bytes)? as usize;
            Value::Bytes(bytes.split_off(..len)?)
        }
        5 => Value::Number(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?).into()),
        _ => return None,
    };
    Some((tag >> 3, value))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_number() {
        let message = Message::parse(b"\x08\x96\x01\x1a\x02\x20\x07\x25\x01\0\0\0").unwrap();
        assert_eq!([message.number(1), message.number(2), message.number(4)], [Some(150), None, Some(1)]);
        assert_eq!(message.message(3).unwrap().number(4), Some(7));
    }

    #[test]
    fn a_cut_message_is_an_error() {
        assert!(Message::parse(b"\x1a\x05\x20").is_err());
        assert!(Message::parse(b"\x08\x96").is_err());
    }
}
