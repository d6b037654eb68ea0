"""Each way to install hlox runs the README's examples, in a fresh environment outside the checkout.

`make test-install` builds the wheel and runs these. They need Rust and the package registries.
"""

import os
import platform
import sys
import zipfile

import pytest
from readme import ROOT, blocks, check_commands, check_python_example, run

pytestmark = pytest.mark.install

GIT_URL = ROOT.resolve().as_uri()
PYTHONS = os.environ.get("HLOX_WHEEL_PYTHONS", "").split() or [sys.executable]


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """Nothing leads back to the checkout, and the builds share their compiled dependencies."""
    for name in ("HLOX_LIBRARY", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    if "CARGO_TARGET_DIR" not in os.environ:
        monkeypatch.setenv("CARGO_TARGET_DIR", str(tmp_path_factory.getbasetemp() / "target"))


@pytest.fixture
def wheel():
    (only,) = (ROOT / "dist").glob("*.whl")
    return only


def install(requirement, folder, python=sys.executable, **environment):
    """Gives the folder of the new environment's programs."""
    run([python, "-m", "venv", "venv"], folder)
    programs = folder / "venv" / "bin"
    run([programs / "pip", "install", "--no-compile", requirement], folder, **environment)
    return programs


def check_package(programs, folder):
    check_python_example(programs / "python", folder)
    check_commands([programs / "hlox"], folder)


def test_the_wheel_is_small_and_needs_only_jax(wheel):
    assert wheel.stat().st_size < 15_000_000
    assert "-py3-none-" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        files = {name.split("/", 1)[1]: name for name in archive.namelist()}
        metadata = archive.read(files["METADATA"]).decode()
    required = [
        line for line in metadata.splitlines() if line.startswith("Requires-Dist") and "extra" not in line
    ]
    assert required == ["Requires-Dist: jax>=0.10.2"]
    assert {"licenses/LICENSE", "py.typed"} <= files.keys()
    assert blocks("python")[0] in metadata


@pytest.mark.skipif(sys.platform != "linux", reason="manylinux is for Linux")
def test_the_wheel_needs_only_an_old_glibc(wheel, tmp_path):
    tag = f"manylinux_2_17_{platform.machine()}"
    verdict = " ".join(run([sys.executable, "-m", "auditwheel", "show", wheel], tmp_path).split())
    assert tag in wheel.name and f'consistent with the following platform tag: "{tag}"' in verdict


@pytest.mark.parametrize("python", PYTHONS)
def test_the_wheel(wheel, python, tmp_path):
    check_package(install(wheel, tmp_path, python), tmp_path)


def test_the_source_distribution(tmp_path):
    """What could be wrong is a missing file, so it is built without optimisation, and from nothing."""
    run([sys.executable, "-m", "maturin", "sdist", "--out", tmp_path], ROOT)
    (archive,) = tmp_path.glob("*.tar.gz")
    quickly = {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0", "CARGO_TARGET_DIR": str(tmp_path / "target")}
    check_python_example(install(archive, tmp_path, **quickly) / "python", tmp_path)


def test_pip_from_git(tmp_path):
    check_package(install(f"git+{GIT_URL}", tmp_path), tmp_path)


def test_cargo_install(wheel, tmp_path):
    run(["cargo", "install", "--locked", "--root", tmp_path, "--git", GIT_URL, "hlox-cli"], tmp_path)
    # The commands read what the Python example writes.
    check_python_example(install(wheel, tmp_path) / "python", tmp_path)
    check_commands([tmp_path / "bin" / "hlox"], tmp_path)


def test_a_crate_that_depends_on_git(tmp_path):
    """The example checks its own result. Its dependencies are resolved afresh, without our lock file."""
    run(["cargo", "init", "--name", "example", "--vcs", "none"], tmp_path)
    run(["cargo", "add", "hlox", "--git", GIT_URL], tmp_path)
    (tmp_path / "src" / "main.rs").write_text(blocks("rust")[0], encoding="utf-8")
    run(["cargo", "run"], tmp_path)
