//! NumPy's `.npy` format: a header that is a Python dictionary, then the elements.
//!
//! An element type that NumPy lacks is stored as raw bytes (`V1`, `V2`), which is also how NumPy
//! saves the types of `ml_dtypes`.

use std::io::{self, Read, Take, Write};

use super::{Fault, check_type, malformed};
use crate::{Compiler, ElementType, Error, Graph, Tensor, TensorType, TensorView};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: usize = 1 << 20;

/// Reads a file of `length` bytes.
pub fn read(file: impl Read, length: u64, expected: Option<&TensorType>) -> Result<Tensor, Fault> {
    let mut file = file.take(length);
    let header = Header::read(&mut file)?;
    let ty = header.ty(expected)?;
    check_type(&ty, expected)?;
    check_left(&file, ty.bytes(), "data")?;
    let mut tensor = Tensor::unfilled(ty)?;
    file.read_exact(tensor.bytes_mut()).map_err(malformed)?;
    // Reaching the end is also what makes an archive verify its checksum.
    if file.into_inner().read(&mut [0]).map_err(malformed)? != 0 {
        return Err(malformed("there are bytes after the array's data"));
    }
    if header.big_endian {
        let width = tensor.ty().element.real().bytes();
        tensor.bytes_mut().chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    tensor.normalize_booleans();
    let is_transposed = header.fortran_order && tensor.ty().rank() > 1;
    Ok(if is_transposed { from_column_major(&tensor)? } else { tensor })
}

pub fn write(file: &mut dyn Write, tensor: &TensorView) -> io::Result<()> {
    let ty = tensor.ty();
    ty.check().map_err(io::Error::other)?;
    let shape: String = ty.dims.iter().map(|size| format!("{size}, ")).collect();
    let header =
        format!("{{'descr': '<{}', 'fortran_order': False, 'shape': ({shape}), }}", code(ty.element));
    let prefix = MAGIC.len() + 4;
    let length = (prefix + header.len() + 1).next_multiple_of(64) - prefix;
    file.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    file.write_all(format!("{header:0$}\n", length - 1).as_bytes())?;
    file.write_all(tensor.bytes())
}

/// NumPy's name for an element type, without the byte order.
fn code(element: ElementType) -> String {
    let kind = match element {
        ElementType::Bool => 'b',
        ElementType::F16 | ElementType::F32 | ElementType::F64 => 'f',
        _ if element.is_complex() => 'c',
        _ if element.is_signed() && element.bits() >= 8 => 'i',
        _ if element.is_unsigned() && element.bits() >= 8 => 'u',
        _ => 'V',
    };
    format!("{kind}{}", element.bytes())
}

struct Header {
    code: String,
    big_endian: bool,
    fortran_order: bool,
    dims: Vec<usize>,
}

impl Header {
    fn read(file: &mut Take<impl Read>) -> Result<Self, Fault> {
        let length_bytes = match read_header_part(file, MAGIC.len() + 2)?.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some(version) => {
                return Err(malformed(format!("version {} of the .npy format is not supported", version[0])));
            }
            None => return Err(malformed("not a .npy file")),
        };
        let length = read_header_part(file, length_bytes)?;
        let length = length.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > MAX_HEADER_BYTES {
            return Err(malformed(format!(
                "a header of {length} bytes is over the limit of {MAX_HEADER_BYTES}"
            )));
        }
        let text = String::from_utf8_lossy(&read_header_part(file, length)?).replace('"', "'");
        Self::parse(&text).ok_or_else(|| {
            malformed(format!("the header is not that of a plain array: {:.200}", text.trim()))
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let field = |name| Some(text.split_once(name)?.1.trim_start().strip_prefix(':')?.trim_start());
        let (descriptor, _) = field("'descr'")?.strip_prefix('\'')?.split_once('\'')?;
        let (shape, _) = field("'shape'")?.strip_prefix('(')?.split_once(')')?;
        // Python 2 marked its long integers.
        let sizes =
            shape.split(',').map(|size| size.trim().trim_end_matches('L')).filter(|size| !size.is_empty());
        Some(Self {
            code: descriptor.trim_start_matches(['<', '>', '|', '=']).into(),
            big_endian: descriptor.starts_with('>'),
            fortran_order: field("'fortran_order'")?.starts_with("True"),
            dims: sizes.map(|size| size.parse().ok()).collect::<Option<_>>()?,
        })
    }

    fn ty(&self, expected: Option<&TensorType>) -> Result<TensorType, Fault> {
        let expected = expected.map(|ty| ty.element).filter(|&element| code(element) == self.code);
        let element = expected.or_else(|| match self.code.as_str() {
            "f1" => Some(ElementType::F8E5M2),
            "V2" => Some(ElementType::BF16),
            given if given.starts_with('V') => None,
            given => ElementType::ALL.iter().copied().find(|&element| code(element) == given),
        });
        let hint =
            if self.code == "O" { ", which is a pickle; save each array of a tree by its name" } else { "" };
        let element = element.ok_or_else(|| Fault::WrongType(format!("of dtype {:.40}{hint}", self.code)))?;
        Ok(TensorType::new(element, &self.dims))
    }
}

/// Lets no header ask for more memory than the file could fill.
fn check_left(file: &Take<impl Read>, count: usize, part: &str) -> Result<(), Fault> {
    match file.limit() {
        left if left < count as u64 => {
            Err(malformed(format!("the array's {part} is cut off after {left} of {count} bytes")))
        }
        _ => Ok(()),
    }
}

fn read_header_part(file: &mut Take<impl Read>, count: usize) -> Result<Vec<u8>, Fault> {
    check_left(file, count, "header")?;
    let mut bytes = vec![0; count];
    file.read_exact(&mut bytes).map_err(malformed)?;
    Ok(bytes)
}

/// A compiled transposition, which moves the elements as integers so that every bit survives.
fn from_column_major(stored: &Tensor) -> Result<Tensor, Error> {
    let TensorType { element, dims } = stored.ty();
    let word = match element.real().bytes() {
        1 => ElementType::U8,
        2 => ElementType::U16,
        4 => ElementType::U32,
        _ => ElementType::U64,
    };
    let stored_dims: Vec<_> = dims.iter().rev().copied().chain([element.bytes() / word.bytes()]).collect();
    let permutation: Vec<_> = (0..dims.len()).rev().chain([dims.len()]).collect();
    let graph = Graph::new("from_column_major");
    let transposed = graph.parameter("stored", word, &stored_dims).transpose(&permutation);
    let program = Compiler::new().compile(&graph.finish(&[transposed])?)?;
    let mut tensor = Tensor::unfilled(stored.ty().clone())?;
    program.run_into(&[stored.bytes()], &mut [tensor.bytes_mut()])?;
    Ok(tensor)
}
