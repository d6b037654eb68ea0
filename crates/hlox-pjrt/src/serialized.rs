//! What JAX stores of an executable, in its persistent cache for one: a `.hlox` file, with XLA's
//! compile options as a note.

use hlox::Saved;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::compile::Recipe;
use crate::error::{Error, Result};

const OPTIONS: &str = "xla-options";
const FINGERPRINT: &str = "fingerprint";
/// Begins the earlier form: then the length of the options, the options and the program.
const UNCONTAINED: &[u8] = b"hlox executable 1\n";

impl Recipe {
    pub fn fingerprint(&self) -> String {
        match self.saved.as_ref().and_then(|saved| saved.note(FINGERPRINT)) {
            Some(fingerprint) => String::from_utf8_lossy(fingerprint).into(),
            None => format!("{:032x}", xxh3_128_with_seed(&self.program, xxh3_64(&self.options))),
        }
    }

    /// `compiled` is the executable, if it is one whose machine code can be saved.
    pub fn serialize(&self, compiled: Option<&hlox::Executable>) -> Result<Vec<u8>> {
        let (fingerprint, mut bytes) = (self.fingerprint(), Vec::new());
        let notes = [(OPTIONS, &self.options[..]), (FINGERPRINT, fingerprint.as_bytes())];
        let written = match compiled {
            Some(compiled) => compiled.write(&mut bytes, &notes),
            None => Saved::write_source(&mut bytes, &self.program, &notes[..1]),
        };
        written.map(|()| bytes).map_err(|error| Error::invalid(error.to_string()))
    }

    pub fn deserialize(bytes: &[u8]) -> Result<Self> {
        if let Some(recipe) = Self::uncontained(bytes) {
            return Ok(recipe);
        }
        let saved = Saved::from_bytes(hlox::Memory::copy_of(bytes)?, "the serialised executable")?;
        let options = saved.note(OPTIONS).unwrap_or_default().to_vec();
        Ok(match saved.source() {
            Some(program) => Self { program: program.to_vec(), options, saved: None },
            None => Self { program: Vec::new(), options, saved: Some(saved) },
        })
    }

    fn uncontained(bytes: &[u8]) -> Option<Self> {
        let (len, rest) = bytes.strip_prefix(UNCONTAINED)?.split_first_chunk()?;
        let (options, program) = rest.split_at_checked(u64::from_le_bytes(*len) as usize)?;
        Some(Self { program: program.to_vec(), options: options.to_vec(), saved: None })
    }
}
