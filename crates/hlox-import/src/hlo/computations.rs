//! Reads computations and their instructions, and keeps track of the arrays that each name stands for.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Reader;
use super::attributes::Alias;
use super::shapes::Shape;
use crate::error::{Result, bail, ensure, error};
use crate::limits::check_ops;
use crate::syntax::{Attr, Block, Entry, IDENTITY, Id, Operation, Ty};

/// What an instruction gives.
#[derive(Clone)]
pub struct Value {
    pub shape: Rc<Shape>,
    /// Positions in [`Scope::arrays`].
    pub arrays: Range<usize>,
    /// Whether it is the start of an asynchronous op. Its arrays are then those that the end gives.
    pub is_pending: bool,
}

pub struct Instruction<'a> {
    pub opcode: &'a str,
    pub shape: Rc<Shape>,
    pub operands: Vec<Value>,
    pub attributes: Vec<Entry>,
    pub aliases: Vec<Alias>,
    /// What the user calls it.
    pub op_name: Option<String>,
}

/// The types of a computation that has been read, with tuples flattened.
#[derive(Clone)]
pub struct Callee {
    pub parameters: Rc<[Ty]>,
    pub results: Rc<[Ty]>,
}

struct Parameter {
    value: Value,
    name: Option<Rc<str>>,
    attributes: Vec<Entry>,
}

/// The computation that is being read, or else the last one.
#[derive(Default)]
pub struct Scope<'a> {
    pub arrays: Vec<Id>,
    pub operations: Vec<Operation>,
    values: FxHashMap<&'a str, Value>,
    parameters: BTreeMap<usize, Parameter>,
    root: Option<Value>,
}

impl Instruction<'_> {
    pub fn set(&mut self, name: &'static str, value: Attr) {
        self.attributes.push((name.into(), value));
    }

    pub fn take(&mut self, name: &str) -> Option<Attr> {
        let position = self.attributes.iter().position(|entry| entry.0 == name)?;
        Some(self.attributes.remove(position).1)
    }

    pub fn require(&mut self, name: &str) -> Result<Attr> {
        self.take(name).ok_or_else(|| error!("the attribute {name} is missing"))
    }

    pub fn set_default(&mut self, name: &'static str, default: Attr) {
        let value = self.take(name).unwrap_or(default);
        self.set(name, value);
    }
}

/// The function of a computation. No name in the text can make it `main`.
fn symbol(name: &str) -> Attr {
    Attr::Symbol([b"%", name.as_bytes()].concat().into())
}

impl<'a> Reader<'a> {
    /// The function of the computation whose name is at `start`.
    pub(super) fn symbol(&mut self, start: usize, name: &str) -> Result<Attr> {
        if !self.callees.contains_key(name) {
            self.input.offset = start;
            bail!("no computation called {name:.60} comes before this");
        }
        Ok(symbol(name))
    }

    pub(super) fn callee(&self, symbol: &Attr) -> Result<Callee> {
        Ok(self.callees[&symbol.as_str()?[1..]].clone())
    }

    /// `name (parameters) -> shape { instructions }`, where the signature is optional and adds nothing.
    pub(super) fn computation(&mut self) -> Result<Operation> {
        let (start, name) = (self.input.start(), self.input.identifier()?);
        if self.input.peek() == b'(' {
            self.input.bracketed()?;
            self.input.expect("->")?;
            self.input.shape()?;
        }
        self.scope = Scope::default();
        self.instructions()?;
        while self.input.eat(",") {
            self.input.key().and_then(|_| self.input.skip_value())?;
        }
        self.move_to(start);
        let function = self.function(name);
        function.map_err(|error| error.at(self.lines.location(start)))
    }

    fn instructions(&mut self) -> Result<()> {
        self.input.expect("{")?;
        let mut last = None;
        while !self.input.eat("}") {
            let is_root = self.input.keyword("ROOT");
            ensure!(!is_root || self.scope.root.is_none(), "the computation has a second ROOT");
            let (start, name) = (self.input.start(), self.input.identifier()?);
            check_ops(self.program.locations.len())?;
            self.move_to(start);
            let value = self.instruction(name)?;
            if self.scope.values.insert(name, value.clone()).is_some() {
                return Err(error!("{name:.60} is defined twice").at(self.lines.location(start)));
            }
            *if is_root { &mut self.scope.root } else { &mut last } = Some(value);
        }
        self.scope.root = self.scope.root.take().or(last);
        Ok(())
    }

    fn function(&mut self, name: &'a str) -> Result<Operation> {
        let Some(root) = self.scope.root.clone() else { bail!("the computation has no instruction") };
        if let Some((missing, _)) =
            self.scope.parameters.keys().enumerate().find(|(number, key)| number != *key)
        {
            bail!("parameter {missing} is missing");
        }
        let parameters: Vec<_> =
            self.scope.parameters.values().map(|parameter| parameter.value.clone()).collect();
        let types: Rc<[Ty]> = parameters.iter().flat_map(|value| value.shape.types()).collect();
        let arguments = self.program.define(types.iter().cloned());

        // Parameters may stand anywhere, but the arguments of a block are numbered in a row.
        let (mut operations, mut unused) = (Vec::new(), arguments.clone());
        for value in parameters.iter().filter(|value| !value.arrays.is_empty()) {
            let operands: Vec<_> = unused.by_ref().take(value.arrays.len()).collect();
            let first = self.scope.arrays[value.arrays.start];
            let results = first..first + operands.len() as Id;
            operations.push(Operation { results, ..self.op(IDENTITY.into(), &operands, Vec::new(), []) });
        }
        operations.append(&mut self.scope.operations);
        let results = self.arrays_of(std::slice::from_ref(&root))?;
        operations.push(self.op("func.return".into(), &results, Vec::new(), []));

        let callee = Callee { parameters: types, results: root.shape.types().into() };
        ensure!(self.callees.insert(name, callee).is_none(), "{name:.60} is defined twice");
        let mut function = self.op("func.func".into(), &[], vec![("sym_name".into(), symbol(name))], []);
        function.regions.push(Block { arguments, operations });
        Ok(function)
    }

