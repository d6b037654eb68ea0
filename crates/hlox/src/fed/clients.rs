//! Where the clients' data comes from.

use super::{Error, Result};
use crate::{Signature, Tensor, TensorView};

/// Takes the bytes of each client parameter for one client, or `None` if it has dropped out.
pub type Visitor<'a> = dyn FnMut(Option<&[&[u8]]>) -> Result<()> + 'a;

/// A cohort: clients at positions `0..count`. Several threads read it at once.
pub trait Clients: Sync {
    /// How many there are.
    fn count(&self) -> usize;

    /// What an error calls the client, after the word "client".
    fn name(&self, position: usize) -> String {
        format!("at position {position}")
    }

    /// Calls `visitor` once for each of `positions` in turn. The parameters of `data` are one client's.
    fn visit(&self, data: &Signature, positions: &[usize], visitor: &mut Visitor) -> Result<()>;
}

/// Clients in memory: an array for each client parameter, with the clients along axis 0.
#[derive(Clone, Debug)]
pub struct Stacked<'a> {
    arrays: Vec<TensorView<'a>>,
    count: usize,
    rows: Option<&'a [usize]>,
}

impl<'a> Stacked<'a> {
    /// Every row is a client.
    pub fn new(arrays: Vec<TensorView<'a>>) -> Result<Self> {
        let sizes: Option<Vec<_>> = arrays.iter().map(|array| array.ty().dims.first().copied()).collect();
        match sizes.as_deref() {
            Some(&[count, ref others @ ..]) if others.iter().all(|&size| size == count) => {
                Ok(Self { arrays, count, rows: None })
            }
            _ => Err(Error::Arguments(format!(
                "stacked arrays must agree on the size of axis 0, but they are {arrays:?}"
            ))),
        }
    }

    /// Just these rows are clients, in this order.
    pub fn select(self, rows: &'a [usize]) -> Result<Self> {
        match rows.iter().find(|&&row| row >= self.count) {
            Some(row) => Err(Error::Arguments(format!("there is no row {row} among {} clients", self.count))),
            None => Ok(Self { rows: Some(rows), ..self }),
        }
    }
}

impl Clients for Stacked<'_> {
    fn count(&self) -> usize {
        self.rows.map_or(self.count, <[usize]>::len)
    }

    fn visit(&self, data: &Signature, positions: &[usize], visitor: &mut Visitor) -> Result<()> {
        let types: Vec<_> =
            self.arrays.iter().map(|array| array.ty().with_dims(&array.ty().dims[1..])).collect();
        data.check_inputs(types.iter())
            .map_err(|error| Error::Arguments(format!("each stacked client is wrong: {error}")))?;
        let arrays: Vec<_> =
            self.arrays.iter().zip(&types).map(|(array, ty)| (array.bytes(), ty.bytes())).collect();
        let mut client = Vec::new();
        positions.iter().try_for_each(|&position| {
            let row = self.rows.map_or(position, |rows| rows[position]);
            client.clear();
            client.extend(arrays.iter().map(|&(bytes, length)| &bytes[row * length..][..length]));
            visitor(Some(&client))
        })
    }
}

/// Clients that are made on demand, one at a time.
pub struct Loaded<F> {
    count: usize,
    load: F,
}

type LoadError = Box<dyn std::error::Error + Send + Sync>;

impl<F: Fn(usize) -> Result<Option<Vec<Tensor>>, LoadError> + Sync> Loaded<F> {
    /// `load` takes a position. It gives a tensor for each client parameter, or `None` for a dropout.
    pub fn new(count: usize, load: F) -> Self {
        Self { count, load }
    }
}

impl<F: Fn(usize) -> Result<Option<Vec<Tensor>>, LoadError> + Sync> Clients for Loaded<F> {
    fn count(&self) -> usize {
        self.count
    }

    fn visit(&self, data: &Signature, positions: &[usize], visitor: &mut Visitor) -> Result<()> {
        positions.iter().try_for_each(|&position| {
            let Some(tensors) =
                (self.load)(position).map_err(|error| Error::client(self.name(position), error))?
            else {
                return visitor(None);
            };
            data.check_inputs(tensors.iter().map(Tensor::ty))
                .map_err(|error| Error::client(self.name(position), error))?;
            visitor(Some(&tensors.iter().map(Tensor::bytes).collect::<Vec<_>>()))
        })
    }
}
