//! Parallel loops over the items of an iterator. An item may be a mutable part of a buffer.

use std::sync::{Mutex, PoisonError};

use crate::{Interruption, check_stop, parallel_for, with_list};

/// Calls `f` on every item in parallel, and gives the results in order.
pub fn parallel_each<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    f: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let items = items.into_iter();
    if items.size_hint().1 == Some(1) {
        return items.map(f).collect();
    }
    with_list(items.map(|item| Mutex::new((Some(item), None))), |cells| {
        parallel_for(cells.len(), &|task, _| {
            let mut cell = cells[task].lock().unwrap_or_else(PoisonError::into_inner);
            cell.1 = cell.0.take().map(&f);
        });
        cells.iter_mut().filter_map(|cell| cell.get_mut().ok()?.1.take()).collect()
    })
}

/// Calls `f` on every item in parallel, and fails if any call does. If there are several, none is
/// started once the stop flag is set.
pub fn try_each<T: Send, E: From<Interruption> + Send>(
    items: impl IntoIterator<Item = T>,
    f: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let mut items = items.into_iter();
    if items.size_hint().1 == Some(1) {
        return items.try_for_each(f);
    }
    let failure = Mutex::new(Ok(()));
    parallel_each(items, |item| {
        if let Err(error) = check_stop().map_err(E::from).and_then(|()| f(item)) {
            *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
        }
    });
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)
}
