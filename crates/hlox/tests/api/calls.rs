//! Calls through the public API: right ones, and what each kind of wrong one is told.

use std::sync::Arc;

use hlox::ir::Op;
use hlox::{Compiler, ElementType, Error, Executable, HostFunction, Module, Tensor, TensorType};

const ACCUMULATE: &str = "
    func.func @main(%total: tensor<2xi32> {tf.aliasing_output = 0 : i32}, %x: tensor<2xi32>) -> tensor<2xi32> {
      %sum = stablehlo.add %total, %x : tensor<2xi32>
      return %sum : tensor<2xi32>
    }";

const REVERSE_ON_HOST: &str = "
    func.func @main(%x: tensor<3xui8>) -> tensor<3xui8> {
      %y = stablehlo.custom_call @reverse(%x) : (tensor<3xui8>) -> tensor<3xui8>
      return %y : tensor<3xui8>
    }";

fn parse(source: &str) -> Module {
    Module::parse(source, "test.mlir").unwrap()
}

fn accumulate() -> Executable {
    Compiler::new().compile(&parse(ACCUMULATE)).unwrap()
}

fn pair() -> Tensor {
    Tensor::from_elements(&[2], &[3, 4]).unwrap()
}

#[test]
fn run_leaves_a_donated_tensor_alone() {
    let x = pair();
    assert_eq!(accumulate().run(&[&x, &x]).unwrap()[0].elements::<i32>().unwrap(), [6, 8]);
    assert_eq!(x.elements::<i32>().unwrap(), [3, 4]);
}

#[test]
fn wrong_tensors_are_named_by_both_engines() {
    let (x, floats) = (pair(), Tensor::from_elements(&[1, 2], &[1f32, 2.0]).unwrap());
    let cases: [(&[&Tensor], _); 2] = [
        (
            &[&x],
            "the program's number of parameters is 2, but the call has 1: parameter 1 takes tensor<2xi32>, but was given nothing",
        ),
        (&[&x, &floats], "parameter 1 takes tensor<2xi32>, but was given tensor<1x2xf32>"),
    ];
    for (inputs, message) in cases {
        assert_eq!(accumulate().run(inputs).unwrap_err().to_string(), message);
        assert_eq!(Compiler::new().interpret(&parse(ACCUMULATE), inputs).unwrap_err().to_string(), message);
    }
}

#[test]
fn wrong_slices_are_named() {
    let (executable, mut total) = (accumulate(), pair());
    let wide = Tensor::from_elements(&[3], &[0; 3]).unwrap();
    let mut message =
        |x: &[u8]| executable.run_into(&[&[], x], &mut [total.bytes_mut()]).unwrap_err().to_string();
    assert_eq!(message(wide.bytes()), "parameter 1 is tensor<2xi32>, which takes 8 bytes, but was given 12");
    assert!(message(&wide.bytes()[1..9]).contains("not aligned"));
}

#[test]
fn impossible_tensors_are_refused() {
    let huge = TensorType::new(ElementType::F32, &[usize::MAX, 2]);
    assert!(matches!(Tensor::zeroed(huge), Err(Error::TooLarge(_))));
    assert!(matches!(Tensor::from_elements(&[3], &[1u8]), Err(Error::DataLength { given: 1, .. })));
}

#[test]
fn host_functions_serve_both_engines() {
    fn reverse(inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), String> {
        outputs[0].copy_from_slice(inputs[0]);
        outputs[0].reverse();
        Ok(())
    }
    let (module, mut compiler) = (parse(REVERSE_ON_HOST), Compiler::new());
    compiler.host_functions(|op, _| {
        matches!(op, Op::CustomCall(_)).then(|| Arc::new(reverse) as Arc<dyn HostFunction>)
    });
    let inputs = [Tensor::from_elements(&[3], &[1u8, 2, 3]).unwrap()];
    assert_eq!(compiler.compile(&module).unwrap().run(&inputs).unwrap()[0].bytes(), [3, 2, 1]);
    assert_eq!(compiler.interpret(&module, &inputs).unwrap()[0].bytes(), [3, 2, 1]);
}

#[test]
fn a_panic_while_compiling_is_an_error() {
    let mut compiler = Compiler::new();
    compiler.host_functions(|_, _| panic!("out of order"));
    let outcome = compiler.compile(&parse(REVERSE_ON_HOST));
    assert!(matches!(outcome, Err(Error::Internal(message)) if message == "out of order"));
}
