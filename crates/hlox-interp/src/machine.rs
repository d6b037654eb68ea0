//! Runs functions and control flow, and hands every other op to the module that defines it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use hlox_ir::{ForEach, Function, HostFunction, Literal, Op, Resolver, TensorType};

use crate::array::Bits;
use crate::error::{MAX_ARRAY_BYTES, Outcome, Reason};
use crate::{element, fft, host, indexing, linalg, product, random, reduction, sort, views};

pub struct Machine<'a> {
    resolver: Resolver<'a>,
    /// By the address of the op. A host function may keep state, so each op is resolved once.
    resolved: RefCell<HashMap<*const Op, Option<Arc<dyn HostFunction>>>>,
}

impl<'a> Machine<'a> {
    pub fn new(resolver: Resolver<'a>) -> Self {
        Self { resolver, resolved: RefCell::default() }
    }

    pub fn call(&self, function: &Function, arguments: Vec<Literal>) -> Outcome<Vec<Literal>> {
        let mut uses = vec![0usize; function.value_count()];
        let operands = function.nodes().iter().flat_map(|node| &node.operands);
        operands.chain(function.results()).for_each(|value| uses[value.number()] += 1);
        let mut values: Vec<_> = arguments.into_iter().map(Some).collect();
        // The last use takes the array, which frees it.
        let mut read = |values: &mut [Option<Literal>], number: usize| {
            uses[number] -= 1;
            let value = if uses[number] == 0 { values[number].take() } else { values[number].clone() };
            value.expect("a value outlives its uses")
        };
        for node in function.nodes() {
            let operands: Vec<_> =
                node.operands.iter().map(|value| read(&mut values, value.number())).collect();
            let types: Vec<_> = node.results().map(|value| function.ty(value).clone()).collect();
            let results =
                self.evaluate(&node.op, &operands, &types).map_err(|error| error.within(&node.location))?;
            values.extend(results.into_iter().map(Some));
        }
        Ok(function.results().iter().map(|value| read(&mut values, value.number())).collect())
    }

    /// `types` are those of the results.
    pub fn evaluate(&self, op: &Op, operands: &[Literal], types: &[TensorType]) -> Outcome<Vec<Literal>> {
        if let Some(each) = ForEach::of(op) {
            return within_limit(operands, types).and_then(|()| self.for_each(each, operands, types));
        }
        match op {
            Op::Constant(literal) => Ok(vec![literal.clone()]),
            Op::Reshape { dims } => Ok(vec![operands[0].reshaped(dims)]),
            Op::Barrier => Ok(operands.to_vec()),
            Op::AfterAll => Ok(vec![Literal::token()]),
            Op::Call(callee) => self.call(callee, operands.to_vec()),
            Op::Case(branches) => {
                let index = usize::try_from(operands[0].get(0).to_i128()).unwrap_or(usize::MAX);
                self.call(&branches[index.min(branches.len() - 1)], operands[1..].to_vec())
            }
            Op::While { condition, body } => self.repeat(condition, body, operands.to_vec()),
            Op::CustomCall(_)
            | Op::Rng { .. }
            | Op::Transfer(_)
            | Op::Collective(_)
            | Op::ReplicaId
            | Op::PartitionId => self.on_host(op, operands, types),
            _ => match shortcut(op, operands, types) {
                Some(results) => Ok(results),
                None => within_limit(operands, types).and_then(|()| self.compute(op, operands, types)),
            },
        }
    }

    fn repeat(
        &self,
        condition: &Function,
        body: &Function,
        mut state: Vec<Literal>,
    ) -> Outcome<Vec<Literal>> {
        let carries = body.results().len();
        while self.call(condition, state.clone())?[0].get(0).to_bool() {
            let next = self.call(body, state.clone())?;
            state.splice(..carries, next);
        }
        state.truncate(carries);
        Ok(state)
    }

