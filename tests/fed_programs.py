"""Federated programs of many kinds, each of a server's `w` and the clients' `data`.

A program takes its intrinsics as an argument, so that it can also be run with ones made of plain JAX.
"""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
from hlox import fed
from jax import lax

FEATURES, EXAMPLES = 4, 5
PROGRAMS = {}


def example(size, seed=0):
    rng = np.random.default_rng(seed)
    data = {
        "x": rng.normal(size=(size, EXAMPLES, FEATURES)).astype(np.float32),
        "y": rng.normal(size=(size, EXAMPLES)).astype(np.float32),
        "n": rng.integers(1, EXAMPLES + 1, size, np.int32),
        "id": np.arange(size, dtype=np.int32),
    }
    return np.linspace(-0.5, 1, FEATURES, dtype=np.float32), data


def federated(function):
    return fed.program(client_args="data")(lambda w, data: function(fed, w, data))


def plain(function):
    """The program without any of hlox's primitives."""

    def mean(x, weight=None):
        return jax.tree.map(lambda x: jnp.average(x, 0, weight), x)

    def aggregate(x, zero, accumulate, merge, report=lambda state: state):
        return report(lax.scan(lambda state, x: (accumulate(state, x), None), zero, x)[0])

    def run(w, data):
        size = len(data["id"])
        intrinsics = types.SimpleNamespace(
            broadcast=lambda x: jax.tree.map(lambda x: jax.vmap(lambda: x, axis_size=size)(), x),
            map=lambda f, *xs: jax.vmap(f)(*xs),
            sum=lambda x: jax.tree.map(lambda x: x.sum(0), x),
            num_clients=lambda: size,
            mean=mean,
            aggregate=aggregate,
        )
        return function(intrinsics, w, data)

    return run


def on_xla(function, *args):
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.asarray, jax.jit(function)(*args))


def assert_close(actual, expected, tolerance=2e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        scale = np.abs(theirs).max(initial=1) if jnp.issubdtype(theirs.dtype, jnp.inexact) else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)


def assert_identical(actual, expected):
    def bits(tree):
        return jax.tree.map(lambda x: np.asarray(x).tobytes(), tree)

    assert bits(actual) == bits(expected)


def listed(function):
    PROGRAMS[function.__name__] = function
    return function


def loss(w, client):
    return jnp.mean((jnp.tanh(client["x"] @ w) - client["y"]) ** 2)


def local_sgd(w, client, rate=0.1):
    trained = lax.fori_loop(0, 3, lambda _, w: w - rate * jax.grad(loss)(w, client), w)
    return trained - w, client["n"]


@listed
def fedavg(fed, w, data, rate=0.1):
    delta, n = fed.map(functools.partial(local_sgd, rate=rate), fed.broadcast(w), data)
    return w + fed.mean(delta, weight=n)


@listed
def mean_loss(fed, w, data):
    return fed.mean(fed.map(loss, fed.broadcast(w), data))


@listed
def variance(fed, w, data):
    mean = fed.mean(data["x"])
    return {"mean": mean, "variance": fed.mean(fed.map(lambda x: (x - mean) ** 2, data["x"]))}


@listed
def own_step_counts(fed, w, data):
    def train(client):
        return lax.fori_loop(0, client["n"], lambda i, w: w - 0.1 * client["x"][i] * w, w)

    return fed.sum(fed.map(train, data)), fed.sum(data["n"]), fed.sum(data["y"] > 0)


@listed
def count_on_the_clients(fed, w, data):
    return fed.sum(fed.map(lambda y, n: y / n, data["y"], fed.broadcast(fed.num_clients())))


@listed
def ops_outside_maps(fed, w, data):
    scaled = data["x"] * fed.broadcast(w)[:, None, :] + w
    return fed.sum(jnp.exp(-jnp.sum(scaled.transpose(0, 2, 1)[:, 1:] ** 2, axis=2)))


@listed
def random_by_id(fed, w, data):
    keys = fed.map(jax.random.fold_in, fed.broadcast(jax.random.key(7)), data["id"])
    return fed.mean(fed.map(lambda key: w * jax.random.uniform(key, w.shape), keys))


