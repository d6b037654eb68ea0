"""Runs JAX's own tests on hlox, and scores it on those that pass on XLA:CPU.

    python conformance/jax_tests.py ~/jax                       # a checkout at the installed version's tag
    python conformance/jax_tests.py ~/jax fft_test nn_test      # some of the files
    python conformance/jax_tests.py ~/jax --resume              # keeps earlier passes, runs the rest

JAX's test utilities are told that the device is a CPU, so hlox gets the tests and the tolerances that
XLA:CPU gets, and the 8 devices that some files ask for. A file runs in a child process, which is
replaced if a test crashes or hangs. Only what hlox fails or skips is then run on XLA:CPU. Each test's
outcome and error go to a journal.

Needs pytest, absl-py, hypothesis and mpmath. Exits with 1 unless the misses are the expected failures.
"""

import argparse
import faulthandler
import gc
import importlib
import json
import multiprocessing
import os
import runpy
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import jax
import pytest

ROOT = Path(__file__).resolve().parents[1]
FILES = (
    "lax_test",
    "lax_numpy_test",
    "lax_numpy_indexing_test",
    "lax_numpy_reducers_test",
    "lax_control_flow_test",
    "lax_autodiff_test",
    "lax_scipy_test",
    "random_test",
    "linalg_test",
    "fft_test",
    "nn_test",
    "api_test",
    "shard_map_test",
    "pmap_test",
)
PYTEST_FLAGS = ("-q", "--tb=native", "--assert=plain", "-p", "no:cacheprovider")
SECONDS_PER_TEST = 600


class Result(NamedTuple):
    outcome: str  # waiting, passed, failed, skipped or died
    detail: str = ""


class Journal:
    """The results of one file on one platform, as lines of JSON. A test's last line counts."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def write(self, test: str, result: Result) -> None:
        with self.path.open("a") as file:
            print(json.dumps([test, *result]), file=file)

    def read(self) -> dict[str, Result]:
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return {test: Result(*result) for test, *result in map(json.loads, lines)}

    def tests(self, *outcomes: str) -> set[str]:
        return {test for test, result in self.read().items() if result.outcome in outcomes}

    def retry(self, tests: Collection[str]) -> None:
        for test in tests:
            self.write(test, Result("waiting"))


class Recorder:
    """A pytest plugin that runs a journal's waiting tests, or all of them if it is empty."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.result = Result("passed")

    @staticmethod
    def name(node: str) -> str:
        return "jax/" + "_".join(node.removeprefix("tests/").split())

    def pytest_collection(self) -> None:
        importlib.import_module("jax._src.test_util")  # It defines the option.
        jax.config.update("jax_test_dut", "cpu")

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        jax.devices()  # Opening hlox adds to jax_platforms, which JAX would blame on the first test.
        if not self.journal.read():
            self.journal.retry([self.name(item.nodeid) for item in items])
        waiting = self.journal.tests("waiting")
        items[:] = [item for item in items if self.name(item.nodeid) in waiting]
        gc.freeze()  # Many tests collect garbage, and would walk all the modules each time.

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.journal.write(self.name(nodeid), Result("died", "crashed or hung"))
        self.result = Result("passed")
        faulthandler.dump_traceback_later(SECONDS_PER_TEST, exit=True, file=sys.__stderr__ or 2)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed and self.result.outcome != "failed":
            self.result = Result(report.outcome, report.longreprtext)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        faulthandler.cancel_dump_traceback_later()
        self.journal.write(self.name(nodeid), self.result)


def child(file: Path, platform: str, journal: Journal) -> None:
    os.environ.update(JAX_PLATFORMS=platform, JAX_NUM_GENERATED_CASES="1")
    jax.config.update("jax_platforms", platform)
    with journal.path.with_suffix(".log").open("a") as log:
        os.dup2(log.fileno(), sys.stdout.fileno())
    pytest.main([str(file), *PYTEST_FLAGS], [Recorder(journal)])


def run(file: Path, platform: str, journal: Journal) -> None:
    """Starts children until no test is waiting."""
    while (waiting := journal.tests("waiting")) or not journal.read():
        process = multiprocessing.get_context("spawn").Process(target=child, args=(file, platform, journal))
        process.start()
        process.join()
        if not journal.read() or (waiting and journal.tests("waiting") == waiting):
            sys.exit(f"{file} ran no test on {platform}: see {journal.path.with_suffix('.log')}")


def score(file: Path, folder: Path, resume: bool) -> tuple[int, dict[str, Result]]:
    """How many tests pass on hlox, and its results for the others that pass on XLA:CPU."""
    ours, reference = (Journal(folder / f"{file.stem}.{platform}.jsonl") for platform in ("hlox", "cpu"))
    if not resume:
        ours.path.unlink(missing_ok=True)
        reference.path.unlink(missing_ok=True)
    ours.retry(ours.tests("failed", "died"))
    run(file, "hlox", ours)

    others = ours.tests("failed", "died", "skipped")
    if others:
        reference.retry(others - reference.read().keys())
        run(file, "cpu", reference)
    results = ours.read()
    return len(ours.tests("passed")), {test: results[test] for test in others & reference.tests("passed")}


def expected_misses(files: Collection[str]) -> set[str]:
    listed = runpy.run_path(str(ROOT / "tests" / "support.py"))["expected_failures"]({jax.__version__})
    return {test for test in listed if test.startswith(tuple(f"jax/{file}.py::" for file in files))}


def print_score(label: str, passed: int, missed: int) -> None:
    counted = passed + missed
    print(f"{label:<24} {passed:>5} of {counted:>5}  {passed / max(counted, 1):.2%}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path, help="JAX's source tree")
    parser.add_argument("files", nargs="*", default=FILES, help="names of its test files, without .py")
    parser.add_argument("--journals", type=Path, default=ROOT / "build" / "jax_tests", help="their folder")
    parser.add_argument("--resume", action="store_true", help="run only what has failed or has not yet run")
    options = parser.parse_intermixed_args()
    options.journals.mkdir(parents=True, exist_ok=True)

    total, misses = 0, dict[str, Result]()
    for name in options.files:
        passed, missed = score(options.checkout / "tests" / f"{name}.py", options.journals, options.resume)
        print_score(name, passed, len(missed))
        total += passed
        misses |= missed
    print_score("all", total, len(misses))

    expected = expected_misses(options.files)
    for test in sorted(misses.keys() - expected):
        print(f"{misses[test].outcome}: {test}")
    for test in sorted(expected - misses.keys()):
        print(f"listed, but not a miss: {test}")
    return int(misses.keys() != expected)


if __name__ == "__main__":
    sys.exit(main())