    fn for_each(&self, each: ForEach, operands: &[Literal], types: &[TensorType]) -> Outcome<Vec<Literal>> {
        let mut stacks = vec![Vec::new(); types.len()];
        for row in 0..each.count {
            let argument = |(position, (operand, ty)): (usize, (&Literal, &TensorType))| {
                let first = if each.divides(position, operand.ty()) { row * ty.count() } else { 0 };
                Literal::from_bits_fn(ty.clone(), |index| operand.bits_at(first + index))
            };
            let arguments = operands.iter().zip(each.body.parameter_types()).enumerate().map(argument);
            for (stack, result) in stacks.iter_mut().zip(self.call(each.body, arguments.collect())?) {
                stack.extend_from_slice(&result.bytes());
            }
        }
        Ok(types.iter().zip(stacks).map(|(ty, bytes)| Literal::new(ty.clone(), bytes)).collect())
    }

    fn on_host(&self, op: &Op, operands: &[Literal], types: &[TensorType]) -> Outcome<Vec<Literal>> {
        let resolve =
            || (self.resolver)(op, &operands.iter().map(|operand| operand.ty().clone()).collect::<Vec<_>>());
        let function = self.resolved.borrow_mut().entry(op).or_insert_with(resolve).clone();
        match function {
            Some(function) => {
                within_limit(operands, types).and_then(|()| host::call(&*function, operands, types))
            }
            None => host::alone(op, operands, types),
        }
    }

    /// The ops that work element by element. No result is empty.
    fn compute(&self, op: &Op, operands: &[Literal], types: &[TensorType]) -> Outcome<Vec<Literal>> {
        let (x, ty) = (operands, &types[0]);
        let scalar = |region| ScalarFunction::new(self, region);
        let result = match op {
            Op::Iota { axis, .. } => views::iota(ty, *axis),
            Op::Broadcast { axes, .. } => views::broadcast(&x[0], axes, ty),
            Op::Transpose { permutation } => views::transpose(&x[0], permutation, ty),
            Op::Reverse { axes } => views::reverse(&x[0], axes, ty),
            Op::Slice { starts, strides, .. } => views::slice(&x[0], starts, strides, ty),
            Op::Pad(padding) => views::pad(&x[0], &x[1], padding, ty),
            Op::Concatenate { axis } => views::concatenate(x, *axis, ty),
            Op::DynamicSlice { .. } => indexing::dynamic_slice(&x[0], &x[1..], ty),
            Op::DynamicUpdateSlice => indexing::dynamic_update_slice(&x[0], &x[1], &x[2..]),
            Op::Gather(gather) => indexing::gather(gather, &x[0], &x[1], ty),
            Op::Scatter { dims, combiner } => return indexing::scatter(dims, scalar(combiner), x),
            Op::Reduce { axes, combiner } => return reduction::reduce(axes, scalar(combiner), x, types),
            Op::ReduceWindow { window, combiner } => {
                return reduction::reduce_window(window, scalar(combiner), x, types);
            }
            Op::Scan { axis, reverse, combiner } => {
                return reduction::scan(*axis, *reverse, scalar(combiner), x, types);
            }
            Op::SelectAndScatter { window, select, scatter } => {
                reduction::select_and_scatter(window, scalar(select), scalar(scatter), [&x[0], &x[1], &x[2]])?
            }
            Op::Sort { axis, comparator, .. } => return sort::sort(*axis, scalar(comparator), x),
            Op::TopK { k } => return Ok(sort::top_k(*k, &x[0], types)),
            Op::Dot { dims, .. } => product::dot(dims, &x[0], &x[1], ty),
            Op::Convolution(convolution) => product::convolution(convolution, &x[0], &x[1], ty),
            Op::Fft { kind, lengths } => fft::fft(*kind, lengths, &x[0], ty),
            Op::Cholesky { lower } => linalg::cholesky(*lower, &x[0]),
            Op::TriangularSolve(solve) => linalg::triangular_solve(solve, &x[0], &x[1]),
            Op::RngBitGenerator { algorithm, ty } => return Ok(random::bit_generator(*algorithm, &x[0], ty)),
            _ => Literal::from_bits_fn(ty.clone(), |position| element_at(op, x, ty, position)),
        };
        Ok(vec![result])
    }
}

