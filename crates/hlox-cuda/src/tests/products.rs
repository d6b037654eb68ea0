//! Dots and convolutions of any size, given to the libraries.

use fastrand::Rng;
use hlox_gpu::{Buffer, Node, Place, Program, Step};
use hlox_ir::ElementType::{self, BF16, C64, C128, F16, F32, F64};
use hlox_ir::{Convolution, ConvolutionAxes, Dims, DotDims, OperandPrecision, Precision, WindowAxis};

use super::*;
use crate::forms::{self, Request, Unknown};
use crate::{Error, libraries};

fn exact() -> Precision {
    Precision { operands: [OperandPrecision::Highest; 2], algorithm: None }
}

/// The module's one op as a program of one call.
fn as_one_call(module: &Module) -> Executable {
    let node = &module.main.nodes()[0];
    let (operands, results) =
        (module.main.parameter_types().to_vec(), module.main.result_types().cloned().collect());
    assert!(libraries::takes_dot(&node.op, &operands));
    let place = |buffer| Place { buffer, offset: 0 };
    let inputs = vec![place(Buffer::Parameter(0)), place(Buffer::Parameter(1))];
    let step = Step::Call { call: 0, inputs, outputs: vec![place(Buffer::Result(0))] };
    let calls = vec![HostCall { op: node.op.clone(), operands, results, location: node.location.clone() }];
    let program = Program { steps: vec![Node { step, after: Vec::new() }], calls, ..Program::default() };
    Executable::load(device(), module, program, &routines).unwrap()
}

/// Each side is its axes after the batch, and which of them is contracted.
fn dot(
    batch: &[usize],
    sides: [(&[usize], usize); 2],
    element: ElementType,
    precision: Precision,
) -> (Op, [Dims; 2]) {
    let [lhs_contracting, rhs_contracting] = sides.map(|(_, axis)| Dims::from_elem(batch.len() + axis, 1));
    let (lhs_batch, rhs_batch) = ((0..batch.len()).collect(), (0..batch.len()).collect());
    let dims = Box::new(DotDims { lhs_batch, rhs_batch, lhs_contracting, rhs_contracting });
    (Op::Dot { dims, element, precision }, sides.map(|(dims, _)| [batch, dims].concat().into()))
}

#[test]
fn dots_agree_in_every_layout_and_type() {
    let mut random = Rng::with_seed(1);
    let types =
        [F16, BF16, F32, F64, C64, C128].map(|ty| (ty, ty)).into_iter().chain([(F16, F32), (BF16, F32)]);
    for (operand, result) in types {
        for lhs in [(&[3, 5][..], 1), (&[5, 3], 0), (&[5], 0)] {
            for (rhs, batch) in [((&[5, 4][..], 0), &[][..]), ((&[4, 5], 1), &[2, 3]), ((&[5], 0), &[2])] {
                let (op, dims) = dot(batch, [lhs, rhs], result, Precision::default());
                let inputs = dims.map(|dims| whole_numbers(&mut random, TensorType::new(operand, &dims)));
                let module = module_of(op, &inputs).unwrap();
                assert_eq!(
                    error(&run(&as_one_call(&module), &module, &inputs), &interpret(&module, &inputs), |x| x),
                    0.0,
                    "{module}"
                );
            }
        }
    }
}

#[test]
fn a_batch_beyond_the_librarys_limit_is_generated() {
    for (batch, is_taken) in [(65535, true), (65536, false)] {
        let (op, dims) = dot(&[batch], [(&[16, 16], 1), (&[16, 16], 0)], F32, exact());
        assert_eq!(libraries::takes_dot(&op, &dims.map(|dims| TensorType::new(F32, &dims))), is_taken);
    }
}

#[test]
fn a_dot_is_rounded_to_tf32_only_as_its_precision_allows() {
    let algorithm = |ty: &str, passes: usize| {
        let text = format!(
            "<lhs_precision_type = {ty}, rhs_precision_type = {ty}, accumulation_type = f32, lhs_component_count = 1, \
             rhs_component_count = 1, num_primitive_operations = {passes}, allow_imprecise_accumulation = false>"
        );
        Precision { algorithm: Some(text.into()), ..Precision::default() }
    };
    for (precision, is_rounded) in [
        (Precision::default(), true),
        (exact(), false),
        (algorithm("tf32", 1), true),
        (algorithm("tf32", 3), false),
        (algorithm("f32", 1), false),
    ] {
        let (op, dims) = dot(&[], [(&[6, 7], 1), (&[7, 8], 0)], F32, precision);
        let inputs = dims.map(|dims| fractions(&mut Rng::with_seed(2), TensorType::new(F32, &dims)));
        let module = module_of(op, &inputs).unwrap();
        let error = error(&run(&as_one_call(&module), &module, &inputs), &interpret(&module, &inputs), |x| x);
        assert!(error < 1e-2 && (error > 1e-5) == is_rounded, "{error} in {module}");
    }
}

