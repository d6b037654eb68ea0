//! The caller's bytes as typed arrays.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::MatRef;

use crate::number::Number;

/// The operands and results of one problem.
pub struct Arrays<'a, 'b> {
    pub inputs: &'a [&'a [u8]],
    pub outputs: &'a mut [&'b mut [u8]],
    pub rows: usize,
    pub columns: usize,
}

impl<'a> Arrays<'a, '_> {
    pub fn input<T: Pod>(&self, position: usize) -> &'a [T] {
        if self.inputs[position].is_empty() { &[] } else { cast_slice(self.inputs[position]) }
    }

    pub fn output<T: Pod>(&mut self, position: usize) -> &mut [T] {
        if self.outputs[position].is_empty() { &mut [] } else { cast_slice_mut(self.outputs[position]) }
    }

    /// The first operand.
    pub fn matrix<T: Number>(&self) -> MatRef<'a, T> {
        MatRef::from_row_major_slice(self.input(0), self.rows, self.columns)
    }

    pub fn write_matrix<T: Number>(&mut self, position: usize, matrix: MatRef<impl Number>) {
        const TILE: usize = 8;
        let (output, (rows, columns)) = (self.output::<T>(position), matrix.shape());
        for first_row in (0..rows).step_by(TILE) {
            for column in 0..columns {
                for row in first_row..rows.min(first_row + TILE) {
                    output[row * columns + column] = matrix[(row, column)].cast();
                }
            }
        }
    }

    pub fn write_vector<T: Pod>(&mut self, position: usize, values: impl IntoIterator<Item = T>) {
        self.output(position).iter_mut().zip(values).for_each(|(element, value)| *element = value);
    }

    /// Makes every result NaN. All have the precision of `T`.
    pub fn fail<T: Number>(&mut self) {
        (0..self.outputs.len()).for_each(|position| self.output(position).fill(T::Part::nan()));
    }
}
