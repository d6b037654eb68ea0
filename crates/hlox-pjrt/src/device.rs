//! Devices and their memory spaces. Both are immutable and never freed.

use std::ptr;
use std::sync::OnceLock;

use crate::abi::calls::*;
use crate::abi::{Table, View};
use crate::client::Platform;

pub struct Device {
    pub platform: Platform,
    /// Its position among its client's devices.
    pub id: usize,
    short_name: String,
    long_name: String,
    /// The first is the default. They point back to the device, so they are added to it.
    spaces: OnceLock<Vec<&'static MemorySpace>>,
}

/// A kind of memory of one device, in which JAX can place arrays.
#[repr(C)]
pub struct MemorySpace {
    /// Where C looks for an optional table of methods.
    methods: usize,
    pub device: &'static Device,
    pub kind: &'static str,
    kind_id: usize,
}

impl Device {
    pub fn new(platform: Platform, id: usize) -> &'static Self {
        let (short_name, long_name) = (format!("{}:{id}", platform.name()), platform.device_name(id));
        let device: &Self =
            Box::leak(Box::new(Self { platform, id, short_name, long_name, spaces: OnceLock::new() }));
        let space =
            |(kind_id, &kind)| &*Box::leak(Box::new(MemorySpace { methods: 0, device, kind, kind_id }));
        device.spaces.get_or_init(|| platform.memory_kinds().iter().enumerate().map(space).collect());
        device
    }

    pub fn spaces(&self) -> &[&'static MemorySpace] {
        self.spaces.get().expect("a new device is given its spaces")
    }

    pub fn default_space(&self) -> &'static MemorySpace {
        self.spaces()[0]
    }
}

impl MemorySpace {
    /// Different for each space of a client.
    fn id(&self) -> usize {
        self.device.id * self.device.spaces().len() + self.kind_id
    }
}

pub fn install(table: &mut Table) {
    install_device(table);
    install_memory_spaces(table);
}

fn install_device(table: &mut Table) {
    extern "C" fn nothing_to_free(_: usize) {}
    table.infallible(|call: &mut DeviceGetDescription| _ = call.device_description.write(call.device));
    table.infallible(|call: &mut DeviceDescriptionId| _ = call.id.write(call.device_description.id as i32));
    table.infallible(|call: &mut DeviceDescriptionProcessIndex| _ = call.process_index.write(0));
    table.infallible(|call: &mut DeviceDescriptionKind| {
        let device = &call.device_description;
        call.device_kind.write(View::text(device.platform.device_kind(device.id)));
    });
    table.infallible(|call: &mut DeviceDescriptionDebugString| {
        call.debug_string.write(View::text(&call.device_description.short_name));
    });
    table.infallible(|call: &mut DeviceDescriptionToString| {
        call.to_string.write(View::text(&call.device_description.long_name));
    });
    table.infallible(|call: &mut DeviceDescriptionAttributes| {
        call.num_attributes.write(0);
        call.attributes.write(ptr::null());
    });
    table.infallible(|call: &mut DeviceGetAttributes| {
        call.attributes.write(View::of(&[]));
        call.device_attributes.write(0);
        call.attributes_deleter.write(nothing_to_free);
    });
    table.infallible(|call: &mut DeviceIsAddressable| _ = call.is_addressable.write(true));
    table.infallible(|call: &mut DeviceLocalHardwareId| {
        _ = call.local_hardware_id.write(call.device.id as i32)
    });
    table.infallible(|call: &mut DeviceAddressableMemories| {
        _ = call.memories.write(View::of(call.device.spaces()))
    });
    table.infallible(|call: &mut DeviceDefaultMemory| _ = call.memory.write(call.device.default_space()));
}

fn install_memory_spaces(table: &mut Table) {
    table.infallible(|call: &mut MemoryId| _ = call.id.write(call.memory.id() as i32));
    table.infallible(|call: &mut MemoryKindId| _ = call.kind_id.write(call.memory.kind_id as i32));
    table.infallible(|call: &mut MemoryKind| _ = call.kind.write(View::text(call.memory.kind)));
    table
        .infallible(|call: &mut MemoryDebugString| _ = call.debug_string.write(View::text(call.memory.kind)));
    table.infallible(|call: &mut MemoryToString| _ = call.to_string.write(View::text(call.memory.kind)));
    table.infallible(|call: &mut MemoryAddressableByDevices| {
        call.devices.write(View::of(std::slice::from_ref(&call.memory.device)));
    });
}
