"""Programs that cannot be split. Each fails when it is compiled, with its own line and a way out."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hlox import fed
from jax import lax

CASES = {}


def refused(*phrases, **options):
    """The line at fault is the one that ends with `# here`."""
    return lambda function: CASES.setdefault(function.__name__, (function, phrases, options))


@refused("slice", "fed.sum", "fed.aggregate")
def indexing_a_client(w, x):
    return w + x[0]  # here


@refused("reduce", "fed.sum", "fed.aggregate")
def summing_over_clients(w, x):
    return jnp.sum(x, 0)  # here


@refused("sort", "fed.sum", "fed.aggregate")
def sorting_clients(w, x):
    ordered = jnp.sort(x, 0)  # here
    return fed.sum(ordered)


@refused("dot", "fed.sum", "fed.aggregate")
def contracting_clients(w, x):
    return x.T @ x  # here


@refused("all_reduce", "fed.sum")
def a_collective(w, x):
    def add(x):
        return lax.psum(x, "devices")  # here

    mesh = jax.make_mesh((1,), ("devices",), (jax.sharding.AxisType.Auto,))
    return fed.sum(jax.shard_map(add, mesh=mesh, in_specs=jax.P("devices"), out_specs=jax.P())(x))


@refused("fed.sum is inside fed.map", "do not nest", "pass its result as an argument")
def an_intrinsic_in_a_map(w, x):
    def inner(row):
        return fed.sum(row)  # here

    return fed.map(inner, x)


@refused("fed.num_clients is inside fed.map")
def an_intrinsic_in_a_jit_that_was_traced_outside_the_map(w, x):
    count = jax.jit(lambda: fed.num_clients())  # here
    count()
    return fed.map(lambda row: row / count(), x)


@refused("closes over", "argument")
def a_map_closing_over_a_client_value(w, x):
    return fed.map(lambda row: row + x.sum(0), x)  # here


@refused("server", "clients")
def broadcasting_a_client_value(w, x):
    return fed.broadcast(x)  # here


@refused("must be on the clients", "scalar on the server", "fed.broadcast")
def summing_a_server_scalar(w, x):
    return fed.sum(w[0])  # here


@refused("the 5 clients", "size 3")
def unequal_client_axes(w, x):
    return fed.map(jnp.add, x, w)  # here


@refused("(5,)", "(5, 3)", "fed.map")
def a_weight_that_is_no_scalar(w, x):
    return fed.mean(x, weight=x)  # here


@refused("map", "Python")
def a_loop_with_changing_client_state(w, x):
    return fed.sum(lax.fori_loop(0, 3, lambda _, x: x - fed.broadcast(fed.mean(x)), x))  # here


@refused("fed.sum")
def a_loop_whose_condition_reads_a_client(w, x):
    return lax.while_loop(lambda w: (x < w).any(), lambda w: w - fed.mean(x), w)  # here


@refused("callback", "stage")
def an_effect_that_a_later_stage_would_repeat(w, x):
    def announce(row):
        jax.debug.print("{}", row)  # here
        return 2 * row

    y = fed.map(announce, x)
    return fed.mean(y - fed.broadcast(fed.mean(y)))


@refused("ordered=False")
def an_ordered_effect_on_the_clients(w, x):
    return fed.map(lambda row: jax.debug.print("{}", row, ordered=True), x)  # here


@refused("max_stages", "sum", "broadcast", max_stages=1)
def too_many_stages(w, x):
    mean = fed.mean(x)
    offsets = x - fed.broadcast(mean)
    return fed.mean(offsets**2)  # here


@refused("accumulate", "float32[]", "float32[3]")
def accumulate_changing_the_type(w, x):
    return fed.aggregate(x, 0.0, jnp.maximum, jnp.maximum)  # here


@refused("merge", "int32[]", "float32[]")
def merge_changing_the_type(w, x):
    return fed.aggregate(x, 0, lambda n, _: n + 1, lambda a, b: (a + b) / 1)  # here


@refused("not differentiable", "fed.sum", "custom_vjp")
def a_gradient_through_aggregate(w, x):
    def largest(w):
        return fed.aggregate(x * w, -w, jnp.maximum, jnp.maximum).sum()  # here

    return jax.grad(largest)(w)


@refused("not differentiable")
def a_tangent_through_aggregate(w, x):
    return jax.jvp(lambda w: fed.aggregate(x, w, jnp.maximum, jnp.maximum), (w,), (w,))  # here


@refused("clip", "above 0")
def a_negative_clip(w, x):
    return fed.dp_mean(x, -1, 1, jax.random.key(0), 5)  # here


@pytest.mark.parametrize("name", CASES)
def test_the_error_gives_the_line_and_a_way_out(name):
    function, phrases, options = CASES[name]
    lines, first = inspect.getsourcelines(function)
    (line,) = (number for number, text in enumerate(lines, first) if text.rstrip().endswith("# here"))
    with pytest.raises(fed.ProgramError) as caught:
        fed.compile(fed.program(client_args="x")(function), np.ones(3), np.ones((5, 3)), **options)
    for phrase in (f"{__file__}:{line}:", *phrases):
        assert phrase in str(caught.value)


def test_an_aggregate_takes_a_custom_gradient():
    @jax.custom_vjp
    def largest(x):
        return fed.aggregate(x, -jnp.inf, jnp.maximum, jnp.maximum)

    def backward(saved, cotangent):
        x, top = saved
        return (fed.map(lambda x: cotangent * (x == top), x),)

    largest.defvjp(lambda x: (top := largest(x), (x, top)), backward)
    program, x = jax.grad(fed.program(client_args="x")(lambda w, x: largest(w * x))), np.float32([1, 7, 3])
    assert program(2.0, x) == fed.compile(program, 2.0, x).run(2.0, x)[0] == 7


def test_misuse_of_the_interface_is_explained():
    program, x = fed.program(client_args=("x", "y"))(lambda w, x, y: w * fed.sum(x + y)), np.ones(3)
    plan, clients = fed.compile(program, 1.0, x, x), fed.Clients.from_stacked(x)
    for error, message, action in [
        (fed.ProgramError, "@fed.program", lambda: fed.broadcast(1)),
        (fed.ProgramError, "'date', but", lambda: fed.program(client_args="date")(lambda data: data)),
        (TypeError, "not a federated program", lambda: fed.compile(jnp.sum, x)),
        (fed.ProgramError, "(y) must have the 3 clients", lambda: program(1.0, x, x[:2])),
        (fed.ProgramError, "client_args do not name it", lambda: fed.compile(program, clients, x, x)),
        (fed.ProgramError, "functools.partial", lambda: fed.compile(program, "adam", x, x)),
        (fed.ProgramError, "same ids", lambda: plan.run(1.0, x, x[:2])),
        (fed.ProgramError, "w must be float32[], but it is float64[3]", lambda: plan.run(x, x, x)),
        (fed.ProgramError, "w must hold the arrays ['w']", lambda: plan.run({"a": 1.0}, x, x)),
        (TypeError, "takes the arguments ['w', 'x', 'y']", lambda: plan.run(1.0, x)),
        (TypeError, "such as ['bob']", lambda: plan.run(1.0, x, x, drop="bob")),
        (TypeError, "not a mask", lambda: plan.run(1.0, x, x, drop=x > 0)),
        (TypeError, "or a range", lambda: fed.Clients(abs, 100)),
        (TypeError, "must be fed.Local()", lambda: plan.run(1.0, x, x, engine=fed.Local)),
        (fed.ProgramError, "only a plan takes", lambda: program(1.0, clients, clients)),
        (ValueError, "at least 1 worker", lambda: fed.Local(0)),
    ]:
        with pytest.raises(error, match=re.escape(message)):
            action()