/// An array with these sizes of its batch, feature and spatial axes, in a random order.
fn arranged(random: &mut Rng, sizes: &[usize]) -> (ConvolutionAxes, Dims) {
    let mut axes = Vec::from_iter(0..sizes.len());
    random.shuffle(&mut axes);
    let dims = hlox_ir::select_axes(sizes, &hlox_ir::inverse_permutation(&axes));
    (ConvolutionAxes { batch: axes[0], feature: axes[1], spatial: axes[2..].into() }, dims)
}

fn random_convolution(random: &mut Rng) -> (Op, [Literal; 2]) {
    let (rank, is_dilated) = (random.usize(1..=3), random.usize(..3) == 0);
    let axis = |_| WindowAxis {
        size: random.usize(1..=4),
        stride: if is_dilated { 1 } else { random.usize(1..=3) },
        low: random.i64(-1..=4),
        high: random.i64(-1..=4),
        base_dilation: if is_dilated { random.usize(1..=3) } else { 1 },
        window_dilation: random.usize(1..=2),
        reversed: random.usize(..4) == 0,
    };
    let window: Vec<_> = (0..rank).map(axis).collect();
    let (feature_groups, batch_groups) = random.choice([(1, 1), (1, 1), (2, 1), (1, 2)]).unwrap();
    let [batch, features, outputs] = [(); 3].map(|()| random.usize(1..=3));
    let space: Vec<_> = (0..rank).map(|_| random.usize(1..=9 - 2 * rank)).collect();
    let (input, lhs) =
        arranged(random, &[&[batch * batch_groups, features * feature_groups], &space[..]].concat());
    let sizes = [outputs * feature_groups * batch_groups, features]
        .into_iter()
        .chain(window.iter().map(|axis| axis.size));
    let (kernel, rhs) = arranged(random, &Vec::from_iter(sizes));
    let (output, _) = arranged(random, &lhs);
    let (operand, element) = random.choice([(F32, F32), (F16, F16), (BF16, BF16), (BF16, F32)]).unwrap();
    let convolution = Convolution {
        input,
        kernel,
        output,
        window,
        feature_groups,
        batch_groups,
        element,
        precision: exact(),
    };
    (
        Op::Convolution(convolution.into()),
        [lhs, rhs].map(|dims| whole_numbers(random, TensorType::new(operand, &dims))),
    )
}

fn load_for_cudnn(module: &Module) -> (Result<Executable, Error>, Option<Unknown>) {
    let lowered = hlox_opt::lower(module, forms::rewrite_convolution);
    let unknown = lowered.main.nodes().iter().find_map(|node| match Request::of(&node.op)? {
        Request::Convolution(shape) => Some(shape.unknown),
        _ => None,
    });
    (
        Executable::load(device(), &lowered, hlox_gpu::compile(&lowered, &|_, _| false).unwrap(), &routines),
        unknown,
    )
}

#[test]
fn random_convolutions_agree_as_each_of_cudnns_problems() {
    let mut seen = [0; 3];
    for seed in 0..300 {
        let (op, inputs) = random_convolution(&mut Rng::with_seed(seed));
        let module = module_of(op, &inputs).unwrap();
        let (executable, Some(unknown)) = load_for_cudnn(&module) else { continue };
        seen[unknown as usize] += 1;
        assert_eq!(
            error(&run(&executable.unwrap(), &module, &inputs), &interpret(&module, &inputs), |x| x),
            0.0,
            "{module}"
        );
    }
    assert!(seen.iter().all(|&count| count >= 30), "{seen:?}");
}

fn line_convolution(sizes: [usize; 3], window: WindowAxis, precision: Precision) -> (Module, [Literal; 2]) {
    let axes = || ConvolutionAxes { batch: 0, feature: 1, spatial: Dims::from_elem(2, 1) };
    let inputs = [sizes, [sizes[1], sizes[1], window.size]]
        .map(|dims| fractions(&mut Rng::with_seed(3), TensorType::new(F32, &dims)));
    let (input, kernel, output, window) = (axes(), axes(), axes(), vec![window]);
    let convolution = Convolution {
        input,
        kernel,
        output,
        window,
        feature_groups: 1,
        batch_groups: 1,
        element: F32,
        precision,
    };
    (module_of(Op::Convolution(convolution.into()), &inputs).unwrap(), inputs)
}

#[test]
fn a_convolution_is_rounded_to_tf32_only_as_its_precision_allows() {
    for (precision, is_rounded) in [(Precision::default(), true), (exact(), false)] {
        let (module, inputs) = line_convolution([2, 3, 9], WindowAxis::dense(3), precision);
        let error = error(
            &run(&load_for_cudnn(&module).0.unwrap(), &module, &inputs),
            &interpret(&module, &inputs),
            |x| x,
        );
        assert!(error < 1e-2 && (error > 1e-5) == is_rounded, "{error}");
    }
}

#[test]
fn a_convolution_that_cudnn_declines_is_generated() {
    for (window_dilation, calls) in [(4, 1), (5, 0)] {
        let (module, _) =
            line_convolution([32, 64, 500], WindowAxis { window_dilation, ..WindowAxis::dense(3) }, exact());
        assert_eq!(statistic(&compile(&module), "library-calls"), calls);
    }
}
