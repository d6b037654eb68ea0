//! The stand-in driver's memory and streams, and the handles that the libraries share.

use std::ffi::c_void;
use std::sync::LazyLock;

use hlox_ir::{ElementType, Literal, Scalar, TensorType};
use num_complex::Complex64;

pub type Address = u64;
pub type Stream = usize;
/// `None` once something has gone wrong, which has then been said on standard error.
pub type Done<T = ()> = Option<T>;
type Work = Box<dyn Fn() -> Done>;

/// The handle of any of the libraries.
#[derive(Default)]
pub struct Handle {
    pub stream: Stream,
}

/// # Safety
/// `F` must be the function's type.
unsafe fn driver<F: Copy>(name: &str) -> F {
    static DRIVER: LazyLock<libloading::Library> = LazyLock::new(|| {
        // SAFETY: the stand-in driver has no initialisers.
        unsafe { libloading::Library::new("libcuda.so.1") }.expect("the driver is loaded")
    });
    // SAFETY: the caller promises it.
    *unsafe { DRIVER.get(name) }.expect("the driver is the stand-in")
}

pub fn require(holds: bool, rule: &str) -> Done {
    if !holds {
        eprintln!("a stand-in library was misused: {rule}");
    }
    holds.then_some(())
}

/// Queues `work`, which is never freed since a graph may replay it.
pub fn queue(stream: Stream, work: impl Fn() -> Done + 'static) -> Done {
    extern "C" fn run(work: &Work) {
        work();
    }
    let work: &Work = Box::leak(Box::new(Box::new(work) as Work));
    // SAFETY: that is the function's type.
    let launch =
        unsafe { driver::<extern "C" fn(Stream, extern "C" fn(&Work), &Work) -> i32>("cuLaunchHostFunc") };
    require(launch(stream, run, work) == 0, "the handle's stream must be one of the current context")
}

pub fn read_bytes(from: Address, count: usize) -> Done<Vec<u8>> {
    let mut bytes = vec![0; count];
    // SAFETY: that is the function's type.
    let read = unsafe { driver::<extern "C" fn(*mut u8, Address, usize) -> i32>("hloxFakeRead") };
    require(read(bytes.as_mut_ptr(), from, count) == 0, "an operand must be defined memory").map(|()| bytes)
}

pub fn write_bytes(to: Address, bytes: &[u8]) -> Done {
    // SAFETY: that is the function's type.
    let write = unsafe { driver::<extern "C" fn(Address, *const u8, usize) -> i32>("hloxFakeWrite") };
    require(write(to, bytes.as_ptr(), bytes.len()) == 0, "a result must be allocated memory")
}

pub fn read(element: ElementType, from: Address, count: usize) -> Done<Vec<Complex64>> {
    require(from.is_multiple_of(element.bytes() as u64), "an array must be aligned to its elements")?;
    let ty = TensorType::new(element, &[count]);
    Some(Literal::new(ty.clone(), read_bytes(from, ty.bytes())?).scalars().map(Scalar::to_complex).collect())
}

pub fn write(element: ElementType, to: Address, values: &[Complex64]) -> Done {
    let ty = TensorType::new(element, &[values.len()]);
    write_bytes(to, &Literal::from_fn(ty, |position| Scalar::Complex(values[position])).bytes())
}

/// Fills memory that a library may use for itself with bytes that are NaN in every float type.
pub fn spoil(address: Address, bytes: usize) -> Done {
    write_bytes(address, &vec![0xFF; bytes])
}

/// # Safety
/// `scalar` must point to an element of this type in the host's memory.
pub unsafe fn host_scalar(element: ElementType, scalar: *const c_void) -> Complex64 {
    // SAFETY: the caller promises it.
    let bytes = unsafe { std::slice::from_raw_parts(scalar.cast::<u8>(), element.bytes()) };
    Literal::new(TensorType::scalar(element), bytes.to_vec()).get(0).to_complex()
}

/// Keeps the 10 bits of fraction that tensor cores take of an `f32`.
pub fn to_tf32(value: Complex64) -> Complex64 {
    let cut = |part: f64| f64::from(f32::from_bits((part as f32).to_bits() & !0x1FFF));
    Complex64::new(cut(value.re), cut(value.im))
}

/// Declares the calls that create an object, and perhaps destroy it.
macro_rules! objects {
    ($($ty:ty: $create:ident $($destroy:ident)?,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $create(out: &mut std::mem::MaybeUninit<Box<$ty>>) -> i32 {
            out.write(Box::default());
            0
        }

        $(#[unsafe(no_mangle)]
        extern "C" fn $destroy(_: Box<$ty>) -> i32 {
            0
        })?
    )*};
}

pub(crate) use objects;

objects! { Handle: cublasCreate_v2, Handle: cublasLtCreate, Handle: cudnnCreate, Handle: cusolverDnCreate, }

macro_rules! stream_setters {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(handle: &mut Handle, stream: Stream) -> i32 {
            handle.stream = stream;
            0
        }
    )*};
}

stream_setters!(cublasSetStream_v2 cudnnSetStream cusolverDnSetStream);
