//! The versions that the plugin asks jaxlib for, and what it says when a newer JAX goes beyond them.
#![allow(unsafe_code)]

use std::sync::{LazyLock, OnceLock};

use crate::abi::calls::PluginAttributes;
use crate::abi::{CText, NamedValue, Table, View};

/// The Shardy whose attributes the importer decodes.
const SHARDY_VERSION: [i64; 3] = [0, 0, 2];

static NOTE: OnceLock<String> = OnceLock::new();

pub fn install(table: &mut Table) {
    // A newer jaxlib converts each program down to these. Unless told, it takes them to be twelve weeks old.
    static ATTRIBUTES: LazyLock<[NamedValue; 2]> = LazyLock::new(|| {
        [
            NamedValue::integers("stablehlo_current_version", &hlox::STABLEHLO_VERSION),
            NamedValue::integers("sdy_current_version", &SHARDY_VERSION),
        ]
    });
    table.infallible(|call: &mut PluginAttributes| _ = call.attributes.write(View::of(&*ATTRIBUTES)));
}

/// A sentence that names the JAX in use and the newest that was tested, if the one is newer than the other.
pub fn note() -> Option<&'static str> {
    NOTE.get().map(String::as_str).filter(|note| !note.is_empty())
}

/// Sets the [`note`]. The first one given stays.
#[unsafe(no_mangle)]
extern "C" fn hlox_note_versions(note: CText) {
    NOTE.get_or_init(|| note.to_string_lossy().into_owned());
}
