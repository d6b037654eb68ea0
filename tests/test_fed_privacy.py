"""`dp_mean`: the clip's bound, the noise's deviation, and what a plan says and refuses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fed_programs import assert_close, on_xla
from hlox import fed

KEY = jax.random.key(0)


def private(clip, noise_multiplier, expected_clients):
    return fed.program(client_args="x")(
        lambda key, x: fed.dp_mean(x, clip, noise_multiplier, key, expected_clients)
    )


@pytest.mark.parametrize("clip", [1e-25, 2.0])
def test_a_client_adds_at_most_the_clip(clip):
    def update(scale):
        return {"a": np.float32([[3 * scale]]), "b": np.float32([[0, -4 * scale]])}

    plan = fed.compile(private(clip, 0, 1), KEY, update(1))
    for norm, expected in [(0, 0), (0.5, 0.5), (1, 1), (7, 1), (1e12, 1), (np.inf, 0), (np.nan, 0)]:
        mean, _ = plan.run(KEY, update(norm * clip / 5))
        released = np.float64([mean["a"][0], *mean["b"]]) / clip
        np.testing.assert_allclose(released, np.array([0.6, 0, -0.8]) * expected, rtol=1e-6)


def test_the_noise_has_the_stated_deviation_whoever_takes_part():
    program, x = private(3, 1.5, 10), (np.zeros((4, 20_000)), np.zeros((4, 20_000)))
    plan = fed.compile(program, KEY, x)
    (first, second), report = plan.run(KEY, fed.Clients.from_stacked(x).sample(KEY, rate=0.75))
    assert (first.mean(), first.std(), second.std()) == pytest.approx((0, 0.45, 0.45), abs=0.01)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert_close((first, second), on_xla(lambda x: program(jax.random.key(0), x), x))
    np.testing.assert_array_equal(plan.run(KEY, x, drop=range(4), min_clients=0)[0][0], first)
    assert (report.noise, report.noise_multiplier, report.sampling_rate) == (
        [fed.Noise(1.5, 10, 1)],
        1.5,
        0.75,
    )


def test_the_divisor_is_the_expected_count_and_settings_may_be_arguments():
    program = fed.program(client_args="x")(lambda clip, x: fed.dp_mean(x, clip, clip * 0, KEY, 8))
    x = np.array([1, -2, 30, 40])
    mean, report = fed.compile(program, 5.0, x).run(5.0, x)
    assert (mean, report.noise_multiplier) == (pytest.approx(9 / 8), None)
    assert jax.grad(program)(5.0, x) == pytest.approx(2 / 8)


@fed.program(client_args="x")
def spread(key, x):
    mean = fed.dp_mean(x, 1, 1, key, 3)
    return fed.sum(fed.map(lambda x: abs(x - mean), x))


def test_the_summary_lists_what_is_released_without_noise():
    assert "without noise" not in fed.compile(private(1, 1, 3), KEY, np.ones(3)).summary()
    summary = fed.compile(spread, KEY, np.ones(3)).summary()
    (released,) = (line for line in summary.splitlines() if "without noise" in line)
    line = spread.__wrapped__.__code__.co_firstlineno
    assert f"{__file__}:{line + 3}:" in released


@pytest.mark.parametrize("count_on_clients", [False, True])
def test_the_summary_lists_the_number_of_clients(count_on_clients):
    @fed.program(client_args="x")
    def program(key, x):
        count = fed.num_clients()
        return fed.dp_mean(x * count, 1, 1, key, 3) if count_on_clients else fed.dp_mean(x, 1, 1, key, count)

    assert "without noise: the number of clients" in fed.compile(program, KEY, np.ones(3)).summary()


def test_a_narrow_clip_is_no_looser():
    program = fed.program(client_args="x")(lambda clip, x: fed.dp_mean(x, clip, 0, KEY, 1))
    x = np.float32([100])
    plan = fed.compile(program, jnp.bfloat16(1), x)
    for clip in (1.25, 1.75, 3, 7):
        assert plan.run(jnp.bfloat16(clip), x)[0] == pytest.approx(clip, rel=1e-6)


def in_rounds(choose_key):
    def program(key, x):
        def step(w, own_key):
            return w + fed.dp_mean(x * w, 1, 1, choose_key(key, own_key), 3), None

        return jax.lax.scan(step, 1.0, jax.random.split(key, 2))[0]

    return program


@pytest.mark.parametrize(
    ("program", "repeats"),
    [
        (lambda key, x: fed.dp_mean(x, 1, 1, KEY, 3), True),
        (
            lambda key, x: jax.vmap(lambda seed: fed.dp_mean(x, 1, 1, jax.random.key(seed), 3))(
                jnp.arange(2)
            ),
            True,
        ),
        (lambda key, x: fed.dp_mean(x, 1, 1, jax.random.fold_in(key, 1), 3), False),
        (lambda key, x: fed.dp_mean(x, 1, 0, KEY, 3), False),
        (in_rounds(lambda key, own_key: key), True),
        (in_rounds(lambda key, own_key: own_key), False),
    ],
)
def test_noise_that_is_the_same_each_time_is_warned_of(program, repeats, recwarn):
    summary = fed.compile(fed.program(client_args="x")(program), KEY, np.ones(3)).summary()
    warnings = [str(warning.message) for warning in recwarn if "same noise" in str(warning.message)]
    assert len(warnings) == summary.count("same noise") == repeats
    assert all(f"{__file__}:" in warning for warning in warnings)


@fed.program(client_args="x")
def logged(key, x):
    jax.debug.callback(lambda mean: None, fed.dp_mean(x, 1, 1, key, 3))
    return fed.sum(x - fed.mean(x))


@pytest.mark.parametrize("program", [spread, logged])
def test_a_run_does_not_restart_once_its_noise_has_been_seen(program):
    loaded = set()

    def load(id):
        if id == 1 and id in loaded:
            raise fed.Dropout
        loaded.add(id)
        return 0.5

    with pytest.raises(fed.RunError, match="noise"):
        fed.compile(program, KEY, np.ones(3)).run(KEY, fed.Clients(load, range(3)))
