//! The pretty syntax of ops without regions. Most are a list of operands and `key = value` settings.

use super::Parser;
use super::attributes::add_attribute;
use super::operations::Parts;
use crate::error::{Result, bail};
use crate::syntax::{Attr, Type};

/// The attribute that a key of an op's pretty syntax stands for, where the names differ.
fn attribute_name(op: &str, key: &str) -> Option<&'static str> {
    Some(match (op.strip_prefix("stablehlo.").unwrap_or(op), key) {
        ("broadcast_in_dim" | "dynamic_broadcast_in_dim", "dims") => "broadcast_dimensions",
        ("transpose", "dims") => "permutation",
        (_, "dims") => "dimensions",
        ("iota" | "dynamic_iota", "dim") => "iota_dimension",
        (_, "dim") => "dimension",
        ("broadcast", "sizes") => "broadcast_sizes",
        (_, "sizes") => "slice_sizes",
        (_, "low") => "edge_padding_low",
        (_, "high") => "edge_padding_high",
        (_, "interior") => "interior_padding",
        (_, "precision") => "precision_config",
        (_, "config") => "einsum_config",
        (_, "iter") => "iteration",
        ("fft", "type") => "fft_type",
        ("fft", "length") => "fft_length",
        ("rng", "distribution") => "rng_distribution",
        ("rng_bit_generator", "algorithm") => "rng_algorithm",
        (_, "stride") => "window_strides",
        (_, "pad") => "padding",
        (_, "lhs_dilate") => "lhs_dilation",
        (_, "rhs_dilate") => "rhs_dilation",
        (_, "reverse") => "window_reversal",
        _ => return None,
    })
}

impl Parts {
    pub fn set(&mut self, name: &'static str, value: Attr) {
        add_attribute(&mut self.attributes, name.into(), value);
    }
}

impl Parser<'_> {
    pub(super) fn pretty(&mut self, op: &str, parts: &mut Parts) -> Result<()> {
        match op {
            "builtin.module" => return self.module(parts),
            "func.func" => return self.function(parts),
            "stablehlo.while" => return self.while_loop(parts),
            "stablehlo.reduce" => return self.reduce(parts),
            "chlo.scan" => return self.scan(parts),
            "func.return" | "stablehlo.return" | "sdy.return" => return self.return_values(op, parts),
            "stablehlo.constant" | "chlo.constant" | "sdy.constant" if self.peek() != b'(' => {
                return self.constant(parts);
            }
            _ if op.starts_with("sdy.") => return self.shardy(op, parts),
            "stablehlo.optimization_barrier" => {
                self.optional_attributes(&mut parts.attributes)?;
                if self.eat("()") {
                    return Ok(());
                }
                self.items(op, parts)?;
            }
            "func.call" | "stablehlo.custom_call" => {
                parts.set(if op == "func.call" { "callee" } else { "call_target_name" }, self.symbol()?);
                self.operand_list(parts)?;
            }
            "stablehlo.composite" => {
                parts.set("name", Attr::String(self.string()?.into()));
                self.items(op, parts)?;
                self.optional_regions(parts)?;
            }
            "stablehlo.slice" => self.slice(parts)?,
            "stablehlo.get_tuple_element" => {
                parts.operands.push(self.operand()?);
                self.each("[", "]", |parser| parser.value(false).map(|index| parts.set("index", index)))?;
            }
            _ => {
                if self.peek() == b'(' {
                    self.each("(", ")", |parser| parser.item(op, parts))?;
                }
                self.items(op, parts)?;
            }
        }
        if op.starts_with("check.") && op.ends_with("_const") {
            return self.optional_attributes(&mut parts.attributes);
        }
        self.signature(parts)
    }

    fn return_values(&mut self, op: &str, parts: &mut Parts) -> Result<()> {
        self.optional_attributes(&mut parts.attributes)?;
        if self.peek() != b'%' {
            return Ok(());
        }
        self.items(op, parts)?;
        self.signature(parts)
    }

    fn constant(&mut self, parts: &mut Parts) -> Result<()> {
        self.optional_attributes(&mut parts.attributes)?;
        let value = self.attribute()?;
        parts.results.push(Type::plain(value.as_literal()?.ty().clone()));
        parts.set("value", value);
        Ok(())
    }

    fn items(&mut self, op: &str, parts: &mut Parts) -> Result<()> {
        let mut more = !matches!(self.peek(), b':' | b'{' | b'(');
        while more {
            self.item(op, parts)?;
            more = self.eat(",");
        }
        Ok(())
    }

    fn item(&mut self, op: &str, parts: &mut Parts) -> Result<()> {
        if self.peek() == b'%' {
            return self.operand().map(|id| parts.operands.push(id));
        }
        let (start, key) = (self.start(), self.word().map_err(|_| self.unexpected("an operand"))?);
        if self.eat("=") {
            return self.setting(op, key, parts);
        }
        self.offset = start;
        let name = match op {
            "stablehlo.compare" if parts.operands.is_empty() => "comparison_direction",
            "stablehlo.compare" => "compare_type",
            _ if key == "dense" => "value",
            _ => return Err(self.unexpected("an operand")),
        };
        self.value(false).map(|value| parts.set(name, value))
    }

    /// What follows `key =`.
    fn setting(&mut self, op: &str, key: &str, parts: &mut Parts) -> Result<()> {
        match key {
            "batching_dims" => {
                self.axis_pairs(["lhs_batching_dimensions", "rhs_batching_dimensions"], parts)?
            }
            "contracting_dims" => {
                self.axis_pairs(["lhs_contracting_dimensions", "rhs_contracting_dimensions"], parts)?
            }
            "dim_numbers" => parts.set("dimension_numbers", self.convolution_axes()?),
            "window" => self.nested(|parser| parser.each("{", "}", |parser| parser.item(op, parts)))?,
            "format" => {
                let format = self.word()?;
                let bits = format.strip_prefix('e').and_then(|bits| bits.split_once('m'));
                let Some((Ok(exponent), Ok(mantissa))) = bits.map(|(e, m)| (e.parse(), m.parse())) else {
                    bail!("expected a format such as e5m10, found {format:.30}");
                };
                parts.set("exponent_bits", Attr::integer(exponent));
                parts.set("mantissa_bits", Attr::integer(mantissa));
            }
            _ => {
                let name = attribute_name(op, key).map_or_else(|| key.to_owned().into(), Into::into);
                add_attribute(&mut parts.attributes, name, self.value(false)?);
            }
        }
        Ok(())
    }

    /// `[0, 1] x [1, 2]`.
    fn axis_pairs(&mut self, [lhs, rhs]: [&'static str; 2], parts: &mut Parts) -> Result<()> {
        parts.set(lhs, self.value(false)?);
        self.expect("x")?;
        parts.set(rhs, self.value(false)?);
        Ok(())
    }

    /// `%x [0:4, 1:9:2]`.
    fn slice(&mut self, parts: &mut Parts) -> Result<()> {
        parts.operands.push(self.operand()?);
        let ranges = self.list("[", "]", |parser| parser.range())?;
        for (position, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
            parts.set(name, Attr::integer_list(ranges.iter().map(|range| range[position] as i64)));
        }
        Ok(())
    }
}
