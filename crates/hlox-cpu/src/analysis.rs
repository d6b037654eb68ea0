//! Compiles a module in order to look at it: the plan, the assembly, and the time that each stage takes.

use std::time::{Duration, Instant};

use hlox_ir::Module;
use hlox_lower::Unit;
use hlox_native::Isa;
use hlox_plan::{Notes, Program};

use crate::Error;
use crate::compile::{map_units, target};

pub struct Analysis {
    pub program: Program,
    pub notes: Notes,
    /// The assembly of each kernel that has a function of its own.
    pub kernels: Vec<Option<String>>,
    /// The assembly of the drivers, which hold the other kernels.
    pub drivers: String,
    /// The stages after planning, summed over the threads.
    pub times: [(&'static str, Duration); 3],
}

fn timed<T>(time: &mut Duration, work: impl FnOnce() -> T) -> T {
    let (start, result) = (Instant::now(), work());
    *time += start.elapsed();
    result
}

/// `module` has been through the graph optimiser.
pub fn analyze(module: &Module) -> Result<Analysis, Error> {
    let isa = Isa::detect()?;
    let target = target(isa);
    let (program, notes) = hlox_plan::plan_with_notes(module, &target)?;
    let mut times = ["lower", "optimise kernels", "select and allocate"].map(|name| (name, Duration::ZERO));
    let units = timed(&mut times[0].1, || hlox_lower::lower(&program, &target)).units;
    let compiled = map_units(units, |unit| {
        let kernel = if let Unit::Kernel(number, _) = unit { Some(number) } else { None };
        let (is_driver, mut times) = (matches!(unit, Unit::Driver(_)), [Duration::ZERO; 3]);
        let mut function = timed(&mut times[0], || unit.build(&target));
        timed(&mut times[1], || hlox_kernel::optimize(&mut function));
        let code = timed(&mut times[2], || hlox_native::compile(&function, isa))?;
        Ok::<_, Error>((kernel, is_driver, hlox_native::disassemble(&code), times))
    });

    let (mut kernels, mut drivers) = (vec![None; program.kernels.len()], Vec::new());
    for unit in compiled {
        let (kernel, is_driver, assembly, own) = unit?;
        times.iter_mut().zip(own).for_each(|((_, total), own)| *total += own);
        match kernel {
            Some(number) => kernels[number] = Some(assembly),
            None => drivers.extend(is_driver.then_some(assembly)),
        }
    }
    Ok(Analysis { program, notes, kernels, drivers: drivers.join("\n"), times })
}
