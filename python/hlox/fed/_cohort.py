"""The clients of one run, and how the library gets at their data."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hlox.fed import _ffi
from hlox.fed._clients import Clients, Stacked, as_ids, read
from hlox.fed._errors import ClientError, ProgramError
from hlox.fed._leaves import Layout, Mismatch


def as_clients(arguments: Mapping[str, Any]) -> dict[str, Clients]:
    """The client arguments, which must hold the same clients. Arrays are taken as stacked."""
    clients = {
        name: x if isinstance(x, Clients) else Clients.from_stacked(x) for name, x in arguments.items()
    }
    names = list(clients)
    for name in names[1:]:
        ours, theirs = clients[names[0]].ids, clients[name].ids
        if ours != theirs and list(ours) != list(theirs):
            raise ProgramError(
                f"the client arguments must have the same ids in the same order, but those of {names[0]} "
                f"({len(ours)} clients) and of {name} ({len(theirs)} clients) differ"
            )
    return clients


@dataclasses.dataclass(frozen=True)
class Cohort:
    ids: Sequence[Any]
    # For each client argument.
    loads: Sequence[Callable[[Any], Any]]
    layouts: Sequence[Layout]

    def __post_init__(self) -> None:
        for load, layout in zip(self.loads, self.layouts, strict=True):
            if isinstance(load, Stacked) and self.ids:
                self._check(load, layout)

    def positions_of(self, ids: Iterable[Any]) -> list[int]:
        chosen = set(as_ids("drop", ids))
        # As ids, True and False would be the clients 1 and 0.
        if any(isinstance(id, bool | np.bool_) for id in chosen):
            raise TypeError("drop takes ids, not a mask; pass itertools.compress(clients.ids, mask)")
        return [position for position, id in enumerate(self.ids) if id in chosen] if chosen else []

    def for_library(self, guard: _ffi.Guard) -> _ffi.Clients:
        stacks = [load for load in self.loads if isinstance(load, Stacked)]
        if len(stacks) < len(self.loads) or not self.ids:
            return _ffi.Clients(count=len(self.ids), load=_ffi.Load(guard.wrap(self._fill)))
        arrays = [array for stack in stacks for array in stack.arrays]
        rows = None if self.ids == range(len(self.ids)) else _ffi.positions(self.ids)
        return _ffi.Clients(count=len(self.ids), stacked=_ffi.addresses(arrays), rows=rows)

    def _check(self, stack: Stacked, layout: Layout) -> None:
        """The library reads the arrays as they are, so nothing may need converting."""
        try:
            converted = layout.to_host(stack.example())
            for leaf, ours, theirs in zip(layout.leaves, converted, stack.arrays, strict=True):
                if ours.dtype != theirs.dtype:
                    raise Mismatch(f"{leaf.name} must be {leaf}, but its type is {theirs.dtype}")
        except Mismatch as mismatch:
            raise ClientError(f"client {self.ids[0]!r}, like all the stacked clients: {mismatch}") from None
        rows = len(stack.arrays[0])
        if self.ids != range(rows) and not 0 <= min(self.ids) <= max(self.ids) < rows:
            raise ClientError(f"the ids of {layout.name} must be rows of its {rows} stacked clients")

    def _fill(self, positions: Any, count: int, buffers: Any, dropped: Any) -> None:
        leaves = [leaf for layout in self.layouts for leaf in layout.leaves]
        columns = [_ffi.view(buffers[i], leaf, count) for i, leaf in enumerate(leaves)]
        for row, position in enumerate(positions[:count]):
            arrays = self._read(self.ids[position])
            dropped[row] = arrays is None
            for column, array in zip(columns, arrays or (), strict=False):
                column[row] = array

    def _read(self, id: Any) -> list[Any] | None:
        arrays = []
        for load, layout in zip(self.loads, self.layouts, strict=True):
            if (part := read(load, id, layout)) is None:
                return None
            arrays += part
        return arrays
