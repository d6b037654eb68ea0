//! Splits federated programs into MapReduce form.
//!
//! A federated program is an ordinary function in which some calls are [`Intrinsic`]s: composites that
//! move values between one server and many clients, who lie along axis 0. Each has a decomposition in
//! plain ops, so the program also runs as it stands, with all clients in memory.
//!
//! | Function | What it gives |
//! |---|---|
//! | [`count`], [`contains`], [`list`] | The intrinsics that a function holds |
//! | [`group`] | The function with its independent intrinsics merged |
//! | [`split`] | The parts before and after some intrinsics |
//! | [`place`] | Where each value lives |
//! | [`map_reduce`] | A [`Form`]: stages of plain functions that never see more than one client |

mod decompose;
mod error;
mod form;
mod group;
mod inline;
mod intrinsic;
mod occurrences;
mod placement;
mod slice;
mod split;
mod staging;
mod summary;
mod verify;

pub use error::Error;
pub use form::{Action, Aggregation, Block, Code, Form, Port, Slot, Stage, Step};
pub use group::group;
pub use inline::{MAX_INLINED_OPS, inline};
pub use intrinsic::{Fold, Intrinsic, Kind, Noise};
pub use occurrences::{Occurrence, contains, count, list};
pub use placement::{Placed, Placement, place};
pub use split::{Split, split};
pub use staging::map_reduce;
