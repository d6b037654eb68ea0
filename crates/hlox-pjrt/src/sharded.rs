//! Executables for several devices: their shardings as XLA spells them, and their runs.

use std::sync::Arc;

use hlox::{Memory, Placement, TensorType, Tiling};

use crate::abi::calls::*;
use crate::abi::{Ref, Table};
use crate::assignment::Assignment;
use crate::buffer::{self, Buffer, Storage};
use crate::device::MemorySpace;
use crate::error::{Code, Error, Result};
use crate::lendable::Loan;
use crate::protobuf::Writer;
use crate::shard::{Cut, Shard, Whole};

/// The numbers of the fields of `OpSharding`, and of its types.
mod op_sharding {
    pub const TYPE: u64 = 1;
    pub const TILE_COUNTS: u64 = 3;
    pub const DEVICES: u64 = 4;
    pub const LAST_TILE_DIM_REPLICATES: u64 = 6;
    pub const LAST_TILE_DIMS: u64 = 8;

    pub const REPLICATED: usize = 0;
    pub const TILED: usize = 3;
    pub const UNREDUCED: usize = 6;
}

pub struct Sharded {
    parameters: Vec<Arc<Cut>>,
    /// Each with its memory space on each device.
    results: Vec<(Arc<Cut>, Vec<&'static MemorySpace>)>,
    /// The serialised `OpSharding` of each parameter and of each result. Replicas have none.
    shardings: Option<[Strings; 2]>,
    memory_kinds: Strings,
}

/// Strings of bytes, in the form that C reads.
struct Strings {
    addresses: Vec<usize>,
    lengths: Vec<usize>,
    _strings: Vec<Vec<u8>>,
}

impl FromIterator<Vec<u8>> for Strings {
    fn from_iter<I: IntoIterator<Item = Vec<u8>>>(strings: I) -> Self {
        let strings: Vec<_> = strings.into_iter().collect();
        let (addresses, lengths) =
            strings.iter().map(|own| (own.as_ptr().expose_provenance(), own.len())).unzip();
        Self { addresses, lengths, _strings: strings }
    }
}

impl Strings {
    /// Their number, and where their addresses and their lengths are listed.
    fn words(&self) -> [usize; 3] {
        [
            self.lengths.len(),
            self.addresses.as_ptr().expose_provenance(),
            self.lengths.as_ptr().expose_provenance(),
        ]
    }
}

impl Sharded {
    pub fn new(placement: Option<&Placement>, assignment: &Assignment) -> Result<Self> {
        let (needed, given) =
            (placement.map_or(1, |placement| placement.grid.devices()), assignment.devices.len());
        let Some(placement) = placement.filter(|_| needed == given) else {
            return Err(Error::invalid(format!(
                "the program is for {needed} devices, and was assigned {given}"
            )));
        };
        let result = |tiling: &Tiling| {
            let kinds = assignment.devices[0].spaces().iter().map(|space| Some(space.kind));
            let kind = kinds.into_iter().position(|kind| kind == tiling.memory_kind.as_deref()).unwrap_or(0);
            Ok((Cut::new(tiling)?, assignment.devices.iter().map(|device| device.spaces()[kind]).collect()))
        };
        let results: Vec<(_, Vec<_>)> = placement.results.iter().map(result).collect::<Result<_>>()?;
        let shardings =
            || [&placement.parameters, &placement.results].map(|all| all.iter().map(op_sharding).collect());
        Ok(Self {
            parameters: placement.parameters.iter().map(Cut::new).collect::<Result<_>>()?,
            shardings: (assignment.replicas == 1).then(shardings),
            memory_kinds: results.iter().map(|(_, spaces)| spaces[0].kind.into()).collect(),
            results,
        })
    }

    /// The types of one device's parameters and results.
    pub fn part_types(&self) -> [Vec<TensorType>; 2] {
        let results = self.results.iter().map(|(cut, _)| cut);
        [
            self.parameters.iter().map(|cut| cut.part.clone()).collect(),
            results.map(|cut| cut.part.clone()).collect(),
        ]
    }

    /// Runs the program once, for all devices.
    pub fn run(&self, launches: &mut [Launch]) -> Result<()> {
        let Launch { executable, options, .. } = launches[0];
        let (compiled, signature) = (&executable.compiled, executable.compiled.signature());
        launches.iter().try_for_each(|launch| self.check_arguments(launch.arguments))?;

        // All loans come before any donation, so that a buffer passed twice is seen to be shared.
        let lend = |(position, cut): (usize, _)| {
            Argument::lend(launches.iter().map(|own| &*own.arguments[position]), cut)
        };
        let mut arguments = self.parameters.iter().enumerate().map(lend).collect::<Result<Vec<_>>>()?;
        let memory = |(position, ty): (usize, &TensorType)| match signature.donor_of(position) {
            None => Ok(Memory::new(ty.bytes())?),
            Some(donor) if options.non_donatable_input_indices.contains(&(donor as i64)) => {
                Ok(Memory::copy_of(arguments[donor].bytes())?)
            }
            Some(donor) => std::mem::take(&mut arguments[donor]).donate(),
        };
        let mut results = signature.results().iter().enumerate().map(memory).collect::<Result<Vec<_>>>()?;

        let inputs: Vec<_> = arguments.iter().map(Argument::bytes).collect();
        compiled
            .run_into(&inputs, &mut results.iter_mut().map(|memory| &mut memory[..]).collect::<Vec<_>>())?;
        drop(arguments);

        for (position, (memory, (cut, spaces))) in results.into_iter().zip(&self.results).enumerate() {
            let whole = Whole::new(memory, cut);
            for (device, (launch, space)) in launches.iter_mut().zip(spaces).enumerate() {
                let storage = Storage::Shard(Shard::new(&whole, device));
                launch.outputs[position].write(Buffer::new(cut.part.clone(), space, storage));
            }
        }
        Ok(())
    }

