//! Spells the path to each leaf of an exported function's arguments, as JAX does.

use super::flatbuffer::Table;
use crate::error::{Result, bail, ensure};
use crate::limits::{Fuel, MAX_NESTING};

// The fields of a node, and its kinds that matter.
const KIND: usize = 0;
const CHILDREN: usize = 1;
const KEYS: usize = 2;
const LEAF: u8 = 0;

/// A leaf such as `['dense'][0]` of the argument `args[1]`, or of a keyword.
pub struct Path {
    pub argument: String,
    pub within: String,
}

struct Walk<'f> {
    paths: Vec<Path>,
    fuel: &'f mut Fuel,
}

/// The tree is a pair of the positional and the keyword arguments.
pub fn leaf_paths(tree: Table, fuel: &mut Fuel) -> Result<Vec<Path>> {
    let [positional, keywords] = tree.tables(CHILDREN)?[..] else {
        bail!("the arguments are not a pair of a tuple and a dictionary");
    };
    let mut walk = Walk { paths: Vec::new(), fuel };
    for (position, argument) in positional.tables(CHILDREN)?.into_iter().enumerate() {
        walk.visit(argument, &format!("args[{position}]"), "", 0)?;
    }
    for (argument, keyword) in keywords.tables(CHILDREN)?.into_iter().zip(keywords.strings(KEYS)?) {
        walk.visit(argument, &String::from_utf8_lossy(keyword), "", 0)?;
    }
    Ok(walk.paths)
}

impl Walk<'_> {
    fn visit(&mut self, node: Table, argument: &str, within: &str, depth: usize) -> Result<()> {
        ensure!(depth < MAX_NESTING, "the arguments nest deeper than the limit of {MAX_NESTING}");
        let keys = node.strings(KEYS)?;
        self.fuel.spend(64 + argument.len() + within.len() + keys.len())?;
        if node.byte(KIND)? == LEAF {
            self.paths.push(Path { argument: argument.into(), within: within.into() });
        }
        for (position, child) in node.tables(CHILDREN)?.into_iter().enumerate() {
            let within = match keys.get(position) {
                Some(key) => format!("{within}['{}']", String::from_utf8_lossy(key)),
                None => format!("{within}[{position}]"),
            };
            self.visit(child, argument, &within, depth + 1)?;
        }
        Ok(())
    }
}
