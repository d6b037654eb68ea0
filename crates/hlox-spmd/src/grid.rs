//! The grid of replicas and partitions, and which of its devices meet in a collective.

use hlox_ir::{Collective, CollectiveKind};

use crate::error::{Result, ensure};

/// Devices are numbered by replica, and within that by partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    replicas: usize,
    partitions: usize,
}

impl std::fmt::Display for Grid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} replicas of {} partitions", self.replicas, self.partitions)
    }
}

impl Grid {
    /// The most devices that one program can run on.
    pub const MAX_DEVICES: usize = 4096;

    pub fn new(replicas: usize, partitions: usize) -> Result<Self> {
        ensure!(
            (1..=Self::MAX_DEVICES).contains(&replicas.saturating_mul(partitions)),
            "a program runs on 1 to {} devices, not on {replicas} replicas of {partitions} partitions",
            Self::MAX_DEVICES
        );
        Ok(Self { replicas, partitions })
    }

    pub fn replicas(self) -> usize {
        self.replicas
    }

    pub fn partitions(self) -> usize {
        self.partitions
    }

    pub fn devices(self) -> usize {
        self.replicas * self.partitions
    }

    pub fn replica(self, device: usize) -> usize {
        device / self.partitions
    }

    pub fn partition(self, device: usize) -> usize {
        device % self.partitions
    }

    /// The devices of each group, or of each pair of a source and a target. What the collective's
    /// own numbers count depends on its channel.
    pub fn groups(self, collective: &Collective) -> Result<Vec<Vec<usize>>> {
        use CollectiveKind::{AllToAll, Broadcast, Permute};
        let Self { replicas, partitions } = self;
        let each_partition = || 0..partitions;
        // Number `n` stands for device `n * stride + offset`. Each list of offsets makes one group.
        let (count, stride, offsets): (_, _, Vec<Vec<usize>>) = match collective.kind {
            _ if collective.channel.is_none() => {
                (replicas, partitions, each_partition().map(|own| vec![own]).collect())
            }
            _ if collective.use_global_device_ids => (self.devices(), 1, vec![vec![0]]),
            AllToAll { .. } | Broadcast | Permute => {
                (partitions, 1, (0..replicas).map(|replica| vec![replica * partitions]).collect())
            }
            _ => (replicas, partitions, vec![each_partition().collect()]),
        };
        let everyone = [(0..count as i64).collect()];
        let is_implied = collective.groups.iter().all(Vec::is_empty) && collective.kind != Permute;
        let listed = if is_implied { &everyone[..] } else { &collective.groups };
        let last = listed.iter().flatten().copied().max().unwrap_or(0);
        ensure!(
            last < count as i64,
            "it can never complete: it waits for device {last}, and there are only {count}"
        );
        let devices = |group: &Vec<i64>, offsets: &[usize]| -> Vec<usize> {
            let members = || group.iter().filter_map(|&member| usize::try_from(member).ok());
            offsets.iter().flat_map(|offset| members().map(move |member| member * stride + offset)).collect()
        };
        let groups = offsets.iter().flat_map(|offsets| listed.iter().map(|group| devices(group, offsets)));
        Ok(groups.filter(|group| !group.is_empty()).collect())
    }
}
