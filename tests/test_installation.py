"""What installing hlox does to a process, and what it leaves alone."""

import sys

from readme import check_commands, check_python_example
from support import ROOT, run_python


def test_the_readmes_examples(tmp_path):
    """Its Rust example is a doctest of the crate `hlox`."""
    check_python_example(sys.executable, tmp_path)
    check_commands([sys.executable, "-m", "hlox"], tmp_path)


def test_the_default_back_end_stays_and_nothing_is_logged():
    program = "import jax; print(jax.default_backend(), jax.numpy.ones(2).sum(), jax.devices('hlox'))"
    done = run_python("-W", "error", "-c", program, JAX_PLATFORMS=None)
    assert done.stdout == "cpu 2.0 [HloxDevice(id=0)]\n"
    assert "hlox" not in done.stderr


def test_a_machine_that_hlox_cannot_use_only_matters_when_it_is_asked_for():
    program = "import jax; print(jax.default_backend())"
    assert run_python("-c", program, JAX_PLATFORMS=None, HLOX_CPU="z80").stdout == "cpu\n"
    assert "z80" in run_python("-c", program, HLOX_CPU="z80").stderr


def test_the_command_does_not_import_jax():
    done = run_python("-X", "importtime", "-m", "hlox", "--help")
    assert done.returncode == 0
    assert "check" in done.stdout
    assert "jax" not in done.stderr


def test_the_command_passes_on_its_exit_status(tmp_path):
    done = run_python("-m", "hlox", "check", tmp_path / "absent.mlir")
    assert done.returncode == 1
    assert "absent.mlir" in done.stdout + done.stderr


def test_the_demo_learns():
    done = run_python(ROOT / "examples" / "digits.py")
    assert done.returncode == 0, done.stdout + done.stderr
    accuracy = done.stdout.split("test accuracy")[1].split("%")[0]
    assert float(accuracy) >= 95
