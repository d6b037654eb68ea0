//! Builds a module op by op.

mod control;
mod elementwise;
mod products;
mod reductions;
mod shapes;
mod tape;

use std::cell::RefCell;
use std::{fmt, ptr};

pub use elementwise::Operand;
use tape::{Id, Step, Tape};

use crate::ir::{self, Location, Op, ShapeError};
use crate::{Element, ElementType, Error, Module, TensorType, TensorView};

/// A program under construction.
///
/// Its values are [`Expr`]s, which have operators and a method for each common op. Operands broadcast
/// as in NumPy, but no element type is ever converted unasked. No op returns an error: the first
/// mistake is kept, with the line of Rust that made it, and [`Graph::finish`] returns it.
///
/// ```
/// use hlox::ElementType::F32;
/// use hlox::{Compiler, Graph, TensorView};
///
/// let graph = Graph::new("layer");
/// let x = graph.parameter("x", F32, &[1, 2]);
/// let weights = graph.constant(&[2, 2], &[1.0f32, -1.0, 2.0, -2.0]);
/// let y = (x.matmul(weights) + 0.5).maximum(0.0);
/// let layer = Compiler::new().compile(&graph.finish(&[y])?)?;
///
/// let results = layer.run(&[TensorView::new(&[1, 2], &[3.0f32, 4.0])?])?;
/// assert_eq!(results[0].elements::<f32>()?, [11.5, 0.0]);
///
/// let mistake = graph.finish(&[weights.matmul(x)]).unwrap_err().to_string();
/// assert!(mistake.contains("(tensor<2x2xf32>, tensor<1x2xf32>)"));
/// # Ok::<(), hlox::Error>(())
/// ```
pub struct Graph {
    name: String,
    tape: RefCell<Tape>,
    mistake: RefCell<Option<(Location, String)>>,
}

/// A value of a [`Graph`].
#[derive(Clone, Copy)]
#[must_use]
pub struct Expr<'g> {
    graph: &'g Graph,
    /// `None` if the op was a mistake, or followed from one.
    id: Option<Id>,
}

impl Graph {
    /// An empty program.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), tape: RefCell::default(), mistake: RefCell::default() }
    }

    /// Adds the next parameter. Errors and files of tensors know it by `name`.
    #[track_caller]
    pub fn parameter(&self, name: &str, element: ElementType, dims: &[usize]) -> Expr<'_> {
        self.one(&[], |tape, _| tape.parameter(name, TensorType::new(element, dims)))
    }

    /// A constant of shape `dims`.
    #[track_caller]
    pub fn constant<T: Element>(&self, dims: &[usize], elements: &[T]) -> Expr<'_> {
        self.one(&[], |tape, _| {
            let tensor = TensorView::new(dims, elements).map_err(|error| ShapeError(error.to_string()))?;
            tape.one(Op::Constant(tensor.to_literal()), &[])
        })
    }

    /// A constant with no axes.
    #[track_caller]
    pub fn scalar<T: Element>(&self, element: T) -> Expr<'_> {
        self.constant(&[], &[element])
    }

    /// An array whose elements are their own positions along `axis`.
    #[track_caller]
    pub fn iota(&self, element: ElementType, dims: &[usize], axis: usize) -> Expr<'_> {
        self.one(&[], |tape, _| tape.one(Op::Iota { ty: TensorType::new(element, dims), axis }, &[]))
    }

    /// Adds any op of the IR, with no broadcasting, and gives its results.
    #[track_caller]
    pub fn op(&self, op: Op, operands: &[Expr]) -> Result<Vec<Expr<'_>>, Error> {
        let results = self.record(operands, |tape, operands| tape.add(op, operands));
        self.check()
            .map(|()| results.into_iter().flatten().map(|id| Expr { graph: self, id: Some(id) }).collect())
    }

    /// Lets the result `heir` take over the memory of `parameter`, so that a call can update it in
    /// place; see [`Executable::call`](crate::Executable::call).
    #[track_caller]
    pub fn donate(&self, parameter: Expr, heir: Expr) {
        self.record(&[parameter, heir], |tape, pair| tape.donate(pair[0], pair[1]));
    }

    /// The program that returns `results`, or the first mistake in building it.
    #[track_caller]
    pub fn finish(&self, results: &[Expr]) -> Result<Module, Error> {
        let finished = self.record(results, |tape, results| {
            let (main, donations) = (tape.region(results)?, tape.donations(results)?);
            let module = ir::Module { name: self.name.clone(), main, donations };
            module.verify().map(|()| Module::with_names(module, tape.names()))
        });
        self.check().map(|()| finished.expect("there was no mistake"))
    }

    fn check(&self) -> Result<(), Error> {
        self.mistake
            .borrow()
            .clone()
            .map_or(Ok(()), |(location, message)| Err(Error::Shape { location, message }))
    }

    /// Runs `build` unless there has been a mistake, and keeps its own.
    #[track_caller]
    fn record<T>(&self, operands: &[Expr], build: impl FnOnce(&mut Tape, &[Id]) -> Step<T>) -> Option<T> {
        let (mut tape, mut mistake) = (self.tape.borrow_mut(), self.mistake.borrow_mut());
        if mistake.is_some() {
            return None;
        }
        tape.move_to(std::panic::Location::caller());
        let ids: Option<Vec<_>> =
            operands.iter().map(|operand| operand.id.filter(|_| ptr::eq(operand.graph, self))).collect();
        let foreign = || {
            ShapeError(
                "an operand belongs to another graph; a loop's body gets values only as carries".into(),
            )
        };
        let built = ids.ok_or_else(foreign).and_then(|ids| build(&mut tape, &ids));
        built.map_err(|error| *mistake = Some((tape.location.clone(), error.0))).ok()
    }

    #[track_caller]
    fn one(&self, operands: &[Expr], build: impl FnOnce(&mut Tape, &[Id]) -> Step<Id>) -> Expr<'_> {
        Expr { graph: self, id: self.record(operands, build) }
    }

    #[track_caller]
    fn several<const N: usize>(
        &self,
        operands: &[Expr],
        build: impl FnOnce(&mut Tape, &[Id]) -> Step<Vec<Id>>,
    ) -> [Expr<'_>; N] {
        let ids = self.record(operands, build);
        std::array::from_fn(|position| Expr { graph: self, id: ids.as_ref().map(|ids| ids[position]) })
    }
}

impl<'g> Expr<'g> {
    /// The shape and element type, or `None` after a mistake.
    pub fn ty(self) -> Option<TensorType> {
        self.id.map(|id| self.graph.tape.borrow().ty(id))
    }

    /// The graph that it belongs to.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    #[track_caller]
    fn map(self, build: impl FnOnce(&mut Tape, Id) -> Step<Id>) -> Self {
        self.graph.one(&[self], |tape, operands| build(tape, operands[0]))
    }

    #[track_caller]
    fn apply(self, op: Op) -> Self {
        self.map(|tape, operand| tape.one(op, &[operand]))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({})", self.name)
    }
}

impl fmt::Debug for Expr<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Expr({})", self.ty().map_or("a mistake".into(), |ty| ty.to_string()))
    }
}
