//! Checks a finished function against the rules that built it.

use rustc_hash::FxHashSet;

use crate::{Function, Module, Node, ShapeError, TensorType, result_types};

/// Checks `function` and every region in it: that types are within the limits, that values are
/// defined before they are used, and that each node has the types that its shape rule gives.
pub fn verify(function: &Function) -> Result<(), ShapeError> {
    let mut seen = FxHashSet::default();
    let mut pending = vec![function];
    while let Some(function) = pending.pop() {
        function.parameter_types().iter().try_for_each(|ty| ty.check())?;
        for node in function.nodes() {
            verify_node(function, node).map_err(|error| ShapeError(format!("{}: {error}", node.location)))?;
            let unseen = node.op.regions().into_iter().filter(|region| seen.insert(region.address()));
            pending.extend(unseen.map(|region| &**region));
        }
        if let Some(result) =
            function.results().iter().find(|result| result.number() >= function.value_count())
        {
            return Err(ShapeError(format!("the result {result} is not defined")));
        }
    }
    Ok(())
}

fn verify_node(function: &Function, node: &Node) -> Result<(), ShapeError> {
    if let Some(operand) = node.operands.iter().find(|operand| operand.number() >= node.first_result as usize)
    {
        return Err(ShapeError(format!("{} uses {operand} before it is defined", node.op.name())));
    }
    let operands: Vec<_> = node.operands.iter().map(|&operand| function.ty(operand)).collect();
    if result_types(&node.op, &operands)?.iter().ne(node.results().map(|result| function.ty(result))) {
        return Err(ShapeError(format!("{} has results of the wrong types", node.op.name())));
    }
    Ok(())
}

impl Module {
    /// Verifies the entry function and the donations.
    pub fn verify(&self) -> Result<(), ShapeError> {
        verify(&self.main)?;
        verify_donations(
            self.main.parameter_types(),
            &Vec::from_iter(self.main.result_types()),
            &self.donations,
        )
    }
}

/// Checks the rule of [`Module::donations`].
pub fn verify_donations(
    parameters: &[TensorType],
    results: &[&TensorType],
    donations: &[(usize, usize)],
) -> Result<(), ShapeError> {
    let (mut donors, mut heirs) = (FxHashSet::default(), FxHashSet::default());
    for &(parameter, result) in donations {
        let fits =
            parameters.get(parameter).zip(results.get(result)).is_some_and(|(a, b)| a.bytes() == b.bytes());
        if !fits || !donors.insert(parameter) || !heirs.insert(result) {
            return Err(ShapeError(format!("parameter {parameter} cannot be donated to result {result}")));
        }
    }
    Ok(())
}
