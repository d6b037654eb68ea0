//! `ragged_dot`: a product in which runs of one axis of the left operand belong to different groups.

use hlox_ir::{
    BinaryOp, Builder, Dims, Direction, DotDims, ElementType, Op, Region, TensorType, Value, Values,
};
use smallvec::smallvec;

use super::build::{Build, size_along};
use super::products::{dot_dims, product};
use super::{Importer, Site};
use crate::error::{Result, bail};

pub fn ragged_dot(importer: &mut Importer, site: &Site) -> Result<Values> {
    let ([lhs, rhs, sizes], dims) = (site.exactly()?, dot_dims(site)?);
    let (&[ragged], group) = (&site.dims("lhs_ragged_dimensions")?[..], site.dims("rhs_group_dimensions")?)
    else {
        bail!("there must be one ragged axis");
    };
    let builder = &mut importer.scope.builder;
    let (lhs_type, batch) = (builder.type_of(lhs), dims.lhs_batch.len());
    size_along(&lhs_type, ragged)?;
    if dims.lhs_batch.contains(&ragged) {
        return importer.emit(site, product(site, dims)?, &[lhs, rhs]);
    }

    let free = dims.lhs_free(lhs_type.rank());
    if let Some(position) = free.iter().position(|&axis| axis == ragged) {
        // Every row meets every group's matrix, and keeps the product with its own.
        let rhs_free = dims.rhs_free(builder.ty(rhs).rank());
        let Some(group) = rhs_free.iter().position(|&axis| group[..] == [axis]) else {
            bail!("the right operand must have one group axis");
        };
        let (all, group) = (builder.one(product(site, dims)?, &[lhs, rhs])?, batch + free.len() + group);
        let own =
            masked(builder, all, sizes, &(0..batch + position).collect::<Dims>(), batch + position, group)?;
        return Ok(smallvec![builder.sum(own, &[group])?]);
    }

    // Each group contracts its own run, and the groups become the result's first axis.
    let shifted = |axes: &[usize]| axes.iter().map(|axis| axis.saturating_add(1)).collect::<Dims>();
    let groups = builder.ty(sizes).dims.last().copied().unwrap_or(0);
    let copy_dims: Dims = [groups].into_iter().chain(lhs_type.dims.iter().copied()).collect();
    let copies = builder.broadcast(lhs, &copy_dims, &(1..copy_dims.len()).collect::<Dims>())?;
    let before: Dims = dims
        .lhs_batch
        .iter()
        .chain(&dims.lhs_contracting)
        .copied()
        .take_while(|&axis| axis != ragged)
        .collect();
    let own = masked(builder, copies, sizes, &shifted(&before), ragged + 1, 0)?;
    let dims = DotDims {
        lhs_batch: shifted(&dims.lhs_batch),
        lhs_contracting: shifted(&dims.lhs_contracting),
        ..dims
    };
    let products = builder.one(product(site, dims)?, &[own, rhs])?;
    let permutation =
        [batch].into_iter().chain((0..builder.ty(products).rank()).filter(|&axis| axis != batch)).collect();
    importer.emit(site, Op::Transpose { permutation }, &[products])
}

/// Zeroes the elements whose position along `ragged` is not in the run of their position along `group`.
/// If `sizes` has more than one axis, the others run along `outer`.
fn masked(
    builder: &mut Builder,
    value: Value,
    sizes: Value,
    outer: &[usize],
    ragged: usize,
    group: usize,
) -> Result<Value> {
    let (ty, last) = (builder.type_of(value), builder.ty(sizes).rank().saturating_sub(1));
    let sizes = builder.convert(sizes, ElementType::I64)?;
    let zero = builder.integer(TensorType::scalar(ElementType::I64), 0)?;
    let cumulative =
        Op::Scan { axis: last, reverse: false, combiner: Region::binary(BinaryOp::Add, ElementType::I64)? };
    let ends = builder.one(cumulative, &[sizes, zero])?;
    let starts = builder.binary(BinaryOp::Subtract, ends, sizes)?;

    let axes: Dims = outer.iter().copied().take(last).chain([group]).collect();
    let (starts, ends) =
        (builder.broadcast(starts, &ty.dims, &axes)?, builder.broadcast(ends, &ty.dims, &axes)?);
    let positions = builder.one(Op::Iota { ty: ty.with_element(ElementType::I64), axis: ragged }, &[])?;
    let (after, before) = (
        builder.compare(Direction::Ge, positions, starts)?,
        builder.compare(Direction::Lt, positions, ends)?,
    );
    let (inside, zeros) = (builder.binary(BinaryOp::And, after, before)?, builder.integer(ty, 0)?);
    builder.one(Op::Select, &[inside, value, zeros])
}
