//! Transforms, factorisations and solves, in every type and mode.

use fastrand::Rng;
use hlox_ir::ElementType::{self, C64, C128, F32, F64, I32};
use hlox_ir::{Attribute, CustomCall, FftKind, Transposition, TriangularSolve};

use super::*;

const TYPES: [(ElementType, &[usize]); 5] =
    [(F32, &[]), (F64, &[2, 2]), (C64, &[3]), (C128, &[]), (F32, &[2])];

fn assert_agrees(op: Op, inputs: &[Literal], view: fn(Complex64) -> Complex64) {
    let module = module_of(op, inputs).unwrap();
    let executable = compile(&module);
    assert_eq!(statistic(&executable, "library-calls"), 1, "{module}");
    let error = error(&run(&executable, &module, inputs), &interpret(&module, inputs), view);
    assert!(error < if inputs[0].ty().element.real() == F32 { 1e-4 } else { 1e-11 }, "{error} in {module}");
}

fn array(element: ElementType, batch: &[usize], dims: &[usize]) -> TensorType {
    TensorType::new(element, &[batch, dims].concat())
}

fn random(ty: TensorType) -> Literal {
    fractions(&mut Rng::with_seed(ty.count() as u64), ty)
}

/// Square matrices with a large real diagonal, and NaN outside one triangle.
fn one_triangle(element: ElementType, batch: &[usize], size: usize, lower: bool) -> Literal {
    let values = random(array(element, batch, &[size, size]));
    Literal::from_fn(values.ty().clone(), |i| match (i / size % size).cmp(&(i % size)) {
        order if order.is_eq() => Scalar::Float(size as f64),
        order if order.is_gt() == lower => values.get(i),
        _ => Scalar::Float(f64::NAN),
    })
}

fn custom_call(target: &str, flags: &[(&str, bool)], results: Vec<TensorType>) -> Op {
    let config = flags.iter().map(|&(name, value)| (name.to_owned(), Attribute::Bool(value))).collect();
    Op::CustomCall(CustomCall { target: target.into(), config, results, ..CustomCall::default() }.into())
}

/// Eigenvectors and singular vectors are fixed only up to their phases.
fn magnitude(value: Complex64) -> Complex64 {
    value.norm().into()
}

#[test]
fn transforms_agree_even_on_spectra_of_no_real_signal() {
    for (real, batch) in [(F32, &[2][..]), (F64, &[])] {
        for lengths in [&[2][..], &[7], &[8], &[3, 4], &[4, 5], &[2, 3, 6]] {
            let (complex, mut half) = (real.complex().unwrap(), lengths.to_vec());
            half[lengths.len() - 1] = lengths[lengths.len() - 1] / 2 + 1;
            for (kind, ty) in [
                (FftKind::Forward, array(complex, batch, lengths)),
                (FftKind::Inverse, array(complex, batch, lengths)),
                (FftKind::RealForward, array(real, batch, lengths)),
                (FftKind::RealInverse, array(complex, batch, &half)),
            ] {
                assert_agrees(Op::Fft { kind, lengths: lengths.into() }, &[random(ty)], |x| x);
            }
        }
    }
}

#[test]
fn one_triangle_is_read_of_a_hermitian_matrix() {
    for ((element, batch), lower) in TYPES.into_iter().flat_map(|ty| [(ty, false), (ty, true)]) {
        let a = [one_triangle(element, batch, 5, lower)];
        let (matrix, vector) = (a[0].ty().clone(), |element, size| array(element, batch, &[size]));
        assert_agrees(Op::Cholesky { lower }, &a, |x| x);
        let results = vec![matrix.clone(), vector(element.real(), 5)];
        assert_agrees(custom_call("hlox_eigh", &[("lower", lower)], results), &a, magnitude);
        let results = vec![matrix, vector(element.real(), 5), vector(element.real(), 4), vector(element, 4)];
        assert_agrees(custom_call("hlox_tridiagonal", &[("lower", lower)], results), &a, |x| x);
    }
}

