"""Random programs of collectives, loops and branches give what a plain model of the devices gives."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

SIZES = {"a": 2, "b": 4}
SEEDS = range(int(os.environ.get("HLOX_RANDOM_PROGRAMS", "12")))


def collective(rng, axis):
    """A function on one device's 4 by 4 array, and the same on those of all, indexed by [a, b]."""
    at, size = list(SIZES).index(axis), SIZES[axis]
    rank, ring = rng.randrange(size), [(i, (i + 1) % size) for i in range(size)]
    tiled = {"tiled": True}

    def scattered(x):
        parts = np.split(x.sum(at, keepdims=True), size, 2)
        return np.tile(np.concatenate(parts, at), (1, 1, size, 1))

    def exchanged(x):
        sent = [np.split(own, size, 2) for own in np.split(x, size, at)]
        return np.concatenate([np.concatenate([own[i] for own in sent], 2) for i in range(size)], at)

    return rng.choice(
        [
            (lambda x: lax.psum(x, axis), lambda x: x.sum(at, keepdims=True)),
            (lambda x: lax.pmax(x, axis), lambda x: x.max(at, keepdims=True)),
            (lambda x: lax.ppermute(x, axis, ring), lambda x: np.roll(x, 1, at)),
            (lambda x: lax.all_gather(x, axis)[rank], lambda x: x.take([rank], at)),
            (lambda x: jnp.tile(lax.psum_scatter(x, axis, **tiled), (size, 1)), scattered),
            (lambda x: lax.all_to_all(x, axis, 0, 0, **tiled), exchanged),
            (lambda x: x + lax.axis_index(axis), lambda x: x + np.indices(x.shape)[at]),
        ]
    )


def block(rng, axes, depth):
    """Two functions on three arrays, as `collective` gives. Collectives are only along `axes`."""
    steps = [statement(rng, axes, depth) for _ in range(rng.randint(1, 4))]

    def run(side, values):
        for step in steps:
            values = step[side](values)
        return values

    return lambda values: run(0, values), lambda values: run(1, values)


def statement(rng, axes, depth):
    target, first, second = (rng.randrange(3) for _ in range(3))

    def replace(values, new):
        return (*values[:target], new % 101, *values[target + 1 :])

    kind = rng.choice(["local", "collective", "collective"] + ["loop", "branch"] * (depth > 0))
    if kind == "collective" and axes:
        own, model = collective(rng, rng.choice(axes))
        return (
            lambda values: replace(values, own(values[first])),
            lambda values: replace(values, np.broadcast_to(model(values[first]), values[0].shape)),
        )
    if kind in ("loop", "branch"):
        return control(rng, kind, axes, depth, first)
    op = rng.choice([lambda x, y: x * y + 1, lambda x, y: x @ y, lambda x, y: x.mT + y[..., :1, :]])
    return (lambda values: replace(values, op(values[first], values[second])),) * 2


def control(rng, kind, axes, depth, source):
    """The way depends on data that is the same along the axes of the collectives inside."""
    inner = [axis for axis in axes if rng.random() < 0.7]
    bodies = [block(rng, inner, depth - 1) for _ in range(2)]

    def own(values):
        way = lax.pmax(values[source][0, 0], tuple(inner)) % 3
        if kind == "loop":
            return lax.fori_loop(0, way, lambda _, values: bodies[0][0](values), values)
        return lax.switch(way, [bodies[0][0], bodies[1][0], lambda values: values], values)

    def model(values):
        along = tuple(list(SIZES).index(axis) for axis in inner)
        way = values[source][..., :1, :1].max(along, keepdims=True) % 3
        for turn in range(2):
            taken, body = (way > turn, bodies[0]) if kind == "loop" else (way == turn, bodies[turn])
            values = tuple(np.where(taken, *pair) for pair in zip(body[1](values), values, strict=True))
        return values

    return own, model


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    rng, mesh = random.Random(seed), Mesh(np.reshape(jax.devices(), (2, 4)), tuple(SIZES))
    own, model = block(rng, list(SIZES), depth=3)
    # Each argument is the same along the axes that its spec leaves out.
    specs = tuple(P(*(axis if rng.random() < 0.6 else None for axis in SIZES)) for _ in range(3))
    draw = np.random.default_rng(seed).integers
    arrays = [draw(0, 101, [*(SIZES.get(axis, 1) for axis in spec), 4, 4], np.int32) for spec in specs]

    def body(*parts):
        return [value[None, None] for value in own(tuple(part[0, 0] for part in parts))]

    results = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=specs, out_specs=P(*SIZES), check_vma=False))(
        *arrays
    )
    np.testing.assert_array_equal(results, model(tuple(np.broadcast_to(x, (2, 4, 4, 4)) for x in arrays)))
