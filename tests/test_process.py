"""hlox as a guest in a long-running process: signals, forks, threads and memory."""

import concurrent.futures
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import run_python

PRELUDE = """
import contextlib, os, signal, threading, time
import jax, jax.numpy as jnp, numpy as np
from jax import lax

def press_after(seconds):
    threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()

def resident_megabytes():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
"""


def run(program, **environment):
    """What the program prints. One that never ends is killed, so that the test fails."""
    done = run_python("-c", f"{PRELUDE}\nsignal.alarm(600)\n{textwrap.dedent(program)}", **environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_ctrl_c_ends_an_endless_loop():
    program = """
        signal.alarm(120)
        spin = lambda x: lax.while_loop(lambda x: x.sum() >= 0, jnp.abs, x)
        with_callback = lambda x: lax.while_loop(
            lambda x: x.sum() >= 0, lambda x: jax.pure_callback(np.abs, x, x), x
        )
        mesh = jax.make_mesh((2,), ("i",), axis_types=(jax.sharding.AxisType.Auto,))
        sharded = jax.shard_map(spin, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
        for function, size in (spin, 2), (spin, 1 << 20), (with_callback, 2), (sharded, 4):
            endless = jax.jit(function)
            endless(-jnp.ones(size))
            # As a notebook does before each cell.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            start = jnp.ones(size)
            try:
                press_after(0.2)
                endless(start)
            except KeyboardInterrupt:
                print(int(endless(-start).sum()))
    """
    assert run(program, JAX_NUM_CPU_DEVICES="2") == ["-2", str(-(1 << 20)), "-2", "-4"]


def test_ctrl_c_ends_a_run_without_loops_after_the_handler_is_set_anew():
    program = """
        def press(x):
            if x:
                os.kill(os.getpid(), signal.SIGINT)
            return x

        pressing = jax.jit(lambda x: jax.pure_callback(press, x, x))
        pairs = jax.jit(lambda x: jnp.sin(x[:, None] * x).sum())
        yes, x = np.ones((), np.float32), np.ones(1 << 21, np.float32)
        pressing(0 * yes)
        pairs = pairs.lower(x).compile()
        signal.alarm(120)
        for call in lambda: pressing(yes), lambda: (press_after(0.2), pairs(x)):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                call()
            except KeyboardInterrupt:
                print("ended")
    """
    assert run(program) == ["ended", "ended"]


def test_ctrl_c_ends_explain():
    program = """
        import hlox

        signal.alarm(120)
        spin = lambda x: lax.while_loop(lambda x: x.sum() >= 0, jnp.abs, x)

        def endless(x):
            return spin(jax.pure_callback(lambda x: (press_after(0.2), x)[1], x, x))

        try:
            hlox.explain(endless, np.ones(2, np.float32))
        except KeyboardInterrupt:
            print(jnp.ones(3).sum())
    """
    assert run(program) == ["3.0"]


def test_a_handler_of_the_programs_own_lets_the_run_finish():
    program = """
        def press(x):
            os.kill(os.getpid(), signal.SIGINT)
            return x

        count = jax.jit(lambda n: lax.fori_loop(0, n, lambda _, x: jax.pure_callback(press, x, x) + 1, 0))
        print(count(0))
        signal.signal(signal.SIGINT, lambda *_: print("noted"))
        print(count(2))
    """
    assert run(program) == ["0", "noted", "noted", "2"]


def test_a_handler_that_raises_as_a_callback_begins_fails_the_run():
    program = """
        def expire(*_):
            raise TimeoutError

        def set_timer(x):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            return x

        def between_callbacks(x):
            x = lax.fori_loop(0, 20_000_000, lambda _, x: jnp.sin(x), jax.pure_callback(set_timer, x, x))
            return jax.pure_callback(np.abs, x, x)

        signal.signal(signal.SIGVTALRM, expire)
        try:
            jax.jit(between_callbacks)(jnp.ones(()))
        except Exception as error:
            print("error in a host callback" in str(error))
    """
    assert run(program) == ["True"]


def test_ctrl_c_ends_a_compile():
    """The signal is sent once a thread is at work on it, and the call returns while one still is."""
    program = """
        def is_compiling():
            ours = {str(thread.native_id) for thread in threading.enumerate()}
            for task in set(os.listdir("/proc/self/task")) - ours:
                with contextlib.suppress(OSError):
                    fields = open(f"/proc/self/task/{task}/stat").read().split()
                    # Before jax 0.11 it is one of jaxlib's, which has only its state and its time to show.
                    if fields[1] == "(hlox-long-work)" or (fields[2] == "R" and int(fields[13]) > 5):
                        return True
            return False

        def press_when_compiling():
            while not is_compiling():
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        def long(x):
            for size in range(2, 1500):
                x = jnp.sin(lax.pad(x, x[0], [(0, 1, 0)]))
            return x

        lowered = jax.jit(long).lower(np.ones(1, np.float32))
        threading.Thread(target=press_when_compiling, daemon=True).start()
        try:
            lowered.compile()
        except KeyboardInterrupt:
            print(is_compiling(), jnp.ones(3).sum())
    """
    assert run(program) == ["True", "3.0"]


def test_a_forked_child_compiles_and_runs_on_all_threads():
    program = """
        import multiprocessing

        known = jax.jit(lambda x: (x @ x).sum())
        inherited = jnp.ones((512, 512))

        def work(size):
            x = jnp.ones((512, 512))
            assert known(inherited) == known(x) == known(x + 0 * inherited)
            values = float(known(x)), float(jax.jit(lambda x, y: (x[:size] @ y).max())(x, inherited))
            names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
            return *values, "hlox-1\\n" in names

        before = work(100)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(set(pool.map(work, [200, 300, 400])) == {before}, *before)
    """
    assert run(program, HLOX_NUM_THREADS="2") == ["True", f"{512.0**3}", "512.0", "True"]


def test_a_forked_child_does_not_hang_on_its_parents_device():
    program = """
        committed = jax.device_put(np.ones(3), jax.devices()[0])
        if os.fork() == 0:
            signal.alarm(60)
            try:
                print(committed.sum(), flush=True)
            except RuntimeError as error:
                print("upgrade to jax 0.11" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(program) == ["True" if jax.__version_info__ < (0, 11) else "3.0"]


def test_children_of_another_thread_draw_their_own_numbers_and_heed_ctrl_c():
    program = """
        draw = jax.jit(lambda: lax.rng_uniform(0.0, 1.0, (4,)))
        endless = jax.jit(lambda x: lax.while_loop(lambda x: x >= 0, jnp.abs, x))

        def child():
            signal.alarm(60)
            try:
                press_after(0.2)
                endless(1.0)
            except KeyboardInterrupt:
                print(draw().sum(), flush=True)
            os._exit(0)

        def parent():
            draw(), endless(-1.0)
            for _ in range(2):
                os.waitpid(os.fork() or child(), 0)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        thread = threading.Thread(target=parent)
        thread.start()
        thread.join()
    """
    first, second = run(program)
    assert first != second


@pytest.mark.parametrize(("setting", "workers"), [("", 0), ("3", 2)])
def test_threads_follow_affinity_unless_they_are_set(setting, workers):
    program = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        jax.jit(lambda x: x @ x)(jnp.ones((512, 512)))
        time.sleep(0.2)
        names = [open(f"/proc/self/task/{task}/comm").read() for task in os.listdir("/proc/self/task")]
        print(sum(name.startswith("hlox-") and name[5].isdigit() for name in names))
    """
    assert run(program, HLOX_NUM_THREADS=setting) == [str(workers)]


def test_threads_follow_a_container_quota(tmp_path):
    """A private mount stands in for the container's control group, of either version."""
    (tmp_path / "cpu").mkdir()
    files = {"cgroup.controllers": "cpu", "cpu.max": "100000 100000"}
    files |= {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    if groups.get("cpu", groups.get("")) != "/" or len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this needs two cores, and the root of the control groups")
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind "$0" /sys/fs/cgroup && "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount, tmp_path, "true"], check=False).returncode:
        pytest.skip("no mount namespace can be made")
    (tmp_path / "f.mlir").write_text(jax.jit(jnp.sin).lower(1.0).as_text())
    command = [sys.executable, "-m", "hlox", "bench", tmp_path / "f.mlir", "--json", "--milliseconds", "0"]
    environment = os.environ | {"HLOX_NUM_THREADS": ""}
    assert json.loads(subprocess.check_output([*mount, tmp_path, *command], env=environment))["threads"] == 1


def test_eight_threads_compile_and_run_with_callbacks_that_call_jax():
    def work(number):
        inner = jax.jit(lambda x: jnp.cumsum(x) * number)

        def on_hlox(x):
            return np.asarray(inner(jax.device_put(np.asarray(x), jax.devices("hlox")[0])))

        def outer(x):
            row = (x @ x)[0]
            return jax.pure_callback(on_hlox, row, row)[-1]

        return [float(jax.jit(outer)(jnp.ones((size, size)))) for size in (3 + number, 200 + number)]

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert results == [[n * (3 + n) ** 2, n * (200 + n) ** 2] for n in range(8)]


def test_idle_workers_sleep():
    """So several processes on the same cores leave them to whichever has work."""
    program = """
        jax.jit(lambda x: x @ x)(jnp.ones((512, 512)))
        def state():
            stats = [open(f"/proc/self/task/{task}/stat").read() for task in os.listdir("/proc/self/task")]
            return [stat.split()[2] for stat in stats if "(hlox-1)" in stat]
        signal.alarm(60)
        while state() != ["S"]:
            time.sleep(0.01)
        print(*state())
    """
    assert run(program, HLOX_NUM_THREADS="2") == ["S"]


def test_working_memory_that_cannot_be_had_is_an_error():
    program = """
        import resource

        x = jnp.ones((6000, 6000), jnp.float32)
        functions = jnp.linalg.eigvals, jnp.linalg.eigvalsh, lambda x: jnp.sort(x.ravel())[:3]
        compiled = [jax.jit(function).lower(x).compile() for function in functions]
        size = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (size + (100 << 20), -1))
        for function in compiled:
            try:
                function(x).block_until_ready()
            except jax.errors.JaxRuntimeError as error:
                print(str(error).split(":")[0], "cannot allocate" in str(error))
    """
    assert run(program) == ["RESOURCE_EXHAUSTED", "True"] * 3


@pytest.mark.parametrize("pick", [lambda x: x, lambda x: x[5, 5]], ids=["a result", "working memory"])
def test_an_allocation_that_cannot_be_met_is_an_exception_with_its_size(pick):
    huge = jax.jit(lambda x: pick(jax.lax.cummax(x[:, None] - x, 1)))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"RESOURCE_EXHAUSTED: .* \d{15} bytes"):
        huge(np.ones(1 << 23, np.float32))
    assert huge(np.ones(8, np.float32)).sum() == 0


def test_no_memory_is_writable_and_executable():
    def mappings():
        return {line for line in Path(f"/proc/{os.getpid()}/maps").read_text().splitlines() if " rwx" in line}

    jnp.ones(1)
    before = mappings()
    compiled = [jax.jit(lambda x, n=n: jnp.tanh(x) * n).lower(jnp.ones(n)).compile() for n in (5, 5000)]
    assert [len(function(jnp.ones(n))) for function, n in zip(compiled, (5, 5000), strict=True)] == [5, 5000]
    assert mappings() == before


@pytest.mark.stress
def test_processes_on_the_same_cores_do_not_starve_each_other():
    """A thread that spun while its partner had no core would add to its process's processor time."""
    program = """
        step = jax.jit(lambda x: lax.fori_loop(0, 2000, lambda _, x: jnp.tanh(x @ x), x))
        x = step(jnp.ones((192, 192)))
        start = time.process_time()
        for _ in range(20):
            x = step(x)
        print(time.process_time() - start)
    """
    alone = float(run(program)[0])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        together = [float(seconds) for (seconds,) in pool.map(run, [program] * 4)]
    print(f"processor time alone: {alone:.1f} s; as one of four: at most {max(together):.1f} s")
    assert max(together) < 1.5 * alone


@pytest.mark.stress
def test_compiles_leave_memory_flat():
    program = """
        client, device = jax.devices()[0].client, jax.devices()[0]
        text = jax.jit(lambda x: jnp.tanh(x @ x).sum() * 12345.0).lower(jnp.ones((96, 96))).as_text()
        assert "1.234500e+04" in text
        x, options = jnp.ones((96, 96)), jax.extend.backend.get_compile_options(1, 1)
        for number in range(10_000):
            if number == 1000:
                before = resident_megabytes()
            compiled = client.compile_and_load(text.replace("1.234500e+04", f"{number}.0"), [device], options)
            assert compiled.execute([x])[0] == 96 * 96 * number
        print(resident_megabytes() - before)
    """
    assert float(run("import jax.extend\n" + textwrap.dedent(program))[0]) < 4


@pytest.mark.stress
def test_calls_leave_memory_flat():
    program = """
        step, x = jax.jit(lambda x: jnp.sort(x) + 1), jnp.zeros(20)
        for number in range(1_000_000):
            if number == 10_000:
                before = resident_megabytes()
            x = step(x)
        print(float(x[0]), resident_megabytes() - before)
    """
    count, growth = run(program)
    assert count == "1000000.0" and float(growth) < 2


@pytest.mark.stress
def test_live_executables_keep_no_working_memory():
    program = """
        x, alive = jnp.ones(1 << 23), []
        for number in range(40):
            if number == 4:
                before = resident_megabytes()
            alive.append(jax.jit(lambda x: jnp.cumsum(x + number)[::-1][::1000].max()).lower(x).compile())
            alive[-1](x)
        print(alive[-1].memory_analysis().temp_size_in_bytes >= x.nbytes, resident_megabytes() - before)
    """
    has_scratch, growth = run(program)
    assert has_scratch == "True" and float(growth) < 32


@pytest.mark.stress
def test_arrays_of_more_than_two_billion_elements():
    size = 2**31 + 1000
    with jax.enable_x64():
        x = jax.jit(lambda: (jax.lax.iota(jnp.int64, size) % 251).astype(jnp.uint8))()
        y = jax.jit(lambda x, at: x.at[at].set(255), donate_argnums=0)(x, size - 5)
        total, place, end = jax.jit(lambda y: (y.sum(dtype=jnp.int64), y.argmax(), y[::-1][:3]))(y)
        rows = jax.jit(lambda y: y.reshape(8, -1).T[-1])(y)
    whole, rest = divmod(size, 251)
    assert total.item() == whole * sum(range(251)) + sum(range(rest)) + 255 - (size - 5) % 251
    assert place.item() == size - 5
    assert end.tolist() == [(size - back) % 251 for back in (1, 2, 3)]
    assert rows.tolist() == [(size // 8 * row - 1) % 251 for row in range(1, 9)]
