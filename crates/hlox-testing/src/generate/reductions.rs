//! Steps that combine or order elements.

use hlox_ir::{
    BinaryOp, Builder, Dims, Direction, ElementType, Literal, Op, Region, Scalar, TensorType, Value,
    WindowAxis, other_axes,
};

use super::Generator;
use super::facts::{Facts, is_inexact};

/// A region on scalars, from a closure that is given its parameters and a way to add ops.
fn scalar_region(
    elements: &[ElementType],
    body: impl FnOnce(&mut dyn FnMut(Op, &[Value]) -> Value, &[Value]) -> Vec<Value>,
) -> Region {
    let mut builder = Builder::new(elements.iter().copied().map(TensorType::scalar));
    let parameters: Vec<_> = builder.parameters().collect();
    let results = body(
        &mut |op, operands| builder.add(op, operands).expect("the op takes these scalars")[0],
        &parameters,
    );
    builder.finish(&results)
}

pub(super) fn binary_combiner(op: BinaryOp, element: ElementType) -> Region {
    Region::binary(op, element).expect("the op takes these scalars")
}

pub(super) fn compare(direction: Direction) -> Op {
    Op::Compare { direction, total_order: false }
}

/// The combiner of `jnp.argmax` and `jnp.argmin`.
fn extremum_combiner(element: ElementType, better: Direction) -> Region {
    scalar_region(&[element, ElementType::I32, element, ElementType::I32], |add, parameters| {
        let &[a, i, b, j] = parameters else { unreachable!() };
        let (is_better, is_nan) = (add(compare(better), &[a, b]), add(compare(Direction::Ne), &[a, a]));
        let keeps_value = add(Op::Binary(BinaryOp::Or), &[is_better, is_nan]);
        let (is_tie, is_earlier) =
            (add(compare(Direction::Eq), &[a, b]), add(compare(Direction::Lt), &[i, j]));
        let wins_tie = add(Op::Binary(BinaryOp::And), &[is_tie, is_earlier]);
        let keeps_index = add(Op::Binary(BinaryOp::Or), &[keeps_value, wins_tie]);
        vec![add(Op::Select, &[keeps_value, a, b]), add(Op::Select, &[keeps_index, i, j])]
    })
}

/// Printed as a window, a scan costs the square of its length.
fn has_short_axis((_, ty, axis): &(Value, TensorType, usize)) -> bool {
    ty.count() * ty.dims[*axis] <= 1 << 22
}

impl Generator {
    /// Adds `op(combiner)` on `x`, with a combiner under which `terms` elements can come in any order.
    /// `keeps_element` says that each result takes in at least one element of `x`.
    fn fold(
        &mut self,
        x: Value,
        terms: usize,
        keeps_element: bool,
        op: impl FnOnce(Region) -> Op,
    ) -> Option<Value> {
        use BinaryOp::*;
        let element = self.ty(x).element;
        let combine = match element {
            _ if element.is_complex() => Add,
            _ if element.is_float() => self.one_of(&[Add, Add, Add, Maximum, Minimum]),
            _ => self.one_of(&[Add, Add, Add, Maximum, Minimum, Multiply, And, Or, Xor]),
        };
        let identity = match combine {
            Maximum => Scalar::lowest(element),
            Minimum => Scalar::highest(element),
            Multiply => Scalar::Integer(1),
            And => Scalar::Integer(-1),
            _ => Scalar::Integer(0),
        };
        let x = if combine == Add { self.summable(x, terms)? } else { x };
        let facts = match combine {
            Add => Facts::bounded(self.bound(x) * terms.max(1) as f64),
            _ if keeps_element => Facts::bounded(self.bound(x)),
            _ => Facts::UNKNOWN,
        };
        let initial = self.constant(Literal::scalar(element, identity));
        self.add(op(binary_combiner(combine, element)), &[x, initial], facts)
    }

    fn reduce_over(&mut self, x: Value, axes: Dims) -> Option<Value> {
        let terms = hlox_ir::select_axes(&self.ty(x).dims, &axes).iter().product();
        self.fold(x, terms, terms > 0, |combiner| Op::Reduce { axes, combiner })
    }

