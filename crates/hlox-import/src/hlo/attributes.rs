//! Reads the attributes of an instruction, and gives them StableHLO's names and values.

use hlox_ir::{Dims, ElementType};

use super::Reader;
use super::computations::Instruction;
use crate::error::{Result, bail, ensure, error};
use crate::syntax::{Attr, Entry};
use crate::text::{Scanner, convolution_fields};

/// Attributes that cannot change a result: hints, and the plans of XLA's own back ends.
const IGNORED: &[&str] = &[
    "async_execution_thread",
    "constrain_layout",
    "control-predecessors",
    "convolution_kind",
    "cross_program_prefetch_index",
    "domain",
    "inferred_dimension",
    "is_associative",
    "kind",
    "mode",
    "origin",
    "original_value",
    "padding_type",
    "parameter_replication",
    "schedule",
    "statistics",
];

/// Lists of axes that StableHLO calls the same.
const AXIS_LISTS: &[&str] = &[
    "collapsed_slice_dims",
    "fft_length",
    "input_batching_dims",
    "inserted_window_dims",
    "offset_dims",
    "operand_batching_dims",
    "scatter_dims_to_operand_dims",
    "scatter_indices_batching_dims",
    "start_index_map",
    "start_indices_batching_dims",
    "update_window_dims",
];

const NUMBERS: &[&str] = &[
    "batch_group_count",
    "channel_id",
    "exponent_bits",
    "feature_group_count",
    "feature_index",
    "index",
    "index_vector_dim",
    "iota_dimension",
    "k",
    "mantissa_bits",
    "num_carries",
];

const FLAGS: &[&str] = &[
    "has_dynamic_root",
    "indices_are_sorted",
    "is_composite",
    "is_host_transfer",
    "is_reverse",
    "is_stable",
    "largest",
    "left_side",
    "lower",
    "unique_indices",
    "unit_diagonal",
    "use_global_device_ids",
];

const COMPUTATIONS: &[&str] =
    &["body", "calls", "condition", "false_computation", "scatter", "select", "to_apply", "true_computation"];

/// A part of an operand whose memory is given up, perhaps to a named part of the result.
pub struct Alias {
    pub result: Option<Dims>,
    pub operand: usize,
    pub within: Dims,
}

pub fn axis_list(axes: &[usize]) -> Attr {
    Attr::integer_list(axes.iter().map(|&axis| axis as i64))
}

fn word(text: &str) -> Attr {
    Attr::Word(text.to_ascii_uppercase().into())
}

/// The name of a list of axes, where StableHLO's differs or depends on the op.
fn axis_list_name(opcode: &str, key: &str) -> Option<&'static str> {
    Some(match (opcode, key) {
        ("broadcast", "dimensions") => "broadcast_dimensions",
        ("transpose", "dimensions") => "permutation",
        ("map" | "reduce" | "reverse", "dimensions") => "dimensions",
        ("gather", "slice_sizes") | (_, "dynamic_slice_sizes") => "slice_sizes",
        (_, "lhs_batch_dims") => "lhs_batching_dimensions",
        (_, "rhs_batch_dims") => "rhs_batching_dimensions",
        (_, "lhs_contracting_dims") => "lhs_contracting_dimensions",
        (_, "rhs_contracting_dims") => "rhs_contracting_dimensions",
        (_, "lhs_ragged_dims") => "lhs_ragged_dimensions",
        (_, "rhs_group_dims") => "rhs_group_dimensions",
        _ => return None,
    })
}

/// The name of the one axis that `dimensions` lists.
fn axis_name(opcode: &str) -> &'static str {
    match opcode.trim_end_matches("-start") {
        "all-gather" => "all_gather_dim",
        "all-to-all" => "split_dimension",
        "reduce-scatter" => "scatter_dimension",
        _ => "dimension",
    }
}

impl<'a> Reader<'a> {
    /// Reads `key=value`. An unknown key could change the result, so it is an error.
    pub(super) fn attribute(&mut self, instruction: &mut Instruction<'a>) -> Result<()> {
        let (start, key) = (self.input.start(), self.input.key()?);
        match key {
            "metadata" => {
                let metadata = self.frames.metadata(&mut self.input)?;
                if let Some(location) = metadata.location {
                    self.program.locations[self.location] = location;
                }
                instruction.op_name = metadata.op_name;
            }
            "output_to_operand_aliasing" => instruction.aliases = self.input.aliases()?,
            "branch_computations" | "called_computations" => {
                let names = self.input.list("{", "}", |input| Ok((input.start(), input.identifier()?)))?;
                let symbols = names.into_iter().map(|(start, name)| self.symbol(start, name));
                instruction.set("called_computations", Attr::List(symbols.collect::<Result<_>>()?));
            }
            _ if COMPUTATIONS.contains(&key) => {
                let (start, callee) = (self.input.start(), self.input.identifier()?);
                instruction.attributes.push((key.to_owned().into(), self.symbol(start, callee)?));
            }
            _ => {
                let Some(entries) = self.input.entries_for(instruction.opcode, key)? else {
                    self.input.offset = start;
                    bail!("the attribute {key:.40} is not supported");
                };
                let stated = entries.into_iter().filter(|(_, value)| !matches!(value, Attr::Absent));
                instruction.attributes.extend(stated);
            }
        }
        Ok(())
    }
}

