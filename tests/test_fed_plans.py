"""Split plans against the same programs unsplit on XLA."""

import functools
import pickle
import random

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from fed_programs import (
    PROGRAMS,
    assert_close,
    assert_identical,
    example,
    fedavg,
    federated,
    mean_loss,
    on_xla,
    rounds,
)
from hlox import fed
from jax import lax

STAGES = {"fedavg": 1, "gradient": 1, "maximum_and_histogram": 1, "count_on_the_clients": 1, "variance": 2}


def compiled(name, size=7, **options):
    return fed.compile(federated(PROGRAMS[name]), *example(size), **options)


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_plan_gives_the_unsplit_result_for_any_number_of_clients(name):
    plan = compiled(name)
    assert plan.cohort_size is None
    for size in (1, 7, 100):
        w, data = example(size, seed=size)
        result, report = plan.run(w, fed.Clients.from_stacked(data))
        assert_close(result, on_xla(federated(PROGRAMS[name]), w, data))
        assert report.used == list(range(size))


TO_CLIENTS = [
    lambda s, c, d: fed.broadcast(s),
    lambda s, c, d: fed.map(lambda c, d: jnp.tanh(c * s + d[::-1]), c, d),
    lambda s, c, d: jnp.sin(c - d * s),
]
TO_SERVER = [
    lambda s, c, d: jnp.sin(s) + 1 / fed.num_clients(),
    lambda s, c, d: s * jnp.tanh(fed.sum(c) / 4),
    lambda s, c, d: fed.mean(c, weight=1 + d[:, 0] ** 2),
    lambda s, c, d: fed.aggregate(lax.stop_gradient(c), jnp.full(4, -9.0), jnp.maximum, jnp.maximum),
]
AROUND = [
    lambda s, body: lax.scan(lambda s, _: (body(s), None), s, length=2)[0],
    lambda s, body: lax.cond(s[0] > 0.01, body, jnp.cos, s),
]


def random_program(seed, differentiated):
    """Vectors on both sides are combined at random, with loops and branches around sub-programs."""

    def block(seed, server, clients, start, depth=0):
        rng, server, clients = random.Random(seed), [*server, start], list(clients)
        for _ in range(rng.randint(2, 6)):
            s, (c, d) = rng.choice(server[-3:]), rng.choices(clients, k=2)
            clients.append(rng.choice(TO_CLIENTS)(s, c, d))
            server.append(rng.choice(TO_SERVER)(s, clients[-1], d))
            if depth < 2 and rng.random() < 0.15:
                # The cotangent of a client value from outside a loop would be state that clients keep.
                visible = clients[:2] if differentiated else clients
                body = functools.partial(block, rng.random(), server, visible, depth=depth + 1)
                server.append(rng.choice(AROUND)(server[-1], body))
        return (server[-1] + server[-2] + fed.mean(clients[-1])) / 3

    def program(_, w, data):
        run = functools.partial(block, seed, [], [data["x"][:, 0], data["x"][:, 1]])
        return jax.value_and_grad(lambda w: run(w).sum())(w) if differentiated else run(w)

    return federated(program)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_gives_the_unsplit_result(seed):
    program, (w, data) = random_program(seed, differentiated=seed % 3 == 0), example(9, seed)
    assert_close(fed.compile(program, w, data).run(w, data)[0], on_xla(program, w, data))


@pytest.mark.parametrize("name", STAGES)
def test_a_plan_has_the_fewest_stages(name):
    assert len(compiled(name, max_stages=STAGES[name]).stages) == STAGES[name]


def test_rounds_are_not_unrolled():
    def train(fed, w, data):
        return lax.fori_loop(0, 200, lambda _, w: fedavg(fed, w, data), w)

    plan = fed.compile(federated(train), *example(3))
    assert (len(plan.stages), plan.count("broadcast")) == (1, 1)
    assert plan.run(*example(3))[1].stages_run == 200


