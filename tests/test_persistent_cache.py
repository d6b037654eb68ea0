"""JAX's persistent compilation cache, and the serialised executables that it holds."""

import json
import struct

import jax
import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_array_equal
from support import run_python

PROGRAM = """
import json, jax, numpy as np

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
table = np.arange(5000, dtype=np.float32)
step = jax.jit(lambda x: jax.numpy.sort(-x * table)[:2])
values = np.asarray(step(np.ones(5000, np.float32))).tolist()
jax.jit(lambda x: jax.debug.print("printed {}", x))(np.int32(3))
values += jax.pmap(lambda x: jax.lax.psum(x, "i"), "i")(np.int32([1, 2])).tolist()
print(json.dumps([values, events.count("/jax/compilation_cache/cache_hits")]))
"""


def test_a_second_process_hits_the_cache_and_adds_nothing(tmp_path):
    def run():
        process = run_python(
            "-W",
            "error",
            "-c",
            PROGRAM,
            JAX_NUM_CPU_DEVICES="2",
            JAX_COMPILATION_CACHE_DIR=str(tmp_path),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
        printed, last = process.stdout.splitlines() or (process.stderr, "")
        assert printed == "printed 3"
        return json.loads(last)

    assert run() == [[-4999, -4998, 3, 3], 0]
    entries = set(tmp_path.iterdir())
    assert run() == [[-4999, -4998, 3, 3], 2]
    assert set(tmp_path.iterdir()) == entries


def test_the_serialised_form_is_a_saved_executable_with_its_fingerprint():
    device = jax.devices()[0]
    original = jax.jit(jnp.tanh).lower(np.float32(1)).compile().runtime_executable()
    serialised = device.client.serialize_executable(original)
    assert b"\x89HLOX" in serialised
    assert device.client.deserialize_executable(serialised, [device]).fingerprint == original.fingerprint


def test_the_form_from_before_saved_executables_loads():
    device, x = jax.devices()[0], jnp.arange(3)
    lowered = jax.jit(lambda x: x * 2).lower(x)
    whole = device.client.serialize_executable(lowered.compile().runtime_executable())
    jaxlib_header = whole[: whole.index(b"\x89HLOX")]
    earlier = b"hlox executable 1\n" + struct.pack("<Q", 0) + lowered.as_text().encode()
    executable = device.client.deserialize_executable(jaxlib_header + earlier, [device])
    [[result]] = executable.execute_sharded([x]).disassemble_into_single_device_arrays()
    assert_array_equal(result, [0, 2, 4])
