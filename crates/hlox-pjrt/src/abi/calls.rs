//! The struct of each call that the plugin answers, up to the last field that it uses.
//!
//! A field that stands for several of C's has the name of the first. A `Box` changes hands.
#![allow(unsafe_code)]
#![allow(dead_code, reason = "a call need not use all that it is given")]

use std::sync::Arc;

use super::{
    Bytes, Destination, Header, HostLayout, HostPointer, List, NamedValue, Notify, Out, Program, Ref, Row,
    RunOptions, Source, Statistic, View,
};
use crate::buffer::Buffer;
use crate::client::Client;
use crate::device::{Device, MemorySpace};
use crate::error::{Code, Error};
use crate::event::Event;
use crate::executable::Executable;
use crate::layout::Layout;
use crate::strided::Strided;

/// A position in the table of functions, or in that of an extension.
#[derive(Clone, Copy, Debug)]
pub enum Slot {
    Core(usize),
    Layouts(usize),
    Shardings(usize),
}

/// The struct of one call.
pub trait Call {
    const NAME: &str;
    const SLOT: Slot;
    /// Where the last field ends.
    const SIZE: usize;
}

/// What the layout test needs to know of a call: each field has its name, offset and size.
#[cfg(test)]
pub struct Declared {
    pub name: &'static str,
    pub slot: Slot,
    fields: &'static [(&'static str, usize, usize)],
}

macro_rules! calls {
    ($($table:ident($index:literal) $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            pub struct $name {
                header: Header,
                $(pub $field: $type,)*
            }

            impl Call for $name {
                const NAME: &str = stringify!($name);
                const SLOT: Slot = Slot::$table($index);
                const SIZE: usize = *[
                    size_of::<Header>(),
                    $(std::mem::offset_of!($name, $field) + size_of::<$type>(),)*
                ].last().unwrap();
            }
        )*

        #[cfg(test)]
        pub const DECLARED: &[Declared] = &[$(Declared {
            name: $name::NAME,
            slot: $name::SLOT,
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>()),)*],
        },)*];
    };
}

/// C's two kinds of executable are both a handle of this type.
type Shared = Arc<Executable>;
type Text = Out<View<u8>>;
type Devices = Out<View<&'static Device>>;
type Spaces = Out<View<&'static MemorySpace>>;
type NoFree = Out<extern "C" fn(usize)>;

