//! What the machine offers: cores and caches.

use std::sync::LazyLock;

const MAX_THREADS: usize = 1024;

/// How many threads run a parallel loop, the caller among them: `HLOX_NUM_THREADS`, or else the
/// cores that affinity and container quotas leave to the process.
pub fn threads() -> usize {
    static THREADS: LazyLock<usize> = LazyLock::new(|| {
        let available = || std::thread::available_parallelism().map_or(1, |n| n.get().min(MAX_THREADS));
        requested_threads().unwrap_or_else(available)
    });
    *THREADS
}

fn requested_threads() -> Option<usize> {
    let text = std::env::var("HLOX_NUM_THREADS").ok().filter(|text| !text.is_empty())?;
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
    if count.is_none() {
        eprintln!("hlox: ignoring HLOX_NUM_THREADS={text}: expected a number from 1 to {MAX_THREADS}");
    }
    count
}

/// Sizes of the data caches in bytes. The first two belong to one core, the last is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caches {
    pub l1: usize,
    pub l2: usize,
    pub l3: usize,
}

/// The caches that the system reports, with common sizes for those that it does not.
pub fn caches() -> Caches {
    static CACHES: LazyLock<Caches> = LazyLock::new(|| {
        let size = |level, common| reported_cache(level).filter(|&bytes| bytes > 0).unwrap_or(common);
        Caches { l1: size(0, 32 << 10), l2: size(1, 512 << 10), l3: size(2, 8 << 20) }
    });
    *CACHES
}

#[cfg(all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))]
#[allow(unsafe_code)]
fn reported_cache(level: usize) -> Option<usize> {
    let names = [libc::_SC_LEVEL1_DCACHE_SIZE, libc::_SC_LEVEL2_CACHE_SIZE, libc::_SC_LEVEL3_CACHE_SIZE];
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(names[level]) }.try_into().ok()
}

/// Where the C library does not know the sizes, Linux may. Its second entry is the instruction cache.
#[cfg(not(any(target_os = "macos", all(target_os = "linux", target_env = "gnu", target_arch = "x86_64"))))]
fn reported_cache(level: usize) -> Option<usize> {
    let path = format!("/sys/devices/system/cpu/cpu0/cache/index{}/size", [0, 2, 3][level]);
    let kibibytes: usize = std::fs::read_to_string(path).ok()?.trim().strip_suffix('K')?.parse().ok()?;
    Some(kibibytes << 10)
}

/// Those of the fastest cores. A cluster of them shares its second level, which is also the last.
#[cfg(target_os = "macos")]
fn reported_cache(level: usize) -> Option<usize> {
    let cluster = system_value(c"hw.perflevel0.l2cachesize");
    match level {
        0 => system_value(c"hw.perflevel0.l1dcachesize"),
        1 => cluster?.checked_div(system_value(c"hw.perflevel0.cpusperl2")?),
        _ => cluster,
    }
}

#[cfg(target_os = "macos")]
#[allow(unsafe_code)]
fn system_value(name: &std::ffi::CStr) -> Option<usize> {
    let (mut value, mut size) = (0usize, size_of::<usize>());
    // SAFETY: writes at most `size` bytes. A narrower integer fills the low ones.
    let status = unsafe {
        libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut size, std::ptr::null_mut(), 0)
    };
    (status == 0).then_some(value)
}
