//! Prints the IR as StableHLO text that means the same.
//!
//! Each callee becomes one private function. The regions of `while` and `case` capture the values
//! that the IR passes to them.

mod attributes;
mod literal;
mod syntax;

use std::fmt::{self, Display, Formatter};

use rustc_hash::FxHashMap;

use crate::{Literal, Module, Node, Op, Region, TensorType, Value};
use syntax::{identifier, join};

/// A region that several ops share is printed in each only up to this many nodes, and is otherwise
/// called. That keeps the text linear in the size of the IR.
const MAX_REPEATED_NODES: usize = 16;

/// The alternate form, `{:#}`, gives each op's source location too.
impl Display for Module {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => writeln!(f, "module {{")?,
            name => writeln!(f, "module @{} {{", identifier(name))?,
        }
        Printer::new(f, &self.main, 1).program(&self.main, &self.donations)?;
        writeln!(f, "}}")
    }
}

/// Prints the region as `@main`, followed by its callees.
impl Display for Region {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer::new(f, self, 0).program(self, &[])
    }
}

#[derive(Clone, Copy)]
enum Name {
    Argument(usize),
    Result(usize),
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(number) => write!(f, "%arg{number}"),
            Self::Result(number) => write!(f, "%{number}"),
        }
    }
}

struct Printer<'a, 'f> {
    out: &'a mut Formatter<'f>,
    depth: usize,
    /// How many ops hold each region, by its address.
    holders: FxHashMap<usize, usize>,
    /// The private functions in order of first call, and each one's number by its address.
    callees: Vec<&'a Region>,
    callee_numbers: FxHashMap<usize, usize>,
    /// How many names of each kind the current function has used, in all its regions.
    arguments: usize,
    results: usize,
}

impl<'a, 'f> Printer<'a, 'f> {
    fn new(out: &'a mut Formatter<'f>, main: &Region, depth: usize) -> Self {
        let mut holders = FxHashMap::default();
        for region in main.reachable().flat_map(|holder| holder.nodes()).flat_map(|node| node.op.regions()) {
            *holders.entry(region.address()).or_default() += 1;
        }
        Self {
            out,
            depth,
            holders,
            callees: Vec::new(),
            callee_numbers: FxHashMap::default(),
            arguments: 0,
            results: 0,
        }
    }

    fn line(&mut self, text: fmt::Arguments) -> fmt::Result {
        writeln!(self.out, "{:indent$}{text}", "", indent = 2 * self.depth)
    }

    fn program(&mut self, main: &'a Region, donations: &[(usize, usize)]) -> fmt::Result {
        self.function("@main", main, donations)?;
        let mut number = 0;
        while let Some(&callee) = self.callees.get(number) {
            let symbol = self.symbol(callee);
            self.function(&format!("private {symbol}"), callee, &[])?;
            number += 1;
        }
        Ok(())
    }

    fn symbol(&mut self, callee: &'a Region) -> String {
        let number = *self.callee_numbers.entry(callee.address()).or_insert_with(|| {
            self.callees.push(callee);
            self.callees.len() - 1
        });
        format!("@f{number}")
    }

    fn function(&mut self, heading: &str, function: &'a Region, donations: &[(usize, usize)]) -> fmt::Result {
        (self.arguments, self.results) = (0, 0);
        let (names, mut parameters) = self.declare(function.parameter_types());
        for &(parameter, result) in donations {
            parameters[parameter] += &format!(" {{tf.aliasing_output = {result} : i32}}");
        }
        self.line(format_args!(
            "func.func {heading}({}) -> {} {{",
            join(parameters),
            result_list(function.result_types())
        ))?;
        self.depth += 1;
        let results = self.nodes(function, names)?;
        self.terminator("return", function, &results)?;
        self.depth -= 1;
        self.line(format_args!("}}"))
    }

    /// Names for new block arguments, and their declarations.
    fn declare(&mut self, types: &[TensorType]) -> (Vec<Name>, Vec<String>) {
        let first = self.arguments;
        self.arguments += types.len();
        (first..).map(Name::Argument).zip(types).map(|(name, ty)| (name, format!("{name}: {ty}"))).unzip()
    }

    /// Names for new results, and the text that binds them.
    fn bind(&mut self, count: usize) -> (Vec<Name>, String) {
        let names: Vec<_> = (self.results..self.results + count).map(Name::Result).collect();
        self.results += count;
        let binding = if count == 0 { String::new() } else { join(&names) + " = " };
        (names, binding)
    }

    /// Takes the names of the parameters, and gives those of the results.
    fn nodes(&mut self, function: &'a Region, mut names: Vec<Name>) -> Result<Vec<Name>, fmt::Error> {
        let named = |names: &[Name], values: &[Value]| {
            values.iter().map(|value| names[value.number()]).collect::<Vec<_>>()
        };
        for node in function.nodes() {
            let mut operands = named(&names, &node.operands);
            if let Op::Rng { dims, .. } = &node.op {
                let (shape, binding) = self.bind(1);
                self.line(format_args!("{binding}stablehlo.constant {}", shape_operand(dims)))?;
                operands.extend(shape);
            }
            let (results, binding) = self.bind(node.results().len());
            self.node(function, node, &binding, &operands)?;
            names.extend(results);
        }
        Ok(named(&names, function.results()))
    }

