"""Federated averaging with differential privacy: each client's update is clipped, and the sum is noised."""

import jax
import jax.numpy as jnp
import population
from hlox import fed
from population import Params

ROUNDS, RATE = 100, 0.2
SAMPLING_RATE, CLIP, NOISE_MULTIPLIER = 0.5, 0.5, 1.0


@fed.program(client_args=("data",))
def private_round(params: Params, key: jax.Array, data: fed.Batches) -> Params:
    delta = fed.map(lambda data: population.local_update(params, RATE, data), data)
    mean = fed.dp_mean(
        delta, CLIP, NOISE_MULTIPLIER, key, expected_clients=SAMPLING_RATE * population.CLIENTS
    )
    return jax.tree.map(jnp.add, params, mean)


def main() -> None:
    path = population.plot_path(__doc__, "private.svg")
    (clients, test), params = population.split(), population.initial()
    plan = fed.compile(private_round, params, jax.random.key(0), clients)
    print(plan.summary())

    accuracies = []
    for round in range(1, ROUNDS + 1):
        sampling, noise = jax.random.split(jax.random.key(round))
        # An empty sample must give noise too, or that would show that it was empty.
        params, report = plan.run(params, noise, clients.sample(sampling, rate=SAMPLING_RATE), min_clients=0)
        accuracies.append(float(population.accuracy(params, test)))
        if round % 25 == 0:
            print(f"round {round:3}: {accuracies[-1]:.1%}")
    print(f"test accuracy {accuracies[-1]:.1%}")
    print(
        f"for an accountant: {ROUNDS} rounds, noise multiplier {report.noise_multiplier}, "
        f"Poisson sampling rate {report.sampling_rate}"
    )
    population.plot(accuracies, f"Private FedAvg on digits, noise multiplier {NOISE_MULTIPLIER}", path)


if __name__ == "__main__":
    main()
