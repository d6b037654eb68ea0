//! Folds one block of clients, and writes what goes to and comes from a remote worker.
//!
//! Both ends have the plan, and so know every type: a message is little more than tensors' bytes in a row.

use std::iter;

use hlox_federated::Stage;

use super::code::bytes_of;
use super::{Clients, Error, Plan, Result};
use crate::{Argument, Input, Tensor, TensorType};

/// One run of a stage: all that a worker needs besides its clients.
pub(super) struct Job<'a> {
    pub plan: &'a Plan,
    pub number: usize,
    /// `C`
    pub sent: Vec<Argument<'a>>,
    pub zero: Vec<Argument<'a>>,
}

/// What has come of a block.
pub(super) struct Folded {
    /// `A`
    pub state: Vec<Tensor>,
    /// For each client, its results, or `None` if it dropped out.
    pub clients: Vec<Option<Vec<Tensor>>>,
}

impl<'a> Job<'a> {
    pub fn stage(&self) -> &'a Stage {
        &self.plan.form().stages[self.number]
    }

    pub fn shared(&self) -> &[Argument<'a>] {
        &self.sent[self.sent.len() - self.stage().shared..]
    }

    pub fn new_state(&self) -> Result<Vec<Tensor>> {
        Ok(self
            .zero
            .iter()
            .filter_map(Input::tensor)
            .map(|zero| zero.to_tensor())
            .collect::<Result<_, _>>()?)
    }

    /// The types of a client's results in this stage.
    pub fn result_types(&self) -> Vec<TensorType> {
        let types = self.plan.form()[self.stage().work].result_types();
        let updates = types.len() - self.stage().client_results;
        types.skip(updates).cloned().collect()
    }

    /// Folds the clients that are at `indices` of `clients`, and at `positions` of the whole cohort.
    /// `proceed` is asked before each.
    pub fn fold(
        &self,
        clients: &dyn Clients,
        indices: &[usize],
        positions: &[usize],
        proceed: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Folded> {
        let (stage, result_types) = (self.stage(), self.result_types());
        let step = self.plan.library.step(stage)?;
        let (broadcast, arrays) = self.sent[..stage.broadcast + stage.rows].split_at(stage.broadcast);
        let row_types = &step.signature().parameters()[step.signature().parameters().len() - arrays.len()..];
        let mut folded = Folded { state: self.new_state()?, clients: Vec::with_capacity(indices.len()) };
        clients.visit(self.plan.client_signature(), indices, &mut |data| {
            proceed()?;
            let Some(data) = data else {
                folded.clients.push(None);
                return Ok(());
            };
            let turn = folded.clients.len();
            let rows = arrays
                .iter()
                .zip(row_types)
                .map(|(array, ty)| &bytes_of(array)[positions[turn] * ty.bytes()..][..ty.bytes()]);
            let inputs = iter::repeat_n(&[][..], folded.state.len())
                .chain(self.shared().iter().map(bytes_of))
                .chain(data.iter().copied())
                .chain(broadcast.iter().map(bytes_of))
                .chain(rows);
            let mut results =
                result_types.iter().cloned().map(Tensor::unfilled).collect::<Result<Vec<_>, _>>()?;
            let outputs = folded.state.iter_mut().chain(&mut results).map(Tensor::bytes_mut);
            hlox_runtime::with_list(inputs, |inputs| {
                hlox_runtime::with_list(outputs, |outputs| step.run_into(inputs, outputs))
            })
            .map_err(|error| Error::client(clients.name(indices[turn]), error))?;
            folded.clients.push(Some(results));
            Ok(())
        })?;
        if folded.clients.len() != indices.len() {
            return Err(Error::Arguments(format!(
                "{} clients were asked for, but {} came",
                indices.len(),
                folded.clients.len()
            )));
        }
        Ok(folded)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let head = [&self.plan.fingerprint().to_le_bytes()[..], &(self.number as u64).to_le_bytes()].concat();
        iter::once(&head[..])
            .chain(self.sent.iter().chain(&self.zero).map(bytes_of))
            .collect::<Vec<_>>()
            .concat()
    }

    pub fn from_bytes(plan: &'a Plan, bytes: &[u8]) -> Result<Self> {
        let (mut message, form) = (Message(bytes), plan.form());
        let fingerprint = u128::from_le_bytes(message.array()?);
        let number = u64::from_le_bytes(message.array()?) as usize;
        let stage = form
            .stages
            .get(number)
            .filter(|_| fingerprint == plan.fingerprint())
            .ok_or_else(Message::foreign)?;
        let sent = message
            .tensors(form[stage.prepare].result_types().take(stage.broadcast + stage.rows + stage.shared))?;
        let zero = message.tensors(form[stage.zero].result_types())?;
        let [sent, zero] = [sent, zero].map(|tensors| tensors.into_iter().map(Argument::from).collect());
        message.end(Self { plan, number, sent, zero })
    }
}

impl Folded {
    pub fn to_bytes(&self) -> Vec<u8> {
        let took_part: Vec<_> = self.clients.iter().map(|client| u8::from(client.is_some())).collect();
        let tensors = self.state.iter().chain(self.clients.iter().flatten().flatten());
        iter::once(&took_part[..]).chain(tensors.map(Tensor::bytes)).collect::<Vec<_>>().concat()
    }

    pub fn from_bytes(job: &Job, clients: usize, bytes: &[u8]) -> Result<Self> {
        let (mut message, types) = (Message(bytes), job.result_types());
        let took_part = message.take(clients)?;
        let state = message.tensors(job.plan.form()[job.stage().zero].result_types())?;
        let clients =
            took_part.iter().map(|&flag| (flag != 0).then(|| message.tensors(types.iter())).transpose());
        let clients = clients.collect::<Result<_>>()?;
        message.end(Self { state, clients })
    }
}

/// The unread part of a message.
struct Message<'m>(&'m [u8]);

impl<'m> Message<'m> {
    fn foreign() -> Error {
        Error::Arguments(
            "a message between the driver and a worker is damaged, or is for another plan".into(),
        )
    }

    fn take(&mut self, length: usize) -> Result<&'m [u8]> {
        self.0.split_off(..length).ok_or_else(Self::foreign)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Self::foreign())
    }

    fn tensors<'t>(&mut self, types: impl Iterator<Item = &'t TensorType>) -> Result<Vec<Tensor>> {
        types.map(|ty| Ok(Tensor::from_bytes(ty.clone(), self.take(ty.bytes())?)?)).collect()
    }

    fn end<T>(self, contents: T) -> Result<T> {
        if self.0.is_empty() { Ok(contents) } else { Err(Self::foreign()) }
    }
}
