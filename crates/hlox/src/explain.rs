//! Measures where a program spends its time.

use std::time::Instant;

use hlox_explain::report::Pass;
use hlox_opt::Processor;

use crate::compiler::isolated;
use crate::ir::Op;
use crate::shuffler::Shuffler;
use crate::{Compiler, Error, Input, Module, PassStats, Report, Tensor, TensorType};

impl Compiler {
    /// Compiles `module` for the CPU, runs it on `inputs` for about a second, and reports on each kernel.
    ///
    /// ```
    /// use hlox::{Compiler, Module, Tensor};
    ///
    /// let source = "
    ///     func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
    ///       %square = stablehlo.dot %x, %x : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
    ///       return %square : tensor<64x64xf32>
    ///     }";
    /// let x = Tensor::from_elements(&[64, 64], &[1.0f32; 64 * 64])?;
    /// let mut report = Compiler::new().explain(&Module::parse(source, "square.mlir")?, &[x])?;
    /// report.add_sources(|_file| Some(source.into()));
    /// assert!(report.items.iter().any(|item| item.work.flops == 2.0 * 64.0 * 64.0 * 64.0));
    /// assert!(report.to_html().starts_with("<!doctype html>"));
    /// # Ok::<(), hlox::Error>(())
    /// ```
    pub fn explain(&self, module: &Module, inputs: &[impl Input]) -> Result<Report, Error> {
        if self.options().processor != Processor::Cpu {
            return Err(Error::OnlyOnCpu("explain"));
        }
        let signature = module.signature();
        signature.check_tensors(inputs)?;
        let resolver = |op: &Op, types: &[TensorType]| self.resolve(op, types);

        let start = Instant::now();
        let optimized = self.optimize(module)?;
        let graph = optimized.physical.ir();
        let plain = isolated(|| Ok(hlox_cpu::compile(graph, &resolver)?))?;
        let shuffler = isolated(|| Shuffler::compile(&optimized.shuffles))?;
        let compile_time = start.elapsed();
        let (timer, probed) = isolated(|| Ok(hlox_explain::prepare(graph, &resolver)?))?;

        let inputs: Vec<_> = inputs.iter().filter_map(Input::tensor).map(|input| input.bytes()).collect();
        let mut results =
            signature.results().iter().cloned().map(Tensor::zeroed).collect::<Result<Vec<_>, _>>()?;
        let mut outputs: Vec<_> = results.iter_mut().map(Tensor::bytes_mut).collect();
        let run = |has_probes| {
            // Every run starts from the same arguments, so that it does the same work.
            for &(parameter, result) in signature.donations() {
                outputs[result].copy_from_slice(inputs[parameter]);
            }
            let (start, code) = (Instant::now(), if has_probes { &probed } else { &plain });
            shuffler
                .with_physical(&inputs, |inputs| Ok(code.run(inputs, &mut outputs)?))
                .map(|()| start.elapsed())
        };
        let mut report = Error::catch_panic(|| timer.measure(run))?;

        (report.name, report.compile_seconds) = (module.name().into(), compile_time.as_secs_f64());
        let pass = |pass: &PassStats| Pass::new("Graph passes", pass.name, pass.time, Some(pass.rewrites));
        report.passes.splice(0..0, optimized.passes.iter().map(pass));
        let own = (0..outputs.len()).filter(|&result| signature.donor_of(result).is_none());
        report.memory.arguments = inputs.iter().map(|input| input.len()).sum();
        report.memory.results = own.map(|result| outputs[result].len()).sum();
        report.memory.working = plain.scratch_bytes() + shuffler.scratch_bytes();
        Ok(report)
    }
}
