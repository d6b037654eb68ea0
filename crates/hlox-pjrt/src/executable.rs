//! Compiled programs, and the questions that PJRT asks of one as soon as it is loaded.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::abi::calls::*;
use crate::abi::{Table, View};
use crate::analysis::Properties;
use crate::assignment::Assignment;
use crate::element;
use crate::layout::Layout;
use crate::serialized::Notes;
use crate::sharded::Sharded;

/// A run on fewer bytes is soon over, unless it has a loop or a callback.
const MAX_QUICK_BYTES: usize = 1 << 20;

/// Besides the code, it owns the answers to the caller's questions, which point into it.
pub struct Executable {
    pub compiled: hlox::Executable,
    pub notes: Notes,
    pub parameter_layouts: Vec<Layout>,
    pub output_layouts: Vec<Layout>,
    pub properties: OnceLock<Properties>,
    pub text: OnceLock<String>,
    pub assignment: Assignment,
    /// Set if there are several devices.
    pub sharded: Option<Sharded>,
    /// Whether a run could last until someone presses Ctrl-C.
    pub may_be_long: bool,
    output_elements: Vec<u32>,
    output_ranks: Vec<usize>,
    output_dims: Vec<usize>,
    deleted: AtomicBool,
}

impl Executable {
    pub fn new(
        compiled: hlox::Executable,
        notes: Notes,
        assignment: Assignment,
        sharded: Option<Sharded>,
        has_callbacks: bool,
    ) -> Self {
        let (signature, parts) = (compiled.signature(), sharded.as_ref().map(Sharded::part_types));
        let (parameters, results) =
            parts.as_ref().map_or((signature.parameters(), signature.results()), |[parameters, results]| {
                (parameters, results)
            });
        let has_loops = !compiled.backend_stats().contains(&("loops", 0));
        let arrays = signature.parameters().iter().chain(signature.results());
        let bytes = arrays.map(|ty| ty.bytes()).fold(compiled.scratch_bytes(), usize::saturating_add);
        Self {
            parameter_layouts: parameters.iter().map(Layout::of).collect(),
            output_layouts: results.iter().map(Layout::of).collect(),
            properties: OnceLock::new(),
            text: OnceLock::new(),
            assignment,
            sharded,
            may_be_long: has_loops || has_callbacks || bytes > MAX_QUICK_BYTES,
            output_elements: results.iter().map(|ty| element::code(ty.element)).collect(),
            output_ranks: results.iter().map(|ty| ty.rank()).collect(),
            output_dims: results.iter().flat_map(|ty| &ty.dims).copied().collect(),
            deleted: AtomicBool::new(false),
            compiled,
            notes,
        }
    }

    pub fn is_deleted(&self) -> bool {
        self.deleted.load(Ordering::Relaxed)
    }
}

pub fn install(table: &mut Table) {
    install_lifetime(table);
    install_placement(table);
    table.infallible(|call: &mut ExecutableName| {
        call.executable_name.write(View::text(call.executable.compiled.name()));
    });
    table.infallible(|call: &mut ExecutableFingerprint| {
        call.executable_fingerprint.write(View::text(&call.executable.notes.fingerprint));
    });
    table.infallible(|call: &mut ExecutableGetCompileOptions| {
        call.serialized_bytes.write(call.executable.notes.options.clone().into());
    });
    table.infallible(|call: &mut ExecutableNumOutputs| {
        _ = call.num_outputs.write(call.executable.output_ranks.len())
    });
    table.infallible(|call: &mut ExecutableOutputElementTypes| {
        call.output_types.write(View::of(&call.executable.output_elements));
    });
    table.infallible(|call: &mut ExecutableOutputDimensions| {
        call.num_outputs.write(call.executable.output_ranks.len());
        call.dims.write(call.executable.output_dims.as_ptr());
        call.dim_sizes.write(call.executable.output_ranks.as_ptr());
    });
}

fn install_lifetime(table: &mut Table) {
    table.infallible(|call: &mut LoadedExecutableGetExecutable| {
        call.executable.write(Box::new(Arc::clone(&call.loaded_executable)));
    });
    table.infallible(|call: &mut ExecutableDestroy| call.executable.take());
    table.infallible(|call: &mut LoadedExecutableDestroy| call.executable.take());
    table.infallible(|call: &mut LoadedExecutableDelete| {
        call.executable.deleted.store(true, Ordering::Relaxed)
    });
    table.infallible(|call: &mut LoadedExecutableIsDeleted| {
        _ = call.is_deleted.write(call.executable.is_deleted())
    });
}

fn install_placement(table: &mut Table) {
    table.infallible(|call: &mut ExecutableNumReplicas| {
        _ = call.num_replicas.write(call.executable.assignment.replicas)
    });
    table.infallible(|call: &mut ExecutableNumPartitions| {
        _ = call.num_partitions.write(call.executable.assignment.partitions)
    });
    table.infallible(|call: &mut LoadedExecutableAddressableDevices| {
        call.addressable_devices.write(View::of(&call.executable.assignment.devices));
    });
    table.infallible(|call: &mut LoadedExecutableAddressableDeviceLogicalIds| {
        call.addressable_device_logical_ids.write(View::of(&call.executable.assignment.logical_ids));
    });
    table.infallible(|call: &mut LoadedExecutableGetDeviceAssignment| {
        call.serialized_bytes.write(call.executable.assignment.serialized.clone().into());
    });
}
