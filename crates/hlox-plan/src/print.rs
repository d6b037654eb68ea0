//! A readable dump of a plan.

use std::fmt::{self, Display, Formatter};

use crate::{
    Argument, Atom, Combiner, Expr, Index, Invocation, Kernel, Launch, Nest, Place, Program, Schedule, Step,
};

fn list<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    items.into_iter().map(show).collect::<Vec<_>>().join(", ")
}

fn plain<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    list(items, |item| item.to_string())
}

impl Display for Index {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let term = |(atom, scale): &(Atom, i64)| {
            let atom = match atom {
                Atom::Axis(axis) => format!("i{axis}"),
                Atom::Quotient(dividend, divisor) => format!("({dividend})/{divisor}"),
                Atom::Remainder(dividend, divisor) => format!("({dividend})%{divisor}"),
                Atom::Clamped { value, max, .. } => format!("clamp({value}, {max})"),
            };
            if *scale == 1 { atom } else { format!("{atom}*{scale}") }
        };
        let mut terms: Vec<_> = self.terms.iter().map(term).collect();
        if self.constant != 0 || terms.is_empty() {
            terms.push(self.constant.to_string());
        }
        f.write_str(&terms.join(" + "))
    }
}

impl Display for Nest {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let axis =
            |axis| format!("{}{}", self.extents[axis], if self.is_serial(axis) { " serial" } else { "" });
        writeln!(f, "[{}] {:?}", list(0..self.extents.len(), axis), self.mode)?;
        for (id, typed) in self.exprs.iter() {
            write!(f, "  {id}: {} = ", typed.element)?;
            match &typed.expr {
                Expr::Constant(bits) => writeln!(f, "{bits:#x}"),
                Expr::Coordinate(index) => writeln!(f, "{index}"),
                Expr::Within(index, extent) => writeln!(f, "{index} in 0..{extent}"),
                Expr::Load(buffer, offset) | Expr::Previous(buffer, offset) => {
                    writeln!(f, "{buffer}[{offset}]")
                }
                Expr::Apply(op, operands) => writeln!(f, "{} {}", op.op().name(), plain(operands)),
                Expr::Accumulated(number) => writeln!(f, "accumulator {number}"),
            }?;
        }
        for reduction in &self.reductions {
            let combiner = match &reduction.combiner {
                Combiner::Region(region) => list(region.nodes(), |node| node.op.name().into()),
                other => format!("{other:?}"),
            };
            writeln!(
                f,
                "  reduce {} from {} by {combiner}",
                plain(&reduction.inputs),
                plain(&reduction.initial)
            )?;
        }
        self.stores
            .iter()
            .try_for_each(|store| writeln!(f, "  {}[{}] = {}", store.buffer, store.offset, store.value))
    }
}

impl Display for Kernel {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.schedule {
            Schedule::Product(product) => write!(f, "{product:?} "),
            other => write!(f, "{other:?} "),
        }?;
        self.tiling.iter().try_for_each(|tiling| write!(f, "i{} by {} ", tiling.axis, tiling.size))?;
        self.nest.fmt(f)
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Place::Parameter(number) => write!(f, "p{number}"),
            Place::Result(number) => write!(f, "r{number}"),
            Place::Constant(number) => write!(f, "c{number}"),
            Place::Arena(offset) => write!(f, "@{offset}"),
            Place::Scalar(number) => write!(f, "s{number}"),
        }
    }
}

impl Display for Launch {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let argument = |argument: &Argument| match argument {
            Argument::Whole(place) => place.to_string(),
            Argument::Partial(place, _) => format!("part of {place}"),
            Argument::Scratch { offset, .. } => format!("scratch {offset}"),
        };
        if self.tasks() > 1 {
            write!(f, "{} {} of ", self.tasks(), if self.is_parallel { "tasks" } else { "tiles" })?;
        }
        f.write_str(&list(&self.calls, |call| {
            format!("kernel{}({})", call.kernel, list(&call.arguments, argument))
        }))
    }
}

impl Display for Invocation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "procedure{}({})", self.procedure, plain(&self.parameters))
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (number, kernel) in self.kernels.iter().enumerate() {
            writeln!(f, "kernel{number}: {kernel}")?;
        }
        for (number, procedure) in self.procedures.iter().enumerate() {
            writeln!(f, "procedure{number}: arena of {} bytes", procedure.arena_bytes)?;
            for step in &procedure.steps {
                match step {
                    Step::Launch(launch) => writeln!(f, "  {launch}"),
                    Step::Host { call, inputs, outputs } => {
                        writeln!(
                            f,
                            "  {}({}) -> {}",
                            self.host_calls[*call].op.name(),
                            plain(inputs),
                            plain(outputs)
                        )
                    }
                    Step::While { condition, body, .. } => {
                        writeln!(f, "  while procedure{} do {body}", condition.procedure)
                    }
                    Step::Case { index, branches } => {
                        writeln!(f, "  case {index}: {} -> {}", plain(branches), plain(&branches[0].results))
                    }
                    Step::Map { callee, count, .. } => {
                        writeln!(f, "  {count} chunks of {callee} -> {}", plain(&callee.results))
                    }
                    Step::Call(callee) => writeln!(f, "  {callee} -> {}", plain(&callee.results)),
                }?;
            }
            for (parameter, source) in procedure.trades() {
                writeln!(f, "  p{parameter} takes over p{source}")?;
            }
        }
        Ok(())
    }
}
