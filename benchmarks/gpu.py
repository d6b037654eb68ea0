"""Runs every check that needs an NVIDIA GPU, and holds each figure to its target.

It needs JAX with its own CUDA plugin, which is the baseline, and neither Rust nor a network.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FAMILIES = "^(loops|fusion|models|data)/"
SETTINGS = {
    # The driver's assembly counts as compile time.
    "CUDA_CACHE_DISABLE": "1",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "PYTHONUNBUFFERED": "1",
}


class Figure(NamedTuple):
    name: str
    value: float
    target: float


def python(*arguments: str | Path, **environment: str) -> str:
    """Runs a fresh interpreter, shows its output as it comes, and returns it."""
    command, env, lines = [sys.executable, *arguments], os.environ | SETTINGS | environment, []
    with subprocess.Popen(command, env=env, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    return "".join(lines)


def share_passed(*arguments: str) -> float:
    output = python("-m", "pytest", "-q", "-m", "", *arguments, HLOX_TEST_PLATFORM="hlox_cuda")
    counts = {kind: int(count) for count, kind in re.findall(r"(\d+) (passed|failed|error)", output)}
    return counts.get("passed", 0) / max(1, sum(counts.values()))


def runtime(_: argparse.Namespace) -> Iterator[Figure]:
    yield Figure("tests of the runtime that pass", share_passed("tests/cuda_platform.py"), 1)


def pitfalls(_: argparse.Namespace) -> Iterator[Figure]:
    yield Figure("pitfalls that pass", share_passed("tests/test_pitfalls.py"), 1)


def corpus(options: argparse.Namespace) -> Iterator[Figure]:
    output = ""
    if options.corpus.exists():
        with tempfile.TemporaryDirectory() as folder, tarfile.open(options.corpus) as archive:
            archive.extractall(folder, filter="data")
            files = Path(folder, "stablehlo", "testdata")
            output = python("-m", "hlox", "check", "--target", "cuda", "--no-fold", files)
    else:
        print(f"There is no corpus at {options.corpus}.")
    summary = re.search(r"^passed (\d+) of (\d+)$", output, re.MULTILINE)
    yield Figure("files of testdata/ that pass", int(summary[1]) / int(summary[2]) if summary else 0, 0.99)


def measure(options: argparse.Namespace, size: str) -> list[dict[str, Any]]:
    record = options.output / f"gpu-{size}.json"
    record.unlink(missing_ok=True)
    chosen = ["--size", size, "--only", f"(?={FAMILIES}).*({options.only})", "--json", str(record)]
    python("-m", "workloads", "--platform", "hlox_cuda", "--baseline", "cuda", *chosen)
    return list(json.loads(record.read_text())["rows"]) if record.exists() else []


def share_right(rows: list[dict[str, Any]]) -> float:
    return sum(not row["failure"] for row in rows) / max(1, len(rows))


def ratio(
    name: str,
    target: float,
    rows: list[dict[str, Any]],
    key: str = "run_s",
    family: str = "",
    combine: Callable[[list[float]], float] = statistics.geometric_mean,
) -> Iterator[Figure]:
    """XLA's time over hlox's, if any such row was right."""
    right = [row for row in rows if row["name"].startswith(family) and not row["failure"]]
    if right:
        yield Figure(name, combine([row["baseline"][key] / row["platform"][key] for row in right]), target)


def benchmark(options: argparse.Namespace) -> Iterator[Figure]:
    rows = measure(options, "all")
    yield Figure(f"right results, of {len(rows)} rows", share_right(rows), 1)
    yield from ratio("compile time", 5, rows, key="compile_s")
    yield from ratio("run time", 2, rows)
    yield from ratio("run time of loops", 5, rows, family="loops/")
    yield from ratio("run time of models", 0.9, rows, family="models/")
    yield from ratio("run time of the worst row", 0.5, rows, combine=min)


def gpu_size(options: argparse.Namespace) -> Iterator[Figure]:
    rows = measure(options, "gpu")
    yield Figure(f"gpu size: right results, of {len(rows)} rows", share_right(rows), 1)
    yield from ratio("gpu size: run time of models", 0.9, rows, family="models/")
    yield from ratio("gpu size: run time of fusion", 1.2, rows, family="fusion/")


PARTS = {part.__name__: part for part in (runtime, pitfalls, corpus, benchmark, gpu_size)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--only", default="", metavar="PATTERN", help="regular expression on family/name")
    parser.add_argument("--corpus", type=Path, required=True, metavar="ARCHIVE")
    parser.add_argument("--output", type=Path, default=ROOT / "build", metavar="DIR", help="for measurements")
    options = parser.parse_args()
    options.output = options.output.resolve()
    options.output.mkdir(parents=True, exist_ok=True)
    describe = "import jax; d = jax.devices()[0]; print(d.device_kind, 'with jax', jax.__version__)"
    if not python("-c", describe, JAX_PLATFORMS="hlox_cuda"):
        return 1
    figures = [figure for part in options.parts for figure in PARTS[part](options)]
    print(f"\n{'':40}{'found':>8}{'target':>8}")
    for name, value, target in figures:
        print(f"{name:40}{value:8.3f}{target:8.2f}{'' if value >= target else '  MISSED'}")
    return int(any(value < target for _, value, target in figures))


if __name__ == "__main__":
    sys.exit(main())
