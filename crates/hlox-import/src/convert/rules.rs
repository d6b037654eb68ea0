//! The table of every op that can be imported.

use hlox_ir::{BinaryOp, Function, Op, UnaryOp, Values};

use super::{
    Importer, Site, bitcast, checks, chlo, collectives, control, custom, devices, einsum, elementwise, loops,
    normalization, parallel, products, reductions, rooted, views,
};
use crate::error::Result;

#[derive(Clone, Copy)]
pub enum Rule {
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// One node, which takes the operands as they are.
    Plain(fn(&Function, &Site) -> Result<Op>),
    Expand(for<'p> fn(&mut Importer<'p>, &Site<'p>) -> Result<Values>),
    /// A formula for `F64`, and perhaps one for `C128`.
    Analytic(chlo::Unary, Option<chlo::Unary>),
    /// The results are the operands.
    Identity,
    Return,
}

use Rule::{Expand, Identity, Plain, Return};

pub fn rule(name: &str) -> Option<Rule> {
    Some(match name.split_once('.')? {
        ("func" | "stablehlo" | "sdy", "return") => Return,
        ("sdy", "constant") => Plain(views::constant),
        ("func", "call") => Expand(control::call),
        ("hlo", name) => return super::hlo::rule(name),
        ("chlo", name) => return chlo::rule(name),
        ("stablehlo", name) => return elementwise_rule(name).or_else(|| stablehlo(name)),
        ("builtin", "unrealized_conversion_cast") => Identity,
        ("sdy", "sharding_constraint" | "reshard") => Expand(devices::constraint),
        ("sdy", "propagation_barrier" | "data_flow_edge") => Identity,
        // These act on global arrays, whose values they leave as they are.
        ("sdy", "all_gather" | "all_reduce" | "all_slice" | "all_to_all" | "collective_permute") => Identity,
        ("sdy", "reduce_scatter" | "replicated_to_unreduced" | "sharded_to_unreduced") => Identity,
        ("sdy", "sharding_group") => Expand(devices::group),
        ("sdy", "manual_computation") => Expand(devices::manual_computation),
        ("sdy", "named_computation") => Expand(control::in_place),
        ("check", "expect_eq" | "expect_eq_const") => Expand(checks::expect_eq),
        ("check", "expect_almost_eq" | "expect_almost_eq_const") => Expand(checks::expect_almost_eq),
        ("check", "expect_close") => Expand(checks::expect_close),
        ("check", "expect_serialized_eq") => Expand(checks::expect_serialized_eq),
        ("interpreter", "probe") => Expand(checks::probe),
        ("interpreter", "run_parallel") => Expand(parallel::run_parallel),
        ("interpreter", "print") => Expand(checks::print),
        _ => return None,
    })
}

fn elementwise_rule(name: &str) -> Option<Rule> {
    let unary = UnaryOp::ALL.iter().copied().find(|op| op.name() == name).map(Rule::Unary);
    unary.or_else(|| BinaryOp::ALL.iter().copied().find(|op| op.name() == name).map(Rule::Binary))
}

fn stablehlo(name: &str) -> Option<Rule> {
    Some(match name {
        "constant" => Plain(views::constant),
        "iota" => Plain(views::iota),

        "compare" => Expand(elementwise::compare),
        "select" => Expand(elementwise::select),
        "clamp" => Expand(elementwise::clamp),
        "fma" => Plain(|_, _| Ok(Op::Fma)),
        "convert" => Expand(elementwise::convert),
        "bitcast_convert" => Expand(bitcast::bitcast_convert),
        "map" => Expand(loops::map),
        // Quantised operands and results are converted around any op.
        "uniform_quantize" | "uniform_dequantize" => Identity,
        "reduce_precision" => Plain(elementwise::reduce_precision),

        "broadcast_in_dim" => Plain(views::broadcast_in_dim),
        "broadcast" => Plain(views::broadcast),
        "reshape" => Plain(|_, site| Ok(Op::Reshape { dims: site.result()?.dims.clone() })),
        "transpose" => Plain(|_, site| Ok(Op::Transpose { permutation: site.dims("permutation")? })),
        "reverse" => Plain(|_, site| Ok(Op::Reverse { axes: site.axis_set("dimensions")? })),
        "slice" => Plain(views::slice),
        "pad" => Plain(views::pad),
        "concatenate" => Plain(|_, site| Ok(Op::Concatenate { axis: site.size("dimension")? })),
        "dynamic_slice" => Plain(|_, site| Ok(Op::DynamicSlice { sizes: site.dims("slice_sizes")? })),
        "dynamic_update_slice" => Plain(|_, _| Ok(Op::DynamicUpdateSlice)),
        "gather" => Plain(|_, site| views::gather(site, site.dims("slice_sizes")?)),
        "torch_index_select" => Plain(views::torch_index_select),
        "get_dimension_size" => Expand(views::get_dimension_size),
        "set_dimension_size" => Expand(views::set_dimension_size),
        "dynamic_broadcast_in_dim" => Expand(views::dynamic_broadcast_in_dim),
        "dynamic_gather" => Expand(views::dynamic_gather),
        "dynamic_iota" => Expand(views::dynamic_iota),
        "dynamic_pad" => Expand(views::dynamic_pad),
        "dynamic_reshape" => Expand(views::dynamic_reshape),
        "real_dynamic_slice" => Expand(views::real_dynamic_slice),

        "reduce" => Expand(reductions::reduce),
        "reduce_window" => Expand(reductions::reduce_window),
        "select_and_scatter" => Expand(reductions::select_and_scatter),
        "scatter" => Expand(reductions::scatter),
        "sort" => Expand(reductions::sort),
        "batch_norm_inference" => Expand(normalization::inference),
        "batch_norm_training" => Expand(normalization::training),
        "batch_norm_grad" => Expand(normalization::gradient),

        "dot_general" => Plain(products::dot_general),
        "dot" => Plain(products::dot),
        "einsum" | "unary_einsum" => Expand(einsum::einsum),
        "convolution" => Plain(products::convolution),
        "dynamic_conv" => Expand(products::dynamic_conv),
        "fft" => Plain(products::fft),
        "cholesky" => Plain(|_, site| Ok(Op::Cholesky { lower: site.flag("lower")? })),
        "triangular_solve" => Plain(products::triangular_solve),

        "while" => Expand(control::while_loop),
        "case" => Expand(control::case),
        "if" => Expand(control::if_else),
        "composite" => Expand(control::composite),
        "async_start" => Expand(control::in_place),
        "tuple" | "async_done" => Identity,
        "get_tuple_element" => Expand(control::get_tuple_element),
        "optimization_barrier" => Plain(|_, _| Ok(Op::Barrier)),
        "after_all" | "create_token" => Plain(|_, _| Ok(Op::AfterAll)),

        "custom_call" => Expand(custom::custom_call),
        "rng" => Expand(custom::rng),
        "rng_bit_generator" => Plain(custom::rng_bit_generator),

        "replica_id" => Plain(|_, _| Ok(Op::ReplicaId)),
        "partition_id" => Plain(|_, _| Ok(Op::PartitionId)),
        "all_reduce" => Expand(collectives::all_reduce),
        "all_gather" => Expand(collectives::all_gather),
        "reduce_scatter" => Expand(collectives::reduce_scatter),
        "all_to_all" => Expand(collectives::all_to_all),
        "collective_permute" => Expand(collectives::permute),
        "collective_broadcast" => Expand(rooted::broadcast),
        "collective_reduce" => Expand(rooted::reduce),
        "send" => Plain(collectives::send),
        "recv" => Plain(collectives::receive),
        "infeed" => Plain(collectives::infeed),
        "outfeed" => Plain(collectives::outfeed),
        _ => return None,
    })
}