    fn check_arguments(&self, arguments: &[Ref<Buffer>]) -> Result<()> {
        let (expected, given) = (self.parameters.len(), arguments.len());
        if expected != given {
            return Err(Error::invalid(format!(
                "the program takes {expected} arguments, and a device was given {given}"
            )));
        }
        for (position, (cut, buffer)) in self.parameters.iter().zip(arguments).enumerate() {
            // JAX passes an empty array of booleans for a token.
            if cut.part != buffer.ty && cut.part.bytes() + buffer.ty.bytes() > 0 {
                let (expected, given) = (&cut.part, &buffer.ty);
                let message =
                    format!("each shard of parameter {position} is {expected}, but one was {given}");
                return Err(Error::invalid(message));
            }
        }
        Ok(())
    }
}

/// The buffers of one parameter.
#[derive(Default)]
struct Argument<'a> {
    loans: Vec<Loan<'a, Storage>>,
    /// The array, unless the first buffer has all of it by itself.
    whole: Option<Arc<Whole>>,
}

impl<'a> Argument<'a> {
    fn lend(buffers: impl Iterator<Item = &'a Buffer>, cut: &Arc<Cut>) -> Result<Self> {
        let mut loans = buffers.map(Buffer::lend_unprepared).collect::<Result<Vec<_>>>()?;
        let are_parts = |whole: &&Arc<Whole>| {
            let is_part = |(device, loan): (usize, &Loan<Storage>)| {
                loan.shard().is_some_and(|own| own.is_part(whole, cut, device))
            };
            loans.iter().enumerate().all(is_part)
        };
        let mut whole = loans[0].shard().map(Shard::whole).filter(are_parts).cloned();
        if whole.is_none() && cut.is_replicated() {
            loans[0].prepare()?;
        } else if whole.is_none() {
            let joined = whole.insert(Whole::join(cut, |device| loans[device].prepare())?);
            // The buffers move into the copy, which spares the next run from making it.
            for (device, loan) in loans.iter_mut().enumerate() {
                loan.replace(Storage::Shard(Shard::new(joined, device)));
            }
        }
        Ok(Self { loans, whole })
    }

    /// Nothing, once it has been donated.
    fn bytes(&self) -> &[u8] {
        match (&self.whole, self.loans.first()) {
            (Some(whole), _) => &whole.memory,
            (None, loan) => loan.map_or(&[], |loan| loan.bytes()),
        }
    }

    fn donate(self) -> Result<Memory> {
        let mut loans = self.loans.into_iter();
        let Some(whole) = self.whole else {
            let first = loans.next().expect("there are several devices");
            loans.for_each(Loan::delete);
            return buffer::donate(first);
        };
        loans.for_each(Loan::delete);
        whole.into_memory()
    }
}

fn op_sharding(tiling: &Tiling) -> Vec<u8> {
    use op_sharding::*;
    // An axis that the shards lack is that of unreduced terms, which XLA lists after the others.
    let (terms, counts) = tiling.counts.split_at(tiling.counts.len() - tiling.shard.rank());
    let (terms, tiles) = (terms.iter().product::<usize>(), counts.iter().product::<usize>());
    let replicas = tiling.tiles.len() / (terms * tiles);
    let mut devices: Vec<_> = (0..tiling.tiles.len()).collect();
    devices.sort_by_key(|&device| (tiling.tiles[device] % tiles, tiling.tiles[device]));

    let mut message = Writer::default();
    if tiles == 1 && (terms == 1 || replicas == 1) {
        message.number(TYPE, if terms == 1 { REPLICATED } else { UNREDUCED });
        return message.0;
    }
    let last = [(terms, UNREDUCED), (replicas, REPLICATED)].into_iter().filter(|&(count, _)| count > 1);
    message.number(TYPE, TILED);
    message.packed(TILE_COUNTS, counts.iter().copied().chain(last.clone().map(|(count, _)| count)));
    message.packed(DEVICES, devices);
    if terms > 1 {
        message.packed(LAST_TILE_DIMS, last.map(|(_, kind)| kind));
    } else {
        message.number(LAST_TILE_DIM_REPLICATES, usize::from(replicas > 1));
    }
    message.0
}

pub fn install(table: &mut Table) {
    // Null lists say that nothing is sharded. Left unanswered, jaxlib would instead have the
    // optimised program printed and parsed after every compilation.
    fn shardings(sharded: Option<&Sharded>, side: usize) -> [usize; 3] {
        let strings = sharded.and_then(|sharded| Some(&sharded.shardings.as_ref()?[side]));
        strings.filter(|strings| !strings.lengths.is_empty()).map_or([0; 3], Strings::words)
    }
    table.infallible(|call: &mut ShardingsExecutableParameterShardings| {
        call.num_parameters.write(shardings(call.executable.sharded.as_ref(), 0));
    });
    table.infallible(|call: &mut ShardingsExecutableOutputShardings| {
        call.num_outputs.write(shardings(call.executable.sharded.as_ref(), 1));
    });
    table.fallible(|call: &mut ExecutableOutputMemoryKinds| {
        let sharded = call.executable.sharded.as_ref();
        let sharded =
            sharded.ok_or_else(|| Error::new(Code::Unimplemented, "results are in the default memory"))?;
        call.num_outputs.write(sharded.memory_kinds.words());
        Ok(())
    });
}
