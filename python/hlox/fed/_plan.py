"""Compiled federated programs: running, inspecting, saving and loading them."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from hlox import _callbacks
from hlox.fed import _ffi, _report
from hlox.fed._cohort import Cohort, as_clients
from hlox.fed._engines import Local, Ray
from hlox.fed._errors import ProgramError
from hlox.fed._leaves import Host, Mismatch
from hlox.fed._results import Results
from hlox.fed._signature import Signature, Tree

_KINDS = ("broadcast", "map", "sum", "num_clients", "aggregate")


@dataclasses.dataclass(frozen=True, repr=False)
class Stage:
    """One pass over the clients. Each phase is the text of an ordinary StableHLO module."""

    prepare: str
    work: str
    zero: str
    accumulate: str
    merge: str
    report: str
    update: str


class Plan:
    """A program in MapReduce form, as ``fed.compile`` and ``fed.load`` give it."""

    def __init__(self, handle: _ffi.Handle, keep: Any = None) -> None:
        # A callback from another process then fails with a message that says so.
        _callbacks.connect()
        self._handle, self._keep = handle, keep
        self._description = json.loads(_ffi.call("describe", handle))
        self._signature = Signature(self._description)
        #: The only number of clients that the plan takes, or None if it takes any.
        self.cohort_size: int | None = self._description["cohort"]

    def run(
        self,
        /,
        *args: Any,
        engine: Local | Ray | None = None,
        min_clients: int = 1,
        drop: Iterable[Any] = (),
        on_client: Callable[[Any, Tree], object] | None = None,
        block_size: int | None = None,
        progress: bool = True,
        **kwargs: Any,
    ) -> tuple[Tree, _report.Report]:
        """Runs the program, with a ``Clients`` for each client argument, and gives ``(result, report)``.

        The clients whose ids are in ``drop`` take no part, and fewer than ``min_clients`` survivors is
        an error. What the program returns on the clients is None in the result, and goes to
        ``on_client(id, result)``, in which the server's parts are None. ``block_size`` is how many clients
        a worker folds at a time. ``progress`` shows a bar, if the standard error is a terminal.
        """
        if min_clients < 0 or (block_size is not None and block_size < 1):
            raise ValueError(
                f"min_clients={min_clients} must be at least 0, and block_size={block_size} at least 1"
            )
        if not isinstance(engine, Local | Ray | None):
            raise TypeError(f"engine must be fed.Local() or fed.Ray(), but it is {engine!r}")
        arguments = self._signature.bind(args, kwargs)
        cohort, sampling_rate = self._cohort(arguments)
        inputs, results = self._server_inputs(arguments), Results(self._signature, arguments)
        guard, dropped = _ffi.Guard(), cohort.positions_of(drop)
        options = _ffi.RunOptions(
            block_size=block_size or 0,
            min_clients=min_clients,
            drop=_ffi.positions(dropped),
            drop_count=len(dropped),
            progress=bool(progress),
            poll=_ffi.Poll(guard.wrap(lambda: None)),
        )
        if on_client is not None:
            options.on_client = _ffi.OnClient(
                guard.wrap(
                    lambda position, leaves: on_client(cohort.ids[position], results.of_client(leaves))
                )
            )
        tokens: list[Host] = [np.empty(0)] * self._signature.tokens
        buffers = _ffi.addresses(tokens + inputs), _ffi.addresses(tokens + results.buffers)
        with (engine or Local())._session(self, cohort, guard, options) as clients:
            report = guard.call("run", self._handle, *buffers, clients, options)
        return results.of_server(), _report.parse(report, cohort.ids, sampling_rate)

    def summary(self) -> str:
        """The stages, what each sends, and what is released without noise."""
        return str(self._description["summary"])

    def count(self, *kinds: str) -> int:
        """How often the program has intrinsics of these kinds, or of any. One in a loop counts once."""
        for kind in kinds:
            if kind not in _KINDS:
                raise ValueError(f"{kind!r} is no kind of intrinsic; they are {', '.join(_KINDS)}")
        return sum(intrinsic["kind"] in (kinds or _KINDS) for intrinsic in self._description["intrinsics"])

    @functools.cached_property
    def stages(self) -> list[Stage]:
        phases = [field.name.encode() for field in dataclasses.fields(Stage)]
        return [
            Stage(*(_ffi.call("phase", self._handle, stage, phase).decode() for phase in phases))
            for stage in range(self._description["stages"])
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that ``fed.load`` and ``hlox fed run`` read."""
        _ffi.call("save", self._handle, _c_path(path))

    def __repr__(self) -> str:
        return self.summary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan._from_bytes, (self._to_bytes(),)

    def _to_bytes(self) -> bytes:
        return _ffi.call("to_bytes", self._handle)

    @staticmethod
    def _from_bytes(saved: bytes) -> "Plan":
        return Plan(_ffi.Handle("from_bytes", saved, len(saved)))

    def _cohort(self, arguments: Mapping[str, Any]) -> tuple[Cohort, float | None]:
        layouts = self._signature.layouts(on_clients=True)
        held = list(as_clients({layout.name: arguments[layout.name] for layout in layouts}).values())
        if not held:
            return Cohort(range(self.cohort_size or 0), [], []), None
        return Cohort(held[0].ids, [clients.load for clients in held], layouts), held[0].sampling_rate

    def _server_inputs(self, arguments: Mapping[str, Any]) -> list[Host]:
        layouts = self._signature.layouts(on_clients=False)
        try:
            return [array for layout in layouts for array in layout.to_host(arguments[layout.name])]
        except Mismatch as mismatch:
            raise ProgramError(f"the plan was compiled for other arguments: {mismatch}") from None


def load(path: str | os.PathLike[str]) -> Plan:
    """Reads what ``Plan.save`` wrote."""
    return Plan(_ffi.Handle("load", _c_path(path)))


def _c_path(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise ValueError(f"the path {path!r} has a null byte")
    return encoded