    /// Makes the function of the last computation the entry point.
    pub(super) fn entry(&mut self, mut function: Operation, aliases: &[Alias]) -> Result<Operation> {
        let (mut lists, mut firsts) = (Vec::new(), Vec::new());
        for parameter in self.scope.parameters.values() {
            firsts.push(lists.len());
            if let Shape::Array(_) = *parameter.value.shape {
                let id = function.regions[0].arguments.start + lists.len() as Id;
                self.program.names.extend(parameter.name.clone().map(|name| (id, name)));
                lists.push(parameter.attributes.clone());
            } else {
                lists.resize(lists.len() + parameter.value.arrays.len(), Vec::new());
            }
        }
        for alias in aliases {
            let (Some(parameter), Some(root)) = (self.scope.parameters.get(&alias.operand), &self.scope.root)
            else {
                bail!("there is no parameter {} to alias", alias.operand);
            };
            let (_, given) = parameter.value.shape.member(&alias.within)?;
            let mut heirs =
                alias.result.as_ref().map(|path| root.shape.member(path)).transpose()?.map(|heirs| heirs.1);
            self.fuel.spend(given.len())?;
            for array in given {
                lists[firsts[alias.operand] + array].push(match heirs.as_mut().and_then(Range::next) {
                    Some(heir) => ("tf.aliasing_output".into(), Attr::integer(heir as i64)),
                    None => ("jax.buffer_donor".into(), Attr::Bool(true)),
                });
            }
        }
        let lists = Attr::List(lists.into_iter().map(|list| Attr::Dictionary(list.into())).collect());
        function.attributes =
            vec![("sym_name".into(), Attr::Symbol(b"main"[..].into())), ("arg_attrs".into(), lists)];
        Ok(function)
    }

    /// What follows the name: `= shape opcode(operands), attributes`.
    fn instruction(&mut self, name: &str) -> Result<Value> {
        self.input.expect("=")?;
        let (shape, opcode) = (self.input.shape()?, self.input.name("")?);
        let (operands, attributes, aliases) = (Vec::new(), Vec::new(), Vec::new());
        let mut instruction = Instruction { opcode, shape, operands, attributes, aliases, op_name: None };
        let (mut number, mut constants) = (0, Vec::new());
        let mut read = || {
            self.input.expect("(")?;
            match opcode {
                "parameter" => number = self.input.size()?,
                "constant" => self.input.constants(&instruction.shape, &mut constants)?,
                _ => instruction.operands = self.operands()?,
            }
            self.input.expect(")")?;
            while self.input.eat(",") {
                self.attribute(&mut instruction)?;
            }
            Ok(())
        };
        read().map_err(|error: crate::ImportError| error.within(opcode))?;
        let value = match opcode {
            "parameter" => self.parameter(name, number, instruction),
            "constant" => Ok(self.constant(constants, instruction)),
            _ => self.translate(instruction),
        };
        value.map_err(|error| error.within(opcode).at(self.lines.location(self.offset)))
    }

    /// Names, each perhaps after its shape, up to a closing bracket.
    fn operands(&mut self) -> Result<Vec<Value>> {
        let mut operands = Vec::new();
        while self.input.peek() != b')' && (operands.is_empty() || self.input.eat(",")) {
            if self.input.peek() == b'(' || self.input.at_array_shape() {
                self.input.shape()?;
            }
            let (start, name) = (self.input.start(), self.input.identifier()?);
            let Some(value) = self.scope.values.get(name) else {
                self.input.offset = start;
                bail!("{name:.60} is not defined");
            };
            operands.push(value.clone());
        }
        Ok(operands)
    }

    fn parameter(&mut self, name: &str, number: usize, instruction: Instruction) -> Result<Value> {
        let Instruction { shape, attributes, op_name, .. } = instruction;
        let ids = self.program.define(shape.types());
        let value = self.value(shape, ids);
        // XLA adds a number to every name, and makes one up for a parameter that has none.
        let own = name
            .rsplit_once('.')
            .filter(|(_, suffix)| suffix.parse::<u32>().is_ok())
            .map_or(name, |(own, _)| own);
        let name =
            Some(op_name.as_deref().unwrap_or(own)).filter(|name| !name.starts_with("Arg_")).map(Into::into);
        let earlier =
            self.scope.parameters.insert(number, Parameter { value: value.clone(), name, attributes });
        ensure!(earlier.is_none(), "parameter {number} is defined twice");
        Ok(value)
    }

    pub(super) fn value(&mut self, shape: Rc<Shape>, ids: impl IntoIterator<Item = Id>) -> Value {
        let start = self.scope.arrays.len();
        self.scope.arrays.extend(ids);
        Value { shape, arrays: start..self.scope.arrays.len(), is_pending: false }
    }

    pub(super) fn arrays_of(&mut self, values: &[Value]) -> Result<Vec<Id>> {
        ensure!(values.iter().all(|value| !value.is_pending), "only its end may use an asynchronous start");
        self.fuel.spend(values.iter().map(|value| value.arrays.len()).sum())?;
        Ok(values.iter().flat_map(|value| &self.scope.arrays[value.arrays.clone()]).copied().collect())
    }

    /// Adds an op to the computation, and returns its results.
    pub(super) fn push(&mut self, operation: Operation) -> Range<Id> {
        let results = operation.results.clone();
        self.scope.operations.push(operation);
        results
    }
}
