//! Runs passes over a module: all of them together, or named ones in turn.

use std::time::{Duration, Instant};

use hlox_ir::Module;

use crate::passes::{Action, Builtin, find_pass};
use crate::walk::Walk;
use crate::{InputShuffle, OptionError, Options, PASSES, Pass, Rule, dce};

/// What one pass did.
#[derive(Clone, Debug)]
pub struct PassStats {
    pub name: &'static str,
    pub rewrites: usize,
    /// Passes that share a walk cannot be timed apart: `simplify` is given all of its time.
    pub time: Duration,
}

/// A module after its passes.
#[derive(Clone, Debug)]
pub struct Optimized {
    pub module: Module,
    pub stats: Vec<PassStats>,
    /// For each parameter, how its argument must be rearranged.
    pub shuffles: Vec<Option<InputShuffle>>,
}

/// Runs the default pipeline.
pub fn optimize(module: &Module, options: &Options) -> Optimized {
    let passes: Vec<_> = PASSES.iter().filter(|pass| !options.disabled_passes.contains(&pass.name)).collect();
    let mut optimized = unchanged(module);
    run_together(&mut optimized, &passes, options);
    optimized
}

/// Runs the named passes in turn, and no others.
pub fn run_passes(module: &Module, names: &[&str], options: &Options) -> Result<Optimized, OptionError> {
    let passes: Vec<_> = names.iter().map(|name| find_pass(name)).collect::<Result<_, _>>()?;
    let mut optimized = unchanged(module);
    for pass in passes {
        run_together(&mut optimized, &[pass], options);
    }
    Ok(optimized)
}

/// Applies a back end's own rule to an optimised module, and tidies up what it emits.
pub fn lower(module: &Module, rule: Rule) -> Module {
    let own = Pass { name: "lower", description: "", required: true, action: Action::Lowering(rule) };
    let tidying = ["remove-noops", "simplify", "cse", "dedupe", "dce"];
    let passes: Vec<_> = PASSES.iter().filter(|pass| tidying.contains(&pass.name)).chain([&own]).collect();
    let mut lowered = module.clone();
    Walk::new(&passes, &Options::default()).run(&mut lowered);
    lowered
}

fn unchanged(module: &Module) -> Optimized {
    Optimized {
        module: module.clone(),
        stats: Vec::new(),
        shuffles: vec![None; module.main.parameters().len()],
    }
}

/// One walk serves all the rules. It is repeated only after a whole-module pass has made a change.
fn run_together(optimized: &mut Optimized, passes: &[&'static Pass], options: &Options) {
    let start = Instant::now();
    let mut walk = Walk::new(passes, options);
    let mut times = vec![Duration::ZERO; passes.len()];
    walk.run(&mut optimized.module);
    for (position, pass) in passes.iter().enumerate() {
        loop {
            let start = Instant::now();
            let rewrites = match pass.action {
                Action::Builtin(Builtin::Dce) => dce::prune_module(&mut optimized.module),
                Action::Module(run) => run(optimized, options),
                _ => break,
            };
            times[position] += start.elapsed();
            walk.rewrites[position] += rewrites;
            // What a walk simplifies may leave more carries dead.
            if rewrites == 0 || !walk.run(&mut optimized.module) || matches!(pass.action, Action::Module(_)) {
                break;
            }
        }
    }
    let shared = start.elapsed().saturating_sub(times.iter().sum());
    times[passes.iter().position(|pass| pass.name == "simplify").unwrap_or(0)] += shared;
    let stats = passes.iter().zip(walk.rewrites).zip(times);
    optimized.stats.extend(stats.map(|((pass, rewrites), time)| PassStats {
        name: pass.name,
        rewrites,
        time,
    }));
}