#[test]
fn solves_agree_in_every_mode() {
    for (element, batch) in TYPES {
        for transpose_a in [Transposition::None, Transposition::Transpose, Transposition::Adjoint] {
            for [left_side, lower, unit_diagonal] in (0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)) {
                let a = one_triangle(element, batch, if left_side { 4 } else { 3 }, lower);
                let op =
                    Op::TriangularSolve(TriangularSolve { left_side, lower, unit_diagonal, transpose_a });
                assert_agrees(op, &[a, random(array(element, batch, &[4, 3]))], |x| x);
            }
        }
    }
}

#[test]
fn factors_of_tall_square_and_wide_matrices_agree() {
    for ((element, batch), [m, n]) in
        TYPES.into_iter().flat_map(|ty| [[5, 4], [4, 4], [3, 4]].map(|dims| (ty, dims)))
    {
        let (a, k, of) = ([random(array(element, batch, &[m, n]))], m.min(n), |element, dims: &[usize]| {
            array(element, batch, dims)
        });
        let matrix = a[0].ty().clone();
        assert_agrees(
            custom_call("hlox_lu", &[], vec![matrix.clone(), of(I32, &[k]), of(I32, &[m])]),
            &a,
            |x| x,
        );
        assert_agrees(custom_call("Qr", &[], vec![matrix.clone(), of(element, &[k])]), &a, |x| x);
        if m >= n {
            let product = custom_call("ProductOfElementaryHouseholderReflectors", &[], vec![matrix]);
            assert_agrees(product, &[a[0].clone(), random(of(element, &[n - 1]))], |x| x);
        }
        for (vectors, full) in [(false, true), (true, false), (true, true)] {
            let [left, right] = if full { [m, n] } else { [k, k] };
            let mut results =
                vec![of(element.real(), &[k]), of(element, &[m, left]), of(element, &[right, n])];
            results.truncate(if vectors { 3 } else { 1 });
            let flags = [("compute_uv", vectors), ("full_matrices", full)];
            assert_agrees(custom_call("hlox_svd", &flags, results), &a, magnitude);
        }
    }
}

#[test]
fn only_the_matrix_that_fails_becomes_nan() {
    let diagonals = [1.0, 0.0, 0.0, 4.0, 1.0, 0.0, 0.0, -4.0, f32::INFINITY, 0.0, 0.0, 4.0];
    let (a, values) = ([Literal::from_slice(&[3, 2, 2], &diagonals)], TensorType::new(F32, &[3, 2]));
    assert_agrees(Op::Cholesky { lower: true }, &[Literal::from_slice(&[2, 2, 2], &diagonals[..8])], |x| x);
    assert_agrees(
        custom_call("hlox_eigh", &[("lower", true)], vec![a[0].ty().clone(), values.clone()]),
        &a,
        magnitude,
    );
    assert_agrees(
        custom_call("hlox_svd", &[("compute_uv", false), ("full_matrices", false)], vec![values]),
        &a,
        |x| x,
    );
}

#[test]
fn what_suits_no_library_runs_on_the_host() {
    let a = [random(TensorType::new(F32, &[8, 3, 3]))];
    for op in [
        custom_call("Qr", &[], vec![a[0].ty().clone(), TensorType::new(F32, &[8, 3])]),
        custom_call("hlox_schur", &[("compute_schur_vectors", false)], vec![a[0].ty().clone()]),
    ] {
        let module = module_of(op, &a).unwrap();
        let executable = compile(&module);
        assert_eq!(statistic(&executable, "host-calls"), 1);
        assert_eq!(run(&executable, &module, &a), interpret(&module, &a));
    }
}

#[test]
fn a_program_may_not_call_a_library_itself() {
    let module = module_of(custom_call("hlox.cuda.library", &[], Vec::new()), &[]).unwrap();
    let error = crate::compile(&module, device(), &routines).err().unwrap();
    assert!(error.to_string().ends_with("the custom call target `hlox.cuda.library` is not supported"));
}
