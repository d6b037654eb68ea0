"""Writes JAX programs in each format that hlox reads, and compares what `hlox run` gives with XLA.

    python -m conformance.formats --sample 300 --seed 1   # of the harnesses that ship inside JAX
    python -m conformance.formats --workloads             # the benchmark's small rows

Exit status: 0 if all agree, and otherwise 1.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxlib import _hlo

from conformance import harnesses
from workloads import core

Arrays = list[np.ndarray]
# Describes how a result differs from XLA's, if it does.
Compare = Callable[[Arrays, Arrays], str | None]


def plain(leaf: Any) -> Any:
    """A random key as its numbers."""
    is_key = jax.dtypes.issubdtype(jax.numpy.result_type(leaf), jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else leaf


def run_file(program: bytes, inputs: Arrays, like: Arrays) -> Arrays:
    """What `hlox run` gives, with the types of `like`."""
    with tempfile.TemporaryDirectory() as folder:
        given, taken = Path(folder, "in.npz"), Path(folder, "out.npz")
        np.savez(given, allow_pickle=False, **{f"in{position}": a for position, a in enumerate(inputs)})
        command = [sys.executable, "-m", "hlox", "run", "-", "--input", str(given), "--output", str(taken)]
        done = subprocess.run(command, input=program, capture_output=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr.decode()[:400])
        with np.load(taken) as results:
            return [results[f"out{position}"].view(a.dtype) for position, a in enumerate(like)]


def differences(function: Callable[..., Any], arguments: Any, compare: Compare) -> dict[str, str]:
    """How each format's result differs from XLA's. It is empty if none does."""
    leaves, tree = jax.tree.flatten(jax.device_put(arguments, jax.devices("cpu")[0]))

    def flat(*leaves: Any) -> list[Any]:
        return [plain(leaf) for leaf in jax.tree.leaves(function(*tree.unflatten(leaves)))]

    with jax.default_device("cpu"):
        lowered = jax.jit(flat, keep_unused=True).lower(*leaves)
        compiled: Any = lowered.compile()
    in_full = _hlo.HloPrintOptions()
    in_full.print_large_constants = True
    computation: Any = lowered.compiler_ir("hlo")
    programs = {
        "HLO": computation.as_hlo_text(print_large_constants=True).encode(),
        "optimised HLO": compiled.runtime_executable().hlo_modules()[0].to_string(in_full).encode(),
    }
    # JAX will not promise that every custom call keeps its meaning, and cannot export a callback.
    targets = set(re.findall(r"custom_call @(\w+)", lowered.as_text()))
    checks = [jax.export.DisabledSafetyCheck.custom_call(target) for target in targets]
    if not any("callback" in target for target in targets):
        exported = jax.export.export(jax.jit(flat), platforms=["cpu"], disabled_checks=checks)(*leaves)
        programs["export"] = bytes(exported.serialize())
    inputs, want = [np.asarray(plain(a)) for a in leaves], [np.asarray(a) for a in compiled(*leaves)]
    found = {}
    for name, program in programs.items():
        try:
            found[name] = compare(run_file(program, inputs, want), want)
        except RuntimeError as error:
            found[name] = str(error)
    return {name: difference for name, difference in found.items() if difference}


def sampled_harnesses(count: int, seed: int) -> Iterator[tuple[str, dict[str, str]]]:
    """Takes each primitive's harnesses in turn, so that rare primitives are among them."""
    del sys.argv[1:]  # the harness module parses the command line
    from jax._src.internal_test_util.test_harnesses import all_harnesses

    candidates = [harness for harness in all_harnesses if harness.filter("cpu")]
    random.Random(seed).shuffle(candidates)
    seen: dict[str, int] = {}
    turns = {}
    for harness in candidates:
        turns[harness.fullname] = seen[harness.group_name] = seen.get(harness.group_name, 0) + 1
    for harness in sorted(candidates, key=lambda harness: turns[harness.fullname])[:count]:
        arguments = harness.dyn_args_maker(np.random.RandomState(zlib.crc32(harness.fullname.encode())))
        try:
            yield (
                harness.fullname,
                differences(harness.dyn_fun, arguments, partial(harnesses.compare, harness)),
            )
        except (TypeError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError) as error:
            print(f"skipped, since JAX cannot write it: {harness.fullname}: {harnesses.summary(error)}")


def small_workloads() -> Iterator[tuple[str, dict[str, str]]]:
    for name, workload in sorted(core.load_suite("workloads.suite").items()):
        with jax.enable_x64(workload.x64):
            case = workload.build("small", 0)
            tolerances = core.leaf_tolerances(case, jax.eval_shape(case.fn, *case.args))
            yield name, differences(case.fn, case.args, partial(core.mismatch, tols=tolerances))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sample", type=int, default=300, help="how many harnesses")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workloads", action="store_true", help="the benchmark, in place of harnesses")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    total = failed = 0
    for name, found in (
        small_workloads() if options.workloads else sampled_harnesses(options.sample, options.seed)
    ):
        total, failed = total + 1, failed + bool(found)
        for form, difference in found.items():
            print(f"FAIL {name} as {form}: {difference}", flush=True)
    print(f"{total - failed} of {total} programs agree in every format")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
