"""What a JAX user sees of `hlox_cuda`.

`test_cuda.py` runs this file on the stand-in driver and libraries, and `make test-gpu` on a GPU.
"""

import concurrent.futures
import ctypes
import os
import pickle
import signal
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from support import run_on, statistics

F32 = np.float32


def normal(*shape, dtype=F32):
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real).astype(dtype)


def assert_as_on_cpu(function, *args, tolerance=1e-4):
    with jax.default_matmul_precision("highest"):
        results = [run_on(platform, function, *args) for platform in ("hlox_cuda", "cpu")]
    for got, want in zip(*results, strict=True):
        scale = np.abs(np.nan_to_num(want)).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, strict=True)


def test_the_device_describes_itself():
    device = jax.devices()[0]
    assert (device.platform, repr(device)) == ("hlox_cuda", "HloxCudaDevice(id=0)")
    assert device.device_kind and "sm_" in device.client.platform_version


@pytest.mark.parametrize("dtype", [bool, jnp.int4, np.uint8, jnp.bfloat16, F32, np.complex64])
def test_arrays_come_back_as_they_went(dtype):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype)
    for view in (array, array.T, array[:, ::-1, 1:], array[:0], array[0, 0, 1]):
        np.testing.assert_array_equal(np.asarray(jax.device_put(view)), view, strict=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(jax.device_put(array))), array)


def test_the_host_may_reuse_its_array_at_once():
    array = np.ones(10_000, F32)
    copy = jax.device_put(array)
    array[:] = 2
    assert float(copy.sum()) == 10_000


def test_results_become_ready():
    result = jax.jit(lambda x: x * 2)(np.arange(5))
    result.copy_to_host_async()
    assert result.block_until_ready().is_ready()
    assert result.tolist() == [0, 2, 4, 6, 8]


def test_a_donated_array_gives_its_memory():
    state = jax.device_put(np.arange(1000))
    address = state.unsafe_buffer_pointer()
    result = jax.jit(lambda x: x + 1, donate_argnums=0)(state)
    assert state.is_deleted() and result.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(result, np.arange(1, 1001))


def test_a_donated_array_may_also_be_another_argument():
    state = jax.device_put(np.arange(1000))
    result = jax.jit(lambda x, y: x + y[::-1], donate_argnums=0)(state, state)
    np.testing.assert_array_equal(result, np.full(1000, 999))


def test_memory_is_counted_and_given_back():
    device = jax.devices()[0]
    before = device.memory_stats()["bytes_in_use"]
    array = jax.device_put(np.zeros(1 << 20, np.uint8))
    stats = device.memory_stats()
    assert before + (1 << 20) <= stats["bytes_in_use"] <= stats["peak_bytes_in_use"] < stats["bytes_limit"]
    array.delete()
    jnp.zeros(()).block_until_ready()
    assert device.memory_stats()["bytes_in_use"] < before + (1 << 20)


def test_the_process_and_its_arrays_outlive_a_lack_of_memory():
    rows = jax.devices()[0].memory_stats()["bytes_limit"] // (1 << 20) + 1
    grow = jax.jit(lambda x: (x + 1, jnp.full((rows, 1 << 18), x[0])), donate_argnums=0)
    state = jnp.ones(3)
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED: out of memory on GPU 0"):
        grow(state)
    assert (state + 1).tolist() == [2, 2, 2]


def test_an_array_that_no_gpu_could_hold_is_named_by_its_size():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"RESOURCE_EXHAUSTED.* 64000000000000 bytes"):
        jnp.zeros((4_000_000, 4_000_000), F32)


def spin(x, step=jnp.abs):
    return lax.while_loop(lambda x: x.sum() >= 0, step, x)


@pytest.mark.parametrize(
    ("function", "shape"),
    [(spin, (2,)), (lambda x: spin(x, jnp.sort), (100,)), (jax.vmap(spin), (6, 900))],
    ids=["in a block", "in a graph", "in chunks"],
)
def test_ctrl_c_ends_an_endless_loop(function, shape):
    endless, start = jax.jit(function), jnp.ones(shape)
    endless(-start)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        endless(start)
    assert int(endless(-start).sum()) == -start.size


def test_loops_and_branches_follow_their_data():
    @jax.jit
    def function(x, limit):
        def step(state):
            count, x = state
            branches = [lambda x: x, lambda x: jnp.sort(x) + 1, lambda x: x - x.mean() + jnp.roll(x, 1)]
            return count + 1, lax.switch(count % 3, branches, x)

        return lax.while_loop(lambda state: state[0] < limit, step, (0, x))

    for limit in (5, 0, 3):
        assert_as_on_cpu(function, normal(3000), limit)


