//! A readable list of a program's steps.

use std::fmt::{self, Display, Formatter};

use crate::{Launch, Node, Program, Step};

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "steps: arena of {} bytes", self.arena_bytes)?;
        self.list(f, &self.steps, 1)
    }
}

impl Program {
    fn list(&self, f: &mut Formatter<'_>, nodes: &[Node], depth: usize) -> fmt::Result {
        for (number, Node { step, after }) in nodes.iter().enumerate() {
            write!(f, "{:1$}{number} after {after:?}: ", "", 2 * depth)?;
            let nested: Vec<_> = match step {
                &Step::Launch(Launch { kernel, blocks, instances, .. }) => {
                    let kernel = &self.kernels[kernel];
                    write!(f, "{}, {instances} x {blocks} x {} threads", kernel.name, kernel.threads)?;
                    write!(f, ", {} bytes shared", kernel.shared_bytes).map(|()| Vec::new())
                }
                Step::Call { call, .. } => f.write_str(self.calls[*call].op.name()).map(|()| Vec::new()),
                Step::Repeat { count, body } => write!(f, "repeat {count}").map(|()| vec![body]),
                Step::While { condition, body, .. } => f.write_str("while").map(|()| vec![condition, body]),
                Step::Case { branches, .. } => f.write_str("case").map(|()| branches.iter().collect()),
            }?;
            writeln!(f)?;
            nested.into_iter().try_for_each(|nodes| self.list(f, nodes, depth + 1))?;
        }
        Ok(())
    }
}
