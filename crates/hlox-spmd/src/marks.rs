//! What an importer finds out about shardings. Each finding stands in the graph as a custom call.

use hlox_ir::{Attribute, CustomCall, Op, Region, TensorType};

use crate::error::{Result, ensure};
use crate::sharding::are_independent;
use crate::{Axes, Hint, Sharding};

const TARGET: &str = "hlox.mark";

pub enum Mark {
    /// Returns its operand, which should have this sharding.
    Hint(Hint),
    /// Returns its operand, which should be sharded as all others of its group are.
    Group(i64),
    /// Gives each device its part of the operand.
    Enter(Sharding),
    /// Joins the devices' parts.
    Leave(Sharding),
    /// Calls its region on each device along these axes, and along those of the calls around it.
    Manual(Axes),
}

/// The marks of one module.
pub struct Marks {
    devices: usize,
    marks: Vec<Mark>,
}

impl Marks {
    pub fn new(devices: usize) -> Self {
        Self { devices, marks: Vec::new() }
    }

    pub fn devices(&self) -> usize {
        self.devices
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// The op that applies a mark to an operand of type `ty`.
    pub fn on_array(&mut self, mark: Mark, ty: &TensorType) -> Result<Op> {
        let mut result = ty.clone();
        if let Mark::Hint(Hint { sharding, .. }) | Mark::Enter(sharding) | Mark::Leave(sharding) = &mark {
            self.check(sharding, ty)?;
            for (size, tiles) in result.dims.iter_mut().zip(sharding.tiles(ty.rank())) {
                match mark {
                    Mark::Enter(_) => {
                        ensure!(
                            size.is_multiple_of(tiles),
                            "an axis of {ty} cannot be cut into {tiles} equal parts"
                        );
                        *size /= tiles;
                    }
                    Mark::Leave(_) => *size = size.saturating_mul(tiles),
                    _ => {}
                }
            }
        }
        Ok(self.call(mark, vec![result]).into())
    }

    /// The op that calls `body` as [`Mark::Manual`] says.
    pub fn manual(&mut self, axes: Axes, body: Region) -> Op {
        let call = self.call(Mark::Manual(axes), body.result_types().cloned().collect());
        CustomCall { called: vec![body], ..call }.into()
    }

    pub fn get(&self, op: &Op) -> Option<&Mark> {
        let Op::CustomCall(call) = op else { return None };
        match call.config.get("number") {
            Some(&Attribute::Integer(number)) if call.target == TARGET => self.marks.get(number as usize),
            _ => None,
        }
    }

    pub(crate) fn check(&self, sharding: &Sharding, ty: &TensorType) -> Result<()> {
        ensure!(
            sharding.dims.iter().skip(ty.rank()).all(Axes::is_empty),
            "the sharding has more dimensions than {ty}"
        );
        ensure!(are_independent(sharding.axes(), self.devices), "the sharding uses an axis twice");
        Ok(())
    }

    fn call(&mut self, mark: Mark, results: Vec<TensorType>) -> CustomCall {
        let mut call = CustomCall::new(TARGET, results);
        call.config.insert("number".into(), Attribute::Integer(self.marks.len() as i64));
        self.marks.push(mark);
        call
    }
}
