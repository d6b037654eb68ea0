"""Clients: sampling, padding, dropouts, bad data, and how they stream."""

import collections
import os
import pty
import re
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest
from fed_programs import PROGRAMS, assert_close, example, federated, on_xla
from hlox import fed
from support import run_python

W, DATA = example(12)


def row(id):
    return jax.tree.map(lambda x: x[id], DATA)


def on_survivors(name, dropped):
    return on_xla(federated(PROGRAMS[name]), W, jax.tree.map(lambda x: np.delete(x, dropped, 0), DATA))


def dropping(loads_before_dropping):
    """Clients of which some drop out once they have been loaded that many times."""
    loads = collections.Counter()

    def load(id):
        loads[id] += 1
        if loads[id] > loads_before_dropping.get(id, np.inf):
            raise fed.Dropout
        return row(id)

    return fed.Clients(load, range(12))


@pytest.mark.parametrize(
    ("name", "schedule", "restarts"),
    [
        ("fedavg", {0: 0, 5: 0}, 0),
        ("variance", {5: 0}, 0),
        ("variance", {2: 0, 5: 1}, 1),
        ("count_on_the_clients", {5: 0}, 1),
        ("rounds", {11: 2}, 1),
    ],
)
def test_dropouts_leave_the_result_on_the_survivors(name, schedule, restarts):
    plan = fed.compile(federated(PROGRAMS[name]), W, dropping({0: 0}))
    result, report = plan.run(W, dropping(schedule), drop=[7])
    dropped = sorted([*schedule, 7])
    assert_close(result, on_survivors(name, dropped))
    assert (report.dropped, report.restarts) == (dropped, restarts)
    assert report.used == [id for id in range(12) if id not in dropped]


@pytest.fixture(scope="module")
def plan():
    return fed.compile(federated(PROGRAMS["fedavg"]), W, DATA)


def test_too_few_survivors_is_an_error(plan):
    assert len(plan.run(W, dropping({1: 0}), drop=np.array([2]), min_clients=10)[1].used) == 10
    with pytest.raises(fed.RunError, match="10.*11"):
        plan.run(W, dropping({1: 0}), drop=[2], min_clients=11)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data | {"x": data["x"][:2]}, "data.x must be float32[5, 4], but it is float32[2, 4]"),
        (lambda data: data | {"n": 1.5}, "data.n must be int32[], but it is float64[]"),
        (lambda data: data | {"n": "many"}, "data.n must be int32[]"),
        (lambda data: data | {"id": np.int64(2**40)}, "data.id has integers that do not fit in int32"),
        (lambda data: {"x": data["x"]}, "but it holds ['data.x']"),
        (lambda data: data["z"], "load raised KeyError: 'z'"),
    ],
)
def test_a_client_with_bad_data_is_named(plan, spoil, message):
    clients = fed.Clients(lambda name: spoil(row(0)) if name == "bob" else row(1), ["ann", "bob", "cy"])
    with pytest.raises(fed.ClientError, match=f"^client 'bob': .*{re.escape(message)}"):
        plan.run(W, clients)


def test_stacked_clients_are_checked_too(plan):
    with pytest.raises(fed.ClientError, match=r"client 0.*data.y must be float32\[5\], but it is float16"):
        plan.run(W, DATA | {"y": DATA["y"].astype(np.float16)})
    with pytest.raises(fed.ClientError, match="rows of its 12 stacked clients"):
        plan.run(W, fed.Clients(fed.Clients.from_stacked(DATA).load, [3, 12]))


def test_data_is_taken_in_any_form_that_jax_takes(plan):
    def awkward(data):
        return data | {"x": np.asfortranarray(data["x"], ">f8"), "y": jax.numpy.asarray(data["y"])}

    expected, _ = plan.run(W, DATA)
    loaded = fed.Clients(lambda id: awkward(row(id)) | {"id": id}, range(12))
    for clients in (loaded, awkward(DATA), loaded.stack()):
        np.testing.assert_array_equal(plan.run(W, clients)[0], expected)


def test_ids_are_taken_in_any_collection(plan):
    assert fed.Clients(row, {"u10", "u2", "u1", "u9"}).ids == ["u1", "u2", "u9", "u10"]
    for ids in (jax.numpy.array([3, 1]), list(jax.numpy.array([3, 1])), {1, 3}, iter([1, 3])):
        assert plan.run(W, DATA, drop=ids)[1].dropped == [1, 3]


def test_a_load_may_fill_one_buffer_for_every_client():
    buffer = np.zeros(2, np.float32)
    assert fed.Clients(lambda id: buffer.fill(id) or buffer, [4, 5]).stack().tolist() == [[4, 4], [5, 5]]


