"""Subnormals, and the floating-point state of the thread that calls hlox."""

import contextlib
import ctypes
import ctypes.util
import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError
from numpy.testing import assert_array_equal
from support import run_python

# The bits of MXCSR.
CONTROL, DEFAULT = 0xFFC0, 0x1F80
STATES = {"default": DEFAULT, "flushing": DEFAULT | 0x8040, "rounding up": DEFAULT | 0x4000}

needs_mxcsr = pytest.mark.skipif(
    (platform.machine(), platform.system()) != ("x86_64", "Linux"), reason="knows only this layout of fenv_t"
)

# Each result is large enough for every thread to make some of it. Prints the share that is not zero.
UNDERFLOWS = """
import jax, jax.numpy as jnp, numpy as np
small = np.full((1024, 1024), 2.0**-70, np.float32)
subnormal = np.full((1024, 1024), 2.0**-140, np.float32)
impulses = subnormal * (np.arange(1024) == 0)
for function, x in [
    (lambda x: x * x, small),
    (lambda x: x * 2.0**40, subnormal),
    (lambda x: x.sum(1), subnormal),
    (lambda x: x[:256, :8] @ x[:8], small),
    (lambda x: jnp.fft.fft(x).real, impulses),
]:
    print(np.mean([np.asarray(jax.jit(function)(x)).view(np.int32) << 1 != 0 for _ in range(3)]))
"""


@pytest.mark.parametrize(("flush", "share"), [(None, "1.0"), ("1", "0.0")])
def test_every_thread_keeps_subnormals_unless_asked_to_flush(flush, share):
    done = run_python("-c", UNDERFLOWS, HLOX_FLUSH_SUBNORMALS=flush, HLOX_NUM_THREADS="4")
    assert done.stdout.split() == [share] * 5, done.stderr


def test_flushing_leaves_the_caller_and_the_bits_of_constants_alone():
    program = """
import jax, numpy as np
bits = np.arange(1, 9, dtype=np.int32)
print(*np.asarray(jax.jit(lambda: -jax.numpy.asarray(bits.view(np.float32)))()).view(np.int32) & 0xff)
print((np.float32(2.0**-70) * np.float32(2.0**-70)).view(np.int32))
"""
    done = run_python("-c", program, HLOX_FLUSH_SUBNORMALS="1")
    assert done.stdout == "1 2 3 4 5 6 7 8\n512\n", done.stderr


def test_flushing_spares_the_subnormals_of_narrow_floats():
    program = """
import jax, jax.numpy as jnp, numpy as np
for dtype in [jnp.float4_e2m1fn, jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float16]:
    wide = np.float32([1, -1, 0]) * np.float32(jnp.finfo(dtype).smallest_subnormal)
    narrow = wide.astype(dtype)
    for source, target in [(narrow, wide), (wide, narrow)]:
        converted = jax.jit(lambda x: x.astype(target.dtype))(source)
        print(np.asarray(converted).tobytes() == target.tobytes())
"""
    done = run_python("-c", program, HLOX_FLUSH_SUBNORMALS="1")
    assert done.stdout.split() == ["True"] * 8, done.stderr


@contextlib.contextmanager
def caller_in(state):
    """Runs the block with these control bits, and checks that it ends with them."""
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    earlier, environment = (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
    libm.fegetenv(earlier)
    environment[:] = [*earlier[:7], STATES[state]]
    libm.fesetenv(environment)
    try:
        yield
    finally:
        libm.fegetenv(environment)
        libm.fesetenv(earlier)
    assert environment[7] & CONTROL == STATES[state]


@needs_mxcsr
@pytest.mark.parametrize("state", STATES)
@pytest.mark.parametrize("size", [3, 1 << 20])
def test_the_callers_state_changes_no_result_and_is_restored(state, size):
    x = np.resize(np.float32([2.0**-70, 1 + 2.0**-23, 3.3]), size)
    with caller_in(state):
        squares = jax.jit(lambda x: x * x)(x)
    assert_array_equal(squares, x * x)


@needs_mxcsr
@pytest.mark.parametrize("state", STATES)
def test_the_callers_state_changes_no_folded_constant(state):
    x = np.float32([2.0**-70, 1 + 2.0**-23, 3.3])
    lowered = jax.jit(lambda: jnp.multiply(x, x)).lower()
    with caller_in(state):
        compiled = lowered.compile()
    assert " multiply(" not in compiled.as_text()
    assert_array_equal(compiled(), x * x)


@needs_mxcsr
@pytest.mark.parametrize("state", STATES)
def test_the_callers_state_is_restored_after_an_error(state):
    def refuse(_):
        raise ValueError("refused")

    x = np.ones(3, np.float32)
    with caller_in(state), pytest.raises(JaxRuntimeError, match="refused"):
        jax.jit(lambda x: jax.pure_callback(refuse, x, x * x))(x)
    with caller_in(state), pytest.raises(JaxRuntimeError, match="unknown_target"):
        jax.jit(jax.ffi.ffi_call("unknown_target", jax.ShapeDtypeStruct((3,), np.float32)))(x)
