//! Clients that are files in a folder.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::code::bytes_of;
use super::{Clients, Error, Result, Visitor};
use crate::{Inputs, Signature};

const EXTENSIONS: [&str; 3] = ["npz", "safetensors", "npy"];

/// A client for each `.npz`, `.safetensors` or `.npy` file in a folder, hidden ones aside. They are ordered
/// by name, with `client2` before `client10`. Arrays are matched to parameters as [`Inputs::read`] does.
#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    files: Vec<OsString>,
}

impl Folder {
    /// Lists the folder. A file is read only while its client runs.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().to_owned();
        let names =
            fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut files: Vec<OsString> = names.map_err(crate::Error::io(path.display()))?;
        files.retain(|name| is_client(name));
        if files.is_empty() {
            return Err(Error::Arguments(format!(
                "{}: there is no .npz, .safetensors or .npy file here",
                path.display()
            )));
        }
        files.sort_unstable_by(|one, other| words(one).cmp(words(other)).then_with(|| one.cmp(other)));
        Ok(Self { path, files })
    }

    /// The clients' file names, by position.
    pub fn files(&self) -> &[OsString] {
        &self.files
    }
}

fn is_client(name: &OsStr) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default();
    !name.as_bytes().starts_with(b".") && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The runs of digits and of other bytes, such that numbers compare by value.
fn words(name: &OsStr) -> impl Iterator<Item = (usize, &[u8])> {
    name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() == next.is_ascii_digit()).map(|word| {
        let number = &word[word.iter().take_while(|&&byte| byte == b'0').count()..];
        if word[0].is_ascii_digit() { (number.len(), number) } else { (usize::MAX, word) }
    })
}

impl Clients for Folder {
    fn count(&self) -> usize {
        self.files.len()
    }

    fn name(&self, position: usize) -> String {
        self.files[position].to_string_lossy().into_owned()
    }

    fn visit(&self, data: &Signature, positions: &[usize], visitor: &mut Visitor) -> Result<()> {
        let blank = Inputs::new(data);
        positions.iter().try_for_each(|&position| {
            let mut inputs = blank.clone();
            let loaded = inputs
                .load(self.path.join(&self.files[position]))
                .and_then(|inputs| data.check_tensors(inputs));
            loaded.map_err(|error| Error::client(self.name(position), error))?;
            visitor(Some(&inputs.iter().flatten().map(bytes_of).collect::<Vec<_>>()))
        })
    }
}
