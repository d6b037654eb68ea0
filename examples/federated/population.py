"""What the examples share: scikit-learn's digits over 100 uneven clients, and a small network for them."""

import argparse
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from hlox import fed
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

CLIENTS, CLASSES, HIDDEN, BATCH, EPOCHS = 100, 10, 128, 8, 2

Params = dict[str, jax.Array]
Examples = tuple[np.ndarray, np.ndarray]


def split() -> tuple[fed.Clients, Examples]:
    """The clients, and test images that none of them has. Each client gives a `fed.Batches`."""
    images, labels = load_digits(return_X_y=True)
    x, test_x, y, test_y = train_test_split(np.float32(images / 16), np.int32(labels), random_state=0)

    # Each class is dealt out by a Dirichlet(0.5) draw, so clients differ in size and in classes.
    rng, owner = np.random.default_rng(0), np.empty(len(y), int)
    for label in range(CLASSES):
        owner[y == label] = rng.choice(CLIENTS, np.sum(y == label), p=rng.dirichlet(np.full(CLIENTS, 0.5)))
    most_batches = -(-np.bincount(owner).max() // BATCH)

    def load(id: int) -> fed.Batches:
        return fed.batches(x[owner == id], y[owner == id], BATCH, most_batches)

    return fed.Clients(load, range(CLIENTS)), (test_x, test_y)


def initial() -> Params:
    first, second = jax.random.split(jax.random.key(0))
    he = jax.nn.initializers.he_normal()
    return {
        "w1": he(first, (64, HIDDEN)),
        "b1": jnp.zeros(HIDDEN),
        "w2": he(second, (HIDDEN, CLASSES)),
        "b2": jnp.zeros(CLASSES),
    }


def predict(params: Params, x: jax.Array) -> jax.Array:
    return jax.nn.relu(x @ params["w1"] + params["b1"]) @ params["w2"] + params["b2"]


def loss(params: Params, x: jax.Array, y: jax.Array, mask: jax.Array) -> jax.Array:
    """The mean over the real examples, or 0 if there is none."""
    losses = -jnp.sum(jax.nn.log_softmax(predict(params, x)) * jax.nn.one_hot(y, CLASSES), axis=-1)
    return jnp.sum(losses, where=mask) / jnp.maximum(mask.sum(), 1)


def sgd_step(params: Params, data: fed.Batches, batch: Any, rate: Any) -> Params:
    gradient = jax.grad(loss)(params, data.x[batch], data.y[batch], data.mask[batch])
    return jax.tree.map(lambda p, g: p - rate * g, params, gradient)


def local_update(params: Params, rate: Any, data: fed.Batches) -> Params:
    """How one client would change the parameters. It pays only for the batches that it has."""

    def step(i: jax.Array, params: Params) -> Params:
        return sgd_step(params, data, i % data.n_batches, rate)

    return jax.tree.map(jnp.subtract, jax.lax.fori_loop(0, EPOCHS * data.n_batches, step, params), params)


@jax.jit
def accuracy(params: Params, test: Examples) -> jax.Array:
    return jnp.mean(predict(params, test[0]).argmax(-1) == test[1])


def plot_path(description: str | None, default: str) -> str:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--plot", default=default, help="where the plot goes (default: %(default)s)")
    return str(parser.parse_args().plot)


def plot(accuracies: Sequence[float], title: str, path: str) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hlox", "font.size": 9})
    figure, panel = plt.subplots(figsize=(6, 3.2), layout="constrained")
    panel.plot(range(1, len(accuracies) + 1), 100 * np.array(accuracies))
    panel.set(
        title=title, xlabel="Round", ylabel="Test accuracy (%)", ylim=(0, 100), xlim=(0, len(accuracies))
    )
    panel.grid(alpha=0.3)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)
    print(f"wrote {path}")
