"""Plans that pass between Python and `hlox fed`."""

import jax
import numpy as np
from fed_programs import assert_close, assert_identical, example, fedavg, federated, variance
from hlox import fed
from support import run_python


def hlox_fed(*arguments):
    done = run_python("-m", "hlox", "fed", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_command_runs_a_saved_plan_on_a_folder(tmp_path):
    w, data = example(11)
    plan = fed.compile(federated(variance), *example(3))
    plan.save(tmp_path / "plan")
    (tmp_path / "clients").mkdir()
    for id in range(11):
        np.savez(tmp_path / "clients" / f"{id:02}.npz", **{f"data.{name}": x[id] for name, x in data.items()})
    np.savez(tmp_path / "server.npz", w=w)
    files = "--input", tmp_path / "server.npz", "--output", tmp_path / "out.npz"
    hlox_fed("run", tmp_path / "plan", tmp_path / "clients", "--drop", "04", *files)
    assert_identical(dict(np.load(tmp_path / "out.npz")), plan.run(w, data, drop=[4])[0])
    assert hlox_fed("count", tmp_path / "plan", "sum") == "2\n"


def test_python_runs_a_plan_that_the_command_split(tmp_path):
    w, data = example(4)
    program = jax.jit(federated(fedavg), keep_unused=True)
    (tmp_path / "round.mlir").write_text(program.lower(w, data).as_text(debug_info=True))
    hlox_fed("split", tmp_path / "round.mlir", "--client-args", "data", "--output", tmp_path / "plan")
    result, _ = fed.load(tmp_path / "plan").run(w, *jax.tree.leaves(data))
    assert_close(result, (program(w, data),))