def test_an_interrupt_or_a_failing_callback_stops_the_run():
    plan = fed.compile(fed.program(client_args="x")(lambda x: x + 1), np.zeros(2, int))

    def load(id):
        if id == 100:
            signal.raise_signal(signal.SIGINT)
        return id

    with pytest.raises(KeyboardInterrupt):
        plan.run(fed.Clients(load, range(10**8)), on_client=lambda id, x: None)
    with pytest.raises(ZeroDivisionError):
        plan.run(np.arange(3), on_client=lambda id, x: 1 / id)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_samples_are_seeded_and_keep_their_ids(plan):
    clients, key = fed.Clients.from_stacked(DATA), jax.random.key(0)
    sample = clients.sample(key, n=6)
    assert sample.ids == sorted(set(sample.ids)) == clients.sample(jax.random.PRNGKey(0), n=6).ids
    assert sample.ids != clients.sample(jax.random.key(1), n=6).ids
    result, report = plan.run(W, sample, drop=[sample.ids[0]])
    assert_close(result, on_survivors("fedavg", [id for id in range(12) if id not in sample.ids[1:]]))
    assert (report.sampling_rate, sample.sample(key, rate=0.5).sampling_rate) == (0.5, 0.25)


def test_a_rate_takes_each_client_independently():
    clients = fed.Clients(row, range(100))
    samples = [clients.sample(jax.random.key(seed), rate=0.2).ids for seed in range(300)]
    sizes = list(map(len, samples))
    assert (np.mean(sizes), np.std(sizes)) == pytest.approx((20, 4), abs=0.7)
    assert np.bincount(np.concatenate(samples)).min() > 30
    for wrong in ({"n": 101}, {"rate": 1.5}, {}, {"n": 1, "rate": 0.1}):
        with pytest.raises((ValueError, TypeError), match="n=101|rate"):
            clients.sample(jax.random.key(0), **wrong)


def test_batches_pad_and_count():
    padded = fed.batches({"a": np.arange(1, 6)}, None, size=2, max_batches=4)
    assert padded.x["a"].tolist() == [[1, 2], [3, 4], [5, 0], [0, 0]]
    assert padded.mask.tolist() == (padded.x["a"] > 0).tolist()
    assert (padded.y, padded.n_batches, padded.n_examples) == (None, 3, 5)
    empty = fed.batches(np.ones((0, 3)), np.ones(0), 2, 4)
    assert (empty.x.shape, empty.n_batches, empty.mask.any()) == ((4, 2, 3), 0, False)
    with pytest.raises(ValueError, match="9 examples do not fit"):
        fed.batches(np.ones(9), None, 2, 4)
    with pytest.raises(ValueError, match="equally many"):
        fed.batches(np.ones(3), np.ones(2), 2, 4)


STREAM = """
import resource, threading, time, numpy as np
from hlox import fed

program = fed.program(client_args="x")(lambda w, x: fed.mean(fed.map(lambda x: x * w, x)))
w = np.ones(2048, np.float32)
plan = fed.compile(program, w, w[None])
"""


def test_memory_does_not_grow_with_the_clients():
    script = """
for count in (1000, 100_000):
    mean, _ = plan.run(w, fed.Clients(lambda id: id % 2 * w, range(count)))
    assert (mean == 0.5).all()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    done = run_python("-c", STREAM + script)
    assert done.returncode == 0, done.stderr
    few, many = map(int, done.stdout.split())
    assert many < 1.1 * few
    assert "\r" not in done.stderr


def test_an_interrupt_ends_clients_that_never_finish():
    script = """
import jax, os, signal

def spin(x):
    return jax.lax.while_loop(lambda x: x >= 0, lambda x: abs(jax.numpy.sin(x)), x)

def load(id):
    if id == 0:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    return 1.0

endless = fed.compile(fed.program(client_args=0)(lambda x: fed.sum(fed.map(spin, x))), np.ones(4))
try:
    endless.run(fed.Clients(load, range(4)))
except KeyboardInterrupt:
    print(plan.run(w, w[None])[0][0])
"""
    command = [sys.executable, "-c", STREAM + script]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert (done.stdout, done.returncode) == ("1.0\n", 0), done.stderr


def test_a_terminal_shows_progress():
    script = "plan.run(w, fed.Clients(lambda id: time.sleep(0.05) or w, range(40)), engine=fed.Local(2))"
    ours, theirs = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", STREAM + script], stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"}
    )
    os.write(theirs, b"\n")
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert re.search(rb"\d+ ?/ ?40", shown), shown
