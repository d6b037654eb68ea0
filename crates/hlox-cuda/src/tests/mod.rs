//! The runtime and the libraries' marshalling, on stand-ins, against the interpreter.

mod linalg;
mod products;
mod runs;

use std::sync::LazyLock;

use hlox_ir::{Builder, Literal, Module, Op, Scalar, TensorType};
use num_complex::Complex64;

use crate::{Buffer, Device, Executable, HostCall};

fn device() -> &'static Device {
    static DEVICE: LazyLock<&Device> = LazyLock::new(|| {
        hlox_fake_cuda::install();
        crate::search_wheels_in(hlox_fake_libraries::install().unwrap());
        Device::get(0).unwrap()
    });
    &DEVICE
}

fn routines(call: &HostCall) -> Option<std::sync::Arc<dyn hlox_ir::HostFunction>> {
    hlox_routines::resolve(&call.op, &call.operands)
}

fn compile(module: &Module) -> Executable {
    crate::compile(module, device(), &routines).unwrap()
}

fn statistic(executable: &Executable, name: &str) -> usize {
    executable.stats().iter().copied().chain(executable.run_stats()).find(|stat| stat.0 == name).unwrap().1
}

fn upload(inputs: &[Literal]) -> Vec<Buffer> {
    inputs.iter().map(|input| Buffer::upload(device(), &input.bytes()).unwrap()).collect()
}

fn download(module: &Module, buffers: &[Buffer]) -> Vec<Literal> {
    let literal = |(ty, buffer): (&TensorType, &Buffer)| {
        let mut bytes = vec![0; ty.bytes()];
        buffer.download(&mut bytes).unwrap();
        Literal::new(ty.clone(), bytes)
    };
    module.main.result_types().zip(buffers).map(literal).collect()
}

/// Also checks that the inputs are left as they were.
fn run(executable: &Executable, module: &Module, inputs: &[Literal]) -> Vec<Literal> {
    let buffers = upload(inputs);
    let results = download(module, &executable.run(buffers.clone()).unwrap().0);
    for (buffer, input) in buffers.iter().zip(inputs) {
        let mut bytes = vec![0; buffer.bytes()];
        buffer.download(&mut bytes).unwrap();
        assert_eq!(bytes, *input.bytes());
    }
    results
}

fn interpret(module: &Module, inputs: &[Literal]) -> Vec<Literal> {
    let custom_calls = |op: &Op, types: &[TensorType]| {
        hlox_routines::resolve(op, types).filter(|_| matches!(op, Op::CustomCall(_)))
    };
    hlox_interp::run(&module.main, inputs, &custom_calls).unwrap()
}

fn module_of(op: Op, inputs: &[Literal]) -> Option<Module> {
    let mut builder = Builder::new(inputs.iter().map(|input| input.ty().clone()));
    let results = builder.add(op, &Vec::from_iter(builder.parameters())).ok()?;
    Some(Module { name: "test".into(), main: builder.finish(&results), donations: Vec::new() })
}

/// Small whole numbers, whose sums of products are exact.
fn whole_numbers(random: &mut fastrand::Rng, ty: TensorType) -> Literal {
    Literal::from_fn(ty, |_| {
        Scalar::Complex(Complex64::new(random.i8(-3..=3).into(), random.i8(-3..=3).into()))
    })
}

fn fractions(random: &mut fastrand::Rng, ty: TensorType) -> Literal {
    Literal::from_fn(ty, |_| Scalar::Complex(Complex64::new(random.f64() - 0.5, random.f64() - 0.5)))
}

/// The largest difference after `view`, relative to the largest element wanted.
fn error(got: &[Literal], want: &[Literal], view: fn(Complex64) -> Complex64) -> f64 {
    let of_one = |(got, want): (&Literal, &Literal)| {
        assert_eq!(got.ty(), want.ty());
        let [got, want] = [got, want]
            .map(|array| array.scalars().map(|value| view(value.to_complex())).collect::<Vec<_>>());
        let scale = want.iter().map(|value| value.norm()).fold(f64::MIN_POSITIVE, f64::max);
        let difference = |(got, want): (&Complex64, &Complex64)| match (got.is_nan(), want.is_nan()) {
            (false, false) => (got - want).norm() / scale,
            (true, true) => 0.0,
            _ => f64::INFINITY,
        };
        got.iter().zip(&want).map(difference).fold(0.0, f64::max)
    };
    got.iter().zip(want).map(of_one).fold(0.0, f64::max)
}
