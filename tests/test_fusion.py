"""What planning promises: few passes over memory, updates in place, and XLA's answers at awkward sizes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal
from support import run_on, statistics


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def positions(limit, *shape):
    return np.random.default_rng(shape).integers(0, limit, shape, dtype=np.int32)


def working_bytes(function, *args):
    return jax.jit(function).lower(*args).compile().memory_analysis().temp_size_in_bytes


def layer_norm_gradient(x, scale):
    def loss(x, scale):
        h = (x - x.mean(1, keepdims=True)) * lax.rsqrt(x.var(1, keepdims=True) + 1e-5) * scale
        return jnp.sum(jax.nn.softmax(h) * x)

    return jax.grad(loss, (0, 1))(x, scale)


def attention(q, k, v):
    return jax.nn.softmax(q @ k.mT) @ v


def gravity(position):
    offset = position[None] - position[:, None]
    return jnp.sum(offset * lax.rsqrt(jnp.sum(offset**2, -1, keepdims=True) + 0.1), 1)


def leapfrog(u, steps):
    def step(_, fields):
        before, now = fields
        return now, 0.3 * (jnp.roll(now, 1, 0) + jnp.roll(now, -1, 1)) - 0.5 * before

    return lax.fori_loop(0, steps, step, (u, 2 * u))


def three_way_shift(a, steps):
    return lax.fori_loop(0, steps, lambda _, c: (c[1], c[2], c[0][::-1] + 0.5 * c[1]), (a, a + 1, a * a))


def relax(u):
    def step(_, u):
        return u.at[1:-1, 1:-1].set((u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4)

    return lax.fori_loop(0, 11, step, u)


def fill_rows(table, x):
    def step(i, table):
        return lax.cond(x[i] > 0, lambda t: t.at[i].set(jnp.flip(t[i - 1]) + x[i]), lambda t: t, table)

    return lax.fori_loop(0, len(x), step, table)


def rollouts(weights, states):
    def step(carry, time):
        state, count = carry
        state = jnp.sin(jnp.tanh(state @ weights) @ weights.T / 40 + time).at[np.array([1, 3])].add(0.1) / 2
        return (state, count + 1), state[state[0].astype(np.int32) + np.array([0, 2])]

    def rollout(state):
        return lax.scan(step, (state, 0), jnp.linspace(0, 1, 100))

    return jax.vmap(rollout)(states)


def cropped_sum(x):
    """The sum shares a nest with the difference, and only planning finds that nothing reads it."""
    return x - 1, lax.pad(jnp.sum(x * x)[None], 0.5, [(-2, 3, 0)])


def first_maxima(values, where):
    best = jax.ops.segment_max(values, where, 13)
    return jax.ops.segment_min(jnp.where(values == best[where], jnp.arange(values.size), 1 << 30), where, 13)


PROGRAMS = {
    "rows of a prime count": (layer_norm_gradient, normal(1031, 197), normal(197)),
    "short rows": (lambda x: (x.argmax(1), jax.nn.log_softmax(x)), normal(20011, 7)),
    "narrow columns": (lambda x: (x.sum(0), x.max(0), (x * x).mean()), normal(70001, 3)),
    "a short last axis": (lambda x, m, g: x * m[:, None] + g, normal(30011, 3), normal(30011), normal(3)),
    "attention": (attention, normal(18, 67, 20), normal(18, 131, 20), normal(18, 131, 35)),
    "pairs": (gravity, normal(301, 3)),
    "a deep product": (lambda a, b: jnp.tanh(a.T @ b / 70), normal(5003, 29), normal(5003, 83)),
    "a transposed product": (lambda a, b, c: a @ b.T + c, normal(131, 2503), normal(97, 2503), normal(97)),
    "a transposition": (lambda x: x.transpose(2, 0, 1) + 1, normal(37, 61, 83)),
    "short axes transposed": (jnp.transpose, normal(7, 61, 67, 3)),
    "gathered columns": (lambda x, i: x.T[:, i], normal(131, 67), positions(131, 101)),
    "scans": (lambda x: (lax.cummax(x, 1, reverse=True), jnp.cumsum(x, 0)), normal(203, 1013)),
    "a small table": (lambda table, i: table[i] * 2, normal(23), positions(23, 10007)),
    "a stencil": (relax, normal(131, 257)),
    "guarded updates": (fill_rows, normal(300, 301), normal(300)),
    "rollouts": (rollouts, normal(5, 32), normal(210, 5)),
    "many updates of few rows": (
        lambda x, i, u: x.at[i].add(u),
        normal(101, 5),
        positions(103, 30000),
        normal(30000, 5),
    ),
    "many minima": (
        lambda x, i, u: x.at[i].min(u),
        positions(9, 5003),
        positions(5003, 70000),
        positions(99, 70000) - 9,
    ),
    "a deep product in parts": (
        lambda a, b: jnp.tanh(a.T @ jnp.sin(b) / 70),
        normal(20000, 29),
        normal(20000, 19),
    ),
    "an unread sum": (cropped_sum, normal(300, 1031)),
    "scatters": (first_maxima, normal(5003), positions(13, 5003)),
    **{f"{steps} swaps": (leapfrog, normal(67, 131), steps) for steps in range(3)},
    **{f"{steps} rotations": (three_way_shift, normal(1031), steps) for steps in range(5)},
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_xla(name):
    for got, want in zip(run_on("hlox", *PROGRAMS[name]), run_on("cpu", *PROGRAMS[name]), strict=True):
        assert_allclose(got, want, rtol=1e-4, atol=1e-4 * np.sqrt(np.mean(np.square(want, dtype=float))))


@pytest.mark.parametrize(
    ("function", "arguments", "unfused_bytes"),
    [
        (layer_norm_gradient, (normal(8192, 512), normal(512)), 4 * 8192 * 512),
        (gravity, (normal(4096, 3),), 4 * 4096 * 4096),
        (attention, (normal(2048, 64, 8),) * 3, 4 * 2048 * 64 * 64),
    ],
)
def test_intermediates_stay_in_tiles(function, arguments, unfused_bytes):
    assert working_bytes(function, *arguments) < unfused_bytes / 2


@pytest.mark.parametrize("name", ["2 swaps", "4 rotations", "a stencil", "guarded updates"])
def test_a_loop_copies_only_the_argument_that_it_changes(name):
    assert statistics(*PROGRAMS[name])["backend:copies"] == 1


def test_a_vmapped_loop_is_divided_among_threads():
    assert statistics(*PROGRAMS["rollouts"])["backend:divided-loops"] == 1


def test_a_loop_that_mixes_its_batch_stays_whole():
    def centred(x):
        return lax.fori_loop(0, 100, lambda _, x: jnp.tanh(jnp.sin(x) - x.mean()), x)

    assert statistics(centred, normal(256, 16))["backend:divided-loops"] == 0


@pytest.mark.parametrize("scale", [1.0, 2.0**-70])
@pytest.mark.parametrize("spelling", ["mk,kn->mn", "mk,nk->mn", "km,kn->mn"])
@pytest.mark.parametrize("depth", [210, 211])
def test_a_bf16_product_is_exact_even_where_its_terms_are_subnormal(depth, spelling, scale):
    sizes = {"m": 67, "k": depth, "n": 83}
    shapes = ([sizes[axis] for axis in axes] for axes in spelling[:5].split(","))
    a, b = ((positions(15, *shape) - 7) * scale for shape in shapes)
    got = jnp.einsum(
        spelling, a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=np.float32
    )
    assert_array_equal(got, np.einsum(spelling, a, b).astype(np.float32))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: jnp.abs(x[:, None] - y).sum(0),
        lambda x, y: jnp.abs(y[:, None] - x).max(1),
        lambda x, y: lax.reduce_window(jnp.concatenate([x, y[1:]]), 0.0, lax.add, x.shape, (1,), "VALID"),
    ],
    ids=["columns", "rows", "windows"],
)
def test_a_reduction_of_computed_terms_keeps_few_partial_results(function):
    x, y = (positions(5, size).astype(np.float32) for size in (40_001, 1003))
    assert_array_equal(run_on("hlox", function, x, y), run_on("cpu", function, x, y))
    assert working_bytes(function, normal(1_000_000), normal(100_000)) < 32 << 20


def test_a_donated_array_is_updated_in_place():
    update = jax.jit(lambda cache, row, at: cache.at[at].set(row * 2), donate_argnums=0)
    compiled = update.lower(normal(512, 64), normal(64), 7).compile()
    assert compiled.cost_analysis()["backend:copies"] == 0
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * 512 * 64


def test_equal_layers_share_their_kernels():
    def layers(x, weights):
        for weight in weights:
            x = jax.nn.softmax(jnp.tanh(x @ weight))
        return x

    two, twelve = (statistics(layers, normal(32, 48), [normal(48, 48)] * count) for count in (2, 12))
    assert two["backend:kernels"] == twelve["backend:kernels"]


@pytest.mark.parametrize("seed", range(12))
def test_carries_may_change_places_in_any_way(seed):
    """Small ones are copied and large ones trade addresses, and each must end in its own memory."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([3, 300, 400], 14)
    pick = rng.permutation if seed % 2 else lambda alike: rng.choice(alike, len(alike))
    sources = np.arange(len(sizes))
    for size in set(sizes):
        sources[sizes == size] = pick(sources[sizes == size])
    changes = [
        [lambda x: x, lambda x: x + 1, lambda x: x[::-1]][kind] for kind in rng.choice([0, 0, 1, 2], 14)
    ]

    def step(_, carries):
        return [change(carries[source]) for change, source in zip(changes, sources, strict=True)]

    loop = jax.jit(lambda trips, carries: lax.fori_loop(0, trips, step, carries))
    start = expected = [rng.integers(0, 1000, size, np.int32) for size in sizes]
    for trips in range(7):
        assert [carry.tolist() for carry in loop(trips, start)] == [carry.tolist() for carry in expected]
        expected = step(trips, expected)


@pytest.mark.parametrize("size", [5, 37, 100_000])
def test_a_sum_of_negative_zeros_from_a_negative_zero_is_negative(size):
    total = jax.jit(lambda x, start: lax.reduce(x, start, lambda a, b: a + b, (0,)))
    assert np.signbit(total(np.full(size, -0.0, np.float32), np.float32(-0.0)))