impl Scanner<'_> {
    /// What the value of `key` is in the generic form, if the key is known.
    fn entries_for(&mut self, opcode: &str, key: &str) -> Result<Option<Vec<Entry>>> {
        let among = |names: &[&'static str]| names.iter().copied().find(|&name| name == key);
        let (name, value) = match key {
            "window" => return self.window(opcode).map(Some),
            "dim_labels" => return self.axis_labels().map(Some),
            "slice" => return self.ranges().map(Some),
            "padding" => return self.padding().map(Some),
            "algorithm" if opcode != "rng-bit-generator" => return self.dot_algorithm().map(Some),
            "algorithm" => ("rng_algorithm", word(self.word()?.trim_start_matches("rng_"))),
            "distribution" => ("rng_distribution", word(self.word()?.trim_start_matches("rng_"))),
            "direction" => ("comparison_direction", word(self.word()?)),
            "type" => ("compare_type", word(self.word()?)),
            "order" => ("compare_type", word(&format!("{}ORDER", self.word()?.trim_end_matches("ORDER")))),
            "fft_type" => ("fft_type", word(self.word()?)),
            "transpose_a" => ("transpose_a", word(self.word()?)),
            "operand_precision" => {
                ("precision_config", Attr::List(self.list("{", "}", |input| input.word().map(word))?.into()))
            }
            "result_accuracy" => ("result_accuracy", self.accuracy()?),
            "epsilon" => ("epsilon", Attr::Float(self.parsed::<f32>()?.into(), ElementType::F32)),
            "replica_groups" => ("replica_groups", self.groups()?),
            "source_target_pairs" => ("source_target_pairs", self.groups()?),
            "sharding" => ("mhlo.sharding", self.string_or_braces()?),
            "frontend_attributes" => ("mhlo.frontend_attributes", self.frontend_attributes()?),
            "backend_config" if opcode.starts_with("custom-call") => {
                ("backend_config", self.string_or_braces()?)
            }
            "custom_call_target" => ("call_target_name", self.string_or_braces()?),
            "custom_call_has_side_effect" => ("has_side_effect", Attr::Bool(self.flag()?)),
            "api_version" => ("api_version", self.api_version()?),
            "infeed_config" => ("infeed_config", self.string_or_braces()?),
            "outfeed_config" => ("outfeed_config", self.string_or_braces()?),
            "operand_layout_constraints" => {
                let shapes = self.list("{", "}", Self::shape)?;
                let arrays = shapes.iter().flat_map(|shape| shape.arrays());
                ("operand_layouts", Attr::List(arrays.map(|array| axis_list(&array.layout)).collect()))
            }
            "outfeed_shape" => ("", self.shape().map(|_| Attr::Absent)?),
            _ if key == "backend_config" || IGNORED.contains(&key) => {
                ("", self.skip_value().map(|()| Attr::Absent)?)
            }
            _ => match (among(NUMBERS), among(FLAGS), axis_list_name(opcode, key).or(among(AXIS_LISTS))) {
                (Some(name), ..) => (name, Attr::integer(self.size()? as i64)),
                (_, Some(name), _) => (name, Attr::Bool(self.flag()?)),
                (.., Some(name)) => (name, axis_list(&self.sizes("{", "}")?)),
                _ if key != "dimensions" => return Ok(None),
                _ => match self.sizes("{", "}")?[..] {
                    [axis] => (axis_name(opcode), Attr::integer(axis as i64)),
                    _ => bail!("dimensions must list one axis"),
                },
            },
        };
        Ok(Some(vec![(name.into(), value)]))
    }

    /// `{size=3x3 stride=2x2 pad=0_1x0_1}`. A convolution's size is its kernel's.
    fn window(&mut self, opcode: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.expect("{")?;
        while !self.eat("}") {
            let (key, numbers) = (self.key()?, self.by_axis()?);
            let name = match (key, opcode == "convolution") {
                ("size", true) | ("rhs_reversal", false) => continue,
                ("size", false) => "window_dimensions",
                ("stride", _) => "window_strides",
                ("pad", _) => "padding",
                ("lhs_dilate", true) => "lhs_dilation",
                ("lhs_dilate", false) => "base_dilations",
                ("rhs_dilate", true) => "rhs_dilation",
                ("rhs_dilate", false) => "window_dilations",
                ("rhs_reversal", true) => "window_reversal",
                _ => bail!("a window has no {key:.30}"),
            };
            entries.push((name.into(), Attr::integer_list(numbers.concat())));
        }
        Ok(entries)
    }

    /// `b01f_01io->b01f`.
    fn axis_labels(&mut self) -> Result<Vec<Entry>> {
        let mut labels = [const { Vec::new() }; 3];
        for (labels, before) in labels.iter_mut().zip(["", "_", "->"]) {
            self.expect(before)?;
            *labels =
                self.take_while(|byte| byte.is_ascii_alphanumeric()).split_inclusive(|_| true).collect();
        }
        convolution_fields(&labels)
    }

    /// `{[0:4], [1:9:2]}`.
    fn ranges(&mut self) -> Result<Vec<Entry>> {
        let ranges = self.list("{", "}", |input| {
            input.expect("[")?;
            let range = input.range()?;
            input.expect("]").map(|()| range.map(|number| number as i64))
        })?;
        Ok(columns(["start_indices", "limit_indices", "strides"], &ranges))
    }

    /// `0_1x2_2_1`: for each axis the low, the high and perhaps the interior padding.
    fn padding(&mut self) -> Result<Vec<Entry>> {
        let complete = |numbers: Vec<i64>| match numbers[..] {
            [low, high] => Ok([low, high, 0]),
            [low, high, interior] => Ok([low, high, interior]),
            _ => bail!("an axis is padded by two or three numbers"),
        };
        let axes = self.by_axis()?.into_iter().map(complete).collect::<Result<Vec<_>>>()?;
        Ok(columns(["edge_padding_low", "edge_padding_high", "interior_padding"], &axes))
    }

    /// `dot_bf16_bf16_f32_x3`: the types of the operands and of the sum, and the number of products.
    fn dot_algorithm(&mut self) -> Result<Vec<Entry>> {
        let name = self.word()?;
        let spelling = name.replace("any_f8", "f8E5M2").replace("fast_accum", "fast");
        let (types, last) = match spelling.split('_').collect::<Vec<_>>()[..] {
            ["unset"] => return Ok(Vec::new()),
            ["dot", lhs, rhs, sum] => ([lhs, rhs, sum], ""),
            ["dot", lhs, rhs, sum, last] => ([lhs, rhs, sum], last),
            _ => bail!("the algorithm {name:.40} is not supported"),
        };
        let products = last.strip_prefix('x').and_then(|count| count.parse().ok()).unwrap_or(1);
        let types = types.map(|ty| Attr::Word(ty.to_owned().into()));
        let values =
            types.into_iter().chain([1, 1, products].map(Attr::integer)).chain([Attr::Bool(last == "fast")]);
        Ok(crate::syntax::ALGORITHM_FIELDS.into_iter().map(Into::into).zip(values).collect())
    }

    /// `{mode=highest}` or `{tolerance={atol=0,rtol=0,ulps=2}}`.
    fn accuracy(&mut self) -> Result<Attr> {
        let (mut numbers, mut mode) = ([0.0; 3], String::from("TOLERANCE"));
        self.each("{", "}", |input| match input.key()? {
            "mode" => input.word().map(|word| mode = word.to_ascii_uppercase()),
            _ => input.each("{", "}", |input| {
                let key = input.key()?;
                let position = ["atol", "rtol", "ulps"].iter().position(|&name| name == key);
                numbers[position.ok_or_else(|| error!("a tolerance has no {key:.30}"))?] = input.parsed()?;
                Ok(())
            }),
        })?;
        Attr::accuracy(numbers[0], numbers[1], numbers[2] as i64, &mode)
    }

    fn api_version(&mut self) -> Result<Attr> {
        const VERSIONS: [&str; 5] =
            ["UNSPECIFIED", "ORIGINAL", "STATUS_RETURNING", "STATUS_RETURNING_UNIFIED", "TYPED_FFI"];
        let name = self.word()?.to_ascii_uppercase();
        let version = VERSIONS.iter().position(|&version| name.strip_prefix("API_VERSION_") == Some(version));
        Ok(Attr::integer(
            version.ok_or_else(|| error!("{name:.40} is not a version of the interface"))? as i64
        ))
    }

    pub(super) fn frontend_attributes(&mut self) -> Result<Attr> {
        let entries =
            self.list("{", "}", |input| Ok((input.key()?.to_owned().into(), input.string_or_braces()?)))?;
        Ok(Attr::Dictionary(entries.into()))
    }

    /// `{{0}: (1, {}, may-alias)}`, or with no result `{(1, {})}`.
    pub(super) fn aliases(&mut self) -> Result<Vec<Alias>> {
        self.list("{", "}", |input| {
            let result = (input.peek() == b'{').then(|| input.sizes("{", "}")).transpose()?;
            ensure!(
                input.eat(":") == result.is_some(),
                "a colon must stand between a result and its operand"
            );
            let operand = input.expect("(").and_then(|()| input.size())?;
            let within = input.expect(",").and_then(|()| input.sizes("{", "}"))?;
            if input.eat(",") {
                input.identifier()?;
            }
            input.expect(")").map(|()| Alias { result, operand, within })
        })
    }
}

fn columns(names: [&'static str; 3], rows: &[[i64; 3]]) -> Vec<Entry> {
    (0..3)
        .map(|column| (names[column].into(), Attr::integer_list(rows.iter().map(|row| row[column]))))
        .collect()
}
