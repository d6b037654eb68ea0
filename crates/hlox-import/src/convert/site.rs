//! One op of the input as a rule sees it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use hlox_ir::{Annotations, Dims, ElementType, Function, TensorType, Value, Values};
use smallvec::{SmallVec, smallvec};

use crate::error::{Result, bail, ensure, error};
use crate::syntax::{Attr, Block, Operation, Ty};

/// Attributes that say nothing which hlox could use or should keep.
/// A sharding that was kept would say, once printed, that the program is for several devices.
const HINTS: &[&str] =
    &["mhlo.sharding", "known_expanding_dimensions", "known_nonexpanding_dimensions", "result_tilings"];

#[derive(Clone)]
pub struct Site<'p> {
    pub operation: &'p Operation,
    /// With tuples flattened.
    pub operands: Values,
    pub results: SmallVec<[Ty; 1]>,
    /// A bit for each of the first attributes, set once a rule has read it.
    read: Cell<u128>,
    allows_repeats: bool,
}

pub fn static_leaves(types: &[Ty]) -> Result<Vec<TensorType>> {
    let mut leaves = Vec::with_capacity(types.len());
    for ty in types {
        ty.for_each_leaf(&mut |leaf| leaf.as_static().map(|ty| leaves.push(ty.clone())))?;
    }
    Ok(leaves)
}

impl<'p> Site<'p> {
    pub fn new(operation: &'p Operation, operands: Values, results: &[Ty]) -> Self {
        let results = results.iter().cloned().collect();
        Self { operation, operands, results, read: Cell::new(0), allows_repeats: false }
    }

    /// Lets [`Self::numbers`] take a list that repeats one number too often, as it has one meaning.
    pub fn allowing_repeats(&self) -> Self {
        Self { allows_repeats: true, ..self.clone() }
    }

    pub fn exactly<const N: usize>(&self) -> Result<[Value; N]> {
        self.operands[..]
            .try_into()
            .map_err(|_| error!("expected {N} operands, found {}", self.operands.len()))
    }

    pub fn operand_type<'f>(&self, function: &'f Function, position: usize) -> Result<&'f TensorType> {
        self.operands
            .get(position)
            .map(|&value| function.ty(value))
            .ok_or_else(|| error!("an operand is missing"))
    }

    pub fn regions<const N: usize>(&self) -> Result<&'p [Block; N]> {
        let regions = &self.operation.regions[..];
        regions.try_into().map_err(|_| error!("expected {N} regions, found {}", regions.len()))
    }

    pub fn declared(&self, position: usize) -> Result<&Ty> {
        self.results.get(position).ok_or_else(|| error!("a result is missing"))
    }

    /// The declared type of the first result, for ops that cannot infer it.
    pub fn result(&self) -> Result<&TensorType> {
        self.declared(0)?.as_static()
    }

    pub fn element(&self) -> Result<ElementType> {
        Ok(self.declared(0)?.as_tensor()?.element)
    }

    pub fn optional<T>(&self, name: &str, read: impl FnOnce(&'p Attr) -> Result<T>) -> Result<Option<T>> {
        let attributes = &self.operation.attributes;
        let Some(position) = attributes.iter().position(|entry| entry.0 == name) else { return Ok(None) };
        self.read.set(self.read.get() | 1_u128.checked_shl(position as u32).unwrap_or(0));
        read(&attributes[position].1).map(Some).map_err(|error| error.within(name))
    }

    pub fn get<T>(&self, name: &str, read: impl FnOnce(&'p Attr) -> Result<T>) -> Result<T> {
        self.optional(name, read)?.ok_or_else(|| error!("the attribute {name} is missing"))
    }

    pub fn size(&self, name: &str) -> Result<usize> {
        self.get(name, Attr::as_size)
    }

    /// False if absent.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.optional(name, Attr::as_bool)?.unwrap_or(false))
    }

    /// Empty if absent.
    pub fn dims(&self, name: &str) -> Result<Dims> {
        Ok(self.optional(name, Attr::as_dims)?.unwrap_or_default())
    }

    /// A list that is a set, in ascending order.
    pub fn axis_set(&self, name: &str) -> Result<Dims> {
        let mut axes = self.dims(name)?;
        axes.sort_unstable();
        Ok(axes)
    }

    /// `count` numbers, each `default` if the list is absent or empty.
    pub fn numbers(&self, name: &str, count: usize, default: i64) -> Result<SmallVec<[i64; 8]>> {
        let numbers = self.optional(name, Attr::as_integers)?.filter(|numbers| !numbers.is_empty());
        let mut numbers = numbers.unwrap_or_else(|| smallvec![default; count]);
        if self.allows_repeats && numbers.windows(2).all(|pair| pair[0] == pair[1]) {
            numbers.truncate(count);
        }
        ensure!(numbers.len() == count, "{name} has {} numbers, and must have {count}", numbers.len());
        Ok(numbers)
    }

    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        self.get(name, |attribute| choose(attribute, choices))
    }

    /// The attributes that no rule has read.
    pub fn unread(&self) -> BTreeMap<String, String> {
        let is_read = |position: usize| position < 128 && self.read.get() >> position & 1 == 1;
        let attributes = self.operation.attributes.iter().enumerate();
        attributes
            .filter(|(position, (name, _))| !is_read(*position) && !HINTS.contains(&&**name))
            .map(|(_, (name, value))| (name.to_string(), value.to_string()))
            .collect()
    }

    pub fn annotations(&self) -> Annotations {
        if self.read.get().count_ones() as usize == self.operation.attributes.len() {
            return None;
        }
        Some(self.unread()).filter(|unread| !unread.is_empty()).map(Arc::new)
    }
}

pub fn choose<T: Copy>(attribute: &Attr, choices: &[(&str, T)]) -> Result<T> {
    let word = attribute.as_str()?;
    match choices.iter().find(|choice| choice.0 == word) {
        Some(choice) => Ok(choice.1),
        None => {
            bail!("{word:.40} is not one of {:?}", choices.iter().map(|choice| choice.0).collect::<Vec<_>>())
        }
    }
}
