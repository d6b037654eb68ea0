//! Rules that spell out, in simpler ops, what a back end does not take.

pub(crate) mod combiners;
pub(crate) mod linalg;
pub(crate) mod rng;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod select_and_scatter;
mod serial;
pub(crate) mod sort;
mod sorting_network;
