"""What `test_fed_ray.py` runs inside its namespaces."""

import fcntl
import os
import signal
import socket
import struct
from pathlib import Path

import jax
import pytest
from fed_programs import PROGRAMS, assert_identical, example, federated
from hlox import fed

SET_INTERFACE_FLAGS, UP = 0x8914, 1
W, DATA = example(200)


def start_ray():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray may start only where loopback is all"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    import ray

    with pytest.raises(fed.RunError, match="ray.init"):
        compiled("fedavg").run(W, DATA, engine=fed.Ray())
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)


def compiled(name):
    return fed.compile(federated(PROGRAMS[name]), W, DATA)


def loaded(before=lambda id: None):
    def load(id):
        before(id)
        return jax.tree.map(lambda x: x[id], DATA)

    return fed.Clients(load, range(200))


def check_results_are_identical():
    def drop_some(id):
        if id % 37 == 0:
            raise fed.Dropout

    sample = fed.Clients.from_stacked(DATA).sample(jax.random.key(0), n=20)
    for name, clients in (("variance", loaded(drop_some)), ("fold_in_order", sample), ("rounds", sample)):
        plan = compiled(name)
        (ours, report), (local, expected) = (
            plan.run(W, clients, engine=engine, drop=[5]) for engine in (fed.Ray(), fed.Local())
        )
        assert_identical(ours, local)
        assert (report.dropped, report.bytes_up) == (expected.dropped, expected.bytes_up)


def check_clients_are_loaded_by_workers_and_get_their_results():
    program = fed.program(client_args=("pid", "x"))(lambda pid, x: (pid, x - fed.mean(x)))
    arguments, received = (fed.Clients(lambda id: os.getpid(), range(3)), DATA["id"][:3]), {}
    fed.compile(program, *arguments).run(*arguments, engine=fed.Ray(), on_client=received.__setitem__)
    assert [offset for _, offset in received.values()] == [-1, 0, 1]
    assert all(pid != os.getpid() for pid, _ in received.values())


def check_a_killed_workers_block_counts_once():
    marker, driver = Path.home() / "killed", os.getpid()

    def die_once(id):
        if id == 100 and os.getpid() != driver and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    plan = compiled("fedavg")
    result, report = plan.run(W, loaded(die_once), engine=fed.Ray())
    assert marker.exists() and len(report.used) == 200
    assert_identical(result, plan.run(W, loaded())[0])

    marker.unlink()
    with pytest.raises(fed.RunError, match="could not be run on Ray"):
        plan.run(W, loaded(die_once), engine=fed.Ray(max_retries=0), block_size=100)


def check_a_failing_client_is_named():
    with pytest.raises(fed.ClientError, match="client 7: load raised ZeroDivisionError"):
        compiled("fedavg").run(W, loaded(lambda id: 1 / (id - 7)), engine=fed.Ray())


def check_a_callback_on_a_worker_is_explained():
    program = fed.program(client_args=0)(lambda x: fed.map(lambda x: jax.debug.print("{}", x), x))
    with pytest.raises(fed.RunError, match="only in the process that lowered it"):
        fed.compile(program, DATA["id"][:2]).run(DATA["id"][:2], engine=fed.Ray())


if __name__ == "__main__":
    start_ray()
    check_results_are_identical()
    check_clients_are_loaded_by_workers_and_get_their_results()
    check_a_failing_client_is_named()
    check_a_callback_on_a_worker_is_explained()
    check_a_killed_workers_block_counts_once()
