//! The stand-in notices each misuse that a real driver might let pass. Each case has a device of its own,
//! since a fault lasts.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use cudarc::driver::sys::*;

const DOUBLE: &CStr = c"
.version 8.0
.target sm_80
.address_size 64
.visible .entry double(.param .u64 address) .maxntid 64
{
    .reg .b32 %r<1>;
    .reg .b64 %rd<1>;
    ld.param.u64 %rd0, [address];
    ld.global.u32 %r0, [%rd0];
    shl.b32 %r0, %r0, 1;
    st.global.u32 [%rd0], %r0;
    ret;
}";

fn check(status: CUresult) -> Result<(), String> {
    let mut reason = null();
    unsafe { cuGetErrorString(status, &mut reason) };
    status.result().map_err(|_| unsafe { CStr::from_ptr(reason) }.to_string_lossy().into_owned())
}

fn created<T>(create: impl FnOnce(*mut T) -> CUresult) -> T {
    let mut object = std::mem::MaybeUninit::uninit();
    check(create(object.as_mut_ptr())).unwrap();
    unsafe { object.assume_init() }
}

/// A word of memory, which is set to 0x01010101 on the first of two streams.
struct Setup {
    streams: [CUstream; 2],
    module: CUmodule,
    function: CUfunction,
    word: CUdeviceptr,
}

impl Setup {
    fn new(device: i32) -> Self {
        unsafe {
            check(cuCtxPushCurrent_v2(created(|out| cuDevicePrimaryCtxRetain(out, device)))).unwrap();
            let streams = [(); 2].map(|()| created(|out| cuStreamCreate(out, 1)));
            let mut properties: CUmemPoolProps = std::mem::zeroed();
            properties.allocType = CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            let pool = created(|out| cuMemPoolCreate(out, &properties));
            let word = created(|out| cuMemAllocFromPoolAsync(out, 4, pool, streams[0]));
            check(cuMemsetD8Async(word, 1, 4, streams[0])).unwrap();
            let module =
                created(|out| cuModuleLoadDataEx(out, DOUBLE.as_ptr().cast(), 0, null_mut(), null_mut()));
            let function = created(|out| cuModuleGetFunction(out, module, c"double".as_ptr()));
            Self { streams, module, function, word }
        }
    }

    fn launch(&mut self, threads: u32) -> Result<(), String> {
        let (mut parameters, stream) = ([(&raw mut self.word).cast()], self.streams[0]);
        check(unsafe {
            cuLaunchKernel(
                self.function,
                1,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                parameters.as_mut_ptr(),
                null_mut(),
            )
        })
    }

    /// Launches a graph of two kernels, of which the second has `dependencies` of 1 or 0.
    fn launch_graph(&mut self, dependencies: usize) -> Result<(), String> {
        let mut parameters = [(&raw mut self.word).cast()];
        unsafe {
            let mut launch: CUDA_KERNEL_NODE_PARAMS = std::mem::zeroed();
            (launch.func, launch.kernelParams) = (self.function, parameters.as_mut_ptr());
            [launch.gridDimX, launch.gridDimY, launch.gridDimZ] = [1; 3];
            [launch.blockDimX, launch.blockDimY, launch.blockDimZ] = [1; 3];
            let graph = created(|out| cuGraphCreate(out, 0));
            let first = created(|out| cuGraphAddKernelNode_v2(out, graph, null(), 0, &launch));
            created(|out| cuGraphAddKernelNode_v2(out, graph, &first, dependencies, &launch));
            check(cuGraphLaunch(created(|out| cuGraphInstantiateWithFlags(out, graph, 0)), self.streams[0]))
        }
    }

    fn read(&self, stream: usize) -> Result<u32, String> {
        let mut word = 0_u32;
        check(unsafe { cuMemcpyDtoHAsync_v2((&raw mut word).cast(), self.word, 4, self.streams[stream]) })?;
        check(unsafe { cuStreamSynchronize(self.streams[stream]) }).map(|()| word)
    }
}

#[test]
fn misuse_is_reported() {
    type Case = fn(&mut Setup) -> Result<u32, String>;
    let cases: [(Case, Result<u32, &str>); 9] = [
        (|s| s.launch(1).and_then(|()| s.read(0)), Ok(0x02020202)),
        (|s| s.launch_graph(1).and_then(|()| s.read(0)), Ok(0x04040404)),
        (|s| s.launch_graph(0).and_then(|()| s.read(0)), Err("step 1 races with step 0")),
        (|s| s.launch(2).and_then(|()| s.read(0)), Err("`st.global.u32 [%rd0], %r0`: global address")),
        (|s| s.launch(96).and_then(|()| s.read(0)), Err("does not take a block of that size")),
        (|s| s.read(1), Err("not yet allocated")),
        (
            |s| check(unsafe { cuMemFreeAsync(s.word, s.streams[0]) }).and_then(|()| s.read(0)),
            Err("has been freed"),
        ),
        (
            |s| s.launch(1).and(check(unsafe { cuModuleUnload(s.module) })).and_then(|()| s.read(0)),
            Err("unloaded"),
        ),
        (|s| check(unsafe { cuCtxPopCurrent_v2(null_mut()) }).and_then(|()| s.read(0)), Err("context")),
    ];
    // No other thread of this process reads the environment.
    unsafe { std::env::set_var("HLOX_FAKE_CUDA_DEVICES", cases.len().to_string()) };
    hlox_fake_cuda::install();
    check(unsafe { cuInit(0) }).unwrap();
    for (device, (case, expected)) in (0..).zip(cases) {
        match (case(&mut Setup::new(device)), expected) {
            (Err(reason), Err(part)) if reason.contains(part) => {}
            (outcome, _) => assert_eq!(outcome, expected.map_err(str::to_owned), "case {device}"),
        }
        unsafe { cuCtxPopCurrent_v2(null_mut()) };
    }
}