def test_a_plan_describes_itself():
    plan = compiled("fedavg", size=37)
    assert [plan.count(kind) for kind in ("broadcast", "sum", "aggregate")] == [1, 1, 0]
    assert plan.count() == plan.count("broadcast", "sum") + plan.count("map")
    assert "tanh" in plan.stages[0].work
    for phase in vars(plan.stages[0]).values():
        assert "func.func" in phase and "hlox.fed" not in phase and "<37x" not in phase
    _, report = plan.run(*example(10))
    assert (report.bytes_down, report.bytes_up) == (10 * 16, 10 * 20)
    assert report.seconds["total"] >= report.seconds["prepare"] >= 0
    with pytest.raises(ValueError, match="they are broadcast, map"):
        plan.count("mean")


def test_gradients_agree_with_finite_differences():
    def final_loss(fed, point, data):
        return mean_loss(fed, rounds(fed, point[1:], data, rate=point[0])[0], data)

    with jax.enable_x64():
        w, data = jax.tree.map(lambda x: x.astype(float) if x.dtype.kind == "f" else x, example(6))
        point = np.array([0.2, *w])
        value = fed.compile(federated(final_loss), point, data)
        gradient = fed.compile(jax.grad(federated(final_loss)), point, data).run(point, data)[0]
        for slope, step in zip(gradient, 1e-6 * np.eye(5), strict=True):
            above, below = (value.run(point + sign * step, data)[0] for sign in (1, -1))
            np.testing.assert_allclose(slope, (above - below) / 2e-6, rtol=1e-6)


def test_results_do_not_depend_on_the_workers_or_on_how_data_is_given():
    plan, (w, data) = compiled("variance"), example(700)
    stacked = fed.Clients.from_stacked(data)
    loaded = fed.Clients(lambda id: jax.tree.map(lambda x: x[id], data), range(700))
    expected, _ = plan.run(w, stacked, engine=fed.Local(workers=1))
    for clients, workers in ((stacked, 2), (stacked, 5), (loaded, 1), (loaded, 3)):
        assert_identical(plan.run(w, clients, engine=fed.Local(workers))[0], expected)


@pytest.mark.parametrize("block_size", [1, 3, 1000])
def test_blocks_are_merged_in_order(block_size):
    w, data = example(50)
    result, _ = compiled("fold_in_order").run(w, data, block_size=block_size)
    assert_identical(result, on_xla(federated(PROGRAMS["fold_in_order"]), w, data))


def test_sums_and_means_of_narrow_types():
    @fed.program(client_args="data")
    def totals(data):
        return fed.sum((data["bf16"], data["i8"])), fed.mean((data["f16"], data["i8"]))

    data = {
        "bf16": np.ones(1000, jnp.bfloat16),
        "i8": np.full(1000, 100, np.int8),
        "f16": np.full(1000, 900, np.float16),
    }
    expected = (jnp.bfloat16(1000), np.int8(100_000 % 256 - 256)), (np.float16(900), np.float32(100))
    assert_identical(fed.compile(totals, data).run(data)[0], expected)
    assert_close(on_xla(totals, data), expected)


def test_a_client_of_weight_zero_adds_nothing():
    program = fed.program(client_args=("x", "n"))(lambda x, n: (fed.mean(x, weight=n), fed.mean(n)))
    x, n = np.float32([np.nan, 2, np.inf, 5]), np.array([0, 2, 0, 1])
    plan = fed.compile(program, x, n)
    assert plan.run(x, n)[0] == (3, 0.75)
    assert plan.run(x, 0 * n)[0] == (0, 0)
    assert plan.run(x[:0], n[:0], min_clients=0)[0] == (0, 0)


def test_a_program_that_reads_the_size_runs_only_at_that_size():
    program = fed.program(client_args="x")(lambda x: fed.sum(x) / x.shape[0])
    for size in (1, 4):
        plan = fed.compile(program, np.ones(size))
        assert (plan.cohort_size, plan.run(np.ones(size))[0]) == (size, 1)
        with pytest.raises(fed.ProgramError, match=f"{size} client"):
            plan.run(np.ones(5))
    assert compiled("fedavg", size=1).cohort_size is None


