//! The distinct kernels of a program.

use std::rc::Rc;

use hlox_plan::{self as plan, Launch};
use rustc_hash::FxHashMap;

use crate::block::Built;
use crate::frame::Frame;
use crate::grid::{self, Shape};
use crate::{Kernel, MAX_ARGUMENTS};

/// A launch's kernel is built last, once it is known whether any use of it has instances.
enum Source<'p> {
    Grid {
        launch: &'p Launch,
        frame: Rc<Frame>,
        most_instances: usize,
    },
    /// With the blocks of its first launch.
    Built(Built, usize),
}

#[derive(Default)]
pub(crate) struct Kernels<'p> {
    sources: Vec<(&'static str, Source<'p>)>,
    by_shape: FxHashMap<Shape, usize>,
    by_code: FxHashMap<(String, [usize; 3]), usize>,
}

impl<'p> Kernels<'p> {
    pub fn of_launch(
        &mut self,
        shape: Shape,
        launch: &'p Launch,
        frame: &Rc<Frame>,
        name: &'static str,
    ) -> usize {
        *self.by_shape.entry(shape).or_insert_with(|| {
            self.sources.push((name, Source::Grid { launch, frame: frame.clone(), most_instances: 1 }));
            self.sources.len() - 1
        })
    }

    /// Records that a launch's kernel is run with that many instances.
    pub fn launched(&mut self, kernel: usize, instances: usize) {
        if let (_, Source::Grid { most_instances, .. }) = &mut self.sources[kernel] {
            *most_instances = instances.max(*most_instances);
        }
    }

    pub fn of_code(&mut self, built: Built, name: &'static str, blocks: usize) -> usize {
        let sizes = [built.threads, built.shared_bytes, built.arguments.len()];
        *self.by_code.entry((built.function.to_string(), sizes)).or_insert_with(|| {
            self.sources.push((name, Source::Built(built, blocks)));
            self.sources.len() - 1
        })
    }

    /// The optimised kernels, and what the optimiser did.
    pub fn finish(self, program: &plan::Program) -> (Vec<Kernel>, hlox_kernel::Stats) {
        let mut stats = hlox_kernel::Stats::default();
        let finish = |(number, (name, source)): (usize, (&str, Source))| {
            let has_few_blocks = match &source {
                Source::Grid { launch, most_instances, .. } => {
                    launch.tasks() * most_instances <= plan::MULTIPROCESSORS
                }
                Source::Built(_, blocks) => *blocks <= plan::MULTIPROCESSORS,
            };
            let (Built { function, threads, shared_bytes, arguments, .. }, instances) = match source {
                Source::Grid { launch, frame, most_instances } => {
                    (grid::build(program, launch, &frame, most_instances > 1), most_instances)
                }
                Source::Built(built, _) => (built, 1),
            };
            debug_assert_eq!(hlox_kernel::verify(&function), Ok(()), "{function}");
            let mut function = hlox_codegen::without_exponent_ops(function);
            stats += hlox_kernel::optimize(&mut function);
            debug_assert_eq!(hlox_kernel::verify(&function), Ok(()), "{function}");
            let arguments = (arguments.len() * instances).clamp(1, MAX_ARGUMENTS);
            Kernel {
                name: format!("{name}_{number}"),
                function,
                threads,
                shared_bytes,
                arguments,
                has_few_blocks,
            }
        };
        (self.sources.into_iter().enumerate().map(finish).collect(), stats)
    }
}
