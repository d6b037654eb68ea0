"""Programs that call back into Python, and JAX's services that build on that."""

import gc
import weakref

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.experimental import checkify, io_callback, pallas
from numpy.testing import assert_allclose, assert_array_equal

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_debug_print(capsys):
    jax.jit(lambda x: jax.debug.print("sum {} of {n}", x.sum(), n=x.size))(X)
    jax.effects_barrier()
    assert capsys.readouterr().out == "sum 15.0 of 6\n"


def test_ordered_effects_keep_their_order_through_loops_and_calls():
    seen = []

    def note(value):
        jax.debug.callback(lambda value: seen.append(int(value)), value, ordered=True)

    @jax.jit
    def count(first):
        note(first)
        lax.fori_loop(1, 4, lambda i, _: lax.cond(i != 2, lambda: note(first + i), lambda: None), None)
        note(first)

    count(10)
    count(20)
    jax.effects_barrier()
    assert seen == [10, 11, 13, 10, 20, 21, 23, 20]


@pytest.mark.parametrize("ordered", [False, True])
def test_io_callbacks_are_neither_merged_nor_dropped(ordered):
    calls = []

    def tick():
        calls.append(1)
        return np.int32(len(calls))

    @jax.jit
    def three_ticks():
        first, second, _ = (io_callback(tick, np.int32(0), ordered=ordered) for _ in range(3))
        return first != second

    assert three_ticks()
    assert len(calls) == 3


def test_pure_callback_with_several_types():
    def host(matrix, flags, nothing):
        return np.asarray(matrix).T.astype(jnp.bfloat16), ~np.asarray(flags), nothing

    types = (X.T.astype(jnp.bfloat16), X > 2, X[:0])
    results = jax.jit(lambda x: jax.pure_callback(host, types, x * 2, x > 2, x[:0]))(X)
    for result, expected in zip(results, (2 * X.T, X <= 2, X[:0]), strict=True):
        assert_array_equal(np.asarray(result, np.float32), expected)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_a_random_key_arrives_as_its_data(impl):
    keys, seen = jax.random.split(jax.random.key(7, impl=impl), 3), []
    jax.jit(lambda keys: jax.debug.callback(seen.append, keys))(keys)
    jax.effects_barrier()
    assert_array_equal(seen, [jax.random.key_data(keys)])


def test_a_callback_may_keep_its_arguments():
    kept = []
    jax.jit(lambda x: lax.fori_loop(0, 3, lambda _, x: (jax.debug.callback(kept.append, x), x + 1)[1], x))(X)
    jax.effects_barrier()
    assert_array_equal(kept, [X, X + 1, X + 2])


def test_a_callback_may_run_hlox():
    def host(x):
        return jax.jit(jnp.square)(jax.device_put(x, jax.devices("hlox")[0]))

    assert_array_equal(jax.jit(lambda x: jax.pure_callback(host, X, x + 1) + 1)(X), (X + 1) ** 2 + 1)


def test_an_exception_reaches_the_caller():
    def fail(_):
        raise LookupError("no such thing")

    with pytest.raises((JaxRuntimeError, ValueError), match="LookupError: no such thing"):
        jax.jit(lambda x: jax.pure_callback(fail, X, x))(X)


@pytest.mark.parametrize(("value", "what"), [(X.T, "shape"), (X.astype(np.int32), "dtype")])
def test_a_wrong_result_is_an_error(value, what):
    with pytest.raises(JaxRuntimeError, match=f"Incorrect output {what}"):
        jax.jit(lambda x: jax.pure_callback(lambda _: value, X, x))(X)


def test_a_callback_lives_as_long_as_its_executable():
    class Doubler:
        def __call__(self, x):
            return np.asarray(x) * 2

    def compile_with(host):
        compiled = jax.jit(lambda x: jax.pure_callback(host, X, x)).lower(X).compile()
        return compiled.runtime_executable(), weakref.ref(host)

    def collect():
        jax.clear_caches()
        gc.collect()
        compile_with(Doubler())
        gc.collect()

    executable, witness = compile_with(Doubler())
    collect()
    assert_array_equal(executable.execute([jax.device_put(X)])[0], 2 * X)
    del executable
    collect()
    assert witness() is None


def test_xla_still_gets_its_own_callbacks():
    on_cpu = jax.device_put(X, jax.devices("cpu")[0])
    assert_array_equal(jax.jit(lambda x: jax.pure_callback(np.negative, X, x))(on_cpu), -X)


def test_checkify():
    def guarded(x, i):
        checkify.check(i >= 0, "{i} is negative", i=i)
        return x[i]

    checked = jax.jit(checkify.checkify(guarded, checkify.user_checks | checkify.index_checks))
    error, row = checked(X, 1)
    assert error.get() is None
    assert_array_equal(row, X[1])
    assert "-1 is negative" in checked(X, -1)[0].get()
    assert "out-of-bounds" in checked(X, 5)[0].get()


def test_equinox_raises_its_own_error():
    guarded = eqx.filter_jit(lambda x: eqx.error_if(x, x < 0, "below zero"))
    assert guarded(jnp.float32(2)) == 2
    with pytest.raises(eqx.EquinoxRuntimeError, match="below zero"):
        guarded(jnp.float32(-2))


def test_checkpoint():
    gradient = jax.jit(jax.grad(lambda x: jax.checkpoint(lambda x: jnp.sin(x) ** 2)(x).sum()))(X)
    assert_allclose(gradient, np.sin(2 * X), atol=1e-6)


def test_pallas_in_interpret_mode():
    def double(source, destination):
        destination[...] = source[...] * 2

    row = pallas.BlockSpec((1, 3), lambda i: (i, 0))
    call = pallas.pallas_call(double, X, grid=(2,), in_specs=[row], out_specs=row, interpret=True)
    assert_array_equal(call(X), 2 * X)
