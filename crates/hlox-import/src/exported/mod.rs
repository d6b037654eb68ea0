//! Reads what `jax.export.Exported.serialize` writes: bytecode, inside a FlatBuffer that describes the function.
//!
//! The module's entry function takes the index of a platform if there are several, then tokens, then the
//! arguments that it uses. It is rewritten to take the tokens and all arguments, as the function did.

mod flatbuffer;
mod tree;

use std::rc::Rc;

use flatbuffer::Table;
use hlox_ir::{Dims, ElementType, Literal, Scalar};
use rustc_hash::FxHashMap;

use crate::bytecode;
use crate::error::{Result, bail, error};
use crate::limits::Fuel;
use crate::syntax::{Attr, DYNAMIC, IDENTITY, Id, Operation, Program, Ty, Type, find};

// The fields of an `Exported`.
const ARGUMENT_TREE: usize = 2;
const ARGUMENT_TYPES: usize = 3;
const PLATFORMS: usize = 9;
const MODULE: usize = 13;
const KEPT_ARGUMENTS: usize = 15;
const DISTINCT_TYPES: usize = 19;
const ARGUMENT_TYPE_INDICES: usize = 22;

// The fields of an `AbstractValue`.
const SHAPE: usize = 1;
const DTYPE: usize = 2;

/// The platforms whose version of a function is taken, best first. Failing those, it is the first.
const PREFERRED_PLATFORMS: [&[u8]; 3] = [b"hlox", b"hlox_cuda", b"cpu"];

/// A FlatBuffer has no magic number, but starts with the small offset of its root, which no text does.
pub fn is_exported(bytes: &[u8]) -> bool {
    matches!(bytes, [_, 0, 0, 0, ..]) && Table::root(bytes).is_ok_and(|root| root.has(MODULE))
}

pub fn read(bytes: &[u8], name: &str) -> Result<Program> {
    let read = || {
        let export = Table::root(bytes)?;
        let mut program = bytecode::read(export.numbers::<1>(MODULE)?.as_flattened(), name)?;
        let mut top = std::mem::take(&mut program.top);
        let mut fuel = Fuel::new((1 << 20) + 64 * bytes.len(), "arguments");
        take_all_arguments(&mut program, &mut top, export, &mut fuel)?;
        Ok(Program { top, ..program })
    };
    read().map_err(|error: crate::ImportError| error.at(name.to_owned()))
}

/// One leaf of the exported function's arguments.
struct Argument {
    ty: Ty,
    /// The size of each axis, as a formula.
    sizes: Rc<[String]>,
}

fn arguments(export: Table, fuel: &mut Fuel) -> Result<Vec<Argument>> {
    let values = if export.has(ARGUMENT_TYPE_INDICES) {
        let distinct = export.tables(DISTINCT_TYPES)?;
        let pick = |&index| distinct.get(u32::from_le_bytes(index) as usize).copied();
        let picked: Option<_> = export.numbers(ARGUMENT_TYPE_INDICES)?.iter().map(pick).collect();
        picked.ok_or_else(|| error!("an argument's type is missing"))?
    } else {
        export.tables(ARGUMENT_TYPES)?
    };
    values.into_iter().map(|value| argument(value, fuel)).collect()
}

fn argument(value: Table, fuel: &mut Fuel) -> Result<Argument> {
    let (element, key_words) = element_type(value.byte(DTYPE)?)?;
    let sizes = value.strings(SHAPE)?;
    fuel.spend(sizes.iter().map(|size| size_of::<String>() + size.len()).sum())?;
    let sizes = sizes.into_iter().map(|size| String::from_utf8_lossy(size).into_owned());
    let sizes: Rc<[String]> = sizes.chain(key_words.map(|words| words.to_string())).collect();
    let dims: Dims = sizes.iter().map(|size| size.parse().unwrap_or(DYNAMIC)).collect();
    Ok(Argument { ty: Rc::new(Type::tensor(dims, &Type::Element(element, None))?), sizes })
}

/// The element, and for a random key the number of elements that hold one.
fn element_type(code: u8) -> Result<(ElementType, Option<usize>)> {
    use ElementType::*;
    // The second `Bool` is JAX's `float0`.
    #[rustfmt::skip]
    const ELEMENTS: [ElementType; 27] = [
        Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, C64, C128, BF16, I4, U4,
        F8E4M3B11FNUZ, F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, Bool, F8E4M3, F8E3M4, F8E8M0FNU, F4E2M1FN,
    ];
    Ok(match code {
        0..27 => (ELEMENTS[usize::from(code)], None),
        27 => (U32, Some(2)),
        28 | 29 => (U32, Some(4)),
        _ => bail!("an argument has a type, number {code}, that is newer than this hlox"),
    })
}

