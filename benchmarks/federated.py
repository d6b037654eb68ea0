"""Times one warm FedAvg round on digits: hlox's plan, and DrJAX and a hand-written scan on XLA.

All three run the same client function on the same data, take turns, and must agree.

Usage: python benchmarks/federated.py [--only NAME…] [--scaling]
"""

import argparse
import dataclasses
import functools
import itertools
import json
import logging
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import drjax
import jax
import jax.numpy as jnp
import numpy as np
from hlox import fed
from jax import lax
from sklearn.datasets import load_digits

BATCH, STEPS, MOST_STEPS, RATE = 16, 5, 25, 0.05
SMALL, LARGE = (64, 128, 10), (64, 512, 512, 10)
LEAST_TURNS, SECONDS_PER_CASE = 3, 5.0

Tree = Any


@dataclasses.dataclass(frozen=True)
class Case:
    widths: tuple[int, ...]
    clients: int
    unequal: bool = False


CASES = {
    "small-100": Case(SMALL, 100),
    "small-1000": Case(SMALL, 1000),
    "large-100": Case(LARGE, 100),
    "large-1000": Case(LARGE, 1000),
    "unequal-200": Case(SMALL, 200, unequal=True),
}


def initial(widths: tuple[int, ...]) -> Tree:
    rng = np.random.default_rng(0)
    return [
        (rng.normal(0, (2 / rows) ** 0.5, (rows, columns)).astype(np.float32), np.zeros(columns, np.float32))
        for rows, columns in itertools.pairwise(widths)
    ]


@functools.cache
def digits() -> tuple[np.ndarray, np.ndarray]:
    images, labels = load_digits(return_X_y=True)
    return (images / 16).astype(np.float32), labels.astype(np.int32)


def stacked_data(case: Case) -> Tree:
    rng, (images, labels) = np.random.default_rng(1), digits()
    chosen = rng.integers(len(labels), size=(case.clients, MOST_STEPS if case.unequal else STEPS, BATCH))
    data = {"x": images[chosen], "y": labels[chosen]}
    if case.unequal:
        data["steps"] = np.minimum(rng.geometric(1 / STEPS, case.clients), MOST_STEPS).astype(np.int32)
    return data


def loss(params: Tree, x: jax.Array, y: jax.Array) -> jax.Array:
    for weights, bias in params[:-1]:
        x = jax.nn.relu(x @ weights + bias)
    scores = jax.nn.log_softmax(x @ params[-1][0] + params[-1][1])
    return -jnp.mean(jnp.sum(scores * jax.nn.one_hot(y, scores.shape[1]), axis=1))


def local_sgd(params: Tree, client: Tree) -> tuple[Tree, jax.Array]:
    def step(i: jax.Array, params: Tree) -> Tree:
        gradient = jax.grad(loss)(params, client["x"][i], client["y"][i])
        return jax.tree.map(lambda p, g: p - RATE * g, params, gradient)

    steps = client.get("steps", STEPS)
    return jax.tree.map(jnp.subtract, lax.fori_loop(0, steps, step, params), params), jnp.float32(
        steps * BATCH
    )


@fed.program(client_args="data")
def hlox_round(params: Tree, data: Tree) -> Tree:
    delta, weight = fed.map(local_sgd, fed.broadcast(params), data)
    return jax.tree.map(jnp.add, params, fed.mean(delta, weight=weight))


def weighted_delta(params: Tree, client: Tree) -> tuple[Tree, jax.Array]:
    delta, weight = local_sgd(params, client)
    return jax.tree.map(lambda d: weight * d, delta), weight


def apply_mean(params: Tree, total: Tree, weight: jax.Array) -> Tree:
    return jax.tree.map(lambda p, t: p + t / weight, params, total)


def drjax_round(params: Tree, data: Tree) -> Tree:
    @drjax.program(placements={"clients": len(data["y"])})
    def sums() -> Tree:
        return drjax.reduce_sum(drjax.map_fn(weighted_delta, (drjax.broadcast(params), data)))

    return apply_mean(params, *sums())


def scan_round(params: Tree, data: Tree) -> Tree:
    def add_client(sums: Tree, client: Tree) -> tuple[Tree, None]:
        return jax.tree.map(jnp.add, sums, weighted_delta(params, client)), None

    zero = jax.tree.map(jnp.zeros_like, params), jnp.float32(0)
    return apply_mean(params, *lax.scan(add_client, zero, data)[0])


def contenders(case: Case) -> dict[str, Callable[[], Tree]]:
    params, data = initial(case.widths), stacked_data(case)
    on_xla = jax.device_put((params, data), jax.devices("cpu")[0])
    clients = fed.Clients.from_stacked(data)
    plan = fed.compile(hlox_round, params, clients)
    return {
        "hlox": lambda: plan.run(params, clients, progress=False)[0],
        "DrJAX": functools.partial(jax.jit(drjax_round), *on_xla),
        "scan": functools.partial(jax.jit(scan_round), *on_xla),
    }


def timed(run: Callable[[], Tree]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    jax.block_until_ready(run())
    return time.perf_counter() - wall, time.process_time() - cpu


def compare(name: str) -> None:
    runs = contenders(CASES[name])
    ours, *others = (jax.tree.leaves(run()) for run in runs.values())
    for theirs in others:
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-4)
    turns, end = [], time.perf_counter() + SECONDS_PER_CASE
    while len(turns) < LEAST_TURNS or time.perf_counter() < end:
        turns.append([timed(run) for run in runs.values()])
    medians = np.median(turns, axis=0) * 1000
    times = [f"{wall:.1f} ({cpu:.1f})" for wall, cpu in medians]
    gains = [f"{wall:.1f}× ({cpu:.1f}×)" for wall, cpu in medians[1:] / medians[0]]
    print("|", " | ".join([name, *times, *gains]), "|", flush=True)


def stream(count: int) -> None:
    """Prints the time and this process's peak memory for a round of clients that `load` gives."""
    (images, labels), params = digits(), initial(SMALL)

    def load(id: int) -> Tree:
        start = id % (len(labels) - STEPS * BATCH)
        rows = slice(start, start + STEPS * BATCH)
        return {"x": images[rows].reshape(STEPS, BATCH, -1), "y": labels[rows].reshape(STEPS, BATCH)}

    clients = fed.Clients(load, range(count))
    plan = fed.compile(hlox_round, params, clients)
    seconds = statistics.median(timed(lambda: plan.run(params, clients))[0] for _ in range(3))
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def scaling() -> None:
    print("| Clients from `load` | Round, ms | For each client, µs | Peak memory, MiB |\n|---|---|---|---|")
    for count in (1000, 10_000, 100_000):
        seconds, peak = json.loads(
            subprocess.check_output([sys.executable, __file__, "--stream", str(count)])
        )
        print(f"| {count:,} | {seconds * 1e3:.0f} | {seconds / count * 1e6:.1f} | {peak:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument(
        "--scaling", action="store_true", help="measure time and memory against clients instead"
    )
    parser.add_argument("--stream", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.stream:
        return stream(options.stream)
    if options.scaling:
        return scaling()
    # DrJAX warns that there is no mesh.
    logging.getLogger("absl").setLevel(logging.ERROR)
    print("Median wall time in ms, with CPU time in brackets.\n")
    print("| Case | hlox | DrJAX | scan | Gain over DrJAX | Gain over scan |\n|---|---|---|---|---|---|")
    for name in options.only:
        compare(name)


if __name__ == "__main__":
    main()