    pub(super) fn reduce(&mut self) -> Option<Value> {
        let (x, ty, axis) = self.pick_with_axis()?;
        let axes = if self.chance(50) { [axis][..].into() } else { self.some_axes(ty.rank()) };
        self.reduce_over(x, axes)
    }

    /// Combines an array with its own reduction, as softmax and layer norm do.
    pub(super) fn normalise(&mut self) -> Option<Value> {
        let (x, ty, axis) = self.pick_with_axis()?;
        let axis = if self.chance(50) { ty.rank() - 1 } else { axis };
        self.normalise_along(x, axis)
    }

    pub(super) fn normalise_along(&mut self, x: Value, axis: usize) -> Option<Value> {
        let (ty, reduced) = (self.ty(x), self.reduce_over(x, [axis][..].into())?);
        let axes = other_axes(ty.rank(), &[&[axis]]);
        let spread = self.add_moving(Op::Broadcast { dims: ty.dims, axes }, &[reduced])?;
        self.combine(x, spread)
    }

    /// Sums one array and takes the maximum of another, in one reduction, window or scan.
    pub(super) fn paired_fold(&mut self) -> Option<Value> {
        let (x, ty, axis) = self.pick_with_axis().filter(has_short_axis)?;
        let (window, other) = (
            self.window(&ty.dims, true),
            self.one_of(&[ElementType::I8, ElementType::F32, ElementType::I64]),
        );
        let terms = ty.dims[axis].max(window.iter().map(|axis| axis.size).product());
        let combiner = scalar_region(&[ty.element, other, ty.element, other], |add, x| {
            vec![
                add(Op::Binary(BinaryOp::Add), &[x[2], x[0]]),
                add(Op::Binary(BinaryOp::Maximum), &[x[1], x[3]]),
            ]
        });
        let op = match self.rng.usize(..3) {
            0 => Op::Reduce { axes: [axis][..].into(), combiner },
            1 => Op::ReduceWindow { window, combiner },
            _ => Op::Scan { axis, reverse: self.chance(30), combiner },
        };
        // A maximum may take in its initial value any number of times, so that can be anything.
        let operands = [
            self.summable(x, terms)?,
            self.operand(&ty.with_element(other))?,
            self.splat(&ty.with_dims(&[]), 0),
            self.scalar_operand(other)?,
        ];
        let facts = [Facts::bounded(self.bound(operands[0]) * terms as f64), Facts::UNKNOWN];
        let results = self.add_all(op, &operands, &facts)?;
        self.offer(results)
    }

    /// A real value without NaNs, and one of its axes.
    fn pick_ordered(&mut self) -> Option<(Value, TensorType, usize)> {
        let (x, ty, axis) = self.pick_with_axis().filter(|(_, ty, _)| !ty.element.is_complex())?;
        Some((self.summable(x, 1)?, ty, axis))
    }

    pub(super) fn arg_extremum(&mut self) -> Option<Value> {
        let (x, ty, axis) = self.pick_ordered()?;
        let (better, worst) = self.one_of(&[
            (Direction::Gt, Scalar::lowest(ty.element)),
            (Direction::Lt, Scalar::highest(ty.element)),
        ]);
        let positions =
            self.add(Op::Iota { ty: ty.with_element(ElementType::I32), axis }, &[], Facts::UNKNOWN)?;
        let initial = [
            self.constant(Literal::scalar(ty.element, worst)),
            self.splat(&TensorType::scalar(ElementType::I32), 0),
        ];
        let op = Op::Reduce { axes: [axis][..].into(), combiner: extremum_combiner(ty.element, better) };
        let results = self.add_all(op, &[x, positions, initial[0], initial[1]], &[Facts::UNKNOWN; 2])?;
        if self.chance(50) { self.offer(results) } else { Some(results[1]) }
    }

