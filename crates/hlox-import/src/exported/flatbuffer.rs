//! Reads the tables of a FlatBuffer, checking every offset against the file.

use crate::error::{Result, error};

/// A record whose fields are found by number. A field that is left out has its default.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    file: &'a [u8],
    start: usize,
    /// The offset from `start` of each field, or 0.
    fields: &'a [[u8; 2]],
}

fn span(file: &[u8], start: usize, length: usize) -> Result<&[u8]> {
    let span = file.get(start..).and_then(|rest| rest.get(..length));
    span.ok_or_else(|| error!("this jax.export file is cut off or damaged"))
}

fn word(file: &[u8], start: usize) -> Result<u32> {
    Ok(span(file, start, 4)?.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)))
}

/// Where the offset that is stored at `start` leads.
fn follow(file: &[u8], start: usize) -> Result<usize> {
    Ok(start + word(file, start)? as usize)
}

/// The start and the bytes of the elements of the vector that the offset at `start` leads to.
fn vector(file: &[u8], start: usize, width: usize) -> Result<(usize, &[u8])> {
    let start = follow(file, start)?;
    Ok((start + 4, span(file, start + 4, word(file, start)? as usize * width)?))
}

impl<'a> Table<'a> {
    pub fn root(file: &'a [u8]) -> Result<Self> {
        Self::behind(file, 0)
    }

    fn behind(file: &'a [u8], offset: usize) -> Result<Self> {
        let start = follow(file, offset)?;
        let directory = start.wrapping_sub(word(file, start)? as i32 as usize);
        let length = usize::from(word(file, directory)? as u16);
        let fields = span(file, directory + 4, length.saturating_sub(4))?.as_chunks().0;
        Ok(Self { file, start, fields })
    }

    fn position(&self, field: usize) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.fields.get(field)?);
        (offset != 0).then(|| self.start + usize::from(offset))
    }

    pub fn has(&self, field: usize) -> bool {
        self.position(field).is_some()
    }

    pub fn byte(&self, field: usize) -> Result<u8> {
        self.position(field).map_or(Ok(0), |start| Ok(span(self.file, start, 1)?[0]))
    }

    pub fn table(&self, field: usize) -> Result<Option<Self>> {
        self.position(field).map(|start| Self::behind(self.file, start)).transpose()
    }

    /// The elements of a vector of numbers that have `WIDTH` bytes each.
    pub fn numbers<const WIDTH: usize>(&self, field: usize) -> Result<&'a [[u8; WIDTH]]> {
        self.position(field).map_or(Ok(&[]), |start| Ok(vector(self.file, start, WIDTH)?.1.as_chunks().0))
    }

    pub fn tables(&self, field: usize) -> Result<Vec<Self>> {
        self.each_offset(field, |start| Self::behind(self.file, start))
    }

    pub fn strings(&self, field: usize) -> Result<Vec<&'a [u8]>> {
        self.each_offset(field, |start| Ok(vector(self.file, start, 1)?.1))
    }

    fn each_offset<T>(&self, field: usize, read: impl Fn(usize) -> Result<T>) -> Result<Vec<T>> {
        let Some(start) = self.position(field) else { return Ok(Vec::new()) };
        let (first, offsets) = vector(self.file, start, 4)?;
        (first..first + offsets.len()).step_by(4).map(read).collect()
    }
}