@listed
def maximum_and_histogram(fed, w, data):
    def count(bins, y):
        return bins.at[jnp.searchsorted(w, y)].add(1)

    largest = fed.aggregate(data["y"], -jnp.inf, lambda top, y: jnp.maximum(top, y.max()), jnp.maximum)
    bins = fed.aggregate(data["y"], jnp.zeros(FEATURES + 1, int), count, jnp.add, lambda bins: bins / w[-1])
    return largest, bins


@listed
def fold_in_order(fed, w, data):
    def compose(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    steps = fed.map(lambda id: (2 * id + 3, id), data["id"])
    return fed.aggregate(steps, (jnp.int32(1), jnp.int32(0)), compose, compose)


@listed
def gradient(fed, w, data):
    return jax.value_and_grad(lambda w: mean_loss(fed, w, data))(w)


@listed
def gradient_by_a_closure_and_a_weight(fed, w, data):
    def weighted(w):
        losses = fed.map(lambda client: loss(w, client), data)
        return fed.mean(losses, weight=fed.map(lambda x: jax.nn.sigmoid(x[0] @ w), data["x"]))

    return jax.grad(weighted)(w)


@listed
def gradient_beside_an_aggregate(fed, w, data):
    def objective(w):
        losses = fed.map(loss, fed.broadcast(w), data)
        return fed.mean(losses), fed.aggregate(losses, 0.0, jnp.maximum, jnp.maximum)

    return jax.grad(objective, has_aux=True)(w)


@jax.custom_vjp
def reverse_gradient(x):
    return x


reverse_gradient.defvjp(lambda x: (x, None), lambda _, g: (-g,))


@listed
def custom_gradient_on_the_clients(fed, w, data):
    def objective(w):
        return fed.sum(fed.map(lambda client: jax.nn.relu(loss(reverse_gradient(w), client)), data))

    return jax.grad(objective)(w)


@listed
def tangent(fed, w, data):
    return jax.jvp(lambda w: own_step_counts(fed, w, data)[0] + fedavg(fed, w, data), (w,), (w * w,))


@listed
def hessian(fed, w, data):
    return jax.hessian(lambda w: mean_loss(fed, w, data))(w)


@listed
def batched(fed, w, data):
    ws, rates = jnp.stack([w, w + 1, 2 * w], 1), jnp.array([0.1, 0.2, 0.3])
    rounds = jax.vmap(lambda w, rate: fedavg(fed, w, data, rate), (1, 0))(ws, rates)
    return rounds, jax.vmap(lambda w: maximum_and_histogram(fed, w, data), 1)(ws)


@listed
def rounds(fed, w, data, rate=0.1):
    def step(w, _):
        return fedavg(fed, w, data, rate), mean_loss(fed, w, data)

    return lax.scan(step, w, length=3)


@listed
def gradient_through_rounds(fed, w, data):
    return jax.grad(lambda w, rate: mean_loss(fed, rounds(fed, w, data, rate)[0], data), (0, 1))(w, 0.1)


@listed
def until_converged(fed, w, data):
    def step(state):
        w, count = state
        return w - fed.mean(fed.map(lambda x: (w - x.mean(0)) / 2, data["x"])), count + 1

    def is_far(state):
        return jnp.abs(fed.mean(data["x"]).mean(0) - state[0]).max() > 0.05

    return lax.while_loop(is_far, step, (w, 0))


@listed
def branches(fed, w, data):
    def either(w):
        return lax.cond(w.sum() > 0, lambda: fedavg(fed, w, data), lambda: w * fed.mean(data["y"])[0])

    return either(w), either(-w), jax.grad(lambda w: either(w).sum())(w)


@listed
def branches_that_pass_on_client_values(fed, w, data):
    x = data["x"][:, 0]
    choices = [
        lambda: (fed.sum(x), x),
        lambda: (w, jnp.ones_like(x)),
        lambda: (-w, fed.broadcast(w)),
    ]
    results = [lax.switch(w.argmax() - back, choices) for back in (3, 2, 1)]
    return [fed.sum(own * total) for total, own in results]


@listed
def jitted_and_checkpointed(fed, w, data):
    step = jax.checkpoint(jax.jit(lambda w: fedavg(fed, w, data)))
    return jax.grad(lambda w: step(step(w)).sum())(w)
