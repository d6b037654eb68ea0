//! Running a program on the calling thread. This is the path of every call of a jitted function:
//! an argument costs two atomic operations, and a result its own memory and handle.

use hlox::{ElementType, Memory, Signature, TensorType};
use smallvec::SmallVec;

use crate::abi::calls::{Launch, LoadedExecutableExecute};
use crate::abi::{Ref, Table};
use crate::buffer::{self, Buffer, Storage};
use crate::cuda;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::interrupt;
use crate::lendable::Loan;

type Few<T> = SmallVec<[T; 8]>;

pub fn install(table: &mut Table) {
    table.fallible(|call: &mut LoadedExecutableExecute| {
        let end = interrupt::stoppable(call.executable.may_be_long, || dispatch(call))
            .unwrap_or_else(|| forfeit(call).map(|()| None))?;
        let event = || end.as_ref().map_or(Event::ready(), cuda::event_at);
        call.events().iter_mut().for_each(|out| _ = out.write(event()));
        Ok(())
    });
}

/// Gives the end of the run, if that is still to come.
fn dispatch(call: &mut LoadedExecutableExecute) -> Result<Option<hlox::cuda::Event>> {
    if call.executable.is_deleted() {
        return Err(Error::invalid("the executable has been deleted"));
    }
    let (needed, given) = (call.executable.assignment.devices.len(), call.num_devices);
    if needed != given {
        return Err(Error::invalid(format!(
            "the executable runs on {needed} devices at once, not on {given}"
        )));
    }
    let mut launches = call.launches();
    let first = launches.next().expect("an executable has a device");
    match &first.executable.sharded {
        None => run(first),
        Some(sharded) => {
            sharded.run(&mut [first].into_iter().chain(launches).collect::<Vec<_>>()).map(|()| None)
        }
    }
}

/// After Ctrl-C, the results are deleted arrays. An error would take the place of `KeyboardInterrupt`.
fn forfeit(call: &mut LoadedExecutableExecute) -> Result<()> {
    for (number, Launch { executable, outputs, .. }) in call.launches().enumerate() {
        let space = executable.assignment.devices[number].default_space();
        for (output, ty) in outputs.iter_mut().zip(executable.compiled.signature().results()) {
            let buffer = Buffer::new(ty.clone(), space, Storage::Owned(Memory::new(0)?));
            buffer.lend()?.delete();
            output.write(buffer);
        }
    }
    Ok(())
}

fn run(launch: Launch) -> Result<Option<hlox::cuda::Event>> {
    let compiled = &launch.executable.compiled;
    let signature = compiled.signature();
    check_arguments(signature, launch.arguments)?;
    if compiled.device().is_some() {
        return cuda::run(launch).map(Some);
    }

    // All loans come before any donation, so that a buffer passed twice is seen to be shared.
    let mut loans = Few::with_capacity(launch.arguments.len());
    for argument in launch.arguments {
        loans.push(Some(argument.lend()?));
    }
    let mut results = result_memory(signature, &mut loans, &launch.options.non_donatable_input_indices)?;

    let inputs: Few<&[u8]> =
        loans.iter().map(|loan| loan.as_ref().map_or(&[][..], |loan| loan.bytes())).collect();
    compiled.run_into(&inputs, &mut results.iter_mut().map(|memory| &mut memory[..]).collect::<Few<_>>())?;

    let space = launch.executable.assignment.devices[0].default_space();
    for ((output, memory), ty) in launch.outputs.iter_mut().zip(results).zip(signature.results()) {
        output.write(Buffer::new(ty.clone(), space, Storage::Owned(memory)));
    }
    Ok(None)
}

fn check_arguments(signature: &Signature, arguments: &[Ref<Buffer>]) -> Result<()> {
    // JAX passes an empty array of booleans for a token.
    let as_token = |position: usize, given: &TensorType| {
        signature
            .parameters()
            .get(position)
            .filter(|ty| ty.element == ElementType::Token && given.bytes() == 0)
    };
    let types = arguments
        .iter()
        .enumerate()
        .map(|(position, buffer)| as_token(position, &buffer.ty).unwrap_or(&buffer.ty));
    Ok(signature.check_inputs(types)?)
}

/// Memory for each result, holding the donated argument if it has one. That argument's loan ends.
fn result_memory(
    signature: &Signature,
    loans: &mut [Option<Loan<'_, Storage>>],
    not_donatable: &[i64],
) -> Result<Few<Memory>> {
    let mut results = Few::with_capacity(signature.results().len());
    for (position, ty) in signature.results().iter().enumerate() {
        let donor = signature.donor_of(position).and_then(|donor| Some((donor, loans[donor].take()?)));
        results.push(match donor {
            None => Memory::new(ty.bytes())?,
            Some((donor, loan)) if not_donatable.contains(&(donor as i64)) => Memory::copy_of(loan.bytes())?,
            Some((_, loan)) => buffer::donate(loan)?,
        });
    }
    Ok(results)
}
