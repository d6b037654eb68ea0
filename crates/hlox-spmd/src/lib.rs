//! Turns a program for several devices into an ordinary one on whole arrays.
//!
//! The devices share one address space, so nothing is partitioned that the user left global: a
//! sharding only says which part of an array each device's buffer shows. What is written for each
//! device, as under `shard_map`, goes through three steps:
//!
//! 1. `trace` finds which devices agree on each value, so that an op runs once for each class of
//!    them. A value is kept as a *stack* with a row for each class, and a collective becomes plain
//!    indexing and reduction of that stack.
//! 2. `schedule` gathers the ops between collectives into as few *segments* as it can.
//! 3. `emit` makes each segment a [`hlox_ir::ForEach`], whose rows the threads share.
//!
//! No device ever waits for another, so nothing can hang, and the result has as many ops for a
//! thousand devices as for two.

mod emit;
mod error;
mod factors;
mod graph;
mod grid;
mod marks;
mod placement;
mod plain;
mod propagate;
mod schedule;
mod sharding;
mod spelling;
mod spread;
mod trace;

pub use error::Error;
pub use grid::Grid;
use hlox_ir::{Module, Region};
pub use marks::{Mark, Marks};
pub use placement::{Placement, Tiling};
pub use sharding::{Axes, Axis, Hint, Sharding};
pub use spelling::{Meshes, xla_device_count, xla_sharding};

use crate::error::Result;
use crate::trace::Tracer;

/// What a module says of the sharding of each parameter and result, if anything.
#[derive(Default)]
pub struct Boundary {
    pub parameters: Vec<Option<Hint>>,
    pub results: Vec<Option<Hint>>,
}

/// Removes the `marks` from a program on global arrays, and finds where those arrays lie.
///
/// A parameter or result that is unreduced gains a first axis, with a row for each of its terms.
pub fn globalize(module: &Module, marks: &Marks, boundary: &Boundary) -> Result<(Module, Placement)> {
    let (parameters, results) = propagate::boundary_shardings(&module.main, marks, boundary)?;
    let grid = Grid::new(1, marks.devices())?;
    let main = Tracer::new(grid, marks).global_program(&module.main, &parameters, &results)?;
    let placement = Placement {
        grid,
        parameters: placement::tilings(module.main.parameter_types().iter(), &parameters, grid.devices()),
        results: placement::tilings(module.main.result_types(), &results, grid.devices()),
    };
    Ok((with_main(module, main), placement))
}

/// The program that runs `module` on every device of `grid`. Each of its parameters and results joins
/// those of all devices along the first axis, which a scalar gains.
pub fn replicate(module: &Module, grid: Grid) -> Result<(Module, Placement)> {
    let main = Tracer::new(grid, &Marks::new(grid.devices())).replicated_program(&module.main)?;
    let tiling = |ty| Tiling::joined(ty, grid.devices());
    let placement = Placement {
        grid,
        parameters: module.main.parameter_types().iter().map(tiling).collect(),
        results: module.main.result_types().map(tiling).collect(),
    };
    Ok((with_main(module, main), placement))
}

/// Whether the module has a collective or a transfer, or asks for its device's ids.
pub fn depends_on_devices(module: &Module) -> bool {
    let contents = plain::Plain::new(&Marks::new(1)).region_contents(&module.main);
    contents.meets || contents.has_ids
}

fn with_main(module: &Module, main: Region) -> Module {
    let mut module = Module { main, ..module.clone() };
    let (main, results) = (&module.main, module.main.results());
    module.donations.retain(|&(parameter, result)| {
        main.parameter_types()[parameter].bytes() == main.ty(results[result]).bytes()
    });
    module
}
