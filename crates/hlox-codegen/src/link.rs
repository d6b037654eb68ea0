//! Joins functions and their constants into one position-independent image, and maps it.

use cranelift_entity::EntityRef;
use hlox_kernel::FunctionId;
use hlox_runtime::CodeMemory;
use rustc_hash::FxHashMap;

use crate::{Code, Error, Isa, Symbol};

const CACHE_LINE: usize = 64;

/// Linked functions in executable memory, which is unmapped on drop.
#[derive(Debug)]
pub struct Image {
    memory: CodeMemory,
    starts: Vec<usize>,
}

impl Image {
    /// Maps a copy of the `bytes` of an image whose functions begin at `starts`.
    pub fn new(bytes: &[u8], starts: Vec<usize>) -> Result<Self, Error> {
        let memory = CodeMemory::new(bytes).map_err(|error| Error::Map(error.to_string()))?;
        Ok(Self { memory, starts })
    }

    /// The entry of a function that follows the C convention. Valid while the image lives.
    pub fn address(&self, function: FunctionId) -> *const u8 {
        &self.memory[self.starts[function.index()]]
    }

    /// The code and its constants.
    pub fn bytes(&self) -> &[u8] {
        &self.memory
    }

    /// Where each function begins.
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The size of code and constants in bytes.
    pub fn size(&self) -> usize {
        self.memory.len()
    }
}

/// How far a call can go.
fn reach(isa: Isa) -> usize {
    if isa == Isa::Neon { 1 << 27 } else { 1 << 31 }
}

/// Links `functions`, in which a `FunctionId` is a position.
pub fn link(functions: &[Code]) -> Result<Image, Error> {
    let mut size = 0usize;
    let mut reserve = |bytes: usize, alignment: usize| {
        size = size.next_multiple_of(alignment) + bytes;
        size - bytes
    };
    let starts: Vec<_> = functions.iter().map(|code| reserve(code.bytes.len(), CACHE_LINE)).collect();
    reserve(0, CACHE_LINE);
    let mut pool = FxHashMap::<&[u8], usize>::default();
    for constant in functions.iter().flat_map(|code| &code.constants) {
        pool.entry(constant).or_insert_with(|| reserve(constant.len(), constant.len()));
    }
    if functions.iter().any(|code| size >= reach(code.isa)) {
        return Err(Error::TooLarge("program"));
    }

    let mut bytes = vec![0; size];
    for (constant, &start) in &pool {
        bytes[start..][..constant.len()].copy_from_slice(constant);
    }
    for (code, &start) in functions.iter().zip(&starts) {
        bytes[start..][..code.bytes.len()].copy_from_slice(&code.bytes);
        for relocation in &code.relocations {
            let target = match relocation.symbol {
                Symbol::Constant(index) => pool[code.constants[index as usize].as_slice()],
                Symbol::Function(id) => *starts
                    .get(id.index())
                    .ok_or_else(|| Error::Internal(format!("{id} is used but not linked")))?,
            };
            relocation.apply(&mut bytes, start, target);
        }
    }
    Image::new(&bytes, starts)
}
