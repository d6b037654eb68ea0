"""The GPU's runtime through JAX and the command, on stand-ins for NVIDIA's driver and libraries."""

import ctypes.util
import os

import numpy as np
import pytest
from support import ROOT, run_python

BUILT = ROOT / "target" / "debug" / "deps"
DOUBLE = """func.func @main(%x: tensor<3xi32> {tf.aliasing_output = 0 : i32}) -> tensor<3xi32> {
  %doubled = stablehlo.add %x, %x : tensor<3xi32>
  return %doubled : tensor<3xi32>
}"""
SUM = "import jax.numpy as jnp; print(jnp.arange(4).sum())"
FFT = "import jax.numpy as jnp; print(jnp.fft.fft(jnp.ones(4)))"

without_driver = pytest.mark.skipif(
    bool(ctypes.util.find_library("cuda")), reason="this machine has a driver"
)


def stand_in(name, *links):
    if not (library := BUILT / f"libhlox_fake_{name}.so").exists():
        pytest.skip("the stand-ins are not built: `make test` builds them")
    for link in links:
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(library)


@pytest.fixture
def driver(tmp_path):
    """The environment of a machine that has a GPU and its driver."""
    stand_in("cuda", tmp_path / "libcuda.so.1")
    return {"LD_LIBRARY_PATH": str(tmp_path), "JAX_PLATFORMS": "hlox_cuda"}


@pytest.fixture
def wheels(driver, tmp_path):
    """That of one that has NVIDIA's wheels too."""
    files = (ROOT / "crates" / "hlox-fake-libraries" / "src" / "files.txt").read_text().split()
    stand_in("libraries", *(tmp_path / "nvidia" / file for file in files))
    return driver | {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))}


@pytest.fixture
def program(tmp_path):
    (tmp_path / "double.mlir").write_text(DOUBLE)
    return tmp_path / "double.mlir"


def test_the_platform(wheels):
    tests = ROOT / "tests" / "cuda_platform.py"
    done = run_python("-m", "pytest", "-q", tests, HLOX_TEST_PLATFORM="hlox_cuda", **wheels)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("platforms", [None, "hlox"])
def test_the_driver_is_loaded_only_when_asked_for(driver, platforms):
    program = f"{SUM}; print('hlox_fake_cuda' in open('/proc/self/maps').read())"
    done = run_python("-W", "error", "-c", program, **driver | {"JAX_PLATFORMS": platforms})
    assert done.stdout == "6\nFalse\n"
    assert "hlox" not in done.stderr


@without_driver
def test_a_missing_driver_is_named(program):
    for done in (
        run_python("-c", SUM, JAX_PLATFORMS="hlox_cuda"),
        run_python("-m", "hlox", "bench", program, "--target", "cuda"),
    ):
        assert done.returncode == 1
        assert "cannot load NVIDIA's driver" in done.stderr and "install version 580" in done.stderr


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("VERSION", "11080", "supports CUDA 11.8, but hlox needs 12.0: install version 580"),
        ("DEVICES", "0", "finds no GPU"),
        ("CAPABILITY", "75", "needs a GPU of compute capability 8.0"),
    ],
)
def test_an_unsuitable_machine_is_named(driver, program, setting, value, message):
    machine = driver | {f"HLOX_FAKE_CUDA_{setting}": value}
    done = run_python("-m", "hlox", "bench", program, "--target", "cuda", **machine)
    assert done.returncode == 1 and message in done.stderr


@without_driver
def test_a_missing_library_matters_only_to_programs_that_need_it(driver):
    done = run_python("-c", f"{SUM}\n{FFT}", **driver)
    assert done.stdout == "6\n"
    assert "needs cuFFT" in done.stderr and "pip install 'hlox[cuda]'" in done.stderr


def test_an_older_driver_runs_loops_from_the_host(wheels):
    tests = ROOT / "tests" / "cuda_platform.py", "-k", "loop"
    machine = wheels | {"HLOX_FAKE_CUDA_VERSION": "12020", "HLOX_FAKE_CUDA_CAPABILITY": "80"}
    done = run_python("-m", "pytest", "-q", *tests, HLOX_TEST_PLATFORM="hlox_cuda", **machine)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_gpu_runs_its_own_programs(driver):
    program = """if True:
        import jax
        x = jax.device_put(jax.numpy.arange(3) + 1, jax.devices()[1]) * 2
        print(x, x.devices())
        mesh = jax.make_mesh((2,), ("x",))
        jax.device_put(jax.numpy.arange(4), jax.NamedSharding(mesh, jax.P("x"))) + 1"""
    done = run_python("-c", program, HLOX_FAKE_CUDA_DEVICES="2", **driver)
    assert done.stdout == "[2 4 6] {HloxCudaDevice(id=1)}\n"
    assert "hlox_cuda runs each program on one GPU" in done.stderr


def test_the_command_runs_and_times_a_program(driver, program, tmp_path):
    np.save(tmp_path / "x.npy", np.array([1, 2, 3], np.int32))
    done = run_python(
        "-m", "hlox", "run", program, "--input", tmp_path / "x.npy", "--target", "cuda", **driver
    )
    assert "[2, 4, 6]" in done.stdout, done.stderr
    done = run_python("-m", "hlox", "bench", program, "--target", "cuda", "--milliseconds", "1", **driver)
    assert done.stdout.startswith("compile "), done.stderr


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_ptx_needs_no_gpu(program, architecture):
    done = run_python(
        "-m", "hlox", "compile", program, "--target", "cuda", "--emit", "ptx", "--arch", architecture
    )
    assert f".target {architecture}" in done.stdout and ".entry" in done.stdout


def test_explain_does_not_pass_the_cpu_off_as_a_gpu(program):
    done = run_python("-m", "hlox", "explain", program, "--target", "cuda", "--output", "-")
    assert done.returncode == 1 and "only with the CPU" in done.stderr
