//! Turns a planned program into kernel IR.
//!
//! Each distinct kernel becomes a function, and so does each group's task. One *driver* function
//! holds the program's control flow and calls them; nests too small to be worth a call are emitted
//! inside it. [`abi`] says how these functions meet each other and the runtime.

pub mod abi;
mod combine;
pub mod control;
mod driver;
pub mod elements;
mod emitter;
pub mod expressions;
mod launch;
mod linear;
mod load;
mod loops;
mod nest;
mod product;
mod reduce;
mod scalars;
mod shuffle;
mod store;
mod transpose;
mod unroll;

use hlox_kernel::{Builder, Function, FunctionId, Type};
use hlox_plan::{Kernel, Launch, Program, Target};

use crate::emitter::Emitter;

/// The functions of a program, in the order of their ids.
pub struct Units<'p> {
    pub units: Vec<Unit<'p>>,
    pub entry: FunctionId,
    /// The scratch memory that each thread needs.
    pub scratch_bytes: usize,
}

/// A function that can be built independently of the others.
pub enum Unit<'p> {
    Driver(Function),
    Kernel(usize, &'p Kernel),
    /// One task of a launch, and the function of each of its calls.
    Task(&'p Launch, Vec<FunctionId>),
}

pub fn lower<'p>(program: &'p Program, target: &'p Target) -> Units<'p> {
    driver::units(program, target)
}

impl Unit<'_> {
    pub fn name(&self) -> String {
        match self {
            Unit::Driver(_) => "driver".into(),
            Unit::Kernel(number, kernel) => {
                format!("kernel{number} {:?} {:?}", kernel.nest.mode, kernel.nest.extents)
            }
            Unit::Task(..) => "task".into(),
        }
    }

    /// Roughly how long the function takes to compile, in instructions.
    pub fn weight(&self) -> usize {
        match self {
            Unit::Driver(function) => function.value_count(),
            Unit::Kernel(_, kernel) => 4 * kernel.nest.cost(),
            Unit::Task(launch, _) => 10 * launch.calls.len(),
        }
    }

    pub fn build(self, target: &Target) -> Function {
        let (mut b, parameters) = Builder::new(4);
        let &[table, begin, end, scratch] = parameters.as_slice() else { unreachable!("there are four") };
        match self {
            Unit::Driver(function) => return function,
            Unit::Kernel(_, kernel) => {
                let pointers = (0..kernel.bytes.len())
                    .map(|slot| b.load(Type::ADDRESS, table, abi::slot(slot)))
                    .collect();
                Emitter::new(&mut b, kernel, target, pointers).kernel([begin, end], scratch);
            }
            Unit::Task(launch, functions) => {
                launch::task(&mut b, launch, &functions, table, [begin, end], scratch)
            }
        }
        control::succeed(&mut b);
        b.finish()
    }
}
