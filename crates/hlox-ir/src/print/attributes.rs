//! The attribute dictionaries of ops in MLIR's generic form. Defaults are left out.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::syntax::{identifier, join, precision_names, quoted};
use crate::{
    Annotations, Attribute, Channel, Collective, CollectiveKind, Convolution, ConvolutionAxes, CustomCall,
    Dims, ElementType, FftKind, Gather, Literal, Op, RngAlgorithm, RngDistribution, Scalar, Scatter,
    TensorType, TransferKind, Transposition, TriangularSolve, UnaryOp, WindowAxis,
};

/// The API version of custom calls whose config is a dictionary.
const TYPED_FFI: u32 = 4;

#[derive(Default)]
struct Entries(Vec<String>);

impl Entries {
    fn set(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.0.push(format!("{name} = {value}"));
        self
    }

    fn set_if(&mut self, is_needed: bool, name: &str, value: impl Display) -> &mut Self {
        if is_needed { self.set(name, value) } else { self }
    }

    fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.set_if(value, name, value)
    }

    fn integer(&mut self, name: &str, value: usize) -> &mut Self {
        self.set(name, format_args!("{value} : i64"))
    }

    fn choice(&mut self, name: &str, kind: &str, value: &str) -> &mut Self {
        self.set(name, format_args!("#stablehlo<{kind} {value}>"))
    }

    /// A custom call that stands for an op which XLA has and StableHLO lacks.
    fn xla_op(&mut self, name: &str, attributes: &str) -> &mut Self {
        self.set("call_target_name", format!("\"mhlo.{name}\""))
            .set("mhlo.attributes", format!("{{{attributes}}}"))
            .integer("mhlo.version", 1)
    }

    /// One number for each axis of a window, unless all are 1.
    fn steps(&mut self, name: &str, window: &[WindowAxis], step: fn(&WindowAxis) -> usize) -> &mut Self {
        self.set_if(window.iter().any(|axis| step(axis) != 1), name, array("i64", window.iter().map(step)))
    }

    fn placement(&mut self, window: &[WindowAxis]) -> &mut Self {
        let padding: Vec<_> = window.iter().map(|axis| vec![axis.low, axis.high]).collect();
        let is_padded = padding.iter().flatten().any(|&amount| amount != 0);
        self.steps("window_strides", window, |axis| axis.stride).set_if(
            is_padded,
            "padding",
            matrix(&padding, 2),
        )
    }

    fn window(&mut self, window: &[WindowAxis]) -> &mut Self {
        self.set("window_dimensions", array("i64", window.iter().map(|axis| axis.size)))
            .placement(window)
            .steps("base_dilations", window, |axis| axis.base_dilation)
            .steps("window_dilations", window, |axis| axis.window_dilation)
    }

    fn channel(&mut self, Channel { handle, kind }: &Channel) -> &mut Self {
        self.set(
            "channel_handle",
            format_args!("#stablehlo.channel_handle<handle = {handle}, type = {kind}>"),
        )
    }

    fn gather(&mut self, gather: &Gather) -> &mut Self {
        let lists = [
            ("offset_dims", &gather.offset_dims),
            ("collapsed_slice_dims", &gather.collapsed_slice_dims),
            ("operand_batching_dims", &gather.operand_batching_dims),
            ("start_indices_batching_dims", &gather.start_indices_batching_dims),
            ("start_index_map", &gather.start_index_map),
        ];
        self.set("dimension_numbers", dimension_numbers("gather", lists, gather.index_vector_dim))
            .set("slice_sizes", array("i64", &gather.slice_sizes))
            .flag("indices_are_sorted", gather.indices_are_sorted)
    }

    fn scatter(&mut self, scatter: &Scatter) -> &mut Self {
        let lists = [
            ("update_window_dims", &scatter.update_window_dims),
            ("inserted_window_dims", &scatter.inserted_window_dims),
            ("input_batching_dims", &scatter.input_batching_dims),
            ("scatter_indices_batching_dims", &scatter.scatter_indices_batching_dims),
            ("scatter_dims_to_operand_dims", &scatter.scatter_dims_to_operand_dims),
        ];
        self.set("scatter_dimension_numbers", dimension_numbers("scatter", lists, scatter.index_vector_dim))
            .flag("indices_are_sorted", scatter.indices_are_sorted)
            .flag("unique_indices", scatter.unique_indices)
    }

    fn convolution(&mut self, convolution: &Convolution) -> &mut Self {
        let Convolution { input, kernel, output, window, .. } = convolution;
        let (input, kernel, output) =
            (roles(input, "b", "f"), roles(kernel, "o", "i"), roles(output, "b", "f"));
        let reversal = array("i1", window.iter().map(|axis| axis.reversed));
        if let Some(names) = precision_names(&convolution.precision) {
            self.set(
                "precision_config",
                format_args!("[{}]", join(names.map(|name| format!("#stablehlo<precision {name}>")))),
            );
        }
        self.set("dimension_numbers", format_args!("#stablehlo.conv<[{input}]x[{kernel}]->[{output}]>"))
            .placement(window)
            .steps("lhs_dilation", window, |axis| axis.base_dilation)
            .steps("rhs_dilation", window, |axis| axis.window_dilation)
            .set_if(window.iter().any(|axis| axis.reversed), "window_reversal", reversal)
            .integer("feature_group_count", convolution.feature_groups)
            .integer("batch_group_count", convolution.batch_groups)
    }

    fn fft(&mut self, kind: FftKind, lengths: &Dims) -> &mut Self {
        let kind = match kind {
            FftKind::Forward => "FFT",
            FftKind::Inverse => "IFFT",
            FftKind::RealForward => "RFFT",
            FftKind::RealInverse => "IRFFT",
        };
        self.choice("fft_type", "fft_type", kind).set("fft_length", array("i64", lengths))
    }

    fn triangular_solve(&mut self, solve: &TriangularSolve) -> &mut Self {
        let transposition = match solve.transpose_a {
            Transposition::None => "NO_TRANSPOSE",
            Transposition::Transpose => "TRANSPOSE",
            Transposition::Adjoint => "ADJOINT",
        };
        self.set("left_side", solve.left_side)
            .set("lower", solve.lower)
            .set("unit_diagonal", solve.unit_diagonal);
        self.choice("transpose_a", "transpose", transposition)
    }

    fn custom_call(&mut self, call: &CustomCall) -> &mut Self {
        self.set("call_target_name", quoted(call.target.as_bytes()))
            .flag("has_side_effect", call.has_side_effect)
            .set_if(call.api_version != 1, "api_version", format_args!("{} : i32", call.api_version));
        if let Some(text) = call.config.get("") {
            self.set("backend_config", attribute(text, None));
        }
        if call.config.keys().any(|name| !name.is_empty()) {
            let name = if call.api_version == TYPED_FFI { "backend_config" } else { "mhlo.backend_config" };
            self.set(name, dictionary(&call.config, &call.number_types));
        }
        if !call.operand_layouts.is_empty() || !call.result_layouts.is_empty() {
            self.set("operand_layouts", layouts(&call.operand_layouts))
                .set("result_layouts", layouts(&call.result_layouts));
        }
        let aliases = call.aliases.iter().map(|&(result, operand)| {
            let path = join((call.results.len() > 1).then_some(result));
            format!("#stablehlo.output_operand_alias<output_tuple_indices = [{path}], operand_index = {operand}, operand_tuple_indices = []>")
        });
        self.set_if(!call.aliases.is_empty(), "output_operand_aliases", format_args!("[{}]", join(aliases)))
    }

    fn collective(&mut self, collective: &Collective) -> &mut Self {
        if let Some(channel) = &collective.channel {
            self.channel(channel);
        }
        if collective.use_global_device_ids {
            self.0.push("use_global_device_ids".to_owned());
        }
        match collective.kind {
            CollectiveKind::Permute => return self.set("source_target_pairs", matrix(&collective.groups, 2)),
            CollectiveKind::AllGather { axis, .. } => self.integer("all_gather_dim", axis),
            CollectiveKind::ReduceScatter { axis, .. } => self.integer("scatter_dimension", axis),
            CollectiveKind::AllToAll { split_axis, concat_axis, split_count } => self
                .integer("split_dimension", split_axis)
                .integer("concat_dimension", concat_axis)
                .integer("split_count", split_count),
            CollectiveKind::AllReduce | CollectiveKind::Broadcast => self,
        }
        .set("replica_groups", matrix(&collective.groups, 0))
    }

    fn transfer(&mut self, kind: &TransferKind) -> &mut Self {
        match kind {
            TransferKind::Send { channel, is_host, pairs }
            | TransferKind::Receive { channel, is_host, pairs } => self
                .channel(channel)
                .flag("is_host_transfer", *is_host)
                .set_if(!pairs.is_empty(), "source_target_pairs", matrix(pairs, 2)),
            TransferKind::Infeed { config, layouts } => self.set("infeed_config", quoted(config)).set_if(
                !layouts.is_empty(),
                "layout",
                format_args!("{layouts:?}"),
            ),
            TransferKind::Outfeed { config } => self.set("outfeed_config", quoted(config)),
        }
    }
}

