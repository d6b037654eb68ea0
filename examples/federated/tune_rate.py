"""Tunes the clients' learning rate by differentiating the final loss through five rounds of FedAvg.

The gradient is a federated program too. Its rounds stay loops, and no client keeps anything between them.
"""

import jax
import jax.numpy as jnp
import population
from hlox import fed
from population import Params

ROUNDS, FIRST_RATE, TUNING_STEPS = 5, 0.03, 12


def local_update(params: Params, data: fed.Batches, rate: jax.Array) -> Params:
    """A scan has a reverse derivative, which a loop of the client's own length has not."""

    def step(params: Params, batch: jax.Array) -> tuple[Params, None]:
        return population.sgd_step(params, data, batch, rate), None

    trained, _ = jax.lax.scan(step, params, jnp.arange(len(data.mask)))
    return jax.tree.map(jnp.subtract, trained, params)


def final_loss(log_rate: jax.Array, params: Params, data: fed.Batches) -> jax.Array:
    def train_round(params: Params, _: None) -> tuple[Params, None]:
        delta = fed.map(lambda data: local_update(params, data, jnp.exp(log_rate)), data)
        return jax.tree.map(jnp.add, params, fed.mean(delta, weight=data.n_examples)), None

    trained, _ = jax.lax.scan(train_round, params, length=ROUNDS)
    losses = fed.map(lambda data: population.loss(trained, data.x, data.y, data.mask), data)
    return fed.mean(losses, weight=data.n_examples)


@fed.program(client_args=("data",))
def loss_and_slope(log_rate: jax.Array, params: Params, data: fed.Batches) -> tuple[jax.Array, jax.Array]:
    return jax.value_and_grad(final_loss)(log_rate, params, data)


def main() -> None:
    (clients, _), params = population.split(), population.initial()
    clients = fed.Clients.from_stacked(clients.stack())
    log_rate = jnp.log(FIRST_RATE)
    plan = fed.compile(loss_and_slope, log_rate, params, clients)
    print(plan.summary())

    for _ in range(TUNING_STEPS):
        (loss, slope), _ = plan.run(log_rate, params, clients)
        print(f"rate {jnp.exp(log_rate):.4f}: loss {loss:.4f}, slope {slope:+.4f}")
        log_rate -= jnp.clip(slope, -0.5, 0.5)


if __name__ == "__main__":
    main()
