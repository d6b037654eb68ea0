//! Compiled programs.

use std::fmt;
use std::sync::OnceLock;

use hlox_runtime::with_list;

use crate::operands::sealed::{Destination, Key};
use crate::shuffler::Shuffler;
use crate::{
    Compiler, Error, Input, InputShuffle, Module, Optimized, Options, Output, PassStats, Saved, Signature,
    Tensor, TensorView,
};

/// A compiled program. Any number of threads may run it at once.
pub struct Executable {
    name: String,
    signature: Signature,
    options: Options,
    source: Source,
    /// Saved code runs without this, so it is then made only if someone asks.
    optimized: OnceLock<Optimized>,
    shuffles: Vec<Option<InputShuffle>>,
    code: Code,
}

pub(crate) enum Code {
    Cpu(hlox_cpu::Executable, Shuffler),
    /// It does its own shuffles.
    Cuda(hlox_cuda::Executable),
}

enum Source {
    Module(Module),
    Saved(Saved),
}

impl Executable {
    pub(crate) fn new(module: &Module, options: &Options, optimized: Optimized, code: Code) -> Self {
        Self {
            name: module.name().into(),
            signature: module.signature(),
            options: options.clone(),
            source: Source::Module(module.clone()),
            shuffles: optimized.shuffles.clone(),
            optimized: optimized.into(),
            code,
        }
    }

    pub(crate) fn restored(
        saved: Saved,
        signature: Signature,
        shuffles: Vec<Option<InputShuffle>>,
        options: &Options,
        code: hlox_cpu::Executable,
    ) -> Result<Self, Error> {
        Ok(Self {
            name: saved.module_name().into(),
            signature,
            options: options.clone(),
            source: Source::Saved(saved),
            code: Code::Cpu(code, Shuffler::compile(&shuffles)?),
            shuffles,
            optimized: OnceLock::new(),
        })
    }

    pub(crate) fn parts(&self) -> Option<hlox_cpu::Parts> {
        if let Code::Cpu(code, _) = &self.code { Some(code.parts()) } else { None }
    }

    #[inline]
    pub(crate) fn gpu_code(&self) -> Option<&hlox_cuda::Executable> {
        if let Code::Cuda(code) = &self.code { Some(code) } else { None }
    }

    /// The name of the module that it was compiled from.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The module that it was compiled from.
    pub fn module(&self) -> Result<Module, Error> {
        match &self.source {
            Source::Module(module) => Ok(module.clone()),
            Source::Saved(saved) => saved.module(),
        }
    }

    /// The options that it was compiled with.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Whether its machine code came from a [`Saved`] file, with no compilation.
    pub fn is_restored(&self) -> bool {
        matches!(self.source, Source::Saved(_))
    }

    fn optimized(&self) -> &Optimized {
        self.optimized.get_or_init(|| {
            let mut compiler = Compiler::new();
            *compiler.options_mut() = self.options.clone();
            let optimized = self.module().and_then(|module| compiler.optimize(&module));
            optimized.expect("this build has read and optimised the module before")
        })
    }

    /// What the program takes and returns.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Runs the program and returns new tensors. The inputs stay as they are, donated or not.
    pub fn run(&self, inputs: &[impl Input]) -> Result<Vec<Tensor>, Error> {
        self.signature.check_tensors(inputs)?;
        let types = self.signature.results().iter().cloned();
        let mut results = types.map(Tensor::unfilled).collect::<Result<Vec<_>, _>>()?;
        self.call_checked(inputs, &mut results)?;
        Ok(results)
    }

    /// A tensor of zeros for each result, to give to [`Self::call`].
    pub fn new_outputs(&self) -> Result<Vec<Tensor>, Error> {
        self.signature.results().iter().cloned().map(Tensor::zeroed).collect()
    }

