//! Reads shapes with their layouts, and the constants that fill them.

use std::ops::Range;
use std::rc::Rc;

use hlox_ir::{Dims, ElementType, Literal};

use crate::error::{Result, bail, ensure};
use crate::limits::MAX_NESTING;
use crate::syntax::{DYNAMIC, Ty, Type};
use crate::text::{Scanner, element_named};

pub enum Shape {
    Array(Array),
    /// Each member, with where its arrays lie among the tuple's.
    Tuple(Vec<(Rc<Shape>, Range<usize>)>),
}

pub struct Array {
    pub ty: Ty,
    /// The axes from minor to major.
    pub layout: Dims,
    pub is_tiled: bool,
}

impl Shape {
    pub fn array_count(&self) -> usize {
        match self {
            Self::Array(_) => 1,
            Self::Tuple(members) => members.last().map_or(0, |(_, arrays)| arrays.end),
        }
    }

    /// What is left when tuples are flattened.
    pub fn arrays(&self) -> Vec<&Array> {
        match self {
            Self::Array(array) => vec![array],
            Self::Tuple(members) => members.iter().flat_map(|(member, _)| member.arrays()).collect(),
        }
    }

    pub fn types(&self) -> Vec<Ty> {
        self.arrays().into_iter().map(|array| array.ty.clone()).collect()
    }

    /// The member at `path`, and where its arrays lie.
    pub fn member(&self, path: &[usize]) -> Result<(&Shape, Range<usize>)> {
        path.iter().try_fold((self, 0..self.array_count()), |(shape, outer), &index| match shape {
            Self::Tuple(members) if index < members.len() => {
                let (member, inner) = &members[index];
                Ok((&**member, outer.start + inner.start..outer.start + inner.end))
            }
            _ => bail!("there is no tuple member {index}"),
        })
    }
}

fn element(name: &str) -> Option<ElementType> {
    match (name, name.split_at_checked(1)?) {
        ("pred", _) => Some(ElementType::Bool),
        ("c64", _) => Some(ElementType::C64),
        ("c128", _) => Some(ElementType::C128),
        ("token", _) => Some(ElementType::Token),
        (_, ("s", bits)) => element_named(&format!("i{bits}")).filter(|element| element.is_integer()),
        (_, ("u", bits)) => element_named(&format!("ui{bits}")),
        _ => ElementType::ALL
            .iter()
            .copied()
            .find(|float| float.is_float() && float.name().eq_ignore_ascii_case(name)),
    }
}

impl Scanner<'_> {
    /// Whether an array's shape is next, rather than a name or a number.
    pub(super) fn at_array_shape(&mut self) -> bool {
        self.peek().is_ascii_lowercase()
            && self.rest().iter().find(|byte| !byte.is_ascii_alphanumeric()) == Some(&b'[')
    }

    pub(super) fn shape(&mut self) -> Result<Rc<Shape>> {
        self.shape_within(0)
    }

    fn shape_within(&mut self, depth: usize) -> Result<Rc<Shape>> {
        ensure!(depth < MAX_NESTING, "nesting is deeper than the limit of {MAX_NESTING}");
        if self.peek() != b'(' {
            return Ok(Rc::new(Shape::Array(self.array_shape()?)));
        }
        let mut end = 0;
        let members = self.list("(", ")", |input| {
            let (member, start) = (input.shape_within(depth + 1)?, end);
            end += member.array_count();
            Ok((member, start..end))
        })?;
        Ok(Rc::new(Shape::Tuple(members)))
    }

    fn array_shape(&mut self) -> Result<Array> {
        if !self.at_array_shape() {
            return Err(self.unexpected("a shape such as f32[2,3]"));
        }
        let (start, name) = (self.offset, self.word()?);
        let Some(element) = element(name) else {
            self.offset = start;
            bail!("the element type {name:.30} is not supported");
        };
        let dims = self.list("[", "]", |input| match input.peek() {
            b'?' => input.expect("?").map(|()| DYNAMIC),
            b'<' => input.expect("<=").and_then(|()| input.size()).map(|_bound| DYNAMIC),
            _ => input.size(),
        })?;
        ensure!(element != ElementType::Token || dims.is_empty(), "a token has no axes");
        let layout = (0..dims.len()).rev().collect();
        let ty = Rc::new(Type::tensor(dims.into(), &Type::Element(element, None))?);
        let mut array = Array { ty, layout, is_tiled: false };
        // A brace after a space opens a computation or a constant.
        if matches!(self.rest(), [b'{', b'0'..=b'9' | b':' | b'}', ..]) {
            self.layout(&mut array)?;
        }
        Ok(array)
    }

    /// `{1,0}`, or with details such as tiles `{1,0:T(8,128)}`.
    fn layout(&mut self, array: &mut Array) -> Result<()> {
        let (start, spelling) = (self.start(), self.bracketed()?);
        let inner = &spelling[1..spelling.len() - 1];
        let (order, details) = inner.split_once(':').unwrap_or((inner, ""));
        let axes = order.split_terminator(',').map(|axis| axis.trim().parse().ok());
        let rank = array.layout.len();
        match axes.collect::<Option<Dims>>() {
            Some(axes) if axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis)) => {
                (array.layout, array.is_tiled) = (axes, details.contains("T("));
                Ok(())
            }
            _ => {
                self.offset = start;
                bail!("a layout must list each axis of its shape once")
            }
        }
    }

    /// Adds a constant for each array of `shape`.
    pub(super) fn constants(&mut self, shape: &Shape, constants: &mut Vec<Literal>) -> Result<()> {
        // Text from before 2019 repeats the shape.
        let is_repeated =
            self.at_array_shape() || matches!(shape, Shape::Tuple(_)) && self.at_shape_of_tuple();
        if is_repeated {
            self.shape()?;
        }
        let start = self.start();
        if self.eat("{") && self.eat("...") {
            self.offset = start;
            bail!("the elements are left out: write the text with print_large_constants");
        }
        self.offset = start;
        match shape {
            Shape::Array(array) => constants.push(self.nested_elements(array.ty.as_static()?, ["{", "}"])?),
            Shape::Tuple(members) => {
                self.expect("(")?;
                for (position, (member, _)) in members.iter().enumerate() {
                    self.expect(if position == 0 { "" } else { "," })?;
                    self.constants(member, constants)?;
                }
                self.expect(")")?;
            }
        }
        Ok(())
    }

    fn at_shape_of_tuple(&mut self) -> bool {
        let start = self.offset;
        let is_shape = self.shape().is_ok() && self.peek() == b'(';
        self.offset = start;
        is_shape
    }
}
