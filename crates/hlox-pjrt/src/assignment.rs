//! Which of a client's devices an executable runs on.

use crate::client::Client;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::protobuf::Message;

/// The numbers of the fields of `ExecutableBuildOptionsProto`, and of `DeviceAssignmentProto` inside it.
mod field {
    pub const REPLICAS: u64 = 4;
    pub const PARTITIONS: u64 = 5;
    pub const DEVICE_ASSIGNMENT: u64 = 9;

    pub const PARTITION: u64 = 3;
    pub const REPLICA_DEVICES: u64 = 1;
}

pub struct Assignment {
    pub replicas: usize,
    pub partitions: usize,
    /// By replica, and within that by partition.
    pub devices: Vec<&'static Device>,
    /// The replica and partition of each device.
    pub logical_ids: Vec<[i32; 2]>,
    /// The `DeviceAssignmentProto` of the options, or nothing.
    pub serialized: Vec<u8>,
}

impl Assignment {
    /// Options that name no devices get the first ones.
    pub fn new(client: &Client, build_options: &Message) -> Result<Self> {
        let [replicas, partitions] = [field::REPLICAS, field::PARTITIONS]
            .map(|count| build_options.number(count).unwrap_or(1).max(1) as usize);
        let (count, available) = (replicas.saturating_mul(partitions), client.devices.len());
        if count > available {
            return Err(Error::invalid(format!(
                "the program needs {count} devices, and there are {available}"
            )));
        }
        let serialized = build_options.bytes(field::DEVICE_ASSIGNMENT).unwrap_or_default();
        let columns = Message::parse(serialized)?
            .repeated(field::PARTITION)
            .map(|column| Message::parse(column)?.packed(field::REPLICA_DEVICES))
            .collect::<Result<Vec<_>>>()?;
        let device = |position: usize| {
            let named =
                columns.get(position % partitions).and_then(|column| column.get(position / partitions));
            client.device(named.map_or(position as i64, |id| id.cast_signed()))
        };
        Ok(Self {
            replicas,
            partitions,
            devices: (0..count).map(device).collect::<Result<_>>()?,
            logical_ids: (0..count).map(|at| [(at / partitions) as i32, (at % partitions) as i32]).collect(),
            serialized: serialized.to_vec(),
        })
    }
}
