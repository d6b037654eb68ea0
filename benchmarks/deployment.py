"""Measures hlox without Python: the crate and the command, beside hlox under JAX.

Run it from the repository's root, by `make bench-deployment`.

Usage: python -m benchmarks.deployment [--only TEXT] [--size small|large] [--rounds N] [--part PART]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from workloads.core import SIZES, Size, load_suite

BUILD = Path(__file__).parents[1] / "target" / "release"
HLOX, TIME_CALLS = BUILD / "hlox", BUILD / "examples" / "time_calls"
SECONDS = 0.5
WEIGHT_SHAPE, WEIGHT_COUNT = (2048, 2048), 16


def run(*command: Any) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds_under_jax(compiled: Any, args: list[Any], donated: int) -> float:
    """The median call, with donated arguments replaced by their results."""
    times: list[float] = []
    deadline = time.perf_counter() + SECONDS
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = jax.block_until_ready(compiled(*args))
        times.append(time.perf_counter() - start)
        args[:donated] = result[:donated] if donated else ()
        del result
    return statistics.median(times)


def measure_program(name: str, size: Size, rounds: int, folder: Path) -> dict[str, Any]:
    """The three take turns, and each keeps its best median."""
    workload = load_suite("workloads.suite")[name]
    jax.config.update("jax_enable_x64", workload.x64)
    case = workload.build(size, 0)
    lowered = jax.jit(case.fn, donate_argnums=tuple(range(case.donate)), keep_unused=True).lower(*case.args)
    program, saved, arrays, results = (folder / file for file in ("f.mlir", "f.hlox", "in.npz", "out.npz"))
    program.write_text(lowered.as_text())
    # JAX passes the large arrays that a function closes over as its first arguments.
    leaves = jax.tree.leaves((lowered._lowering.const_args, case.args))
    np.savez(arrays, *jax.device_get(jax.device_put(leaves)))

    compiled = lowered.compile()

    run(HLOX, "compile", program, "-o", saved)
    run(HLOX, "run", saved, "-i", arrays, "-o", results)
    with np.load(results) as archive:
        expected = jax.tree.leaves(compiled(*jax.device_put(case.args)))
        is_same = all(archive[f"out{i}"].tobytes() == np.asarray(x).tobytes() for i, x in enumerate(expected))

    def once() -> tuple[float, dict[str, Any], dict[str, Any]]:
        return (
            seconds_under_jax(compiled, list(jax.device_put(case.args)), case.donate),
            json.loads(run(TIME_CALLS, program, arrays)),
            json.loads(run(HLOX, "bench", saved, "-i", arrays, "--json")),
        )

    under_jax, crate, bench = zip(*(once() for _ in range(rounds)), strict=True)
    return {
        "jax": min(under_jax),
        "crate": min(figures["run_s"] for figures in crate),
        "bench": min(figures["run_s"] for figures in bench),
        "load": min(figures["read_s"] + figures["compile_s"] for figures in bench),
        "allocations": crate[0]["allocations"],
        "is_restored": bench[0]["restored"],
        "is_same": is_same,
    }


def programs(options: argparse.Namespace) -> None:
    print(
        "| Program | JAX (µs) | Crate | `hlox bench` | Load (ms) | Allocations | Notes |\n" + "|---" * 7 + "|"
    )
    ratios = []
    for name in (name for name in load_suite("workloads.suite") if options.only in name):
        for size in [options.size] if options.size else SIZES:
            command = ["--measure", name, "--size", size, "--rounds", str(options.rounds)]
            row = json.loads(run(sys.executable, "-m", __spec__.name, *command))
            ratios.append([row["jax"] / row["crate"], row["jax"] / row["bench"]])
            notes = ["compiled again"] * (not row["is_restored"]) + ["other bits"] * (not row["is_same"])
            print(
                f"| {name} {size} | {row['jax'] * 1e6:.1f} | {ratios[-1][0]:.2f}× | {ratios[-1][1]:.2f}× "
                f"| {row['load'] * 1e3:.1f} | {row['allocations']} | {', '.join(notes)} |",
                flush=True,
            )
    for title, (crate, bench) in {"mean": np.exp(np.log(ratios).mean(0)), "least": np.min(ratios, 0)}.items():
        print(f"Speed beside JAX, {title}: crate {crate:.2f}×, hlox bench {bench:.2f}×")


def process_milliseconds(*command: Any) -> tuple[float, float]:
    """The median time on the clock, and on the processors."""

    def once() -> tuple[float, float]:
        start = time.perf_counter()
        _, _, usage = os.wait4(os.posix_spawn(command[0], [str(word) for word in command], os.environ), 0)
        return time.perf_counter() - start, usage.ru_utime + usage.ru_stime

    run(*command)
    return tuple(np.median([once() for _ in range(100)], axis=0) * 1e3)


def overheads(folder: Path) -> None:
    def write(function: Any, *arrays: Any) -> tuple[Path, Path]:
        (folder / "f.mlir").write_text(jax.jit(function).lower(*arrays).as_text())
        np.savez(folder / "in.npz", *arrays)
        return folder / "f.mlir", folder / "in.npz"

    seconds = json.loads(run(TIME_CALLS, *write(lambda x, y: x + y, *np.ones((2, 4), np.float32))))["run_s"]
    print(f"A trivial call from Rust: {seconds * 1e9:.0f} ns")
    arrays = [np.ones(shape, np.float32) for shape in [(8, 64), (64, 128), (128, 10)]]
    program, inputs = write(lambda x, a, b: jax.nn.softmax(jax.nn.gelu(x @ a) @ b), *arrays)
    run(HLOX, "compile", program, "-o", folder / "f.hlox")
    for file in (program, folder / "f.hlox"):
        clock, busy = process_milliseconds(HLOX, "run", file, "-i", inputs, "-o", folder / "out.npz")
        print(f"`hlox run {file.name}` on a two-layer network: {clock:.1f} ms, {busy:.1f} ms of CPU")


def write_safetensors(path: Path, arrays: dict[str, Any], misalignment: int) -> None:
    table, end = {}, 0
    for name, array in arrays.items():
        table[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}
    header = json.dumps(table).encode()
    header += b" " * (-len(header) % 8 + misalignment)
    with path.open("wb") as file:
        file.writelines([len(header).to_bytes(8, "little"), header, *arrays.values()])


def memory(folder: Path) -> None:
    def model(weights: Any, x: Any) -> Any:
        return sum(weight @ x for weight in weights.values())

    rng, x = np.random.default_rng(0), np.ones(WEIGHT_SHAPE[1], np.float32)
    weights = {f"w{i}": rng.random(WEIGHT_SHAPE, np.float32) for i in range(WEIGHT_COUNT)}
    total = sum(weight.nbytes for weight in weights.values())
    program = folder / "f.mlir"
    program.write_text(jax.jit(model).lower(weights, x).as_text(debug_info=True))
    write_safetensors(folder / "aligned.safetensors", weights, 0)
    write_safetensors(folder / "misaligned.safetensors", weights, 1)
    np.savez(folder / "stored.npz", **weights)
    (folder / "constants.exported").write_bytes(
        jax.export.export(jax.jit(lambda x: model(weights, x)))(x).serialize()
    )
    run(HLOX, "compile", folder / "constants.exported", "-o", folder / "constants.hlox")
    for name in ("aligned.safetensors", "misaligned.safetensors", "stored.npz", "constants.hlox"):
        files = [folder / name] if name.endswith(".hlox") else [program, "-i", folder / name]
        start = time.perf_counter()
        peak = json.loads(run(HLOX, "bench", *files, "--json", "--milliseconds", "0"))["peak_resident_bytes"]
        seconds, size = time.perf_counter() - start, (folder / name).stat().st_size
        print(
            f"{total >> 20} MiB of weights from {name}: peak memory {peak / total:.2f}× theirs, "
            f"file {size / total:.2f}×, six calls in {seconds:.2f} s"
        )


def binary(folder: Path) -> None:
    run("strip", "-o", folder / "hlox", HLOX)
    needed = [line.split()[-1] for line in run("objdump", "-p", HLOX).splitlines() if "NEEDED" in line]
    print(f"The stripped command: {(folder / 'hlox').stat().st_size / 1e6:.1f} MB, needs {', '.join(needed)}")


def main() -> None:
    parts = {
        "overheads": overheads,
        "memory": memory,
        "binary": binary,
        "programs": lambda _: programs(options),
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--only", default="", help="only the programs whose names hold this text")
    parser.add_argument("--size", choices=SIZES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ["JAX_PLATFORMS"] = "hlox"
    jax.config.update("jax_platforms", "hlox")
    with tempfile.TemporaryDirectory() as folder:
        if options.measure:
            print(json.dumps(measure_program(options.measure, options.size, options.rounds, Path(folder))))
            return
        for part in [options.part] if options.part else parts:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