    fn terminator(&mut self, keyword: &str, function: &Region, results: &[Name]) -> fmt::Result {
        if results.is_empty() {
            return self.line(format_args!("{keyword}"));
        }
        self.line(format_args!("{keyword} {} : {}", join(results), join(function.result_types())))
    }

    fn node(&mut self, function: &Region, node: &'a Node, binding: &str, operands: &[Name]) -> fmt::Result {
        // The operands after these are captured by the regions.
        let passed = match &node.op {
            Op::While { body, .. } => body.results().len(),
            Op::Case(_) => 1,
            _ => operands.len(),
        };
        let (operands, captured) = operands.split_at(passed);
        let shape = if let Op::Rng { dims, .. } = &node.op { Some(shape_operand(dims)) } else { None };
        let types = node.operands.iter().take(passed).map(|&operand| function.ty(operand));
        let types: Vec<_> = types.chain(shape.iter().map(Literal::ty)).collect();
        let signature = signature(types.iter().copied(), node.results().map(|result| function.ty(result)));
        let annotations = attributes::annotations(&node.annotations);
        let place = node.location.position().filter(|_| self.out.alternate());
        let place = place.map_or(String::new(), |(file, line, column)| {
            format!(" loc({}:{line}:{column})", syntax::quoted(file.as_bytes()))
        });
        if let Op::Constant(literal) = &node.op {
            return self.line(format_args!(
                "{binding}stablehlo.constant{} {literal}{place}",
                dictionary(&annotations)
            ));
        }
        if let Op::Call(callee) = &node.op {
            let symbol = self.symbol(callee);
            return self.line(format_args!(
                "{binding}func.call {symbol}({}){} : {signature}{place}",
                join(operands),
                dictionary(&annotations)
            ));
        }
        if let Some(head) = syntax::head(&node.op, &join(operands)) {
            let types = syntax::types(&node.op, &types, function.ty(node.result(0))).unwrap_or(signature);
            return self.line(format_args!("{binding}{head}{} : {types}{place}", dictionary(&annotations)));
        }
        let mut attributes = attributes::generic(&node.op, &types);
        let mut regions = node.op.regions();
        if matches!(node.op, Op::CustomCall(_)) && !regions.is_empty() {
            attributes.push(format!(
                "called_computations = [{}]",
                join(regions.drain(..).map(|region| self.symbol(region)))
            ));
        }
        attributes.extend(annotations);
        let head = format!("{binding}\"{}\"({})", syntax::name(&node.op), join(operands));
        self.generic(&head, &regions, captured, &format!("{} : {signature}{place}", dictionary(&attributes)))
    }

    fn generic(&mut self, head: &str, regions: &[&'a Region], captured: &[Name], tail: &str) -> fmt::Result {
        let Some((first, others)) = regions.split_first() else {
            return self.line(format_args!("{head}{tail}"));
        };
        self.line(format_args!("{head} ({{"))?;
        self.region(first, captured)?;
        for region in others {
            self.line(format_args!("}}, {{"))?;
            self.region(region, captured)?;
        }
        self.line(format_args!("}}){tail}"))
    }

    /// The last parameters are the `captured` values.
    fn region(&mut self, region: &'a Region, captured: &[Name]) -> fmt::Result {
        let types = region.parameter_types();
        let (mut names, declarations) = self.declare(&types[..types.len() - captured.len()]);
        if !names.is_empty() {
            self.line(format_args!("^bb0({}):", join(declarations)))?;
        }
        names.extend(captured);
        self.depth += 1;
        let results = if self.is_outlined(region) {
            let ((results, binding), symbol) = (self.bind(region.results().len()), self.symbol(region));
            let signature = signature(types.iter(), region.result_types());
            self.line(format_args!("{binding}func.call {symbol}({}) : {signature}", join(names)))?;
            results
        } else {
            self.nodes(region, names)?
        };
        self.terminator("stablehlo.return", region, &results)?;
        self.depth -= 1;
        Ok(())
    }

    fn is_outlined(&self, region: &Region) -> bool {
        let nodes = region.nodes();
        self.holders[&region.address()] > 1
            && (nodes.len() > MAX_REPEATED_NODES || nodes.iter().any(|node| !node.op.regions().is_empty()))
    }
}

/// StableHLO's `rng` takes its result's shape as a last operand.
fn shape_operand(dims: &[usize]) -> Literal {
    Literal::from_slice(&[dims.len()], &dims.iter().map(|&size| size as i64).collect::<Vec<_>>())
}

fn dictionary(entries: &[String]) -> String {
    if entries.is_empty() { String::new() } else { format!(" {{{}}}", join(entries)) }
}

fn result_list<'a>(types: impl ExactSizeIterator<Item = &'a TensorType>) -> String {
    if types.len() == 1 { join(types) } else { format!("({})", join(types)) }
}

fn signature<'a>(
    operands: impl Iterator<Item = &'a TensorType>,
    results: impl ExactSizeIterator<Item = &'a TensorType>,
) -> String {
    format!("({}) -> {}", join(operands), result_list(results))
}
