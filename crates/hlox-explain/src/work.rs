//! Counts the arithmetic that a kernel does, and the bytes that it must move.

use hlox_plan::{Argument, Combiner, Elementwise, Expr, Kernel, KernelCall, Mode, Nest, VOLATILE};

use crate::Work;

pub fn of_kernel(kernel: &Kernel, call: &KernelCall) -> Work {
    let (flops, instructions) = arithmetic(&kernel.nest);
    // A vector holds half as many elements of 64 bits.
    let width = 2 / kernel.nest.lanes(8);
    Work { flops, slots: instructions * width as f64, bytes: traffic(kernel, call) }
}

/// Operations on elements, and the instructions that they take for each lane.
fn arithmetic(nest: &Nest) -> (f64, f64) {
    let (mut flops, mut instructions) = (0.0, 0.0);
    let after_reductions =
        if matches!(nest.mode, Mode::Reduce | Mode::Product) { nest.parallel() } else { nest.all_axes() };
    for (id, typed) in nest.exprs.iter() {
        let Expr::Apply(op, _) = typed.expr else { continue };
        let points = nest.span(if typed.axes & VOLATILE == 0 { typed.axes } else { after_reductions }) as f64;
        flops += points * if op == Elementwise::Fma { 2.0 } else { 1.0 };
        instructions += points * nest.exprs.cost(id) as f64;
    }
    for reduction in &nest.reductions {
        let is_complex = nest.exprs[reduction.inputs[0]].element.is_complex();
        let (own_flops, own_instructions) = match &reduction.combiner {
            Combiner::Region(region) => (region.nodes().len(), region.nodes().len()),
            Combiner::Sum => (1, 1),
            Combiner::SumOfProducts if is_complex => (8, 4),
            Combiner::SumOfProducts => (2, 1),
            Combiner::SumOfPairs => (4, 1),
        };
        flops += nest.points() as f64 * own_flops as f64;
        instructions += nest.points() as f64 * own_instructions as f64;
    }
    (flops, instructions)
}

/// A tile that a group keeps in cache does not count.
fn traffic(kernel: &Kernel, call: &KernelCall) -> f64 {
    let nest = &kernel.nest;
    let loads = nest.exprs.iter().filter_map(|(_, typed)| match &typed.expr {
        Expr::Load(buffer, offset) => Some((*buffer, offset, typed.element)),
        _ => None,
    });
    let stores =
        nest.stores.iter().map(|store| (store.buffer, &store.offset, nest.exprs[store.value].element));
    let mut touched = vec![0_usize; kernel.bytes.len()];
    for (buffer, offset, element) in loads.chain(stores) {
        let bytes = nest.span(offset.axes()).saturating_mul(element.bytes());
        touched[buffer.number()] = touched[buffer.number()].saturating_add(bytes);
    }
    let moved = touched.into_iter().zip(&kernel.bytes).zip(&call.arguments);
    let moved = moved.filter(|(_, argument)| !matches!(argument, Argument::Scratch { .. }));
    moved.map(|((touched, &size), _)| touched.min(size) as f64).sum()
}