    /// Runs the program into the caller's tensors or views. After a thread's first call it allocates
    /// nothing, but for what a matrix factorisation, solve or host function needs of its own.
    ///
    /// A donated parameter is copied to its result first. Give `None` for one to update that output
    /// in place instead, as for a cache or a training state.
    ///
    /// ```
    /// use hlox::{Compiler, Module, TensorView, TensorViewMut};
    ///
    /// let source = "
    ///     func.func @main(%total: tensor<2xf32> {tf.aliasing_output = 0 : i32}, %x: tensor<2xf32>)
    ///         -> tensor<2xf32> {
    ///       %sum = stablehlo.add %total, %x : tensor<2xf32>
    ///       return %sum : tensor<2xf32>
    ///     }";
    /// let accumulate = Compiler::new().compile(&Module::parse(source, "accumulate.mlir")?)?;
    /// let mut total = [0.0f32; 2];
    /// for x in [[1.0f32, 10.0], [2.0, 20.0]] {
    ///     let inputs = [None, Some(TensorView::new(&[2], &x)?)];
    ///     accumulate.call(&inputs, &mut [TensorViewMut::new(&[2], &mut total)?])?;
    /// }
    /// assert_eq!(total, [3.0, 30.0]);
    /// # Ok::<(), hlox::Error>(())
    /// ```
    pub fn call(&self, inputs: &[impl Input], outputs: &mut [impl Output]) -> Result<(), Error> {
        let signature = &self.signature;
        signature.check_counts(inputs.len(), outputs.len())?;
        for (position, input) in inputs.iter().enumerate() {
            match input.tensor() {
                None if signature.donated_to(position).is_some() => {}
                given => signature.check_input(position, given.as_ref().map(TensorView::ty))?,
            }
        }
        for (position, output) in outputs.iter().enumerate() {
            signature.check_output(position, output.result_type())?;
        }
        let outcome = Error::catch_panic(|| self.call_checked(inputs, outputs));
        outputs.iter_mut().map(Destination::finish).fold(outcome, Result::and)
    }

    fn call_checked(&self, inputs: &[impl Input], outputs: &mut [impl Output]) -> Result<(), Error> {
        let inputs = inputs.iter().map(|input| input.tensor().map_or(&[][..], |tensor| tensor.bytes()));
        let outputs = outputs.iter_mut().map(|output| output.result_bytes(Key(())));
        with_list(inputs, |inputs| {
            with_list(outputs, |outputs| {
                for &(parameter, result) in self.signature.donations() {
                    if !inputs[parameter].is_empty() {
                        outputs[result].copy_from_slice(inputs[parameter]);
                    }
                }
                self.run_into(inputs, outputs)
            })
        })
    }

    /// Like [`Self::call`], on untyped memory: one dense row-major slice, aligned to its elements,
    /// for each parameter and each result.
    ///
    /// For each pair of [`Signature::donations`], the output must hold the parameter's contents on
    /// entry, and the input is ignored.
    ///
    /// ```
    /// use hlox::{Compiler, Module, Tensor};
    ///
    /// let source = "
    ///     func.func @main(%x: tensor<2xi32> {tf.aliasing_output = 0 : i32}) -> tensor<2xi32> {
    ///       %doubled = stablehlo.add %x, %x : tensor<2xi32>
    ///       return %doubled : tensor<2xi32>
    ///     }";
    /// let executable = Compiler::new().compile(&Module::parse(source, "double.mlir")?)?;
    /// let mut state = Tensor::from_elements(&[2], &[1, 5])?;
    /// for _ in 0..3 {
    ///     executable.run_into(&[&[]], &mut [state.bytes_mut()])?;
    /// }
    /// assert_eq!(state.elements::<i32>()?, [8, 40]);
    /// # Ok::<(), hlox::Error>(())
    /// ```
    pub fn run_into(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), Error> {
        self.signature.check_counts(inputs.len(), outputs.len())?;
        let run = || match &self.code {
            Code::Cpu(code, shuffler) => {
                shuffler.with_physical(inputs, |inputs| Ok(code.run(inputs, outputs)?))
            }
            Code::Cuda(code) => crate::cuda::run_into(code, &self.signature, inputs, outputs),
        };
        // The back end refuses wrong slices. Only then is it worth finding which one.
        Error::catch_panic(run).or_else(|error| self.signature.check_slices(inputs, outputs).and(Err(error)))
    }

    /// The program after the graph passes.
    pub fn optimized_module(&self) -> &Module {
        &self.optimized().module
    }

    /// For each parameter, how each run rearranges a copy of its argument, if it does.
    pub fn input_shuffles(&self) -> &[Option<InputShuffle>] {
        &self.shuffles
    }

    /// What each graph pass did, in the order that they ran.
    pub fn pass_stats(&self) -> &[PassStats] {
        &self.optimized().passes
    }

    /// Named counts from fusion, the kernel optimiser and code generation.
    pub fn backend_stats(&self) -> &[(&'static str, usize)] {
        match &self.code {
            Code::Cpu(code, _) => code.stats(),
            Code::Cuda(code) => code.stats(),
        }
    }

    /// The bytes that a run needs for its intermediate values.
    pub fn scratch_bytes(&self) -> usize {
        match &self.code {
            Code::Cpu(code, shuffler) => code.scratch_bytes() + shuffler.scratch_bytes(),
            Code::Cuda(code) => code.scratch_bytes(),
        }
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Executable({})", self.name)
    }
}

const _: () = {
    const fn is_send_and_sync<T: Send + Sync>() {}
    is_send_and_sync::<Executable>();
};
