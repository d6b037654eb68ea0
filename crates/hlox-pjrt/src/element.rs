//! PJRT's numbers for element types.

use hlox::ElementType::{self, *};
use hlox::TensorType;

use crate::error::{Error, Result};

macro_rules! element_codes {
    ($($code:literal $element:ident),*) => {
        pub fn code(element: ElementType) -> u32 {
            match element {
                $($element => $code,)*
            }
        }

        fn element(code: u32) -> Option<ElementType> {
            match code {
                $($code => Some($element),)*
                _ => None,
            }
        }
    };
}

element_codes!(
    1 Bool, 2 I8, 3 I16, 4 I32, 5 I64, 6 U8, 7 U16, 8 U32, 9 U64, 10 F16, 11 F32, 12 F64, 13 BF16, 14 C64,
    15 C128, 16 F8E5M2, 17 F8E4M3FN, 18 F8E4M3B11FNUZ, 19 F8E5M2FNUZ, 20 F8E4M3FNUZ, 21 I4, 22 U4, 23 Token,
    24 I2, 25 U2, 26 F8E4M3, 27 F8E3M4, 28 F8E8M0FNU, 29 F4E2M1FN, 32 F6E2M3FN, 33 F6E3M2FN
);

/// The type of an array that the caller describes. Its size in bytes fits an `isize`.
pub fn tensor_type(code: u32, dims: &[i64]) -> Result<TensorType> {
    let unknown = || Error::unknown(format!("hlox does not support PJRT's element type {code}"));
    let element = element(code).ok_or_else(unknown)?;
    let bytes = dims.iter().try_fold(element.bytes().max(1) as i64, |bytes, &size| {
        if size < 0 { None } else { bytes.checked_mul(size.max(1)) }
    });
    bytes.ok_or_else(|| Error::invalid(format!("no array of {element} can have the shape {dims:?}")))?;
    Ok(TensorType { element, dims: dims.iter().map(|&size| size as usize).collect() })
}