pub fn generic(op: &Op, operands: &[&TensorType]) -> Vec<String> {
    let mut entries = Entries::default();
    match op {
        Op::Gather(gather) => entries.gather(gather),
        Op::Scatter { dims, .. } => entries.scatter(dims),
        Op::Reduce { axes, .. } => entries.set("dimensions", array("i64", axes)),
        Op::ReduceWindow { window, .. } | Op::SelectAndScatter { window, .. } => entries.window(window),
        Op::Scan { axis, reverse, .. } => entries.window(&scan_window(operands[0], *axis, *reverse)),
        Op::Sort { axis, stable, .. } => entries.integer("dimension", *axis).flag("is_stable", *stable),
        Op::TopK { k } => entries.xla_op("topk", &format!("k = {k} : i64, largest = true")),
        Op::Unary(UnaryOp::Erf) => entries.xla_op("erf", ""),
        Op::Convolution(convolution) => entries.convolution(convolution),
        Op::Fft { kind, lengths } => entries.fft(*kind, lengths),
        Op::Cholesky { lower } => entries.set("lower", lower),
        Op::TriangularSolve(solve) => entries.triangular_solve(solve),
        Op::RngBitGenerator { algorithm, .. } => {
            let name = match algorithm {
                RngAlgorithm::Default => "DEFAULT",
                RngAlgorithm::ThreeFry => "THREE_FRY",
                RngAlgorithm::Philox => "PHILOX",
            };
            entries.choice("rng_algorithm", "rng_algorithm", name)
        }
        Op::Rng { distribution, .. } => {
            let name = if *distribution == RngDistribution::Uniform { "UNIFORM" } else { "NORMAL" };
            entries.choice("rng_distribution", "rng_distribution", name)
        }
        Op::CustomCall(call) => entries.custom_call(call),
        Op::Collective(collective) => entries.collective(collective),
        Op::Transfer(transfer) => entries.transfer(&transfer.kind),
        _ => &mut entries,
    };
    entries.0
}

