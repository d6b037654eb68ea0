//! Checks that the parts of a form fit together, as those read from a file may not.

use hlox_ir::{ElementType, TensorType};
use rustc_hash::FxHashMap;

use crate::{Action, Block, Code, Form, Placement, Slot, Stage, Step};

type Types<'f> = Vec<&'f TensorType>;
type Result<T> = std::result::Result<T, &'static str>;

fn ensure(holds: bool, fault: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(fault) }
}

fn split<'t, 'f>(types: &'t [&'f TensorType], count: usize) -> Result<[&'t [&'f TensorType]; 2]> {
    types.split_at_checked(count).map(Into::into).ok_or("a stage counts more values than it has")
}

impl Form {
    /// Says what is wrong, unless every function, stage and slot that is named exists and has its types.
    pub fn verify(&self) -> Result<()> {
        let mut ports = self.parameters.iter().chain(&self.results);
        ensure(
            ports.all(|port| port.ty.check().is_ok()),
            "a parameter or result is past the limits of size",
        )?;
        let count = TensorType::scalar(ElementType::I32);
        let mut checker = Checker { form: self, slots: FxHashMap::from_iter([(Slot::COUNT, &count)]) };
        self.stages.iter().try_for_each(|stage| checker.stage(stage).map(drop))?;
        checker.write(&self.inputs, &types_at(&self.parameters, Placement::Server))?;
        let results = checker.block(&self.main)?;
        ensure(results == types_at(&self.results, Placement::Server), "the results are not as declared")
    }
}

fn types_at(ports: &[crate::Port], placement: Placement) -> Types<'_> {
    Form::placed(ports, placement).map(|port| &port.ty).collect()
}

struct Checker<'f> {
    form: &'f Form,
    slots: FxHashMap<Slot, &'f TensorType>,
}

impl<'f> Checker<'f> {
    /// The types of a function's parameters and of its results.
    fn signature(&self, code: Code) -> Result<(Types<'f>, Types<'f>)> {
        let function = self.form.functions.get(code.0).ok_or("a function is missing")?;
        Ok((function.parameter_types().iter().collect(), function.result_types().collect()))
    }

    fn call(&self, code: Code, arguments: &[&[&TensorType]]) -> Result<Types<'f>> {
        let (parameters, results) = self.signature(code)?;
        ensure(parameters == arguments.concat(), "a function does not take what it is given")
            .map(|()| results)
    }

    /// The types of a stage's outputs.
    fn stage(&self, stage: &Stage) -> Result<Types<'f>> {
        let (_, prepared) = self.signature(stage.prepare)?;
        let [broadcast, rest] = split(&prepared, stage.broadcast)?;
        let [arrays, rest] = split(rest, stage.rows)?;
        let [shared, carry] = split(rest, stage.shared)?;

        let (received, _) = self.signature(stage.work)?;
        let [_, rows] = split(&received, received.len().wrapping_sub(arrays.len()))?;
        let data = types_at(&self.form.parameters, Placement::Clients);
        let sent = self.call(stage.work, &[&data, broadcast, rows])?;
        let [updates, _] = split(&sent, sent.len().wrapping_sub(stage.client_results))?;

        let state = self.call(stage.zero, &[carry])?;
        for (fold, other) in [(stage.accumulate, updates), (stage.merge, &state)] {
            ensure(
                self.call(fold, &[shared, &state, other])? == state,
                "a fold changes the types of its state",
            )?;
        }
        self.call(stage.update, &[carry, &self.call(stage.report, &[shared, &state])?])
    }

    fn read(&self, slots: &[Slot]) -> Result<Types<'f>> {
        slots
            .iter()
            .map(|slot| self.slots.get(slot).copied().ok_or("a value is read before it is made"))
            .collect()
    }

    fn write(&mut self, slots: &[Slot], types: &[&'f TensorType]) -> Result<()> {
        let keeps_type = |(&slot, &ty)| self.slots.insert(slot, ty).is_none_or(|old| old == ty);
        ensure(
            slots.len() == types.len() && slots.iter().zip(types).all(keeps_type),
            "values do not fit their slots",
        )
    }

    fn block(&mut self, block: &Block) -> Result<Types<'f>> {
        for step in &block.steps {
            let outputs = self.step(step)?;
            self.write(&step.outputs, &outputs)?;
        }
        self.read(&block.results)
    }

    fn step(&mut self, Step { action, inputs, .. }: &Step) -> Result<Types<'f>> {
        let is_scalar = |types: &[&TensorType], element| types == [&TensorType::scalar(element)];
        let own = |count| inputs.get(..count).ok_or("a loop or branch has too few inputs");
        match action {
            Action::Server(code) => self.call(*code, &[&self.read(inputs)?]),
            Action::Stage(number) => {
                let stage = self.form.stages.get(*number).ok_or("a stage is missing")?;
                self.call(stage.prepare, &[&self.read(inputs)?]).and_then(|_| self.stage(stage))
            }
            Action::Loop { state, condition, body } => {
                let types = self.read(own(state.len())?)?;
                self.write(state, &types)?;
                ensure(
                    is_scalar(&self.block(condition)?, ElementType::Bool),
                    "a condition is not a boolean",
                )?;
                ensure(self.block(body)? == types, "a loop changes the types of its state").map(|()| types)
            }
            Action::Branch(blocks) => {
                ensure(is_scalar(&self.read(own(1)?)?, ElementType::I32), "a branch's index is not an i32")?;
                let mut results = blocks.iter().map(|block| self.block(block)).collect::<Result<Vec<_>>>()?;
                results.dedup();
                results.pop().filter(|_| results.is_empty()).ok_or("a branch has no blocks, or they disagree")
            }
        }
    }
}
