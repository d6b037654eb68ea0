"""What a run tells about itself."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Noise:
    """One ``dp_mean`` of a program. A setting that the program takes as an argument is None."""

    noise_multiplier: float | None
    expected_clients: float | None
    #: How often it ran.
    releases: int


@dataclasses.dataclass(frozen=True)
class Report:
    #: The ids of all the clients that the run was given.
    clients: Sequence[Any] = dataclasses.field(repr=False)
    #: The ids of those that dropped out.
    dropped: list[Any]
    #: How often the run began again, because a client dropped out after it had counted.
    restarts: int
    stages_run: int
    #: The time in each phase, and in all.
    seconds: Mapping[str, float]
    #: From the server to the clients.
    bytes_down: int
    #: From the clients to the server.
    bytes_up: int
    noise: list[Noise]
    #: What ``Clients.sample`` aimed at, or None if the clients are no sample.
    sampling_rate: float | None

    @functools.cached_property
    def used(self) -> list[Any]:
        """The ids of the clients that counted."""
        dropped = set(self.dropped)
        return [id for id in self.clients if id not in dropped]

    @property
    def noise_multiplier(self) -> float | None:
        """The multiplier, if all the program's noise has the same one."""
        multipliers = {noise.noise_multiplier for noise in self.noise}
        return multipliers.pop() if len(multipliers) == 1 else None


def parse(text: bytes, ids: Sequence[Any], sampling_rate: float | None) -> Report:
    fields = json.loads(text)
    return Report(
        clients=ids,
        dropped=[ids[position] for position in fields["dropped"]],
        noise=[Noise(**noise) for noise in fields["noise"]],
        sampling_rate=sampling_rate,
        **{name: fields[name] for name in ("restarts", "stages_run", "seconds", "bytes_down", "bytes_up")},
    )
