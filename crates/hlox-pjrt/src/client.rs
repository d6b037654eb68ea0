//! Clients, each with a platform and its devices. A client is immutable and never freed.

use hlox::cuda;

use crate::abi::calls::*;
use crate::abi::{Table, View};
use crate::device::{Device, MemorySpace};
use crate::error::{Code, Error, Result};

const MAX_DEVICES: i64 = hlox::Grid::MAX_DEVICES as i64;

/// What a client's devices are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    /// Any number of devices, which share main memory and the thread pool.
    Cpu,
    /// These GPUs.
    Cuda(&'static [cuda::Device]),
}

impl Platform {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "hlox",
            Self::Cuda(_) => "hlox_cuda",
        }
    }

    pub fn device_kind(self, id: usize) -> &'static str {
        match self {
            Self::Cpu => "hlox cpu",
            Self::Cuda(gpus) => gpus[id].name(),
        }
    }

    pub fn device_name(self, id: usize) -> String {
        match self {
            Self::Cpu => format!("HloxDevice(id={id})"),
            Self::Cuda(_) => format!("HloxCudaDevice(id={id})"),
        }
    }

    /// The first is the default.
    pub fn memory_kinds(self) -> &'static [&'static str] {
        match self {
            Self::Cpu => &["device", "pinned_host", "unpinned_host"],
            Self::Cuda(_) => &["device"],
        }
    }
}

pub struct Client {
    pub platform: Platform,
    pub devices: Vec<&'static Device>,
    version: String,
    spaces: Vec<&'static MemorySpace>,
}

impl Client {
    fn new(platform: Platform, version: String, device_count: usize) -> &'static Self {
        let devices: Vec<_> = (0..device_count).map(|id| Device::new(platform, id)).collect();
        let spaces = devices.iter().flat_map(|device| device.spaces()).copied().collect();
        Box::leak(Box::new(Self { platform, devices, version, spaces }))
    }

    pub fn device(&self, id: i64) -> Result<&'static Device> {
        let found = usize::try_from(id).ok().and_then(|id| self.devices.get(id).copied());
        found.ok_or_else(|| Error::invalid(format!("{} has no device {id}", self.platform.name())))
    }

    /// The space for a new buffer, for which a caller names a space, a device or neither.
    pub fn space(
        &self,
        space: Option<&'static MemorySpace>,
        device: Option<&Device>,
    ) -> &'static MemorySpace {
        space.unwrap_or_else(|| device.unwrap_or(self.devices[0]).default_space())
    }
}

pub fn install(table: &mut Table) {
    table.infallible(|_: &mut PluginInitialize| ());
    table.fallible(create_client);
    table.infallible(|call: &mut ClientDestroy| {
        // Work that ended during the process's exit would call into a jaxlib that is half gone.
        let devices = call.client.into_iter().flat_map(|client| &client.devices);
        devices.filter_map(|device| device.gpu()).for_each(|gpu| _ = gpu.synchronize());
    });
    table.infallible(|call: &mut ClientPlatformName| {
        call.platform_name.write(View::text(call.client.platform.name()));
    });
    table.infallible(|call: &mut ClientPlatformVersion| {
        call.platform_version.write(View::text(&call.client.version));
    });
    table.infallible(|call: &mut ClientProcessIndex| _ = call.process_index.write(0));
    table.infallible(|call: &mut ClientDevices| _ = call.devices.write(View::of(&call.client.devices)));
    table.infallible(|call: &mut ClientAddressableDevices| {
        call.addressable_devices.write(View::of(&call.client.devices));
    });
    table.infallible(|call: &mut ClientAddressableMemories| {
        call.addressable_memories.write(View::of(&call.client.spaces));
    });
    table.fallible(|call: &mut ClientLookupDevice| {
        call.client.device(call.id.into()).map(|found| _ = call.device.write(found))
    });
    table.fallible(|call: &mut ClientLookupAddressableDevice| {
        call.client
            .device(call.local_hardware_id.into())
            .map(|found| _ = call.addressable_device.write(found))
    });
}

fn create_client(call: &mut ClientCreate) -> Result<()> {
    let option = |name| call.create_options.iter().find_map(|option| option.integer_named(name));
    if let Some(processes @ 2..) = option("num_nodes") {
        let message = format!(
            "jax.distributed was initialised with {processes} processes, but hlox runs in one. \
             For several devices in this process, set jax_num_cpu_devices instead"
        );
        return Err(Error::new(Code::Unimplemented, message));
    }
    if option("cuda") == Some(1) {
        let gpus = cuda::Device::all()?;
        let version = format!("{} for sm_{}", hlox::BUILD, gpus[0].capability());
        call.client.write(Client::new(Platform::Cuda(gpus), version, gpus.len()));
        return Ok(());
    }
    let count = option("num_devices").unwrap_or(1);
    if !(1..=MAX_DEVICES).contains(&count) {
        return Err(Error::invalid(format!("hlox can have from 1 to {MAX_DEVICES} devices, not {count}")));
    }
    let version = format!("{} for {}", hlox::BUILD, hlox::target_name()?);
    call.client.write(Client::new(Platform::Cpu, version, count as usize));
    Ok(())
}
