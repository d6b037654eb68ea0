"""Other processors, under qemu. `make test-arm` runs these."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from workloads.core import leaf_tolerances, load_suite, mismatch

pytestmark = pytest.mark.emulated

SUITE = load_suite("workloads.suite")


def run_on_arm(function, args, folder):
    program, inputs, outputs = (folder / name for name in ("program.mlir", "in.npz", "out.npz"))
    program.write_text(jax.jit(function, keep_unused=True).lower(*args).as_text())
    np.savez(inputs, **{f"in{i}": leaf for i, leaf in enumerate(jax.tree.leaves(args))})
    hlox = ["qemu-aarch64", os.environ["HLOX_ARM_BINARY"]]
    subprocess.run([*hlox, "run", program, "--input", inputs, "--output", outputs], check=True)
    with np.load(outputs) as archive:
        return [archive[name] for name in archive.files]


@pytest.mark.parametrize("name", sorted(SUITE))
def test_small_row_on_arm(name, tmp_path):
    with jax.enable_x64(SUITE[name].x64):
        case = SUITE[name].build("small", 1)
        got = run_on_arm(case.fn, case.args, tmp_path)
        result = jax.jit(case.fn)(*jax.device_put(case.args, jax.devices("cpu")[0]))
    want = [np.asarray(leaf) for leaf in jax.tree.leaves(result)]
    assert mismatch(got, want, leaf_tolerances(case, result)) is None


@pytest.mark.parametrize("processor", ["Nehalem", "IvyBridge", "Haswell,-fma"])
def test_an_old_x86_processor_gets_a_message(processor, tmp_path):
    program = tmp_path / "program.mlir"
    program.write_text(jax.jit(lambda: jax.numpy.arange(1000.0) ** 2).lower().as_text())
    command = ["qemu-x86_64", "-cpu", processor, sys.executable, "-m", "hlox", "run", program]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("QEMU_")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "hlox cannot run on this processor" in done.stderr
