//! The generic form of a module, which every reader produces: named ops with attributes and regions.
//!
//! Ops have their StableHLO names, such as `stablehlo.add`. Attributes have VHLO's, which spells
//! out the fields of dimension numbers and channels as attributes of the op itself.

mod attribute;
mod dense;
mod meshes;
mod types;

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

pub use attribute::{Attr, Entry, find};
pub use dense::literal_from_raw;
use hlox_ir::Location;
pub use meshes::{device_count, transposed_positions};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
pub use types::{DYNAMIC, Quantization, Ty, Type};

/// A value's position in [`Program::types`], unique in the whole program.
pub type Id = u32;

pub struct Operation {
    /// A position in [`Program::op_names`].
    pub name: usize,
    pub operands: SmallVec<[Id; 4]>,
    pub results: Range<Id>,
    pub attributes: Vec<Entry>,
    pub regions: Vec<Block>,
    /// A position in [`Program::locations`].
    pub location: usize,
    /// The byte of the input at which the op starts.
    pub offset: usize,
}

impl Operation {
    /// Whether the op defines this symbol.
    pub fn is_named(&self, symbol: &[u8]) -> bool {
        matches!(find(&self.attributes, "sym_name"), Some(Attr::String(name) | Attr::Symbol(name)) if **name == *symbol)
    }
}

/// The one block of a region. Its last op gives the region's results.
#[derive(Default)]
pub struct Block {
    pub arguments: Range<Id>,
    pub operations: Vec<Operation>,
}

#[derive(Default)]
pub struct Program {
    pub op_names: Vec<Cow<'static, str>>,
    pub types: Vec<Ty>,
    pub locations: Vec<Location>,
    /// A module, or the ops that would stand in one.
    pub top: Vec<Operation>,
    /// What the user calls the arguments of functions.
    pub names: FxHashMap<Id, Rc<str>>,
    /// The sizes of arguments in terms of variables.
    pub size_formulas: FxHashMap<Id, Rc<[String]>>,
}

impl Program {
    pub fn name_of(&self, operation: &Operation) -> &str {
        &self.op_names[operation.name]
    }

    pub fn types_of(&self, ids: &Range<Id>) -> &[Ty] {
        &self.types[ids.start as usize..ids.end as usize]
    }

    /// Makes a new value of each type.
    pub fn define(&mut self, types: impl IntoIterator<Item = Ty>) -> Range<Id> {
        let first = self.types.len() as Id;
        self.types.extend(types);
        first..self.types.len() as Id
    }

    /// An op without operands that defines `results`, and has the place of `other`.
    pub fn op_beside(&mut self, other: &Operation, name: &'static str, results: Range<Id>) -> Operation {
        self.op_names.push(name.into());
        let (name, operands, attributes, regions) =
            (self.op_names.len() - 1, SmallVec::new(), vec![], vec![]);
        Operation {
            name,
            operands,
            results,
            attributes,
            regions,
            location: other.location,
            offset: other.offset,
        }
    }

    /// The name of each argument of the entry function, whose body is `entry`. The entry function that
    /// `jax.export` adds names none, but passes its last ones to a function among `members` that does.
    pub fn parameter_names<'a>(
        &self,
        members: impl IntoIterator<Item = &'a Operation>,
        entry: &Block,
    ) -> Vec<Option<Rc<str>>> {
        let wrapped = members.into_iter().find(|member| member.is_named(b"_wrapped_jax_export_main"));
        let inner = wrapped.and_then(|function| function.regions.first()).unwrap_or(entry).arguments.clone();
        let name = |id| {
            let inner = || inner.clone().nth_back((entry.arguments.end - 1 - id) as usize);
            self.names.get(&id).or_else(|| self.names.get(&inner()?)).cloned()
        };
        entry.arguments.clone().map(name).collect()
    }

    /// Whether JAX says that sizes must be worked out, even if those of the parameters are known.
    pub fn is_polymorphic(&self) -> bool {
        let flag =
            self.top.first().and_then(|module| find(&module.attributes, "jax.uses_shape_polymorphism"));
        // JAX leaves the flag on a module that it has specialised itself.
        let is_open = |ty: &Ty| matches!(&**ty, Type::Tensor(ty, _) if ty.dims.contains(&DYNAMIC));
        matches!(flag, Some(Attr::Bool(true)))
            && (!self.size_formulas.is_empty() || self.types.iter().any(is_open))
    }
}

/// The attributes that together are the algorithm of a product.
pub const ALGORITHM_FIELDS: [&str; 7] = [
    "lhs_precision_type",
    "rhs_precision_type",
    "accumulation_type",
    "lhs_component_count",
    "rhs_component_count",
    "num_primitive_operations",
    "allow_imprecise_accumulation",
];

/// The op whose results are its operands.
pub const IDENTITY: &str = "builtin.unrealized_conversion_cast";

/// The attribute that stands for the properties of an op whose version is not known.
pub const UNKNOWN_VERSION: &str = "<unknown version>";
