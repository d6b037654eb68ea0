//! Version 0.114 of the PJRT C API.
//!
//! Each call takes one struct. The types of its fields carry the promises that the API's caller
//! makes, and only the caller can construct them, so the code that answers a call is safe Rust.

pub mod calls;
mod fields;
mod table;

pub use fields::{
    Bytes, CText, Destination, Header, HostLayout, HostPointer, LentBytes, List, NamedValue, Notify, Out,
    Program, Ref, Row, RunOptions, Source, Statistic, View,
};
pub use table::Table;
