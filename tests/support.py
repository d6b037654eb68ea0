"""What several test files need."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

ROOT = Path(__file__).parents[1]


def run_python(*arguments, **environment):
    """Runs a fresh interpreter. A variable given as None is unset."""
    env = {name: value for name, value in (os.environ | environment).items() if value is not None}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, check=False)


def run_on(platform, function, *args):
    """The leaves of the jitted function's result, as NumPy arrays."""
    device = jax.devices(platform)[0]
    with jax.default_device(device):
        leaves = jax.tree.leaves(jax.jit(function)(*jax.device_put(args, device)))
    assert all(leaf.devices() == {device} for leaf in leaves)
    return [np.asarray(leaf) for leaf in leaves]


def statistics(function, *args, **options):
    """The compiled function's cost analysis, which includes what each pass did."""
    return jax.jit(function).lower(*args).compile(options).cost_analysis()


def expected_failures(conditions):
    """The cases of `expected_failures.txt` that fail under these conditions."""
    _, *paragraphs = (ROOT / "tests" / "expected_failures.txt").read_text().split("\n\n")
    for paragraph in paragraphs:
        assert paragraph.startswith("# "), f"no cause is given for {paragraph}"
        for case, *needed in (line.split() for line in paragraph.splitlines() if not line.startswith("#")):
            if conditions.issuperset(needed):
                yield case


def assert_only_expected_fail(failures, expected):
    """`failures` maps cases to reasons. A case in `expected` must fail too."""
    surprises = [f"fails: {case}: {reason}" for case, reason in failures.items() if case not in expected]
    surprises += [f"passes, but is listed: {case}" for case in sorted(expected - failures.keys())]
    assert not surprises, "\n".join(surprises)


def instruction_set():
    """`avx2`, `avx512` or `neon`."""
    return jax.devices()[0].client.platform_version.split()[-1]
