//! What JAX stores of an executable, in its persistent cache for one: a `.hlox` file, with XLA's
//! compile options as a note, and as another the placement of a program for several devices.

use hlox::ir::Dims;
use hlox::{Grid, Placement, Saved, Signature, TensorType, Tiling};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::compile::Origin;
use crate::error::{Error, Result};
use crate::protobuf::{Message, Writer};

const OPTIONS: &str = "xla-options";
const FINGERPRINT: &str = "fingerprint";
const PLACEMENT: &str = "placement";
/// Begins the earlier form: then the length of the options, the options and the program.
const UNCONTAINED: &[u8] = b"hlox executable 1\n";

/// The numbers of the fields of the placement's note, which is a protobuf message, and of its tilings.
mod field {
    pub const REPLICAS: u64 = 1;
    pub const PARTITIONS: u64 = 2;
    pub const PARAMETER: u64 = 3;
    pub const RESULT: u64 = 4;

    pub const SHARD_DIMS: u64 = 1;
    pub const COUNTS: u64 = 2;
    pub const TILES: u64 = 3;
    pub const MEMORY_KIND: u64 = 4;
}

/// What the plugin knows of an executable besides its code.
pub struct Notes {
    /// XLA's `CompileOptionsProto`.
    pub options: Vec<u8>,
    pub fingerprint: String,
    /// Where the arrays lie, once it is compiled for several devices.
    pub placement: Option<Placement>,
}

impl Notes {
    pub fn new(program: &[u8], options: &[u8]) -> Self {
        let fingerprint = format!("{:032x}", xxh3_128_with_seed(program, xxh3_64(options)));
        Self { options: options.to_vec(), fingerprint, placement: None }
    }
}

pub fn write(compiled: &hlox::Executable, notes: &Notes) -> Result<Vec<u8>> {
    let (placement, mut bytes) = (notes.placement.as_ref().map(write_placement), Vec::new());
    let mut notes = vec![(OPTIONS, &notes.options[..]), (FINGERPRINT, notes.fingerprint.as_bytes())];
    notes.extend(placement.as_deref().map(|bytes| (PLACEMENT, bytes)));
    compiled.write(&mut bytes, &notes).map(|()| bytes).map_err(|error| Error::invalid(error.to_string()))
}

pub fn read(bytes: &[u8]) -> Result<(Origin, Notes)> {
    if let Some((options, program)) = uncontained(bytes) {
        return Ok((Origin::Program(program.to_vec()), Notes::new(program, options)));
    }
    let saved = Saved::from_bytes(hlox::Memory::copy_of(bytes)?, "the serialised executable")?;
    let notes = Notes {
        options: saved.note(OPTIONS).unwrap_or_default().to_vec(),
        fingerprint: String::from_utf8_lossy(saved.note(FINGERPRINT).unwrap_or_default()).into(),
        placement: saved.note(PLACEMENT).map(|note| read_placement(note, &saved.signature())).transpose()?,
    };
    Ok((Origin::Saved(saved), notes))
}

fn uncontained(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.strip_prefix(UNCONTAINED)?.split_first_chunk()?;
    rest.split_at_checked(u64::from_le_bytes(*len) as usize)
}

fn write_placement(placement: &Placement) -> Vec<u8> {
    let mut message = Writer::default();
    message.number(field::REPLICAS, placement.grid.replicas());
    message.number(field::PARTITIONS, placement.grid.partitions());
    for (number, tilings) in [(field::PARAMETER, &placement.parameters), (field::RESULT, &placement.results)]
    {
        for Tiling { shard, counts, tiles, memory_kind } in tilings {
            let mut tiling = Writer::default();
            tiling.packed(field::SHARD_DIMS, shard.dims.iter().copied());
            tiling.packed(field::COUNTS, counts.iter().copied());
            tiling.packed(field::TILES, tiles.iter().copied());
            memory_kind.iter().for_each(|kind| tiling.bytes(field::MEMORY_KIND, kind.as_bytes()));
            message.bytes(number, &tiling.0);
        }
    }
    message.0
}

fn read_placement(note: &[u8], signature: &Signature) -> Result<Placement> {
    let message = Message::parse(note)?;
    let tiling = |(bytes, whole): (&[u8], &TensorType)| {
        let tiling = Message::parse(bytes)?;
        let sizes = |number| tiling.packed(number).map(|sizes| sizes.into_iter().map(|size| size as usize));
        Ok(Tiling {
            shard: whole.with_dims(&sizes(field::SHARD_DIMS)?.collect::<Dims>()),
            counts: sizes(field::COUNTS)?.collect(),
            tiles: sizes(field::TILES)?.collect(),
            memory_kind: tiling.bytes(field::MEMORY_KIND).map(|kind| String::from_utf8_lossy(kind).into()),
        })
    };
    let count = |number| message.number(number).unwrap_or(1) as usize;
    Ok(Placement {
        grid: Grid::new(count(field::REPLICAS), count(field::PARTITIONS)).map_err(hlox::Error::from)?,
        parameters: message
            .repeated(field::PARAMETER)
            .zip(signature.parameters())
            .map(tiling)
            .collect::<Result<_>>()?,
        results: message
            .repeated(field::RESULT)
            .zip(signature.results())
            .map(tiling)
            .collect::<Result<_>>()?,
    })
}
