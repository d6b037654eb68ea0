"""NVIDIA's assembler takes the PTX of every benchmark row, and the runtime's own."""

import importlib.metadata
import subprocess

import jax
import pytest
from support import ROOT, run_python

from workloads.core import SIZES, load_suite
from workloads.worker import lower

pytestmark = pytest.mark.ptxas

SUITE = {name: entry for name, entry in load_suite("workloads.suite").items() if "libraries/" not in name}
ARCHITECTURES = ("sm_80", "sm_90")


def assemble(path, architecture):
    ptxas = importlib.metadata.distribution("nvidia-cuda-nvcc").locate_file("nvidia/cu13/bin/ptxas")
    command = [ptxas, "--gpu-name", architecture, "--output-file", "/dev/null", path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", sorted(SUITE))
def test_row(name, size, tmp_path):
    with jax.enable_x64(SUITE[name].x64):
        case = SUITE[name].build(size, 0)
        (tmp_path / "row.mlir").write_text(lower(case, case.args).as_text())
    for architecture in ARCHITECTURES:
        arguments = ["--target", "cuda", "--emit", "ptx", "--arch", architecture]
        done = run_python("-m", "hlox", "compile", tmp_path / "row.mlir", *arguments)
        assert ".entry" in done.stdout, done.stderr
        (tmp_path / "row.ptx").write_text(done.stdout)
        assemble(tmp_path / "row.ptx", architecture)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", ["graph/conditions.ptx", "libraries/matrices.ptx"])
def test_the_runtimes_own(file, architecture):
    assemble(ROOT / "crates" / "hlox-cuda" / "src" / file, architecture)