/// An annotation with no value is a unit attribute.
pub fn annotations(annotations: &Annotations) -> Vec<String> {
    let entries = annotations.iter().flat_map(|entries| entries.iter());
    entries
        .map(
            |(name, value)| {
                if value.is_empty() { identifier(name) } else { format!("{} = {value}", identifier(name)) }
            },
        )
        .collect()
}

/// The window that reaches from each element to one end of `axis`.
fn scan_window(input: &TensorType, axis: usize, reverse: bool) -> Vec<WindowAxis> {
    let mut window = vec![WindowAxis::dense(1); input.rank()];
    let size = input.dims[axis].max(1);
    let (low, high) = if reverse { (0, size as i64 - 1) } else { (size as i64 - 1, 0) };
    window[axis] = WindowAxis { low, high, ..WindowAxis::dense(size) };
    window
}

fn array(element: &str, items: impl IntoIterator<Item = impl Display>) -> String {
    let items = join(items);
    if items.is_empty() { format!("array<{element}>") } else { format!("array<{element}: {items}>") }
}

/// Short rows are filled with -1.
fn matrix(rows: &[Vec<i64>], least_width: usize) -> Literal {
    let width = rows.iter().map(Vec::len).fold(least_width, usize::max);
    let entry = |position: usize| rows[position / width].get(position % width).copied().unwrap_or(-1);
    Literal::from_fn(TensorType::new(ElementType::I64, &[rows.len(), width]), |position| {
        Scalar::Integer(entry(position).into())
    })
}

fn layouts(layouts: &[Dims]) -> String {
    let layout = |axes: &Dims| match axes.len() {
        0 => "dense<> : tensor<0xindex>".to_owned(),
        rank => format!("dense<{axes:?}> : tensor<{rank}xindex>"),
    };
    format!("[{}]", join(layouts.iter().map(layout)))
}

fn dimension_numbers(kind: &str, lists: [(&str, &Dims); 5], index_vector_dim: usize) -> String {
    let lists = lists
        .into_iter()
        .filter(|(_, axes)| !axes.is_empty())
        .map(|(name, axes)| format!("{name} = {axes:?}"));
    format!("#stablehlo.{kind}<{}>", join(lists.chain([format!("index_vector_dim = {index_vector_dim}")])))
}

fn roles(axes: &ConvolutionAxes, batch: &str, feature: &str) -> String {
    let mut roles = vec![batch.to_owned(); axes.spatial.len() + 2];
    roles[axes.feature] = feature.to_owned();
    axes.spatial.iter().enumerate().for_each(|(number, &axis)| roles[axis] = number.to_string());
    join(roles)
}

fn dictionary(entries: &BTreeMap<String, Attribute>, number_types: &BTreeMap<String, ElementType>) -> String {
    let entry = |(name, value): (&String, _)| {
        format!("{} = {}", identifier(name), attribute(value, number_types.get(name).copied()))
    };
    format!("{{{}}}", join(entries.iter().filter(|(name, _)| !name.is_empty()).map(entry)))
}

fn attribute(value: &Attribute, number_type: Option<ElementType>) -> String {
    match value {
        Attribute::Bool(value) => value.to_string(),
        &Attribute::Integer(value) => {
            let ty = number_type.unwrap_or(ElementType::I64);
            format!("{} : {ty}", Scalar::Integer(value.into()).convert(ty))
        }
        &Attribute::Float(bits) => {
            let ty = number_type.unwrap_or(ElementType::F64);
            format!("{:#X} : {ty}", Scalar::Float(f64::from_bits(bits)).to_bits(ty))
        }
        Attribute::Bytes(bytes) => quoted(bytes),
        Attribute::Tensor(literal) => literal.to_string(),
        Attribute::List(items) => format!("[{}]", join(items.iter().map(|item| attribute(item, None)))),
        Attribute::Dictionary(entries) => dictionary(entries, &BTreeMap::new()),
    }
}