    pub(super) fn window_axis(&mut self, is_dilated: bool) -> WindowAxis {
        let [low, high] = [(); 2].map(|()| self.one_of(&[0, 0, 0, 1, 1, 1, 2, 3, -1]));
        let [base_dilation, window_dilation] =
            [(); 2].map(|()| if is_dilated { self.one_of(&[1, 1, 1, 1, 2, 3]) } else { 1 });
        let (size, stride) = (self.one_of(&[1, 2, 2, 3, 3, 3, 5]), self.one_of(&[1, 1, 1, 2, 2, 3]));
        WindowAxis { size, stride, low, high, base_dilation, window_dilation, reversed: false }
    }

    fn window(&mut self, dims: &[usize], is_dilated: bool) -> Vec<WindowAxis> {
        let mut window = vec![WindowAxis::dense(1); dims.len()];
        for &axis in self.permutation(dims.len()).iter().take(2) {
            let candidate = self.window_axis(is_dilated);
            if candidate.output_size(dims[axis]) > 0 {
                window[axis] = candidate;
            }
        }
        window
    }

    pub(super) fn reduce_window(&mut self) -> Option<Value> {
        let (x, ty) = self.pick_typed();
        let window = self.window(&ty.dims, true);
        let terms = window.iter().map(|axis| axis.size).product();
        self.fold(x, terms, false, |combiner| Op::ReduceWindow { window, combiner })
    }

    pub(super) fn scan(&mut self) -> Option<Value> {
        let (x, ty, axis) = self.pick_with_axis().filter(has_short_axis)?;
        let reverse = self.chance(30);
        self.fold(x, ty.dims[axis], true, |combiner| Op::Scan { axis, reverse, combiner })
    }

    /// The gradient of max pooling.
    pub(super) fn select_and_scatter(&mut self) -> Option<Value> {
        let (x, ty, _) = self.pick_ordered()?;
        let mut window = self.window(&ty.dims, false);
        for axis in &mut window {
            (axis.low, axis.high) =
                (axis.low.clamp(0, axis.size as i64 - 1), axis.high.clamp(0, axis.size as i64 - 1));
        }
        let counts: Dims = window.iter().zip(&ty.dims).map(|(axis, &size)| axis.output_size(size)).collect();
        let terms = window.iter().map(|axis| axis.size).product();
        let source = self.operand(&ty.with_dims(&counts))?;
        let (source, zero) = (self.summable(source, terms)?, self.splat(&ty.with_dims(&[]), 0));
        let keeps = compare(self.one_of(&[Direction::Ge, Direction::Ge, Direction::Le, Direction::Gt]));
        let select = scalar_region(&[ty.element; 2], |add, parameters| vec![add(keeps, parameters)]);
        let op = Op::SelectAndScatter { window, select, scatter: binary_combiner(BinaryOp::Add, ty.element) };
        self.add(op, &[x, source, zero], Facts::bounded(self.bound(source) * terms as f64))
    }

    pub(super) fn sort(&mut self) -> Option<Value> {
        let (keys, ty, axis) = self.pick_ordered()?;
        let mut operands = vec![keys];
        if self.chance(50) {
            let element = self.random_element();
            operands.push(self.operand(&ty.with_element(element))?);
        }
        let total_order = is_inexact(ty.element) && self.facts(keys).is_bit_exact && self.chance(50);
        let precedes = Op::Compare { direction: self.one_of(&[Direction::Lt, Direction::Gt]), total_order };
        let elements: Vec<_> = operands.iter().flat_map(|&operand| [self.ty(operand).element; 2]).collect();
        let comparator = scalar_region(&elements, |add, parameters| vec![add(precedes, &parameters[..2])]);
        let facts: Vec<_> = operands.iter().map(|&operand| self.facts(operand)).collect();
        let results = self.add_all(Op::Sort { axis, stable: true, comparator }, &operands, &facts)?;
        self.offer(results)
    }

    pub(super) fn top_k(&mut self) -> Option<Value> {
        let (x, ty, _) = self.pick_with_axis().filter(|(_, ty, _)| !ty.element.is_complex())?;
        let (x, k) = (self.bit_exact(x)?, self.window_size(ty.dims[ty.rank() - 1]));
        let results = self.add_all(Op::TopK { k }, &[x], &[self.facts(x), Facts::UNKNOWN])?;
        self.offer(results)
    }
}