/// The index that the entry function takes first, if it has a version for each of several platforms.
fn platform_index(export: Table) -> Result<Option<i32>> {
    let platforms = export.strings(PLATFORMS)?;
    let position = |wanted| platforms.iter().position(|&platform| platform == wanted);
    let index = PREFERRED_PLATFORMS.into_iter().find_map(position).unwrap_or(0);
    Ok((platforms.len() > 1).then_some(index as i32))
}

fn take_all_arguments(
    program: &mut Program,
    top: &mut [Operation],
    export: Table,
    fuel: &mut Fuel,
) -> Result<()> {
    let (arguments, platform) = (arguments(export, fuel)?, platform_index(export)?);
    let kept = export.numbers(KEPT_ARGUMENTS)?.iter().map(|&index| usize::from(u16::from_le_bytes(index)));
    let kept: Vec<_> = kept.collect();
    let members = top.first_mut().and_then(|module| module.regions.first_mut());
    let members = members.map_or(&mut [][..], |body| &mut body.operations);
    let Some(main) = members.iter().position(|member| member.is_named(b"main") && member.regions.len() == 1)
    else {
        bail!("the module has no function called @main");
    };
    let names = program.parameter_names(&*members, &members[main].regions[0]);
    let main = &mut members[main];

    let old = main.regions[0].arguments.clone();
    let skipped = usize::from(platform.is_some());
    let tokens = old.len().checked_sub(skipped + kept.len());
    let Some(tokens) = tokens.filter(|_| kept.iter().all(|&index| index < arguments.len())) else {
        bail!("the module does not take the arguments that the file describes");
    };
    // Where each parameter after the platform's index is found from now on.
    let moved: Vec<_> = (0..tokens).chain(kept.iter().map(|index| tokens + index)).collect();
    let token_types = program.types_of(&old)[skipped..][..tokens].to_vec();
    let new =
        program.define(token_types.into_iter().chain(arguments.iter().map(|argument| argument.ty.clone())));

    let mut known = vec![None; arguments.len()];
    kept.iter().zip(&names[skipped + tokens..]).for_each(|(&index, name)| known[index] = name.clone());
    let paths = export.table(ARGUMENT_TREE)?.map(|tree| tree::leaf_paths(tree, fuel)).transpose()?;
    let first = new.start + tokens as Id;
    program.names.extend((first..new.end).zip(complete_names(&paths.unwrap_or_default(), &known, fuel)?));
    program.size_formulas.extend((first..).zip(arguments.into_iter().map(|argument| argument.sizes)));

    move_argument_attributes(main, skipped, &moved, new.len())?;
    let first = old.start + skipped as Id;
    let operands = moved.iter().map(|&position| new.start + position as Id).collect();
    let mut prologue = vec![Operation { operands, ..program.op_beside(main, IDENTITY, first..old.end) }];
    if let Some(index) = platform {
        // It has 64 bits under `jax_enable_x64`.
        let element = program.types_of(&old)[0].as_tensor()?.element;
        let value = Literal::scalar(element, Scalar::Integer(index.into()));
        prologue.push(Operation {
            attributes: vec![("value".into(), Attr::Tensor(value.into()))],
            ..program.op_beside(main, "stablehlo.constant", old.start..first)
        });
    }
    main.regions[0].operations.splice(0..0, prologue);
    main.regions[0].arguments = new;
    Ok(())
}

fn move_argument_attributes(
    main: &mut Operation,
    skipped: usize,
    moved: &[usize],
    count: usize,
) -> Result<()> {
    let mut lists = vec![Attr::dictionary([]); count];
    let old = find(&main.attributes, "arg_attrs").map_or(Ok(&[][..]), Attr::as_list)?;
    old.iter().skip(skipped).zip(moved).for_each(|(list, &position)| lists[position] = list.clone());
    main.attributes.retain(|(name, _)| name != "arg_attrs");
    main.attributes.push(("arg_attrs".into(), Attr::List(lists.into())));
    Ok(())
}

/// The module names the leaves that it uses. Another is named by its path, under the name that the
/// module has for its argument, if there is one.
fn complete_names(paths: &[tree::Path], known: &[Option<Rc<str>>], fuel: &mut Fuel) -> Result<Vec<Rc<str>>> {
    let mut roots = FxHashMap::default();
    for (path, name) in paths.iter().zip(known) {
        roots.extend(
            name.as_ref().and_then(|name| name.split(['[', '.']).next()).map(|root| (&path.argument, root)),
        );
    }
    let mut spell = |path: &tree::Path| {
        let root = roots.get(&path.argument).copied().unwrap_or(&path.argument);
        fuel.spend(root.len()).map(|()| format!("{root}{}", path.within).into())
    };
    paths.iter().zip(known).map(|(path, name)| name.clone().map_or_else(|| spell(path), Ok)).collect()
}
