"""Statistics of the clients' images. The variance needs the mean, so there are two stages."""

import jax
import jax.numpy as jnp
import population
from hlox import fed


def ink(data: fed.Batches) -> jax.Array:
    """How dark each of one client's images is."""
    return data.x.sum(-1)


def count_labels(data: fed.Batches) -> jax.Array:
    return jnp.zeros(population.CLASSES, int).at[data.y].add(data.mask)


@fed.program(client_args=("data",))
def statistics(data: fed.Batches) -> dict[str, jax.Array]:
    images = fed.sum(data.n_examples)
    mean = fed.sum(fed.map(lambda data: jnp.sum(ink(data), where=data.mask), data)) / images
    squares = fed.sum(fed.map(lambda data: jnp.sum((ink(data) - mean) ** 2, where=data.mask), data))
    return {
        "clients": fed.num_clients(),
        "images": images,
        "most images of one client": fed.aggregate(data.n_examples, 0, jnp.maximum, jnp.maximum),
        "images of each digit": fed.sum(fed.map(count_labels, data)),
        "mean ink": mean,
        "variance of ink": squares / images,
    }


def main() -> None:
    clients, _ = population.split()
    plan = fed.compile(statistics, clients)
    print(plan.summary())

    results, report = plan.run(clients, drop=[3, 14])
    for name, value in results.items():
        print(f"{name}: {value}")
    print(f"dropped: {report.dropped}")


if __name__ == "__main__":
    main()
