"""Each core transformation fires on an ordinary JAX program, and XLA accepts what `hlox opt` prints."""

import re

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from jax import lax
from jax.experimental import serialize_executable
from numpy.testing import assert_allclose, assert_array_equal
from support import run_on, run_python, statistics

ALWAYS = {"hlox_shuffle_inputs": "always"}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def with_weights(model, x):
    """The model as a function of its input and a list of random weights, and arguments for it."""
    shapes, structure = jax.tree.flatten(jax.eval_shape(model.init, jax.random.key(0), x))
    weights = [normal(*leaf.shape) / 8 for leaf in shapes]
    return lambda x, weights: model.apply(structure.unflatten(weights), x), (x, weights)


class Transformer(nn.Module):
    layers: int

    @nn.compact
    def __call__(self, x):
        for _ in range(self.layers):
            mask = nn.make_causal_mask(x[..., 0])
            x += nn.MultiHeadDotProductAttention(num_heads=2)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(x.shape[-1])(nn.gelu(nn.Dense(64)(nn.LayerNorm()(x))))
        return x


class Stem(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(16, (7, 7), strides=2, padding=3)(x)
        return nn.max_pool(nn.relu(x), (3, 3), strides=(2, 2), padding="SAME")


def transformer(layers=2):
    return with_weights(Transformer(layers), normal(2, 16, 32))


def einsum():
    return lambda a, b: jnp.einsum("mbkl,lkbn->bmn", a, b), (normal(6, 5, 3, 4), normal(4, 3, 5, 7))


def stem():
    return with_weights(Stem(), normal(2, 33, 32, 3))


def collatz():
    def step(_, n):
        return lax.cond(n & 1 == 1, lambda: 3 * n + 1, lambda: (n >> 1) + (n >> 20))

    return lambda n: lax.fori_loop(0, 50, step, n), (np.int32(27),)


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def command(tmp_path, function, args, name, *options):
    """What the `hlox` command prints for the function's StableHLO."""
    file = tmp_path / "program.mlir"
    file.write_text(jax.jit(function).lower(*args).as_text())
    finished = run_python("-m", "hlox", name, str(file), *options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("program", [transformer, einsum, stem, collatz])
def test_results_agree_with_xla(program):
    function, args = program()
    assert_same(run_on("hlox", function, *args), run_on("cpu", function, *args))


def test_repeated_layers_share_their_values_and_kernels():
    few, many = (statistics(function, *args) for function, args in map(transformer, [3, 6]))
    assert many["pass:cse"] > few["pass:cse"] > 0
    assert many["pass:dedupe"] > few["pass:dedupe"] > 0
    assert many["backend:kernels"] == few["backend:kernels"]


def test_an_einsum_is_canonicalised():
    function, args = einsum()
    assert statistics(function, *args)["pass:canonicalize-dots"] == 1


def test_a_stem_is_shuffled_when_asked_and_survives_serialisation():
    function, args = stem()
    assert statistics(function, *args, **ALWAYS)["pass:shuffle-inputs"] == 1
    assert statistics(function, *args)["pass:shuffle-inputs"] == 0
    compiled = jax.jit(function).lower(*args).compile(ALWAYS)
    saved = serialize_executable.serialize(compiled)
    reloaded = serialize_executable.deserialize_and_load(*saved, execution_devices=jax.devices()[:1])
    image = jnp.asarray(args[0])
    for executable in (compiled, reloaded):
        assert_same([executable(image, args[1])], run_on("cpu", function, *args))
    assert reloaded.cost_analysis()["pass:shuffle-inputs"] == 1
    assert_array_equal(image, args[0])


def test_a_wide_patch_embedding_is_shuffled_by_default():
    function, args = with_weights(nn.Conv(768, (4, 4), strides=4), normal(2, 16, 16, 3))
    assert statistics(function, *args)["pass:shuffle-inputs"] == 1
    assert_same(run_on("hlox", function, *args), run_on("cpu", function, *args))


def test_a_training_step_is_right_with_the_shuffle_forced():
    function, args = stem()
    gradient = jax.grad(lambda x, weights: jnp.mean(function(x, weights) ** 2), argnums=1)
    assert statistics(gradient, *args, **ALWAYS)["pass:shuffle-inputs"] == 1
    assert_same(jax.jit(gradient, compiler_options=ALWAYS)(*args), run_on("cpu", gradient, *args))


@pytest.mark.parametrize(
    ("disabled", "count"),
    [("", "pass:branch-to-select"), ("branch-to-select", "backend:branches-to-selects")],
    ids=["in the graph", "in the kernel"],
)
def test_a_cond_in_a_scalar_loop_leaves_only_the_branches_of_the_loop(tmp_path, disabled, count):
    function, args = collatz()
    assert statistics(function, *args, hlox_disable_passes=disabled)[count] == 1
    options = ["--emit", "asm", "--set", f"disable-passes={disabled}"]
    assembly = command(tmp_path, function, args, "compile", *options)
    # The other is the loop's check for Ctrl-C.
    assert len(re.findall(r"\bj(?!mp)[a-z]+ ", assembly)) == 2
    assert "cmov" in assembly


@pytest.mark.parametrize("passes", [[], ["--passes", "cse,dedupe,canonicalize-dots,shuffle-inputs"]])
@pytest.mark.parametrize("program", [transformer, einsum, stem, collatz])
def test_xla_runs_the_output_of_opt(tmp_path, program, passes):
    function, args = program()
    text = command(tmp_path, function, args, "opt", "--set", "shuffle-inputs=always", *passes)
    assert ("// The runtime shuffles parameter 0" in text) == (program is stem)
    device = jax.devices("cpu")[0]
    executable = device.client.compile_and_load(text, [device], jax.extend.backend.get_compile_options(1, 1))
    results = executable.execute(jax.device_put(jax.tree.leaves(args), device))
    assert_same(results, run_on("cpu", function, *args))
