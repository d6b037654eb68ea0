//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::io::{self, Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::source::Source;
use super::{Fault, malformed, npy};
use crate::{Tensor, TensorType, TensorView};

/// How many times its own size a deflated stream can hold.
const BEST_COMPRESSION: u64 = 1032;

pub struct Archive {
    zip: ZipArchive<Source>,
    /// The position of each array among the archive's members.
    members: Vec<usize>,
    length: u64,
}

impl Archive {
    pub fn open(source: Source) -> Result<(Vec<String>, Self), String> {
        let length = source.len();
        let zip = ZipArchive::new(source).map_err(|error| error.to_string())?;
        let array_name = |member| Some(zip.name_for_index(member)?.ok()?.strip_suffix(".npy")?.to_owned());
        let (names, members): (Vec<_>, _) =
            (0..zip.len()).filter_map(|member| Some((array_name(member)?, member))).unzip();
        if names.is_empty() && !zip.is_empty() {
            return Err("this zip archive holds no .npy file".into());
        }
        Ok((names, Self { zip, members, length }))
    }

    pub fn read(&self, number: usize, expected: Option<&TensorType>) -> Result<Tensor, Fault> {
        let mut zip = self.zip.clone();
        let member = zip.by_index(self.members[number]).map_err(malformed)?;
        let length = member.size().min(self.length.saturating_mul(BEST_COMPRESSION));
        npy::read(member, length, expected)
    }
}

pub fn write(output: &mut dyn Write, tensors: &[(&str, &TensorView)]) -> io::Result<()> {
    // In memory first: only a writer that can seek puts each size before its array, as some readers need.
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in tensors {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        archive.start_file(format!("{name}.npy"), options.large_file(tensor.bytes().len() >= 1 << 31))?;
        npy::write(&mut archive, tensor)?;
    }
    output.write_all(archive.finish()?.get_ref())
}
