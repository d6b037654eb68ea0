//! Ops that exchange arrays with other processes or with the host.

use hlox_ir::{
    Channel, Collective, CollectiveKind, Dims, Function, Op, Transfer, TransferKind, Values, other_axes,
    select_axes,
};

use super::build::size_along;
use super::site::static_leaves;
use super::{Importer, Site, custom};
use crate::error::{Result, bail, ensure, error};
use crate::syntax::{Attr, device_count, find, transposed_positions};

pub fn all_reduce<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    collective(importer, site, CollectiveKind::AllReduce)
}

pub fn all_gather<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let axis = site.size("all_gather_dim")?;
    // The IR has one size for all operands, so each gets a node of its own.
    let mut results = Values::new();
    for (position, &operand) in site.operands.iter().enumerate() {
        let size = size_along(site.declared(position)?.as_static()?, axis)?;
        let op = collective_op(importer, site, CollectiveKind::AllGather { axis, size })?;
        results.extend(importer.emit(site, Op::Collective(op), &[operand])?);
    }
    Ok(results)
}

pub fn reduce_scatter<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let axis = site.size("scatter_dimension")?;
    collective(
        importer,
        site,
        CollectiveKind::ReduceScatter { axis, size: size_along(site.result()?, axis)? },
    )
}

pub fn all_to_all<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let (split_axis, concat_axis) = (site.size("split_dimension")?, site.size("concat_dimension")?);
    let split_count = site.size("split_count")?;
    collective(importer, site, CollectiveKind::AllToAll { split_axis, concat_axis, split_count })
}

pub fn permute<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    collective(importer, site, CollectiveKind::Permute)
}

fn collective<'p>(importer: &mut Importer<'p>, site: &Site<'p>, kind: CollectiveKind) -> Result<Values> {
    let (collective, mut operands) = (collective_op(importer, site, kind)?, site.operands.clone());
    if let Some(combiner) = &collective.combiner {
        importer.widen(&mut operands, combiner)?;
    }
    importer.emit(site, Op::Collective(collective), &operands)
}

pub fn collective_op<'p>(
    importer: &mut Importer<'p>,
    site: &Site<'p>,
    kind: CollectiveKind,
) -> Result<Box<Collective>> {
    let name = if kind == CollectiveKind::Permute { "source_target_pairs" } else { "replica_groups" };
    let groups = site.get(name, |groups| match groups {
        Attr::Dictionary(_) => mesh_groups(importer, groups),
        _ => rows(groups),
    })?;
    // VHLO keeps only a collective's handle, so the kind of its channel cannot count.
    let handle = channel(site)?.handle;
    Ok(Box::new(Collective {
        kind,
        groups,
        channel: (handle > 0).then_some(Channel { handle, kind: 0 }),
        use_global_device_ids: site.flag("use_global_device_ids")?,
        combiner: site.operation.regions.first().map(|body| importer.closed_region(body)).transpose()?,
    }))
}

fn rows(table: &Attr) -> Result<Vec<Vec<i64>>> {
    let width = table.as_literal()?.ty().dims.last().map_or(1, |&width| width.max(1));
    Ok(table.as_integers()?.chunks(width).map(<[i64]>::to_vec).collect())
}

/// A group holds the devices that differ only along the named axes of a mesh.
fn mesh_groups(importer: &Importer, groups: &Attr) -> Result<Vec<Vec<i64>>> {
    let mesh = match groups.field("mesh")? {
        mesh @ Attr::Dictionary(_) => mesh,
        name => find(&importer.symbol(name.as_bytes()?)?.attributes, "stablehlo.mesh")
            .ok_or_else(|| error!("the mesh does not list its axes"))?,
    };
    let axes = mesh.field("axes")?.as_list()?;
    let sizes = axes.iter().map(|axis| axis.field("size")?.as_size()).collect::<Result<Dims>>()?;
    device_count(&sizes)?;

    let mut inner = Dims::new();
    for named in groups.field("axes")?.as_list()? {
        ensure!(
            matches!(named.field("sub_axis_info"), Err(_) | Ok(Attr::Absent)),
            "sub-axes are not supported"
        );
        let name = named.field("name")?.as_bytes()?;
        match axes.iter().position(|axis| axis.field("name").and_then(Attr::as_bytes) == Ok(name)) {
            Some(axis) if !inner.contains(&axis) => inner.push(axis),
            _ => bail!("the mesh has no further axis {}", name.escape_ascii()),
        }
    }
    let order = [&other_axes(sizes.len(), &[&inner])[..], &inner].concat();
    let ids = mesh.field("device_ids").and_then(Attr::as_integers).unwrap_or_default();
    let device = |&position: &i64| ids.get(position as usize).copied().unwrap_or(position);
    let (positions, width) =
        (transposed_positions(&sizes, &order)?, select_axes(&sizes, &inner).iter().product());
    Ok(positions.chunks(width).map(|group| group.iter().map(device).collect()).collect())
}

fn channel(site: &Site) -> Result<Channel> {
    let field = |name| site.optional(name, Attr::as_integer).map(Option::unwrap_or_default);
    Ok(Channel { handle: field("channel_id")?, kind: field("channel_type")? })
}

fn transfer(site: &Site, kind: TransferKind) -> Result<Op> {
    let mut received = static_leaves(&site.results)?;
    received.pop();
    Ok(Op::Transfer(Box::new(Transfer { kind, received })))
}

fn endpoints(site: &Site) -> Result<(Channel, bool, Vec<Vec<i64>>)> {
    let pairs = site.optional("source_target_pairs", rows)?.unwrap_or_default();
    Ok((channel(site)?, site.flag("is_host_transfer")?, pairs))
}

pub fn send(_: &Function, site: &Site) -> Result<Op> {
    let (channel, is_host, pairs) = endpoints(site)?;
    transfer(site, TransferKind::Send { channel, is_host, pairs })
}

pub fn receive(_: &Function, site: &Site) -> Result<Op> {
    let (channel, is_host, pairs) = endpoints(site)?;
    transfer(site, TransferKind::Receive { channel, is_host, pairs })
}

pub fn infeed(_: &Function, site: &Site) -> Result<Op> {
    let config = site.optional("infeed_config", Attr::as_bytes)?.unwrap_or_default().to_vec();
    transfer(site, TransferKind::Infeed { config, layouts: custom::layouts(site, "layout")? })
}

pub fn outfeed(_: &Function, site: &Site) -> Result<Op> {
    let config = site.optional("outfeed_config", Attr::as_bytes)?.unwrap_or_default().to_vec();
    transfer(site, TransferKind::Outfeed { config })
}
