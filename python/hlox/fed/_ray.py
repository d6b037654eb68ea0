"""Blocks of clients as Ray tasks.

The library's driver decides what runs and merges the answers in order. A task is stateless, so Ray may
run it again when its worker dies. Only the block's accumulator comes back.
"""

import collections
import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ray

from hlox.fed import _ffi
from hlox.fed._clients import Stacked
from hlox.fed._cohort import Cohort
from hlox.fed._errors import RunError
from hlox.fed._plan import Plan

_BLOCKS_IN_FLIGHT_PER_WORKER = 2
_PLANS_KEPT_PER_WORKER = 8


class Tasks:
    """The tasks of one run."""

    def __init__(self, plan: Plan, cohort: Cohort, options: Mapping[str, Any]) -> None:
        if not ray.is_initialized():
            raise RunError("fed.Ray runs on the cluster that Ray is connected to: call ray.init first")
        self._cohort = cohort
        self._task = _remote_block().options(**options)
        workers = ray.cluster_resources().get("CPU", 1) / (options.get("num_cpus") or 1)
        self._window = _BLOCKS_IN_FLIGHT_PER_WORKER * max(1, int(workers))
        self._plan = ray.put(plan._to_bytes())
        # Stacked clients travel with their own block instead, since a sample needs few of the rows.
        self._loads = ray.put([None if isinstance(load, Stacked) else load for load in cohort.loads])
        self._job: Any = None
        self._pending: collections.deque[Any] = collections.deque()

    def for_library(self, guard: _ffi.Guard) -> Any:
        remote = _ffi.Remote(
            window=self._window,
            begin=_ffi.Begin(guard.wrap(self._begin)),
            submit=_ffi.Submit(guard.wrap(self._submit)),
            collect=_ffi.Collect(guard.wrap(self._collect)),
        )
        return ctypes.pointer(remote)

    def close(self) -> None:
        while self._pending:
            ray.cancel(self._pending.pop())

    def _begin(self, job: int, length: int) -> None:
        self._job = ray.put(bytes((ctypes.c_char * length).from_address(job)))

    def _submit(self, positions: Any, count: int) -> None:
        positions = positions[:count]
        ids = [self._cohort.ids[position] for position in positions]
        rows = [load.take(ids) if isinstance(load, Stacked) else None for load in self._cohort.loads]
        self._pending.append(self._task.remote(self._plan, self._job, self._loads, positions, ids, rows))

    def _collect(self, destination: int) -> None:
        try:
            answer = ray.get(self._pending[0])
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, RunError):
                raise cause from error
            raise RunError(f"a block of clients could not be run on Ray: {error}") from error
        self._pending.popleft()
        _ffi.reply(destination, answer)


@functools.lru_cache(_PLANS_KEPT_PER_WORKER)
def _compiled(plan: bytes) -> Plan:
    return Plan._from_bytes(plan)


def _run_block(
    saved: bytes, job: bytes, loads: Sequence[Any], positions: list[int], ids: list[Any], rows: Sequence[Any]
) -> bytes:
    plan, guard = _compiled(saved), _ffi.Guard()
    layouts = plan._signature.layouts(on_clients=True)
    if all(rows):
        block = Cohort(range(len(ids)), rows, layouts)
    else:
        block = Cohort(
            ids,
            [_by_id(ids, part) if part else load for load, part in zip(loads, rows, strict=True)],
            layouts,
        )
    return guard.call(
        "run_block", plan._handle, job, len(job), _ffi.positions(positions), block.for_library(guard)
    )


def _by_id(ids: Sequence[Any], rows: Stacked) -> Callable[[Any], Any]:
    row_of = {id: row for row, id in enumerate(ids)}
    return lambda id: rows(row_of[id])


@functools.cache
def _remote_block() -> Any:
    return ray.remote(_run_block)
