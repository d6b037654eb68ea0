//! Products, convolutions, transforms and solves.

use std::sync::Arc;

use hlox_ir::{
    Convolution, ConvolutionAxes, Dims, DotDims, FftKind, Function, Op, OperandPrecision, Precision,
    Transposition, TriangularSolve, Values,
};
use smallvec::smallvec;

use super::build::size_along;
use super::reductions::window;
use super::site::choose;
use super::{Importer, Site};
use crate::error::{Result, ensure};
use crate::syntax::{ALGORITHM_FIELDS, Attr};

pub fn precision(site: &Site) -> Result<Precision> {
    use OperandPrecision::{Default, High, Highest};
    let mut operands = [Default; 2];
    let configured = site.optional("precision_config", Attr::as_list)?.unwrap_or_default();
    for (operand, word) in operands.iter_mut().zip(configured) {
        *operand = choose(word, &[("DEFAULT", Default), ("HIGH", High), ("HIGHEST", Highest)])?;
    }
    Ok(Precision { operands, algorithm: algorithm(site)? })
}

/// The algorithm as `dot_general`'s own syntax spells it.
fn algorithm(site: &Site) -> Result<Option<Arc<str>>> {
    if site.optional(ALGORITHM_FIELDS[0], Ok)?.is_none() {
        return Ok(None);
    }
    let spell = |name: &&str| {
        site.get(name, |value| match value {
            Attr::Integer(count, _) => Ok(format!("{name} = {count}")),
            Attr::Word(word) => Ok(format!("{name} = {word}")),
            other => Ok(format!("{name} = {other}")),
        })
    };
    let fields = ALGORITHM_FIELDS.iter().map(spell).collect::<Result<Vec<_>>>()?;
    Ok(Some(format!("<{}>", fields.join(", ")).into()))
}

pub fn dot_dims(site: &Site) -> Result<DotDims> {
    Ok(DotDims {
        lhs_batch: site.dims("lhs_batching_dimensions")?,
        rhs_batch: site.dims("rhs_batching_dimensions")?,
        lhs_contracting: site.dims("lhs_contracting_dimensions")?,
        rhs_contracting: site.dims("rhs_contracting_dimensions")?,
    })
}

pub fn product(site: &Site, dims: DotDims) -> Result<Op> {
    Ok(Op::Dot { dims: Box::new(dims), element: site.element()?, precision: precision(site)? })
}

pub fn dot_general(_: &Function, site: &Site) -> Result<Op> {
    for name in ["block_scaling_config", "sparsity_config"] {
        ensure!(site.optional(name, Ok)?.is_none(), "{name} is not supported");
    }
    product(site, dot_dims(site)?)
}

pub fn dot(function: &Function, site: &Site) -> Result<Op> {
    let last = site.operand_type(function, 0)?.rank().saturating_sub(1);
    product(
        site,
        DotDims { lhs_contracting: smallvec![last], rhs_contracting: smallvec![0], ..DotDims::default() },
    )
}

fn convolution_of(function: &Function, site: &Site) -> Result<Box<Convolution>> {
    let axes = |batch, feature, spatial| -> Result<_> {
        Ok(ConvolutionAxes {
            batch: site.size(batch)?,
            feature: site.size(feature)?,
            spatial: site.dims(spatial)?,
        })
    };
    let kernel = axes(
        "kernel_output_feature_dimension",
        "kernel_input_feature_dimension",
        "kernel_spatial_dimensions",
    )?;
    let kernel_type = site.operand_type(function, 1)?;
    let sizes = kernel.spatial.iter().map(|&axis| size_along(kernel_type, axis)).collect::<Result<Dims>>()?;
    Ok(Box::new(Convolution {
        input: axes("input_batch_dimension", "input_feature_dimension", "input_spatial_dimensions")?,
        kernel,
        output: axes("output_batch_dimension", "output_feature_dimension", "output_spatial_dimensions")?,
        window: window(site, &sizes, ["lhs_dilation", "rhs_dilation"])?,
        feature_groups: site.size("feature_group_count")?,
        batch_groups: site.size("batch_group_count")?,
        element: site.element()?,
        precision: precision(site)?,
    }))
}

pub fn convolution(function: &Function, site: &Site) -> Result<Op> {
    convolution_of(function, site).map(Op::Convolution)
}

pub fn dynamic_conv(importer: &mut Importer, site: &Site) -> Result<Values> {
    // StableHLO's own tools accept this op with a surplus stride.
    let site = &site.allowing_repeats();
    let [input, kernel, padding] = site.exactly()?;
    let (mut convolution, padding) =
        (convolution_of(&importer.scope.builder, site)?, importer.known_integers(padding)?);
    ensure!(
        padding.len() == 2 * convolution.window.len(),
        "the padding needs two numbers for each spatial axis"
    );
    for (axis, edges) in convolution.window.iter_mut().zip(padding.chunks(2)) {
        (axis.low, axis.high) = (edges[0], edges[1]);
    }
    importer.emit(site, Op::Convolution(convolution), &[input, kernel])
}

pub fn fft(_: &Function, site: &Site) -> Result<Op> {
    use FftKind::{Forward, Inverse, RealForward, RealInverse};
    let kinds = [("FFT", Forward), ("IFFT", Inverse), ("RFFT", RealForward), ("IRFFT", RealInverse)];
    Ok(Op::Fft { kind: site.choice("fft_type", &kinds)?, lengths: site.dims("fft_length")? })
}

pub fn triangular_solve(_: &Function, site: &Site) -> Result<Op> {
    use Transposition::{Adjoint, None, Transpose};
    Ok(Op::TriangularSolve(TriangularSolve {
        left_side: site.flag("left_side")?,
        lower: site.flag("lower")?,
        unit_diagonal: site.flag("unit_diagonal")?,
        transpose_a: site.choice(
            "transpose_a",
            &[("NO_TRANSPOSE", None), ("TRANSPOSE", Transpose), ("ADJOINT", Adjoint)],
        )?,
    }))
}
