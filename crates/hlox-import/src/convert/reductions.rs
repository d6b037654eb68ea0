//! Ops that take a combiner or a comparator.

use hlox_ir::{ElementType, Op, Region, Scatter, Value, Values, WindowAxis};

use super::build::Build;
use super::views::wrapped_axis;
use super::{Importer, Site};
use crate::error::{Result, ensure};
use crate::syntax::Attr;

impl Importer<'_> {
    /// Converts `values` to the types that `combiner` accumulates in, which repeat along them.
    pub(super) fn widen(&mut self, values: &mut [Value], combiner: &Region) -> Result<()> {
        let elements: Vec<_> = combiner.result_types().map(|ty| ty.element).collect();
        for (value, &to) in values.iter_mut().zip(elements.iter().cycle()) {
            let from = self.scope.builder.ty(*value).element;
            let class =
                |element: ElementType| (element.is_integer(), element.is_float(), element.is_complex());
            ensure!(
                class(from) == class(to) && from.bits() <= to.bits(),
                "a combiner of {to} cannot take {from}"
            );
            *value = self.scope.builder.convert(*value, to)?;
        }
        Ok(())
    }
}

fn combined<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<(Region, Values)> {
    let [body] = site.regions()?;
    let (combiner, mut operands) = (importer.closed_region(body)?, site.operands.clone());
    importer.widen(&mut operands, &combiner)?;
    Ok((combiner, operands))
}

pub fn reduce<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let (combiner, operands) = combined(importer, site)?;
    importer.emit(site, Op::Reduce { axes: site.axis_set("dimensions")?, combiner }, &operands)
}

/// A window of the given sizes. `dilations` names the attributes for the base and for the window.
pub fn window(site: &Site, sizes: &[usize], dilations: [&str; 2]) -> Result<Vec<WindowAxis>> {
    let rank = sizes.len();
    let positive = |name| {
        let numbers = site.numbers(name, rank, 1)?;
        ensure!(numbers.iter().all(|&number| number > 0), "{name} must be positive");
        Ok(numbers)
    };
    let (strides, base, within) =
        (positive("window_strides")?, positive(dilations[0])?, positive(dilations[1])?);
    let (padding, reversal) =
        (site.numbers("padding", 2 * rank, 0)?, site.numbers("window_reversal", rank, 0)?);
    let axis = |axis: usize| WindowAxis {
        size: sizes[axis],
        stride: strides[axis] as usize,
        low: padding[2 * axis],
        high: padding[2 * axis + 1],
        base_dilation: base[axis] as usize,
        window_dilation: within[axis] as usize,
        reversed: reversal[axis] != 0,
    };
    Ok((0..rank).map(axis).collect())
}

fn pooling_window(site: &Site) -> Result<Vec<WindowAxis>> {
    window(site, &site.dims("window_dimensions")?, ["base_dilations", "window_dilations"])
}

pub fn reduce_window<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let (combiner, operands) = combined(importer, site)?;
    importer.emit(site, Op::ReduceWindow { window: pooling_window(site)?, combiner }, &operands)
}

pub fn select_and_scatter<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let ([select, scatter], mut operands) = (site.regions()?, site.exactly::<3>()?);
    let (mut select, scatter) = (importer.closed_region(select)?, importer.closed_region(scatter)?);
    let narrow = importer.scope.builder.ty(operands[0]).element;
    importer.widen(&mut operands, &scatter)?;
    if importer.scope.builder.ty(operands[0]).element != narrow {
        // Widening is exact, so the selection can undo it.
        select = importer.region_with(scatter.parameter_types().to_vec(), &[], |importer, arguments| {
            let builder = &mut importer.scope.builder;
            let arguments: Result<Values> =
                arguments.iter().map(|&value| builder.convert(value, narrow)).collect();
            Ok(builder.add(Op::Call(select), &arguments?)?)
        })?;
    }
    importer.emit(site, Op::SelectAndScatter { window: pooling_window(site)?, select, scatter }, &operands)
}

pub fn scatter<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let [body] = site.regions()?;
    let (combiner, mut operands) = (importer.closed_region(body)?, site.operands.clone());
    let count = operands.len() / 2;
    ensure!(operands.len() % 2 == 1, "expected inputs, indices and as many updates as inputs");
    importer.widen(&mut operands[..count], &combiner)?;
    importer.widen(&mut operands[count + 1..], &combiner)?;
    let dims = Box::new(Scatter {
        update_window_dims: site.dims("update_window_dims")?,
        inserted_window_dims: site.dims("inserted_window_dims")?,
        input_batching_dims: site.dims("input_batching_dims")?,
        scatter_indices_batching_dims: site.dims("scatter_indices_batching_dims")?,
        scatter_dims_to_operand_dims: site.dims("scatter_dims_to_operand_dims")?,
        index_vector_dim: site.optional("index_vector_dim", Attr::as_size)?.unwrap_or(0),
        // XLA ignores this promise, so programs that break it are in use.
        indices_are_sorted: site.flag("indices_are_sorted").map(|_| false)?,
        unique_indices: site.flag("unique_indices")?,
    });
    importer.emit(site, Op::Scatter { dims, combiner }, &operands)
}

pub fn sort<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let [body] = site.regions()?;
    let rank = site.operand_type(&importer.scope.builder, 0)?.rank();
    let axis = wrapped_axis(site.optional("dimension", Attr::as_integer)?.unwrap_or(-1), rank)?;
    let op = Op::Sort { axis, stable: site.flag("is_stable")?, comparator: importer.closed_region(body)? };
    importer.emit(site, op, &site.operands)
}
