"""DrJAX programs, unedited, against DrJAX on XLA."""

import drjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fed_programs import assert_close, example, local_sgd, loss, on_xla
from hlox import fed

CLIENTS = 6
placed = drjax.program(placements={"clients": CLIENTS})


@placed
def fedavg(w, data):
    delta, n = drjax.map_fn(local_sgd, (drjax.broadcast(w), data))
    return w + drjax.reduce_weighted_mean(delta, n.astype(jnp.float32))


@drjax.program(clients=CLIENTS)
def mean_loss(w, data):
    return drjax.reduce_mean(drjax.map_fn(loss, (drjax.broadcast(w), data)))


@placed
def ops_outside_maps(w, data):
    centred = data["y"] - drjax.broadcast(drjax.reduce_mean(data["y"]))
    return drjax.reduce_sum({"squares": centred**2, "scaled": data["x"] * w})


@placed
def convolution(w, data):
    return drjax.reduce_mean(drjax.map_fn(lambda client: jnp.convolve(client["y"], w), data))


@placed
def keys_by_row(w, data):
    keys = jax.random.split(jax.random.key(3), CLIENTS)
    return drjax.reduce_sum(drjax.map_fn(lambda key, y: y * jax.random.uniform(key), (keys, data["y"])))


def gradient_through_rounds(w, data):
    def final_loss(w):
        return mean_loss(jax.lax.scan(lambda w, _: (fedavg(w, data), None), w, length=2)[0], data)

    return jax.grad(final_loss)(w)


@pytest.mark.parametrize(
    "function",
    [fedavg, jax.grad(mean_loss), ops_outside_maps, convolution, keys_by_row, gradient_through_rounds],
    ids=lambda function: function.__name__,
)
def test_a_drjax_program_gives_what_drjax_does(function):
    w, data = example(CLIENTS)
    program, expected = fed.from_drjax(function, client_args=("data",)), on_xla(function, w, data)
    plan = fed.compile(program, w, data)
    assert plan.cohort_size == CLIENTS
    assert_close(plan.run(w, data)[0], expected)
    assert_close(jax.jit(program)(w, data), expected)


def test_a_program_needs_no_client_argument():
    @placed
    def total(x):
        return drjax.reduce_sum(drjax.map_fn(lambda x: 2 * x, drjax.broadcast(x)))

    result, report = fed.compile(fed.from_drjax(total), 1.5).run(1.5)
    assert (result, len(report.used)) == (18, CLIENTS)


def test_traces_of_drjax_and_of_hlox_do_not_mix():
    def primitives(function):
        return str(jax.make_jaxpr(lambda *args: function(*args))(*example(CLIENTS)))

    jitted = jax.jit(mean_loss)
    assert "fed_sum" not in primitives(jitted)
    assert "fed_sum" in primitives(fed.from_drjax(jitted, client_args=1))
    assert "fed_sum" not in primitives(jitted)


def test_a_use_of_the_clients_axis_is_explained():
    program = placed(lambda x: drjax.map_fn(lambda x: x * jax.lax.axis_index("clients"), x))
    with pytest.raises(fed.ProgramError, match=f"{__file__}:.*uses the axis 'clients'.*jnp.arange"):
        fed.compile(fed.from_drjax(program, client_args=0), np.ones(CLIENTS))


def test_another_size_or_version_is_refused(monkeypatch):
    with pytest.raises(fed.ProgramError, match=f"{__file__}:.*declares 6 clients.*hold 4"):
        fed.compile(fed.from_drjax(fedavg, client_args="data"), np.ones(4), example(4)[1])
    monkeypatch.setattr(drjax, "__version__", "0.3.0")
    with pytest.raises(fed.ProgramError, match="drjax 0.3.0.*drjax==0.2.1"):
        fed.from_drjax(fedavg)
