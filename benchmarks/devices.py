"""Times programs on 2 and on 8 devices beside XLA:CPU, and checks their results against it.

Usage: python benchmarks/devices.py [NAME...]
"""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from numpyro.infer import MCMC, NUTS

COUNTS = (2, 8)
ROUNDS = 5
WIDTHS = (256, 512, 512, 16)
BATCH = 512
STEPS = 10

# Makes, for some devices, a function that does the timed work and returns what must match.
Case = Callable[[list[Any]], Callable[[], Any]]

adam = optax.adam(1e-3)


def normal(seed: int, *shape: int) -> Any:
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def loss(layers: Any, x: Any, y: Any) -> Any:
    for w, b in layers[:-1]:
        x = jax.nn.gelu(x @ w + b)
    return jnp.mean((x @ layers[-1][0] + layers[-1][1] - y) ** 2)


def train_step(state: Any, x: Any, y: Any, mean: Callable[[Any], Any] = lambda own: own) -> Any:
    value, gradients = mean(jax.value_and_grad(loss)(state[0], x, y))
    updates, moments = adam.update(gradients, state[1])
    return (optax.apply_updates(state[0], updates), moments), value


def training(kind: str, devices: list[Any]) -> Callable[[], Any]:
    """Adam on an MLP, with the batch divided among the devices."""
    layers = [
        (normal(n, m, n) / np.sqrt(m), np.zeros(n, np.float32))
        for m, n in zip(WIDTHS, WIDTHS[1:], strict=False)
    ]
    state = jax.device_get((layers, adam.init(layers)))
    batch = normal(0, BATCH, WIDTHS[0]), normal(1, BATCH, WIDTHS[-1])
    mesh, state_spec = Mesh(devices, ("data",)), P()
    each = functools.partial(train_step, mean=lambda own: lax.pmean(own, "data"))
    step: Any
    if kind == "pmap":
        step, state_spec = jax.pmap(each, "data", devices=devices, donate_argnums=0), P("data")
        state = jax.tree.map(lambda leaf: np.stack([leaf] * len(devices)), state)
        batch = jax.tree.map(lambda leaf: leaf.reshape(len(devices), -1, leaf.shape[1]), batch)
    elif kind == "shard_map":
        specs = (P(), P("data"), P("data"))
        step = jax.jit(
            jax.shard_map(each, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False), donate_argnums=0
        )
    else:
        step = jax.jit(train_step, donate_argnums=0)
    state = jax.device_put(state, NamedSharding(mesh, state_spec))
    batch = jax.device_put(batch, NamedSharding(mesh, P("data")))

    def run() -> Any:
        nonlocal state
        for _ in range(STEPS):
            state, value = step(state, *batch)
            value.block_until_ready()
        return value

    return run


def chains(devices: list[Any]) -> Callable[[], Any]:
    """NUTS on a logistic regression, a chain on each device, as ``chain_method="parallel"`` runs it."""
    x = normal(0, 1000, 20)
    y = x @ normal(1, 20) / 4 + normal(2, 1000) > 0

    def model() -> None:
        w = numpyro.sample("w", dist.Normal(jnp.zeros(20), numpyro.sample("scale", dist.HalfNormal(1.0))))
        numpyro.sample("y", dist.Bernoulli(logits=x @ w), obs=y)

    # NumPyro calls pmap anew for each run, so one is kept here to time the chains without compiling.
    compiled: list[Any] = []

    def across(chain: Any) -> Any:
        compiled.append(jax.pmap(chain, devices=devices))
        return compiled[0]

    mcmc = MCMC(
        NUTS(model),
        num_warmup=300,
        num_samples=700,
        num_chains=len(devices),
        chain_method=across,
        progress_bar=False,
    )

    def run() -> Any:
        mcmc.run(jax.random.key(0))
        return mcmc.get_samples()["w"].mean(0)

    return run


# With the absolute tolerance. Chains differ in their roundings, so only their means can agree.
CASES: dict[str, tuple[Case, float]] = {
    **{
        f"training, {kind}": (functools.partial(training, kind), 1e-3)
        for kind in ("jit", "shard_map", "pmap")
    },
    "chains": (chains, 0.02),
}


def timed(run: Callable[[], Any], device: Any) -> tuple[float, Any]:
    with jax.default_device(device):
        start = time.perf_counter()
        result = np.asarray(run())
        return time.perf_counter() - start, result


def compare(name: str, count: int) -> str:
    case, tolerance = CASES[name]
    sides = [jax.devices(platform)[:count] for platform in ("hlox", "cpu")]
    runs = [(case(devices), devices[0]) for devices in sides]
    first, *later = [[timed(*run) for run in runs] for _ in range(1 + ROUNDS)]
    np.testing.assert_allclose(first[0][1], first[1][1], rtol=0, atol=tolerance)
    ours, theirs = (min(own[side][0] for own in later) for side in (0, 1))
    cells = [f"{ours * 1e3:.0f}", f"{theirs * 1e3:.0f}", f"{theirs / ours:.1f}×"]
    return f"| {name} | {count} | {' | '.join(cells)} | {first[0][0]:.2f} | {first[1][0]:.2f} |"


def main() -> None:
    jax.config.update("jax_platforms", "hlox,cpu")
    jax.config.update("jax_num_cpu_devices", max(COUNTS))
    print(
        "| Program | Devices | hlox, ms | XLA, ms | Speed-up | First run: hlox, s | XLA, s |\n"
        + "|---" * 7
        + "|"
    )
    for name in CASES:
        if any(word in name for word in sys.argv[1:] or [""]):
            for count in COUNTS:
                print(compare(name, count), flush=True)


if __name__ == "__main__":
    main()
