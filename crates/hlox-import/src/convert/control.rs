//! Loops, branches, calls and tuples.

use std::ops::Range;
use std::sync::Arc;

use hlox_ir::{ElementType, Op, TensorType, UnaryOp, Value, Values};

use super::build::Build;
use super::regions::passed;
use super::{Importer, Site, devices};
use crate::error::{Result, bail, ensure};
use crate::syntax::{Attr, Block, Ty, Type};

pub fn while_loop<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let blocks @ [condition, body] = site.regions()?;
    let (captures, carries) = (importer.captures(blocks, false), importer.types_of(&site.operands));
    let condition = importer.region(condition, carries.clone(), &captures)?;
    let body = importer.region(body, carries, &captures)?;
    let operands: Values = site.operands.iter().copied().chain(passed(&captures)).collect();
    importer.emit(site, Op::While { condition, body }, &operands)
}

fn branch<'p>(
    importer: &mut Importer<'p>,
    site: &Site<'p>,
    index: Value,
    blocks: impl IntoIterator<Item = &'p Block>,
) -> Result<Values> {
    let captures = importer.captures(&site.operation.regions, false);
    let branches = blocks.into_iter().map(|block| importer.region(block, Vec::new(), &captures));
    let op = Op::Case(branches.collect::<Result<_>>()?);
    importer.emit(site, op, &[index].into_iter().chain(passed(&captures)).collect::<Values>())
}

pub fn case<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let [index] = site.exactly()?;
    // The versions of an exported function for other platforms need not make sense here.
    let known = importer.specializing.then(|| importer.known(index)).flatten();
    if let Some(known) = known.filter(|known| *known.ty() == TensorType::scalar(ElementType::I32))
        && let blocks @ [.., last] = &site.operation.regions[..]
    {
        let chosen = usize::try_from(known.get(0).to_i128()).ok().and_then(|index| blocks.get(index));
        return importer.nested(|importer| importer.inline(chosen.unwrap_or(last), &[]));
    }
    branch(importer, site, index, &site.operation.regions)
}

pub fn if_else<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let ([condition], [on_true, on_false]) = (site.exactly()?, site.regions()?);
    let builder = &mut importer.scope.builder;
    ensure!(
        *builder.ty(condition) == TensorType::scalar(ElementType::Bool),
        "the condition must be a tensor<i1>"
    );
    let index = builder.convert(condition, ElementType::I32)?;
    branch(importer, site, index, [on_false, on_true])
}

pub fn call<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let callee = site.get("callee", Attr::as_bytes)?;
    match devices::manual_call(importer, callee, &site.operands)? {
        Some(results) => Ok(results),
        None => importer.call(callee, &site.operands, site.annotations()),
    }
}

pub fn composite<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let (name, decomposition) = (site.get("name", Ok)?, site.get("decomposition", Attr::as_bytes)?);
    let version = site.optional("version", Attr::as_integer)?.unwrap_or(0);
    ensure!(i32::try_from(version).is_ok(), "the version {version} does not fit 32 bits");
    let attributes =
        site.optional("composite_attributes", Ok)?.cloned().unwrap_or_else(|| Attr::dictionary([]));
    match name.as_str()? {
        "chlo.top_k" => {
            importer.emit(site, Op::TopK { k: attributes.field("k")?.as_size()? }, &site.operands)
        }
        "chlo.erf" => importer.emit(site, Op::Unary(UnaryOp::Erf), &site.operands),
        _ => {
            let mut notes = site.unread();
            notes.insert("composite.name".into(), name.to_string());
            notes.insert("composite.version".into(), Attr::Integer(version, ElementType::I32).to_string());
            notes.insert("composite.attributes".into(), attributes.to_string());
            importer.call(decomposition, &site.operands, Some(Arc::new(notes)))
        }
    }
}

/// Runs the op's region at once, on its operands. A future then simply holds the results.
pub fn in_place<'p>(importer: &mut Importer<'p>, site: &Site<'p>) -> Result<Values> {
    let [body] = site.regions()?;
    importer.nested(|importer| importer.inline(body, &site.operands))
}

/// Where the leaves of the member at `path` lie among the leaves of `types`.
pub fn leaves_at(types: &[Ty], path: &[usize]) -> Result<Range<usize>> {
    let count = |types: &[Ty]| types.iter().map(|ty| ty.leaf_count()).sum::<usize>();
    let Some((&index, rest)) = path.split_first() else { return Ok(0..count(types)) };
    let inner = match types.get(index).map(|ty| &**ty) {
        Some(Type::Tuple(members)) => leaves_at(members, rest)?,
        Some(_) if rest.is_empty() => 0..1,
        _ => bail!("there is no tuple member {path:?}"),
    };
    let before = count(&types[..index]);
    Ok(before + inner.start..before + inner.end)
}

impl Importer<'_> {
    pub(super) fn declared_operands(&self, site: &Site) -> Vec<Ty> {
        site.operation.operands.iter().map(|&id| self.program.types[id as usize].clone()).collect()
    }
}

pub fn get_tuple_element(importer: &mut Importer, site: &Site) -> Result<Values> {
    Ok(site.operands[leaves_at(&importer.declared_operands(site), &[0, site.size("index")?])?].into())
}
