//! The crate, used as a service uses it.

mod allocation;
mod calls;
mod devices;
mod files;
mod graphs;
mod saved;
mod stack;
mod stopping;
mod views;

use hlox::{Compiler, Element, Executable, Expr, Tensor};

fn compile(results: &[Expr]) -> Executable {
    Compiler::new().compile(&results[0].graph().finish(results).unwrap()).unwrap()
}

fn values<T: Element>(tensor: &Tensor) -> Vec<T> {
    tensor.elements().unwrap().to_vec()
}

fn counting(dims: &[usize]) -> Tensor {
    let elements: Vec<_> = (0..dims.iter().product()).map(|index: usize| (index % 17) as f32).collect();
    Tensor::from_elements(dims, &elements).unwrap()
}

#[track_caller]
fn assert_error<T>(outcome: Result<T, hlox::Error>, expected: &str) {
    let message = outcome.err().expect("it succeeded").to_string();
    assert!(message.contains(expected), "{message}");
}
