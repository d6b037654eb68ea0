"""Federated averaging on digits that are split unevenly over 100 clients, 30 of which train in each round."""

import jax
import jax.numpy as jnp
import population
from hlox import fed
from population import Params

ROUNDS, COHORT, FIRST_RATE = 200, 30, 0.3


@fed.program(client_args=("data",))
def train_round(params: Params, rate: float, data: fed.Batches) -> Params:
    delta = fed.map(population.local_update, fed.broadcast(params), fed.broadcast(rate), data)
    return jax.tree.map(jnp.add, params, fed.mean(delta, weight=data.n_examples))


def main() -> None:
    path = population.plot_path(__doc__, "fedavg.svg")
    (clients, test), params = population.split(), population.initial()
    plan = fed.compile(train_round, params, FIRST_RATE, clients)
    print(plan.summary())

    accuracies = []
    for round in range(1, ROUNDS + 1):
        cohort = clients.sample(jax.random.key(round), n=COHORT)
        params, report = plan.run(params, FIRST_RATE * (1 - (round - 1) / ROUNDS), cohort)
        accuracies.append(float(population.accuracy(params, test)))
        if round % 25 == 0:
            print(f"round {round:3}: {accuracies[-1]:.1%}, {report.bytes_up:,} bytes from the clients")
    print(f"test accuracy {accuracies[-1]:.1%}")
    population.plot(accuracies, f"FedAvg on digits, {COHORT} of {len(clients)} clients a round", path)


if __name__ == "__main__":
    main()
