"""The Ray engine, on a real Ray of two workers.

Ray probes outside addresses when it starts. So `fed_on_ray.py` runs in a network namespace that has only
loopback, with a home of its own. Its process namespace ends all of Ray with it.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from support import ROOT

ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_ray_equals_local():
    if importlib.util.find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    if shutil.which("unshare") is None:
        pytest.skip("there is no `unshare` to make a network namespace for Ray")
    if (probe := subprocess.run([*ISOLATE, "true"], capture_output=True, text=True, check=False)).returncode:
        pytest.skip(f"no network namespace can be made for Ray: {probe.stderr.strip()}")
    # Ray's sockets need a shorter path than pytest's folders have.
    with tempfile.TemporaryDirectory() as home:
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        env |= {"HOME": home, "RAY_TMPDIR": home, "RAY_USAGE_STATS_ENABLED": "0"}
        command = [*ISOLATE, sys.executable, ROOT / "tests" / "fed_on_ray.py"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