fn element_at(op: &Op, operands: &[Literal], ty: &TensorType, position: usize) -> Bits {
    let bits = [0, 1, 2].map(|operand| operands.get(operand).map_or(0, |operand| operand.bits_at(position)));
    element::apply(op, operands[0].ty().element, ty.element, bits)
}

/// The results, if they are empty or a splat that needs no walk over the elements.
fn shortcut(op: &Op, operands: &[Literal], types: &[TensorType]) -> Option<Vec<Literal>> {
    let ty = &types[0];
    let bits = match op {
        _ if ty.count() == 0 => 0,
        _ if op.is_elementwise() && operands.iter().all(Literal::is_splat) => element_at(op, operands, ty, 0),
        Op::Broadcast { .. } | Op::Transpose { .. } | Op::Reverse { .. } | Op::Slice { .. } => {
            common_bits(operands)?
        }
        Op::Pad(_) | Op::Concatenate { .. } => common_bits(operands)?,
        Op::DynamicSlice { .. } | Op::Gather(_) => common_bits(&operands[..1])?,
        Op::DynamicUpdateSlice => common_bits(&operands[..2])?,
        Op::Dot { .. } | Op::Convolution(_) if operands[1].ty().count() == 0 => {
            hlox_ir::Scalar::Integer(0).to_bits(ty.element)
        }
        _ => return None,
    };
    Some(types.iter().map(|ty| Literal::splat_bits(ty.clone(), bits)).collect())
}

/// The bits that every element of every operand has.
fn common_bits(operands: &[Literal]) -> Option<Bits> {
    let filled = operands.iter().filter(|operand| operand.ty().count() > 0);
    let mut splats = filled.map(|operand| operand.is_splat().then(|| operand.bits_at(0)));
    let first = splats.next()??;
    splats.all(|bits| bits == Some(first)).then_some(first)
}

fn within_limit(operands: &[Literal], types: &[TensorType]) -> Outcome<()> {
    match operands.iter().map(Literal::ty).chain(types).find(|ty| ty.bytes() > MAX_ARRAY_BYTES) {
        Some(ty) => Err(Reason::TooLarge(ty.to_string()).into()),
        None => Ok(()),
    }
}

/// A region from scalars to scalars, such as a combiner, ready to be called once for each element.
pub struct ScalarFunction<'a> {
    machine: &'a Machine<'a>,
    function: &'a Function,
    /// Whether it has only scalar constants and elementwise ops, which run on bits with no allocation.
    is_plain: bool,
    values: Vec<Bits>,
}

impl<'a> ScalarFunction<'a> {
    fn new(machine: &'a Machine<'a>, function: &'a Function) -> Self {
        let is_plain = function.nodes().iter().all(|node| match &node.op {
            Op::Constant(literal) => literal.ty().rank() == 0,
            op => op.is_elementwise(),
        });
        Self { machine, function, is_plain, values: Vec::new() }
    }

    pub fn call(&mut self, arguments: impl IntoIterator<Item = Bits>) -> Outcome<&[Bits]> {
        let Self { function, values, .. } = self;
        values.clear();
        if !self.is_plain {
            let typed = function.parameter_types().iter().zip(arguments);
            let results = self
                .machine
                .call(function, typed.map(|(ty, bits)| Literal::splat_bits(ty.clone(), bits)).collect())?;
            values.extend(results.iter().map(|result| result.bits_at(0)));
            return Ok(values);
        }
        values.extend(arguments);
        for node in function.nodes() {
            values.push(match &node.op {
                Op::Constant(literal) => literal.bits_at(0),
                op => {
                    let bits = [0, 1, 2]
                        .map(|operand| node.operands.get(operand).map_or(0, |value| values[value.number()]));
                    element::apply(
                        op,
                        function.ty(node.operands[0]).element,
                        function.ty(node.result(0)).element,
                        bits,
                    )
                }
            });
        }
        function.results().iter().for_each(|result| values.push(values[result.number()]));
        Ok(&values[function.value_count()..])
    }
}
