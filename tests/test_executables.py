"""Compiler options, what a compiled function reports of itself, and errors."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError
from jax.experimental import serialize_executable
from numpy.testing import assert_allclose, assert_array_equal
from support import statistics

A = np.arange(12, dtype=np.float32).reshape(3, 4) / 16
B = np.arange(20, dtype=np.float32).reshape(4, 5) / 16


def layer(a, b):
    return jnp.tanh(a @ b)


def repeats_itself(x):
    return jnp.sin(x) * jnp.sin(x)


def test_options_reach_the_passes():
    assert statistics(repeats_itself, A)["pass:cse"] >= 1
    assert "pass:cse" not in statistics(repeats_itself, A, hlox_disable_passes="cse")


@pytest.mark.parametrize(
    "options",
    [
        {"hlox_shuffle_inputs": "always"},
        {"hlox_fold": False},
        {"xla_cpu_enable_fast_math": True},
        {"xla_backend_optimization_level": 0},
    ],
)
def test_valid_and_foreign_options_are_accepted(options):
    assert_allclose(jax.jit(layer, compiler_options=options)(A, B), np.tanh(A @ B), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hlox_shufle": "always"}, "'hlox_shufle'.*hlox_shuffle_inputs"),
        ({"shuffle_inputs": "always"}, "'shuffle_inputs'.*hlox_shuffle_inputs"),
        ({"hlox_shuffle_inputs": "often"}, "`often`.*auto, always, never"),
        ({"hlox_shuffle_inputs": 3}, "`3`.*auto, always, never"),
    ],
)
def test_a_wrong_option_lists_the_valid_ones(options, message):
    with pytest.raises(JaxRuntimeError, match=message):
        jax.jit(layer, compiler_options=options)(A, B)


def test_as_text_shows_the_optimised_program():
    assert jax.jit(repeats_itself).lower(A).compile().as_text().count(" sine(") == 1


@pytest.mark.parametrize(
    ("name", "function"), [("topk", lambda a: jax.lax.top_k(a, 2)), ("erf", jax.lax.erf)]
)
def test_as_text_shows_ops_that_stablehlo_lacks(name, function):
    assert f" {name}(" in jax.jit(function).lower(A).compile().as_text()


def test_a_tiny_convolution_of_constants_is_folded():
    compiled = jax.jit(lambda: jnp.convolve(np.float32([1, 2, 3]), np.float32([10, 1]))).lower().compile()
    assert " convolution(" not in compiled.as_text()
    assert_array_equal(compiled(), [10, 21, 32, 3])


def test_a_sink_keeps_unused_work():
    def sunk(a):
        jax.lax.dce_sink(jnp.tanh(a), prevent_mlir_dce=True)
        return a

    compiled = jax.jit(sunk).lower(A).compile()
    assert "tanh" in compiled.as_text()
    assert_array_equal(compiled(A), A)


def test_cost_analysis():
    cost = statistics(layer, A, B)
    assert (cost["flops"], cost["transcendentals"]) == (2 * 3 * 4 * 5, 3 * 5)
    assert cost["bytes accessed"] >= 4 * (12 + 20 + 15)


def test_memory_analysis():
    memory = jax.jit(lambda a, b: (a * 2, b.sum()), donate_argnums=0).lower(A, B).compile().memory_analysis()
    assert memory.argument_size_in_bytes == A.nbytes + B.nbytes
    assert memory.output_size_in_bytes == A.nbytes + 4
    assert memory.alias_size_in_bytes == A.nbytes
    assert memory.generated_code_size_in_bytes > 0


def test_memory_analysis_counts_intermediate_arrays():
    def scratch(function):
        square = jax.ShapeDtypeStruct((1024, 1024), np.float32)
        return jax.jit(function).lower(square).compile().memory_analysis().temp_size_in_bytes

    assert scratch(lambda x: jnp.exp(x) + x) < 2**20
    assert 2**22 <= scratch(lambda x: x @ (x @ x)) < 2**26


def test_layouts_are_row_major():
    assert jax.jit(layer).lower(A, B).compile().output_formats.layout.major_to_minor == (0, 1)


def test_an_executable_survives_serialisation():
    compiled = jax.jit(layer).lower(A, B).compile()
    saved = serialize_executable.serialize(compiled)
    restored = serialize_executable.deserialize_and_load(*saved, execution_devices=jax.devices()[:1])
    assert_array_equal(restored(A, B), compiled(A, B))


def test_foreign_bytes_are_not_an_executable():
    device = jax.devices()[0]
    whole = device.client.serialize_executable(jax.jit(layer).lower(A, B).compile().runtime_executable())
    with pytest.raises(JaxRuntimeError):
        device.client.deserialize_executable(whole[: len(whole) // 2], [device])


def test_export_with_symbolic_shapes():
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 4"), np.float32)
    exported = jax.export.export(jax.jit(lambda a: (a @ B).sum(0) / a.shape[0]))(rows)
    for a in (A, A[:2]):
        assert_allclose(exported.call(a), (a @ B).mean(0), rtol=1e-6)


def test_a_foreign_ffi_target_is_named_with_the_line_that_calls_it():
    line = inspect.currentframe().f_lineno + 3

    def foreign(x):
        return jax.ffi.ffi_call("my_own_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(x) + 1

    with pytest.raises(JaxRuntimeError, match="my_own_kernel") as caught:
        jax.jit(foreign)(A)
    assert f"test_executables.py:{line}" in str(caught.value)


def test_a_result_beyond_memory_is_an_error():
    with pytest.raises(JaxRuntimeError, match="memory|large|elements"):
        jax.jit(lambda x: jnp.broadcast_to(x, (2**23, 2**23)))(np.float32(1))
    assert jnp.add(1, 2) == 3