def test_a_server_array_is_handed_out_by_row():
    @fed.program(client_args="x")
    def program(key, x):
        return fed.sum(fed.map(lambda key, x: x * jax.random.uniform(key), jax.random.split(key, len(x)), x))

    key, x = jax.random.key(1), np.arange(6.0, dtype=np.float32)
    plan = fed.compile(program, key, x)
    assert_close(plan.run(key, x)[0], program(key, x))
    assert "row" in plan.summary()


def test_results_on_the_clients_go_to_the_callback():
    @fed.program(client_args="x")
    def centre(x):
        mean = fed.mean(x)
        return {"mean": mean, "own": {"offset": x - mean, "key": fed.map(jax.random.key, x)}}

    clients, received = fed.Clients(len, ["a", "bb", "cccccc", "dropped"]), {}
    result, _ = fed.compile(centre, clients).run(clients, drop=["dropped"], on_client=received.__setitem__)
    assert result == {"mean": 3, "own": None}
    assert list(received) == ["a", "bb", "cccccc"]
    assert received["a"] == {"mean": None, "own": {"offset": -2, "key": jax.random.key(1)}}


def test_effects_happen_in_a_plan():
    seen = []

    @fed.program(client_args="x")
    def program(x):
        fed.map(lambda x: jax.debug.callback(lambda x: seen.append(int(x)), x), x)
        jax.debug.callback(lambda total: seen.append(int(total)), fed.sum(x), ordered=True)

    fed.compile(program, np.arange(4)).run(np.arange(4))
    assert sorted(seen) == [0, 1, 2, 3, 6]


def test_a_saved_plan_takes_and_gives_the_same_trees(tmp_path):
    optimizer = optax.adam(0.1)

    @fed.program(client_args="data")
    def train(w, state, data, *, key, scale):
        updates, state = optimizer.update(scale * jax.grad(lambda w: mean_loss(fed, w, data))(w), state)
        return (
            [w + updates, state],
            {"key": jax.random.split(key)[0], "none": None},
            fed.Batches(w, (), w, w, w),
        )

    w, data = example(5)
    args, kwargs = (w, optimizer.init(w), data), {"scale": 2.0, "key": jax.random.key(0, impl="rbg")}
    plan = fed.compile(train, *args, **kwargs)
    plan.save(tmp_path / "plan")
    expected, _ = plan.run(*args, **kwargs)
    for copy in (fed.load(tmp_path / "plan"), pickle.loads(pickle.dumps(plan))):
        (state, extras, batches), _ = copy.run(*args, **kwargs)
        assert_close(state, expected[0], tolerance=0)
        assert extras == expected[1]
        assert (batches._fields, batches.y, copy.summary()) == (fed.Batches._fields, (), plan.summary())


def test_files_that_are_no_plans_are_refused(tmp_path):
    with pytest.raises(OSError, match="absent"):
        fed.load(tmp_path / "absent")
    compiled("fedavg").save(tmp_path / "plan")
    (tmp_path / "cut").write_bytes((tmp_path / "plan").read_bytes()[:300])
    with pytest.raises(fed.ProgramError):
        fed.load(tmp_path / "cut")


def test_every_element_type_passes_through_a_loaded_plan():
    types = bool, "int4", "uint8", "int16", "float8_e4m3fn", "bfloat16", "float16", "complex64"
    x = [np.arange(6).reshape(3, 2).astype(jnp.dtype(type)) for type in types] + [
        np.zeros((3, 0), np.float32)
    ]
    w, received = [each[1] for each in x], {}
    plan = pickle.loads(pickle.dumps(fed.compile(fed.program(client_args="x")(lambda w, x: (w, x)), w, x)))
    for clients in (x, fed.Clients(lambda id: [each[id] for each in x], range(3))):
        (returned, _), _ = plan.run(w, clients, on_client=received.__setitem__)
        assert_identical((returned, received[1][1]), (w, w))
        assert [each.dtype for each in returned] == [each.dtype for each in w]
