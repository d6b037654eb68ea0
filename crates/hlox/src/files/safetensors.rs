//! The safetensors format: the length of a header, the header as JSON, then every tensor's bytes.

use std::cmp::Reverse;
use std::io::{self, Read, Write};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::source::Source;
use super::{Fault, check_type, malformed};
use crate::{ElementType, Tensor, TensorType, TensorView};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// A process may have only some tens of thousands of mappings.
const SMALLEST_MAPPED: usize = 128 << 10;

const TYPES: &[(Dtype, ElementType)] = &[
    (Dtype::BOOL, ElementType::Bool),
    (Dtype::I8, ElementType::I8),
    (Dtype::I16, ElementType::I16),
    (Dtype::I32, ElementType::I32),
    (Dtype::I64, ElementType::I64),
    (Dtype::U8, ElementType::U8),
    (Dtype::U16, ElementType::U16),
    (Dtype::U32, ElementType::U32),
    (Dtype::U64, ElementType::U64),
    (Dtype::F8_E4M3, ElementType::F8E4M3FN),
    (Dtype::F8_E4M3FNUZ, ElementType::F8E4M3FNUZ),
    (Dtype::F8_E5M2, ElementType::F8E5M2),
    (Dtype::F8_E5M2FNUZ, ElementType::F8E5M2FNUZ),
    (Dtype::F8_E8M0, ElementType::F8E8M0FNU),
    (Dtype::BF16, ElementType::BF16),
    (Dtype::F16, ElementType::F16),
    (Dtype::F32, ElementType::F32),
    (Dtype::F64, ElementType::F64),
    (Dtype::C64, ElementType::C64),
];

pub struct Table {
    source: Source,
    data_start: u64,
    tensors: Vec<TensorInfo>,
}

impl Table {
    pub fn open(mut source: Source) -> Result<(Vec<String>, Self), String> {
        let mut length = [0; 8];
        source.read_exact(&mut length).map_err(|error| error.to_string())?;
        let length = u64::from_le_bytes(length);
        if length > MAX_HEADER_BYTES.min(source.len() - 8) {
            return Err(format!(
                "a safetensors header of {length} bytes is past the file's end or the format's limit"
            ));
        }
        let mut header = vec![0; length as usize];
        source.read_exact(&mut header).map_err(|error| error.to_string())?;
        let metadata: Metadata = serde_json::from_slice(&header)
            .map_err(|error| format!("the safetensors header is invalid: {error}"))?;
        let data_start = 8 + length;
        let (listed, present) = (metadata.data_len() as u64, source.len() - data_start);
        if listed != present {
            return Err(format!(
                "the safetensors header lists {listed} bytes of data, but the file has {present}"
            ));
        }
        let names = metadata.offset_keys();
        let tensors = names.iter().filter_map(|name| metadata.info(name)).cloned().collect();
        Ok((names, Self { source, data_start, tensors }))
    }

    pub fn read(&self, number: usize, expected: Option<&TensorType>) -> Result<Tensor, Fault> {
        let TensorInfo { dtype, shape, data_offsets: (start, _) } = &self.tensors[number];
        let element = TYPES.iter().find(|(known, _)| known == dtype).map(|&(_, element)| element);
        let ty =
            TensorType::new(element.ok_or_else(|| Fault::WrongType(format!("of dtype {dtype}")))?, shape);
        check_type(&ty, expected)?;
        let position = self.data_start + *start as u64;
        let mut data = self.source.at(position);
        let is_usable =
            position.is_multiple_of(ty.element.real().bytes() as u64) && ty.element != ElementType::Bool;
        if is_usable
            && ty.bytes() >= SMALLEST_MAPPED
            && let Some(mapping) = data.map(ty.bytes())
        {
            return Ok(Tensor::mapped(ty, mapping.map_err(malformed)?));
        }
        let mut tensor = Tensor::unfilled(ty)?;
        data.read_exact(tensor.bytes_mut()).map_err(malformed)?;
        tensor.normalize_booleans();
        Ok(tensor)
    }
}

pub fn write(output: &mut dyn Write, mut tensors: Vec<(&str, &TensorView)>) -> io::Result<()> {
    // The format has no padding, but the widest elements first keep every tensor aligned.
    tensors.sort_by_key(|(name, tensor)| (Reverse(tensor.ty().element.bytes()), *name));
    let (mut infos, mut end, mut names) = (Vec::new(), 0, std::collections::HashSet::new());
    for &(name, tensor) in &tensors {
        let TensorType { element, dims } = tensor.ty();
        let dtype = TYPES.iter().find(|(_, known)| known == element).map(|&(dtype, _)| dtype);
        let dtype =
            dtype.ok_or_else(|| io::Error::other(format!("safetensors has no type for {element}")))?;
        if !names.insert(name) {
            return Err(io::Error::other(format!("two tensors are called `{name}`")));
        }
        let data_offsets = (end, end + tensor.bytes().len());
        infos.push((name.to_owned(), TensorInfo { dtype, shape: dims.to_vec(), data_offsets }));
        end = data_offsets.1;
    }
    let mut header = serde_json::to_vec(&Metadata::new(None, infos).map_err(io::Error::other)?)?;
    header.resize((8 + header.len()).next_multiple_of(64) - 8, b' ');
    output.write_all(&(header.len() as u64).to_le_bytes())?;
    output.write_all(&header)?;
    tensors.iter().try_for_each(|(_, tensor)| output.write_all(tensor.bytes()))
}
