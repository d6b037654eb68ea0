//! Decodes Shardy's attributes into their spelling in text, which is all that is kept of them.

use super::Reader;
use super::cursor::Cursor;
use crate::error::Result;
use crate::syntax::Attr;

const SHARDING: &str = "#sdy.sharding";
/// Of the reductions that can be pending. A sum has an attribute of its own.
const MAXIMUM: i64 = 1;

impl<'a> Reader<'a> {
    pub(super) fn shardy_attribute(&mut self, entry: &mut Cursor<'a>) -> Result<Attr> {
        let spelling = match entry.unsigned()? {
            0 => format!("#sdy<manual_axes{{{}}}>", self.spelt_list(entry)?),
            1 => format!("{}={}", self.axis_name(entry)?, entry.signed()?),
            2 => match (self.spelt_list(entry)?, entry.list::<_, Vec<_>>(|entry| entry.signed())?) {
                (axes, ids) if ids.is_empty() => format!("#sdy.mesh<[{axes}]>"),
                (axes, ids) => format!("#sdy.mesh<[{axes}], device_ids={ids:?}>"),
            },
            3 => format!(":({}){}", entry.signed()?, entry.signed()?),
            4 => match (self.axis_name(entry)?, self.optional_attribute(entry)?) {
                (name, Attr::Opaque(part)) => format!("{name}{part}"),
                (name, _) => name,
            },
            5 => match (self.spelt_list(entry)?, entry.byte()? != 0) {
                (axes, true) => format!("{{{axes}}}"),
                (axes, false) if axes.is_empty() => "{?}".into(),
                (axes, false) => format!("{{{axes}, ?}}"),
            },
            6 => self.sharding(entry, &["replicated"])?,
            15 => self.sharding(entry, &["replicated", "unreduced"])?,
            17 => {
                let spelling = self.sharding(entry, &["replicated", "unreduced"])?;
                let reduction = if entry.signed()? == MAXIMUM { "max" } else { "min" };
                spelling.replace(", unreduced={", &format!(", unreduced={reduction}{{"))
            }
            7 | 16 => format!("#sdy.sharding_per_value<[{}]>", self.spelt_list(entry)?.replace(SHARDING, "")),
            // Axis lists and propagation rules: advice to a partitioner.
            _ => return Ok(Attr::Absent),
        };
        self.spend(entry, spelling.len())?;
        Ok(Attr::Opaque(spelling.into()))
    }

    fn axis_name(&mut self, entry: &mut Cursor<'a>) -> Result<String> {
        Ok(Attr::String(self.string(entry)?.into()).to_string())
    }

    fn spelt_list(&mut self, entry: &mut Cursor<'a>) -> Result<String> {
        let items: Vec<_> = entry.list(|entry| {
            let item = self.attribute(entry)?.to_string();
            self.spend(entry, item.len()).map(|()| item)
        })?;
        Ok(items.join(", "))
    }

    fn sharding(&mut self, entry: &mut Cursor<'a>, axis_sets: &[&str]) -> Result<String> {
        let mesh = self.attribute(entry)?.to_string().replace("#sdy.", "").replace("@\"", "@");
        let mut spelling =
            format!("{SHARDING}<{}, [{}]", mesh.trim_end_matches('"'), self.spelt_list(entry)?);
        for set in axis_sets {
            let axes = self.spelt_list(entry)?;
            if !axes.is_empty() {
                spelling += &format!(", {set}={{{axes}}}");
            }
        }
        Ok(spelling + ">")
    }
}
