//! Copies functions into others.

use hlox_ir::{Builder, Function, Node, Op, Region, Value, Values};

use crate::Kind;
use crate::decompose::{build, types_of};
use crate::error::{Result, ensure};
use crate::intrinsic::type_list;
use crate::occurrences::Census;

/// The most ops that a program may have once the calls that hold intrinsics are inlined.
pub const MAX_INLINED_OPS: usize = 1 << 21;

pub(crate) fn check_size(ops: usize) -> Result<()> {
    ensure!(
        ops <= MAX_INLINED_OPS,
        "the program has more than the limit of {MAX_INLINED_OPS} ops once its calls are inlined. Repeat \
         rounds with lax.scan"
    );
    Ok(())
}

/// Adds the nodes of `function` to `builder`, as if it were called on `arguments`.
pub fn inline(builder: &mut Builder, function: &Function, arguments: &[Value]) -> Result<Values> {
    inline_with(builder, function, arguments, copy_node)
}

/// The function with the calls that hold intrinsics inlined, other than those in loops and branches.
pub(crate) fn expose_intrinsics(function: &Function, census: &mut Census) -> Result<Region> {
    fn expose(
        b: &mut Builder,
        function: &Function,
        arguments: &[Value],
        census: &mut Census,
        ops: &mut usize,
    ) -> Result<Values> {
        *ops += function.nodes().len();
        check_size(*ops)?;
        inline_with(b, function, arguments, |b, node, operands| match &node.op {
            Op::Call(callee) if Kind::of(node).is_none() && census.is_within(node) => {
                expose(b, callee, operands, census, ops)
            }
            _ => copy_node(b, node, operands),
        })
    }
    build(function.parameter_types().to_vec(), |b, arguments| expose(b, function, arguments, census, &mut 0))
}

pub(crate) fn copy_node(builder: &mut Builder, node: &Node, operands: &[Value]) -> Result<Values> {
    builder.location.clone_from(&node.location);
    Ok(builder.add_annotated(node.op.clone(), operands, node.annotations.clone())?)
}

/// Like [`inline`], but `copy` adds what stands for each node.
pub(crate) fn inline_with(
    builder: &mut Builder,
    function: &Function,
    arguments: &[Value],
    mut copy: impl FnMut(&mut Builder, &Node, &[Value]) -> Result<Values>,
) -> Result<Values> {
    let (expected, given) = (function.parameter_types(), types_of(builder, arguments));
    ensure!(
        expected == given,
        "a function takes {}, but is given {}",
        type_list(expected),
        type_list(&given)
    );
    let mut copies = arguments.to_vec();
    let select = |copies: &[Value], values: &[Value]| {
        values.iter().map(|value| copies[value.number()]).collect::<Values>()
    };
    for node in function.nodes() {
        let results = copy(builder, node, &select(&copies, &node.operands))?;
        copies.extend(results);
    }
    Ok(select(&copies, function.results()))
}

/// Takes the next `count` values off the front of `values`.
pub(crate) fn take<'v>(values: &mut &'v [Value], count: usize) -> &'v [Value] {
    values.split_off(..count).expect("the values were counted")
}