def test_threads_share_a_program():
    function = jax.jit(lambda x: jnp.sort(x - x.max())[::2].cumsum())

    def work(seed):
        x = np.random.default_rng(seed).integers(0, 100, 500, np.int32)
        return all(np.array_equal(function(x), np.sort(x - x.max())[::2].cumsum()) for _ in range(3))

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(8)))


def test_callbacks_run_in_order_and_may_use_the_device():
    seen = []

    def note(x):
        seen.append(int(x))
        return np.asarray(jax.device_put(x, jax.devices()[0]) * 2)

    def step(x, _):
        return io_callback(note, jax.ShapeDtypeStruct((), np.int32), x + 1, ordered=True), None

    assert int(jax.jit(lambda x: lax.scan(step, x, length=4)[0])(0)) == 30
    jax.effects_barrier()
    assert seen == [1, 3, 7, 15]


def test_a_failing_callback_is_the_calls_error():
    with pytest.raises(jax.errors.JaxRuntimeError, match="ZeroDivisionError"):
        jax.jit(lambda x: jax.pure_callback(lambda x: 1 // 0, x, x))(1.0)
    assert float(jnp.ones(2).sum()) == 2


def test_dlpack_names_the_gpu():
    array = jnp.arange(6, dtype=jnp.bfloat16)
    assert array.__dlpack_device__() == (2, 0)
    capsule = array.__dlpack__(stream=1)
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor")
    data, device, rank, dtype = np.frombuffer(ctypes.string_at(pointer, 24), "u8, 2i4, i4, 4u1")[0]
    assert (device.tolist(), rank, dtype.tolist()) == ([2, 0], 1, [4, 16, 1, 0])
    assert data not in (0, array.unsafe_buffer_pointer())
    assert np.from_dlpack(jnp.arange(3), device="cpu").tolist() == [0, 1, 2]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_why_it_has_no_gpu():
    array = jnp.arange(3).block_until_ready()
    if (child := os.fork()) == 0:
        try:
            np.asarray(array)
        except Exception as error:
            os._exit(0 if "forked" in str(error) else 1)
        os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_large_product_is_a_librarys():
    args = normal(640, 448), normal(448, 512)
    assert statistics(jnp.dot, *args)["backend:library-calls"] == 1
    assert_as_on_cpu(jnp.dot, *args, tolerance=1e-5)


def test_a_large_convolution_and_its_gradients_are_a_librarys():
    def gradients(x, w, dy):
        y, pull_back = jax.vjp(lambda x, w: lax.conv(x, w, (2, 2), "SAME"), x, w)
        return y, pull_back(dy)

    args = normal(4, 96, 40, 40), normal(100, 96, 3, 3), normal(4, 100, 20, 20)
    assert statistics(gradients, *args)["backend:library-calls"] == 3
    assert_as_on_cpu(gradients, *args, tolerance=1e-5)


def test_fourier_transforms():
    def transforms(x, z):
        return jnp.fft.rfft2(x), jnp.fft.ifft(z), jnp.fft.irfft2(z), jnp.fft.irfft(z, 7)

    assert_as_on_cpu(transforms, normal(2, 6, 9), normal(3, 5, 4, dtype=np.complex64))


@pytest.mark.parametrize(("batch", "dtype"), [((), F32), ((3,), np.complex64)])
def test_linear_algebra(batch, dtype):
    def solutions(a, wide):
        positive = a @ a.mT.conj() + jnp.eye(12)
        (values, vectors), (u, s, vt) = jnp.linalg.eigh(positive), jnp.linalg.svd(wide, full_matrices=False)
        rebuilt = (vectors * values[..., None, :]) @ vectors.mT.conj(), (u * s[..., None, :]) @ vt
        factors = jnp.linalg.cholesky(positive), lax.linalg.lu(wide), jnp.linalg.qr(wide.mT)
        return (
            values,
            s,
            rebuilt,
            factors,
            jnp.linalg.solve(positive, a),
            jnp.abs(jnp.linalg.eigvals(a)).max(),
        )

    assert_as_on_cpu(solutions, normal(*batch, 12, 12, dtype=dtype), normal(*batch, 9, 14, dtype=dtype))


def test_a_failed_factorisation_is_nan():
    matrices = np.stack([np.eye(10), -np.eye(10), np.full((10, 10), np.nan)]).astype(F32)
    assert np.isnan(jnp.linalg.cholesky(matrices)[:, 9, 9]).tolist() == [False, True, True]
    assert np.isnan(jnp.linalg.eigvalsh(matrices)[:, 0]).tolist() == [False, False, True]
    assert np.isnan(jnp.linalg.svdvals(matrices)[:, 0]).tolist() == [False, False, True]
