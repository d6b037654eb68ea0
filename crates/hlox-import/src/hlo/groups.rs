//! Reads the groups of a collective, in each of their three spellings, into StableHLO's table.

use hlox_ir::{Dims, Literal, MAX_RANK, other_axes, select_axes};

use crate::error::{Result, bail, ensure, error};
use crate::limits::check_list;
use crate::syntax::{Attr, device_count, transposed_positions};
use crate::text::Scanner;

pub fn table(members: &[i64], width: usize) -> Attr {
    Attr::Tensor(Literal::from_slice(&[members.len().checked_div(width).unwrap_or(0), width], members).into())
}

impl<'a> Scanner<'a> {
    pub(super) fn groups(&mut self) -> Result<Attr> {
        match self.peek() {
            b'{' => self.listed_groups(),
            b'[' => self.counted_groups(),
            _ if self.keyword("mesh") => self.mesh_groups(),
            _ => Err(self.unexpected("groups such as {{0,1},{2,3}}")),
        }
    }

    /// `{{0,1},{2}}`. A short group is filled up with -1.
    fn listed_groups(&mut self) -> Result<Attr> {
        let groups = self.list("{", "}", |input| input.sizes("{", "}"))?;
        let width = groups.iter().map(Dims::len).max().unwrap_or(0);
        check_list(groups.len() * width)?;
        let member = |group: &Dims, position| group.get(position).map_or(-1, |&member: &usize| member as i64);
        let members = groups.iter().flat_map(|group| (0..width).map(move |position| member(group, position)));
        Ok(table(&members.collect::<Vec<_>>(), width))
    }

    /// `[2,4]<=[4,2]T(1,0)`: two groups of four, from an array of the numbers in order.
    fn counted_groups(&mut self) -> Result<Attr> {
        let shape = self.sizes("[", "]")?;
        self.expect("<=")?;
        let members = self.counted_devices()?;
        match shape[..] {
            [_, width] if device_count(&shape)? == members.len() => Ok(table(&members, width)),
            _ => bail!("{} devices do not fill groups of shape {shape:?}", members.len()),
        }
    }

    fn counted_devices(&mut self) -> Result<Vec<i64>> {
        let dims = self.sizes("[", "]")?;
        let permutation = if self.eat("T(") { self.sizes("", ")")? } else { (0..dims.len()).collect() };
        transposed_positions(&dims, &permutation)
    }

    /// `['x'=2,'y'=4], device_ids=(...) {'y':(2)2}`: a group holds the devices that differ along the named
    /// axes. This one is the part of `y` of size 2 that comes after parts of size 2 in all.
    fn mesh_groups(&mut self) -> Result<Attr> {
        let axes = self.list("[", "]", |input| {
            Ok((input.axis_name()?, input.expect("=").and_then(|()| input.size())?))
        })?;
        let sizes: Dims = axes.iter().map(|axis| axis.1).collect();
        let count = device_count(&sizes)?;
        let devices = if self.eat(",") { self.device_ids()? } else { (0..count as i64).collect() };
        ensure!(devices.len() == count, "a mesh of {count} devices lists {}", devices.len());

        // A part of the mesh runs between two products of the sizes before it.
        let parts = self.list("{", "}", |input| {
            let name = input.axis_name()?;
            let axis = axes.iter().position(|axis| axis.0 == name);
            let axis = axis.ok_or_else(|| error!("the mesh has no axis {name:.30}"))?;
            let (before, size) = if input.eat(":(") {
                (input.size()?, input.expect(")").and_then(|()| input.size())?)
            } else {
                (1, sizes[axis])
            };
            ensure!(
                sizes[axis].is_multiple_of(device_count(&[before, size])?),
                "{name:.30} has no such part"
            );
            let start = sizes[..axis].iter().product::<usize>() * before;
            Ok([start, start * size])
        })?;
        let mut cuts: Vec<_> = parts.iter().flatten().copied().chain([1, count]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        ensure!(parts.len() <= MAX_RANK, "a group names more than the limit of {MAX_RANK} axes");
        ensure!(cuts.windows(2).all(|pair| pair[1] % pair[0] == 0), "the parts of the mesh overlap");
        let dims: Dims = cuts.windows(2).map(|pair| pair[1] / pair[0]).collect();
        let axes_of = |&[start, end]: &[usize; 2]| {
            cuts.partition_point(|&cut| cut < start)..cuts.partition_point(|&cut| cut < end)
        };
        let inner: Dims = parts.iter().flat_map(axes_of).collect();
        let positions =
            transposed_positions(&dims, &[&other_axes(dims.len(), &[&inner])[..], &inner].concat())?;
        let members: Vec<_> = positions.into_iter().map(|position| devices[position as usize]).collect();
        Ok(table(&members, select_axes(&dims, &inner).iter().product()))
    }

    fn device_ids(&mut self) -> Result<Vec<i64>> {
        ["device_ids", "=", "("].into_iter().try_for_each(|token| self.expect(token))?;
        if self.peek() == b'[' {
            return self.counted_devices().and_then(|devices| self.expect(")").map(|()| devices));
        }
        Ok(self.sizes("", ")")?.into_iter().map(|device| device as i64).collect())
    }

    fn axis_name(&mut self) -> Result<&'a str> {
        if !self.eat("'") {
            return self.word();
        }
        let name = self.take_while(|byte| !matches!(byte, b'\'' | b'\n'));
        self.expect("'").map(|()| name)
    }
}