calls! {
    Core(0) ErrorDestroy { error: Option<Box<Error>> }
    Core(1) ErrorMessage { error: Ref<Error>, message: Text }
    Core(2) ErrorGetCode { error: Ref<Error>, code: Out<Code> }
    Core(132) ErrorForEachPayload {}

    Core(3) PluginInitialize {}
    Core(4) PluginAttributes { attributes: Out<View<NamedValue>> }

    // An event that was ready from the start is never allocated: see `Event::ready`.
    Core(5) EventDestroy { event: Event }
    Core(6) EventIsReady { event: Event, is_ready: Out<bool> }
    Core(7) EventError { event: Event }
    Core(8) EventAwait { event: Event }
    Core(9) EventOnReady { event: Event, callback: Notify }

    Core(10) ClientCreate {
        create_options: List<NamedValue>,
        kv_get_callback: [usize; 4],
        client: Out<&'static Client>,
    }
    Core(11) ClientDestroy { client: Option<&'static Client> }
    Core(12) ClientPlatformName { client: &'static Client, platform_name: Text }
    Core(13) ClientProcessIndex { client: &'static Client, process_index: Out<i32> }
    Core(14) ClientPlatformVersion { client: &'static Client, platform_version: Text }
    Core(15) ClientDevices { client: &'static Client, devices: Devices }
    Core(16) ClientAddressableDevices { client: &'static Client, addressable_devices: Devices }
    Core(17) ClientLookupDevice { client: &'static Client, id: i32, device: Out<&'static Device> }
    Core(18) ClientLookupAddressableDevice {
        client: &'static Client,
        local_hardware_id: i32,
        addressable_device: Out<&'static Device>,
    }
    Core(19) ClientAddressableMemories { client: &'static Client, addressable_memories: Spaces }
    Core(20) ClientCompile {
        client: &'static Client,
        program: Ref<Program<List<u8>, List<u8>>>,
        compile_options: List<u8>,
        executable: Out<Box<Shared>>,
    }
    Core(22) ClientBufferFromHostBuffer {
        client: &'static Client,
        data: HostPointer,
        r#type: u32,
        dims: List<i64>,
        byte_strides: List<isize>,
        host_buffer_semantics: u32,
        device: Option<&'static Device>,
        memory: Option<&'static MemorySpace>,
        device_layout: usize,
        done_with_host_buffer: Out<Event>,
        buffer: Out<Box<Buffer>>,
    }
    Core(112) ClientCreateUninitializedBuffer {
        client: &'static Client,
        shape_dims: List<i64>,
        shape_element_type: u32,
        shape_layout: usize,
        device: Option<&'static Device>,
        memory: Option<&'static MemorySpace>,
        buffer: Out<Box<Buffer>>,
    }

    // A device is its own description.
    Core(23) DeviceDescriptionId { device_description: Ref<Device>, id: Out<i32> }
    Core(24) DeviceDescriptionProcessIndex { device_description: usize, process_index: Out<i32> }
    Core(25) DeviceDescriptionAttributes {
        device_description: usize,
        num_attributes: Out<usize>,
        attributes: Out<*const NamedValue>,
    }
    Core(26) DeviceDescriptionKind { device_description: Ref<Device>, device_kind: Text }
    Core(27) DeviceDescriptionDebugString { device_description: Ref<Device>, debug_string: Text }
    Core(28) DeviceDescriptionToString { device_description: Ref<Device>, to_string: Text }
    Core(29) DeviceGetDescription { device: &'static Device, device_description: Out<&'static Device> }
    Core(30) DeviceIsAddressable { device: usize, is_addressable: Out<bool> }
    Core(31) DeviceLocalHardwareId { device: Ref<Device>, local_hardware_id: Out<i32> }
    Core(32) DeviceAddressableMemories { device: Ref<Device>, memories: Spaces }
    Core(33) DeviceDefaultMemory { device: Ref<Device>, memory: Out<&'static MemorySpace> }
    Core(34) DeviceMemoryStats {
        device: Ref<Device>,
        bytes_in_use: Out<usize>,
        peak_bytes_in_use: Out<Statistic>,
        num_allocs: Out<[Statistic; 2]>,
        bytes_limit: Out<Statistic>,
        bytes_reserved: Out<[Statistic; 4]>,
        pool_bytes: Out<Statistic>,
    }
    Core(128) DeviceGetAttributes {
        device: usize,
        attributes: Out<View<NamedValue>>,
        device_attributes: Out<usize>,
        attributes_deleter: NoFree,
    }

    Core(35) MemoryId { memory: Ref<MemorySpace>, id: Out<i32> }
    Core(36) MemoryKind { memory: Ref<MemorySpace>, kind: Text }
    Core(37) MemoryDebugString { memory: Ref<MemorySpace>, debug_string: Text }
    Core(38) MemoryToString { memory: Ref<MemorySpace>, to_string: Text }
    Core(39) MemoryAddressableByDevices { memory: Ref<MemorySpace>, devices: Devices }
    Core(97) MemoryKindId { memory: Ref<MemorySpace>, kind_id: Out<i32> }

    Core(40) ExecutableDestroy { executable: Option<Box<Shared>> }
    Core(41) ExecutableName { executable: Ref<Shared>, executable_name: Text }
    Core(42) ExecutableNumReplicas { executable: Ref<Shared>, num_replicas: Out<usize> }
    Core(43) ExecutableNumPartitions { executable: Ref<Shared>, num_partitions: Out<usize> }
    Core(44) ExecutableNumOutputs { executable: Ref<Shared>, num_outputs: Out<usize> }
    Core(45) ExecutableSizeOfGeneratedCodeInBytes { executable: Ref<Shared>, size_in_bytes: Out<usize> }
    Core(46) ExecutableGetCostAnalysis {
        executable: Ref<Shared>,
        num_properties: Out<usize>,
        properties: Out<*const NamedValue>,
    }
    Core(47) ExecutableOutputMemoryKinds { executable: Ref<Shared>, num_outputs: Out<[usize; 3]> }
    Core(48) ExecutableOptimizedProgram {
        executable: Ref<Shared>,
        program: &'static mut Program<Destination, Text>,
    }
    Core(49) ExecutableSerialize { executable: Ref<Shared>, serialized_bytes: Out<Bytes> }
    Core(56) ExecutableDeserializeAndLoad {
        client: &'static Client,
        serialized_executable: List<u8>,
        loaded_executable: Out<Box<Shared>>,
        overridden_serialized_compile_options: List<u8>,
    }
    Core(90) ExecutableOutputElementTypes { executable: Ref<Shared>, output_types: Out<View<u32>> }
    Core(91) ExecutableOutputDimensions {
        executable: Ref<Shared>,
        num_outputs: Out<usize>,
        dims: Out<*const usize>,
        dim_sizes: Out<*const usize>,
    }
    Core(94) ExecutableFingerprint { executable: Ref<Shared>, executable_fingerprint: Text }
    Core(96) ExecutableGetCompiledMemoryStats {
        executable: Ref<Shared>,
        generated_code_size_in_bytes: Out<usize>,
        argument_size_in_bytes: Out<usize>,
        output_size_in_bytes: Out<usize>,
        alias_size_in_bytes: Out<usize>,
        temp_size_in_bytes: Out<usize>,
        host_generated_code_size_in_bytes: Out<[usize; 5]>,
        peak_memory_in_bytes: Out<usize>,
        total_size_in_bytes: Out<usize>,
    }
    Core(124) ExecutableGetCompileOptions { executable: Ref<Shared>, serialized_bytes: Out<Bytes> }

    Core(50) LoadedExecutableDestroy { executable: Option<Box<Shared>> }
    Core(51) LoadedExecutableGetExecutable { loaded_executable: Ref<Shared>, executable: Out<Box<Shared>> }
    Core(52) LoadedExecutableAddressableDevices { executable: Ref<Shared>, addressable_devices: Devices }
    Core(53) LoadedExecutableDelete { executable: Ref<Shared> }
    Core(54) LoadedExecutableIsDeleted { executable: Ref<Shared>, is_deleted: Out<bool> }
    Core(55) LoadedExecutableExecute {
        executable: Ref<Shared>,
        options: Ref<RunOptions>,
        argument_lists: Row<Row<Ref<Buffer>>>,
        num_devices: usize,
        num_args: usize,
        output_lists: Row<Row<Out<Box<Buffer>>>>,
        device_complete_events: Row<Out<Event>>,
    }
    Core(117) LoadedExecutableGetDeviceAssignment { executable: Ref<Shared>, serialized_bytes: Out<Bytes> }
    Core(130) LoadedExecutableAddressableDeviceLogicalIds {
        executable: Ref<Shared>,
        addressable_device_logical_ids: Out<View<[i32; 2]>>,
    }

    Core(58) BufferDestroy { buffer: Option<Box<Buffer>> }
    Core(59) BufferElementType { buffer: Ref<Buffer>, r#type: Out<u32> }
    Core(60) BufferDimensions { buffer: Ref<Buffer>, dims: Out<View<usize>> }
    Core(61) BufferUnpaddedDimensions { buffer: Ref<Buffer>, unpadded_dims: Out<View<usize>> }
    Core(62) BufferDynamicDimensionIndices { buffer: usize, dynamic_dim_indices: Out<View<usize>> }
    Core(64) BufferOnDeviceSizeInBytes { buffer: Ref<Buffer>, on_device_size_in_bytes: Out<usize> }
    Core(65) BufferDevice { buffer: Ref<Buffer>, device: Out<&'static Device> }
    Core(66) BufferMemory { buffer: Ref<Buffer>, memory: Out<&'static MemorySpace> }
    Core(67) BufferDelete { buffer: Ref<Buffer> }
    Core(68) BufferIsDeleted { buffer: Ref<Buffer>, is_deleted: Out<bool> }
    Core(69) BufferCopyToDevice { buffer: Ref<Buffer>, dst_device: Ref<Device>, dst_buffer: Out<Box<Buffer>> }
    Core(70) BufferToHostBuffer {
        src: Ref<Buffer>,
        host_layout: Option<Ref<HostLayout>>,
        dst: Destination,
        event: Out<Event>,
    }
    Core(71) BufferIsOnCpu { buffer: Ref<Buffer>, is_on_cpu: Out<bool> }
    Core(72) BufferReadyEvent { buffer: Ref<Buffer>, event: Out<Event> }
    Core(73) BufferUnsafePointer { buffer: Ref<Buffer>, buffer_pointer: Out<*const u8> }
    Core(74) BufferIncreaseExternalReferenceCount { buffer: Ref<Buffer> }
    Core(75) BufferDecreaseExternalReferenceCount { buffer: Ref<Buffer> }
    Core(76) BufferOpaqueDeviceMemoryDataPointer { buffer: Ref<Buffer>, device_memory_ptr: Out<*const u8> }
    Core(92) BufferCopyToMemory {
        buffer: Ref<Buffer>,
        dst_memory: &'static MemorySpace,
        dst_buffer: Out<Box<Buffer>>,
    }

    Layouts(0) LayoutsMemoryLayoutDestroy {}
    Layouts(1) LayoutsMemoryLayoutSerialize { layout: Layout, serialized_bytes: Out<Bytes> }
    Layouts(2) LayoutsClientGetDefaultLayout { client: &'static Client, r#type: u32, dims: List<i64>, layout: Out<Layout> }
    Layouts(3) LayoutsBufferMemoryLayout { buffer: Ref<Buffer>, layout: Out<Layout> }
    Layouts(5) LayoutsExecutableGetOutputLayouts {
        executable: Ref<Shared>,
        num_outputs: Out<usize>,
        layouts: Out<*const Layout>,
    }
    Layouts(6) LayoutsExecutableGetParameterLayouts {
        executable: Ref<Shared>,
        num_parameters: Out<usize>,
        layouts: Out<*const Layout>,
    }

    Shardings(0) ShardingsExecutableParameterShardings { executable: Ref<Shared>, num_parameters: Out<[usize; 3]> }
    Shardings(1) ShardingsExecutableOutputShardings { executable: Ref<Shared>, num_outputs: Out<[usize; 3]> }
}

impl DeviceMemoryStats {
    /// Marks as unknown the statistics that follow these, of which each version of the API has more.
    pub fn leave_later_unknown(&mut self) {
        // SAFETY: the caller's struct has the size that it states, and a zero flag is all that it asks.
        unsafe { (&raw mut *self).cast::<u8>().add(Self::SIZE).write_bytes(0, self.header.size - Self::SIZE) }
    }
}

impl ClientBufferFromHostBuffer {
    /// The bytes of the array, which `strided` must describe as this call's own fields do.
    pub fn source(&self, strided: &Strided) -> Source {
        // SAFETY: the caller's array covers all its elements, and `transfer` signals the caller only
        // once it has dropped the result.
        unsafe { self.data.source(strided.extent()) }
    }
}

/// One device's share of a call to execute.
pub struct Launch<'a> {
    pub executable: &'a Executable,
    pub options: &'a RunOptions,
    pub arguments: &'a [Ref<Buffer>],
    pub outputs: &'a mut [Out<Box<Buffer>>],
}

impl LoadedExecutableExecute {
    /// The arguments and the room for results of each device.
    pub fn launches(&mut self) -> impl ExactSizeIterator<Item = Launch<'_>> {
        let Self { executable, options, argument_lists, num_devices, num_args, output_lists, .. } = self;
        let (executable, options, results) =
            (&***executable, &**options, executable.compiled.signature().results().len());
        // SAFETY: both lists have a row for each device.
        let rows = unsafe {
            argument_lists.as_slice(*num_devices).iter().zip(output_lists.as_mut_slice(*num_devices))
        };
        // SAFETY: the one row has `num_args` buffers, and the other has room for every result.
        rows.map(move |(arguments, outputs)| unsafe {
            Launch {
                executable,
                options,
                arguments: arguments.as_slice(*num_args),
                outputs: outputs.as_mut_slice(results),
            }
        })
    }

    /// The room for each device's event, or none if the caller wants none.
    pub fn events(&mut self) -> &mut [Out<Event>] {
        let count = if self.device_complete_events.is_null() { 0 } else { self.num_devices };
        // SAFETY: a list of events has room for each device.
        unsafe { self.device_complete_events.as_mut_slice(count) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A line for each call: its name and slot, then `field:start:end` for each field, as a C
    /// compiler lays them out.
    const HEADER: &str = include_str!("layout.txt");

    #[test]
    fn calls_are_laid_out_as_in_the_c_header() {
        for call in DECLARED {
            let words: Vec<_> = HEADER
                .lines()
                .map(|line| line.split(' ').collect::<Vec<_>>())
                .find(|words| words[0] == call.name)
                .unwrap_or_else(|| panic!("{} is not in the header", call.name));
            assert_eq!(format!("{:?}", call.slot), words[1], "{}", call.name);
            for (field, offset, size) in call.fields {
                let start = format!("{}:{offset}:", field.trim_start_matches("r#"));
                let end = format!(":{}", offset + size);
                assert!(words.iter().any(|word| word.starts_with(&start)), "{}: {start}", call.name);
                assert!(words.iter().any(|word| word.ends_with(&end)), "{}: {start}{end}", call.name);
            }
        }
    }
}
