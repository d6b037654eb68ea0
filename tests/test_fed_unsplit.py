"""Federated programs as plain JAX: the primitives and their transformations."""

import jax
import numpy as np
import pytest
from fed_programs import PROGRAMS, assert_close, example, fedavg, federated, mean_loss, on_xla, plain
from hlox import fed


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_means_what_plain_jax_does(name):
    w, data = example(7)
    expected = jax.jit(plain(PROGRAMS[name]))(w, data)
    assert_close(jax.jit(federated(PROGRAMS[name]))(w, data), expected)


def test_a_program_is_transformed_from_outside_without_jit():
    w, data = example(3)
    ours, theirs = federated(fedavg), plain(fedavg)

    def by_data(program):
        return jax.grad(lambda w, x: program(w, data | {"x": x}).sum(), (0, 1))(w, data["x"])

    def over_cohorts(program):
        return jax.vmap(program, (None, 0))(w, jax.tree.map(lambda x: np.stack([x, x + 1]), data))

    for transform in (lambda program: program(w, data), by_data, over_cohorts):
        assert_close(transform(ours), transform(theirs))


def test_intrinsics_are_composites():
    text = jax.jit(federated(mean_loss)).lower(*example(3)).as_text()
    for name in ("broadcast", "map", "client", "sum", "num_clients"):
        assert f'stablehlo.composite "hlox.fed.{name}"' in text


def test_an_inner_jit_follows_the_number_of_clients():
    count = jax.jit(lambda: fed.sum(fed.broadcast(1)) + 100 * fed.num_clients())
    program = fed.program(client_args=0)(lambda data: count())
    assert [program(np.zeros(size)) for size in (2, 5, 0)] == [202, 505, 0]


def test_a_map_sees_the_present_value_of_what_it_closes_over():
    @fed.program(client_args="xs")
    def powers(xs):
        total = 1

        def scale(x):
            return x * total

        for _ in range(3):
            total = fed.sum(fed.map(scale, xs))
        return total

    assert powers(np.array([1, 2])) == 27


def test_an_effect_in_a_map_happens_once_for_each_client():
    seen = []
    program = fed.program(client_args=0)(lambda xs: fed.map(lambda x: jax.debug.callback(seen.append, x), xs))
    for run in (on_xla, lambda program, xs: jax.jit(program)(xs)):
        run(program, np.arange(3))
        jax.effects_barrier()
    assert sorted(map(int, seen)) == [0, 0, 1, 1, 2, 2]
