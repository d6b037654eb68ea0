//! Loops, branches and calls.

use super::{Expr, Graph};
use crate::ir::{Op, Region, ShapeError};
use crate::{ElementType, Error, Module};

impl Graph {
    /// Runs `body` on the carries for as long as `condition` gives a true scalar, and gives the last
    /// carries. The closures build graphs of their own, so all that they need must be a carry.
    ///
    /// ```
    /// let graph = hlox::Graph::new("first_power_past_1000");
    /// let [power] = graph.while_loop([graph.scalar(1)], |[x]| x.le(1000), |[x]| [x * 3]);
    /// let program = hlox::Compiler::new().compile(&graph.finish(&[power])?)?;
    /// assert_eq!(program.run(&[] as &[hlox::Tensor])?[0].elements::<i32>()?, [2187]);
    /// # Ok::<(), hlox::Error>(())
    /// ```
    #[track_caller]
    pub fn while_loop<const N: usize>(
        &self,
        carries: [Expr; N],
        condition: impl for<'a> FnOnce([Expr<'a>; N]) -> Expr<'a>,
        body: impl for<'a> FnOnce([Expr<'a>; N]) -> [Expr<'a>; N],
    ) -> [Expr<'_>; N] {
        let regions = self.region(carries, |carries| [condition(carries)]).zip(self.region(carries, body));
        self.several(&carries, |tape, carries| {
            let (condition, body) = regions.expect("there was no mistake");
            tape.add(Op::While { condition, body }, carries)
        })
    }

    /// Runs one of two branches on `operands`, by the scalar `condition`. They are built as the body
    /// of [`Self::while_loop`] is.
    #[track_caller]
    pub fn branch<const N: usize, const M: usize>(
        &self,
        condition: Expr,
        operands: [Expr; N],
        on_true: impl for<'a> FnOnce([Expr<'a>; N]) -> [Expr<'a>; M],
        on_false: impl for<'a> FnOnce([Expr<'a>; N]) -> [Expr<'a>; M],
    ) -> [Expr<'_>; M] {
        let regions = self.region(operands, on_false).zip(self.region(operands, on_true));
        let index = condition.ne(false).convert(ElementType::I32);
        self.several(&[&[index], &operands[..]].concat(), |tape, operands| {
            tape.add(Op::Case(<[_; 2]>::from(regions.expect("there was no mistake")).into()), operands)
        })
    }

    /// Calls another program, such as one from JAX, and gives its results.
    #[track_caller]
    pub fn call(&self, module: &Module, arguments: &[Expr]) -> Result<Vec<Expr<'_>>, Error> {
        self.op(Op::Call(module.ir().main.clone()), arguments)
    }

    /// Builds a function of values like `operands`. A mistake in it becomes this graph's.
    #[track_caller]
    fn region<const N: usize, const M: usize>(
        &self,
        operands: [Expr; N],
        build: impl for<'a> FnOnce([Expr<'a>; N]) -> [Expr<'a>; M],
    ) -> Option<Region> {
        let types = self.record(&operands, |tape, ids| {
            Ok::<Vec<_>, ShapeError>(ids.iter().map(|&id| tape.ty(id)).collect())
        })?;
        let inner = Self::new("");
        let results =
            build(std::array::from_fn(|at| inner.parameter("", types[at].element, &types[at].dims)));
        let region = inner.record(&results, |tape, results| tape.region(results));
        if let Some(mistake) = inner.mistake.take() {
            self.mistake.borrow_mut().get_or_insert(mistake);
        }
        region
    }
}
