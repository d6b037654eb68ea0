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

    // Each group contracts its own run, and the groups become the result's first axis. Both operands are
    // masked, since zero times an infinity of another group would be NaN.
    let position = dims.lhs_contracting.iter().take_while(|&&axis| axis != ragged).count();
    let operands = [
        runs(builder, lhs, sizes, &dims.lhs_batch, &dims.lhs_contracting, position)?,
        runs(builder, rhs, sizes, &dims.rhs_batch, &dims.rhs_contracting, position)?,
    ];
    let with_groups = |batch: &[usize]| [0].into_iter().chain(shifted(batch)).collect::<Dims>();
    let grouped = DotDims {
        lhs_batch: with_groups(&dims.lhs_batch),
        rhs_batch: with_groups(&dims.rhs_batch),
        lhs_contracting: shifted(&dims.lhs_contracting),
        rhs_contracting: shifted(&dims.rhs_contracting),
    };
    importer.emit(site, product(site, grouped)?, &operands)
}

/// Where `axes` are once a first axis is added.
fn shifted(axes: &[usize]) -> Dims {
    axes.iter().map(|axis| axis.saturating_add(1)).collect()
}

/// Along a new first axis, each group's own run of `contracting[position]`, with zeros around it.
fn runs(
    builder: &mut Builder,
    value: Value,
    sizes: Value,
    batch: &[usize],
    contracting: &[usize],
    position: usize,
) -> Result<Value> {
    let Some(&ragged) = contracting.get(position) else {
        bail!("both operands must contract the ragged axis")
    };
    let groups = builder.ty(sizes).dims.last().copied().unwrap_or(0);
    let dims: Dims = [groups].into_iter().chain(builder.type_of(value).dims).collect();
    let copies = builder.broadcast(value, &dims, &(1..dims.len()).collect::<Dims>())?;
    let outer = shifted(&[batch, &contracting[..position]].concat());
    masked(builder, copies, sizes, &outer, ragged.saturating_add(1), 0)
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
